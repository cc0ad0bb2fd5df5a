"""Interactions order by order."""

from typing import NamedTuple

import numpy as np

from cfgraph.base.arrays import Array, Floats, Indices, entries_of_rows, pointers, row_of_entries
from cfgraph.data.rows import Rows
from cfgraph.data.times import DAY

_AFTER_ALL = 2**31  # added to the numbers of orders that follow all earlier ones


class Orders(NamedTuple):
    """Several users' rows end to end, each user's oldest first and with repeats."""

    indptr: Indices
    items: Indices
    values: Floats
    numbers: Indices  # of each row's order, from 0 for each user
    times: Indices | None

    @property
    def size(self) -> int:
        return len(self.indptr) - 1

    @property
    def lengths(self) -> Indices:
        return self.indptr[1:] - self.indptr[:-1]

    def take(self, users: Indices) -> "Orders":
        """The chosen users; -1 stands for one without rows."""
        if len(users) == 1:
            user = users[0]
            if user >= 0:
                return self.part(slice(user, user + 1))
            return self._with_rows(np.zeros(2, np.int32), slice(0))
        indptr, at = entries_of_rows(self.indptr, users[users >= 0])
        return self._with_rows(indptr[pointers(users >= 0)], at)

    def part(self, users: slice) -> "Orders":
        indptr = self.indptr[users.start : users.stop + 1]
        return self._with_rows(indptr - indptr[0], slice(indptr[0], indptr[-1]))

    def _with_rows(self, indptr: Indices, at: Array | slice) -> "Orders":
        times = None if self.times is None else self.times[at]
        return Orders(indptr, self.items[at], self.values[at], self.numbers[at], times)

    def followed_by(self, later: "Orders") -> "Orders":
        return in_orders(Rows.joined(self._as_rows(0), later._as_rows(_AFTER_ALL)), self.size)

    def _as_rows(self, first_number: int) -> Rows:
        order = self.numbers.astype(np.int64) + first_number
        return Rows(row_of_entries(self.indptr), self.items, self.values, self.times, order)


def in_orders(rows: Rows, users: int) -> Orders:
    """Without a column for it, a user's rows of one day are an order.

    Rows of the same moment always are. Without dates, orders are in the sequence of the file.
    """
    rows = rows.take(sequence_of(rows))
    return Orders(
        indptr=pointers(np.bincount(rows.user, minlength=users)),
        items=np.array(rows.item, np.int32),
        values=np.array(rows.value, np.float32),
        numbers=_number_orders(rows),
        times=rows.time,
    )


def order_numbers(rows: Rows) -> Indices:
    """The numbers that `in_orders` gives, for the rows as they stand."""
    at = sequence_of(rows)
    numbers = np.empty(len(rows.user), np.int32)
    numbers[at] = _number_orders(rows.take(at))
    return numbers


def sequence_of(rows: Rows) -> Indices | slice:
    """What sorts the rows by user, time and order. Rows that are sorted already cost one pass."""
    keys = [key for key in (rows.order, rows.time, rows.user) if key is not None]
    is_sorted = np.ones(max(len(rows.user) - 1, 0), bool)
    for key in keys:
        is_sorted = (key[1:] > key[:-1]) | ((key[1:] == key[:-1]) & is_sorted)
    return slice(None) if is_sorted.all() else np.lexsort(keys)


def _number_orders(rows: Rows) -> Indices:
    """Of sorted rows."""
    is_next = np.zeros(len(rows.user), bool)
    if rows.order is not None:
        is_next[1:] = rows.order[1:] != rows.order[:-1]
    elif rows.time is not None:
        is_next[1:] = rows.time[1:] // DAY != rows.time[:-1] // DAY
    if rows.time is not None:  # an order that is split over two files has two codes
        is_next[1:] &= rows.time[1:] != rows.time[:-1]
    count = is_next.cumsum(dtype=np.int32)
    is_next_user = np.zeros(len(count), bool)
    is_next_user[1:] = rows.user[1:] != rows.user[:-1]
    return count - np.maximum.accumulate(count * is_next_user)
