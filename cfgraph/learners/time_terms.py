"""Ratings that one user gave at about the same time share a mood: Σ w · exp(-|t - t′| / τ)."""

from typing import Any

import numpy as np

from cfgraph.plugin import Floats, Task, compiled

SPANS = {"minute": 1 / 1440, "hour": 1 / 24, "month": 30.0}  # τ in days; each w is a setting
_DAYS = np.array(list(SPANS.values()))
_LONGEST = 3000  # ratings; a longer history does without, since the terms need a dense solve


def time_weights(settings: Any) -> Floats:
    return np.array([getattr(settings, name) for name in SPANS])


def are_used(settings: Any, task: Task) -> bool:
    is_wanted = settings.minute or settings.hour or settings.month
    return bool(is_wanted) and task.times is not None and 0 < len(task.times) <= _LONGEST


def among_rated(weights: Floats, task: Task) -> Floats:
    return _block(task.times, task.times, weights, _DAYS, True)


def to_targets(weights: Floats, task: Task) -> Floats:
    """targets × rated, or one row for all: a target without a time is rated now, in a new visit."""
    assert task.times is not None
    if task.target_times is not None:
        return _block(task.target_times, task.times, weights, _DAYS, False)
    ages = np.zeros(len(task.times)) if task.ages is None else task.ages
    return weights[-1] * np.exp(ages / -_DAYS[-1])[None]


@compiled
def _block(
    rows: Floats, columns: Floats, weights: Floats, spans: Floats, symmetric: bool
) -> Floats:
    block = np.empty((len(rows), len(columns)))
    for row in range(len(rows)):
        for column in range(row + 1 if symmetric else len(columns)):
            gap, total = abs(rows[row] - columns[column]), 0.0
            for term in range(len(spans)):
                if gap < 30 * spans[term] and weights[term] > 0:
                    total += weights[term] * np.exp(-gap / spans[term])
            block[row, column] = total
            if symmetric:
                block[column, row] = total
    return block
