"""Recognising a file that comes again, where its purchases have no dates or order numbers."""

from collections.abc import Collection

import numpy as np
import pandas as pd

from cfgraph.base.arrays import Array, Flags
from cfgraph.data.ids import Vocabulary
from cfgraph.data.in_memory import lines_in_memory
from cfgraph.data.lines import Lines
from cfgraph.data.ratings import Ratings
from cfgraph.data.rows import ID_BITS

_TELLING = 5  # rows; a shorter run may equal an earlier file by chance
_DIGITS = 16  # hexadecimal: 64 bits, so two different files do not agree by chance


def is_traceable(lines: Lines) -> bool:
    """Without a date or an order's number, a purchase cannot be told from its repeat."""
    if "users" in lines.facts:  # its baskets are only counted
        return False
    is_numbered = lines.order is not None and bool((lines.order % 2**ID_BITS).all())
    return lines.time is not None or is_numbered or not len(lines)


def fingerprint(lines: Lines) -> str:
    return f"{int(_row_hashes(lines).sum()):0{_DIGITS}x}"


def fingerprint_of_all(ratings: Ratings) -> str:
    return "" if ratings.is_explicit else fingerprint(lines_in_memory(ratings))


def in_earlier_files(more: Lines, applied: Collection[str]) -> Flags:
    """The runs of rows at either end that are an earlier file."""
    known = np.array([int(each, 16) for each in applied if len(each) == _DIGITS], np.uint64)
    hashes = _row_hashes(more)
    is_held = np.zeros(len(more), bool)
    for step in (1, -1):
        while len(left := np.flatnonzero(~is_held)[::step]):
            ends = np.flatnonzero(np.isin(hashes[left].cumsum(), known)) + 1
            if not len(ends) or ends[-1] < min(_TELLING, len(more)):
                break
            is_held[left[: ends[-1]]] = True
    return is_held


def _row_hashes(lines: Lines) -> Array:
    """Their sum depends on neither the order of the rows nor how a quantity is split over them."""

    def of(ids: Vocabulary, key: str) -> Array:
        return pd.util.hash_array(ids.texts, hash_key=key * 4, categorize=False)

    rows = lines.named_rows().rows
    pairs = of(lines.users, "user")[rows.user] ^ of(lines.items, "item")[rows.item]
    return pd.util.hash_array(pairs) * np.round(rows.value * 1000).astype(np.uint64)
