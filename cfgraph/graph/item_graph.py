"""`ItemGraph`: every part derived once, on first use."""

import threading
from collections.abc import Callable, Hashable
from dataclasses import dataclass
from typing import Any, Literal, TypeVar

import numpy as np
from scipy.sparse import csr_array, vstack

from cfgraph.base.arrays import Flags, Floats, compact
from cfgraph.base.errors import CfgraphError
from cfgraph.base.settings import setting
from cfgraph.base.threads import once
from cfgraph.graph.blend import Form
from cfgraph.graph.builders import GraphBuilder, build_geometry
from cfgraph.graph.exact import DenseForm, SparseForm
from cfgraph.graph.geometry import Geometry
from cfgraph.graph.lowrank import LowRankForm
from cfgraph.graph.moments import Moments, how_features, who_features
from cfgraph.graph.popularity import popularity
from cfgraph.graph.shards import LocalShards, Piece, Shards
from cfgraph.ratings.data import Ratings

T = TypeVar("T")

# The exact forms cost memory in items² (dense) or time in ratings for each user (sparse).
_DENSE_ITEMS = 4096
_DENSE_PAIRS = 2e9
_SPARSE_RATINGS = 600_000


@dataclass(frozen=True)
class GraphSettings:
    neighbours: int | None = setting(
        None, "Edges kept per item; none means 10, or all of a supplied graph's", at_least=1
    )
    form: Literal["auto", "sparse", "dense", "lowrank"] = setting("auto", "How the kernel is held")
    rank: int = setting(128, "Factors of the lowrank form", at_least=2)
    bandwidth: float = setting(1.0, "Width of the Gaussian kernel on item features", above=0)


@dataclass(frozen=True, eq=False)
class Blueprint:
    """Everything but the ratings that a graph is built from."""

    settings: GraphSettings = GraphSettings()
    builder: GraphBuilder | None = None  # None is the built-in recipe
    supplied: Geometry | None = None
    declared: Flags | None = None  # the items of the supplied graph
    seed: int = 0


