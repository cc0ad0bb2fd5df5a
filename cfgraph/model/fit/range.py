"""The items that tuning and the backtest run on: a catalogue may hold far more than ever sold."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from cfgraph.base.arrays import Indices
from cfgraph.data.ratings import Ratings
from cfgraph.graph.building import build_graph
from cfgraph.graph.item_graph import ItemGraph
from cfgraph.learners.predict.leave_out import sample_of
from cfgraph.ranking.new_items import unsold_items
from cfgraph.shop.floors.record import HitRecord


class Range(NamedTuple):
    graph: ItemGraph
    items: Indices  # the index of each of its items in the whole graph

    @classmethod
    def of(cls, graph: ItemGraph) -> "Range":
        """The sold items, and at most as many unsold ones.

        Those with the most links to sold items are the likeliest candidates, so they stay.
        """
        content = graph.config.content
        is_unsold = unsold_items(graph).copy()
        if graph.rows.ratings.guests is not None:  # the graph leaves out their longest orders
            is_unsold[graph.rows.ratings.guests.item] = False
        unsold = np.flatnonzero(is_unsold)
        sold = graph.size - len(unsold)
        if content is None or graph.config.supplied is not None or len(unsold) <= sold:
            return cls.whole(graph)
        by_links = unsold[np.argsort(-content.degrees[unsold], kind="stable")]
        kept = np.delete(np.arange(graph.size), by_links[sold:])
        config = replace(graph.config, content=content.take(kept))
        return cls(build_graph(_with_items(sample_of(graph), kept), config), kept)

    @classmethod
    def whole(cls, graph: ItemGraph) -> "Range":
        return cls(graph, np.arange(graph.size))

    def widen(self, record: HitRecord | None) -> HitRecord | None:
        """A record of these items' lists, with the whole graph's indices."""
        if record is None or self.items[-1] == len(self.items) - 1:
            return record
        users = np.arange(len(self.graph.rows.ratings.users))
        return replace(record.carried_over(users, self.items), source=record.source)


def _with_items(ratings: Ratings, kept: Indices) -> Ratings:
    items = ratings.items.take(kept)
    place = np.full(len(ratings.items), -1, np.int32)
    place[kept] = np.arange(len(kept))
    assert ratings.table is not None
    rows = ratings.table.items.find(items.texts)
    rows = np.sort(rows[rows >= 0])
    ratings = replace(ratings, table=ratings.table.over(ratings.table.items.take(rows), rows))
    return ratings.renumbered(ratings.users, np.arange(len(ratings.users)), items, place)
