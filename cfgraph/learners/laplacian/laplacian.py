"""Graph Laplacian regularisation (Belkin, Matveeva and Niyogi, 2004)."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from cfgraph.learners.laplacian.penalty import Penalty
from cfgraph.learners.laplacian.smoothing import MEAN_SHRINKAGE, CentredSettings, Smoother
from cfgraph.learners.ltr.stability import kernel_stability
from cfgraph.plugin import Floats, GraphView, Indices, Kernel, State, Task, inverse_factor, setting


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

    def prefixes(self, task: Task, state: State, lengths: Indices) -> Floats | None:
        """Kernel ridge with L⁺ on each prefix's centred residuals, from one Cholesky factor."""
        kernel = self._penalty(task).pseudo_inverse()
        if kernel is None:
            return None
        if not len(task.rated):
            return np.zeros((len(lengths), len(task.targets)))
        means = np.zeros((len(lengths), 1))
        if self.settings.centre:
            means[:, 0] = np.append(0, task.residuals.cumsum())[lengths] / (
                lengths + MEAN_SHRINKAGE
            )
        root = inverse_factor(kernel[np.ix_(task.rated, task.rated)], self.settings.ridge)
        is_seen = np.arange(len(task.rated)) < lengths[:, None]
        # The factor of a leading block is the leading block of the factor.
        weights = np.where(is_seen, (task.residuals - means) @ root.T, 0.0) @ root
        return means + weights @ kernel[np.ix_(task.rated, task.targets)]

    def kernel_and_ridge(self, task: Task, state: State) -> tuple[Kernel, float]:
        return _PseudoInverse(self._penalty(task)), self.settings.ridge

    def settings_grid(self, graph: GraphView) -> Mapping[str, Sequence[Any]]:
        return {"ridge": (0.01, 0.03, 0.1, 0.3, 1.0, 3.0, 10.0)}


class _PseudoInverse(Kernel):
    """L⁺ plus a constant, its median diagonal, which lets the class hold a user's own mean."""

    def __init__(self, penalty: Penalty) -> None:
        self._penalty = penalty
        self._constant = float(np.median(penalty.inverse_diagonal))

    def block(self, rows: Indices, columns: Indices) -> Floats:
        return self._times(columns, np.eye(len(columns)))[:, rows].T

    def diagonal(self, items: Indices) -> Floats:
        """On a large graph an upper limit, which only loosens a bound."""
        return self._penalty.inverse_diagonal[items] + self._constant

    def apply(self, rows: Indices, weights: Floats, targets: Indices) -> Floats:
        return self._times(rows, weights[None])[0, targets]

    def _times(self, items: Indices, weights: Floats) -> Floats:
        """For each row of weights on the items: the kernel's product with it, on every item."""
        pulls = np.zeros((len(weights), len(self._penalty.inverse_diagonal)))
        pulls[:, items] = weights
        solved = self._penalty.solve([items] * len(pulls), pulls, (0.0, 0.0), constrained=True)
        return solved + self._constant * weights.sum(axis=1, keepdims=True)
