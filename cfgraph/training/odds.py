"""Straightening the chances of first purchases on users whom the trees have not seen.

The trees alone can give the top of a list of new items chances that are too low. A line through
the log odds repairs that (Platt, 1999), and keeps the order among new items.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.special import expit

from cfgraph.base.arrays import Flags, Floats
from cfgraph.ranking.trees import Trees
from cfgraph.training.rehearsing import Served

_DOUBT = 0.15  # the prior's standard deviation around "no change", for the level and the slope
_STEPS = 8


class Line(NamedTuple):
    slope: float = 1.0
    offset: float = 0.0


def line_for_new_items(served: Sequence[Served], trees: Trees) -> Line:
    odds, hits = [np.zeros(0)], [np.zeros(0, bool)]
    for each in served:
        if each.features is not None:
            counts = ~each.candidates.is_own & (each.basket[each.candidates.users] == 0)
            odds.append(trees.log_odds(each.features)[counts])
            hits.append(each.hits[counts])
    return fitted_line(np.concatenate(odds), np.concatenate(hits))


def fitted_line(log_odds: Floats, hits: Flags) -> Line:
    """Logistic regression by Newton's method. Few hits leave the log odds as they are."""
    if not hits.any():
        return Line()
    centre = float(log_odds[hits].mean())
    design, change = np.array([np.ones(len(hits)), log_odds - centre]), np.zeros(2)
    for _ in range(_STEPS):
        chances = expit(log_odds + change @ design)
        gradient = design @ (hits - chances) - change / _DOUBT**2
        curvature = (design * chances * (1 - chances)) @ design.T + np.eye(2) / _DOUBT**2
        change += np.clip(np.linalg.solve(curvature, gradient), -0.25, 0.25)
    steeper = float(np.clip(change[1], -0.5, 0.5))
    return Line(1 + steeper, float(change[0]) - steeper * centre)
