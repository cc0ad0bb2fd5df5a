"""Interactions order by order, and visit by visit: a visit is an order, or a session of clicks."""

from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array

from cfgraph.base.arrays import (
    Array,
    Floats,
    Indices,
    compact,
    entries_of_rows_or_none,
    pointers,
    row_of_entries,
)
from cfgraph.base.compiled import compiled
from cfgraph.data.ratings import Ratings
from cfgraph.data.rows import Rows
from cfgraph.data.times import DAY

_AFTER_ALL = 2**31  # added to the numbers of orders that follow all earlier ones
PAUSE = DAY // 48  # half an hour without a click ends a session, as in web analytics
_FEWEST_VISITS = 50  # of several items, below which nothing can be learned about visits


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
        return self._with_rows(*entries_of_rows_or_none(self.indptr, users))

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
    return slice(None) if _is_sorted(*_keys(rows)) else np.lexsort(keys)


def _keys(rows: Rows) -> list[Indices]:
    """The users, times and orders, in the one type that the compiled loops take. None is empty."""
    keys = rows.user, rows.time, rows.order
    return [np.array(() if key is None else key, np.int64) for key in keys]


@compiled
def _is_sorted(user: Array, time: Array, order: Array) -> bool:
    for row in range(1, len(user)):
        before = user[row - 1]
        after = user[row]
        if before == after and len(time):
            before = time[row - 1]
            after = time[row]
        if before == after and len(order):
            before = order[row - 1]
            after = order[row]
        if after < before:
            return False
    return True


def _number_orders(rows: Rows) -> Indices:
    """Of sorted rows."""
    numbers = np.zeros(len(rows.user), np.int32)
    user, time, order = _keys(rows)
    _count_orders(user, time, order, numbers)
    return numbers


@compiled
def _count_orders(user: Array, time: Array, order: Array, numbers: Array) -> None:
    for row in range(1, len(user)):
        if user[row] != user[row - 1]:
            continue
        is_next = False
        if len(order):
            is_next = order[row] != order[row - 1]
        elif len(time):
            is_next = time[row] // DAY != time[row - 1] // DAY
        if len(time) and time[row] == time[row - 1]:  # an order split over two files has two codes
            is_next = False
        numbers[row] = numbers[row - 1] + is_next


class Visits(NamedTuple):
    """Rows by user and then in the order that they happened, cut into visits."""

    rows: Rows
    indptr: Indices  # each visit's rows

    @classmethod
    def of(cls, rows: Rows) -> "Visits":
        """A column of orders or sessions decides. Without one, a pause ends a visit."""
        rows = rows.take(sequence_of(rows))
        numbers = order_numbers(rows)
        is_first = np.ones(len(numbers), bool)
        is_first[1:] = np.diff(rows.user) != 0
        if rows.order is None and rows.time is not None:
            is_first[1:] |= np.diff(rows.time) > PAUSE
        else:
            is_first[1:] |= np.diff(numbers) != 0
        return cls(rows, np.append(np.flatnonzero(is_first), len(numbers)))

    @property
    def size(self) -> int:
        return len(self.indptr) - 1

    @property
    def lengths(self) -> Indices:
        return np.diff(self.indptr)

    @property
    def owners(self) -> Indices:
        return self.rows.user[self.indptr[:-1]]

    @property
    def numbers(self) -> Indices:
        """Each row's visit."""
        return np.arange(self.size).repeat(self.lengths)

    def matrix(self, items: int) -> csr_array:
        """visits × items, with a 1 wherever the visit has the item."""
        ones = np.ones(len(self.rows.item), np.float32)
        held = csr_array((ones, self.rows.item.copy(), pointers(self.lengths)), (self.size, items))
        held.sum_duplicates()
        held.data[:] = 1
        return compact(held, np.float32)


def kind_of_visits(ratings: Ratings) -> str | None:
    """Sessions, whose rows come one after another; or orders, whose lines have no sequence.

    None where the rows hardly ever share a visit.
    """
    if ratings.events is None:
        return None
    if ratings.is_ordered:
        return "sessions"
    visits = Visits.of(ratings.events)
    if np.count_nonzero(visits.lengths > 1) < _FEWEST_VISITS:
        return None
    if visits.rows.time is None:
        return "orders"
    is_same_visit = np.diff(visits.numbers) == 0
    is_later = np.diff(visits.rows.time)[is_same_visit] > 0
    return "sessions" if is_later.mean() > 0.5 else "orders"
