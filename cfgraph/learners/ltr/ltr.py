"""Local transductive regression: kernel ridge on the item kernel, with optional pseudo-targets."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from cfgraph.learners.ltr import time_terms
from cfgraph.learners.ltr.left_out import UserTerms, squared_errors
from cfgraph.learners.ltr.stability import kernel_stability
from cfgraph.plugin import (
    Floats,
    GraphView,
    Indices,
    Kernel,
    KernelRidge,
    Learner,
    State,
    Task,
    setting,
)

_TERMS = ("who", "how", "bias", "constant", "rarity", "content")  # each has a setting of its name


def local_weights(distance: Floats, radius: float, weighting: str, bandwidth: float) -> Floats:
    """Rows that sum to 1 over the points within the radius, or to 0 where there is none."""
    near = distance <= radius
    if weighting == "gaussian":
        exponent = np.where(near, distance, np.inf) ** 2 / (2 * bandwidth**2)
        closest = np.where(near.any(axis=1), exponent.min(axis=1, initial=np.inf), 0)
        weights = np.exp(closest[:, None] - exponent)  # relative, so that none underflows
    else:
        weights = near / (1 + distance)
    return weights / np.maximum(weights.sum(axis=1, keepdims=True), 1e-300)


class PseudoTargets:
    """Minimises ‖f‖²_K + (1/ridge) Σ_S (f - t)² + (C'/u) Σ_U (f - t̃)².

    With C' > 0, unrated items are pulled toward t̃, the mean of the rated items near them.
    With D the weights and t* the targets of both sums, f = K α and (K + D⁻¹) α = t*. Conjugate
    gradients on I + D½ K D½ need only products with K, and its condition number is at most
    1 + κ²(C + C'), whatever the size of the catalogue.
    """

    def __init__(self, kernel: Kernel, task: Task, settings: Any) -> None:
        self._kernel, self._rated, self._unrated = kernel, task.rated, task.unrated
        self._local = settings.radius, settings.weighting, settings.bandwidth
        self._items = np.concatenate([self._rated, self._unrated])
        costs = 1 / settings.ridge, settings.pseudo_weight / max(len(self._unrated), 1)
        self._costs = np.repeat(costs, [len(self._rated), len(self._unrated)])
        pseudo = [weights @ task.residuals for _, weights in self._averages()]
        self._weights = self._solve(np.concatenate([task.residuals, *pseudo]))

    def _averages(self) -> Iterator[tuple[slice, Floats]]:
        kernel, rated = self._kernel, self._rated
        for span, block in kernel.blocks(self._unrated, rated):
            squared = kernel.diagonal(self._unrated[span])[:, None] + kernel.diagonal(rated)
            yield span, local_weights(np.sqrt(np.maximum(squared - 2 * block, 0)), *self._local)

    def _solve(self, right: Floats) -> Floats:
        return self._kernel.solve(self._items, self._costs, right)

    def mean(self, targets: Indices) -> Floats:
        return self._kernel.apply(self._items, self._weights, targets)

    def influence(self, target: Indices) -> Floats:
        """The derivative of one target's value by each rating, through the pseudo-targets too."""
        direct, indirect = np.split(
            self._solve(self._kernel.block(target, self._items)[0]), [len(self._rated)]
        )
        return direct + sum(indirect[span] @ weights for span, weights in self._averages())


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
        minute: float = setting(0.0, "Kernel weight on ratings within a minute", at_least=0)
        hour: float = setting(0.0, "The same within an hour", at_least=0)
        month: float = setting(0.0, "The same within 30 days", at_least=0)
        choice: float = setting(0.0, "1/λ: weight on what the user chose to rate", at_least=0)
        content: float = setting(0.1, "Kernel weight on what a catalogue says", at_least=0)

    def __init__(self, **settings: Any) -> None:
        super().__init__(**settings)
        s = self.settings
        self._time_weights = time_terms.weights_of(s)
        self._has_time_terms = bool(self._time_weights.any()) and not s.pseudo_weight
        noise = s.ridge + float(self._time_weights.sum())
        self._process = KernelRidge(_weights(s), s.ridge, noise, s.variance_prior)

    def _kernel(self, task: Task) -> Kernel:
        return task.graph.kernel_with(**self._process.weights)

    def _uses_times(self, task: Task) -> bool:
        return self._has_time_terms and time_terms.apply_to(task)

    def _ridge(self, task: Task) -> Any:
        if self not in task.scratch:
            extra = None
            if self._uses_times(task):
                extra = time_terms.among_rated(self._time_weights, task)
            ridge = self.settings.ridge
            task.scratch[self] = self._kernel(task).ridge(task.rated, task.residuals, ridge, extra)
        return task.scratch[self]

    def _pseudo(self, task: Task) -> PseudoTargets:
        key = self, PseudoTargets
        if key not in task.scratch:
            task.scratch[key] = PseudoTargets(self._kernel(task), task, self.settings)
        return task.scratch[key]

    def complete(self, task: Task, state: State) -> Floats:
        if self.settings.pseudo_weight and len(task.rated):
            return self._pseudo(task).mean(task.targets)
        fit = self._ridge(task)
        means = fit.mean(task.targets)
        if self._uses_times(task):
            return means + time_terms.to_targets(self._time_weights, task) @ fit.weights
        return means

    def prefixes(self, task: Task, state: State, lengths: Indices) -> Floats | None:
        if self.settings.pseudo_weight or self._uses_times(task):
            return None
        kernel = self._kernel(task)
        weights = kernel.ridge_prefixes(task.rated, task.residuals, self.settings.ridge)[lengths]
        return kernel.apply_each(task.rated, weights, task.targets)

    def refits(self, task: Task, state: State, kept: np.ndarray) -> Floats | None:
        if self.settings.pseudo_weight or self._uses_times(task):
            return None
        kernel = self._kernel(task)
        weights = kernel.ridge_subsets(task.rated, task.residuals, self.settings.ridge, kept)
        return kernel.apply_each(task.rated, weights, task.targets)

    def kernel_and_ridge(self, task: Task, state: State) -> tuple[Kernel, float]:
        return self._kernel(task), self.settings.ridge

    def variance(self, task: Task, state: State) -> Floats:
        """A target's time does not narrow it, so intervals hold as calibrated with or without."""
        fit = self._ridge(task)
        misfit = task.residuals @ fit.weights
        posterior = fit.variance(task.targets)
        return self._process.variance(posterior, misfit, len(task.rated), task.graph.spread)

    def leave_one_out(self, task: Task, state: State) -> Floats | None:
        return None if self.settings.pseudo_weight else self._ridge(task).leave_one_out()

    def contributions(self, task: Task, state: State) -> Floats:
        if self.settings.pseudo_weight:
            influences = map(self._pseudo(task).influence, task.targets[:, None])
            return np.array(list(influences)) * task.residuals
        block = self._kernel(task).block(task.targets, task.rated)
        if self._uses_times(task):
            block += time_terms.to_targets(self._time_weights, task)
        return np.array([self._ridge(task).solve(row) for row in block]) * task.residuals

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
        grid: dict[str, Sequence[Any]] = {}
        if graph.is_dated and not self.settings.pseudo_weight:
            grid = dict.fromkeys(time_terms.SPANS, (0.0, 0.02, 0.04, 0.08, 0.16))
        if graph.has_content:  # never 0, which would leave a new item without any evidence
            grid["content"] = (0.02, 0.05, 0.1, 0.2, 0.4, 0.8)
        grid |= {
            "ridge": (0.05, 0.07, 0.1, 0.15, 0.2, 0.28, 0.4, 0.55, 0.8, 1.2, 2.0, 4.0),
            "who": (0.0, 0.03, 0.06, 0.12, 0.25, 0.4, 0.7, 1.2),
            "how": (0.0, 0.06, 0.12, 0.25, 0.4, 0.7, 1.2),
            "bias": (0.02, 0.04, 0.08, 0.15, 0.3, 0.6),
            "constant": (0.02, 0.04, 0.08, 0.15, 0.3, 0.6),
            "rarity": (0.0, 0.1, 0.3),
        }
        if self.settings.pseudo_weight:
            grid["radius"] = (0.2, 0.35, 0.5, 0.7, 1.0)
        return grid

    def tuning_loss(self, tasks: Sequence[Task]) -> Callable[[Any], float] | None:
        """The leave-one-out error, in closed form."""
        if self.settings.pseudo_weight:
            return None

        def terms_of(task: Task) -> UserTerms:
            among = task.graph.kernel_among(task.rated)
            blocks = [among({term: float(term == alone) for term in _TERMS}) for alone in _TERMS]
            if task.times is not None:
                alone = np.eye(len(time_terms.SPANS))
                blocks += [time_terms.among_rated(weights, task) for weights in alone]
            return UserTerms.of(blocks, task.residuals)

        users = list(map(terms_of, tasks))

        def loss(settings: Any) -> float:
            weights = np.array([*_weights(settings).values(), *time_terms.weights_of(settings)])
            return squared_errors(users, weights, settings.ridge)

        return loss


def _weights(settings: Any) -> dict[str, float]:
    return {term: getattr(settings, term) for term in _TERMS}
