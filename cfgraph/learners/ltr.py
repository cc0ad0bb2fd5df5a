"""Local transductive regression: kernel ridge on the item kernel, with optional pseudo-targets."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from cfgraph.base.arrays import Floats, Indices, slices
from cfgraph.base.lapack import inverse_factor
from cfgraph.base.threads import parallel
from cfgraph.bounds.stability import kernel_stability
from cfgraph.graph.blend import Weights
from cfgraph.graph.kernel import BLOCK_CELLS, Ridge, prefix_weights
from cfgraph.learners.pseudo_targets import PseudoTargets
from cfgraph.plugin import GraphView, Kernel, Learner, State, Task, setting

# How many ratings' worth of belief that a user is as predictable as anyone.
_VARIANCE_PRIOR = 8.0


class LTR(Learner):
    """Kernel regression on who rated each item and how. The most accurate on ratings.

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

    def _kernel(self, task: Task) -> Kernel:
        return task.graph.kernel_with(**_weights(self.settings))

    def _ridge(self, task: Task) -> Ridge:
        if (key := (self, "ridge")) not in task.scratch:
            kernel = self._kernel(task)
            task.scratch[key] = kernel.ridge(task.rated, task.residuals, self.settings.ridge)
        return task.scratch[key]

    def _pseudo(self, task: Task) -> PseudoTargets:
        s = self.settings
        local = s.pseudo_weight, s.radius, s.weighting, s.bandwidth
        return PseudoTargets(self._kernel(task), task.rated, task.unrated, s.ridge, *local)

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
        weights = prefix_weights(kernel, rated, task.residuals, self.settings.ridge, lengths)
        spans = slices(len(task.targets), BLOCK_CELLS // max(len(rated), 1))
        return np.hstack([weights @ kernel.block(rated, task.targets[span]) for span in spans])

    def variance(self, task: Task, state: State) -> Floats:
        """The posterior variance of a Gaussian process, times this user's own shrunken scale."""
        s, fit = self.settings, self._ridge(task)
        usual = task.graph.spread**2 / (s.ridge + s.constant + s.who + s.how)
        own = max(task.residuals @ fit.weights, 0)
        scale = (own + _VARIANCE_PRIOR * usual) / (len(task.rated) + _VARIANCE_PRIOR)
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
        users = list(parallel(lambda task: (_terms(task), task.residuals), tasks))

        def loss(settings: Any) -> float:
            weights = np.array(list(_weights(settings).values()))

            def squared_errors(first: int) -> float:
                return sum(_left_out(*user, weights, settings.ridge) for user in users[first::8])

            return sum(parallel(squared_errors, range(8)))

        return loss


def _weights(settings: Any) -> dict[str, float]:
    return {term: getattr(settings, term) for term in Weights._fields}


def _terms(task: Task) -> tuple[Floats, Floats]:
    """On the rated items: `who` and `how`, each flattened, and the rank-one terms' vectors."""
    rated, none = task.rated, dict.fromkeys(Weights._fields, 0.0)
    kernels = (task.graph.kernel_with(**none | {term: 1.0}) for term in ("who", "how"))
    blocks = np.array([kernel.block(rated, rated).ravel() for kernel in kernels])
    return blocks, task.graph._moments.traits(rated, np.ones(3))


def _left_out(
    terms: tuple[Floats, Floats], residuals: Floats, weights: Floats, ridge: float
) -> float:
    blocks, traits = terms
    gram = (traits * weights[2:]) @ traits.T
    gram += (weights[:2] @ blocks).reshape(gram.shape)
    root = inverse_factor(gram, ridge)
    errors = (root @ residuals) @ root / np.einsum("ij,ij->j", root, root)
    return float(errors @ errors)
