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
from cfgraph.base.lanes import BLOCK, rule_out

LEAVES = 32
EVERY_LEAF = 0xFFFFFFFF
_DE_BRUIJN = 0x077CB531  # its product with a power of two has five top bits of its own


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
        return _log_odds(self[:], features)


SLOTS = [(_DE_BRUIJN << leaf & 0xFFFFFFFF) >> 27 for leaf in range(LEAVES)]
NO_TREES = Trees._make(np.zeros((0, LEAVES), kind) for kind in ("i4", "f4", "u4", "f4"))


@compiled
def _log_odds(trees: tuple[Array, Array, Array, Array], features: Array) -> Floats:
    size = features.shape[1]
    total = np.zeros(size + BLOCK, np.float32)
    block = np.zeros((len(features), BLOCK), np.float32)
    for start in range(0, size, BLOCK):
        for row in range(len(features)):
            for at in range(min(BLOCK, size - start)):
                block[row, at] = features[row, start + at]
        add_trees(trees, block, total[start : start + BLOCK])
    return total[:size]


@compiled
def add_trees(trees: tuple[Array, Array, Array, Array], block: Array, total: Array) -> None:
    """Adds the log odds of a block of features × `BLOCK` candidates."""
    feature, threshold, survivors, leaves = trees
    possible = np.empty(BLOCK, np.uint32)
    for tree in range(len(feature)):
        rule_out(possible, block, feature, threshold, survivors, tree)
        for at in range(BLOCK):  # apart from the next loop, which does not vectorise
            lowest = np.uint32(possible[at] & np.uint32(~possible[at] + np.uint32(1)))
            possible[at] = np.uint32(lowest * np.uint32(_DE_BRUIJN)) >> np.uint32(27)
        for at in range(BLOCK):
            total[at] += leaves[tree, possible[at]]
