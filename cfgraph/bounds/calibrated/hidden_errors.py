"""Predictions of hidden ratings beside the truth, and beside the errors that were expected.

They are kept as they are, not as quantiles, so that any coverage or δ can be asked for later.
"""

from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from typing import NamedTuple

import numpy as np

from cfgraph.base.arrays import Flags, Floats, Indices
from cfgraph.base.compiled import compiled
from cfgraph.bounds.formulas.losses import losses
from cfgraph.data.scale import Scale
from cfgraph.graph.item_graph import ItemGraph
from cfgraph.learners.predict.error_scale import ErrorShape
from cfgraph.learners.predict.user import UserPredictor

_BY_RATING = ("case", "prediction", "rating", "error_scale")
_SPARE = 8  # times as many typical items as are needed, since the user has rated some


class CaseErrors(NamedTuple):
    """One calibration case's part of `HiddenErrors`."""

    user: int
    length: int
    kind: int
    is_drawn: bool
    typical: float
    predictions: Floats
    ratings: Floats
    error_scales: Floats


@dataclass(frozen=True, kw_only=True, eq=False)
class HiddenErrors:
    user: Indices  # by case: the row in the ratings; users unknown to the model are below 0
    length: Indices  # of the histories that the case speaks for
    kind: Indices  # OWN, CUT or LATER
    is_drawn: Flags  # the user was drawn at random, and not to fill a band
    typical: Floats  # the root mean square error scale over typical items
    case: Indices  # by hidden rating, in the order that they came
    prediction: Floats
    rating: Floats
    error_scale: Floats

    @classmethod
    def collect(cls, cases: Sequence[CaseErrors]) -> "HiddenErrors":
        nothing = np.zeros(0)
        counts = np.array([len(case.ratings) for case in cases], int)
        return cls(
            user=np.array([case.user for case in cases], np.int32),
            length=np.array([case.length for case in cases], np.int32),
            kind=np.array([case.kind for case in cases], np.int8),
            is_drawn=np.array([case.is_drawn for case in cases], bool),
            typical=np.array([case.typical for case in cases], float),
            case=np.arange(len(cases), dtype=np.int32).repeat(counts),
            prediction=np.concatenate([nothing, *(case.predictions for case in cases)]),
            rating=np.concatenate([nothing, *(case.ratings for case in cases)]),
            error_scale=np.concatenate([nothing, *(case.error_scales for case in cases)]),
        )

    def for_users(self, new_rows: Indices) -> "HiddenErrors":
        """After an update that renumbers the users. Those who were forgotten go."""
        user, stays = renumbered(self.user, new_rows)
        kept = stays[self.case]
        moved = replace(self, user=user)
        parts = {
            each.name: getattr(moved, each.name)[kept if each.name in _BY_RATING else stays]
            for each in fields(self)
        }
        return HiddenErrors(**parts | {"case": (np.cumsum(stays) - 1)[parts["case"]]})

    @property
    def hidden(self) -> Indices:
        """The number of hidden ratings in each case."""
        return np.bincount(self.case, minlength=len(self.user))

    def mean_losses(self, metric: str, scale: Scale, counts: Indices) -> Floats:
        """Each case's mean loss over its first so many hidden ratings, or all it has."""
        place = np.arange(len(self.case)) - np.searchsorted(self.case, self.case)
        counted = losses(metric, self.prediction, self.rating, scale) * (place < counts[self.case])
        totals = np.bincount(self.case, counted, len(self.user))
        return totals / np.maximum(np.minimum(counts, self.hidden), 1)

    def user_scores(self, metric: str, scale: Scale, counts: Indices) -> Floats:
        """Each case's error over the error that was expected of it."""
        means = self.mean_losses(metric, scale, counts)
        if metric == "error_rate":
            return means
        return (np.sqrt(means) if metric == "rmse" else means) / self.typical

    def rating_scores(self, scale: Scale, lean: float) -> Floats:
        """The smallest factor at which `intervals` would hold each rating."""
        error = self.rating - self.prediction
        toward = _leaning(self.prediction, float(scale.low), float(scale.high), lean)
        return np.abs(error) / (self.error_scale * (1 + np.sign(error) * toward))


def renumbered(rows: Indices, new_rows: Indices) -> tuple[Indices, Flags]:
    """The new rows, and which of the users are still there."""
    known = rows >= 0
    rows = np.where(known, new_rows[np.maximum(rows, 0)], rows)
    return rows, ~known | (rows >= 0)


def intervals(
    predictions: Floats, reach: Floats, scale: Scale, lean: float
) -> tuple[Floats, Floats]:
    return _intervals(predictions, reach, float(scale.low), float(scale.high), lean)


@compiled
def _intervals(
    predictions: Floats, reach: Floats, low: float, high: float, lean: float
) -> tuple[Floats, Floats]:
    toward = _leaning(predictions, low, high, lean)
    lower = np.empty(len(predictions))
    upper = np.empty(len(predictions))
    for at in range(len(predictions)):
        # Widened by a rounding error, so that a rating exactly on the edge stays inside.
        wide = reach[at] * (1 + 1e-12)
        lower[at] = min(max(predictions[at] - wide * (1 - toward[at]), low), high)
        upper[at] = min(max(predictions[at] + wide * (1 + toward[at]), low), high)
    return lower, upper


@compiled
def _leaning(predictions: Floats, low: float, high: float, lean: float) -> Floats:
    """Ratings bunch toward the nearer end of the scale."""
    return lean * (2 * (predictions - low) / (high - low or 1.0) - 1)


def _typical_items(graph: ItemGraph, count: int) -> Indices:
    """Items drawn as often as they are rated. Every leading part spreads evenly over popularity."""
    support = graph.moments.support
    order = np.argsort(support, kind="stable")
    steps = (0.5 + np.arange(count) * (5**0.5 - 1) / 2) % 1 * support.sum()
    return order[np.searchsorted(np.cumsum(support[order]), steps)].astype(np.int32)


def unrated_typical(graph: ItemGraph, own: Indices, count: int) -> Indices:
    """A rated item is predicted almost without error, and will not be rated again."""
    items, rated = graph.derived(_typical_items, graph, _SPARE * count), np.zeros(graph.size, bool)
    rated[own] = True
    found = items[~rated[items]]
    if not len(found):
        found = items if rated.all() else np.flatnonzero(~rated).astype(np.int32)
    return found[:count]


def with_typical(
    user: UserPredictor, items: Indices, predictions: Floats, shape: ErrorShape, count: int
) -> tuple[Floats, float]:
    """The items' error scales, and the root mean square of those of `count` typical items."""
    sample = unrated_typical(user.trained.graph, user.history.items, count)
    prior = user.trained.graph.moments.prior(sample)
    scales = user.error_scale(
        np.concatenate([items, sample]), np.concatenate([predictions, prior]), shape
    )
    typical = scales[len(items) :]
    user.task.scratch[with_typical] = float(typical @ typical / len(typical)) ** 0.5
    return scales[: len(items)], user.task.scratch[with_typical]


def typical_error(user: UserPredictor, shape: ErrorShape, count: int) -> float:
    known = user.task.scratch.get(with_typical)
    return known or with_typical(user, user.task.rated[:0], np.zeros(0), shape, count)[1]