class ItemGraph:
    """`data` stands in for the ratings where they are spread over a cluster."""

    def __init__(self, ratings: Ratings, blueprint: Blueprint, data: Shards | None = None) -> None:
        self.ratings, self.blueprint = ratings, blueprint
        self.size, self.scale = len(ratings.items), ratings.scale
        self.is_whole = True  # whether `ratings` is everything, and not just a sample
        self._derived: dict[Hashable, Any] = {}
        self._lock = threading.RLock()
        if data is not None:
            self.restore(data=data)

    def restore(self, **parts: Any) -> None:
        """Take parts that were derived elsewhere: on a cluster, or before saving."""
        self.__dict__.update(parts)

    def built(self, part: str) -> Any:
        return self.__dict__.get(part)

    def __getstate__(self) -> dict[str, Any]:
        local = ("_lock", "_derived", "data")
        return {key: value for key, value in vars(self).items() if not key.startswith(local)}

    def __setstate__(self, state: dict[str, Any]) -> None:
        self.restore(**state, _derived={}, _lock=threading.RLock())

    def derived(self, compute: Callable[..., T], source: Any, *arguments: Hashable) -> T:
        key = (compute, *arguments)
        if key not in self._derived:
            with self._lock:
                if key not in self._derived:
                    self._derived[key] = compute(source, *arguments)
        return self._derived[key]

    def release(self) -> None:
        """Free what `derived` has kept."""
        self._derived = {}

    @property
    def matrix(self) -> csr_array:
        if not self.is_whole:
            raise CfgraphError(
                "This learner or graph needs all ratings in one process, and they are spread over "
                "a cluster. Use the default graph and form, or run without --scheduler."
            )
        return self.ratings.matrix

    @once
    def data(self) -> Shards:
        return LocalShards.of(self.matrix, self.ratings.times)

    @once
    def moments(self) -> Moments:
        return self.data.total(Moments.of, self.scale)

    @once
    def popularity(self) -> Floats:
        """2 × items: how popular each is now, up to 1, and how far it is in season."""
        return popularity(self.data, self.moments.support, self.now, self.ratings.is_rated)

    @once
    def now(self) -> int | None:
        """The latest time in the data, if it has dates."""
        return None if self.ratings.times is None else self.data.total(_latest, combine=max)

    @once
    def geometry(self) -> Geometry | None:
        if self.blueprint.builder is None:
            return self.blueprint.supplied
        return build_geometry(self.blueprint.builder, self.matrix, self.blueprint.seed)

    @once
    def form_name(self) -> str:
        if self.blueprint.builder is not None or self.blueprint.supplied is not None:
            return Geometry.name
        if self.blueprint.settings.form != "auto":
            return self.blueprint.settings.form
        users, pairs = self.data.total(_activity)
        if self.size <= min(_DENSE_ITEMS, users) and pairs <= _DENSE_PAIRS:
            return DenseForm.name
        small = self.is_whole and self.moments.overall[0] <= _SPARSE_RATINGS
        return SparseForm.name if small else LowRankForm.name

    @once
    def active_users(self) -> int:
        return int(self.data.total(_activity)[0])

    @property
    def density(self) -> float:
        """The share of filled cells, among the users and items that have any."""
        cells = self.active_users * np.count_nonzero(self.moments.support)
        return float(self.moments.overall[0] / max(cells, 1))

    @once
    def form(self) -> Form:
        if self.geometry is not None:
            return self.geometry
        if self.form_name == DenseForm.name:
            return DenseForm(self.data, self.size)
        if self.form_name == SparseForm.name:
            return SparseForm(self.matrix)
        blueprint = self.blueprint
        return LowRankForm.build(self.data, self.moments, blueprint.settings.rank, blueprint.seed)

    def strongest(self, count: int) -> csr_array:
        """Each item's most similar items, without the bias and constant terms."""
        if self.geometry is not None:
            return self.geometry.strongest(count)
        features = self.data.map(_both_features, self.moments.features(), self.ratings.is_rated)
        return features.strongest(count, np.ones(self.size))

    def similarity(self, item: int) -> Floats:
        """One whole row of what `strongest` cuts short."""
        if self.geometry is not None:
            return self.geometry.similarity(item)
        return self.data.total(_similarity, item, self.moments.features(), self.ratings.is_rated)

    @once
    def neighbours(self) -> csr_array:
        count, supplied = self.blueprint.settings.neighbours, self.blueprint.supplied
        if count is None and supplied is not None and supplied.kind == "edges":
            return supplied.data
        strongest = compact(self.strongest(count or 10))
        return compact(strongest.maximum(strongest.T))

    @property
    def independent_parts(self) -> frozenset[str]:
        """The parts that no rating went into."""
        return frozenset(["neighbours"] if self.blueprint.supplied is not None else [])

    @property
    def exact_parts(self) -> frozenset[str]:
        """The parts from which a view can remove a training user entirely."""
        exact = self.blueprint.supplied is not None or self.form_name in ("sparse", "dense")
        return self.independent_parts | {"prior", "ratings"} | ({"kernel"} if exact else set())


def _latest(piece: Piece) -> int:
    assert piece.times is not None
    return int(np.max(piece.times, initial=-(2**62)))


def _activity(piece: Piece) -> Any:
    lengths = np.diff(piece.matrix.indptr).astype(float)
    return np.array([np.count_nonzero(lengths), lengths @ lengths])


def _both_features(piece: Piece, features: Any, rated: bool) -> csr_array:
    kinds = (who_features, how_features) if rated else (who_features,)
    return vstack([kind(piece, features) for kind in kinds], format="csr") / len(kinds) ** 0.5


def _similarity(piece: Piece, item: int, features: Any, rated: bool) -> Floats:
    matrix = piece.matrix
    raters = np.searchsorted(matrix.indptr, np.flatnonzero(matrix.indices == item), "right") - 1
    both = _both_features(Piece(matrix[raters], None), features, rated).astype(float)
    return both[:, [item]].toarray()[:, 0] @ both
