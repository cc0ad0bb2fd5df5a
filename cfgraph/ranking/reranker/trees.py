"""Boosted trees as arrays, evaluated for many candidates at once.

Every test that sends a candidate right rules out the leaves on its left, and the candidate ends
in the leftmost leaf that remains (QuickScorer; Lucchese et al., 2015). That has no branches, so
it vectorises.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from cfgraph.base.arrays import Array, Floats, Indices
from cfgraph.base.compiled import compiled

LEAVES = 32
EVERY_LEAF = 0xFFFFFFFF
_DE_BRUIJN = 0x077CB531  # its product with a power of two has five top bits of its own
_AT_ONCE = 256


class Trees(NamedTuple):
    """Each array has a row per tree. A test that a tree does not need rules out nothing."""

    features: Indices
    thresholds: Floats  # float32; a larger value goes right
    survivors: Indices  # uint32: a bit for each leaf that is still possible on the right
    leaves: Floats  # float32; the k-th leaf from the left is in the column SLOTS[k]

    @classmethod
    def average(cls, parts: Sequence["Trees"]) -> "Trees":
        width = max(part.features.shape[1] for part in parts)

        def stack(tests: Sequence[Array], idle: float) -> Array:
            padding = [((0, 0), (0, width - own.shape[1])) for own in tests]
            return np.vstack(
                [np.pad(*own, constant_values=idle) for own in zip(tests, padding, strict=True)]
            )

        features, thresholds, survivors, leaves = zip(*parts, strict=True)
        return cls(
            stack(features, 0),
            stack(thresholds, np.inf),
            stack(survivors, EVERY_LEAF),
            np.vstack(leaves) / np.float32(len(parts)),
        )

    def take(self, trees: slice) -> "Trees":
        return Trees._make(column[trees] for column in self)

    def log_odds(self, features: Floats) -> Floats:
        """`features` is features × candidates, in single precision."""
        total = np.zeros(features.shape[1], np.float32)
        _add_trees((self.features, self.thresholds, self.survivors), self.leaves, features, total)
        return total


SLOTS = [(_DE_BRUIJN << leaf & 0xFFFFFFFF) >> 27 for leaf in range(LEAVES)]


@compiled
def _add_trees(
    tests: tuple[Array, Array, Array], leaves: Array, features: Array, total: Array
) -> None:
    feature, threshold, survivors = tests
    possible = np.empty(_AT_ONCE, np.uint32)
    everything = np.uint32(0xFFFFFFFF)
    block = np.empty((len(features), _AT_ONCE), np.float32)
    for start in range(0, len(total), _AT_ONCE):
        part = total[start : start + _AT_ONCE]
        for row in range(len(features)):
            for at in range(len(part)):
                block[row, at] = features[row, start + at]
        for tree in range(len(feature)):
            for at in range(len(part)):
                possible[at] = everything
            for test in range(feature.shape[1]):
                values = block[feature[tree, test]]
                bar = threshold[tree, test]
                kept = survivors[tree, test]
                for at in range(len(part)):
                    possible[at] &= kept if values[at] > bar else everything
            own = leaves[tree]
            for at in range(len(part)):
                lowest = np.uint32(possible[at] & np.uint32(~possible[at] + np.uint32(1)))
                part[at] += own[np.uint32(lowest * np.uint32(_DE_BRUIJN)) >> np.uint32(27)]
