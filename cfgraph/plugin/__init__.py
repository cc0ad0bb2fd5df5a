"""What a plugin imports. The built-in learners import nothing else of cfgraph."""

from cfgraph.base.arrays import Floats, Indices
from cfgraph.base.compiled import compiled
from cfgraph.base.errors import CfgraphError
from cfgraph.base.lapack import inverse_factor
from cfgraph.base.settings import setting
from cfgraph.base.threads import parallel
from cfgraph.graph.builders import GraphBuilder
from cfgraph.graph.cooccurrence.interactions import Interactions, Weighting
from cfgraph.graph.cooccurrence.products import gram_times
from cfgraph.graph.forest import Forest
from cfgraph.graph.kernel.kernel import Kernel
from cfgraph.graph.view import GraphView
from cfgraph.plugin.hooks import BoundMethod, Features, hookimpl
from cfgraph.plugin.learner import KernelRidge, Learner, State
from cfgraph.plugin.task import Batch, Task

__all__ = [
    "Batch",
    "BoundMethod",
    "CfgraphError",
    "Features",
    "Floats",
    "Forest",
    "GraphBuilder",
    "GraphView",
    "Indices",
    "Interactions",
    "Kernel",
    "KernelRidge",
    "Learner",
    "State",
    "Task",
    "Weighting",
    "compiled",
    "gram_times",
    "hookimpl",
    "inverse_factor",
    "parallel",
    "setting",
]
