"""Which ratings calibrate a learner of ratings: training users', held-out users', or a file's."""

import numpy as np

from cfgraph.base.arrays import Flags, stream
from cfgraph.base.errors import CfgraphError, counted
from cfgraph.base.notices import notice
from cfgraph.data.cases import unseen_pairs
from cfgraph.data.histories import Histories
from cfgraph.data.ratings import Ratings
from cfgraph.prediction.learner import TrainedLearner
from cfgraph.prediction.user import Predictors
from cfgraph.uncertainty.calibration import Calibration
from cfgraph.uncertainty.episodes import MOST_USERS, HoldoutUser, calibrate, holdout, shuffled
from cfgraph.uncertainty.leave_out import LeaveUserOut, user_hash

_HELD_OUT = 0.2


def held_out_users(ratings: Ratings, seed: int) -> Flags:
    share = min(_HELD_OUT, MOST_USERS / len(ratings.users))
    held = user_hash(ratings.users.texts, seed, "held out") < share
    return held & (~held & ratings.has_entries).any()


def on_training_users(served: TrainedLearner, others: LeaveUserOut) -> Calibration:
    """Each is predicted from a graph without them."""
    seed = served.graph.config.seed
    users = [holdout(others.sample, row, seed) for row in others.users(MOST_USERS)]
    return calibrate(users, "refit", served, lambda *own: others.predictor(served.learner, *own))


def on_held_out(served: TrainedLearner, ratings: Ratings, held: Flags) -> Calibration:
    seed = served.graph.config.seed
    rows = stream(seed, "users").permutation(np.flatnonzero(held & ratings.has_entries))
    users = [holdout(ratings, row, seed) for row in rows]
    return calibrate(users, "held out", served, _predictors(served).of)


def _predictors(served: TrainedLearner) -> Predictors:
    return Predictors(served, Histories.of(served.graph.rows.ratings))


def on_file(served: TrainedLearner, further: Ratings) -> Calibration:
    """Known users are predicted from their training ratings; new ones from some of the file's."""
    graph, seed, given = served.graph, served.graph.config.seed, len(further)
    ratings = graph.rows.ratings
    rows = ratings.users.find(further.users.texts)
    items = ratings.items.find(further.items.texts)
    further = further.renumbered(further.users, np.arange(len(rows)), ratings.items, items)
    known = np.repeat(rows >= 0, np.diff(further.matrix.indptr))
    fresh = ~known
    fresh[known] = unseen_pairs(
        ratings, further.renumbered(ratings.users, rows, ratings.items, np.arange(graph.size))
    )
    further = further.with_pairs(fresh)
    if not len(further):
        raise CfgraphError(
            "The calibration file has no rating of a known item that the training rows lack. "
            "Calibrate on ratings that were kept out of training."
        )
    if len(further) < given:
        notice(
            f"Calibration skips {counted(given - len(further), 'rating')} of the file: "
            "pairs that the training rows hold, and unknown items."
        )
    usable = further.has_entries & ((rows < 0) | ratings.has_entries[rows] | graph.rows.is_whole)
    users = [
        holdout(further, at, seed)._replace(row=-1 - at)
        if rows[at] < 0
        else HoldoutUser(
            int(rows[at]), shuffled(ratings, int(rows[at]), seed), shuffled(further, at, seed + 1)
        )
        for at in stream(seed, "users").permutation(np.flatnonzero(usable))[:MOST_USERS]
    ]
    return calibrate(users, "file", served, _predictors(served).of)
