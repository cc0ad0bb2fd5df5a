"""Visits: the orders of a shop, or the sessions of a log of clicks."""

from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array

from cfgraph.base.arrays import Indices, compact, pointers
from cfgraph.data.orders.numbering import order_numbers, sequence_of
from cfgraph.data.ratings import Ratings
from cfgraph.data.rows import Rows
from cfgraph.data.times import DAY

PAUSE = DAY // 48  # half an hour without a click ends a session, as in web analytics
_FEWEST_VISITS = 50  # of several items, below which nothing can be learned about visits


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
