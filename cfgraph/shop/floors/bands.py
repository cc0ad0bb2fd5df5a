"""The kinds of user that floors are kept true of, whichever of them a shop picks."""

import numpy as np

from cfgraph.base.arrays import Indices
from cfgraph.ranking.backtest.queries import CART_SIZES
from cfgraph.ranking.context import Context
from cfgraph.ranking.tasks import CART, LATER

_IDLE = (0, 1, 2, 4, 8)  # where each band of known users starts, in horizons since their last order
_LENGTHS = (1, 3, 10)  # where each band starts by the number of items
# A fuller cart is nearer to its end. So each band ends at a size that the backtest tries, and the
# last one, beyond them all, is never measured.
_CART_LENGTHS = (1, *(size + 1 for size in sorted(set(CART_SIZES))))
FIRST_ORDER = len(_IDLE)
COUNT = 2 * len(_CART_LENGTHS)
ANONYMOUS_CARTS = range(len(_CART_LENGTHS), COUNT)


def bands_of(context: Context, days: float) -> Indices:
    """With a horizon, by recency. Otherwise by the items to go on, for known and for new users."""
    is_new = context.users.rows < 0
    if is_by_recency(context.question, days):
        by_recency = np.searchsorted(np.array(_IDLE) * days, context.idle_days, "right") - 1
        is_first_order = is_new & (context.order_counts <= 1) & (by_recency == 0)
        return np.where(is_first_order, FIRST_ORDER, by_recency)
    starts = _lengths(context.question)
    by_length = np.searchsorted(starts, np.maximum(context.visit.lengths, 1), "right") - 1
    return np.where(is_new, by_length + len(starts), by_length)


def _lengths(question: str) -> tuple[int, ...]:
    return _CART_LENGTHS if question == CART else _LENGTHS


def is_by_recency(question: str, days: float) -> bool:
    return question == LATER and not np.isnan(days)


def band_name(band: int, question: str, days: float) -> str:
    if not is_by_recency(question, days):
        starts = _lengths(question)
        kind, at = divmod(band, len(starts))
        whom = ("known users", "new users")[kind]
        size = _range(starts, at, 1)
        return f"{whom} with {size} {'item' if size == '1' else 'items'}"
    if band == FIRST_ORDER:
        return "first orders"
    return f"idle for {_range(_IDLE, band, int(days))} days"


def _range(starts: tuple[int, ...], at: int, unit: int) -> str:
    first = starts[at] * unit
    if at + 1 == len(starts):
        return f"{first} or more"
    last = starts[at + 1] * unit - 1
    return str(first) if first == last else f"{first} to {last}"
