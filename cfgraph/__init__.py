"""Recommendations from one item graph, with error bounds you can act on."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from cfgraph.base.version import __version__ as __version__

if TYPE_CHECKING:
    from cfgraph.base.errors import CfgraphError
    from cfgraph.data.ratings import Ratings
    from cfgraph.data.reading.read import read_ratings
    from cfgraph.evaluation.api import audit, evaluate
    from cfgraph.evaluation.report.api import report
    from cfgraph.learners.registry import register
    from cfgraph.model.frames.values import Completion, TopN
    from cfgraph.recommender import Recommender, load
    from cfgraph.server.running import serve
    from cfgraph.shop.lift.api import lift

__all__ = [
    "CfgraphError",
    "Completion",
    "Ratings",
    "Recommender",
    "TopN",
    "audit",
    "evaluate",
    "lift",
    "load",
    "read_ratings",
    "register",
    "report",
    "serve",
]

# Imported on first use, so that `cfgraph --help` does not wait for NumPy and pandas.
_HOMES = {
    "CfgraphError": "cfgraph.base.errors",
    "Completion": "cfgraph.model.frames.values",
    "Ratings": "cfgraph.data.ratings",
    "Recommender": "cfgraph.recommender",
    "TopN": "cfgraph.model.frames.values",
    "audit": "cfgraph.evaluation.api",
    "evaluate": "cfgraph.evaluation.api",
    "lift": "cfgraph.shop.lift.api",
    "load": "cfgraph.recommender",
    "read_ratings": "cfgraph.data.reading.read",
    "register": "cfgraph.learners.registry",
    "report": "cfgraph.evaluation.report.api",
    "serve": "cfgraph.server.running",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'cfgraph' has no attribute {name!r}")
    return getattr(import_module(_HOMES[name]), name)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
