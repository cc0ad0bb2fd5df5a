"""What the bounds that bet against refits share: the stake, and the step to the served error.

A refit is the learner fitted on a part of the user's ratings. These bounds first limit the refits'
mean loss on the unrated items U, and then carry that limit over to the served predictions.
"""

import math
from typing import NamedTuple

import numpy as np

from cfgraph.base.arrays import Floats
from cfgraph.bounds.formulas.losses import losses, to_metric
from cfgraph.data.scale import Scale

# The usual standard deviation of one loss, as a share of its range. A wrong guess only loosens a
# bound: any stake below 1 is valid if it does not depend on the losses that it is placed on.
_USUAL_SPREAD = {"mae": 0.15, "rmse": 0.08, "error_rate": 0.45}
_LARGEST_STAKE = 0.99  # at 1, a single worst loss would lose everything


def stake(metric: str, bets: int, delta: float) -> float:
    """The share of its wealth that each of M bets risks: 1 - exp(-√(2 ln(1/δ) / M) / σ)."""
    boldness = math.sqrt(2 * math.log(1 / delta) / bets) / _USUAL_SPREAD[metric]
    return min(_LARGEST_STAKE, -math.expm1(-boldness))


class Gap(NamedTuple):
    """How the served predictions h lie to some refits on U, in units of the loss."""

    scatter: float  # for RMSE, the refits' mean squared distance from their mean h̄; else 0
    distance: float  # the mean loss of h against h̄; for likes, against each refit


def gap_between(metric: str, served: Floats, refits: Floats, weights: Floats, scale: Scale) -> Gap:
    """`refits` has a row for each refit and a column for each item of U. `weights` sum to 1."""
    if metric == "error_rate":
        disagreement = (scale.likes(refits) != scale.likes(served)).mean(axis=1)
        return Gap(0.0, float(weights @ disagreement))
    average = weights @ refits
    distance = float(losses(metric, served, average, scale).mean())
    if metric == "mae":
        return Gap(0.0, distance)
    deviations = refits - average
    scatter = weights @ np.einsum("ij,ij->i", deviations, deviations) / len(served)
    return Gap(float(scatter), distance)


def served_error(metric: str, limit: float, gap: Gap) -> float:
    """The error of any predictions h on U, given a limit E on the refits' weighted mean loss there.

        MAE ≤ E + mean|h - h̄|                 by convexity and the triangle inequality
        RMSE ≤ √(E - V) + rms(h - h̄)          as E = MSE(h̄) + V exactly, and by Minkowski
        error rate ≤ E + mean disagreement

    It needs no premise. It also holds where E and the gap are means over several users.
    """
    return to_metric(metric, limit - gap.scatter) + to_metric(metric, gap.distance)
