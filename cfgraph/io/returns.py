"""A purchase that was sent back in full shows no interest."""

from dataclasses import replace

import numpy as np

from cfgraph.base.arrays import Flags, Indices
from cfgraph.io.lines import Lines

RETURNED = "whose items were returned in full"


def pairs_among(lines: Lines, returns: Lines) -> tuple[Indices, Indices]:
    """A number for each pair that has a return: for each line, or -1; and for each return."""
    size = np.int64(len(returns.items))
    pairs, pair = np.unique(returns.user * size + returns.item, return_inverse=True)
    user = returns.users.find(lines.users.texts)[lines.user]
    item = returns.items.find(lines.items.texts)[lines.item]
    keys = np.where((user >= 0) & (item >= 0), user * size + item, -1)
    at = np.minimum(pairs.searchsorted(keys), len(pairs) - 1)
    return np.where(pairs[at] == keys, at, -1), pair


def cancelled_by(lines: Lines, returns: Lines) -> tuple[Flags, Lines]:
    """Which lines the returns cancel, and the returns with that much taken off their quantities.

    With dates, a return cancels only what was bought before it.
    """
    assert returns.value is not None
    (own, pair), sent_back = pairs_among(lines, returns), returns.value
    totals = np.bincount(pair, sent_back)
    earlier = (own >= 0) & (totals[own] > 0)
    if lines.time is not None and returns.time is not None:
        last = np.full(len(totals), np.iinfo(np.int64).min)
        np.maximum.at(last, pair[sent_back > 0], returns.time[sent_back > 0])
        earlier &= lines.time <= last[own]
    quantities = np.ones(len(lines)) if lines.value is None else lines.value
    if lines.is_graded:
        quantities = quantities * (quantities >= 1)
    bought = np.bincount(own[earlier], quantities[earlier], len(totals))
    in_full = totals >= bought - 1e-9
    left = np.where(in_full, np.maximum(1 - bought / np.maximum(totals, 1e-9), 0), 1)
    return earlier & in_full[own], replace(returns, value=sent_back * left[pair])


def net_of_returns(lines: Lines) -> Lines:
    if lines.returns is None or not len(lines):
        return lines
    cancelled, returns = cancelled_by(lines, lines.returns)
    return replace(lines.without(cancelled, RETURNED), returns=returns)
