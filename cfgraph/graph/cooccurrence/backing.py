"""What enough users stand behind. An exported model is built from nothing else.

Guests stand behind nothing, since any number of their orders may be one person's.
"""

from collections.abc import Iterator

import numpy as np
from scipy.sparse import csr_array, eye_array, vstack

from cfgraph.base.arrays import Floats, Indices, compact, keep_entries, row_of_entries, slices
from cfgraph.graph.cooccurrence.products import strongest_products

FEWEST_USERS = 5
_BLOCK_CELLS = 4_000_000


def backed_by_users(rows: csr_array) -> csr_array:
    """items × items: ones where enough rows hold both items. Each row is one user's."""
    held = _ones(rows)
    by_item = compact(held.T, np.float32)
    return vstack([_enough(by_item[span] @ held) for span in _blocks(held)], format="csr")


def backed_by_owners(first: csr_array, second: csr_array, owners: Indices) -> csr_array:
    """The same where a user has many rows, such as orders, and counts once.

    A row stands for the pairs of its items in `first` with its items in `second`. A guest's row
    has the owner -1.
    """
    rows = row_of_entries(first.indptr)
    is_owned = owners[rows] >= 0
    rows = rows[is_owned]
    keys = (first.indices[is_owned].astype(np.int64) << 32) + owners[rows]
    keys, buyer = np.unique(keys, return_inverse=True)  # a buyer is an item with one of its users
    rows_of_buyer = csr_array((np.ones(len(rows)), (buyer, rows)), (len(keys), len(owners)))
    starts = np.searchsorted(keys >> 32, np.arange(first.shape[1] + 1))
    second = _ones(second)
    parts = []
    for span in _blocks(first):
        indptr = starts[span.start : span.stop + 1]
        met = _ones(rows_of_buyer[indptr[0] : indptr[-1]] @ second)
        buyers = np.arange(met.shape[0])
        shape = len(indptr) - 1, len(buyers)
        of_item = csr_array((np.ones(len(buyers)), buyers, indptr - indptr[0]), shape)
        parts.append(_enough(of_item @ met))
    return vstack(parts, format="csr")


def products_among(left: csr_array, right: csr_array, backed: csr_array) -> csr_array:
    """left @ right, at the backed pairs alone."""
    blocks = [(left[span] @ right).multiply(backed[span]) for span in _blocks(backed)]
    return compact(vstack(blocks, format="csr"), np.float32)


def strongest_among(
    left: csr_array, right: csr_array, count: int, scale: Floats, backed: csr_array | None
) -> csr_array:
    """`strongest_products`, where only the backed pairs compete, if any are given."""
    if backed is None:
        return strongest_products(left, right, count, scale)
    identity = compact(eye_array(left.shape[0]), np.float32)
    return strongest_products(identity, products_among(left, right, backed), count, scale)


def pooled_by_item(items: Indices, values: Floats) -> Floats:
    """Each value becomes the mean of five to nine of its item's, which are next to it in size.

    There is one value for each user of an item.
    """
    order = np.lexsort((-values, items))
    starts = np.searchsorted(items[order], items[order])
    last_group = np.maximum(np.bincount(items)[items[order]] // FEWEST_USERS - 1, 0)
    group = np.empty(len(items), int)
    group[order] = starts + np.minimum((np.arange(len(items)) - starts) // FEWEST_USERS, last_group)
    return np.bincount(group, values)[group] / np.bincount(group)[group]


def _blocks(matrix: csr_array) -> Iterator[slice]:
    size = matrix.shape[1]
    return slices(size, _BLOCK_CELLS // size)


def _ones(matrix: csr_array) -> csr_array:
    ones = np.ones(matrix.nnz, np.float32)
    return csr_array((ones, matrix.indices, matrix.indptr), shape=matrix.shape)


def _enough(counts: csr_array) -> csr_array:
    return compact(_ones(keep_entries(counts, counts.data >= FEWEST_USERS)), np.float32)
