"""The learners of the form min hᵀQh + (h - y)ᵀC(h - y)."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from cfgraph.learners.laplacian.penalty import Penalty
from cfgraph.learners.ltr.stability import penalty_stability
from cfgraph.plugin import Floats, GraphView, Indices, Learner, State, Task, setting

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

    def _solve(self, task: Task, rated: Sequence[Indices], pulls: Floats) -> Floats:
        return self._penalty(task).solve(rated, pulls, self.costs(), self.is_constrained())

    def _mean_share(self, task: Task) -> float:
        return 1 / (len(task.rated) + MEAN_SHRINKAGE) if self.settings.centre else 0.0

    def solve_together(self, tasks: Sequence[Task], state: State) -> None:
        means = [task.residuals.sum() * self._mean_share(task) for task in tasks]
        pulls = np.zeros((len(tasks), tasks[0].graph.size))
        for task, mean, pull in zip(tasks, means, pulls, strict=True):
            pull[task.rated] = self.costs()[0] * (task.residuals - mean)
        found = self._solve(tasks[0], [task.rated for task in tasks], pulls)
        for task, mean, own in zip(tasks, means, found, strict=True):
            task.scratch[self] = mean + own

    def complete(self, task: Task, state: State) -> Floats:
        if self not in task.scratch:
            self.solve_together([task], state)
        return task.scratch[self][task.targets]

    def contributions(self, task: Task, state: State) -> Floats:
        pulls = np.zeros((len(task.targets), task.graph.size))
        pulls[np.arange(len(pulls)), task.targets] = self.costs()[0]
        # The system is symmetric, so a pull on the target gives each rating's influence on it.
        influence = self._solve(task, [task.rated] * len(pulls), pulls)[:, task.rated]
        rest = (1 - influence.sum(axis=1, keepdims=True)) * self._mean_share(task)
        return (influence + rest) * task.residuals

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


class CM(Smoother):
    """Spreads ratings by the normalised Laplacian, with one cost for every item.

    The consistency method of Zhou, Bousquet, Lal, Weston and Schölkopf (2004).
    """

    name = "cm"
    penalty = "normalised"

    @dataclass(frozen=True)
    class Settings(StableSettings):
        cost: float = setting(0.3, "μ: the diagonal of C", above=0)

    def costs(self) -> tuple[float, float]:
        return self.settings.cost, self.settings.cost

    def settings_grid(self, graph: GraphView) -> Mapping[str, Sequence[Any]]:
        return {"cost": (0.03, 0.1, 0.3, 1.0, 3.0)}


class LLReg(Smoother):
    """Asks each item to equal the weighted mean of its neighbours.

    Local learning regularisation (Wu and Schölkopf, 2007).
    """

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


class GMF(Smoother):
    """Smooths by the plain Laplacian. With `unrated_cost=0` it is the harmonic solution.

    Gaussian fields (Zhu, Ghahramani and Lafferty, 2003).
    """

    name = "gmf"
    penalty = "combinatorial"

    @dataclass(frozen=True)
    class Settings(StableSettings):
        rated_cost: float = setting(3.0, "C_l: the diagonal of C on rated items", above=0)
        unrated_cost: float = setting(0.03, "C_u: the diagonal of C elsewhere", at_least=0)

    def costs(self) -> tuple[float, float]:
        return self.settings.rated_cost, self.settings.unrated_cost

    def settings_grid(self, graph: GraphView) -> Mapping[str, Sequence[Any]]:
        return {"rated_cost": (0.3, 1.0, 3.0, 10.0, 30.0)}
