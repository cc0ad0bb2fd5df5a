"""Logistic regression with a Gaussian prior. Answering a request may import no training library."""

import numpy as np
from scipy.special import expit

from cfgraph.base.arrays import Flags, Floats

_MOST_STEPS = 50
_LONGEST_STEP = 1.0  # in log odds; a full Newton step overshoots where hits are rare


def logistic_regression(design: Floats, hits: Flags, prior: Floats, doubts: Floats) -> Floats:
    """The most probable weights, given each one's prior mean and standard deviation."""
    weights = prior.astype(float)
    for _ in range(_MOST_STEPS):
        chances = expit(design @ weights)
        gradient = (hits - chances) @ design - (weights - prior) / doubts**2
        curvature = (design.T * (chances * (1 - chances))) @ design + np.diag(doubts**-2.0)
        step = np.linalg.solve(curvature, gradient)
        longest = np.abs(step).max()
        weights += step / max(longest / _LONGEST_STEP, 1)
        if longest < 1e-9:
            break
    return weights
