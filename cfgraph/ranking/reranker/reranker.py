"""The re-ranker of one task: from a candidate's features to its chance of being taken.

    chance = P(the user returns) × P(takes the item | returns) × the level of demand

The first factor is a logistic regression on features of the user. The second is the blend's score,
calibrated as log odds, plus boosted trees where validation showed them to help. The third is a
forecast for the whole shop, from `level.py`.
"""

from dataclasses import dataclass
from typing import Any, NamedTuple, TypeVar

import numpy as np

from cfgraph.base.arrays import Array, Flags, Floats
from cfgraph.base.compiled import compiled
from cfgraph.base.threads import once
from cfgraph.ranking.candidates import FeatureRows, find_rows
from cfgraph.ranking.reranker.blend import Layout, blend, blend_into
from cfgraph.ranking.reranker.trees import BLOCK, NO_TREES, Trees, add_trees

Chances = TypeVar("Chances", float, Floats)

_NEVER = 1e-6  # a factor on an own item's chance, where nobody has taken an item twice


class Weigher(NamedTuple):
    """The model of logit P(takes the item | returns), for new items or for repurchases."""

    weights: Floats  # of the blend
    calibration: Floats  # the intercept, the slope on the blend's score, those on user features
    trees: Trees | None = None

    def log_odds(self, layout: Layout, matrix: Floats) -> Floats:
        """Before the trees, which training then fits to what is left."""
        odds = self.calibration[0] + self.calibration[1] * blend(layout, self.weights, matrix)
        return odds + self.calibration[2:] @ matrix[layout.about_users]


@dataclass(frozen=True, kw_only=True, eq=False)
class Reranker:
    layout: Layout
    for_new: Weigher
    for_own: Weigher | None = None  # None where the labels hold no repeats
    comes: Floats | None = None  # the coefficients of P(returns), intercept first; None means 1
    has_chances: bool = False  # whether its output is the probability of a hit
    # The forecast of real over expected hits: for new items, and for the user's own
    levels: tuple[float, ...] = (1.0, 1.0)
    importance: tuple[float, ...] = ()  # each feature's share in what moves the scores

    @property
    def weighers(self) -> list[Weigher]:
        return [each for each in (self.for_new, self.for_own) if each is not None]

    @property
    def trees(self) -> int:
        return sum(len(each.trees.leaves) for each in self.weighers if each.trees is not None)

    @once
    def _arrays(self) -> tuple[Any, Any]:
        """The model of new items and that of own ones, as `_predict` takes them."""
        layout = np.array(self.layout.gate_of), self.layout.gates, self.layout.about_users
        comes = np.zeros(0) if self.comes is None else np.array(self.comes)

        def flatten(weigher: Weigher, factor: float, level: float) -> tuple[Any, ...]:
            trees = tuple(map(np.array, weigher.trees or NO_TREES))
            linear = np.array(weigher.weights), np.array(weigher.calibration), comes
            return layout, linear, trees, factor, float(level)

        of_own = _NEVER if self.for_own is None and self.has_chances else 1.0
        return (
            flatten(self.for_new, 1.0, self.levels[0]),
            flatten(self.for_own or self.for_new, of_own, self.levels[1]),
        )

    def predict(self, features: FeatureRows, is_own: Flags) -> Floats:
        rows = find_rows(features.names, self.layout.names)
        chances = np.empty(len(is_own))
        for_new, for_own = self._arrays
        if _predict(features.values, rows, is_own, False, chances, *for_new) < len(chances):
            _predict(features.values, rows, is_own, True, chances, *for_own)
        return chances


@compiled
def _predict(
    values: Array,
    rows: Array,
    is_own: Array,
    kind: bool,
    chances: Array,
    layout: tuple[Array, int, Array],
    linear: tuple[Array, Array, Array],
    trees: tuple[Array, Array, Array, Array],
    factor: float,
    level: float,
) -> int:
    """Fills in the chances of the candidates whose `is_own` is `kind`, and counts them."""
    gate_of, gates, about_users = layout
    weights, calibration, comes = linear
    places = np.empty(len(is_own) + 1, np.uint32)
    count = 0
    for at in range(len(is_own)):
        places[count] = at
        count += is_own[at] == kind
    block = np.zeros((len(rows), BLOCK), np.float32)
    blended = np.empty(BLOCK, np.float32)
    for start in range(0, count, BLOCK):
        chosen = places[start : min(start + BLOCK, count)]
        for row in range(len(rows)):
            line = values[rows[row]]
            for at in range(len(chosen)):
                block[row, at] = line[chosen[at]]
        blend_into(block, gate_of, gates, weights, blended, block[:0])
        of_trees = np.zeros(BLOCK, np.float32)
        add_trees(trees, block, of_trees)
        for at in range(len(chosen)):
            odds = calibration[0] + calibration[1] * blended[at] + of_trees[at]
            odds += _weigh(calibration, 2, about_users, block, at)
            chance = factor / (1 + np.exp(-odds))
            if len(comes):
                chance /= 1 + np.exp(-comes[0] - _weigh(comes, 1, about_users, block, at))
            chances[chosen[at]] = at_level(chance, level)
    return count


@compiled
def _weigh(coefficients: Array, first: int, rows: Array, block: Array, at: int) -> float:
    total = 0.0
    for term in range(len(rows)):
        total += coefficients[first + term] * block[rows[term], at]
    return total


@compiled
def at_level(chances: Chances, level: float) -> Chances:
    """Scales chances by the level of demand, without taking any past 1.

    Below 1, fewer users return, so a chance shrinks in proportion. Above 1, users return more
    often, and each visit is another try.
    """
    return chances * level if level <= 1 else 1 - (1 - chances) ** level
