"""The matrix of interactions, as a learner builds graph filters from it."""

from collections.abc import Callable, Hashable
from typing import NamedTuple, TypeVar

import numpy as np
from scipy.sparse import csr_array

from cfgraph.base.arrays import Floats, Indices, compact, with_values
from cfgraph.data.times import DAY
from cfgraph.graph.cooccurrence.products import column_sums
from cfgraph.graph.cooccurrence.spectrum import leading_spectrum
from cfgraph.graph.item_graph import ItemGraph
from cfgraph.graph.rows import Shard

T = TypeVar("T")

_OLDEST_WEIGHT = 1e-3


class Weighting(NamedTuple):
    """How interactions become the entries of a users × items matrix A.

    An entry is its count, as `weight` ("binary", "log" or "count") says, times the root of a decay
    that halves every `half_life` days, over the user's items to the `user_power` and the item's
    buyers to the `item_power`.
    """

    weight: str = "binary"
    half_life: float | None = None
    user_power: float = 0.0
    item_power: float = 0.0

    def graded(self, is_graded: bool) -> "Weighting":
        """Where views count for less than purchases, "binary" keeps that difference."""
        return self._replace(weight="capped") if is_graded and self.weight == "binary" else self

    def of_history(self, counts: Floats, ages: Floats | None) -> Floats:
        """The weights of a history to score: its counts, and the whole decay."""
        weights = counts
        if self.weight == "capped":
            weights = np.minimum(counts, 1)
        elif self.weight != "count":
            weights = np.ones(len(counts)) if self.weight == "binary" else np.log2(1 + counts)
        if ages is None or self.half_life is None:
            return weights
        return weights * _decay(ages, self.half_life)


class CompactSpectrum(NamedTuple):
    values: Floats
    basis: Floats  # a row for each sold item, and one of zeros that all others share
    rows: Indices  # each item's row
    diagonal: float


class Interactions:
    """Every training user's rows, from `GraphView.interactions`.

    Apart from `matrix`, everything here also works where the rows are on a cluster.
    """

    def __init__(self, graph: ItemGraph) -> None:
        self._graph = graph

    @property
    def buyers(self) -> Floats:
        """Each item's number of users, and at least 1."""
        return np.maximum(self._graph.moments.support, 1)

    @property
    def sold(self) -> Indices:
        """The items that have any user. A catalogue may list many more."""
        return np.flatnonzero(self._graph.moments.support)

    @property
    def popularity(self) -> Floats:
        """Each item's recent buyers, as a share of the best-seller's."""
        return self._graph.popularity[0].copy()

    @property
    def in_season(self) -> Floats:
        """Each item's recent share of all activity over its overall share; 1 without dates."""
        return self._graph.popularity[1].copy()

    @property
    def users(self) -> int:
        """How many users have any row."""
        return self._graph.active_users

    @property
    def density(self) -> float:
        """The share of filled cells in the matrix."""
        return self._graph.density

    @property
    def is_dated(self) -> bool:
        """Whether the rows have times."""
        return self._graph.now is not None

    @property
    def is_local(self) -> bool:
        """Whether all rows are in this process, and a state may hold their `matrix`."""
        return self._graph.rows.is_whole and self._graph.config.may_hold_users

    @property
    def has_similarity(self) -> bool:
        """Whether the caller supplied a graph, or chose a graph builder."""
        return self._graph.similarity is not None

    def most_similar(self, count: int) -> csr_array:
        """Each item's `count` strongest links in the item graph."""
        return compact(self._graph.strongest(count), np.float32)

    def matrix(self, how: Weighting) -> csr_array:
        """A, in single precision."""
        return compact(_weighted(self._graph.rows.whole, *self._scaling(how)), np.float32)

    def sample(self, how: Weighting, entries: int) -> csr_array:
        """A for the users at hand, thinned evenly to about so many entries."""
        matrix = _weighted(self._graph.rows.at_hand, *self._scaling(how))
        users = np.flatnonzero(np.diff(matrix.indptr))
        return compact(matrix[users[:: max(round(matrix.nnz / entries), 1)]], np.float32)

    def co_occurrence(self, how: Weighting, count: int, discount: float = 0.0) -> csr_array:
        """Each item's `count` entries of AᵀA that are largest over buyers to the `discount`."""
        scale = self.buyers**-discount
        return self._graph.strongest_pairs(count, scale, _weighted, *self._scaling(how))

    def spectrum(
        self, how: Weighting, rank: int, seed: int, passes: int = 3
    ) -> tuple[Floats, Floats, float]:
        """The leading eigenvalues and eigenvectors of AᵀA, and the mean of its diagonal."""
        values, basis, rows, diagonal = self.compact_spectrum(how, rank, seed, passes)
        return values, basis[rows], diagonal

    def compact_spectrum(
        self, how: Weighting, rank: int, seed: int, passes: int = 3
    ) -> CompactSpectrum:
        """The same, at a cost that does not grow with the unsold items."""
        sold = self.sold
        shards = self._graph.rows.shards.map(_weighted, *self._scaling(how)).map(_columns, sold)
        diagonal = shards.total(column_sums, 2)
        backed = self._graph.backed
        if backed is not None:
            backed = compact(backed[sold][:, sold], np.float32)
        # In double, for trees read these vectors, and the last bit can move an item across a split.
        values, vectors = leading_spectrum(shards, len(sold), rank, seed, passes, True, backed)
        basis = np.vstack([vectors, np.zeros((1, len(values)), np.float32)])
        rows = np.full(self._graph.size, len(sold), np.int32)
        rows[sold] = np.arange(len(sold))
        mean = float(diagonal.sum() / max(np.count_nonzero(diagonal), 1))
        return CompactSpectrum(values, basis, rows, mean)

    def cached(self, compute: Callable[..., T], *arguments: Hashable) -> T:
        """`compute(self, *arguments)`, kept while `fit` tries other settings on the same rows."""
        return self._graph.derived(compute, self, *arguments)

    def _scaling(self, how: Weighting) -> tuple[Weighting, int | None, Floats]:
        graded = how.graded(self._graph.feedback.is_graded)
        return graded, self._graph.now, self.buyers**-how.item_power


def _columns(matrix: csr_array, items: Indices) -> csr_array:
    return compact(matrix[:, items], np.float32)


def _decay(ages: Floats, half_life: float) -> Floats:
    return np.maximum(np.exp2(-ages / half_life), _OLDEST_WEIGHT)


def _weighted(shard: Shard, how: Weighting, now: int | None, item_scale: Floats) -> csr_array:
    matrix = shard.matrix
    lengths = np.diff(matrix.indptr)
    values = how.of_history(matrix.data, None) * item_scale[matrix.indices]
    values *= np.repeat(np.maximum(lengths, 1) ** -float(how.user_power), lengths)
    if how.half_life and shard.times is not None and now is not None:
        values *= np.sqrt(_decay((float(now) - shard.times) / DAY, how.half_life))
    return with_values(matrix, values.astype(np.float32))
