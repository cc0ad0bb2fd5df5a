"""A plugin's `Features`, as a group of the pipeline. Everything that it returns is checked here."""

import numpy as np

from cfgraph.base.errors import PluginError, quoted
from cfgraph.graph.view import PARTS, GraphView
from cfgraph.learners.predict.trained import TrainedLearner
from cfgraph.plugin import Features
from cfgraph.ranking.candidates import FeatureRows, Pairs
from cfgraph.ranking.context import Context
from cfgraph.ranking.features.group import FeatureGroup, Tables
from cfgraph.ranking.training_data import TrainingData

PREFIX = "plugin."


class PluggedFeatures(FeatureGroup):
    def __init__(self, plugin: Features, learner: TrainedLearner) -> None:
        self.name = PREFIX + plugin.name
        self.plugin = plugin
        self._learner = learner

    def tables(self, data: TrainingData) -> Tables | None:
        if not data.graph.config.may_hold_users:  # its tables may be single users' rows
            return None
        view = GraphView(data.graph, None, PARTS - {"kernel", "neighbours"})
        ids = data.ratings.items.texts.tolist()
        with self.plugin.blamed("preparing"):
            return dict(self.plugin.prepare(view, ids, data.graph.config.seed) or {})

    def features(self, tables: Tables, context: Context, pairs: Pairs) -> FeatureRows:
        batch = self._learner.batch(context.users.histories)
        with self.plugin.blamed("running compute()"):
            given = self.plugin.compute(batch, pairs.users.copy(), pairs.items.copy(), tables)
            found = {name: np.array(values, float) for name, values in given.items()}
        for name, values in found.items():
            if values.shape != pairs.items.shape or not np.isfinite(values).all():
                raise PluginError(
                    f"The feature {quoted(name)} of '{self.plugin.name}' must have one finite "
                    "value for each pair. Fix that plugin, or fit without it."
                )
        by_name = {f"{self.plugin.name}.{name}": own for name, own in found.items()}
        # Training joins the rows of many calls, so their order must not be the plugin's.
        return FeatureRows.stack({name: by_name[name] for name in sorted(by_name)})

    def fits(self, tables: Tables, items: int) -> bool:
        return True
