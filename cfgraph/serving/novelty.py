"""What the core adds to any learner: items that nobody else rated, and how hard an item is."""

import numpy as np

from cfgraph.base.arrays import Array, Floats, Indices
from cfgraph.base.compiled import compiled
from cfgraph.graph.moments import Moments


def novel_parts(moments: Moments, items: Indices, ratings: Floats) -> Floats:
    """Each rating's part in the prediction for an item outside the catalogue, beyond the mean.

    Such an item is most like the rare ones, so they count most.
    """
    weights = (1 + moments.support[items]) ** -0.5
    return weights * (ratings - moments.prior(items)) / (weights.sum() + 0.5)


def plain_variance(moments: Moments, residuals: Floats) -> float:
    """For a learner without one: the user's scatter, shrunken, and wider for a short history."""
    m = len(residuals)
    scatter = residuals @ residuals - residuals.sum() ** 2 / max(m, 1)
    return float((scatter + 4 * moments.spread**2) / (m + 6) * (1 + 1 / (1 + m)))


def spread_of(moments: Moments, items: Indices, predictions: Floats, variance: Floats) -> Floats:
    """The learner's standard deviation, times each item's difficulty. An unknown item is -1.

    Errors are larger for rare items, for items that divide their raters, and in the middle of the
    scale. The shape only affects how tight intervals are; calibration makes them valid.
    """
    scale, spread = moments.scale, np.array(variance, float)
    items, predictions = np.asarray(items, np.int32), np.ascontiguousarray(predictions)
    _spread(
        moments.sums, moments.spread**2, items, predictions, scale.low, scale.width or 1.0, spread
    )
    return spread


@compiled
def _spread(
    sums: Array, overall: float, items: Array, predictions: Array, low: float, width: float,
    result: Array,
) -> None:  # fmt: skip
    for at in range(len(items)):
        count = scatter = 0.0
        if items[at] >= 0:
            count = sums[0, items[at]]
            scatter = max(sums[2, items[at]] - sums[1, items[at]] ** 2 / (count + 5), 0.0)
        divisive = (scatter / (0.75 * overall) + 10) / (count + 10)
        place = (predictions[at] - low) / width
        difficulty = (
            np.sqrt(divisive) * np.exp(1.3 / np.sqrt(1 + count)) * (4 * place * (1 - place) + 0.3)
        )
        result[at] = np.sqrt(max(result[at], 1e-6 * overall) * difficulty)
