"""From rows in any order to a matrix with one entry per pair."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy.sparse import csr_array

from cfgraph.base.arrays import Array, Flags, Floats, Indices, slices
from cfgraph.base.threads import parallel
from cfgraph.data.ids import Vocabulary

# What a pair's repeats make. STRONGEST sums the values of 1 or more, or else takes the largest.
LATEST, SUM, STRONGEST = range(3)
ID_BITS = 32  # the lowest bits of an order's code are a hash of its number, or 0 where it has none
_ROWS_PER_JOB = 1_000_000
_KEY_BITS = 63  # of a signed integer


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

    def renumbered(self, user: Indices, item: Indices) -> "Rows":
        """Given each id's new index. Rows with a -1 are dropped."""
        rows = self._replace(user=user[self.user], item=item[self.item])
        return rows.take((rows.user >= 0) & (rows.item >= 0))

    def in_sequence(self) -> "Rows":
        """Sorted by date and then as they stand, and without the dates."""
        if self.time is None:
            return self
        rows = self.take(np.argsort(self.time, kind="stable"))
        return rows._replace(time=None, order=rising_codes(rows.order))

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
        return self.rows.renumbered(users.find(self.users.texts), items.find(self.items.texts))

    def only(self, kept: Flags) -> "NamedRows | None":
        return self._replace(rows=self.rows.take(kept)) if kept.any() else None

    def by_user(self, items: Vocabulary) -> dict[str, Indices]:
        """By the text of a user's id: which of these items they have a row for."""
        rows = self.rows.renumbered(np.arange(len(self.users)), items.find(self.items.texts))
        rows = rows.take(np.argsort(rows.user, kind="stable"))
        users, starts = np.unique(rows.user, return_index=True)
        return dict(zip(self.users.texts[users], np.split(rows.item, starts)[1:], strict=True))


def pair_keys(rows: Rows) -> Indices:
    return (rows.user.astype(np.int64) << 32) + rows.item


def order_codes(user: Indices, order: Indices, hashes: Array | int = 0) -> Indices:
    """One for each order of a user, rising through the file. Orders may be numbered by user."""
    sequence = pd.factorize((user.astype(np.int64) << 32) + order + 1)[0].astype(np.int64)
    return (sequence << ID_BITS) + hashes


def rising_codes(order: Indices | None) -> Indices | None:
    """The same orders, with codes that rise through rows that were sorted anew."""
    return None if order is None else pd.factorize(order)[0].astype(np.int64) << ID_BITS


def gather(rows: Rows, shape: tuple[int, int], add: int) -> tuple[csr_array, Indices | None]:
    """One entry per pair, with its latest time. Repeats add up, or else the latest wins."""
    ranked, items, indptr = _sorted_by_pair(rows, shape)
    indptr = indptr.astype(np.int32)
    values = _take_in_threads(np.asarray(rows.value, np.float64), ranked)
    times = None if rows.time is None else _take_in_threads(np.asarray(rows.time, np.int64), ranked)
    is_first = np.ones(len(items) + 1, bool)
    is_first[1:-1] = items[1:] != items[:-1]
    is_first[indptr] = True
    is_first = is_first[:-1]
    if is_first.all():
        return csr_array((values, items, indptr), shape=shape), times

    # Most pairs occur once, and need no more work.
    is_repeated = ~is_first
    is_repeated[:-1] |= ~is_first[1:]
    at = np.flatnonzero(is_repeated)
    starts = np.flatnonzero(is_first[at])
    own_times = None if times is None else times[at]
    values[at[starts]] = _combined(values[at], own_times, starts, add)
    if times is not None:
        times[at[starts]] = np.maximum.reduceat(times[at], starts)
        times = times[is_first]
    indptr = indptr - np.flatnonzero(~is_first).searchsorted(indptr).astype(np.int32)
    return csr_array((values[is_first], items[is_first], indptr), shape=shape), times


def _take_in_threads(column: Array, at: Indices) -> Array:
    """Scattered reads wait for memory, and several cores can wait at once."""
    taken = np.empty(len(at), column.dtype)
    spans = list(slices(len(at), _ROWS_PER_JOB))
    list(parallel(lambda span: column.take(at[span], out=taken[span], mode="clip"), spans))
    return taken


def _combined(values: Floats, times: Indices | None, starts: Indices, add: int) -> Floats:
    """One value for each run of rows."""
    if add == SUM:
        return np.add.reduceat(values, starts)
    if add == STRONGEST:
        sums = np.add.reduceat(np.where(values >= 1, values, 0), starts)
        return np.maximum(sums, np.maximum.reduceat(values, starts))
    places = np.arange(len(values))
    if times is not None:
        latest = np.maximum.reduceat(times, starts)
        places[times < latest.repeat(np.diff(starts, append=len(values)))] = -1
    return values[np.maximum.reduceat(places, starts)]


def _sorted_by_pair(rows: Rows, shape: tuple[int, int]) -> tuple[Indices, Indices, Indices]:
    """The row numbers by user, item and number; their items; and where each user's start."""
    size = len(rows.user)
    item_bits = int(shape[1]).bit_length()
    keys = np.left_shift(rows.user, item_bits, dtype=np.int64)
    keys |= rows.item
    firsts = np.arange(shape[0] + 1, dtype=np.int64) << item_bits
    row_bits = size.bit_length()
    if int(firsts[-1]).bit_length() + row_bits > _KEY_BITS:
        ranked = np.argsort(keys, kind="stable")
        return ranked, rows.item[ranked].astype(np.int32), keys[ranked].searchsorted(firsts)
    # With the row's number in the key's low bits, a plain sort does the work of `argsort` in a
    # fraction of its time. The steps are in place, since fresh memory costs as much as they do.
    keys <<= row_bits
    keys |= np.arange(size, dtype=np.int32)
    keys.sort()
    indptr = keys.searchsorted(firsts << row_bits)
    items = np.right_shift(keys, row_bits, out=np.empty(size, np.int32), casting="unsafe")
    items &= 2**item_bits - 1
    keys &= 2**row_bits - 1
    return keys, items, indptr
