"""`Context`: what scorers and features read about the users who are being served."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from cfgraph.base.arrays import Floats, Indices, row_of_entries
from cfgraph.base.threads import once
from cfgraph.data.histories import Histories
from cfgraph.data.orders.numbering import in_orders
from cfgraph.data.times import DAY
from cfgraph.data.users import UserBatch

# Half-lives of an entry of a history, for features of the user's recent items
_RECENT_DAYS = 30.0
_RECENT_ORDERS = 3.0


class Purchases(NamedTuple):
    """A row for each order in which a user took an item, the oldest first."""

    entry: Indices  # among the entries of the users' histories
    orders_ago: Floats
    days_ago: Floats


@dataclass(frozen=True, eq=False)
class Context:
    question: str
    users: UserBatch
    now: int | None  # None where time plays no part

    @once
    def orders(self) -> Histories:
        """Every row of each user in the order that they came, the visit in progress last."""
        return self.users.orders or in_orders(self.users.histories.rows(), self.users.size)

    @once
    def ages(self) -> Floats:
        """Of those rows, in days."""
        if self.now is None or self.orders.times is None:
            return np.zeros(len(self.orders.items))
        return np.maximum(float(self.now) - self.orders.times, 0) / DAY

    @once
    def order_counts(self) -> Floats:
        return self._of_last_row(self.orders.values + 1)

    @once
    def idle_days(self) -> Floats:
        return self._of_last_row(self.ages)

    def _of_last_row(self, values: Floats) -> Floats:
        last = np.append(0, values)[self.orders.indptr[1:]]
        return np.where(self.orders.lengths > 0, last, 0)

    @once
    def entry_users(self) -> Indices:
        return row_of_entries(self.users.histories.indptr)

    @once
    def _keys(self) -> Indices:
        return (self.entry_users.astype(np.int64) << 32) + self.users.histories.items

    def entry_of(self, users: Indices, items: Indices) -> Indices:
        """Each pair's place among the entries of the histories, or -1."""
        asked = (users.astype(np.int64) << 32) + items
        places = self._keys.searchsorted(asked)
        return np.where(np.append(self._keys, -1)[places] == asked, places, -1)

    @once
    def purchases(self) -> Purchases:
        users = row_of_entries(self.orders.indptr)
        entry = self.entry_of(users, self.orders.items)
        orders_ago = self.order_counts[users] - 1 - self.orders.values
        keys = (entry.astype(np.int64) << 32) - orders_ago.astype(np.int64)
        kept = np.unique(keys, return_index=True)[1]
        kept = kept[entry[kept] >= 0]
        return Purchases(entry[kept], orders_ago[kept], self.ages[kept])

    def per_entry(self, values: Floats | None = None) -> Floats:
        """The sum of a value over each entry's purchases, or else their number."""
        return np.bincount(self.purchases.entry, values, len(self._keys)).astype(float)

    def at_last_purchase(self, values: Floats) -> Floats:
        found = np.zeros(len(self._keys))
        found[self.purchases.entry] = values  # of repeated places, the last is kept
        return found

    @once
    def recency(self) -> Floats:
        """For each entry: 1 if it is in the user's latest order, and less for earlier ones."""
        if self.now is None:
            halvings = self.at_last_purchase(self.purchases.orders_ago) / _RECENT_ORDERS
        else:
            days = self.at_last_purchase(self.purchases.days_ago)
            halvings = (days - self.idle_days[self.entry_users]) / _RECENT_DAYS
        return (0.5**halvings).astype(np.float32)

    @once
    def visit(self) -> Histories:
        """The distinct items of the visit in progress, or else the whole history."""
        return self.users.visits or self.users.histories
