"""The kinds of user that the regression tells apart, and that promises are checked on."""

import numpy as np

from cfgraph.base.arrays import Indices
from cfgraph.ranking.backtest.queries import CART_SIZES
from cfgraph.ranking.backtest.recorded import UserFacts
from cfgraph.ranking.tasks import CART

_IDLE = (0, 1, 2, 4, 8)  # where each segment starts, in horizons since the user's last order
_LENGTHS = (1, 3, 10)  # where each starts by the number of items
_CART_LENGTHS = tuple(sorted(set(CART_SIZES)))
_FIRST_ORDER = len(_IDLE)
COUNT = 2 * len(_CART_LENGTHS)


def assign_segments(facts: UserFacts, task: str, days: float) -> Indices:
    """Each user's segment: by days since the last order, where the task has a horizon.

    Otherwise by the number of items in the visit or history, for known and for new users apart.
    """
    if not np.isnan(days):
        by_recency = np.searchsorted(np.array(_IDLE) * days, facts.idle_days, "right") - 1
        is_first_order = ~facts.is_known & (facts.orders <= 1) & (by_recency == 0)
        return np.where(is_first_order, _FIRST_ORDER, by_recency)
    starts = _lengths(task)
    by_length = np.searchsorted(starts, np.maximum(facts.items, 1), "right") - 1
    return np.where(facts.is_known, by_length, by_length + len(starts))


def _lengths(task: str) -> tuple[int, ...]:
    return _CART_LENGTHS if task == CART else _LENGTHS


def segment_name(segment: int, task: str, days: float) -> str:
    if np.isnan(days):
        starts = _lengths(task)
        kind, at = divmod(segment, len(starts))
        whom = ("known users", "new users")[kind]
        size = _range(starts, at, 1)
        return f"{whom} with {size} {'item' if size == '1' else 'items'}"
    if segment == _FIRST_ORDER:
        return "first orders"
    return f"idle for {_range(_IDLE, segment, int(days))} days"


def _range(starts: tuple[int, ...], at: int, unit: int) -> str:
    first = starts[at] * unit
    if at + 1 == len(starts):
        return f"{first} or more"
    last = starts[at + 1] * unit - 1
    return str(first) if first == last else f"{first} to {last}"
