"""LTR on a kernel from implicit's ALS factors.

The factors have seen the training users. cfgraph knows that from `needs` and `prepare`: for such
a user the stability bound is `heuristic`, and the sequential one comes from factors fitted
without their fold.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.linalg import solve
from scipy.sparse import csr_matrix
from threadpoolctl import threadpool_limits

from cfgraph.plugin import GraphView, Learner, State, Task, hookimpl, setting


class AlsLtr(Learner):
    """Kernel regression on ALS item factors. Each user costs one solve among the factors."""

    name = "als-ltr"
    needs = frozenset(["ratings", "prior"])

    @dataclass(frozen=True)
    class Settings:
        ridge: float = setting(3.0, "m/C: larger stays nearer the prior", above=0)
        factors: int = setting(32, "Factors per item", at_least=1, at_most=1024)
        regularization: float = setting(10.0, "ALS's ridge on the factors", above=0)

    def prepare(self, graph: GraphView, seed: int) -> State:
        from implicit.cpu.als import AlternatingLeastSquares

        # A like counts three times as much as any other rating.
        ratings = csr_matrix(graph.ratings, dtype=np.float32)
        ratings.data = np.where(ratings.data >= graph.scale.like_threshold, 3, 1).astype(np.float32)
        with threadpool_limits(1, "blas"):
            model = AlternatingLeastSquares(
                self.settings.factors,
                self.settings.regularization,
                iterations=10,
                random_state=seed,
            )
            model.fit(ratings, show_progress=False)
        factors = model.item_factors.astype(float)
        factors /= np.maximum(np.linalg.norm(factors, axis=1, keepdims=True), 1e-9)
        # The constant learns the user's own mean. No row is longer than sqrt(2).
        return {"features": np.column_stack([factors, np.ones(graph.size)])}

    def _gram(self, task: Task, state: State) -> np.ndarray:
        rated = state["features"][task.rated]
        return rated.T @ rated + self.settings.ridge * np.eye(rated.shape[1])

    def complete(self, task: Task, state: State) -> np.ndarray:
        pull = task.residuals @ state["features"][task.rated]
        return state["features"][task.targets] @ solve(
            self._gram(task, state), pull, assume_a="pos"
        )

    def contributions(self, task: Task, state: State) -> np.ndarray:
        pulls = state["features"][task.rated].T * task.residuals
        return state["features"][task.targets] @ solve(
            self._gram(task, state), pulls, assume_a="pos"
        )

    def stability(self, task: Task, state: State) -> float:
        """2AMκ²C/m with A = 1 + κ√C, κ² = 2 and C = m / ridge (Cortes et al., with C' = 0)."""
        cost = len(task.rated) / self.settings.ridge
        return 4 * (1 + (2 * cost) ** 0.5) * task.reach / self.settings.ridge

    def settings_grid(self, graph: GraphView) -> Mapping[str, Sequence[Any]]:
        return {"ridge": (1.0, 3.0, 10.0)}


@hookimpl
def cfgraph_learners() -> list[type[Learner]]:
    return [AlsLtr]
