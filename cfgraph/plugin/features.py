"""The base class for a plugin's features of the re-ranker."""

from collections.abc import Mapping

from cfgraph.base.arrays import Floats, Indices
from cfgraph.base.component import Component
from cfgraph.graph.view import GraphView
from cfgraph.plugin.learner import State
from cfgraph.plugin.task import Batch


class Features(Component):
    """Named numbers about a user and a candidate, from which the re-ranker learns.

    Give it a `name` and implement `compute`. Once registered, it takes part in every fit that
    trains a re-ranker, and such a model needs it to open. Methods must be pure.
    """

    def prepare(self, graph: GraphView, ids: list[str], seed: int) -> State:
        """Work done once per graph, whose items have these ids. Return what `compute` needs.

        A fit calls it for each period of its backtest, with the rows that were known then.
        """
        return {}

    def compute(
        self, batch: Batch, users: Indices, items: Indices, state: State
    ) -> Mapping[str, Floats]:
        """By name, a finite value for each pair of a user in the batch and an item."""
        raise NotImplementedError("features must implement compute()")
