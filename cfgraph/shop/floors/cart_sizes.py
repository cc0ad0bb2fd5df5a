"""Sizes at which orders tend to end, such as a case of six, which the backtest may not try."""

import numpy as np

from cfgraph.base.arrays import Floats, Indices
from cfgraph.data.orders.visits import Visits
from cfgraph.data.ratings import Ratings
from cfgraph.graph.rows import guest_shards
from cfgraph.ranking.backtest.queries import CART_SIZES

SIZES = max(CART_SIZES) + 1  # from an empty cart to the fullest that is tried
_FEWEST_ORDERS = 30


def going_on(ratings: Ratings) -> Floats:
    """By a cart's size: how often orders go on from there, over how often from the size tried.

    It is at most 1, and the lower one of account holders' and guests'.
    """
    held = [Visits.of(ratings.rows()).matrix(len(ratings.items))]
    held += [guests.matrix for guests in guest_shards(ratings)]
    return np.min([_against_tried(np.diff(orders.indptr)) for orders in held], axis=0)


def _against_tried(lengths: Indices) -> Floats:
    reaching = np.array([np.count_nonzero(lengths >= size) for size in range(SIZES + 1)])
    shares = reaching[1:] / np.maximum(reaching[:-1], 1)
    tried = np.unique(CART_SIZES)
    measured = shares[tried[tried.searchsorted(np.arange(SIZES))]]
    is_lower = (shares < measured) & (reaching[:-1] >= _FEWEST_ORDERS)
    return np.divide(shares, measured, out=np.ones(SIZES), where=is_lower)
