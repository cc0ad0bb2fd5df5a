"""What the buyers of the user's items also took."""

import numpy as np
from scipy.sparse import csr_array

from cfgraph.base.arrays import Floats
from cfgraph.graph.cooccurrence.interactions import Interactions
from cfgraph.graph.cooccurrence.together import latest_entries
from cfgraph.graph.shards import Shard
from cfgraph.ranking.context import Context
from cfgraph.ranking.features.group import Columns, FeatureGroup, Material, Pairs, Tables
from cfgraph.ranking.links import LINKS, Sources, link_columns, link_sums, spread, tilted
from cfgraph.ranking.tasks import CART, LATER

_RULE = "co-purchases"
_TIE_BREAK = 1e-9  # items without a link follow by popularity


class CoPurchases(FeatureGroup):
    name = "co_purchases"

    def tables(self, material: Material) -> Tables:
        rows = Interactions(material.graph)
        links = material.graph.strongest_pairs(LINKS, rows.buyers**-0.2, _normalised)
        start = (_TIE_BREAK * rows.popularity).astype(np.float32)
        # Without dates, the built-in learner's candidates hold these already.
        is_source = material.shape.is_dated or material.shape.has_plugin_learner
        return {"links": tilted(links, rows.buyers), "start": start, "is_source": is_source}

    def signals(self, tables: Tables, context: Context, pairs: Pairs) -> Columns:
        histories = context.users.histories
        sources = Sources.of(histories, np.ones(len(histories.items)), context.recency)
        return link_columns("co_purchases", tables["links"], sources, pairs)

    def features(self, tables: Tables, context: Context, pairs: Pairs) -> Columns:
        """Few orders hold two kinds of one product, but their buyers overlap."""
        if context.question != CART:
            return {}
        total, strongest, linked, _ = link_sums(tables["links"], Sources.of(context.visit), pairs)
        lines = np.maximum(context.visit.lengths, 1)[pairs.users]
        return {
            "cart_mean_co_purchases": total / lines,
            "cart_best_co_purchases": strongest,
            "cart_lines_with_same_buyers": linked / lines,
        }

    def scorers(self, tables: Tables, question: str) -> dict[str, int]:
        return {_RULE: 40} if question == LATER and tables["is_source"] else {}

    def score(self, name: str, tables: Tables, context: Context) -> Floats:
        return spread(tables["links"], Sources.of(context.users.histories), tables["start"])


def _normalised(shard: Shard) -> csr_array:
    """So that a user's pairs together weigh as much as their items."""
    rows = latest_entries(shard.matrix, shard.times)
    lengths = np.diff(rows.indptr)
    rows.data *= np.repeat(np.maximum(lengths, 1) ** -0.5, lengths).astype(np.float32)
    return rows
