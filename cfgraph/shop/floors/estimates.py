"""Estimates of how many lists will hold a hit. Unlike a floor, an estimate is no promise."""

import math
from typing import NamedTuple

from cfgraph.base.arrays import Floats

RANGE = (0.05, 0.95)  # of an estimate
_NORMAL_95 = 1.645


class Estimates(NamedTuple):
    """For each list, the chance that it holds a hit and the ends of that chance's range."""

    chance: Floats
    lower: Floats
    upper: Floats

    def count_lists(self) -> tuple[float, float, float]:
        """The expected number of lists with a hit, and the ends of its 90% range.

        The range adds binomial noise, in quadrature, to the uncertainty of the rates.
        """
        middle = float(self.chance.sum())
        luck = _NORMAL_95 * float(self.chance @ (1 - self.chance)) ** 0.5
        lower = middle - math.hypot(middle - self.lower.sum(), luck)
        upper = middle + math.hypot(self.upper.sum() - middle, luck)
        return middle, max(lower, 0.0), min(upper, len(self.chance))
