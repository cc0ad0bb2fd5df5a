"""From rows in any order to a matrix with one entry per pair."""

from typing import Any, NamedTuple

import numpy as np
from scipy.sparse import csr_array

from cfgraph.base.arrays import Array, Csr, Floats, Indices
from cfgraph.base.compiled import compiled

_KEY_BITS, _DIGIT = 63, 11
# What a pair's repeats make. STRONGEST sums the values of 1 or more, or else takes the largest.
LATEST, SUM, STRONGEST = range(3)
ID_BITS = 20  # the lowest bits of an order's code are a hash of its id, or 0 where it has none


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


def gather(rows: Rows, shape: tuple[int, int], add: int) -> tuple[csr_array, Indices | None]:
    """One entry per pair, with its latest time. Repeats add up, or else the latest wins.

    The user, the item and the row number are packed into one key, and the keys are sorted.
    """
    size = len(rows.user)
    item_bits, row_bits = shape[1].bit_length(), size.bit_length()
    if shape[0].bit_length() + item_bits + row_bits > _KEY_BITS:
        rows, row_bits = rows.take(np.lexsort((rows.item, rows.user))), 0
    user, item = (_plain(column, np.int32) for column in rows[:2])
    keys, spare = np.empty(size, np.int64), np.empty(size, np.int64)
    if not _pack(user, item, item_bits, row_bits, keys):
        for shift in range(row_bits, row_bits + item_bits + shape[0].bit_length(), _DIGIT):
            _sort_by_digit(keys, shift, spare)
            keys, spare = spare, keys
    times = _plain(keys[:0] if rows.time is None else rows.time, np.int64)
    indptr, latest = np.zeros(shape[0] + 1, np.int32), np.empty(len(times), np.int64)
    items, values = np.empty(size, np.int32), spare.view(np.float64)
    columns = _plain(rows.value, np.float64), times
    count = _unpack(keys, (item_bits, row_bits), columns, int(add), (indptr, items, values), latest)
    matrix = csr_array((values[:count], items[:count], indptr.cumsum(dtype=np.int32)), shape=shape)
    return matrix, None if rows.time is None else latest[:count]


def _plain(column: Array, kind: type) -> Array:
    """Contiguous and read-only, so that there is one signature to compile."""
    view: Array = np.ascontiguousarray(column, kind).view()
    view.flags.writeable = False
    return view


@compiled
def _pack(user: Array, item: Array, item_bits: int, row_bits: int, keys: Array) -> bool:
    """Returns whether the keys are in order already."""
    previous, ordered, mask = -1, True, (1 << row_bits) - 1
    for row in range(len(keys)):
        keys[row] = (((np.int64(user[row]) << item_bits) | item[row]) << row_bits) | (row & mask)
        ordered &= keys[row] >= previous
        previous = keys[row]
    return ordered


@compiled
def _sort_by_digit(keys: Array, shift: int, into: Array) -> None:
    """One stable pass of a radix sort. NumPy's vector sort is very slow on some processors."""
    mask, places = (1 << _DIGIT) - 1, np.zeros(1 << _DIGIT, np.int64)
    for key in keys:
        places[(key >> shift) & mask] += 1
    total = 0
    for digit in range(len(places)):
        places[digit], total = total, total + places[digit]
    for key in keys:
        digit = (key >> shift) & mask
        into[places[digit]] = key
        places[digit] += 1


@compiled
def _unpack(
    keys: Array,
    bits: tuple[int, int],
    rows: tuple[Array, Array],
    add: int,
    out: Csr,
    latest: Array,
) -> int:
    (item_bits, row_bits), (value, time), (lengths, items, values) = bits, rows, out
    # The scattered reads come first, in a loop of their own where many can be in flight.
    mask = (1 << row_bits) - 1
    for at in range(len(keys)):
        values[at] = value[keys[at] & mask if row_bits else at]
    for at in range(len(time)):
        latest[at] = time[keys[at] & mask if row_bits else at]
    last, previous = -1, -1
    for at in range(len(keys)):
        pair = keys[at] >> row_bits
        repeated = pair == previous
        if not repeated:
            last, previous = last + 1, pair
            items[last] = pair & ((1 << item_bits) - 1)
            lengths[(pair >> item_bits) + 1] += 1
        is_latest = not repeated or len(time) == 0 or latest[at] >= latest[last]
        if repeated and add == STRONGEST and min(values[last], values[at]) < 1:
            values[last] = max(values[last], values[at])
        elif repeated and add:
            values[last] += values[at]
        elif is_latest:
            values[last] = values[at]
        if is_latest and len(time):
            latest[last] = latest[at]
    return last + 1
