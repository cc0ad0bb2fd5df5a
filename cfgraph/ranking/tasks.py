"""The tasks that a list can have, and what a log of interactions is like."""

from typing import NamedTuple

LATER = "later"  # what will this user take later on?
CART = "cart"  # what else goes into this order?
NEXT = "next"  # which item comes next?


class DataShape(NamedTuple):
    """What kind of log this is.

    It is settled once for a fit, so that every fold and the model have the same features.
    """

    is_dated: bool = False  # and the backtest looks forward in time
    has_events: bool = False  # single rows, with a date, an order or a place in a sequence
    has_repeats: bool = False  # some user has an item in several rows
    is_sequential: bool = False  # a visit's rows come one after another
    is_shop: bool = False  # the backtest has later orders, and not a stream of single items
    has_peers: bool = False  # similar users can be found quickly, and may be kept
    has_plugin_learner: bool = False  # whose own candidates may be poor
    users: int = 0
    items: int = 0  # that have sold

    def is_about_orders(self, task: str) -> bool:
        """Such a task blends shares of sales, habits and links. Any other starts from the graph."""
        return task == CART or (task == LATER and self.is_shop)
