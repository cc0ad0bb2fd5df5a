"""Interactions order by order, and visit by visit: a visit is an order, or a session of clicks."""

from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array

from cfgraph.base.arrays import Array, Floats, Indices, compact, pointers, row_of_entries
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

    def followed_by(self, later: "Orders") -> "Orders":
        return in_orders(Rows.joined(self._as_rows(0), later._as_rows(_AFTER_ALL)), self.size)

    def _as_rows(self, first_number: int) -> Rows:
        order = self.numbers.astype(np.int64) + first_number
        return Rows(row_of_entries(self.indptr), self.items, self.values, self.times, order)


def in_orders(rows: Rows, users: int) -> Orders:
    """Without a column for it, a user's rows of one day are an order.

    Rows of the same moment always are. Without dates, orders are in the sequence of the file.
    """
    at, numbers = _number_in_sequence(rows)
    return Orders(
        indptr=pointers(np.bincount(rows.user, minlength=users)),
        items=rows.item[at].astype(np.int32),
        values=rows.value[at].astype(np.float32),
        numbers=numbers,
        times=None if rows.time is None else rows.time[at],
    )


def order_numbers(rows: Rows) -> Indices:
    """The numbers that `in_orders` gives, for the rows as they stand."""
    at, in_sequence = _number_in_sequence(rows)
    numbers = np.empty(len(rows.user), np.int32)
    numbers[at] = in_sequence
    return numbers


def sequence_of(rows: Rows) -> Indices | slice:
    """What sorts the rows by user, time and order. Rows that are sorted already cost one pass."""
    return _number_in_sequence(rows)[0]


def _number_in_sequence(rows: Rows) -> tuple[Indices | slice, Indices]:
    """What sorts the rows, and then the numbers of their orders."""
    columns = rows.user, rows.time, rows.order
    keys = [np.array(() if key is None else key, np.int64) for key in columns]
    numbers = np.zeros(len(rows.user), np.int32)
    if _count_orders(keys[0], keys[1], keys[2], numbers):
        return slice(None), numbers
    at = np.lexsort([key for key in reversed(keys) if len(key)])
    user, time, order = (key[at] if len(key) else key for key in keys)
    _count_orders(user, time, order, numbers)
    return at, numbers


@compiled
def _count_orders(user: Array, time: Array, order: Array, numbers: Array) -> bool:
    """Fills in the numbers if the rows are sorted, and says whether. A missing key is empty."""
    before = (0, 0, 0)
    for row in range(len(user)):
        keys = user[row], time[row] if len(time) else 0, order[row] if len(order) else 0
        if row and keys < before:
            return False
        is_next = keys[2] != before[2] if len(order) else keys[1] // DAY != before[1] // DAY
        if len(time) and keys[1] == before[1]:  # an order split over two files has two codes
            is_next = False
        numbers[row] = numbers[row - 1] + is_next if row and keys[0] == before[0] else 0
        before = keys
    return True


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
