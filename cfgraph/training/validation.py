"""Tuning a learner of interactions, on a split of the training rows."""

from collections.abc import Collection
from dataclasses import dataclass

import numpy as np

from cfgraph.base.arrays import Array, Flags, stream
from cfgraph.base.threads import once
from cfgraph.data.cases import Cases, basket_cases, returning_cases
from cfgraph.data.ratings import Ratings
from cfgraph.data.splits import Split, random_split, time_split, user_split
from cfgraph.graph.building import build_graph
from cfgraph.graph.config import GraphConfig
from cfgraph.graph.item_graph import ItemGraph
from cfgraph.graph.view import GraphView
from cfgraph.plugin import Learner
from cfgraph.prediction.learner import TrainedLearner
from cfgraph.ranking.implicit import top_unseen
from cfgraph.training.search import descend, open_grid
from cfgraph.training.windows import Window
from cfgraph.uncertainty.formulas.hits import ndcg
from cfgraph.uncertainty.hit_record import BASKETS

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
    """Hidden interactions to choose settings on."""

    graph: ItemGraph
    tuning: Cases
    baskets: list[Cases]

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
        tuning = order[len(order) // 3 :]
        # Pairs hidden at random say nothing about how a history ages.
        undated = returning._replace(given=returning.given._replace(times=None))
        most = max(_TUNING_CELLS // len(ratings.items), 500)
        # One draw for each new user, so that the same users try baskets of every length.
        draw = random.random(len(ratings.users)) * max(len(baskets[1].users) / _MOST_BASKETS, 1)

        return cls(
            build_graph(split.train if len(split.train) else ratings, config),
            (returning if by_time else undated).take(tuning[:most]),
            [cases.take(np.flatnonzero(draw[cases.users] < 0.6)) for cases in baskets.values()],
        )

    @classmethod
    def of_window(cls, window: Window, graph: ItemGraph, among: Flags) -> "Validation":
        """Some users of a window with hidden pairs. Its graph keeps what tuning computes on it."""
        given = window.users.histories._replace(times=None)
        cases, among = (
            Cases(window.owner, given, window.wanted),
            among & (window.wanted.lengths > 0),
        )
        known = stream(graph.config.seed, "validation").permutation(
            np.flatnonzero(among & (window.basket == 0))
        )
        baskets = [cases.take(np.flatnonzero(among & (window.basket == m))) for m in BASKETS]
        return cls(
            graph,
            cases.take(known[: min(_MOST_CASES, max(_TUNING_CELLS // graph.size, 500))]),
            baskets,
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


def latest_period(ratings: Ratings, share: float = LATEST_SHARE) -> Split | None:
    split = None if ratings.times is None else time_split(ratings, share)
    return split if split and len(split.train) >= len(ratings) / 2 else None


def _enough_return(split: Split | None, relevant_from: float) -> bool:
    return (
        split is not None and len(returning_cases(split, relevant_from).users) >= _ENOUGH_RETURNING
    )


def _hide_pairs(ratings: Ratings, seed: int) -> Split:
    # Not the caller's seed: `evaluate` may have drawn its test rows from that one.
    return random_split(ratings, HIDDEN_SHARE, int(stream(seed, "hide pairs").integers(2**31)))
