"""Calibrating: hide ratings of users whom the graph does not hold, and predict them."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from cfgraph.base.arrays import Array, Floats, Indices, slices, stream
from cfgraph.base.threads import parallel
from cfgraph.graph.item_graph import ItemGraph
from cfgraph.graph.view import GraphView
from cfgraph.guarantees.calibration import (
    BANDS,
    EPISODE_FIELDS,
    RATING_FIELDS,
    Calibration,
    band_of,
    further_ratings,
)
from cfgraph.plugin import Task
from cfgraph.ratings.data import Ratings
from cfgraph.serving.fitted import Fitted

MOST_USERS = 2000
_BAND_QUOTA = 300
_MOST_HIDDEN = 200
_TYPICAL_ITEMS = 12


class Subject(NamedTuple):
    """One user's history and hidden ratings, each in a random order."""

    user: int
    items: Indices
    ratings: Floats
    hidden_items: Indices
    hidden_ratings: Floats


def shuffled(ratings: Ratings, row: int, seed: int) -> tuple[Indices, Floats]:
    start, stop = ratings.matrix.indptr[row : row + 2]
    at = start + stream(seed, "hide", ratings.users.texts[row]).permutation(stop - start)
    return ratings.matrix.indices[at], ratings.matrix.data[at]


def subject(ratings: Ratings, row: int, seed: int) -> Subject:
    """A fifth of a user's ratings hidden: between 10 and 50 where they have enough."""
    items, values = shuffled(ratings, row, seed)
    count = -(-len(items) // 5)
    if len(items) >= 15:
        count = min(max(count, 10), 50)
    return Subject(row, items[count:], values[count:], items[:count], values[:count])


def _typical(graph: ItemGraph) -> tuple[Indices, Floats]:
    """Items at even steps through all ratings, so popular ones count as often as they occur."""
    support = graph.moments.support
    order = np.argsort(support, kind="stable")
    steps = (np.arange(_TYPICAL_ITEMS) + 0.5) / _TYPICAL_ITEMS * support.sum()
    items = order[np.searchsorted(np.cumsum(support[order]), steps)].astype(np.int32)
    return items, graph.moments.prior(items)


def with_typical(
    fitted: Fitted, task: Task, items: Indices, predictions: Floats
) -> tuple[Floats, float]:
    """The items' spread, and the root mean square spread of a fixed sample of typical items."""
    sample, prior = fitted.graph.derived(_typical, fitted.graph)
    spread = fitted.spread(
        task, np.concatenate([items, sample]), np.concatenate([predictions, prior])
    )
    typical = spread[len(items) :]
    task.scratch[_typical] = float(typical @ typical / len(typical)) ** 0.5
    return spread[: len(items)], task.scratch[_typical]


def typical_spread(fitted: Fitted, task: Task) -> float:
    return task.scratch.get(_typical) or with_typical(fitted, task, task.rated[:0], np.zeros(0))[1]


def _lengths(subjects: Sequence[Subject], quota: int) -> list[list[int]]:
    """Each subject's whole history, and the shorter ones that fill the bands below it."""
    lengths = [[len(each.items)] for each in subjects]
    whole = np.array([length for (length,) in lengths], int)
    hidden = np.array([len(each.hidden_items) for each in subjects], int)
    filled = np.bincount(band_of(whole[hidden >= further_ratings(whole)]), minlength=len(BANDS))
    for band, shortest in enumerate(BANDS.tolist()):
        donors = np.flatnonzero(band_of(whole) > band)
        donors = donors[np.argsort(hidden[donors] < further_ratings(shortest), kind="stable")]
        for donor in donors[: max(quota - filled[band], 0)]:
            lengths[donor].append(shortest)
    return lengths


def calibrate(
    subjects: Sequence[Subject], source: str, served: Fitted,
    free_of: Callable[[int], tuple[Fitted, GraphView]],
) -> Calibration:  # fmt: skip
    """`free_of` gives a learner and a view that hold nothing of a user's hidden ratings."""
    # A learner that solves on the whole graph for every episode gets fewer of them.
    quota = _BAND_QUOTA if served.offers("variance") else _BAND_QUOTA // 3
    lengths = _lengths(subjects, quota)

    def run(span: slice) -> list[tuple[Array, ...]]:
        episodes: list[tuple[Array, ...]] = []
        for each, wanted in zip(subjects[span], lengths[span], strict=True):
            fitted, view = free_of(each.user)
            for length in wanted:
                whole = length == len(each.items)
                count = _MOST_HIDDEN if whole else further_ratings(length)
                hidden = each.hidden_items[:count]
                task = fitted.task(view, each.items[:length], each.ratings[:length])
                predictions = fitted.predict(task, hidden)
                spread, typical = with_typical(fitted, task, hidden, predictions)
                about = [np.array([x]) for x in (each.user, len(task.rated), whole, typical)]
                found = predictions, each.hidden_ratings[:count]
                episodes.append((*about, *found, spread))
        return episodes

    spans = list(slices(len(subjects), 16))
    threaded = served.gains_from_threads(np.array([m for each in lengths for m in each]))
    episodes = [
        episode for part in parallel(run, spans, "Calibrating", threaded) for episode in part
    ]
    empty = [np.zeros(0, kind) for kind in (int, int, bool, float, float, float, float)]
    columns = list(map(np.concatenate, zip(empty, *episodes, strict=True)))
    index = np.repeat(np.arange(len(episodes)), [len(episode[-1]) for episode in episodes])
    arrays = zip(
        (*EPISODE_FIELDS, *RATING_FIELDS), [*columns[:4], index, *columns[4:]], strict=True
    )
    return Calibration(scale=served.graph.scale, source=source, **dict(arrays))
