"""Recommendations from one item graph, with error bounds you can act on."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from cfgraph.base.errors import CfgraphError
    from cfgraph.data.ratings import Ratings
    from cfgraph.evaluation.api import audit, evaluate
    from cfgraph.experiment.api import lift
    from cfgraph.io.read import read_ratings
    from cfgraph.recommender import Recommender, load
    from cfgraph.registry import register
    from cfgraph.results.values import Completion, TopN
    from cfgraph.server.running import serve

__version__ = "0.2.0"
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
    "serve",
]

# Imported on first use, so that `cfgraph --help` does not wait for NumPy and pandas.
_HOMES = {
    "CfgraphError": "cfgraph.base.errors",
    "Completion": "cfgraph.results.values",
    "Ratings": "cfgraph.data.ratings",
    "Recommender": "cfgraph.recommender",
    "TopN": "cfgraph.results.values",
    "audit": "cfgraph.evaluation.api",
    "evaluate": "cfgraph.evaluation.api",
    "lift": "cfgraph.experiment.api",
    "load": "cfgraph.recommender",
    "read_ratings": "cfgraph.io.read",
    "register": "cfgraph.registry",
    "serve": "cfgraph.server.running",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'cfgraph' has no attribute {name!r}")
    return getattr(import_module(_HOMES[name]), name)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
