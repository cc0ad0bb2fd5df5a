"""Boosted trees as arrays, evaluated for many candidates at once.

Every test that sends a candidate right rules out the leaves on its left, and the candidate ends
in the leftmost leaf that remains (QuickScorer; Lucchese et al., 2015). That has no branches, so
it vectorises.
"""

from typing import Any, NamedTuple

import numpy as np

from cfgraph.base.arrays import Array, Flags, Floats, Indices
from cfgraph.base.compiled import compiled

LEAVES = 32
_DE_BRUIJN = 0x077CB531  # its product with a power of two has five top bits of its own
_AT_ONCE = 256


class Trees(NamedTuple):
    """Each array has a row per tree. A test that a tree does not need rules out nothing."""

    features: Indices
    thresholds: Floats  # float32; a larger value goes right
    survivors: Indices  # uint32: a bit for each leaf that is still possible on the right
    leaves: Floats  # float32, from left to right
    baseline: float

    def averaged_with(self, other: "Trees", share: float = 0.5) -> "Trees":
        width = max(self.features.shape[1], other.features.shape[1])

        def tests(at: int, idle: float) -> Array:
            both: Any = self[at], other[at]
            return np.vstack(
                [np.pad(a, [(0, 0), (0, width - a.shape[1])], constant_values=idle) for a in both]
            )

        leaves = np.vstack([self.leaves * (1 - share), other.leaves * share])
        baseline = self.baseline * (1 - share) + other.baseline * share
        return Trees(tests(0, 0), tests(1, np.inf), tests(2, 0xFFFFFFFF), leaves, baseline)

    def log_odds(self, features: Floats) -> Floats:
        """`features` is features × candidates, in single precision."""
        if self.features.size and not 0 <= self.features.min() <= self.features.max() < len(
            features
        ):
            raise ValueError("the trees do not fit the features")
        hashed = np.empty_like(self.leaves)
        hashed[:, _SLOTS] = self.leaves
        total = np.full(features.shape[1], self.baseline, np.float32)
        _add_trees((self.features, self.thresholds, self.survivors), hashed, features, total)
        return total


class Ensemble(NamedTuple):
    """Trees for items that are new to the user, and for their own where those differ."""

    for_new: Trees
    for_own: Trees | None = None

    @property
    def parts(self) -> list[Trees]:
        return [trees for trees in self if trees is not None]

    def averaged_with(self, other: "Ensemble") -> "Ensemble":
        pairs = zip(self.parts, other.parts, strict=True)
        return Ensemble(*(mine.averaged_with(theirs) for mine, theirs in pairs))

    def log_odds(self, features: Floats, is_own: Flags) -> Floats:
        if self.for_own is None or not is_own.any():
            return self.for_new.log_odds(features)
        odds = np.empty(len(is_own), np.float32)
        for trees, among in zip(self.parts, (~is_own, is_own), strict=True):
            odds[among] = trees.log_odds(features.compress(among, axis=1))
        return odds


_SLOTS = [(_DE_BRUIJN << leaf & 0xFFFFFFFF) >> 27 for leaf in range(LEAVES)]


@compiled
def _add_trees(
    tests: tuple[Array, Array, Array], leaves: Array, features: Array, total: Array
) -> None:
    feature, threshold, survivors = tests
    possible, everything = np.empty(_AT_ONCE, np.uint32), np.uint32(0xFFFFFFFF)
    block = np.zeros((len(features), _AT_ONCE), np.float32)
    for start in range(0, len(total), _AT_ONCE):
        part = total[start : start + _AT_ONCE]
        for row in range(len(features)):
            for at in range(len(part)):
                block[row, at] = features[row, start + at]
        for tree in range(len(feature)):
            for at in range(len(part)):
                possible[at] = everything
            for test in range(feature.shape[1]):
                values, bar, kept = (
                    block[feature[tree, test]],
                    threshold[tree, test],
                    survivors[tree, test],
                )
                for at in range(len(part)):
                    possible[at] &= kept if values[at] > bar else everything
            own = leaves[tree]
            for at in range(len(part)):
                lowest = np.uint32(possible[at] & np.uint32(~possible[at] + np.uint32(1)))
                part[at] += own[np.uint32(lowest * np.uint32(_DE_BRUIJN)) >> np.uint32(27)]
