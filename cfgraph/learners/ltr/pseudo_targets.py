"""LTR with C' > 0: unrated items are pulled toward the mean of the rated items near them."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from cfgraph.plugin import Floats, Indices, Kernel, Task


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

    def _averages(self) -> Iterator[tuple[slice, Floats]]:
        kernel, rated = self._kernel, self._rated
        for span, block in kernel.blocks(self._unrated, rated):
            squared = kernel.diagonal(self._unrated[span])[:, None] + kernel.diagonal(rated)
            yield span, local_weights(np.sqrt(np.maximum(squared - 2 * block, 0)), *self._local)

    def _solve(self, right: Floats) -> Floats:
        return self._kernel.solve(self._items, self._costs, right)

    def weights(self, residuals: Floats) -> Floats:
        pseudo = [weights @ residuals for _, weights in self._averages()]
        return self._solve(np.concatenate([residuals, *pseudo]))

    def mean(self, weights: Floats, targets: Indices) -> Floats:
        return self._kernel.apply(self._items, weights, targets)

    def influence(self, target: Indices) -> Floats:
        """The derivative of one target's value by each rating, through the pseudo-targets too."""
        direct, indirect = np.split(
            self._solve(self._kernel.block(target, self._items)[0]), [len(self._rated)]
        )
        return direct + sum(indirect[span] @ weights for span, weights in self._averages())
