"""What a plugin imports. The manual's page on plugins walks through it."""

from cfgraph.base.settings import setting
from cfgraph.graph.builders import GraphBuilder
from cfgraph.graph.kernel import Kernel
from cfgraph.graph.view import GraphView
from cfgraph.plugin.bound import BoundMethod
from cfgraph.plugin.hooks import hookimpl
from cfgraph.plugin.learner import Learner, State
from cfgraph.plugin.task import Batch, Task

__all__ = [
    "Batch",
    "BoundMethod",
    "GraphBuilder",
    "GraphView",
    "Kernel",
    "Learner",
    "State",
    "Task",
    "hookimpl",
    "setting",
]
