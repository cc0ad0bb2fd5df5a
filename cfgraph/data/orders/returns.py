"""A purchase that was sent back in full shows no interest, nor does a view before a dislike."""

import numpy as np

from cfgraph.base.arrays import Flags, Indices
from cfgraph.data.feedback import Feedback
from cfgraph.data.rows import Rows, pair_keys
from cfgraph.data.times import NO_TIME

_ROUNDING = 1e-9  # quantities may be fractions


def cancelled_by(
    rows: Rows, returns: Rows | None, declined: Rows | None, meaning: Feedback
) -> Flags:
    """The rows that returns or dislikes cancel. All are indices into the same vocabularies."""
    cancelled = np.zeros(len(rows.user), bool)
    if returns is not None:
        cancelled[_returned_in_full(rows, returns.take(returns.value > 0), meaning)] = True
    if declined is not None and not meaning.is_explicit:
        earlier, _, _ = _rows_before(rows, declined)
        # In a log without purchases, even the strongest event is only a look.
        is_look = (rows.value[earlier] < meaning.taken_from) | (meaning.goal < 1)
        cancelled[earlier[is_look]] = True
    return cancelled


def _returned_in_full(bought: Rows, returns: Rows, meaning: Feedback) -> Indices:
    earlier, pair, pair_of_return = _rows_before(bought, returns)
    quantities = bought.value[earlier]
    quantities = np.where(quantities >= meaning.taken_from, quantities, 0)
    sent_back = np.bincount(pair_of_return, returns.value)
    in_full = sent_back >= np.bincount(pair, quantities, len(sent_back)) - _ROUNDING
    return earlier[in_full[pair]]


def _rows_before(rows: Rows, events: Rows) -> tuple[Indices, Indices, Indices]:
    """The rows that a later event has the user and item of. Without dates, any event is later.

    Also a number for the pair of each of those rows, and of each event.
    """
    pairs, pair_of_event = np.unique(pair_keys(events), return_inverse=True)
    suspects = np.flatnonzero(np.isin(rows.user, events.user))
    keys = pair_keys(rows.take(suspects))
    pair = np.minimum(pairs.searchsorted(keys), len(pairs) - 1)
    is_affected = pairs[pair] == keys
    if rows.time is not None and events.time is not None:
        latest = np.full(len(pairs), NO_TIME)
        np.maximum.at(latest, pair_of_event, events.time)
        is_affected &= rows.time[suspects] <= latest[pair]
    return suspects[is_affected], pair[is_affected], pair_of_event
