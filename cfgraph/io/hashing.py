"""Numbering the distinct cells of a long column of short texts, several times faster than Arrow."""

import numpy as np
import pyarrow as pa

from cfgraph.base.arrays import Array, Indices
from cfgraph.base.compiled import compiled

_FIRST_SLOTS = 1 << 12
_TOO_LONG = -1


def encode_short(column: pa.ChunkedArray) -> tuple[Indices, pa.Array] | None:
    """Each row's code, and the distinct texts. None unless every text has at most 15 bytes."""
    if column.type != pa.string() or column.null_count:
        return None
    codes, slots = np.empty(len(column), np.int32), np.full(_FIRST_SLOTS, -1, np.int32)
    keys, count, done = np.empty((_FIRST_SLOTS // 4, 2), np.uint64), 0, 0
    for chunk in (chunk for chunk in column.chunks if len(chunk)):
        _, offsets, data = chunk.buffers()
        ends = np.frombuffer(offsets, np.int32)[chunk.offset : chunk.offset + len(chunk) + 1]
        text = np.frombuffer(data or b"", np.uint8)
        ends.flags.writeable = text.flags.writeable = False  # one signature to compile
        while len(ends) > 1:
            rows, count = _encode(ends, text, slots, keys, count, codes[done:])
            if rows == _TOO_LONG:
                return None
            ends, done = ends[rows:], done + rows
            if count == len(keys):
                keys = np.concatenate([keys, np.empty_like(keys)])
                slots = _refilled(keys, count)
    # A key is its text, little-endian, with the length in the last byte.
    padded = keys[:count].astype("<u8").view(np.uint8)
    lengths = padded[:, 15]
    starts = np.append(0, np.cumsum(lengths)).astype(np.int32)
    buffers = [None, pa.py_buffer(starts), pa.py_buffer(padded[np.arange(16) < lengths[:, None]])]
    return codes, pa.Array.from_buffers(pa.string(), count, buffers)


@compiled
def _slot(slots: Array, keys: Array, low: np.uint64, high: np.uint64) -> np.uint64:
    """Where a key is, or else where it belongs."""
    mask, mix = np.uint64(len(slots) - 1), np.uint64(0x9E3779B97F4A7C15)
    hashed = (low ^ (high * mix) ^ (low >> np.uint64(29))) * mix
    at = (hashed >> np.uint64(34)) & mask
    while slots[at] >= 0 and (keys[slots[at], 0] != low or keys[slots[at], 1] != high):
        at = (at + np.uint64(1)) & mask
    return at


@compiled
def _refilled(keys: Array, count: int) -> Array:
    slots = np.full(4 * len(keys), -1, np.int32)
    for code in range(count):
        slots[_slot(slots, keys, keys[code, 0], keys[code, 1])] = code
    return slots


@compiled
def _encode(
    ends: Array, text: Array, slots: Array, keys: Array, count: int, codes: Array
) -> tuple[int, int]:
    """Stops when the keys are full. Returns the rows done and the number of keys."""
    for row in range(len(ends) - 1):
        start, length = np.uint64(ends[row]), np.uint64(ends[row + 1] - ends[row])
        if length > 15:
            return _TOO_LONG, count
        low, high = np.uint64(0), length << np.uint64(56)
        if length < 8 and start + np.uint64(8) <= len(text):
            # A fixed count of bytes compiles to one load, and no branch depends on the length.
            for at in range(8):
                low |= np.uint64(text[start + np.uint64(at)]) << np.uint64(8 * at)
            low &= (np.uint64(1) << (np.uint64(8) * length)) - np.uint64(1)
        else:
            for at in range(np.int64(length)):
                byte = np.uint64(text[start + np.uint64(at)]) << np.uint64(8 * (at % 8))
                low, high = (low | byte, high) if at < 8 else (low, high | byte)
        slot = _slot(slots, keys, low, high)
        if slots[slot] < 0:
            slots[slot], keys[count, 0], keys[count, 1] = count, low, high
            count += 1
        codes[row] = slots[slot]
        if count == len(keys):
            return row + 1, count
    return len(ends) - 1, count
