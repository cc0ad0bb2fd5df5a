"""The options of a fit. The library's keywords and the commands' flags are made from these.

Nothing here may import NumPy, because `cfgraph --help` reads these declarations.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, TypeAlias

from cfgraph.base.errors import CfgraphError, quoted, require_choice, require_count
from cfgraph.base.options import declared
from cfgraph.base.settings import Component
from cfgraph.base.spelling import option

if TYPE_CHECKING:
    from cfgraph.data.reading.inputs import GraphSource, RatingsSource, TableSource, Titles
    from cfgraph.plugin import GraphBuilder, Learner

LearnerChoice: TypeAlias = "str | type[Learner] | Learner"
GraphChoice: TypeAlias = "str | type[GraphBuilder]"

SELECTIONS = ("auto", "error", "bound", "none")
_WEIGHTS = ("binary", "log", "count")


def _fitting(
    default: Any, help: str, *flags: str, value: str | None = None, text: Any = None
) -> Any:
    return declared(default, help, *flags, value=value, group="Fitting", text=text)


def _file(help: str) -> Any:
    return _fitting(None, help, value="FILE", text=str)


@dataclass(kw_only=True, eq=False)
class FitOptions:
    """Names of learners and of settings wait for `make_config`: plugins may register later."""

    learner: LearnerChoice = _fitting(
        "auto", "Default auto: ltr for ratings, diffusion for interactions.", value="NAME", text=str
    )
    graph: GraphChoice = _fitting(
        "ratings", "ratings (default), bm25, tfidf, als or a plugin's.", value="NAME", text=str
    )
    settings: Mapping[str, object] | None = _fitting(
        None,
        "Fix a setting; `cfgraph learners` lists them.",
        "--set",
        value="KEY=VALUE",
        text=list[str],
    )
    weight: str | None = _fitting(
        None, "What repeats mean: binary (default), log or count.", value="KIND"
    )
    select: str = _fitting("auto", "Choose settings by auto, error, bound or none.", value="HOW")
    calibrate: bool = _fitting(True, "Skip calibration: intervals span the scale.")
    refit: bool = _fitting(True, "Keep calibration rows out, for the exact guarantee.")
    horizon: int | None = _fitting(
        None, "The days that chances are about. Default 30.", value="DAYS"
    )
    seed: int = _fitting(0, "Default 0.", value="N")

    def __post_init__(self) -> None:
        require_choice("select", self.select, SELECTIONS)
        require_count("seed", self.seed, least=0)
        if self.horizon is not None:
            require_count("horizon", self.horizon)
        for name, value in (("learner", self.learner), ("graph", self.graph)):
            if not isinstance(value, str | type | Component):
                raise CfgraphError(f"{option(name)} takes a name or a class, not {quoted(value)}.")
        if self.settings is not None and not isinstance(self.settings, Mapping):
            raise CfgraphError(
                f"settings takes a mapping, such as {{'ridge': 0.5}}, not {quoted(self.settings)}."
            )
        if self.weight is not None and self.learner in ("auto", "diffusion"):
            require_choice("weight", self.weight, _WEIGHTS)


@dataclass(frozen=True, kw_only=True, eq=False)
class FitFiles:
    """What a fit reads beside its rows."""

    items: "TableSource | None" = _file(
        "The catalogue: a row per item, with its title, category, price, stock."
    )
    calibrate_on: "RatingsSource | None" = _file("Calibrate on these further ratings instead.")
    edges: "GraphSource | None" = _file("Your own graph: rows of item, item, weight.")
    similarity: "GraphSource | None" = _file("Your own graph: a square table.")
    features: "GraphSource | None" = _file("Your own graph: one row of features per item.")
    titles: "Titles | None" = _file("A file of items and their titles.")
