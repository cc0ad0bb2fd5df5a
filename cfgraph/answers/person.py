"""One user of a model of ratings, ready to be predicted."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from cfgraph.answers.request import Request
from cfgraph.base.arrays import Floats, Indices
from cfgraph.guarantees.calibration import intervals
from cfgraph.guarantees.certify import Question
from cfgraph.guarantees.episodes import with_typical
from cfgraph.plugin import Task
from cfgraph.serving.audience import Histories
from cfgraph.training.model import Model


@dataclass(frozen=True, eq=False)
class Person:
    model: Model
    request: Request
    task: Task
    candidates: Indices | None

    def predict(self, items: Indices) -> Floats:
        return self.model.fitted.predict(self.task, items)

    def spread(self, items: Indices, predictions: Floats, for_bound: bool = False) -> Floats:
        """`for_bound` prepares the user's calibrated bound in the same pass."""
        if self.model.calibration is None or not len(items):
            return np.ones(len(items))
        if for_bound:
            return with_typical(self.model.fitted, self.task, items, predictions)[0]
        return self.model.fitted.spread(self.task, items, predictions)

    def interval(
        self, items: Indices, predictions: Floats, for_bound: bool = False
    ) -> tuple[Floats, Floats]:
        model, m, spread = (
            self.model,
            len(self.task.rated),
            self.spread(items, predictions, for_bound),
        )
        coverage, scale = self.request.coverage, model.ratings.scale
        return intervals(model.calibration, m, coverage, predictions, spread, scale)

    def estimate(self, items: Indices) -> tuple[Floats, Floats, Floats]:
        predictions = self.predict(items)
        return predictions, *self.interval(items, predictions)

    @property
    def question(self) -> Question:
        return Question.of(self.task, self.candidates, self.request.delta)


def people(model: Model, request: Request, span: slice, histories: Histories) -> Iterator[Person]:
    audience, fitted = request.audience, model.fitted
    for at, (row, key) in enumerate(zip(audience.rows[span], audience.keys[span], strict=True)):
        items, ratings = histories.rated(at)
        candidates = request.stock.candidates(key)
        task = fitted.task(fitted.view(model.own(row)), items, ratings, candidates)
        yield Person(model, request, task, candidates)
