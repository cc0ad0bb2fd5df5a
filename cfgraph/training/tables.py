"""Building the tables that the second stage's signals read."""

from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array

from cfgraph.base.arrays import Floats, compact
from cfgraph.data.ratings import Ratings
from cfgraph.data.times import DAY
from cfgraph.graph.interactions import Interactions, Weighting
from cfgraph.graph.item_graph import ItemGraph
from cfgraph.graph.products import strongest_products
from cfgraph.graph.rows import TrainingRows
from cfgraph.graph.together import orders_by_items
from cfgraph.ranking.features import Tables
from cfgraph.uncertainty.leave_out import sample_of

_LINKS = 200
_RANKS = (16, 64, 128, 256, 512)
_BASIS_CELLS = 24_000_000
_TRENDING = 30
_HALF_LIVES = (3, 10, 30)
_LONGEST_AGE = 120  # days; it must mean the same in a shorter history of the shop
_PEER_WORK = 30_000  # entries that finding one user's peers may read


class Shape(NamedTuple):
    """Which signals there are. It is settled once, so every window and the model agree."""

    ranks: tuple[int, ...]
    is_dated: bool
    has_orders: bool
    has_peers: bool

    @classmethod
    def of(cls, ratings: Ratings, is_dated: bool, may_hold_users: bool = True) -> "Shape":
        items, users = len(ratings.items), int(ratings.has_entries.sum())
        most = min(items // 6, users // 4, _BASIS_CELLS // items)
        buyers = np.bincount(ratings.matrix.indices).astype(float)
        has_peers = may_hold_users and buyers @ buyers / users <= _PEER_WORK
        ranks = tuple(rank for rank in _RANKS if rank <= most) or (4,)
        return cls(ranks, is_dated, ratings.events is not None, bool(has_peers))


def build_tables(graph: ItemGraph, shape: Shape) -> Tables:
    """The step and the eigenvectors come from all rows, and the rest from the sample of users."""
    rows, ratings = Interactions(graph), sample_of(graph)
    buyers, tilt = rows.buyers, (rows.buyers**0.3).astype(np.float32)
    steps = [_tilted(rows.co_occurrence(Weighting("binary", None, 0.5, 0.0), _LINKS, 0.2), buyers)]
    vectors = rows.spectrum(
        Weighting("binary", None, 0.5, 0.5), shape.ranks[-1], graph.config.seed
    )[1]
    basis = np.zeros((graph.size, shape.ranks[-1]), np.float32)
    basis[:, : vectors.shape[1]] = vectors
    traits, trending, now = (
        [buyers / buyers[graph.moments.support > 0].mean()],
        np.zeros(0, int),
        None,
    )
    if shape.has_orders:
        held = orders_by_items(ratings)
        steps.append(_step_over(held))
        sampled = np.bincount(TrainingRows.of(ratings).at_hand.matrix.indices, minlength=graph.size)
        traits.append((held.sum(axis=0) + 5) / (sampled + 5))
    if shape.is_dated:
        now = graph.now
        traits += _of_time(ratings, float(now or 0))
        trending = np.argsort(-graph.popularity[0], kind="stable")[:_TRENDING]
    prices = None
    if (content := graph.config.content) is not None:
        known = ~np.isnan(content.prices)
        prices = np.where(
            known, content.prices, np.median(content.prices[known]) if known.any() else 0
        )
        steps.append(content.links)
        traits += [prices, np.minimum(graph.moments.support, 3)]
    peers = _peers(ratings, buyers) if shape.has_peers else []
    ranks = np.array(shape.ranks, np.int32)
    return Tables(
        steps,
        basis,
        ranks,
        tilt,
        np.array(traits, np.float32),
        trending.astype(np.int32),
        peers,
        now,
        prices,
        graph.feedback.is_graded,
    )


def _tilted(links: csr_array, buyers: Floats) -> csr_array:
    """d^-0.8 P d^-0.2: a step of the normalised graph, tilted toward popular items."""
    links.data *= np.repeat(buyers**-0.8, np.diff(links.indptr)).astype(np.float32)
    links.data *= (buyers**-0.2).astype(np.float32)[links.indices]
    return links


def _step_over(held: csr_array) -> csr_array:
    counts, lengths, weighted = np.maximum(held.sum(axis=0), 1), np.diff(held.indptr), held.copy()
    weighted.data /= np.repeat(lengths, lengths)
    return _tilted(
        strongest_products(compact(weighted.T, np.float32), held, _LINKS, counts**-0.2), counts
    )


def _of_time(ratings: Ratings, now: float) -> list[Floats]:
    """Recent buyers against the average item's and against each other; days on sale and unsold."""
    assert ratings.times is not None
    items, size, rows = ratings.matrix.indices, len(ratings.items), ratings.rows()
    ages, all_ages = (now - ratings.times) / DAY, (now - np.asarray(rows.time)) / DAY
    counts = [
        np.bincount(items, 0.5 ** (ages / days), size) + 0.1 for days in (*_HALF_LIVES, np.inf)
    ]
    newest = np.full(len(ratings), 0.0)  # days since each pair's first row
    pairs = ratings.pairs()
    keys = [(each.user.astype(np.int64) << 32) + each.item for each in (pairs, rows)]
    np.maximum.at(newest, np.searchsorted(keys[0], keys[1]), all_ages)
    counts.append(np.bincount(items, 0.5 ** (newest / _HALF_LIVES[1]), size) + 0.1)
    days, week, month, ever, first_time = (count / count.mean() for count in counts)
    on_sale, unsold = np.zeros(size), np.full(size, float(_LONGEST_AGE))
    np.maximum.at(on_sale, items, newest)
    np.minimum.at(unsold, items, ages)
    ratios = [days / week, week / month, month / ever, first_time / week]
    return [days, week, month, first_time, *ratios, np.minimum(on_sale, _LONGEST_AGE), unsold]


def _peers(ratings: Ratings, buyers: Floats) -> list[csr_array]:
    matrix = compact(ratings.matrix[np.flatnonzero(ratings.has_entries)], np.float32)
    lengths = np.diff(matrix.indptr)
    matrix.data = (np.repeat(lengths**-0.5, lengths) * buyers[matrix.indices] ** -0.25).astype(
        np.float32
    )
    return [compact(matrix.T, np.float32), matrix]
