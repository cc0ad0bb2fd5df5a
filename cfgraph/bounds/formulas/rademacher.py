"""Transductive Rademacher bounds, in the form of El-Yaniv and Pechyony (2009), and by counting.

The signs σ are +1 or -1 with probability p each, and 0 otherwise. p = 1/2 gives the complexity
R(H|G) of Pelckmans and Suykens; the bound needs p = mu/n².
"""

import math
from bisect import bisect_left

import numpy as np
from scipy.special import gammaln

from cfgraph.base.arrays import Floats, Indices


def sign_probability(m: int, u: int) -> float:
    return m * u / (m + u) ** 2


def rademacher_slack(supremum: float, loss_range: float, m: int, u: int, delta: float) -> float:
    """R_U ≤ R_S + Q E sup σᵀv + Λ√Q/2 + Λ sqrt(sQ ln(1/δ)/2), for a class fixed in advance."""
    n = m + u
    q = 1 / m + 1 / u
    s = n / ((n - 0.5) * (1 - 1 / (2 * max(m, u))))
    deviation = math.sqrt(q) / 2 + math.sqrt(s * q * math.log(1 / delta) / 2)
    return q * supremum + loss_range * deviation


def draw_signs(random: np.random.Generator, draws: int, n: int, probability: float) -> Floats:
    uniform = random.random((draws, n))
    return (uniform < probability).astype(float) - (uniform >= 1 - probability)


def sampled_supremum(maxima: Floats, n: int, probability: float, delta: float) -> float:
    """An upper confidence limit on E sup σᵀq over q in [-1, 1]ⁿ, from independent draws.

    One sign moves a supremum by at most 1 from its value at 0, so the sum over all draws is a
    martingale with steps of at most 2 and variance at most 2p each: Freedman's inequality.
    """
    draws = len(maxima)
    log = math.log(1 / delta)
    margin = math.sqrt(2 * (2 * probability * n * draws) * log) + 4 * log / 3
    return float(maxima.mean()) + margin / draws


def ball_supremum(radius: float, trace: float, probability: float) -> float:
    """E sup σᵀf over ‖f‖_K ≤ radius, by Jensen's inequality."""
    return radius * math.sqrt(2 * probability * trace)


def log_choose(n: Indices | int, k: Indices | int) -> Floats:
    return gammaln(n + 1) - gammaln(k + 1) - gammaln(n - k + 1)


def counting_bound(errors: int, m: int, u: int, log_prior: float, delta: float) -> float:
    """R_U ≤ (K* - k)/u, K* = max {K : ln HypergeomCDF(k; n, K, m) > ln δ + ln p(q)}.

    The counting bound of Derbeko, El-Yaniv and Meir (2004). The prior p over the class is fixed
    before S is drawn. All in logarithms: with thousands of components p underflows, and a bound
    computed from that would be far too small.
    """
    n = m + u
    level = math.log(delta) + log_prior

    def implausible(unseen: int) -> bool:
        total = errors + unseen
        seen = np.arange(max(0, total - u), errors + 1)
        ways = log_choose(total, seen) + log_choose(n - total, m - seen)
        return bool(np.logaddexp.reduce(ways) - log_choose(n, m) <= level - 1e-9)

    return (bisect_left(range(u + 1), True, key=implausible) - 1) / u
