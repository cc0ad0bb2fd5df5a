"""The counting bound of Derbeko, El-Yaniv and Meir (2004)."""

import math
from bisect import bisect_left

import numpy as np

from cfgraph.bounds.formulas.rademacher import log_choose


def counting_bound(errors: int, m: int, u: int, log_prior: float, delta: float) -> float:
    """R_U ≤ (K* - k)/u, K* = max {K : ln HypergeomCDF(k; n, K, m) > ln δ + ln p(q)}.

    The prior p over the class is fixed before S is drawn. All in logarithms: with thousands of
    components p underflows, and a bound computed from that would be far too small.
    """
    n = m + u
    level = math.log(delta) + log_prior

    def implausible(unseen: int) -> bool:
        total = errors + unseen
        seen = np.arange(max(0, total - u), errors + 1)
        ways = log_choose(total, seen) + log_choose(n - total, m - seen)
        return bool(np.logaddexp.reduce(ways) - log_choose(n, m) <= level - 1e-9)

    return (bisect_left(range(u + 1), True, key=implausible) - 1) / u
