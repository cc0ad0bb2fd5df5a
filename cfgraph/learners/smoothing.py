"""What the learners of the form min hᵀQh + (h - y)ᵀC(h - y) share."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from cfgraph.learners.penalty import Penalty
from cfgraph.learners.stability import penalty_stability
from cfgraph.plugin import Floats, Learner, State, Task, setting

# The user's mean residual is shrunk as if they had this many more ratings at the prior.
MEAN_SHRINKAGE = 3.0


@dataclass(frozen=True)
class CentredSettings:
    centre: bool = setting(True, "Subtract the user's mean residual first")


@dataclass(frozen=True)
class StableSettings(CentredSettings):
    stable: bool = setting(False, "Constrain h to be orthogonal to the null space of Q")


class Smoother(Learner, ABC):
    needs = frozenset(["neighbours"])
    penalty: ClassVar[str]

    @abstractmethod
    def costs(self) -> tuple[float, float]:
        """The diagonal of C on rated and on unrated items."""

    def is_constrained(self) -> bool:
        return self.settings.stable

    def _penalty(self, task: Task) -> Penalty:
        return task.graph.from_neighbours(Penalty, self.penalty)

    def _solve(self, task: Task, pull: Floats) -> Floats:
        on_rated, elsewhere = self.costs()
        cost = np.full(task.graph.size, elsewhere)
        cost[task.rated] = on_rated
        return self._penalty(task).solve(cost, pull, self.is_constrained())

    def _mean_share(self, task: Task) -> float:
        return 1 / (len(task.rated) + MEAN_SHRINKAGE) if self.settings.centre else 0.0

    def complete(self, task: Task, state: State) -> Floats:
        if self not in task.scratch:
            mean = task.residuals.sum() * self._mean_share(task)
            pull = np.zeros(task.graph.size)
            pull[task.rated] = self.costs()[0] * (task.residuals - mean)
            task.scratch[self] = mean + self._solve(task, pull)
        return task.scratch[self][task.targets]

    def contributions(self, task: Task, state: State) -> Floats:
        rows = []
        for target in task.targets:
            pull = np.zeros(task.graph.size)
            pull[target] = self.costs()[0]
            influence = self._solve(task, pull)[task.rated]  # the system is symmetric
            rows.append(influence + (1 - influence.sum()) * self._mean_share(task))
        return np.array(rows) * task.residuals

    def unit_stability(self, task: Task) -> float | None:
        """The score stability for targets of at most 1, without centring."""
        rated, unrated = self.costs()
        gap = self._penalty(task).gap if self.is_constrained() else 0.0
        return penalty_stability(gap, 1.0, rated, unrated, len(task.rated)) if unrated else None

    def unit_gain(self, task: Task) -> float:
        """The largest |h| for targets of at most 1. It follows from ‖h‖_C ≤ ‖y‖_C."""
        rated, unrated = self.costs()
        return (len(task.rated) * rated / min(rated, unrated)) ** 0.5

    def stability(self, task: Task, state: State) -> float | None:
        unit, reach = self.unit_stability(task), task.reach
        if unit is None or not self.settings.centre:
            return None if unit is None else unit * reach
        # The mean moves with S. Centred targets reach 2M, and a shift of the mean enters the
        # result once directly and once through the solve.
        shift = 2 * reach * self._mean_share(task)
        return unit * 2 * reach + shift * (1 + self.unit_gain(task))
