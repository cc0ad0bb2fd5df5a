"""cfgraph as a model of the implicit library, with implicit's conventions."""

import os
import time
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple, Self, TypeAlias

import numpy as np
from implicit.recommender_base import RecommenderBase
from implicit.utils import check_csr
from numpy.typing import ArrayLike
from scipy import sparse

from cfgraph.base.arrays import (
    Floats,
    Indices,
    compact,
    keep_entries,
    row_of_entries,
    slices,
    with_values,
)
from cfgraph.base.errors import CfgraphError, require_count
from cfgraph.base.ragged import slice_rows
from cfgraph.base.threads import parallel, using_threads
from cfgraph.data.formats.options import ReadOptions
from cfgraph.data.histories import Histories
from cfgraph.data.query.filters import ItemFilter
from cfgraph.data.users import UserBatch
from cfgraph.integrations.training import train_for_host
from cfgraph.model.engine import Engine
from cfgraph.model.fit.declared import FitOptions, LearnerChoice
from cfgraph.model.fit.fit import FitInputs
from cfgraph.model.model import Model
from cfgraph.model.storage.files import Reader, Target, load_tree, save_tree
from cfgraph.model.storage.version4 import tree_of
from cfgraph.ranking.signals import uses_matrix_products
from cfgraph.ranking.top import in_order, top_n

__all__ = ["GraphRecommender"]

_LOWEST = np.finfo(np.float32).min
_DISLIKED = _LOWEST / 2  # below every score, but above what is filtered out
_CELLS = 1_000_000
_AS_IF_ALONE = 16
_SEEDS = 2**31 - 1  # the most that `RandomState.randint` draws from on Windows
Ranked: TypeAlias = tuple[Indices, Floats]
Matrix: TypeAlias = sparse.sparray | sparse.spmatrix


class _Wanted(NamedTuple):
    """implicit's arguments for a list."""

    ids: ArrayLike  # one, or an array of them
    n: int
    denied: Any
    allowed: Any


