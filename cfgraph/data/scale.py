"""The rating scale, and what counts as a like on it."""

from dataclasses import dataclass

import numpy as np
import pyarrow.compute as pc

from cfgraph.base.arrays import Array, Flags, Floats, Indices

_CODES = (99, 999, 9999, 99999)  # the usual ones for "not rated", beside negative numbers and 0
_STARS = 5  # no rating up to here is too high
_POINTS = 10  # nor is one up to here, among a handful
_RARE = 0.05  # of the ratings
_ENOUGH = 20  # ratings, before a value can be called rare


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

    def far_outside(self, values: Array) -> Flags:
        """Too far to widen an inferred scale."""
        is_too_high = (values >= self.high + self.width) & (values > max(_STARS, 1.5 * self.high))
        is_too_low = (values < 0) & ((self.low >= 0) | (values < self.low - self.width))
        return is_too_high | is_too_low

    def farthest(self, values: Array) -> Floats:
        """The largest distance from each value to any rating that the scale allows."""
        return np.maximum(values - self.low, self.high - values)

    def __str__(self) -> str:
        return f"{self.low:g} to {self.high:g}"


def stray_rating(values: Floats) -> float | None:
    """A value that is no part of the scale which the others form: a slip, or "not rated"."""
    counted = pc.value_counts(values).sort(by="values")
    levels = counted.field("values").to_numpy()
    counts = counted.field("counts").to_numpy()
    if len(levels) < 3:
        return None
    for find in (_too_high, _too_low, _frequent_zero):
        if (stray := find(levels, counts)) is not None:
            return float(stray)
    return None


def _too_high(levels: Floats, counts: Indices) -> float | None:
    """Farther above the rest than the rest is wide."""
    usual_top = _STARS if counts.sum() >= _ENOUGH else _POINTS
    is_apart = (np.diff(levels) >= levels[:-1] - levels[0]) & (levels[1:] > usual_top)
    for at in np.flatnonzero(is_apart[1:]) + 2:
        is_few = counts[at:].sum() <= max(1, _RARE * counts.sum())
        has_scale = at > 2 or counts.sum() >= _ENOUGH
        if np.isin(levels[at:], _CODES).all():
            return levels[at]
        if counts.argmax() == 0 and len(levels) - at > 1:
            return None  # counts, which fall off from 1 and have a long tail
        if is_few and has_scale:
            return levels[at]
    return None


def _too_low(levels: Floats, counts: Indices) -> float | None:
    """A scale that goes below 0 has several levels there, or goes no higher than 2."""
    lowest = levels[0]
    if -lowest in _CODES and lowest < 2 * levels[1] - levels[-1]:
        return lowest
    if counts.sum() < _ENOUGH and lowest != -1:
        return None
    is_only_negative = lowest <= -1 and levels[1] >= 0 and levels[-1] >= 3
    is_apart = lowest < 0 and levels[1] - lowest > levels[-1] - levels[1]
    return lowest if len(levels) > 3 and (is_only_negative or is_apart) else None


def _frequent_zero(levels: Floats, counts: Indices) -> float | None:
    """Real zeros are about as frequent as the ratings just above them."""
    if levels[0] != 0 or counts[0] < _RARE * counts.sum():
        return None
    neighbours = counts[1 : max(2, levels.searchsorted(levels[-1] / 5, "right"))].sum()
    # Where low ratings are the usual ones, 0 may well be the most usual of all.
    times = 3 if counts[1:].argmax() == 0 else 1.5
    return 0.0 if counts[0] > times * neighbours + 2 * np.sqrt(counts[0]) else None


def looks_like_counts(values: Floats) -> bool:
    """Whole numbers with a long upper tail, as plays and quantities have."""
    if not len(values) or (values != np.round(values)).any():
        return False
    if np.median(values) > values[values >= 0].min(initial=np.inf) + 1 and stray_rating(values):
        return False  # ratings with a slip among them, while counts are mostly 1
    return bool(values.max() > 100 or (values.max() > 12 and values.max() > 5 * np.median(values)))
