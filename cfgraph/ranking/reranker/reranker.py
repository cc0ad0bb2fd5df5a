"""The re-ranker of one question: boosted trees that weigh the features of each candidate."""

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
from scipy.special import expit

from cfgraph.base.arrays import Floats
from cfgraph.ranking.candidates import Candidates
from cfgraph.ranking.features.group import Columns
from cfgraph.ranking.reranker.trees import Ensemble

TREES = "re-ranker"
FIRST_STAGE = "first stage"


class Shortlist(NamedTuple):
    candidates: Candidates
    scores: Columns  # by each scorer
    features: Columns
    predicted: Floats | None = None  # by the trees, where they have been asked already


class Score(NamedTuple):
    """One line of the scorecard: NDCG@10 in the backtest, on users whom the trees had not seen."""

    with_own: bool  # whether the lists may hold what the user already has
    lists: int
    ours: float  # of the re-ranker, or where there is none of the first scorer
    rule: str  # the best simple rule
    of_rule: float
    served: str

    @classmethod
    def serving(cls, order: str, with_own: bool) -> "Score":
        """A line that only says what to serve."""
        return cls(with_own, 0, 0.0, "", 0.0, order)


@dataclass(frozen=True, kw_only=True, eq=False)
class Reranker:
    names: tuple[str, ...] = ()  # of the features that the trees read, in their order
    trees: Ensemble | None = None  # None where too few hits could teach any
    importance: tuple[float, ...] = ()  # each feature's share of the trees' gain
    has_chances: bool = False  # whether the trees' output is the probability of a hit
    # The forecast of real over expected hits: for new items, and for the user's own
    levels: tuple[float, ...] = (1.0, 1.0)
    scorecard: tuple[Score, ...] = field(default=())

    def order(self, with_own: bool, default: str) -> str:
        """What sorts the lists: the trees, or the scorer that beat them."""
        fitting = [each for each in self.scorecard if each.with_own == with_own]
        return fitting[0].served if fitting else default

    def matrix(self, features: Columns) -> Floats:
        return np.array([features[name] for name in self.names], np.float32)

    def predict(self, shortlist: Shortlist) -> Floats:
        assert self.trees is not None
        is_own = shortlist.candidates.is_own
        chances = shortlist.predicted
        if chances is None:
            odds = self.trees.log_odds(self.matrix(shortlist.features), is_own)
            chances = expit(odds.astype(float))
        if self.levels == (1.0, 1.0):
            return chances
        return at_level(chances, np.where(is_own, self.levels[1], self.levels[0]))


def at_level(chances: Floats, level: float | Floats) -> Floats:
    """In a quieter period fewer users come. In a busier one, they come more often."""
    if np.all(level == 1):
        return chances
    return np.where(np.asarray(level) < 1, chances * level, 1 - (1 - chances) ** level)
