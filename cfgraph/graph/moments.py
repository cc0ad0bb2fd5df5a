"""The sums behind the prior and the kernel's scaling, from which a user subtracts exactly.

With d = rating - that user's `Centring`, n the item's raters and σ the standard deviation:
offset = Σd / (n + k), prior = global mean + offset, e = d - offset, and an item's two feature
vectors over users are who = 1 / sqrt(n + 5) and how = e / sqrt(Σe² + 20σ²).
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.sparse import csr_array

from cfgraph.base.arrays import Array, Floats, Indices, with_values
from cfgraph.base.compiled import compiled
from cfgraph.base.threads import once
from cfgraph.data.scale import Scale
from cfgraph.graph.centring import Centring, item_sums
from cfgraph.graph.shards import Shard, ShardSet

_SUPPORT_SHRINKAGE = 5.0
_ENERGY_SHRINKAGE = 20.0
_UNSCALED = np.ones(2)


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
