"""Which items are bought in the same order."""

from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array, diags_array, vstack

from cfgraph.base.arrays import (
    Floats,
    Indices,
    compact,
    entries_of_rows,
    keep_entries,
    row_of_entries,
    with_values,
)
from cfgraph.data.orders.numbering import order_numbers
from cfgraph.data.ratings import Ratings
from cfgraph.graph.cooccurrence.backing import backed_by_owners, strongest_among
from cfgraph.graph.rows import LONGEST_ORDER, guest_shards

_USUAL_ORDER = 20  # lines; a longer order counts for less
_SHRINKAGE = 5.0  # orders, so that one chance meeting of two rare items is no perfect match
_LONGEST_HISTORY = 250  # items
_MOST_LINES = 300  # a longer order is a restocking, whose pairs cost much and say nothing


class OrderTable(NamedTuple):
    matrix: csr_array  # orders × items, of ones: the users' orders and then the guests'
    times: Indices | None
    backed: csr_array | None  # for an exported model: the pairs in enough users' orders

    @classmethod
    def of(
        cls, ratings: Ratings, least: float = -np.inf, may_hold_users: bool = True
    ) -> "OrderTable":
        """Values below `least` are left out."""
        rows = ratings.rows()
        keys = (rows.user.astype(np.int64) << 32) + order_numbers(rows).astype(int)
        _, first_rows, order = np.unique(keys, return_index=True, return_inverse=True)
        shape = len(first_rows), len(ratings.items)
        parts = [csr_array((rows.value >= least, (order, rows.item)), shape)]
        times = None if rows.time is None else rows.time[first_rows]
        for guests in guest_shards(ratings, LONGEST_ORDER):
            parts.append(guests.matrix >= max(least, 1e-12))
            if times is not None and guests.times is not None:
                times = np.append(times, np.append(guests.times, 0)[guests.matrix.indptr[:-1]])
        matrix = compact(vstack(parts, format="csr"), np.float32)
        matrix = keep_entries(matrix, matrix.data > 0)
        lines = np.diff(matrix.indptr)
        matrix = keep_entries(matrix, np.repeat(lines <= _MOST_LINES, lines))
        backed = None
        if not may_hold_users:
            owners = np.full(len(lines), -1)
            owners[: len(first_rows)] = rows.user[first_rows]
            backed = backed_by_owners(matrix, matrix, owners)
            matrix = keep_entries(matrix, backed.diagonal()[matrix.indices] > 0)
        kept = np.flatnonzero(np.diff(matrix.indptr))
        return cls(
            compact(matrix[kept], np.float32), None if times is None else times[kept], backed
        )


def together(
    held: csr_array, weights: Floats, count: int, scale: Floats, backed: csr_array | None
) -> csr_array:
    """The summed weights of the orders that hold both items, for the largest times `scale`."""
    weighted = compact((diags_array(weights) @ held).T, np.float32)
    return strongest_among(weighted, held, count, scale, backed)


def latest_entries(matrix: csr_array, times: Indices | None) -> csr_array:
    """Ones, for each user's latest items. Pairs cost the square of a history's length."""
    lengths = np.diff(matrix.indptr)
    ones = with_values(matrix, np.ones(matrix.nnz, np.float32))
    if lengths.max(initial=0) <= _LONGEST_HISTORY:
        return compact(ones, np.float32)
    long = np.flatnonzero(lengths > _LONGEST_HISTORY)
    indptr, at = entries_of_rows(matrix.indptr, long)
    users = row_of_entries(indptr)
    # Among items of one moment, a scrambled index stands for a random draw.
    scrambled = (matrix.indices[at].astype(np.int64) + lengths[long][users]) * 2654435761 % 2**32
    order = np.lexsort((scrambled, users) if times is None else (scrambled, times[at], users))
    is_kept = np.ones(matrix.nnz, bool)
    is_kept[at[order]] = indptr[1:][users] - np.arange(len(at)) <= _LONGEST_HISTORY
    return compact(keep_entries(ones, is_kept), np.float32)


def order_features(held: csr_array) -> tuple[csr_array, csr_array]:
    """F transposed and F, where FᵀF is the shrunken cosine of two items' orders."""
    weights = np.minimum(_USUAL_ORDER / np.maximum(np.diff(held.indptr), 1), 1)
    features = diags_array(weights**0.5) @ held @ diags_array((weights @ held + _SHRINKAGE) ** -0.5)
    return compact(features.T), compact(features)
