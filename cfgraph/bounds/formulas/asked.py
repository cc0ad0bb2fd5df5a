"""The bound from answers to questions that were drawn at random from a pool of items."""

import math

import numpy as np

from cfgraph.base.arrays import Floats
from cfgraph.bounds.formulas.refits import stake

_STEPS = np.arange(65) / 64  # a search tries so many means at once,
_SEARCHES = 4  # each time between two of the last
_USUAL_SURVEY = 20  # questions, for which the first stakes are the best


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
