"""How large a user's errors are expected to be, before it is known what they will rate."""

import numpy as np

from cfgraph.base.arrays import Floats, Indices
from cfgraph.graph.item_graph import ItemGraph
from cfgraph.learners.predict.error_scale import ErrorShape
from cfgraph.learners.predict.user import UserPredictor

_SPARE = 8  # times as many typical items as are needed, since the user has rated some


def _typical_items(graph: ItemGraph, count: int) -> Indices:
    """Items drawn as often as they are rated. Every leading part spreads evenly over popularity."""
    support = graph.moments.support
    order = np.argsort(support, kind="stable")
    steps = (0.5 + np.arange(count) * (5**0.5 - 1) / 2) % 1 * support.sum()
    return order[np.searchsorted(np.cumsum(support[order]), steps)].astype(np.int32)


def unrated_typical(graph: ItemGraph, own: Indices, count: int) -> Indices:
    """A rated item is predicted almost without error, and will not be rated again."""
    items, rated = graph.derived(_typical_items, graph, _SPARE * count), np.zeros(graph.size, bool)
    rated[own] = True
    found = items[~rated[items]]
    if not len(found):
        found = items if rated.all() else np.flatnonzero(~rated).astype(np.int32)
    return found[:count]


def with_typical(
    user: UserPredictor, items: Indices, predictions: Floats, shape: ErrorShape, count: int
) -> tuple[Floats, float]:
    """The items' error scales, and the root mean square of those of `count` typical items."""
    sample = unrated_typical(user.trained.graph, user.history.items, count)
    prior = user.trained.graph.moments.prior(sample)
    scales = user.error_scale(
        np.concatenate([items, sample]), np.concatenate([predictions, prior]), shape
    )
    typical = scales[len(items) :]
    user.task.scratch[with_typical] = float(typical @ typical / len(typical)) ** 0.5
    return scales[: len(items)], user.task.scratch[with_typical]


def typical_error(user: UserPredictor, shape: ErrorShape, count: int) -> float:
    known = user.task.scratch.get(with_typical)
    return known or with_typical(user, user.task.rated[:0], np.zeros(0), shape, count)[1]
