"""Choosing the settings of a learner of interactions, by replaying it on hidden rows."""

from collections.abc import Collection
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from cfgraph.base.arrays import Array, Indices, stream
from cfgraph.data.query.filters import ItemFilter
from cfgraph.data.query.query import Query
from cfgraph.data.query.request import Request
from cfgraph.data.ratings import Ratings
from cfgraph.graph.item_graph import ItemGraph
from cfgraph.graph.view import GraphView
from cfgraph.learners.predict.search import descend, open_grid
from cfgraph.learners.predict.trained import TrainedLearner
from cfgraph.plugin import Learner
from cfgraph.ranking.backtest import queries
from cfgraph.ranking.backtest.fold import Fold
from cfgraph.ranking.backtest.replay import replay
from cfgraph.ranking.backtest.splits import Split, latest_period, user_split
from cfgraph.ranking.backtest.splitter import hide_pairs
from cfgraph.ranking.implicit import ImplicitRanker
from cfgraph.ranking.pipeline import Pipeline

LATEST_SHARE = 0.15
HIDDEN_SHARE = 0.2
_ENOUGH_RETURNING = 100
_FEWEST_TUNED = 30
_MOST_USERS = 3000
_MOST_CELLS = 80_000_000  # users × items scored for each setting
_MOST_NEW_USERS = 360
_NEW_USERS_WEIGHT = 0.5  # of all their baskets together, beside the known users' 1
_LEAST_GAIN = 3e-3
_DEPTH = 20


class TuningFolds(NamedTuple):
    train: Ratings
    known: Fold
    new: list[Fold]

    @classmethod
    def hide(cls, ratings: Ratings, least: float, seed: int) -> "TuningFolds":
        """The latest period is hidden where enough users return in it; else random pairs."""
        latest = latest_period(ratings, LATEST_SHARE)
        split = latest or user_split(ratings, min(0.1, 600 / len(ratings.users)), seed)
        newcomers = np.flatnonzero(split.test.has_entries & ~split.train.has_entries)
        newcomers = stream(seed, "tuned new users").permutation(newcomers)[:_MOST_NEW_USERS]
        new = [queries.baskets(split, m, newcomers, least, seed) for m in queries.BASKETS]
        known = _returning(split, least, seed)
        if latest is None or np.count_nonzero(known.relevant(ItemFilter())) < _ENOUGH_RETURNING:
            split = hide_pairs(split.train, seed, HIDDEN_SHARE)
            known = without_dates(_returning(split, least, seed))
        return cls(split.train if len(split.train) else ratings, known, new)


def _returning(split: Split, least: float, seed: int) -> Fold:
    users = np.flatnonzero(split.train.has_entries & split.test.has_entries)
    return queries.of_users(split, stream(seed, "tuned users").permutation(users), least)


def without_dates(fold: Fold) -> Fold:
    """Pairs that were hidden at random say nothing about how a history ages."""
    users = fold.users._replace(histories=fold.users.histories._replace(times=None))
    return replace(fold, users=users)


def tune(
    start: Learner, fixed: Collection[str], folds: TuningFolds, graph: ItemGraph, fees: Indices
) -> Learner:
    """`graph` is that of the folds' training rows."""
    offered = ItemFilter(barred=fees)
    known, *new = (
        each.where(each.relevant(offered) > 0)
        for each in (fold.without_items(fees) for fold in (folds.known, *folds.new))
    )
    if known.size < _FEWEST_TUNED:
        return start
    most = int(np.clip(_MOST_CELLS // graph.size, 500, _MOST_USERS))
    weighted = [(known.take(np.arange(min(known.size, most))), 1.0)]
    share = _NEW_USERS_WEIGHT / len(queries.BASKETS)
    weighted += [(fold, share * min(fold.size / 100, 1)) for fold in new if fold.size]
    query = Query(known.users, Request(n=_DEPTH), offered)
    users = np.unique(np.concatenate([fold.owner for fold, _ in weighted]), return_inverse=True)[1]

    def loss(learner: Learner) -> Array:
        """Each user's part in it."""
        ranker = ImplicitRanker(Pipeline(learner=TrainedLearner.of(graph, learner)))
        parts = [-w * replay(ranker, fold, query).ndcg() / fold.size for fold, w in weighted]
        return np.bincount(users, np.concatenate(parts))

    view = GraphView(graph, None, {*start.needs, "prior"})
    return descend(start, lambda learner: open_grid(learner, view, fixed), loss, _LEAST_GAIN)
