"""Learners that have not seen a training user: by exact leave-out, or else on folds of users."""

from dataclasses import replace

import numpy as np
import pandas as pd

from cfgraph.base.arrays import Array, Flags, Floats, Indices, stream
from cfgraph.base.memo import Memo
from cfgraph.base.threads import once
from cfgraph.data.histories import Histories, History
from cfgraph.data.ratings import Ratings
from cfgraph.graph.building import build_graph, rank_for, with_parts
from cfgraph.graph.item_graph import ItemGraph
from cfgraph.graph.kernel.backend import LeftOut
from cfgraph.graph.moments import Centring
from cfgraph.learners.predict.trained import TrainedLearner
from cfgraph.learners.predict.user import UserPredictor, left_out
from cfgraph.plugin import Learner

FOLDS = 5
SAMPLE_RATINGS = 2_000_000


def user_hash(keys: Array, seed: int, purpose: str) -> Floats:
    """A number in [0, 1) for each user, from their id alone and never from their ratings."""
    salt = stream(seed, purpose).bytes(8).hex()
    return (pd.util.hash_array(keys, hash_key=salt, categorize=False) >> 11) / 2.0**53


def fold_of(keys: Array, seed: int, folds: int = FOLDS) -> Indices:
    return (user_hash(keys, seed, "fold") * folds).astype(int)


def in_sample(keys: Array, total: int, seed: int) -> Flags:
    """The users that tuning, calibration and folds work on: about two million ratings' worth."""
    return user_hash(keys, seed, "sample") < SAMPLE_RATINGS / max(total, 1)


def sample_of(graph: ItemGraph) -> Ratings:
    ratings = graph.rows.ratings
    if not graph.rows.is_whole or len(ratings) <= SAMPLE_RATINGS:
        return ratings
    return ratings.without_users(~in_sample(ratings.users.texts, len(ratings), graph.config.seed))


def graph_like(graph: ItemGraph, ratings: Ratings, centring: Centring | None = None) -> ItemGraph:
    """A graph of fewer rows. Low rank stays low rank, so that what is found there carries over."""
    settings = graph.config.settings
    if graph.backend_name == "lowrank":
        settings = replace(settings, form="lowrank", rank=rank_for(graph))
    if graph.moments.centring.is_raw:
        settings = replace(settings, shrinkage=0.0)
    return build_graph(ratings, replace(graph.config, settings=settings), centring=centring)


class LeaveUserOut:
    """Scaffolding for one fit. `start` is the learner on the whole graph, with any settings."""

    def __init__(self, start: TrainedLearner) -> None:
        self.start, self._memo = start, Memo()
        self.graph, self.uses_folds = start.graph, start.leak is not None

    @once
    def sample(self) -> Ratings:
        return sample_of(self.graph)

    @once
    def folds(self) -> Indices:
        return fold_of(self.sample.users.texts, self.graph.config.seed)

    def users(self, most: int) -> Indices:
        """Sampled users in a random order, from as few folds as possible where folds are needed."""
        rows = np.flatnonzero(self.sample.has_entries)
        rows = stream(self.graph.config.seed, "users").permutation(rows)
        if self.uses_folds:
            rows = rows[np.argsort(self.folds[rows], kind="stable")]
        return rows[:most]

    def trained(self, learner: Learner, fold: int | None = None) -> TrainedLearner:
        """The learner on the graph without one fold of users, or on the whole graph."""
        key = fold, repr(learner.settings)
        if key == (None, repr(self.start.learner.settings)):
            return self.start
        return self._memo.get(key, lambda: TrainedLearner.of(self._graph(fold), learner))

    def predictor(self, learner: Learner, row: int, history: History) -> UserPredictor:
        """For a sampled user, from `history` and nothing else that they rated."""
        trained = self.trained(learner, int(self.folds[row]) if self.uses_folds else None)
        return UserPredictor.of(trained, trained.view(self.held(row)), history)

    def held(self, row: int) -> LeftOut | None:
        """What a sampled user's view has to leave out."""
        return None if self.uses_folds else left_out(Histories.of(self.sample), row)

    def _graph(self, fold: int | None) -> ItemGraph:
        def build() -> ItemGraph:
            others = self.sample.without_users(self.folds == fold)
            return with_parts(graph_like(self.graph, others), self.start.learner.needs)

        return self.graph if fold is None else self._memo.get(fold, build)
