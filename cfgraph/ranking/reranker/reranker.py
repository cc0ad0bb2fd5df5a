"""The re-ranker of one task: from a candidate's features to its chance of being taken.

    chance = P(the user returns) × P(takes the item | returns) × the level of demand

The first factor is a logistic regression on features of the user. The second is the blend's score,
calibrated as log odds, plus boosted trees where validation showed them to help. The third is a
forecast for the whole shop, from `level.py`.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.special import expit

from cfgraph.base.arrays import Flags, Floats
from cfgraph.ranking.candidates import Columns
from cfgraph.ranking.reranker.blend import Layout, blend
from cfgraph.ranking.reranker.trees import Trees

_NEVER = 1e-6  # a factor on an own item's chance, where nobody has taken an item twice


class Weigher(NamedTuple):
    """The model of logit P(takes the item | returns), for new items or for repurchases."""

    weights: Floats  # of the blend
    calibration: Floats  # the intercept, the slope on the blend's score, those on user features
    trees: Trees | None = None

    def log_odds(self, layout: Layout, matrix: Floats) -> Floats:
        odds = self.calibration[0] + self.calibration[1] * blend(layout, self.weights, matrix)
        odds = odds + self.calibration[2:] @ layout.about_users(matrix)
        return odds if self.trees is None else odds + self.trees.log_odds(matrix)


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

    def matrix(self, features: Columns) -> Floats:
        return np.array([features[name] for name in self.layout.names], np.float32)

    def predict(self, features: Columns, is_own: Flags) -> Floats:
        return self.predict_columns(self.matrix(features), is_own)

    def predict_columns(self, matrix: Floats, is_own: Flags) -> Floats:
        """As `predict`, from a features × candidates matrix in the order of the layout."""
        has_own = is_own.any()
        if self.for_own is None or not has_own:
            odds = self.for_new.log_odds(self.layout, matrix)
        else:
            odds = np.empty(len(is_own))
            for weigher, among in ((self.for_new, ~is_own), (self.for_own, is_own)):
                odds[among] = weigher.log_odds(self.layout, matrix.compress(among, axis=1))
        chances = expit(odds)
        if self.comes is not None:
            chances *= expit(self.comes[0] + self.comes[1:] @ self.layout.about_users(matrix))
        if not has_own:
            return at_level(chances, self.levels[0])
        if self.for_own is None and self.has_chances:
            chances[is_own] *= _NEVER
        return self.at_levels(chances, is_own)

    def at_levels(self, chances: Floats, is_own: Flags) -> Floats:
        return np.where(is_own, *(at_level(chances, level) for level in self.levels[::-1]))


def at_level(chances: Floats, level: float) -> Floats:
    """Scales chances by the level of demand, without taking any past 1.

    Below 1, fewer users return, so a chance shrinks in proportion. Above 1, users return more
    often, and each visit is another try.
    """
    return chances * level if level <= 1 else 1 - (1 - chances) ** level
