"""The base classes of a plugin's bounds and features, and the hooks, which return classes."""

from collections.abc import Mapping
from typing import ClassVar

import pluggy

from cfgraph.base.arrays import Floats, Indices
from cfgraph.base.settings import Component
from cfgraph.graph.view import GraphView
from cfgraph.plugin.learner import State
from cfgraph.plugin.task import Batch, Task

hookspec = pluggy.HookspecMarker("cfgraph")
hookimpl = pluggy.HookimplMarker("cfgraph")


class BoundMethod(Component):
    """A further row of `certify`, with the status `claimed` at best."""

    assumes: ClassVar[str] = ""

    def bound(self, task: Task, predictions: Floats, delta: float) -> Mapping[str, float]:
        """Upper bounds on the error over U, by metric: `rmse`, `mae` or `error_rate`.

        `predictions` are the served ratings for `task.targets`: first S, then U.
        """
        raise NotImplementedError("a bound must implement bound()")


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


@hookspec
def cfgraph_learners() -> None:
    """Subclasses of `Learner`."""


@hookspec
def cfgraph_graph_builders() -> None:
    """Subclasses of `GraphBuilder`."""


@hookspec
def cfgraph_bounds() -> None:
    """Subclasses of `BoundMethod`."""


@hookspec
def cfgraph_features() -> None:
    """Subclasses of `Features`."""
