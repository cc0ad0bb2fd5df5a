"""Split-conformal quantiles."""

import math

import numpy as np

from cfgraph.base.arrays import Floats, Indices


def conformal_quantile(scores: Floats, level: float, groups: Indices | None = None) -> float:
    """A value that a further exchangeable score stays within, with probability `level`.

    Of k scores it is the one of rank ⌈(k + 1) level⌉, and infinite where k is too small. One
    user's ratings are not exchangeable with another's, so with `groups` each of the k users has
    a weight of one, shared among their scores (hierarchical conformal prediction).
    """
    groups = np.arange(len(scores)) if groups is None else groups
    sizes = np.bincount(groups)
    order = np.argsort(scores, kind="stable")
    reached = np.cumsum(1 / sizes[groups[order]])
    at = np.searchsorted(reached, (np.count_nonzero(sizes) + 1) * level - 1e-9)
    return float(scores[order[at]]) if at < len(scores) else math.inf
