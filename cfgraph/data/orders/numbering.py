"""Interactions order by order."""

import numpy as np

from cfgraph.base.arrays import Floats, Indices, pointers
from cfgraph.data.histories import Histories
from cfgraph.data.rows import Rows
from cfgraph.data.times import DAY


def in_orders(rows: Rows, users: int) -> Histories:
    """Each user's rows, oldest first and with repeats. A row's value numbers its order, from 0.

    Without a column for it, a user's rows of one day are an order. Rows of the same moment always
    are. Without dates, orders are in the sequence of the file.
    """
    at, number = _sequence(rows)
    indptr = pointers(np.bincount(rows.user, minlength=users))
    return Histories(
        indptr, rows.item[at].astype(np.int32), number, None if rows.time is None else rows.time[at]
    )


def order_numbers(rows: Rows) -> Floats:
    """Those numbers, for the rows as they stand."""
    (at, number), numbers = _sequence(rows), np.empty(len(rows.user))
    numbers[at] = number
    return numbers


def _sequence(rows: Rows) -> tuple[Indices, Floats]:
    key = rows.order
    if key is None:
        key = np.zeros(len(rows.user), int) if rows.time is None else rows.time // DAY
    at = np.lexsort((key, rows.user) if rows.time is None else (key, rows.time, rows.user))
    user, key = rows.user[at], key[at]
    is_next = key[1:] != key[:-1]
    if rows.time is not None:  # an order that is split over two files has two codes
        is_next &= np.diff(rows.time[at]) != 0
    count = np.cumsum(np.append(True, is_next)[: len(key)])
    return at, (count - count[np.searchsorted(user, user)]).astype(float)


def as_rows(orders: Histories, first: int = 0) -> Rows:
    """With a count of 1 each. Each user's orders are numbered from `first`."""
    rows = orders.rows()
    return rows._replace(
        value=np.ones(len(rows.user)), order=orders.values.astype(np.int64) + first
    )


def followed_by(earlier: Histories, later: Histories) -> Histories:
    return in_orders(Rows.joined(as_rows(earlier), as_rows(later, 2**31)), earlier.size)
