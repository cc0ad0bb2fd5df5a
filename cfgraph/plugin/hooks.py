"""The hook specifications. Each hook returns a list of classes."""

import pluggy

hookspec = pluggy.HookspecMarker("cfgraph")
hookimpl = pluggy.HookimplMarker("cfgraph")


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
