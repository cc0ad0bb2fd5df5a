"""What a user's ratings are measured against: their bias, fitted together with the items'.

A raw mean would throw away every user who has one rating, and would take a user who rates only
good items for a generous one. But the items' biases hold a trace of every user, so a graph can
leave a user out exactly only with raw means.
"""

from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array

from cfgraph.base.arrays import Floats, Indices, with_values
from cfgraph.graph.shards import Shard, ShardSet

_SWEEPS = 4
_SHRINKAGES = 1.5, 8.0  # the range of an estimated one


class Centring(NamedTuple):
    """The default is raw means. A shrinkage counts as so many more ratings without any bias."""

    centre: float = 0.0
    user_shrinkage: float = 0.0
    item_shrinkage: float = 5.0
    item_bias: Floats | None = None

    @classmethod
    def fitted(
        cls, shards: ShardSet, size: int, mean: float, shrinkage: float | None
    ) -> "Centring":
        """By turns. Without a `shrinkage`, each side's comes from the scatter of its ratings."""
        found = cls(mean, shrinkage or 3.0, shrinkage or 3.0, np.zeros(size))
        for sweep in range(_SWEEPS if shrinkage != 0 else 0):
            counts, sums, squares = shards.total(item_sums, found)
            if shrinkage is None and sweep == 1:
                found = found._replace(
                    user_shrinkage=_variance_ratio(shards.total(_by_user, found)),
                    item_shrinkage=_variance_ratio(_scatter(counts, sums, squares.sum())),
                )
            found = found._replace(item_bias=sums / (counts + found.item_shrinkage))
        return cls() if shrinkage == 0 else found

    @property
    def is_raw(self) -> bool:
        return self.item_bias is None

    def mean(self, items: Indices, values: Floats) -> float:
        """One user's."""
        total = values.sum() - (0.0 if self.item_bias is None else self.item_bias[items].sum())
        return (total + self.user_shrinkage * self.centre) / (len(values) + self.user_shrinkage)

    def deviations(self, matrix: csr_array) -> Floats:
        lengths = np.diff(matrix.indptr)
        totals = self._unbiased(matrix).sum(axis=1) + self.user_shrinkage * self.centre
        return matrix.data - (totals / (np.maximum(lengths, 1) + self.user_shrinkage)).repeat(
            lengths
        )

    def _unbiased(self, matrix: csr_array) -> csr_array:
        if self.item_bias is None:
            return matrix
        return with_values(matrix, matrix.data - self.item_bias[matrix.indices])


def item_sums(shard: Shard, centring: Centring) -> Floats:
    """3 × items: n, Σd and Σd²."""
    matrix, d = shard.matrix, centring.deviations(shard.matrix)
    return np.array(
        [np.bincount(matrix.indices, w, matrix.shape[1]) for w in (None, d, d * d)], float
    )


def _by_user(shard: Shard, centring: Centring) -> Floats:
    rest = centring._unbiased(shard.matrix)
    rest = with_values(rest, rest.data - centring.centre)
    return _scatter(np.diff(rest.indptr).astype(float), rest.sum(axis=1), rest.data @ rest.data)


def _scatter(counts: Floats, sums: Floats, squares: float) -> Floats:
    """What an analysis of variance needs of some groups. It adds up over shards."""
    explained = sums**2 @ (1 / np.maximum(counts, 1))
    sizes = counts.sum(), np.count_nonzero(counts), counts @ counts
    return np.array([*sizes, sums.sum(), explained, squares])


def _variance_ratio(scatter: Floats) -> float:
    """The variance within a group over that between groups."""
    (count, groups, pairs, total, explained, squares), (least, most) = scatter, _SHRINKAGES
    if not 1 < groups < count:
        return 3.0
    within = (squares - explained) / (count - groups)
    between = (explained - total**2 / count - (groups - 1) * within) / (count - pairs / count)
    return round(float(np.clip(within / between, least, most)), 1) if between > 0 else most
