"""The Rademacher bound on the mean absolute error, averaged over customers.

For a kernel K and a prior p that are fixed in advance, a user's class holds every
g = clip(p + Kα). Nothing limits α: each g pays for its own complexity ρ.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from cfgraph.base.arrays import Floats
from cfgraph.bounds.bound import Value
from cfgraph.bounds.formulas.rademacher import log_choose
from cfgraph.bounds.formulas.stability import HeldOut, held_out_limit

# r, as a share of the scale's width: the ρ at which the bound is tightest. Any fixed r is valid.
_USUAL_COMPLEXITY = 0.02
_THETAS = np.geomspace(1e-4, 0.99, 400)


class Customer(NamedTuple):
    """One user's prior, and some members g of their class. They may depend on the ratings."""

    prior_losses: Floats  # the prior's absolute error on each rated item
    prior_ceiling: float  # the worst that it could be on any item
    unrated: int  # u
    training_losses: Floats  # R_S(g), for each g
    complexities: Floats  # ρ(g)
    distances: Floats  # mean_U |h - g|, for the served predictions h


def sign_agreement(q: int) -> float:
    """c = 1 - C(2q, q)/4^q.

    Draw 2q independent signs σ, and flip random ones of the majority until the signs η are
    balanced. That flips |Σσ|/2 of them, and E|Σσ| = 2q C(2q, q)/4^q. So E[σ | η] = cη.
    """
    return -math.expm1(float(log_choose(2 * q, q)) - q * math.log(4))


def complexities(squared_norms: Floats, diagonal: Floats, m: int) -> Floats:
    """ρ = √(τ αᵀKα) / (qc), where q = min(m, u) and τ sums the 2q largest of K's `diagonal`."""
    q = min(m, len(diagonal) - m)
    trace = np.partition(diagonal, -2 * q)[-2 * q :].sum()
    return np.sqrt(trace * np.maximum(squared_norms, 0)) / (q * sign_agreement(q))


def deviation_factor(users: int, delta: float) -> float:
    """F, where F² = min over 0 < θ < 1 of (2 ln(1/δ)/N - ln(1 - θ)) / θ. Every θ is valid."""
    share = 2 * math.log(1 / delta) / users
    return math.sqrt(((share - np.log1p(-_THETAS)) / _THETAS).min())


def complexity_cost(complexity: Floats, users: int, width: float, delta: float) -> Floats:
    """F (ρ²/r + r) / 2. With probability 1 - δ, for every choice of one g for each of N users:

        mean D(g) ≤ mean cost,   where D(g) = [R_U(g) - R_U(p)] - [R_S(g) - R_S(p)].

    Premises: each user's rated items are a uniform draw, independently of the others; K and p
    depend on none of these users; and p lies on the scale, so that clipping leaves it alone and
    α = 0 gives g = p.

    Proof. Let ℓ_i = |g_i - y_i| - |p_i - y_i|. Draw q items from each of S and U, with the signs
    η = -1 and +1. Then D = E Σηℓ / q = E Σσℓ / (qc), where the signs σ of `sign_agreement` are
    independent of each other and of the 2q items. Let Φ = sup_g [λD - λ²ρ²/(2θ)]. Jensen's
    inequality moves those expectations outside exp Φ. As a function of (Kα)_i, ℓ_i is 1-Lipschitz,
    and 0 at 0. Contraction is used in its one-sided form, which has no absolute value and no
    factor 2: for a convex, rising G and any penalty c, E G(sup [Σσℓ - c]) ≤ E G(sup [Σσ(Kα) - c]).
    That is the step inside the proof of Ledoux and Talagrand's theorem 4.12, taken for one sign at
    a time, with the penalty among the terms that stay fixed. With G = exp, the supremum becomes
    θσᵀKσ/(2τ). Its exponential has a mean of at most (1 - θ)^-½, as for Gaussian σ, since K's trace
    on the 2q items is at most τ. Multiply over users and apply Markov's inequality:
    mean D ≤ λ mean ρ²/(2θ) + θF²/(2λ). Take λ = θF/r.
    """
    usual = _USUAL_COMPLEXITY * width
    return deviation_factor(users, delta) * (complexity**2 / usual + usual) / 2


def customers_bound(users: Sequence[Customer], width: float, delta: float) -> Value:
    """mean MAE_U(h) ≤ E₀ + mean min_g [R_S(g) - R_S(p) + cost(g) + mean_U |h - g|].

    Half of δ goes to `complexity_cost`, and half to E₀, the limit on the prior's own error. The
    prior sees no rating, so every subset of k ratings is a split that holds them out, where k is
    the shortest history. The complexity is the mean ρ of the members that were chosen.
    """
    k = min(len(user.prior_losses) for user in users)
    held_out = [HeldOut(user.prior_losses, k / user.unrated) for user in users]
    ceiling = max(user.prior_ceiling for user in users)
    prior_limit = held_out_limit("mae", held_out, k, ceiling, delta / 2)

    rho = np.array([user.complexities for user in users])
    gains = np.array([user.training_losses - user.prior_losses.mean() for user in users])
    distances = np.array([user.distances for user in users])
    totals = gains + complexity_cost(rho, len(users), width, delta / 2) + distances
    best = np.arange(len(users)), totals.argmin(axis=1)
    value = max(prior_limit + float(totals[best].mean()), 0.0)
    return Value("mae", value, float(rho[best].mean()))
