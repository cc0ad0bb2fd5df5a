"""Local learning regularisation (Wu and Schölkopf, 2007)."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from cfgraph.learners.laplacian.smoothing import Smoother, StableSettings
from cfgraph.plugin import GraphView, setting


class LLReg(Smoother):
    """Asks each item to equal the weighted mean of its neighbours."""

    name = "llreg"
    penalty = "local"

    @dataclass(frozen=True)
    class Settings(StableSettings):
        rated_cost: float = setting(1.0, "C_l: the diagonal of C on rated items", above=0)
        unrated_cost: float = setting(0.05, "C_u: the diagonal of C elsewhere", above=0)

    def costs(self) -> tuple[float, float]:
        return self.settings.rated_cost, self.settings.unrated_cost

    def settings_grid(self, graph: GraphView) -> Mapping[str, Sequence[Any]]:
        return {"rated_cost": (0.1, 0.3, 1.0, 3.0, 10.0)}