class GraphRecommender(RecommenderBase):
    """A drop-in for `AlternatingLeastSquares`: rows are users, columns items, values counts.

    A negative value is a dislike.

    Args:
        learner: As in `cfgraph.Recommender`.
        settings: As in `cfgraph.Recommender`.
        weight: As in `cfgraph.Recommender`.
        select: As in `cfgraph.Recommender`.
        num_threads: The most threads to use; 0 is all cores.
        random_state: Seeds every random choice. From a generator, one seed is drawn at once.
    """

    def __init__(
        self,
        *,
        learner: LearnerChoice = "auto",
        settings: Mapping[str, object] | None = None,
        weight: str | None = None,
        select: str = "auto",
        num_threads: int = 0,
        random_state: int | np.random.Generator | np.random.RandomState | None = None,
    ) -> None:
        self.learner, self.settings, self.weight, self.select = learner, settings, weight, select
        self.num_threads = num_threads
        self.random_state = _draw_seed(random_state)
        self._fitted: Engine | None = None
        self._cosines: dict[bool, Any] = {}

    @property
    def _engine(self) -> Engine:
        if self._fitted is None:
            raise CfgraphError("This GraphRecommender is not fitted. Call fit() first.")
        return self._fitted

    @property
    def _model(self) -> Model:
        return self._engine.model

    def fit(
        self,
        user_items: Matrix,
        show_progress: bool = True,
        callback: Callable[[int, float, None], object] | None = None,
    ) -> None:
        """There is one pass, so `callback` is called once: with 0, the seconds taken, and None."""
        start = time.time()
        options = FitOptions(
            learner=self.learner,
            settings=self.settings,
            weight=self.weight,
            select=self.select,
            calibrate=False,
            seed=self.random_state or 0,
        )
        with using_threads(self.num_threads or None):
            inputs = FitInputs(check_csr(user_items), ReadOptions(feedback="interactions"))
            self._fitted = train_for_host(inputs, options)
        self._cosines = {}
        if callback is not None:
            callback(0, time.time() - start, None)

    def recommend(
        self,
        userid: ArrayLike,
        user_items: Matrix | None,
        N: int = 10,
        filter_already_liked_items: bool = True,
        filter_items: ArrayLike | None = None,
        recalculate_user: bool = False,
        items: ArrayLike | None = None,
    ) -> Ranked:
        """Scores always come from the rows passed in, so new users need nothing more."""
        pipeline = self._engine.ranker.pipeline
        graph = self._model.graph
        count, size = np.size(userid), graph.size
        if user_items is None and not (filter_already_liked_items or recalculate_user):
            user_items = self._model.ratings.matrix[np.atleast_1d(np.asarray(userid))]
        if not isinstance(user_items, sparse.csr_array | sparse.csr_matrix):
            raise ValueError("user_items needs to be a CSR sparse matrix")
        rows = _canonical(user_items, size)
        if rows.shape[0] != count:
            raise ValueError("user_items must contain 1 row for every user in userids")
        seen = Histories(rows.indptr, rows.indices, rows.data, None)
        liked = keep_entries(rows, rows.data > 0)
        histories = Histories(liked.indptr, liked.indices, liked.data, None)
        # A matrix product rounds differently for one row than for many, which would reorder ties.
        step = _AS_IF_ALONE if uses_matrix_products(pipeline.learner) else _CELLS

        def scores_of(span: slice, barred: Indices) -> Floats:
            users = UserBatch.of_new(slice_rows(histories, span))
            offered = ItemFilter(barred=barred, include_seen=not filter_already_liked_items)
            parts = slices(users.size, step)
            scores = np.vstack([pipeline.scores(users.part(part), offered, N) for part in parts])
            known = slice_rows(seen, span)
            entries = row_of_entries(known.indptr), known.items
            if filter_already_liked_items:  # also the entries that are not positive
                scores[entries] = -np.inf
            else:  # dislikes come last
                scores[entries] = np.minimum(
                    scores[entries], np.where(known.values < 0, _DISLIKED, np.inf)
                )
            return scores

        return self._ranked(
            scores_of, graph.moments.support, _Wanted(userid, N, filter_items, items)
        )

    def similar_items(
        self,
        itemid: ArrayLike,
        N: int = 10,
        recalculate_item: bool = False,
        item_users: Matrix | None = None,
        filter_items: ArrayLike | None = None,
        items: ArrayLike | None = None,
    ) -> Ranked:
        """By the cosine of who has each item. The item itself comes first."""
        if recalculate_item and item_users is None:
            raise ValueError("recalculate_item needs item_users")
        given = item_users if recalculate_item else None
        return self._similar(True, given, _Wanted(itemid, N, filter_items, items))

    def similar_users(
        self,
        userid: ArrayLike,
        N: int = 10,
        filter_users: ArrayLike | None = None,
        users: ArrayLike | None = None,
    ) -> Ranked:
        """By the cosine of what each user has. The user comes first."""
        return self._similar(False, None, _Wanted(userid, N, filter_users, users))

    def _similar(self, of_items: bool, given: Matrix | None, wanted: _Wanted) -> Ranked:
        if of_items not in self._cosines:
            matrix = self._model.ratings.matrix
            unit = _unit_rows(compact(matrix.T) if of_items else matrix)
            self._cosines[of_items] = unit, compact(unit.T)
        (unit, transposed), own = self._cosines[of_items], np.atleast_1d(wanted.ids)
        size = unit.shape[0]
        if given is None:
            queries = unit[_in_range(own, size)]
        else:
            rows = _canonical(given, unit.shape[1])
            queries = _unit_rows(keep_entries(rows, rows.data > 0))
            if queries.shape[0] != len(own):
                raise ValueError("item_users must contain 1 row for every item in itemids")

        def scores_of(span: slice, barred: Indices) -> Floats:
            scores = (queries[span] @ transposed).toarray(order="C").astype(np.float32)
            known = np.flatnonzero((own[span] >= 0) & (own[span] < size))
            scores[known, own[span][known]] = 2  # above any equal, and cut back to 1 below
            scores[:, barred] = -np.inf
            return scores

        support = np.diff(unit.indptr).astype(float)
        found, scores = self._ranked(scores_of, support, wanted)
        return found, np.minimum(scores, np.float32(1))

    def _ranked(
        self,
        scores_of: Callable[[slice, Indices], Floats],
        support: Floats,
        wanted: _Wanted,
    ) -> Ranked:
        (ids, n, denied, allowed), count = wanted, np.size(wanted.ids)
        require_count("N", n, least=0)
        if allowed is not None and denied is not None:
            raise ValueError("Can't set both a list of candidates and a filter")
        size = len(support)
        allowed = None if allowed is None else np.unique(_in_range(allowed, size))
        denied = np.array([] if denied is None else list(denied), int)
        denied = denied[(denied >= 0) & (denied < size)]
        found = np.full((count, n if allowed is None else min(n, len(allowed))), -1, np.int32)
        best = np.full(found.shape, _LOWEST, np.float32)

        barred = denied if allowed is None else np.setdiff1d(np.arange(size), allowed)

        def fill(span: slice) -> None:
            scores, width = scores_of(span, barred), min(found.shape[1], size)
            if allowed is None:
                found[span, :width], best[span, :width] = top_n(scores, width, support)
                return
            for row, line in enumerate(scores, span.start):
                found[row] = allowed[in_order(allowed, line[allowed], support)[:width]]
                best[row] = line[found[row]]

        with using_threads(self.num_threads or None):
            list(parallel(fill, list(slices(count, min(_CELLS // size, 256)))))
        np.maximum(best, _LOWEST, out=best)
        return (found[0], best[0]) if np.ndim(ids) == 0 else (found, best)

    def save(self, fileobj_or_path: Target) -> None:
        """In cfgraph's own checksummed format. As in implicit, a path gets the ending ".npz"."""
        arguments = {key: value for key, value in vars(self).items() if not key.startswith("_")}
        arguments["learner"] = getattr(self.learner, "name", self.learner)
        model = self._fitted and tree_of(self._model)
        save_tree(
            {"implicit": arguments, "model": model}, _with_ending(fileobj_or_path), "The model"
        )

    @classmethod
    def load(cls, fileobj_or_path: Target) -> Self:
        """As in implicit, a path may leave out its ".npz"."""
        source = _with_ending(fileobj_or_path)
        if isinstance(source, str) and not os.path.exists(source):
            source = fileobj_or_path  # a file that has another name

        def rebuild(tree: dict[str, Any], model_of: Reader) -> Any:
            loaded = cls(**tree["implicit"])
            loaded._fitted = tree["model"] and Engine(model_of(tree["model"]))
            return loaded

        return load_tree(source, rebuild)


def _draw_seed(random_state: Any) -> int | None:
    """A number, which unlike a generator can be saved. A number stays as it is."""
    if isinstance(random_state, np.random.RandomState):
        return int(random_state.randint(_SEEDS))
    if isinstance(random_state, np.random.Generator):
        return int(random_state.integers(_SEEDS))
    return int(random_state) if isinstance(random_state, np.integer) else random_state


def _with_ending(target: Target) -> Target:
    """The name that `numpy.savez` gives a file, and so do implicit's models."""
    if not isinstance(target, str | os.PathLike):
        return target
    return os.fsdecode(target).removesuffix(".npz") + ".npz"


def _canonical(matrix: Any, width: int) -> sparse.csr_array:
    """A sorted copy without repeats. As in implicit, only an entry beyond the model is refused."""
    rows = sparse.csr_array(
        matrix.reshape(1, -1) if matrix.ndim == 1 else matrix, dtype=float, copy=True
    )
    rows.sum_duplicates()
    if rows.nnz and rows.indices.max() >= width:
        raise IndexError(
            f"index {rows.indices.max()} is out of bounds: the model has {width} columns"
        )
    rows.resize((rows.shape[0], width))
    if not np.isfinite(rows.data).all():
        raise ValueError("The matrix holds NaN or infinity")
    return compact(rows)


def _unit_rows(matrix: sparse.csr_array) -> sparse.csr_array:
    lengths = np.diff(matrix.indptr)
    return with_values(matrix, np.repeat(np.maximum(lengths, 1) ** -0.5, lengths))


def _in_range(ids: Any, size: int) -> Indices:
    indices = np.array(list(ids), int)
    if ((indices < 0) | (indices >= size)).any():
        raise IndexError("Some ids are not in the model")
    return indices
