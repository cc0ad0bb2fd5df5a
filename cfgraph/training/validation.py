"""Tuning and calibrating a learner of interactions, on a split of the training rows."""

import math
from collections.abc import Collection
from dataclasses import dataclass, replace

import numpy as np

from cfgraph.base.arrays import Array, stream
from cfgraph.base.threads import once
from cfgraph.data.cases import Cases, basket_cases, returning_cases
from cfgraph.data.ratings import Ratings
from cfgraph.data.splits import Split, random_split, time_split, user_split
from cfgraph.data.times import DAY
from cfgraph.graph.building import build_graph
from cfgraph.graph.config import GraphConfig
from cfgraph.graph.item_graph import ItemGraph
from cfgraph.graph.view import GraphView
from cfgraph.plugin import Learner
from cfgraph.prediction.learner import TrainedLearner
from cfgraph.ranking.implicit import top_unseen
from cfgraph.training.search import descend, open_grid
from cfgraph.uncertainty.formulas.hits import ndcg
from cfgraph.uncertainty.hit_record import BASKETS, HitRecord

LATEST_SHARE = 0.15
HIDDEN_SHARE = 0.2
_ENOUGH_RETURNING = 100
_FEWEST_TUNED = 30
_MOST_CASES = 4500
_TUNING_CELLS = 80_000_000  # users × items scored for each candidate
_MOST_BASKETS = 600
_DEPTH = 20


@dataclass(frozen=True, eq=False)
class Validation:
    """Hidden interactions, with other users for choosing settings than for calibrating."""

    graph: ItemGraph
    tuning: Cases
    baskets: list[Cases]
    calibration: dict[int, Cases]  # by the length of the basket; 0 is for known users
    days: float  # the length of the hidden period, or NaN where random pairs are hidden

    @classmethod
    def of(cls, ratings: Ratings, config: GraphConfig, relevant_from: float) -> "Validation":
        """The latest period is hidden where enough users return in it; else random pairs."""
        seed, split = config.seed, latest_period(ratings)
        by_time = _enough_return(split, relevant_from)
        split = split or user_split(ratings, min(0.1, _MOST_BASKETS / len(ratings.users)), seed)
        baskets = basket_cases(split, BASKETS, relevant_from, 0, seed)
        split = split if by_time else _hide_pairs(split.train, seed)
        returning = returning_cases(split, relevant_from)
        random = stream(seed, "validation")
        order = random.permutation(len(returning.users))[:_MOST_CASES]
        calibration, tuning = np.split(order, [len(order) // 3])
        # Pairs hidden at random say nothing about how a history ages.
        undated = returning._replace(given=returning.given._replace(times=None))
        most = max(_TUNING_CELLS // len(ratings.items), 500)
        # One draw for each new user, so that none is on both sides with baskets of two lengths.
        draw = random.random(len(ratings.users)) * max(len(baskets[1].users) / _MOST_BASKETS, 1)

        def drawn(cases: Cases, low: float, high: float) -> Cases:
            return cases.take(
                np.flatnonzero((low <= draw[cases.users]) & (draw[cases.users] < high))
            )

        return cls(
            build_graph(split.train if len(split.train) else ratings, config),
            (returning if by_time else undated).take(tuning[:most]),
            [drawn(cases, 0, 0.6) for cases in baskets.values()],
            {0: returning.take(calibration)} | {m: drawn(c, 0.6, 1) for m, c in baskets.items()},
            _days(split) if by_time else math.nan,
        )

    @once
    def _groups(self) -> list[tuple[Cases, float]]:
        share = 0.5 / len(BASKETS)
        baskets = [(each, share * min(len(each.users) / 100, 1)) for each in self.baskets]
        return [(self.tuning, 1.0), *(group for group in baskets if group[1])]

    def _loss(self, learner: Learner) -> Array:
        """Each user's part in it."""
        ranker, parts = TrainedLearner.of(self.graph, learner), []
        for cases, weight in self._groups:
            found = cases.hits(top_unseen(ranker, cases.given, _DEPTH))
            parts.append(-weight * ndcg(found, cases.relevant) / len(found))
        users = np.concatenate([cases.users for cases, _ in self._groups])
        return np.bincount(np.unique(users, return_inverse=True)[1], np.concatenate(parts))

    def tuned(self, start: Learner, fixed: Collection[str]) -> Learner:
        if len(self.tuning.users) < _FEWEST_TUNED:
            return start
        view = GraphView(self.graph, None, {*start.needs, "prior"})
        return descend(start, lambda learner: open_grid(learner, view, fixed), self._loss, 3e-3)

    def record(self, learner: Learner, source: str) -> HitRecord:
        hidden = f"a random {HIDDEN_SHARE:.0%} of their items, hidden from the model"
        if not math.isnan(self.days):
            hidden = "the items that they take for the first time"
        record = HitRecord.of(
            TrainedLearner.of(self.graph, learner), self.calibration, source, hidden
        )
        return replace(record, days=self.days)


def _days(split: Split) -> float:
    assert split.train.times is not None and split.test.times is not None
    return float(math.ceil((int(split.test.times.max()) - int(split.train.times.max())) / DAY))


def latest_period(ratings: Ratings, share: float = LATEST_SHARE) -> Split | None:
    split = None if ratings.times is None else time_split(ratings, share)
    return split if split and len(split.train) >= len(ratings) / 2 else None


def _enough_return(split: Split | None, relevant_from: float) -> bool:
    return (
        split is not None and len(returning_cases(split, relevant_from).users) >= _ENOUGH_RETURNING
    )


def validates_by_time(ratings: Ratings) -> bool:
    return _enough_return(latest_period(ratings), 0.0)


def _hide_pairs(ratings: Ratings, seed: int) -> Split:
    # Not the caller's seed: `evaluate` may have drawn its test rows from that one.
    return random_split(ratings, HIDDEN_SHARE, int(stream(seed, "hide pairs").integers(2**31)))
