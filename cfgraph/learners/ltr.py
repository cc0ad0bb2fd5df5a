"""Local transductive regression: kernel ridge on the item kernel, with optional pseudo-targets."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from cfgraph.learners.pseudo_targets import PseudoTargets
from cfgraph.learners.stability import kernel_stability
from cfgraph.plugin import (
    Floats,
    GraphView,
    Indices,
    Kernel,
    Learner,
    State,
    Task,
    inverse_factor,
    parallel,
    setting,
)

_TERMS = ("who", "how", "bias", "constant", "rarity")  # each has a setting of its name


class LTR(Learner):
    """Kernel ridge regression on who rated each item and how. The most accurate on ratings.
    The name is short for local transductive regression, and kernel-ridge is another name for it.

    Equation 22 of Cortes et al.: min ‖f‖²_K + (C/m) Σ_S (f - t)² + (C'/u) Σ_U (f - t̃)².
    """

    name = "ltr"
    needs = frozenset(["kernel"])

    @dataclass(frozen=True)
    class Settings:
        ridge: float = setting(0.4, "m/C: larger stays nearer the prior", at_least=1e-8)
        who: float = setting(0.25, "Kernel weight on who rated an item", at_least=0)
        how: float = setting(0.25, "Kernel weight on how they rated it", at_least=0)
        bias: float = setting(0.15, "Kernel weight on the item's mean", at_least=0)
        constant: float = setting(0.15, "Kernel weight on the user's own mean", at_least=0)
        rarity: float = setting(0.1, "Kernel weight on how few rated the item", at_least=0)
        pseudo_weight: float = setting(0.0, "C': the pull of the pseudo-targets", at_least=0)
        radius: float = setting(0.5, "Kernel distance that pseudo-targets reach", at_least=0)
        weighting: Literal["gaussian", "inverse"] = setting("gaussian", "Weights within the radius")
        bandwidth: float = setting(0.5, "Width of the Gaussian weights", above=0)
        variance_prior: float = setting(
            8.0, "Ratings' worth of belief that a user is as predictable as anyone", above=0
        )

    def _kernel(self, task: Task) -> Kernel:
        return task.graph.kernel_with(**_weights(self.settings))

    def _ridge(self, task: Task) -> Any:
        if (key := (self, "ridge")) not in task.scratch:
            kernel = self._kernel(task)
            task.scratch[key] = kernel.ridge(task.rated, task.residuals, self.settings.ridge)
        return task.scratch[key]

    def _pseudo(self, task: Task) -> PseudoTargets:
        return PseudoTargets(self._kernel(task), task, self.settings)

    def complete(self, task: Task, state: State) -> Floats:
        if not (self.settings.pseudo_weight and len(task.rated)):
            return self._ridge(task).mean(task.targets)
        if (key := (self, "pseudo")) not in task.scratch:
            problem = self._pseudo(task)
            task.scratch[key] = problem, problem.weights(task.residuals)
        problem, weights = task.scratch[key]
        return problem.mean(weights, task.targets)

    def prefixes(self, task: Task, state: State, lengths: Indices) -> Floats | None:
        if self.settings.pseudo_weight:
            return None
        kernel, rated = self._kernel(task), task.rated
        weights = kernel.ridge_prefixes(rated, task.residuals, self.settings.ridge)[lengths]
        return np.hstack([weights @ block.T for _, block in kernel.blocks(task.targets, rated)])

    def variance(self, task: Task, state: State) -> Floats:
        """The posterior variance of a Gaussian process, times this user's own shrunken scale."""
        s, fit = self.settings, self._ridge(task)
        usual = task.graph.spread**2 / (s.ridge + s.constant + s.who + s.how)
        own = max(task.residuals @ fit.weights, 0)
        scale = (own + s.variance_prior * usual) / (len(task.rated) + s.variance_prior)
        return scale * (fit.variance(task.targets) + s.ridge)

    def contributions(self, task: Task, state: State) -> Floats:
        kernel = self._kernel(task)

        def influence(target: Indices) -> Floats:
            if self.settings.pseudo_weight:
                return self._pseudo(task).influence(target)
            return self._ridge(task).solve(kernel.block(target, task.rated)[0])

        return np.array([influence(target) for target in task.targets[:, None]]) * task.residuals

    def stability(self, task: Task, state: State) -> float:
        m, s = len(task.rated), self.settings
        kappa_squared = float(self._kernel(task).diagonal(task.items).max())
        u = len(task.items) - m
        return kernel_stability(kappa_squared, task.reach, m / s.ridge, m, s.pseudo_weight, u)

    def norm_ball(self, task: Task, state: State) -> tuple[float, float]:
        # ‖f‖² = Σ λ/(1 + λ)² z² over the spectrum of D½KD½, where ‖z‖² = tᵀDt ≤ (C + C') M².
        cost = len(task.rated) / self.settings.ridge + self.settings.pseudo_weight
        return task.reach * cost**0.5 / 2, float(self._kernel(task).diagonal(task.items).sum())

    def settings_grid(self, graph: GraphView) -> Mapping[str, Sequence[Any]]:
        grid = {
            "ridge": (0.05, 0.07, 0.1, 0.15, 0.2, 0.28, 0.4, 0.55, 0.8, 1.2, 2.0, 4.0),
            "who": (0.0, 0.03, 0.06, 0.12, 0.25, 0.4, 0.7, 1.2),
            "how": (0.0, 0.06, 0.12, 0.25, 0.4, 0.7, 1.2),
            "bias": (0.02, 0.04, 0.08, 0.15, 0.3, 0.6),
            "constant": (0.02, 0.04, 0.08, 0.15, 0.3, 0.6),
            "rarity": (0.0, 0.1, 0.3),
        }
        return grid | (
            {"radius": (0.2, 0.35, 0.5, 0.7, 1.0)} if self.settings.pseudo_weight else {}
        )

    def tuning_loss(self, tasks: Sequence[Task]) -> Callable[[Any], float] | None:
        """The leave-one-out error, in closed form: (A⁻¹t)_i / (A⁻¹)_ii for A = K + ridge · I."""
        if self.settings.pseudo_weight:
            return None
        users = list(parallel(lambda t: (t.graph.kernel_among(t.rated), t.residuals), tasks))

        def loss(settings: Any) -> float:
            weights = _weights(settings)

            def squared_errors(first: int) -> float:
                return sum(
                    _left_out(among(weights), residuals, settings.ridge)
                    for among, residuals in users[first::8]
                )

            return sum(parallel(squared_errors, range(8)))

        return loss


def _weights(settings: Any) -> dict[str, float]:
    return {term: getattr(settings, term) for term in _TERMS}


def _left_out(gram: Floats, residuals: Floats, ridge: float) -> float:
    root = inverse_factor(gram, ridge)
    errors = (root @ residuals) @ root / np.einsum("ij,ij->j", root, root)
    return float(errors @ errors)
