"""What the buyers of the user's items also took."""

import numpy as np
from scipy.sparse import csr_array

from cfgraph.base.arrays import Floats
from cfgraph.graph.cooccurrence.interactions import Interactions
from cfgraph.graph.cooccurrence.together import latest_entries
from cfgraph.graph.rows import Shard
from cfgraph.ranking.candidates import FeatureRows, Pairs
from cfgraph.ranking.context import Context
from cfgraph.ranking.features.group import FeatureGroup, Source, Tables
from cfgraph.ranking.links import LINKS, Starts, link_sums, spread, tilted
from cfgraph.ranking.tasks import LATER, DataShape
from cfgraph.ranking.training_data import TrainingData

_SOURCE = "co-purchases"
_SUMS = tuple(f"co_purchases_{kind}" for kind in ("sum", "recent", "strongest", "count", "roots"))
_TIE_BREAK = 1e-9  # items without a link follow by popularity


class CoPurchases(FeatureGroup):
    name = "co_purchases"

    def suits(self, shape: DataShape, task: str) -> bool:
        return not shape.is_about_orders(task)

    def tables(self, data: TrainingData) -> Tables:
        rows = Interactions(data.graph)
        links = data.graph.strongest_pairs(LINKS, rows.buyers**-0.2, _normalised)
        start = (_TIE_BREAK * rows.popularity).astype(np.float32)
        return {"links": tilted(links, rows.buyers), "start": start}

    def sources(self, tables: Tables, shape: DataShape, task: str) -> dict[str, Source]:
        """Without dates, the built-in learner's candidates hold these already."""
        is_source = task == LATER and (shape.is_dated or shape.has_plugin_learner)
        return {_SOURCE: Source(40)} if is_source else {}

    def score(self, name: str, tables: Tables, context: Context) -> Floats:
        return spread(tables["links"], Starts.weighted(context.users.histories), tables["start"])

    def signals(self, tables: Tables, context: Context, pairs: Pairs) -> FeatureRows:
        histories = context.users.histories
        starts = Starts.weighted(histories, np.ones(len(histories.items)), context.interest)
        return FeatureRows(_SUMS, link_sums(tables["links"], starts, pairs))


def _normalised(shard: Shard) -> csr_array:
    """So that a user's pairs together weigh as much as their items."""
    rows = latest_entries(shard.matrix, shard.times)
    lengths = np.diff(rows.indptr)
    rows.data *= np.repeat(np.maximum(lengths, 1) ** -0.5, lengths).astype(np.float32)
    return rows
