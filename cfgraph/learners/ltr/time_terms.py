"""Ratings that one user gave at about the same time share a mood: Σ w . exp(-|t - t′| / τ)."""

from typing import Any

import numpy as np

from cfgraph.plugin import Floats, Indices, Task, compiled

SPANS = {"minute": 1 / 1440, "hour": 1 / 24, "month": 30.0}  # τ in days; each w is a setting
_DAYS = np.array(list(SPANS.values()))
_NEGLIGIBLE = 1e-13  # smaller terms are dropped, before they become slow subnormal numbers
_LONGEST = 3000  # ratings; a longer history does without, since the terms need a dense solve


def weights_of(settings: Any) -> Floats:
    return np.array([getattr(settings, name) for name in SPANS])


def apply_to(task: Task) -> bool:
    return task.times is not None and 0 < len(task.times) <= _LONGEST


def among_rated(weights: Floats, task: Task) -> Floats:
    assert task.times is not None
    return _among(task.times, task.times.argsort(), weights, _DAYS)


def to_targets(weights: Floats, task: Task) -> Floats:
    """targets × rated, or one row for all: a target without a time is rated now, in a new visit."""
    assert task.times is not None
    if task.target_times is not None:
        return _block(task.target_times, task.times, weights, _DAYS)
    ages = np.zeros(len(task.times)) if task.ages is None else task.ages
    return weights[-1] * np.exp(ages / -_DAYS[-1])[None]


@compiled
def _among(times: Floats, order: Indices, weights: Floats, spans: Floats) -> Floats:
    """From one rating to the next in time, every earlier one's term fades by the same factor."""
    size = len(times)
    block = np.zeros((size, size))
    terms = np.empty(size)
    for term in range(len(spans)):
        for is_forward in (True, False):
            terms[:] = 0
            previous = 0.0
            for step in range(size if weights[term] > 0 else 0):
                at = order[step if is_forward else size - 1 - step]
                fading = np.exp(-abs(times[at] - previous) / spans[term])
                fading = fading if fading > _NEGLIGIBLE else 0.0
                line = block[at]
                for column in range(size):
                    value = terms[column] * fading
                    value = value if value > _NEGLIGIBLE else 0.0
                    terms[column] = value
                    line[column] += value
                terms[at] = weights[term]
                previous = times[at]
        for at in range(size):
            block[at, at] += weights[term]
    return block


@compiled
def _block(rows: Floats, columns: Floats, weights: Floats, spans: Floats) -> Floats:
    block = np.zeros((len(rows), len(columns)))
    for row in range(len(rows)):
        for column in range(len(columns)):
            gap = abs(rows[row] - columns[column])
            for term in range(len(spans)):
                if gap < 30 * spans[term] and weights[term] > 0:
                    block[row, column] += weights[term] * np.exp(-gap / spans[term])
    return block
