"""Graph Laplacian regularisation (Belkin, Matveeva and Niyogi, 2004)."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from cfgraph.learners.smoothing import CentredSettings, Smoother
from cfgraph.learners.stability import kernel_stability
from cfgraph.plugin import GraphView, State, Task, setting


class Laplacian(Smoother):
    """Smooths ratings along the edges of the neighbour graph.

    Equation 55 of Cortes et al.: min hᵀLh + (C/m) Σ_S (h - t)², with h summing to zero on each
    component. That is kernel ridge with K = L⁺, whose bounds it shares.
    """

    name = "laplacian"
    penalty = "combinatorial"

    @dataclass(frozen=True)
    class Settings(CentredSettings):
        ridge: float = setting(0.3, "m/C: larger stays nearer the prior", at_least=1e-8)

    def costs(self) -> tuple[float, float]:
        return 1 / self.settings.ridge, 0.0

    def is_constrained(self) -> bool:
        return True

    def _kappa_squared(self, task: Task) -> float:
        return float(self._penalty(task).inverse_diagonal[task.items].max())

    def unit_stability(self, task: Task) -> float:
        m = len(task.rated)
        return kernel_stability(self._kappa_squared(task), 1.0, m / self.settings.ridge, m)

    def unit_gain(self, task: Task) -> float:
        return (self._kappa_squared(task) * len(task.rated) / self.settings.ridge) ** 0.5 / 2

    def norm_ball(self, task: Task, state: State) -> tuple[float, float]:
        radius = task.reach * (len(task.rated) / self.settings.ridge) ** 0.5 / 2
        trace = float(self._penalty(task).inverse_diagonal[task.items].sum())
        if self.settings.centre:  # a ball of L⁺ + 1 holds the mean and the doubled targets' fit
            return (4 * radius**2 + task.reach**2) ** 0.5, trace + len(task.items)
        return radius, trace

    def settings_grid(self, graph: GraphView) -> Mapping[str, Sequence[Any]]:
        return {"ridge": (0.01, 0.03, 0.1, 0.3, 1.0, 3.0, 10.0)}
