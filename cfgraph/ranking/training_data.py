"""`TrainingData`: the rows that tables are built from, and the sums that several tables share."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from cfgraph.base.arrays import Floats, Indices
from cfgraph.base.threads import once
from cfgraph.data.ratings import Ratings
from cfgraph.data.times import DAY
from cfgraph.data.users import Users
from cfgraph.graph.cooccurrence.backing import pooled_by_item
from cfgraph.graph.cooccurrence.together import OrderTable
from cfgraph.graph.item_graph import ItemGraph
from cfgraph.ranking.context import Context
from cfgraph.ranking.habits import Habits
from cfgraph.ranking.tasks import LATER, DataShape

_EVEN_PART = 0.1  # of popularity, beside 1 for each kind of sales, so that its log is finite


class ItemEvents(NamedTuple):
    """Dated, weighted events of one kind, such as sales, to be summed by item."""

    items: Indices
    ages: Floats  # in days
    weights: Floats
    size: int  # of the catalogue

    def decayed(self, half_life: float, centre: float = 0.0) -> Floats:
        """Each item's summed weights, which halve with every `half_life` days from that age."""
        decay = np.exp2(np.abs(self.ages - np.float32(centre)) / np.float32(-half_life))
        return np.bincount(self.items, self.weights * decay, self.size).astype(float)


@dataclass(frozen=True, eq=False)
class TrainingData:
    graph: ItemGraph  # of all rows
    ratings: Ratings  # all of them, or on very large data a sample of the users
    shape: DataShape

    @once
    def orders(self) -> OrderTable:
        """Without what was only looked at."""
        least = self.ratings.meaning.taken_from
        return OrderTable.of(self.ratings, least, self.graph.config.may_hold_users)

    def ages_of(self, times: Indices | None, count: int) -> Floats:
        """In days. Without dates, all are 0."""
        if times is None or self.graph.now is None:
            return np.zeros(count, np.float32)
        return (np.maximum(self.graph.now - times, 0) / DAY).astype(np.float32)

    def _events(self, items: Indices, ages: Floats, weights: Floats | None = None) -> ItemEvents:
        if not self.graph.config.may_hold_users:  # an item's latest sale is one user's
            ages = pooled_by_item(items, ages)
        if weights is None:
            weights = np.ones(len(items))
        return ItemEvents(items.astype(np.intp), ages.astype(np.float32), weights, self.graph.size)

    @once
    def sales(self) -> ItemEvents:
        """A line of a long order counts for less, so that a few wholesalers set no trend."""
        held, times, _ = self.orders
        lines = np.diff(held.indptr)
        ages = self.ages_of(times, len(lines))
        return self._events(held.indices, ages.repeat(lines), (lines**-0.5).repeat(lines))

    @once
    def views(self) -> ItemEvents:
        rows = self.ratings.rows()
        rows = rows.take(rows.value < self.ratings.meaning.taken_from)
        return self._events(rows.item, self.ages_of(rows.time, len(rows.item)))

    @once
    def habits(self) -> Habits:
        everyone = Users(self.ratings, by_order=True).batch()
        return Context(LATER, everyone, self.graph.now).habits

    def by_buyer(self, name: str) -> ItemEvents:
        """One event for each item and buyer, whose age is this one of the buyer's habits."""
        is_bought = self.habits.of_entries("own_orders") > 0
        ages = self.habits.of_entries(name)[is_bought]
        return self._events(self.ratings.matrix.indices[is_bought], ages)

    @once
    def popularity(self) -> Floats:
        """Each item's share of recent sales and views. None has nothing."""
        counts = [self.sales.decayed(half_life) for half_life in (10, 30, 120)]
        counts.append(self.views.decayed(10))
        shares = [*map(as_shares, counts), _EVEN_PART * self.evenly]
        return np.sum(shares, axis=0) / (_EVEN_PART + np.sum(shares[:-1]))

    @once
    def evenly(self) -> Floats:
        """The same share for every item, as if those that have sold were all."""
        sold = max(int(np.count_nonzero(self.graph.moments.support)), 1)
        return np.full(self.graph.size, 1 / sold)


def as_shares(counts: Floats) -> Floats:
    """A few old sales add up to little, and so leave their place in the blend to other shares."""
    return counts / (counts.sum() + 1)
