"""The questions that a list can answer, and what a log of interactions is like."""

from typing import NamedTuple

import numpy as np

from cfgraph.data.orders.visits import kind_of_visits
from cfgraph.data.ratings import Ratings

LATER = "later"  # what will this user take later on?
CART = "cart"  # what else goes into this order?
NEXT = "next"  # which item comes next?
QUESTIONS = (LATER, CART, NEXT)

_PEER_WORK = 30_000  # entries that finding one user's peers may read


class DataShape(NamedTuple):
    """It is settled once for a fit, so that every fold and the model have the same features."""

    is_dated: bool  # and users return, so that the backtest can look forward in time
    has_orders: bool
    is_sequential: bool
    has_peers: bool  # whether similar users can be found quickly, and may be kept
    has_plugin_learner: bool  # whose own candidates may be poor
    users: int
    items: int  # that have sold

    @classmethod
    def of(
        cls, ratings: Ratings, is_dated: bool, may_hold_users: bool, has_plugin_learner: bool
    ) -> "DataShape":
        users = int(ratings.has_entries.sum())
        buyers = np.bincount(ratings.matrix.indices).astype(float)
        return cls(
            is_dated=is_dated,
            has_orders=ratings.events is not None and not ratings.is_ordered,
            is_sequential=kind_of_visits(ratings) == "sessions",
            has_peers=may_hold_users and bool(buyers @ buyers <= _PEER_WORK * users),
            has_plugin_learner=has_plugin_learner,
            users=users,
            items=int(np.count_nonzero(buyers)),
        )
