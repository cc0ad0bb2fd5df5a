"""The sums behind the prior and the kernel's scaling, from which a user subtracts exactly.

With d = rating - that user's `Centring`, n the item's raters and σ the standard deviation:
offset = Σd / (n + k), prior = global mean + offset, e = d - offset, and an item's two feature
vectors over users are who = 1 / sqrt(n + 5) and how = e / sqrt(Σe² + 20σ²).
"""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from scipy.sparse import csr_array

from cfgraph.base.arrays import Array, Floats, Indices, with_values
from cfgraph.base.compiled import compiled
from cfgraph.base.threads import once
from cfgraph.data.scale import Scale
from cfgraph.graph.rows import Shard, ShardSet

_SWEEPS = 4
_SHRINKAGES = 1.5, 8.0  # the range of an estimated one
_USUAL_SHRINKAGE = 3.0  # where the ratings give no estimate
_SUPPORT_SHRINKAGE = 5.0
_ENERGY_SHRINKAGE = 20.0
_UNWEIGHTED = np.ones(6)  # one for each term of the kernel

# The rows of `describe_items`.
OFFSET = 0
WHO = 1  # what that feature vector is multiplied by
HOW = 2
LENGTHS = slice(3, 5)  # of the two feature vectors, squared
BIAS = 5  # the offset in units of σ
CONSTANT = 6
RARITY = 7  # 1 / √(1 + n)
TRAITS = slice(BIAS, None)
Scaling = tuple[Array, Array, tuple[float, float]]  # see `Moments.scaling`


class Centring(NamedTuple):
    """What a user's ratings are measured against: their bias, fitted together with the items'.

    A raw mean would throw away every user who has one rating, and would take a user who rates only
    good items for a generous one. But the items' biases hold a trace of every user, so a graph can
    leave a user out exactly only with raw means, which are the default. A shrinkage counts as so
    many more ratings without any bias.
    """

    centre: float = 0.0
    user_shrinkage: float = 0.0
    item_shrinkage: float = 5.0
    item_bias: Floats | None = None

    @classmethod
    def fitted(
        cls, shards: ShardSet, size: int, mean: float, shrinkage: float | None
    ) -> "Centring":
        """By turns. Without a `shrinkage`, each side's comes from the scatter of its ratings."""
        if shrinkage == 0:
            return cls()
        start = shrinkage or _USUAL_SHRINKAGE
        found = cls(mean, start, start, np.zeros(size))
        for sweep in range(_SWEEPS):
            counts, sums, squares = shards.total(_item_sums, found)
            if shrinkage is None and sweep == 1:
                found = found._replace(
                    user_shrinkage=_variance_ratio(shards.total(_by_user, found)),
                    item_shrinkage=_variance_ratio(_scatter(counts, sums, squares.sum())),
                )
            found = found._replace(item_bias=sums / (counts + found.item_shrinkage))
        return found

    @property
    def is_raw(self) -> bool:
        return self.item_bias is None

    def user_deviations(self, items: Indices, values: Floats) -> Floats:
        total = values.sum() - (0.0 if self.item_bias is None else self.item_bias[items].sum())
        count = max(len(values), 1) + self.user_shrinkage
        return values - (total + self.user_shrinkage * self.centre) / count

    def deviations(self, matrix: csr_array) -> Floats:
        lengths = np.diff(matrix.indptr)
        totals = self._unbiased(matrix).sum(axis=1) + self.user_shrinkage * self.centre
        means = totals / (np.maximum(lengths, 1) + self.user_shrinkage)
        return matrix.data - means.repeat(lengths)

    def _unbiased(self, matrix: csr_array) -> csr_array:
        if self.item_bias is None:
            return matrix
        return with_values(matrix, matrix.data - self.item_bias[matrix.indices])


def _item_sums(shard: Shard, centring: Centring) -> Floats:
    """3 × items: n, Σd and Σd²."""
    d = centring.deviations(shard.matrix)
    size = shard.matrix.shape[1]
    return np.array([np.bincount(shard.matrix.indices, w, size) for w in (None, d, d * d)], float)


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
        return _USUAL_SHRINKAGE
    within = (squares - explained) / (count - groups)
    between = (explained - total**2 / count - (groups - 1) * within) / (count - pairs / count)
    return round(float(np.clip(within / between, least, most)), 1) if between > 0 else most


