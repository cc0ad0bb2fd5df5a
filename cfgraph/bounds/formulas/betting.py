"""Bounds and tests by betting: a wealth that is unlikely to grow while a hypothesis holds.

The bets are against the mean of independent values in [0, 1], against the mean loss on a pool that
questions were drawn from, and against some items being a uniform draw.
"""

import math
from collections.abc import Callable

import numpy as np

from cfgraph.base.arrays import Flags, Floats

_HALVINGS = 30  # of a search interval, which leaves nine digits
# Shares of the wealth. Each is about twice the last, so one is near the best for any true mean.
_STAKES = np.array([0.02, 0.05, 0.1, 0.2, 0.4, 0.7, 0.95])[:, None]
# The usual standard deviation of one loss, as a share of its range. A wrong guess only loosens a
# bound: any stake below 1 is valid if it does not depend on the losses that it is placed on.
_USUAL_SPREAD = {"mae": 0.15, "rmse": 0.08, "error_rate": 0.45}
_LARGEST_STAKE = 0.99  # at 1, a single worst loss would lose everything
_STEPS = np.arange(65) / 64  # a search tries so many means at once,
_SEARCHES = 4  # each time between two of the last
_USUAL_SURVEY = 20  # questions, for which the first stakes are the best
# λ, per standard deviation of the trait: from a slight lean of many users to one user's favourites.
_SIZES = np.array([0.03, 0.1, 0.25, 0.6, 1.5, 4.0])
TILTS = np.concatenate([_SIZES, -_SIZES])
# A trait is rounded to these levels, so the cost is one pass over the items.
_STEP = 0.25  # standard deviations
_LEVELS = _STEP * np.arange(-12, 13)
_WEIGHTS = np.exp(np.outer(TILTS, _LEVELS))


def stake(metric: str, bets: int, delta: float) -> float:
    """The share of its wealth that each of M bets risks: 1 - exp(-√(2 ln(1/δ) / M) / σ)."""
    boldness = math.sqrt(2 * math.log(1 / delta) / bets) / _USUAL_SPREAD[metric]
    return min(_LARGEST_STAKE, -math.expm1(-boldness))


def mean_is_below(values: Floats, limit: float, delta: float) -> bool:
    """Rejects "the mean is at least `limit`", wrongly with probability at most δ.

    Under that hypothesis Π (1 - c + c (1 - x)/(1 - limit)) has an expectation of at most 1 for
    each stake c, and so has the average over a fixed set of stakes. Markov's inequality follows.
    """
    return log_evidence_above(1 - values, 1 - limit) >= math.log(1 / delta)


def log_evidence_above(values: Floats, limit: float) -> float:
    """ln of a number whose expectation is at most 1 if the mean is at most `limit`."""
    wealth = np.log(1 - _STAKES + _STAKES * values / limit).sum(axis=1)
    return log_mean(wealth)


def least_refuted(is_refuted: Callable[[float], bool]) -> float:
    """The least mean in [0, 1] that a test refutes, rounded up, or else 1."""
    low = 0.0
    high = 1.0
    for _ in range(_HALVINGS):
        middle = (low + high) / 2
        if is_refuted(middle):
            high = middle
        else:
            low = middle
    return high


def mean_upper_bound(values: Floats, delta: float) -> float:
    return least_refuted(lambda mean: mean_is_below(values, mean, delta))


def log_wealth(
    losses: Floats, mean: float | Floats, pool: int, ceiling: float, share: float | Floats
) -> Floats:
    """ln of the wealth after each question, from bets against a candidate mean loss μ < Λ.

    With n items in the pool, t earlier questions and the stake s = `share`:

        Z = (loss - μ) / (Λ - μ), or 0 for a skip
        D = -(the sum of the earlier Z) / (n - t)
        wealth *= (1 - sZ) / (1 - sD)

    At the true μ the pool's Z sum to 0, so D is the conditional mean of Z ≤ 1, and the wealth is a
    positive martingale. There sD < 1, so a denominator that is not positive refutes μ outright.
    A column of means gives a row for each.
    """
    scaled = np.nan_to_num((losses - mean) / (ceiling - mean))
    earlier = np.cumsum(scaled, axis=-1) - scaled
    expected = -earlier / (pool - np.arange(len(losses)))
    with np.errstate(divide="ignore"):
        denominators = np.log(np.maximum(1 - share * expected, 0))
    return np.cumsum(np.log1p(-share * scaled) - denominators, axis=-1)


def asked_limit(metric: str, losses: Floats, pool: int, ceiling: float, delta: float) -> float:
    """A limit on the mean loss over those items of the pool that the user would answer.

    `losses` has an entry for every planned question, in the order asked, with NaN for no answer.
    Λ = `ceiling` is the pool's worst possible loss.

    Premises: the predictions and the pool were fixed before the order was drawn; the order is
    uniform; and until the user stops, the item alone decides whether they answer.

    By Ville's inequality, the wealth at the true μ ever reaches 1/δ with a probability of at most
    δ, so the answers may be read at any time. The wealth rises with μ, so the limit is the least μ
    whose wealth has reached 1/δ.
    """
    answered = np.flatnonzero(~np.isnan(losses))
    if not len(answered):
        return ceiling
    # Blanks after the last answer may be questions that the user never saw. Taken for skips, they
    # would count as evidence that the answers so far are all that the user has to give.
    losses = losses[: answered[-1] + 1]
    # A stake depends on its question's place alone, so asking more later goes on with one bet.
    share = np.array(
        [stake(metric, max(t, _USUAL_SURVEY), delta) for t in range(1, len(losses) + 1)]
    )
    low = 0.0
    high = ceiling
    for _ in range(_SEARCHES):
        means = low + (high - low) * _STEPS
        wealth = log_wealth(losses, means[1:-1, None], pool, ceiling, share)
        is_refuted = wealth.max(axis=1) >= math.log(1 / delta)
        first = 1 + int(np.append(is_refuted, True).argmax())
        low = float(means[first - 1])
        high = min(float(means[first]), high)
    return high


def log_evidence(trait: Floats, is_drawn: Flags) -> Floats:
    """For each λ of `TILTS`: ln of exp(λ Σ_drawn x) / (mean exp(λx))^m, where x is the trait.

    If the m items are a uniform draw and the trait was fixed before it, that ratio has an
    expectation of at most 1 (Hoeffding, 1963, theorem 4). So have its means over λ and over traits,
    and its products over independent users. A positive λ finds items with a high trait.
    """
    spread = trait.std()
    if spread <= 1e-9 * np.abs(trait).max():
        return np.zeros(len(TILTS))
    standard = (trait - trait.mean()) / spread
    if 2 * is_drawn.sum() > len(trait):  # the rest is a uniform draw too, and says more
        is_drawn = ~is_drawn
        standard = -standard
    level = np.rint((standard.clip(_LEVELS[0], _LEVELS[-1]) - _LEVELS[0]) / _STEP).astype(int)
    shares = np.bincount(level, minlength=len(_LEVELS)) / len(trait)
    return TILTS * _LEVELS[level[is_drawn]].sum() - is_drawn.sum() * np.log(_WEIGHTS @ shares)


def log_mean(logs: Floats) -> float:
    return float(np.logaddexp.reduce(logs, axis=None) - np.log(logs.size))
