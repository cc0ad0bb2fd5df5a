"""Correcting predictions for selection: people rate what they like, so unrated items run high.

The correction is linear in a few traits of the pair, and answers to random questions decide it.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from cfgraph.base.arrays import Flags, Floats, Indices
from cfgraph.plugin import Task

_USER_SHRINKAGE = 3.0  # ratings that pull a user's mean residual toward 0
_ITEM_SHRINKAGE = 5.0
TRAITS = 6


class AnsweredPairs(NamedTuple):
    """The model's ratings that were answers, in the order of its ratings."""

    user: Indices
    item: Indices
    is_top: Flags  # drawn from the user's best items, and not from all
    raw_errors: Floats  # answer minus the uncorrected prediction, made without the user's answers
    errors: Floats  # the same with a correction that was fitted without them


class Shift(NamedTuple):
    """A linear function of the traits, each kept within the range that unrated pairs have."""

    intercept: float
    slopes: Floats
    low: Floats
    high: Floats

    def at(self, traits: Floats) -> Floats:
        return self.intercept + np.clip(traits, self.low, self.high) @ self.slopes


@dataclass(frozen=True, eq=False)
class Correction:
    shift: Shift
    size: float  # the mean shift of an unrated pair
    answers: AnsweredPairs

    def for_user(self, row: int, ratings: int) -> Shift:
        """A user's own answers are free of selection, so only the rest of their history counts."""
        first, last = np.searchsorted(self.answers.user, [row, row + 1])
        chosen = max(1 - (last - first) / max(ratings, 1), 0.0)
        shift = self.shift
        return shift._replace(intercept=chosen * shift.intercept, slopes=chosen * shift.slopes)


def traits_of(task: Task, items: Indices, predictions: Floats) -> Floats:
    """items × `TRAITS`, for uncorrected predictions. An unknown item is -1."""
    residuals = task.residuals
    sums = task.graph._moments.sums[:, items] * (items >= 0)
    columns = (
        predictions,
        residuals.sum() / (len(residuals) + _USER_SHRINKAGE),
        sums[1] / (sums[0] + _ITEM_SHRINKAGE),
        residuals.std() if len(residuals) else 0.0,
        np.log1p(len(residuals)),
        np.log1p(sums[0]),
    )
    return np.column_stack(np.broadcast_arrays(*columns))
