"""cfgraph as an algorithm of the Surprise library."""

from collections.abc import Iterable
from typing import Self

import numpy as np
import pandas as pd
from surprise import AlgoBase, Prediction, Trainset

from cfgraph.base.arrays import Floats
from cfgraph.data.formats.options import ReadOptions
from cfgraph.integrations.training import train_for_host
from cfgraph.learners.registry import DEFAULT_GRAPH, default_learner, registry
from cfgraph.model.fit.declared import FitOptions, GraphChoice
from cfgraph.model.fit.fit import FitInputs
from cfgraph.model.fit.job import Purpose
from cfgraph.plugin import GraphBuilder, Learner

__all__ = ["GraphAlgorithm"]

_PREDICTIONS = Purpose(lists=False, intervals=False)
_CACHED_CELLS = 20_000_000


class GraphAlgorithm(AlgoBase):
    """Predicts ratings, wherever Surprise takes an algorithm.

    Args:
        learner: The learner's name or class. "auto" is the default for ratings.
        graph: How the item graph is built: a name or a class.
        select: How settings are chosen, as in `cfgraph.Recommender`.
        seed: Seeds every random choice.
        **settings: The learner's settings, such as `ridge=0.5`, as `GridSearchCV` passes them.
    """

    def __init__(
        self,
        *,
        learner: str | type[Learner] = "auto",
        graph: GraphChoice = DEFAULT_GRAPH,
        select: str = "auto",
        seed: int = 0,
        **settings: object,
    ) -> None:
        super().__init__()
        # Classes, not names: another process has not seen what was registered in this one.
        self.learner = (
            default_learner("ratings") if learner == "auto" else registry.find(Learner, learner)
        )
        self.graph = registry.find(GraphBuilder, graph)
        self.select, self.seed, self.settings = select, seed, settings

    def fit(self, trainset: Trainset) -> Self:
        super().fit(trainset)
        options = FitOptions(
            learner=self.learner,
            graph=self.graph,
            settings=self.settings,
            select=self.select,
            seed=self.seed,
        )
        frame = pd.DataFrame(trainset.all_ratings(), columns=["user", "item", "rating"])
        reading = ReadOptions(feedback="ratings", scale=_scale_of(trainset, frame["rating"]))
        # Inner ids count from 0 without gaps, so they are also the model's indices.
        self._engine = train_for_host(FitInputs(frame, reading), options, _PREDICTIONS)
        self._completed: dict[int, Floats] = {}
        return self

    def estimate(self, u: int | str, i: int | str) -> float:
        """An unknown user gets the item's prior, and an unknown item the user's own mean."""
        row, size = (-1 if isinstance(u, str) else int(u)), self._engine.model.graph.size
        completed = self._completed.get(row)
        if completed is None:
            user = self._engine.model.users.batch(np.array([row]))
            completed = self._engine.ratings(user, np.append(np.arange(size), -1))
            if len(self._completed) * size > _CACHED_CELLS:
                self._completed = {}
            self._completed[row] = completed
        return float(completed[-1 if isinstance(i, str) else i])

    def test(
        self, testset: Iterable[tuple[object, object, float]], verbose: bool = False
    ) -> list[Prediction]:
        """Works through the pairs user by user, and returns them in the order given."""
        rows = list(testset)
        order = sorted(range(len(rows)), key=lambda at: str(rows[at][0]))
        found = dict(zip(order, super().test([rows[at] for at in order], verbose), strict=True))
        return [found[at] for at in range(len(rows))]


def _scale_of(trainset: Trainset, ratings: pd.Series) -> tuple[float, float] | None:
    """The reader's `rating_scale`, widened to any ratings off it, which Surprise keeps."""
    low = float(min(*trainset.rating_scale, ratings.min()))
    high = float(max(*trainset.rating_scale, ratings.max()))
    return (low, high) if low < high else None
