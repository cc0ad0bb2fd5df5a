"""A trial of a model that is fitted already."""

from dataclasses import dataclass

import numpy as np

from cfgraph.base.arrays import Indices
from cfgraph.data.ratings import Ratings
from cfgraph.evaluation.setup import Trial
from cfgraph.model.engine import Engine
from cfgraph.ranking.backtest.splits import continued


@dataclass(frozen=True, eq=False)
class SavedTrial(Trial):
    """The model's ids keep their indices, and those that only the test rows have follow them."""

    @classmethod
    def of(cls, engine: Engine, test: Ratings) -> "SavedTrial":
        return cls(continued(engine.model.ratings, test), [engine.model.config], fitted=[engine])

    @property
    def unknown_items(self) -> Indices:
        return np.zeros(0, np.int32)  # they lie beyond the model's, and so cannot be listed
