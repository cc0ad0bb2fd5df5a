"""`ItemGraph`: what is known about the items, as one frozen value, and its configuration."""

from collections.abc import Callable, Hashable
from dataclasses import dataclass, field
from typing import Any, Literal, TypeVar

import numpy as np
from scipy.sparse import csr_array, vstack

from cfgraph.base.arrays import Flags, Floats, Indices, compact
from cfgraph.base.errors import PluginError
from cfgraph.base.memo import Memo
from cfgraph.base.settings import setting
from cfgraph.data.feedback import Feedback
from cfgraph.data.scale import Scale
from cfgraph.graph.builders import GraphBuilder
from cfgraph.graph.content import Content
from cfgraph.graph.cooccurrence.backing import backed_by_users, strongest_among
from cfgraph.graph.kernel.backend import KernelBackend
from cfgraph.graph.kernel.similarity import ItemSimilarity
from cfgraph.graph.moments import (
    HOW,
    WHO,
    Moments,
    feature_vectors,
)
from cfgraph.graph.rows import Shard, TrainingRows

T = TypeVar("T")


@dataclass(frozen=True)
class GraphSettings:
    neighbours: int | None = setting(
        None, "Edges kept per item; none means 10, or all of a supplied graph's", at_least=1
    )
    form: Literal["auto", "sparse", "dense", "lowrank"] = setting("auto", "How the kernel is held")
    rank: int | None = setting(None, "Factors of the lowrank form; none goes by size", at_least=2)
    bandwidth: float = setting(1.0, "Width of the Gaussian kernel on item features", above=0)
    shrinkage: float | None = setting(
        None,
        "Ratings that pull a bias toward 0; none estimates it, and 0 takes raw means",
        at_least=0,
    )


@dataclass(frozen=True, eq=False)
class GraphRecipe:
    settings: GraphSettings = GraphSettings()
    builder: GraphBuilder | None = None  # None is the built-in recipe
    supplied: ItemSimilarity | None = None
    declared: Flags | None = None  # the items of the supplied graph
    seed: int = 0
    content: Content | None = None
    may_hold_users: bool = True  # False in an exported model, which keeps to `backing.py`

    @property
    def listed(self) -> Flags | None:
        """The items that exist whether or not anybody has them."""
        if self.content is None:
            return self.declared
        return self.content.listed | (False if self.declared is None else self.declared)


@dataclass(frozen=True, kw_only=True, eq=False)
class ItemGraph:
    """`build_graph` makes one. The kernel and the neighbours are there if a learner needs them."""

    config: GraphRecipe
    feedback: Feedback
    source: TrainingRows | None  # None once nothing will read the rows again
    moments: Moments
    active_users: int
    now: int | None  # the latest time in the data
    popularity: Floats  # 2 × items: how popular each is now, up to 1, and how far it is in season
    similarity: ItemSimilarity | None  # a supplied one or a builder's; None is the built-in recipe
    backend_name: str
    backend: KernelBackend | None = None
    neighbours: csr_array | None = None
    _memo: Memo = field(default_factory=Memo, init=False)

    @property
    def size(self) -> int:
        return self.moments.sums.shape[1]

    @property
    def scale(self) -> Scale:
        return self.feedback.scale

    @property
    def rows(self) -> TrainingRows:
        if self.source is None:
            raise PluginError("This graph keeps no rows. Read them in prepare().")
        return self.source

    @property
    def backed(self) -> csr_array | None:
        """For an exported model: the pairs of items that it may hold anything about."""
        return None if self.config.may_hold_users else self.rows.backed

    @property
    def density(self) -> float:
        """The share of filled cells, among the users and items that have any."""
        cells = self.active_users * np.count_nonzero(self.moments.support)
        return float(self.moments.overall[0] / max(cells, 1))

    @property
    def independent_parts(self) -> frozenset[str]:
        """The parts that no rating went into."""
        return frozenset(["neighbours"] if self.config.supplied is not None else [])

    @property
    def exact_parts(self) -> frozenset[str]:
        """The parts that a view removes a training user from: entirely, given raw means."""
        exact = self.config.supplied is not None or self.backend_name in ("sparse", "dense")
        return self.independent_parts | {"prior", "ratings"} | ({"kernel"} if exact else set())

    def derived(self, compute: Callable[..., T], source: Any, *arguments: Hashable) -> T:
        """`compute(source, *arguments)` for a `source` that is a part of this graph, kept."""
        return self._memo.get((compute, *arguments), lambda: compute(source, *arguments))

    def strongest(self, count: int) -> csr_array:
        """Each item's most similar items, by the similarity terms alone."""
        if self.similarity is not None:
            return self.similarity.strongest(count)
        return self.strongest_pairs(count, np.ones(self.size), _features, self.moments, self._terms)

    def strongest_pairs(
        self, count: int, scale: Floats, weighted: Callable[..., csr_array], *arguments: Any
    ) -> csr_array:
        """`strongest_products` of AᵀA, where A is `weighted(shard, *arguments)` of every shard.

        A's first rows are the users'.
        """
        if self.config.may_hold_users:
            return self.rows.shards.map(weighted, *arguments).strongest(count, scale)
        matrix = compact(weighted(self.rows.whole, *arguments), np.float32)
        backed = backed_by_users(matrix[: len(self.rows.ratings.users)])
        return strongest_among(compact(matrix.T, np.float32), matrix, count, scale, backed)

    def similarity_to(self, item: int) -> Floats:
        """One whole row of what `strongest` cuts short."""
        if self.similarity is not None:
            return self.similarity.row(item)
        return self.rows.shards.total(_similarity_to, item, self.moments, self._terms)

    def similarities(self, items: Indices) -> csr_array:
        """Such rows for several items."""
        if len(items) == 1 or self.similarity is not None:
            return csr_array(np.array([self.similarity_to(item) for item in items]))
        by_item, by_user = self._memo.get("features", self._all_features)
        return by_item[items] @ by_user

    def _all_features(self) -> tuple[csr_array, csr_array]:
        features = compact(_features(self.rows.whole, self.moments, self._terms))
        return compact(features.T), features

    @property
    def _terms(self) -> list[int]:
        return [WHO, HOW] if self.feedback.is_explicit else [WHO]


def _features(shard: Shard, moments: Moments, terms: list[int]) -> csr_array:
    parts = [feature_vectors(shard, moments, term) for term in terms]
    return vstack(parts, format="csr") / len(terms) ** 0.5


def _similarity_to(shard: Shard, item: int, moments: Moments, terms: list[int]) -> Floats:
    matrix = shard.matrix
    raters = np.searchsorted(matrix.indptr, np.flatnonzero(matrix.indices == item), "right") - 1
    features = _features(Shard(matrix[raters], None), moments, terms).astype(float)
    return features[:, [item]].toarray()[:, 0] @ features
