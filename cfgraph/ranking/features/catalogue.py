"""How well an item's description, category and price match the user's items."""

import numpy as np

from cfgraph.base.arrays import Floats
from cfgraph.ranking.candidates import FeatureRows, Pairs
from cfgraph.ranking.context import Context
from cfgraph.ranking.features.group import FeatureGroup, Source, Tables
from cfgraph.ranking.links import Starts, link_sums, spread
from cfgraph.ranking.new_items import content_matches
from cfgraph.ranking.tasks import DataShape
from cfgraph.ranking.training_data import TrainingData

MATCH = "catalogue match"
_ALIKE = "alike best-sellers"
_HALF_AT = 2.0  # buyers, at which an item is half as much in need of the catalogue's word
_TIE_BREAK = 1e-9


class CatalogueMatch(FeatureGroup):
    """Its candidates are items with few sales or none, and best-sellers of the user's kind."""

    name = "catalogue"

    def tables(self, data: TrainingData) -> Tables | None:
        graph = data.graph
        content = graph.config.content
        if content is None:
            return None
        is_priced = ~np.isnan(content.prices)
        usual = np.median(content.prices[is_priced]) if is_priced.any() else 0.0
        popularity = data.popularity if data.shape.has_events else graph.popularity[0]
        return {
            "links": content_matches(graph),
            "log_price": np.where(is_priced, content.prices, usual),
            MATCH: (_HALF_AT / (_HALF_AT + graph.moments.support)).astype(np.float32),
            _ALIKE: popularity.astype(np.float32),
            "start": (_TIE_BREAK * (1 + graph.popularity[0])).astype(np.float32),
        }

    def sources(self, tables: Tables, shape: DataShape, task: str) -> dict[str, Source]:
        sources = {MATCH: Source(10, prior=-3.0)}
        if shape.is_about_orders(task):
            sources[_ALIKE] = Source(15, prior=-1.0)
        return sources

    def score(self, name: str, tables: Tables, context: Context) -> Floats:
        match = spread(tables["links"], context.starts, tables["start"])
        match *= tables[name]
        return match

    def features(self, tables: Tables, context: Context, pairs: Pairs) -> FeatureRows:
        visit = context.visit
        total, strongest, count, _ = link_sums(tables["links"], Starts.weighted(visit), pairs)
        lengths = np.maximum(visit.lengths, 1)[pairs.users]
        histories = context.users.histories
        prices = tables["log_price"]
        spent = np.bincount(context.entry_users, prices[histories.items], histories.size)
        usual_price = spent / np.maximum(histories.lengths, 1)
        found = {
            "content_mean": total / lengths,
            "content_strongest": strongest,
            "content_count": count,
            "few_buyers": tables[MATCH][pairs.items],
            "price_above_usual": prices[pairs.items] - usual_price[pairs.users],
        }
        return FeatureRows.stack(found)
