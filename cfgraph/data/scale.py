"""The rating scale, and what counts as a like on it."""

from dataclasses import dataclass

import numpy as np

from cfgraph.base.arrays import Array, Flags, Floats


@dataclass(frozen=True)
class Scale:
    low: float
    high: float
    declared: bool = False
    threshold: float | None = None  # as the user gave it; see `like_threshold`
    binary: bool = False  # likes and dislikes: only `low` and `high` occur

    @property
    def width(self) -> float:
        return self.high - self.low

    @property
    def like_threshold(self) -> float:
        if self.threshold is not None:
            return self.threshold
        return self.low + (0.5 if self.binary else 0.75) * self.width

    def clip(self, values: Array) -> Floats:
        return np.minimum(np.maximum(values, self.low), self.high)

    def likes(self, values: Array) -> Flags:
        return values >= self.like_threshold

    def outside(self, values: Array) -> Flags:
        return (values < self.low) | (values > self.high)

    def farthest(self, values: Array) -> Floats:
        """The largest distance from each value to any rating that the scale allows."""
        return np.maximum(values - self.low, self.high - values)

    def __str__(self) -> str:
        return f"{self.low:g} to {self.high:g}"
