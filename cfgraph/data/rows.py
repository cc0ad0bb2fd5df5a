"""From rows in any order to a matrix with one entry per pair."""

from typing import Any, NamedTuple

import numpy as np
from scipy.sparse import csc_array, csr_array

from cfgraph.base.arrays import Array, Flags, Floats, Indices, pointers
from cfgraph.data.ids import Vocabulary

# What a pair's repeats make. STRONGEST sums the values of 1 or more, or else takes the largest.
LATEST, SUM, STRONGEST = range(3)
ID_BITS = 32  # the lowest bits of an order's code are a hash of its number, or 0 where it has none


class Rows(NamedTuple):
    user: Indices
    item: Indices
    value: Floats
    time: Indices | None
    order: Indices | None = None  # one code for each order of a user, rising through the file

    @classmethod
    def joined(cls, *parts: "Rows") -> "Rows":
        """End to end, with the columns that all of them have."""
        columns: Any = zip(*parts, strict=True)
        return cls._make(
            None if any(c is None for c in each) else np.concatenate(each) for each in columns
        )

    def take(self, which: Array | slice) -> "Rows":
        return Rows._make(None if column is None else column[which] for column in self)

    @property
    def has_sequence(self) -> bool:
        """Whether single rows say more than each pair's total does."""
        return self.time is not None or self.order is not None


class NamedRows(NamedTuple):
    """Rows with ids of their own, such as returns, whose user or item may have no other row.

    A guest is the user whose id is empty.
    """

    users: Vocabulary
    items: Vocabulary
    rows: Rows

    def over(self, users: Vocabulary, items: Vocabulary) -> Rows:
        """As indices into other vocabularies, without the rows whose ids those lack."""
        user = users.find(self.users.texts)[self.rows.user]
        item = items.find(self.items.texts)[self.rows.item]
        return self.rows._replace(user=user, item=item).take((user >= 0) & (item >= 0))

    def only(self, kept: Flags) -> "NamedRows | None":
        return self._replace(rows=self.rows.take(kept)) if kept.any() else None

    def by_user(self, items: Vocabulary) -> dict[str, Indices]:
        """By the text of a user's id: which of these items they have a row for."""
        item = items.find(self.items.texts)[self.rows.item]
        rows = self.rows._replace(item=item).take(item >= 0)
        rows = rows.take(np.argsort(rows.user, kind="stable"))
        users, starts = np.unique(rows.user, return_index=True)
        return dict(zip(self.users.texts[users], np.split(rows.item, starts)[1:], strict=True))


def gather(rows: Rows, shape: tuple[int, int], add: int) -> tuple[csr_array, Indices | None]:
    """One entry per pair, with its latest time. Repeats add up, or else the latest wins."""
    ranked = _row_numbers_by_pair(rows, shape)
    items = ranked.indices.astype(np.int32, copy=False)
    indptr = ranked.indptr.astype(np.int32, copy=False)
    values = np.asarray(rows.value, np.float64)[ranked.data]
    times = None if rows.time is None else np.asarray(rows.time, np.int64)[ranked.data]
    is_first = np.ones(len(items) + 1, bool)
    is_first[1:-1] = items[1:] != items[:-1]
    is_first[indptr] = True
    is_first = is_first[:-1]
    if is_first.all():
        return csr_array((values, items, indptr), shape=shape), times

    starts = np.flatnonzero(is_first)
    latest = None if times is None else np.maximum.reduceat(times, starts)
    if add == STRONGEST:
        sums = np.add.reduceat(np.where(values >= 1, values, 0), starts)
        values = np.maximum(sums, np.maximum.reduceat(values, starts))
    elif add == SUM:
        values = np.add.reduceat(values, starts)
    else:
        places = np.arange(len(items), dtype=np.int32)
        if latest is not None:
            places[times < latest.repeat(np.diff(starts, append=len(items)))] = -1
        values = values[np.maximum.reduceat(places, starts)]
    return csr_array((values, items[starts], pointers(is_first)[indptr]), shape=shape), latest


def _row_numbers_by_pair(rows: Rows, shape: tuple[int, int]) -> csr_array:
    """Users × items, with an entry for each row that holds its number. Repeats keep their order.

    SciPy transposes with a stable counting sort, so two of them sort by item and then by user.
    """
    size = len(rows.user)
    user = np.asarray(rows.user, np.int32)
    item = np.asarray(rows.item, np.int32)
    one_a_row = np.arange(size + 1, dtype=np.int32)
    by_item = csr_array((user, item, one_a_row), shape=(size, shape[1])).tocsc()
    return csc_array((by_item.indices, by_item.data, by_item.indptr), shape=shape).tocsr()
