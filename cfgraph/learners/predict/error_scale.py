"""The expected size of a prediction's error, up to a factor that calibration finds.

It is the learner's standard deviation times the item's difficulty. Its shape only decides how
tight intervals are: calibration makes them valid.
"""

from typing import NamedTuple

import numpy as np

from cfgraph.base.arrays import Array, Floats, Indices
from cfgraph.base.compiled import compiled
from cfgraph.graph.moments import Moments


class ErrorShape(NamedTuple):
    """A calibration is true of one shape only, so it is saved with these."""

    rarity: float = 1.3  # errors are larger for items with few raters,
    usual_scatter: float = 0.75  # and for those that divide their raters more than is usual,
    scatter_prior: float = 10.0  # which takes this many raters to show,
    mean_prior: float = 5.0  # about a mean that is shrunken by this many;
    at_the_ends: float = 0.3  # and they are smaller toward the ends of the scale.
    # For a learner without a variance: ratings' worth of belief that a user scatters as all do.
    user_prior: float = 4.0


def plain_variance(moments: Moments, residuals: Floats, shape: ErrorShape) -> float:
    """For a learner without one: the user's scatter, shrunken, and wider for a short history."""
    m = len(residuals)
    scatter = residuals @ residuals - residuals.sum() ** 2 / max(m, 1)
    shrunken = (scatter + shape.user_prior * moments.std**2) / (m + shape.user_prior + 2)
    return float(shrunken * (1 + 1 / (1 + m)))


def error_scale(
    moments: Moments, items: Indices, predictions: Floats, variance: Floats, shape: ErrorShape
) -> Floats:
    """An unknown item is -1."""
    ratings = moments.std**2, float(moments.scale.low), float(moments.scale.width or 1)
    items = np.asarray(items, np.int32)
    return _error_scale(moments.sums, items, predictions, variance, ratings + shape[:5])


@compiled
def _error_scale(
    sums: Array, items: Array, predictions: Array, variance: Array, numbers: tuple[float, ...]
) -> Array:
    overall, low, width, rarity, usual_scatter, scatter_prior, mean_prior, at_the_ends = numbers
    scales = np.empty(len(items))
    for at in range(len(items)):
        count = scatter = 0.0
        if items[at] >= 0:
            count = sums[0, items[at]]
            scatter = max(sums[2, items[at]] - sums[1, items[at]] ** 2 / (count + mean_prior), 0.0)
        divisive = (scatter / (usual_scatter * overall) + scatter_prior) / (count + scatter_prior)
        difficulty = np.sqrt(divisive) * np.exp(rarity / np.sqrt(1 + count))
        place = (predictions[at] - low) / width
        difficulty *= 4 * place * (1 - place) + at_the_ends
        scales[at] = np.sqrt(max(variance[at], 1e-6 * overall) * difficulty)
    return scales
