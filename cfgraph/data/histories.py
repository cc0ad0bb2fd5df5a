"""What several users rated or bought, as arrays."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from scipy.sparse import csr_array

from cfgraph.base.arrays import (
    Array,
    Flags,
    Floats,
    Indices,
    pointers,
    row_of_entries,
)
from cfgraph.base.compiled import compiled
from cfgraph.base.ragged import filter_entries, take_rows
from cfgraph.data.ratings import Ratings
from cfgraph.data.rows import LATEST, STRONGEST, Rows, pair_keys


class History(NamedTuple):
    """One user's entries, in any order."""

    items: Indices
    values: Floats
    times: Indices | None = None

    def take(self, which: Array | slice) -> "History":
        times = None if self.times is None else self.times[which]
        return History(self.items[which], self.values[which], times)

    def rated(self) -> "History":
        """Without the bare items."""
        bare = np.isnan(self.values)
        return self.take(~bare) if bare.any() else self

    def followed_by(self, later: "History") -> "History":
        dated = self.times is not None and later.times is not None
        columns: Any = zip(self[: 2 + dated], later[: 2 + dated], strict=True)
        return History(*map(np.concatenate, columns))


class Histories(NamedTuple):
    """Several users' entries, each user's sorted by item. A bare item's rating is NaN."""

    indptr: Indices
    items: Indices
    values: Floats
    times: Indices | None

    @classmethod
    def of(cls, ratings: Ratings) -> "Histories":
        matrix = ratings.matrix
        return cls(matrix.indptr, matrix.indices, matrix.data, ratings.times)

    @classmethod
    def together(cls, each: Sequence[History]) -> "Histories":
        """Of at least one user."""
        items, values, times = zip(*(own.take(own.items.argsort()) for own in each), strict=True)
        dated = None if any(own is None for own in times) else np.concatenate(times)
        lengths = np.array([len(own) for own in items])
        return cls(pointers(lengths), np.concatenate(items), np.concatenate(values), dated)

    @property
    def size(self) -> int:
        return len(self.indptr) - 1

    @property
    def lengths(self) -> Indices:
        return self.indptr[1:] - self.indptr[:-1]

    def take(self, rows: Indices) -> "Histories":
        """The chosen users; -1 stands for one without entries."""
        return take_rows(self, rows)

    def at_least(self, value: float) -> "Histories":
        """Without the entries below a value."""
        return self if value == -np.inf else filter_entries(self, self.values >= value)

    def history(self, user: int) -> History:
        return History(*self[1:]).take(slice(self.indptr[user], self.indptr[user + 1]))

    def matrix(self, items: int) -> csr_array:
        return csr_array((self.values, self.items, self.indptr), shape=(self.size, items))

    def rows(self) -> Rows:
        return Rows(row_of_entries(self.indptr), *self[1:])

    def joined(self, newer: "Histories", add: int) -> "Histories":
        """Each user's entries here and there."""
        user = np.append(row_of_entries(self.indptr), row_of_entries(newer.indptr))
        entries = History(*self[1:]).followed_by(History(*newer[1:]))
        return merged(Rows(user, *entries), self.size, add)


def merged(rows: Rows, size: int, add: int) -> Histories:
    """Rows as histories. Repeats add up, or else the last one that has a rating wins."""
    user, items, values, times, _ = rows
    order = np.lexsort((~np.isnan(values), items, user))
    keys = pair_keys(rows)
    dates = np.zeros(len(order), np.int64) if times is None else times[order]
    indptr, items, values, dates = _merge(keys[order], values[order], dates, size, int(add))
    return Histories(indptr, items, values, None if times is None else dates)


@compiled
def _merge(keys: Array, values: Array, times: Array, size: int, add: int) -> tuple[Array, ...]:
    """Of sorted rows. It writes over their values and times."""
    indptr = np.zeros(size + 1, np.int32)
    items = np.empty(len(keys), np.int32)
    last = -1
    for row in range(len(keys)):
        value = values[row]
        if not row or keys[row] != keys[row - 1]:
            last += 1
            items[last] = keys[row] & 0xFFFFFFFF
            indptr[(keys[row] >> 32) + 1] += 1
            times[last] = times[row]
        elif add == STRONGEST and min(value, values[last]) < 1:
            value = max(value, values[last])
        elif add != LATEST:
            value += values[last]
        values[last] = value
        times[last] = max(times[last], times[row])
    for user in range(size):
        indptr[user + 1] += indptr[user]
    return indptr, items[: last + 1], values[: last + 1], times[: last + 1]


def holds(histories: Histories, users: Indices, items: Indices) -> Flags:
    """Whether each user's history has each item."""
    known = (row_of_entries(histories.indptr).astype(np.int64) << 32) + histories.items
    asked = (users.astype(np.int64) << 32) + items
    return np.append(known, -1)[np.searchsorted(known, asked)] == asked


def unseen_pairs(train: Ratings, test: Ratings) -> Flags:
    """Which entries of the test matrix the training one lacks."""
    asked = test.pairs()
    return ~holds(Histories.of(train).at_least(train.meaning.taken_from), asked.user, asked.item)
