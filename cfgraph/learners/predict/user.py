"""One user's predicted ratings."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from itertools import groupby, islice
from operator import attrgetter

import numpy as np

from cfgraph.base.arrays import Array, Flags, Floats, Indices
from cfgraph.base.checkpoints import checkpoint
from cfgraph.data.histories import Histories, History
from cfgraph.data.users import UserBatch
from cfgraph.graph.kernel.backend import LeftOut
from cfgraph.graph.moments import Moments
from cfgraph.graph.view import GraphView
from cfgraph.learners.predict.correction import Correction, Shift, traits_of
from cfgraph.learners.predict.error_scale import ErrorShape, error_scale, plain_variance
from cfgraph.learners.predict.trained import TrainedLearner
from cfgraph.plugin import Task

_AT_ONCE = 8
COLD_PRIOR = 0.5  # the weight of the global mean, where a rating of the rarest item has 1


@dataclass(frozen=True, eq=False)
class UserPredictor:
    """In its methods an unknown item is -1, and `times` say when each item would be rated."""

    trained: TrainedLearner
    task: Task
    history: History  # also the ratings of items outside the catalogue, which the task lacks
    candidates: Indices | None = None
    shift: Shift | None = None  # corrects for selection

    @classmethod
    def of(
        cls,
        trained: TrainedLearner,
        view: GraphView,
        history: History,
        candidates: Indices | None = None,
    ) -> "UserPredictor":
        """Ratings of items outside the catalogue are no draw from it, so the learner gets none."""
        known = view._in_catalogue
        is_inside = known[history.items]
        universe = None
        inside = history if is_inside.all() else history.take(is_inside)
        if candidates is not None:
            universe = np.union1d(candidates[known[candidates]], inside.items)
        return cls(trained, trained.task(view, inside, universe), history, candidates)

    @property
    def length(self) -> int:
        """The number of ratings that the learner is given."""
        return len(self.task.rated)

    def keeping(self, which: Array) -> "UserPredictor":
        """With only some of the task's ratings."""
        task = self.task.keeping(which)
        return replace(self, task=task, history=History(task.rated, task.ratings))

    def is_cold(self, items: Indices) -> Flags:
        """Which of the items are outside the catalogue."""
        return (items < 0) | ~self.task.graph._in_catalogue[items]

    def predict(self, items: Indices, times: Indices | None = None) -> Floats:
        predictions = self.predict_uncorrected(items, times)
        if self.shift is None:
            return predictions
        shifts = self.shift.at(traits_of(self.task, items, predictions))
        return self.task.graph.scale.clip(predictions + shifts)

    def predict_uncorrected(self, items: Indices, times: Indices | None = None) -> Floats:
        if not len(items):
            return np.zeros(0)
        moments = self.task.graph._moments
        cold = self.is_cold(items)
        if np.count_nonzero(cold):
            own_mean = moments.mean + cold_start_parts(moments, self.history).sum()
            predictions = np.full(len(items), moments.scale.clip(np.array(own_mean)))
            when = None if times is None else times[~cold]
            predictions[~cold] = self.predict_uncorrected(items[~cold], when)
            return predictions
        about = self.task.about(items, self.trained.days(times))
        residuals = self.trained.ask("complete", about, (len(items),))
        return moments.scale.clip(moments.prior(items) + residuals + self.choice_shift(items))

    def choice_shift(self, items: Indices) -> Floats | float:
        term = self.trained.choice
        return 0.0 if term is None else term.shift(self.task.rated, items)

    def error_scale(
        self, items: Indices, predictions: Floats, shape: ErrorShape, times: Indices | None = None
    ) -> Floats:
        trained = self.trained
        moments = self.task.graph._moments
        stand_ins = np.where(items < 0, trained.rarest, items)
        about = self.task.about(stand_ins, trained.days(times))
        variance = trained.ask("variance", about, (len(items),))
        if variance is None:
            variance = np.full(len(items), plain_variance(moments, self.task.residuals, shape))
        return error_scale(moments, items, predictions, variance, shape)


@dataclass(frozen=True, eq=False)
class Predictors:
    """Makes each user's predictor, on a view of the graph that leaves their own ratings out."""

    trained: TrainedLearner
    in_graph: Histories  # what the graph holds of each user
    correction: Correction | None = None

    def of(self, row: int, history: History, candidates: Indices | None = None) -> UserPredictor:
        checkpoint()
        view = self.trained.view(left_out(self.in_graph, row))
        user = UserPredictor.of(self.trained, view, history.rated(), candidates)
        if self.correction is None:
            return user
        return replace(user, shift=self.correction.for_user(row, len(user.history.items)))

    def each(
        self, users: UserBatch, candidates: Callable[[str], Indices | None] = lambda key: None
    ) -> Iterator[UserPredictor]:
        """A few at a time, because each holds arrays as long as the catalogue."""
        rows = users.rows.tolist()
        return solved_together(
            self.of(rows[at], users.histories.history(at), candidates(key))
            for at, key in enumerate(users.keys)
        )


def solved_together(users: Iterable[UserPredictor]) -> Iterator[UserPredictor]:
    """The same users, after a learner has done what it can do for several of them at once."""
    for trained, run in groupby(users, attrgetter("trained")):
        if not trained.offers("solve_together"):
            yield from run
            continue
        while some := list(islice(run, _AT_ONCE)):
            with trained.learner.blamed("running solve_together()"):
                trained.learner.solve_together([user.task for user in some], trained.state)
            yield from some


def left_out(histories: Histories, row: int) -> LeftOut | None:
    """A user's ratings as a graph of these histories holds them, or None if it holds none."""
    if row < 0 or histories.indptr[row] == histories.indptr[row + 1]:
        return None
    return LeftOut(row, *histories.history(row)[:2])


def cold_start_parts(moments: Moments, history: History) -> Floats:
    """Each rating's part in the prediction for an item that no other user rated.

    No learner can predict it. It is the global mean plus these, and most like the rare items.
    """
    weights = (1 + moments.support[history.items]) ** -0.5
    return weights * (history.values - moments.prior(history.items)) / (weights.sum() + COLD_PRIOR)
