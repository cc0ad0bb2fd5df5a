"""A whole cfgraph learner. Copy this folder to start your own."""

from dataclasses import dataclass

import numpy as np

from cfgraph.plugin import Learner, State, Task, hookimpl, setting


class NeighbourMean(Learner):
    """The mean residual of the user's rated neighbours, weighted by similarity."""

    name = "neighbour-mean"
    needs = frozenset(["neighbours"])

    @dataclass(frozen=True)
    class Settings:
        shrinkage: float = setting(0.5, "Larger stays nearer the prior", above=0)

    def complete(self, task: Task, state: State) -> np.ndarray:
        weights = task.graph.neighbours[task.targets][:, task.rated]
        return weights @ task.residuals / (weights.sum(axis=1) + self.settings.shrinkage)


@hookimpl
def cfgraph_learners() -> list[type[Learner]]:
    return [NeighbourMean]
