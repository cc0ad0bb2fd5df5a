"""Ragged tables: named tuples of row pointers, and then of columns that hold the rows end to end.

A column may be None. One of several dimensions has the entries along its last.
"""

from collections.abc import Sequence
from typing import Any, TypeVar

import numpy as np

from cfgraph.base.arrays import Flags, Indices, entries_of_rows, pointers

Table = TypeVar("Table", bound=tuple[Any, ...])


def _select(table: Table, indptr: Indices, at: Indices | slice) -> Table:
    return type(table)(indptr, *[None if own is None else own[..., at] for own in table[1:]])


def slice_rows(table: Table, rows: slice) -> Table:
    indptr = table[0][rows.start : rows.stop + 1]
    return _select(table, indptr - indptr[0], slice(indptr[0], indptr[-1]))


def take_rows(table: Table, rows: Indices) -> Table:
    """-1 stands for an empty row."""
    if len(rows) == 1 and rows[0] >= 0:  # a request's one user needs no copy
        return slice_rows(table, slice(rows[0], rows[0] + 1))
    if len(rows) == 1:
        return _select(table, np.zeros(2, np.int32), slice(0))
    indptr, at = entries_of_rows(table[0], rows[rows >= 0])
    return _select(table, indptr[pointers(rows >= 0)], at)


def filter_entries(table: Table, kept: Flags) -> Table:
    if kept.all():
        return table
    columns = [None if own is None else own.compress(kept, axis=-1) for own in table[1:]]
    return type(table)(pointers(kept)[table[0]], *columns)


def join_rows(tables: Sequence[Table]) -> Table:
    indptrs, *columns = zip(*tables, strict=True)
    lengths = np.concatenate([np.diff(indptr) for indptr in indptrs])
    joined = [None if own[0] is None else np.concatenate(own, axis=-1) for own in columns]
    return type(tables[0])(pointers(lengths), *joined)
