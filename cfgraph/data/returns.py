"""A purchase that was sent back in full shows no interest."""

import numpy as np

from cfgraph.base.arrays import Flags, Indices
from cfgraph.data.rows import Rows

_ROUNDING = 1e-9  # quantities may be fractions


def cancelled_by(bought: Rows, returns: Rows, is_graded: bool) -> Flags:
    """The rows that the returns cancel. Both are indices into the same vocabularies.

    With dates, a pair's returns cancel only what came before the last of them.
    """
    cancelled = np.zeros(len(bought.user), bool)
    returns = returns.take(returns.value > 0)
    if not len(returns.user):
        return cancelled
    pairs, pair_of_return = np.unique(pair_keys(returns), return_inverse=True)
    suspects = np.flatnonzero(np.isin(bought.user, returns.user))
    keys = pair_keys(bought.take(suspects))
    pair = np.minimum(pairs.searchsorted(keys), len(pairs) - 1)
    is_affected = pairs[pair] == keys
    if bought.time is not None and returns.time is not None:
        last_return = np.full(len(pairs), np.iinfo(np.int64).min)
        np.maximum.at(last_return, pair_of_return, returns.time)
        is_affected &= bought.time[suspects] <= last_return[pair]
    suspects = suspects[is_affected]
    pair = pair[is_affected]
    quantities = bought.value[suspects]
    if is_graded:
        quantities = np.where(quantities >= 1, quantities, 0)
    sent_back = np.bincount(pair_of_return, returns.value)
    in_full = sent_back >= np.bincount(pair, quantities, len(pairs)) - _ROUNDING
    cancelled[suspects] = in_full[pair]
    return cancelled


def pair_keys(rows: Rows) -> Indices:
    return (rows.user.astype(np.int64) << 32) + rows.item
