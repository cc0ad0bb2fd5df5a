"""The consistency method (Zhou, Bousquet, Lal, Weston and Schölkopf, 2004)."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from cfgraph.learners.laplacian.smoothing import Smoother, StableSettings
from cfgraph.plugin import GraphView, setting


class CM(Smoother):
    """Spreads ratings by the normalised Laplacian, with one cost for every item."""

    name = "cm"
    penalty = "normalised"

    @dataclass(frozen=True)
    class Settings(StableSettings):
        cost: float = setting(0.3, "μ: the diagonal of C", above=0)

    def costs(self) -> tuple[float, float]:
        return self.settings.cost, self.settings.cost

    def settings_grid(self, graph: GraphView) -> Mapping[str, Sequence[Any]]:
        return {"cost": (0.03, 0.1, 0.3, 1.0, 3.0)}