@dataclass(frozen=True, eq=False)
class Moments:
    sums: Floats  # 3 × items: n, Σd, Σd²
    overall: Floats  # ratings, their centred sum and squares, and how many lie at each end
    scale: Scale
    centring: Centring

    @classmethod
    def of(
        cls,
        shards: ShardSet,
        size: int,
        scale: Scale,
        shrinkage: float | None,
        centring: Centring | None = None,
    ) -> "Moments":
        overall = shards.total(_overall, scale)
        mean = (scale.low + scale.high) / 2 + overall[1] / max(overall[0], 1)
        centring = centring or Centring.fitted(shards, size, mean, shrinkage)
        return cls(shards.total(_item_sums, centring), overall, scale, centring)

    def __reduce__(self) -> tuple[Any, ...]:
        return Moments, (self.sums, self.overall, self.scale, self.centring)

    def without(self, items: Indices, values: Floats) -> "Moments":
        rest = Moments(self.sums.copy(), self.overall.copy(), self.scale, self.centring)
        deviations = self.centring.user_deviations(items, values)
        ends = self.scale.low, self.scale.high
        _subtract(items, values, deviations, ends, rest.sums, rest.overall)
        return rest

    @property
    def support(self) -> Floats:
        return self.sums[0]

    @property
    def mean(self) -> float:
        count, total = self.overall[:2].tolist()
        return (self.scale.low + self.scale.high) / 2 + (total / count if count else 0.0)

    @once
    def std(self) -> float:
        """σ, with a floor so that constant ratings divide by no zero."""
        count, total, squares = self.overall[:3].tolist()
        variance = squares / count - (total / count) ** 2 if count else 0.0
        return max(variance, (1e-3 * self.scale.width or 1.0) ** 2) ** 0.5

    @property
    def spans_scale(self) -> bool:
        """Whether these ratings alone would give the same inferred scale."""
        return bool(self.overall[3] and self.overall[4])

    def prior(self, items: Array | None = None) -> Floats:
        items = np.arange(self.sums.shape[1], dtype=np.int32) if items is None else items
        numbers = self.mean, self.centring.item_shrinkage, self.scale.low, self.scale.high
        return _prior(self.sums, np.asarray(items, np.int32), numbers)

    def scaling(self, roots: Floats = _UNWEIGHTED) -> Scaling:
        """For `describe_items`. The `roots` multiply the two feature vectors and the traits."""
        return self.sums, roots, (self.std, float(self.centring.item_shrinkage))

    def describe(self) -> Floats:
        return describe_items(self.scaling(), np.arange(self.sums.shape[1], dtype=np.int32))


def _overall(shard: Shard, scale: Scale) -> Floats:
    values = shard.matrix.data
    centred = values - (scale.low + scale.high) / 2  # keeps the variance from cancelling
    ends = np.count_nonzero(values == scale.low), np.count_nonzero(values == scale.high)
    return np.array([len(values), centred.sum(), centred @ centred, *ends])


@compiled
def _subtract(
    items: Array,
    values: Array,
    deviations: Array,
    ends: tuple[float, float],
    sums: Array,
    overall: Array,
) -> None:
    low, high = ends
    for at in range(len(items)):
        item = items[at]
        d = deviations[at]
        centred = values[at] - (low + high) / 2
        sums[0, item] -= 1
        others = sums[0, item] > 0
        sums[1, item] = (sums[1, item] - d) * others
        sums[2, item] = (sums[2, item] - d * d) * others
        overall[0] -= 1
        overall[1] -= centred
        overall[2] -= centred * centred
        overall[3] -= values[at] == low
        overall[4] -= values[at] == high


@compiled
def _prior(sums: Array, items: Array, numbers: tuple[float, ...]) -> Array:
    mean, shrinkage, low, high = numbers
    prior = np.empty(len(items))
    for at in range(len(items)):
        offset = sums[1, items[at]] / (sums[0, items[at]] + shrinkage)
        prior[at] = min(max(mean + offset, low), high)
    return prior


@compiled
def describe_items(scaling: Scaling, items: Array) -> Array:
    """8 × items: all that the kernel takes from the moments."""
    sums, roots, (std, shrinkage) = scaling
    table = np.empty((8, len(items)))
    for at in range(len(items)):
        count = sums[0, items[at]]
        total = sums[1, items[at]]
        offset = total / (count + shrinkage)
        energy = max(sums[2, items[at]] - offset * (2 * total - count * offset), 0.0)
        who = roots[0] / np.sqrt(count + _SUPPORT_SHRINKAGE)
        how = roots[1] / np.sqrt(energy + _ENERGY_SHRINKAGE * std**2)
        table[OFFSET, at] = offset
        table[WHO, at] = who
        table[HOW, at] = how
        table[3, at] = count * who**2
        table[4, at] = energy * how**2
        table[BIAS, at] = roots[2] * offset / std
        table[CONSTANT, at] = roots[3]
        table[RARITY, at] = roots[4] / np.sqrt(1.0 + count)
    return table


def feature_vectors(shard: Shard, moments: Moments, term: int) -> csr_array:
    """users × items, for the term `WHO` or `HOW`."""
    table = moments.describe()
    items = shard.matrix.indices
    values = table[term][items]
    if term == HOW:
        values *= moments.centring.deviations(shard.matrix) - table[OFFSET][items]
    return with_values(shard.matrix, values.astype(np.float32))
