"""How well an item's description, category and price match the user's items."""

import numpy as np

from cfgraph.base.arrays import Floats
from cfgraph.ranking.context import Context
from cfgraph.ranking.features.group import Columns, FeatureGroup, Material, Pairs, Tables
from cfgraph.ranking.links import Sources, link_sums, spread

SOURCE = "catalogue match"
_HALF_AT = 2.0  # buyers, at which an item is half as much in need of the catalogue's word
_TIE_BREAK = 1e-9


class CatalogueMatch(FeatureGroup):
    """Its candidates are items with few sales or none, whose chances are measured like any."""

    name = "catalogue"

    def tables(self, material: Material) -> Tables | None:
        graph = material.graph
        if (content := graph.config.content) is None:
            return None
        is_priced = ~np.isnan(content.prices)
        usual = np.median(content.prices[is_priced]) if is_priced.any() else 0.0
        return {
            "links": content.links,
            "log_price": np.where(is_priced, content.prices, usual),
            "need": (_HALF_AT / (_HALF_AT + graph.moments.support)).astype(np.float32),
            "start": (_TIE_BREAK * (1 + graph.popularity[0])).astype(np.float32),
        }

    def signals(self, tables: Tables, context: Context, pairs: Pairs) -> Columns:
        histories = context.users.histories
        sources = Sources.of(histories, np.ones(len(histories.items)), context.recency)
        total, recent, *_ = link_sums(tables["links"], sources, pairs)
        return {"content_sum": total, "content_recent": recent}

    def features(self, tables: Tables, context: Context, pairs: Pairs) -> Columns:
        visit = context.visit
        total, strongest, count, _ = link_sums(tables["links"], Sources.of(visit), pairs)
        lengths = np.maximum(visit.lengths, 1)[pairs.users]
        histories = context.users.histories
        prices = tables["log_price"]
        spent = np.bincount(context.entry_users, prices[histories.items], histories.size)
        usual_price = spent / np.maximum(histories.lengths, 1)
        return {
            "content_mean": total / lengths,
            "content_strongest": strongest,
            "content_count": count,
            "few_buyers": np.maximum(tables["need"][pairs.items], 0.4),
            "log_price": prices[pairs.items],
            "price_above_usual": prices[pairs.items] - usual_price[pairs.users],
        }

    def scorers(self, tables: Tables, question: str) -> dict[str, int]:
        return {SOURCE: 10}

    def score(self, name: str, tables: Tables, context: Context) -> Floats:
        match = spread(tables["links"], Sources.of(context.visit), np.zeros_like(tables["need"]))
        match *= tables["need"]
        match += tables["start"] / tables["need"]
        return match
