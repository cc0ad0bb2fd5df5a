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
_SUPPORT_SHRINKAGE = 5.0
_ENERGY_SHRINKAGE = 20.0
_UNSCALED = np.ones(2)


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
        return cls(shards.total(item_sums, centring), overall, scale, centring)

    def __reduce__(self) -> tuple[Any, ...]:
        return Moments, (self.sums, self.overall, self.scale, self.centring)

    def without(self, items: Indices, values: Floats) -> "Moments":
        sums, overall, scale = self.sums.copy(), self.overall.copy(), self.scale
        mean = self.centring.mean(items, values)
        _subtract(items, values, mean, scale.low, scale.high, sums, overall)
        return Moments(sums, overall, scale, self.centring)

    @property
    def _least_variance(self) -> float:
        return (1e-3 * self.scale.width or 1.0) ** 2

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
        return max(variance, self._least_variance) ** 0.5

    @property
    def spans_scale(self) -> bool:
        """Whether these ratings alone would give the same inferred scale."""
        return bool(self.overall[3] and self.overall[4])

    def prior(self, items: Array | None = None) -> Floats:
        items = np.arange(self.sums.shape[1], dtype=np.int32) if items is None else items
        prior, scale = np.empty(len(items)), self.scale
        numbers = self.mean, self.centring.item_shrinkage, scale.low, scale.high
        _prior(self.sums, np.asarray(items, np.int32), numbers, prior)
        return prior

    def traits(self, items: Indices, scales: Floats) -> Floats:
        """items × 3, times `scales`: the offset in units of σ, 1, and the rarity 1 / √(1 + n)."""
        traits = np.empty((len(items), 3))
        shrinkage = self.centring.item_shrinkage
        _traits(self.sums, np.asarray(items, np.int32), self.std, shrinkage, scales, traits)
        return traits

    def features(self, items: Indices | None = None, scales: Floats = _UNSCALED) -> Floats:
        """5 × items: offset, the scales of `who` and `how`, and their squared lengths.

        `scales` multiply the two feature vectors.
        """
        items = np.arange(self.sums.shape[1], dtype=np.int32) if items is None else items
        floor = _ENERGY_SHRINKAGE * self.std**2
        return _features(self.sums, items, floor, self.centring.item_shrinkage, scales)


def _overall(shard: Shard, scale: Scale) -> Floats:
    values = shard.matrix.data
    centred = values - (scale.low + scale.high) / 2  # keeps the variance from cancelling
    ends = np.count_nonzero(values == scale.low), np.count_nonzero(values == scale.high)
    return np.array([len(values), centred.sum(), centred @ centred, *ends])


@compiled
def _subtract(
    items: Array, values: Array, mean: float, low: float, high: float, sums: Array, overall: Array
) -> None:
    for at in range(len(items)):
        item, d, centred = items[at], values[at] - mean, values[at] - (low + high) / 2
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
def _prior(sums: Array, items: Array, numbers: tuple[float, ...], prior: Array) -> None:
    mean, shrinkage, low, high = numbers
    for at in range(len(items)):
        offset = sums[1, items[at]] / (sums[0, items[at]] + shrinkage)
        prior[at] = min(max(mean + offset, low), high)


@compiled
def _traits(
    sums: Array, items: Array, std: float, shrinkage: float, scales: Array, traits: Array
) -> None:
    for at in range(len(items)):
        count = sums[0, items[at]]
        traits[at, 0] = scales[0] * sums[1, items[at]] / ((count + shrinkage) * std)
        traits[at, 1] = scales[1]
        traits[at, 2] = scales[2] / np.sqrt(1.0 + count)


@compiled
def _features(sums: Array, items: Array, floor: float, shrinkage: float, scales: Array) -> Array:
    features = np.empty((5, len(items)))
    for at in range(len(items)):
        count = sums[0, items[at]]
        total = sums[1, items[at]]
        offset = total / (count + shrinkage)
        energy = max(sums[2, items[at]] - offset * (2 * total - count * offset), 0.0)
        who = scales[0] ** 2 / (count + _SUPPORT_SHRINKAGE)
        how = scales[1] ** 2 / (energy + floor)
        features[0, at] = offset
        features[1, at] = np.sqrt(who)
        features[2, at] = np.sqrt(how)
        features[3, at] = count * who
        features[4, at] = energy * how
    return features


def who_features(shard: Shard, features: Floats, centring: Centring) -> csr_array:
    return with_values(shard.matrix, features[1].astype(np.float32)[shard.matrix.indices])


def how_features(shard: Shard, features: Floats, centring: Centring) -> csr_array:
    items = shard.matrix.indices
    values = (centring.deviations(shard.matrix) - features[0][items]) * features[2][items]
    return with_values(shard.matrix, values.astype(np.float32))
