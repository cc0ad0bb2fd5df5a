"""Logistic regression with a normal prior. Answering a request may import no training library."""

from typing import NamedTuple

import numpy as np
from scipy.special import expit

from cfgraph.base.arrays import Flags, Floats

_MOST_STEPS = 50
_LONGEST_STEP = 1.0  # in log odds; a full Newton step overshoots where hits are rare
_CONVERGED = 1e-5


class Trials(NamedTuple):
    design: Floats  # features × trials
    hits: Flags
    weights: Floats

    def slopes(self, coefficients: Floats) -> tuple[Floats, Floats]:
        """The log likelihood's gradient, and its curvature."""
        chances = expit(coefficients @ self.design)
        gradient = self.design @ (self.weights * (self.hits - chances))
        return gradient, (self.design * (self.weights * chances * (1 - chances))) @ self.design.T


def fit_logistic(trials: Trials, prior: Floats, precision: Floats) -> Floats:
    """The most probable coefficients, given the prior's mean and its matrix of precision."""
    coefficients = prior.astype(float)
    for _ in range(_MOST_STEPS):
        gradient, curvature = trials.slopes(coefficients)
        step = np.linalg.solve(curvature + precision, gradient - precision @ (coefficients - prior))
        longest = np.abs(step).max()
        coefficients += step / max(longest / _LONGEST_STEP, 1)
        if longest < _CONVERGED:
            break
    return coefficients
