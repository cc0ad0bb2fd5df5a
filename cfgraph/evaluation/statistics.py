"""Standard errors and confidence limits where each user contributes several observations."""

import numpy as np
from scipy.special import betaincinv

from cfgraph.base.arrays import Indices


def rate_limits(rate: float, size: float, tail: float) -> tuple[float, float]:
    """Clopper-Pearson limits, each missed with probability `tail`, for an effective sample size."""
    events, others = rate * size, (1 - rate) * size
    low = betaincinv(events, others + 1, tail) if events > 1e-9 else 0.0
    high = betaincinv(events + 1, others, 1 - tail) if others > 1e-9 else 1.0
    return float(low), float(high)


def _listed(lists: Indices) -> tuple[int, Indices]:
    """The number of items on any list, and for each list the number that are on no other."""
    counts = np.append(np.bincount(lists[lists >= 0]), 0)
    return int(np.count_nonzero(counts)), ((counts[lists] == 1) & (lists >= 0)).sum(axis=1)


def catalogue_coverage(lists: Indices, catalogue: int) -> tuple[float, float]:
    """The share of the catalogue that is on some list, with its jackknife standard error."""
    return coverage_difference(lists, lists[:, :0], catalogue)


def coverage_difference(lists: Indices, others: Indices, catalogue: int) -> tuple[float, float]:
    (count, own), (other_count, theirs) = _listed(lists), _listed(others)
    return (count - other_count) / catalogue, float(
        (own - theirs).var() * (len(own) - 1)
    ) ** 0.5 / catalogue
