"""How many users an item has, for tasks that start from the graph."""

import numpy as np

from cfgraph.base.arrays import Floats
from cfgraph.ranking.candidates import FeatureRows, Pairs
from cfgraph.ranking.context import Context
from cfgraph.ranking.features.group import FeatureGroup, Source, Tables
from cfgraph.ranking.tasks import DataShape
from cfgraph.ranking.training_data import TrainingData

_SOURCE = "popular items"
_LEAST_BUYERS = 1e-3  # of an average item's, so that the log of none is finite


class Popularity(FeatureGroup):
    name = "popularity"

    def suits(self, shape: DataShape, task: str) -> bool:
        return not shape.is_about_orders(task)

    def tables(self, data: TrainingData) -> Tables:
        buyers = data.graph.moments.support
        return {"buyers": (buyers / buyers[buyers > 0].mean()).astype(np.float32)}

    def sources(self, tables: Tables, shape: DataShape, task: str) -> dict[str, Source]:
        return {_SOURCE: Source(10)}

    def score(self, name: str, tables: Tables, context: Context) -> Floats:
        return tables["buyers"]

    def features(self, tables: Tables, context: Context, pairs: Pairs) -> FeatureRows:
        histories = context.users.histories
        logs = np.log(tables["buyers"][histories.items] + _LEAST_BUYERS)
        totals = np.bincount(context.entry_users, logs, histories.size)
        found = {
            "buyers": tables["buyers"][pairs.items],
            "mean_log_popularity": (totals / np.maximum(histories.lengths, 1))[pairs.users],
            "user_items": histories.lengths[pairs.users].astype(float),
            "own_strength": np.append(np.minimum(histories.values, 1), 0)[pairs.entries],
        }
        return FeatureRows.stack(found)
