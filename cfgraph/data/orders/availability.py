"""The items that sold regularly, and have stopped."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from cfgraph.base.arrays import Flags, Indices, distinct, pointers
from cfgraph.data.ratings import Ratings
from cfgraph.data.rows import Rows
from cfgraph.data.times import DAY

_FEWEST_SALES = 5  # days on which somebody took it; fewer show no regular rate
_IMPROBABLE = 0.001  # so one in a thousand steady sellers is taken for stopped, until it sells
_LEAST_SILENCE = 7 * DAY  # shorter silences come from weekly rhythms and brief stock-outs


class DailySales(NamedTuple):
    """The number of rows of an item on a day. Those of several parts of the rows can be joined."""

    item: Indices
    day: Indices
    rows: Indices

    @classmethod
    def of(cls, rows: Rows) -> "DailySales":
        assert rows.time is not None
        days = rows.time // DAY
        first = days.min(initial=0)
        span = days.max(initial=0) - first + 1
        keys = rows.item.astype(np.int64) * span + days - first
        pairs, counts = np.unique(keys, return_counts=True)
        item, day = np.divmod(pairs, span)
        return cls(item, day + first, counts)


def stopped_items(ratings: Ratings, sold_to_users: Sequence[DailySales] | None = None) -> Flags:
    """The items that sold regularly, and have been silent for too long for that to be chance.

    Time is counted in the shop's own rows, so a holiday or a quiet season stops nothing. If n sales
    took the time T, a steady seller stays silent for a further G with probability (T/(T+G))^(n-1).
    Sales come in bursts, so the silence must also be the item's longest.

    `sold_to_users` stands for the users' rows where `ratings` holds only a sample of them.
    """
    stopped = np.zeros(len(ratings.items), bool)
    if ratings.times is None or not len(ratings):
        return stopped
    parts = list(sold_to_users or [DailySales.of(ratings.rows())])
    if ratings.guests is not None and ratings.guests.time is not None:
        parts.append(DailySales.of(ratings.guests))
    items, days, counts = map(np.concatenate, zip(*parts, strict=True))
    days -= days.min()
    clock = np.bincount(days, counts).astype(np.int64).cumsum()
    item, day = np.divmod(distinct(items * len(clock) + days), len(clock))
    sales = np.bincount(item, minlength=len(stopped))
    sold = np.flatnonzero(sales)
    indptr = pointers(sales[sold])
    first = day[indptr[:-1]]
    last = day[indptr[1:] - 1]
    gaps = np.diff(clock[day], prepend=0)
    gaps[indptr[:-1]] = 0
    selling = clock[last] - clock[first]
    silence = clock[-1] - clock[last]
    chance = (selling / np.maximum(selling + silence, 1)) ** (sales[sold] - 1)
    stopped[sold] = (
        (sales[sold] >= _FEWEST_SALES)
        & (chance < _IMPROBABLE)
        & (silence > np.maximum.reduceat(gaps, indptr[:-1]))
        & ((len(clock) - 1 - last) * DAY >= _LEAST_SILENCE)
    )
    return stopped
