"""Calibrating: hide ratings of users whom the graph does not hold, and predict them."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from cfgraph.base.arrays import Array, Floats, Indices, slices, stream
from cfgraph.base.threads import parallel
from cfgraph.data.histories import Histories, History
from cfgraph.data.ratings import Ratings
from cfgraph.graph.item_graph import ItemGraph
from cfgraph.prediction.learner import TrainedLearner
from cfgraph.prediction.user import UserPredictor
from cfgraph.uncertainty.calibration import EPISODE_FIELDS, RATING_FIELDS, Calibration, Rules

MOST_USERS = 2000
_BAND_QUOTA = 300
_MOST_HIDDEN = 200


class HoldoutUser(NamedTuple):
    row: int
    history: History
    hidden: History


def shuffled(ratings: Ratings, row: int, seed: int) -> History:
    history = Histories.of(ratings).history(row)
    order = stream(seed, "hide", ratings.users.texts[row]).permutation(len(history.items))
    return history.take(order)


def holdout(ratings: Ratings, row: int, seed: int) -> HoldoutUser:
    """A random fifth of a user's ratings hidden: between 10 and 50 where they have enough."""
    history = shuffled(ratings, row, seed)
    count = -(-len(history.items) // 5)
    if len(history.items) >= 15:
        count = min(max(count, 10), 50)
    return HoldoutUser(row, history.take(slice(count, None)), history.take(slice(count)))


def _typical(graph: ItemGraph, count: int) -> tuple[Indices, Floats]:
    """Items at even steps through all ratings, so popular ones count as often as they occur."""
    support = graph.moments.support
    order = np.argsort(support, kind="stable")
    steps = (np.arange(count) + 0.5) / count * support.sum()
    items = order[np.searchsorted(np.cumsum(support[order]), steps)].astype(np.int32)
    return items, graph.moments.prior(items)


def with_typical(
    user: UserPredictor, items: Indices, predictions: Floats, rules: Rules
) -> tuple[Floats, float]:
    """The items' error scales, and the root mean square of those of some typical items."""
    graph = user.trained.graph
    sample, prior = graph.derived(_typical, graph, rules.typical_items)
    scales = user.error_scale(
        np.concatenate([items, sample]), np.concatenate([predictions, prior]), rules.shape
    )
    typical = scales[len(items) :]
    user.task.scratch[_typical] = float(typical @ typical / len(typical)) ** 0.5
    return scales[: len(items)], user.task.scratch[_typical]


def typical_error(user: UserPredictor, rules: Rules) -> float:
    known = user.task.scratch.get(_typical)
    return known or with_typical(user, user.task.rated[:0], np.zeros(0), rules)[1]


def _lengths(users: Sequence[HoldoutUser], quota: int, rules: Rules) -> list[list[int]]:
    """Each user's whole history, and the shorter ones that fill the bands below it."""
    lengths = [[len(each.history.items)] for each in users]
    whole = np.array([length for (length,) in lengths], int)
    hidden = np.array([len(each.hidden.items) for each in users], int)
    usable = whole[hidden >= rules.horizon(whole)]
    filled = np.bincount(rules.band_of(usable), minlength=len(rules.bands))
    for band, shortest in enumerate(rules.bands):
        donors = np.flatnonzero(rules.band_of(whole) > band)
        donors = donors[np.argsort(hidden[donors] < rules.horizon(shortest), kind="stable")]
        for donor in donors[: max(quota - filled[band], 0)]:
            lengths[donor].append(shortest)
    return lengths


def calibrate(
    users: Sequence[HoldoutUser],
    source: str,
    served: TrainedLearner,
    predictor: Callable[[int, History], UserPredictor],
) -> Calibration:
    """`predictor` takes a user's row and history, and knows nothing of their hidden ratings."""
    # A learner that solves on the whole graph for every episode gets fewer of them.
    quota, rules = _BAND_QUOTA if served.offers("variance") else _BAND_QUOTA // 3, Rules()
    lengths = _lengths(users, quota, rules)

    def run(span: slice) -> list[tuple[Array, ...]]:
        episodes: list[tuple[Array, ...]] = []
        for each, wanted in zip(users[span], lengths[span], strict=True):
            first = predictor(each.row, each.history)
            for length in wanted:
                whole = length == len(each.history.items)
                hidden = each.hidden.take(slice(_MOST_HIDDEN if whole else rules.horizon(length)))
                history = each.history.take(slice(length))
                user = (
                    first if whole else UserPredictor.of(first.trained, first.task.graph, history)
                )
                predictions = user.predict(hidden.items)
                scales, typical = with_typical(user, hidden.items, predictions, rules)
                about = [np.array([x]) for x in (each.row, user.length, whole, typical)]
                episodes.append((*about, predictions, hidden.values, scales))
        return episodes

    threaded = served.gains_from_threads(np.array([m for each in lengths for m in each]))
    parts = parallel(run, list(slices(len(users), 16)), "Calibrating", threaded)
    episodes = [episode for part in parts for episode in part]
    empty = [np.zeros(0, kind) for kind in (int, int, bool, float, float, float, float)]
    columns = list(map(np.concatenate, zip(empty, *episodes, strict=True)))
    index = np.repeat(np.arange(len(episodes)), [len(episode[-1]) for episode in episodes])
    names, arrays = (*EPISODE_FIELDS, *RATING_FIELDS), [*columns[:4], index, *columns[4:]]
    fields = dict(zip(names, arrays, strict=True))
    return Calibration(scale=served.graph.scale, rules=rules, source=source, **fields)
