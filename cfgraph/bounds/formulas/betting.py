"""Bounds on the mean of independent values in [0, 1], by betting against it."""

import math

import numpy as np

from cfgraph.base.arrays import Floats

_HALVINGS = 30  # of a search interval, which leaves nine digits
# Shares of the wealth. Each is about twice the last, so one is near the best for any true mean.
_STAKES = np.array([0.02, 0.05, 0.1, 0.2, 0.4, 0.7, 0.95])[:, None]


def mean_is_below(values: Floats, limit: float, delta: float) -> bool:
    """Rejects "the mean is at least `limit`", wrongly with probability at most δ.

    Under that hypothesis Π (1 - c + c (1 - x)/(1 - limit)) has an expectation of at most 1 for
    each stake c, and so has the average over a fixed set of stakes. Markov's inequality follows.
    """
    return log_evidence_above(1 - values, 1 - limit) >= math.log(1 / delta)


def log_evidence_above(values: Floats, limit: float) -> float:
    """ln of a number whose expectation is at most 1 if the mean is at most `limit`."""
    wealth = np.log(1 - _STAKES + _STAKES * values / limit).sum(axis=1)
    return float(np.logaddexp.reduce(wealth) - math.log(len(_STAKES)))


def mean_upper_bound(values: Floats, delta: float) -> float:
    low = 0.0
    high = 1.0
    for _ in range(_HALVINGS):
        middle = (low + high) / 2
        if mean_is_below(values, middle, delta):
            high = middle
        else:
            low = middle
    return high


def mean_lower_bound(values: Floats, delta: float) -> float:
    return 1 - mean_upper_bound(1 - values, delta)
