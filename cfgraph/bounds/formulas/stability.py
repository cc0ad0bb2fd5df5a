"""Stability bounds: one from measured refits, and the uniform one of Cortes et al.

A refit is the learner fitted on a part of the user's ratings. A bound from refits first limits
their mean loss on the unrated items U, and then carries that limit over to the served predictions.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from cfgraph.base.arrays import Floats
from cfgraph.bounds.formulas.betting import stake
from cfgraph.bounds.formulas.losses import losses, to_metric
from cfgraph.data.scale import Scale


class HeldOut(NamedTuple):
    """One user's losses on ratings that a refit did not see, over any number of splits."""

    losses: Floats  # x, each between 0 and Λ
    ratio: float  # f = k/u: the ratings that one split holds out, per unrated item


def held_out_limit(
    metric: str, users: Sequence[HeldOut], k: int, ceiling: float, delta: float
) -> float:
    """A limit E on the refits' mean loss on U, averaged over splits and then over users.

    Each split holds out k of a user's ratings. With Λ = `ceiling`, M = k . users, the stake s, and
    means taken within users and then across them:

        b = s / (Λ max(1 + f))
        E = (1 - exp(mean ln(1 - b(1 + f)x) - ln(1/δ)/M)) / b - mean(f x)

    Premises: each user's rated items are a uniform draw, independently of the others; each split is
    uniform; a refit depends on nothing of these users but the ratings that its split keeps; and Λ
    does not depend on the draws.

    Proof. Given the kept ratings, the held-out ones are a uniform draw of k from u + k items, over
    which z = (1 + f)x has the mean μ = R_U(refit) + f x̄. By Maclaurin's inequality,
    W = Π(1 - bz) / (1 - bμ)^k has an expectation of at most 1. So has the geometric mean of W over
    a user's splits (AM-GM), and the product of those over users. By Markov's inequality, with
    probability 1 - δ, mean ln(1 - bμ) > mean ln(1 - bz) - ln(1/δ)/M. The left side is at most
    ln(1 - b mean μ) by Jensen's inequality. Solve for mean μ, and subtract mean(f x̄).
    """
    bets = k * len(users)
    bet = stake(metric, bets, delta) / (ceiling * max(1 + user.ratio for user in users))
    growth = np.mean([np.log1p(-bet * (1 + user.ratio) * user.losses).mean() for user in users])
    known = np.mean([user.ratio * user.losses.mean() for user in users])
    return float(-math.expm1(growth - math.log(1 / delta) / bets) / bet - known)


def stability_slack(beta: float, loss_range: float, m: int, u: int, delta: float) -> float:
    """Theorem 8 of Cortes et al.: R_U ≤ R_S + β + (2β + Λ (m + u)/(mu)) sqrt(α ln(1/δ) / 2).

    β is the uniform cost stability, and S a uniform draw of m among the m + u items.
    """
    alpha = m * u / (m + u - 0.5) / (1 - 1 / (2 * max(m, u)))
    swing = 2 * beta + loss_range * (m + u) / (m * u)
    return beta + swing * math.sqrt(alpha * math.log(1 / delta) / 2)


class Gap(NamedTuple):
    """How the served predictions h lie to some refits on U, in units of the loss."""

    scatter: float  # for RMSE, the refits' mean squared distance from their mean h̄; else 0
    distance: float  # the mean loss of h against h̄; for likes, against each refit


def gap_between(metric: str, served: Floats, refits: Floats, weights: Floats, scale: Scale) -> Gap:
    """`refits` has a row for each refit and a column for each item of U. `weights` sum to 1."""
    if metric == "error_rate":
        disagreement = (scale.likes(refits) != scale.likes(served)).mean(axis=1)
        return Gap(0.0, float(weights @ disagreement))
    average = weights @ refits
    distance = float(losses(metric, served, average, scale).mean())
    if metric == "mae":
        return Gap(0.0, distance)
    deviations = refits - average
    scatter = weights @ np.einsum("ij,ij->i", deviations, deviations) / len(served)
    return Gap(float(scatter), distance)


def served_error(metric: str, limit: float, gap: Gap) -> float:
    """The error of any predictions h on U, given a limit E on the refits' weighted mean loss there.

        MAE ≤ E + mean|h - h̄|                 by convexity and the triangle inequality
        RMSE ≤ √(E - V) + rms(h - h̄)          as E = MSE(h̄) + V exactly, and by Minkowski
        error rate ≤ E + mean disagreement

    It needs no premise. It also holds where E and the gap are means over several users.
    """
    return to_metric(metric, limit - gap.scatter) + to_metric(metric, gap.distance)
