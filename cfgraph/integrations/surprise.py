"""cfgraph as an algorithm of the Surprise library."""

from typing import Any, Self

import numpy as np
import pandas as pd
from surprise import AlgoBase

from cfgraph.answers.scores import predicted_ratings
from cfgraph.base.arrays import Floats
from cfgraph.base.notices import muted
from cfgraph.plugin import GraphBuilder, Learner
from cfgraph.ratings.read import read_ratings
from cfgraph.registry import DEFAULT_GRAPH, default_learner, registry
from cfgraph.serving.audience import Histories
from cfgraph.training.fit import fit
from cfgraph.training.plan import FitOptions, make_plan

__all__ = ["GraphAlgorithm"]

_CACHED_CELLS = 20_000_000


class GraphAlgorithm(AlgoBase):
    """Predicts ratings. Any further keyword is a setting, as `GridSearchCV` passes them."""

    def __init__(
        self, *, learner: Any = "auto", graph: Any = DEFAULT_GRAPH, select: str = "auto",
        seed: int = 0, **settings: Any,
    ) -> None:  # fmt: skip
        super().__init__()
        # Classes, not names: another process has not seen what was registered in this one.
        self.learner = (
            default_learner("ratings") if learner == "auto" else registry.find(Learner, learner)
        )
        self.graph = registry.find(GraphBuilder, graph)
        self.select, self.seed, self.settings = select, seed, settings

    def fit(self, trainset: Any) -> Self:
        super().fit(trainset)
        options = FitOptions(
            learner=self.learner, graph=self.graph, settings=self.settings, select=self.select,
            calibrate=False, seed=self.seed,
        )  # fmt: skip
        frame = pd.DataFrame(trainset.all_ratings(), columns=["user", "item", "rating"])
        with muted():
            # Inner ids count from 0 without gaps, so they are also the model's indices.
            ratings = read_ratings(frame, feedback="ratings")
            self._model = fit(ratings, make_plan(options, ratings.feedback))
        self._completed: dict[int, Floats] = {}
        return self

    def estimate(self, u: Any, i: Any) -> float:
        """An unknown user gets the item's prior, and an unknown item the user's own mean."""
        row, size = (-1 if isinstance(u, str) else int(u)), self._model.graph.size
        completed = self._completed.get(row)
        if completed is None:
            history = Histories.of(self._model.ratings).take(np.array([row]))
            completed = predicted_ratings(self._model, row, history, np.append(np.arange(size), -1))
            if len(self._completed) * size > _CACHED_CELLS:
                self._completed = {}
            self._completed[row] = completed
        return float(completed[-1 if isinstance(i, str) else i])

    def test(self, testset: Any, verbose: bool = False) -> list[Any]:
        """Works through the pairs user by user, and returns them in the order given."""
        rows = list(testset)
        order = sorted(range(len(rows)), key=lambda at: str(rows[at][0]))
        found = dict(zip(order, super().test([rows[at] for at in order], verbose), strict=True))
        return [found[at] for at in range(len(rows))]
