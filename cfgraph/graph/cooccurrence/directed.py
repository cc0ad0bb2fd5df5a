"""Which items follow which, in users' sequences of clicks or purchases."""

from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array, diags_array

from cfgraph.base.arrays import Floats, Indices, compact, row_of_entries
from cfgraph.data.orders.numbering import in_orders
from cfgraph.data.ratings import Ratings
from cfgraph.data.times import DAY
from cfgraph.graph.cooccurrence.backing import backed_by_owners
from cfgraph.graph.cooccurrence.spectrum import leading_spectrum
from cfgraph.graph.item_graph import GraphRecipe
from cfgraph.graph.kernel.similarity import strongest_entries
from cfgraph.graph.rows import ShardSet

_REACH = 20  # places between two rows that still make a link
_LINKS = 200  # kept per item
_SHRINKAGE = 20.0  # rows, so that a rare item's few followers count for less
_RANK = 128
_TREND_PRIOR = 10.0  # rows
_LOG_HALF_LIFE = 0.05  # of an undated log's length
_HALF_LIFE_DAYS = 7.0
_HALF_LIFE_PLACES = 2.0


class DirectedGraph(NamedTuple):
    """With F_ij the sum of 1/d wherever j follows i by d places, and n each item's rows."""

    next: csr_array  # the share of i's rows that j follows at once
    forward: csr_array  # F_ij / √(n_i + 20)
    backward: csr_array  # F_ji / √(n_i + 20)
    both_ways: csr_array  # forward, plus half of backward
    basis: Floats  # items × rank, of unit length: eigenvectors of the normalised F + Fᵀ
    counts: Floats
    trend_by_log: Floats  # an item's recent share of rows over its share of all rows
    trend_by_user: Floats  # the same, where the end of each history is what is recent
    usual_place: Floats  # in a history, from 0 at its start to 1 at its end
    repeat_share: float  # of the rows, whose user had the item before

    @classmethod
    def of(cls, ratings: Ratings, config: GraphRecipe) -> "DirectedGraph":
        size = len(ratings.items)
        rows = ratings.rows()
        sequences = in_orders(rows, len(ratings.users))
        items = sequences.items
        lengths = np.repeat(sequences.lengths, sequences.lengths)
        from_end = np.repeat(sequences.indptr[1:], sequences.lengths) - np.arange(len(items)) - 1
        counts = np.bincount(items, minlength=size).astype(float)
        adjacent = _following(items, from_end, size, 1)
        follows = _following(items, from_end, size, _REACH)
        if not config.may_hold_users:
            users = row_of_entries(sequences.indptr)
            adjacent = adjacent.multiply(_backed(items, users, from_end, size, 1))
            follows = follows.multiply(_backed(items, users, from_end, size, _REACH))
        by_root = diags_array((counts + _SHRINKAGE) ** -0.5)

        if rows.time is None:
            halvings = np.linspace(1, 0, len(items)) / _LOG_HALF_LIFE
        else:
            halvings = (rows.time.max() - rows.time) / DAY / _HALF_LIFE_DAYS
        places = np.bincount(items, 1 - (from_end + 0.5) / lengths, size)
        return cls(
            next=strongest_entries(diags_array(1 / (counts + 1)) @ adjacent, _LINKS),
            forward=strongest_entries(by_root @ follows, _LINKS),
            backward=strongest_entries(by_root @ follows.T, _LINKS),
            both_ways=strongest_entries(by_root @ (follows + 0.5 * follows.T), _LINKS),
            basis=_basis(follows + follows.T, np.flatnonzero(counts), config.seed),
            counts=counts,
            trend_by_log=_trend(rows.item, 0.5**halvings, counts),
            trend_by_user=_trend(items, 0.5 ** (from_end / _HALF_LIFE_PLACES), counts),
            usual_place=(places + 1) / (counts + 2),
            repeat_share=1 - len(ratings) / max(len(items), 1),
        )


def _following(items: Indices, from_end: Indices, size: int, reach: int) -> csr_array:
    """F without its diagonal, for distances of up to `reach`."""
    total = csr_array((size, size), dtype=np.float32)
    sources = np.arange(len(items))
    for distance in range(1, reach + 1):
        sources = sources[from_end[sources] >= distance]
        first = items[sources]
        second = items[sources + distance]
        weights = np.where(first == second, 0, 1 / distance).astype(np.float32)
        total = total + csr_array((weights, (first, second)), (size, size))
    return total


def _backed(items: Indices, users: Indices, from_end: Indices, size: int, reach: int) -> csr_array:
    """The pairs where the second follows the first within `reach` for enough users."""

    def ahead(distance: int) -> csr_array:
        rows = np.flatnonzero(from_end >= distance)
        ones = np.ones(len(rows), np.float32)
        return csr_array((ones, (rows, items[rows + distance])), (len(items), size))

    return backed_by_owners(ahead(0), sum(map(ahead, range(1, reach + 1))), users)


def _basis(symmetric: csr_array, sold: Indices, seed: int) -> Floats:
    """An item without rows gets zeros: it has no direction, and a catalogue may list very many."""
    among = symmetric[sold][:, sold]
    scale = diags_array((among.sum(axis=1) + 1) ** -0.5)
    # With the identity added, the leading singular vectors are those of positive eigenvalues.
    normalised = compact(scale @ among @ scale + 0.3 * diags_array(np.ones(len(sold))), np.float32)
    rank = min(_RANK, max(len(sold) // 8, 2))
    vectors = leading_spectrum(ShardSet([normalised]), len(sold), rank, seed, 6)[1]
    basis = np.zeros((symmetric.shape[0], vectors.shape[1]), np.float32)
    basis[sold] = vectors / np.maximum(np.linalg.norm(vectors, axis=1, keepdims=True), 1e-9)
    return basis


def _trend(items: Indices, weights: Floats, counts: Floats) -> Floats:
    recent = np.bincount(items, weights, len(counts))
    recent *= counts.sum() / max(recent.sum(), 1e-30)
    return (recent + _TREND_PRIOR) / (counts + _TREND_PRIOR)
