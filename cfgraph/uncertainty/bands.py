"""The kinds of user that floors are kept true of, whichever of them a shop picks."""

import numpy as np

from cfgraph.base.arrays import Indices
from cfgraph.ranking.context import Context
from cfgraph.ranking.questions import LATER

_IDLE = (0, 1, 2, 4, 8)  # where each band of known users starts, in horizons since their last order
_LENGTHS = (1, 3, 10)  # where each band starts by the number of items
FIRST_ORDER = len(_IDLE)
COUNT = 2 * len(_LENGTHS)


def bands_of(context: Context, days: float) -> Indices:
    """With a horizon, by recency. Otherwise by the items to go on, for known and for new users."""
    is_new = context.users.rows < 0
    if is_by_recency(context.question, days):
        by_recency = np.searchsorted(np.array(_IDLE) * days, context.idle_days, "right") - 1
        is_first_order = is_new & (context.order_counts <= 1) & (by_recency == 0)
        return np.where(is_first_order, FIRST_ORDER, by_recency)
    by_length = np.searchsorted(_LENGTHS, np.maximum(context.visit.lengths, 1), "right") - 1
    return np.where(is_new, by_length + len(_LENGTHS), by_length)


def is_by_recency(question: str, days: float) -> bool:
    return question == LATER and not np.isnan(days)


def band_name(band: int, question: str, days: float) -> str:
    if not is_by_recency(question, days):
        kind, at = divmod(band, len(_LENGTHS))
        whom = ("known users", "new users")[kind]
        return f"{whom} with {_range(_LENGTHS, at, 1)} items"
    if band == FIRST_ORDER:
        return "first orders"
    return f"idle for {_range(_IDLE, band, int(days))} days"


def _range(starts: tuple[int, ...], at: int, unit: int) -> str:
    if at + 1 == len(starts):
        return f"{starts[at] * unit} or more"
    return f"{starts[at] * unit} to {starts[at + 1] * unit - 1}"
