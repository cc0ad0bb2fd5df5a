"""The regression behind floors and estimates: how often lists like this one held a hit.

    logit P(hit) = a + b·x + c·|x| + d·ln(orders) + e[segment] + u[period]

x is the log of the list's summed chances, less its median. u is a random walk over the periods,
fixed at 0 in the coming one, so older periods say less about it. The size τ of its normal steps is
itself uncertain: the posterior is a mixture of Laplace approximations over a grid of τ, reduced to
one normal distribution with the same mean and covariance. A floor is a quantile of that posterior.
It depends on this model, and is no distribution-free bound.
"""

from typing import NamedTuple

import numpy as np
from scipy.linalg import block_diag
from scipy.special import expit, ndtri, softmax

from cfgraph.base.arrays import Flags, Floats, Indices
from cfgraph.ranking.backtest.queries import CART_SIZES
from cfgraph.ranking.backtest.recorded import UserFacts
from cfgraph.ranking.backtest.splitter import LAST_YEAR
from cfgraph.ranking.reranker.logistic import Trials, fit_logistic
from cfgraph.ranking.tasks import CART

_IDLE = (0, 1, 2, 4, 8)  # where each segment starts, in horizons since the user's last order
_LENGTHS = (1, 3, 10)  # where each starts by the number of items
_CART_LENGTHS = tuple(sorted(set(CART_SIZES)))
_FIRST_ORDER = len(_IDLE)
_SEGMENTS = 2 * len(_CART_LENGTHS)
FEWEST_HITS = 10  # below which the normal approximation is no guide
# The priors' standard deviations: of a, b, c and d, and of each segment's e.
_DEVIATIONS = np.append([3.0, 1.0, 0.3, 0.5], np.full(_SEGMENTS, 0.3))
SIZE = len(_DEVIATIONS)
_LAST_YEARS_DEVIATION = 0.2
_USUAL_DRIFT = 0.3  # τ at the middle of its prior. With 0.2, floors failed after a hit film's month
_DRIFT_DEVIATION = 0.6  # of ln τ
_GRID = np.linspace(-3, 3, 13)  # of ln τ, in those deviations
_CAP = 0.99  # x is capped at this quantile of the backtest's, so that no floor is extrapolated up
_LEAST_EXPECTED = 1e-6


def assign_segments(facts: UserFacts, task: str, days: float) -> Indices:
    """Each user's segment: by days since the last order, where the task has a horizon.

    Otherwise by the number of items in the visit or history, for known and for new users apart.
    """
    if not np.isnan(days):
        by_recency = np.searchsorted(np.array(_IDLE) * days, facts.idle_days, "right") - 1
        is_first_order = ~facts.is_known & (facts.orders <= 1) & (by_recency == 0)
        return np.where(is_first_order, _FIRST_ORDER, by_recency)
    starts = _lengths(task)
    by_length = np.searchsorted(starts, np.maximum(facts.items, 1), "right") - 1
    return np.where(facts.is_known, by_length, by_length + len(starts))


def _lengths(task: str) -> tuple[int, ...]:
    return _CART_LENGTHS if task == CART else _LENGTHS


def segment_name(segment: int, task: str, days: float) -> str:
    if np.isnan(days):
        starts = _lengths(task)
        kind, at = divmod(segment, len(starts))
        whom = ("known users", "new users")[kind]
        size = _range(starts, at, 1)
        return f"{whom} with {size} {'item' if size == '1' else 'items'}"
    if segment == _FIRST_ORDER:
        return "first orders"
    return f"idle for {_range(_IDLE, segment, int(days))} days"


def _range(starts: tuple[int, ...], at: int, unit: int) -> str:
    first = starts[at] * unit
    if at + 1 == len(starts):
        return f"{first} or more"
    last = starts[at + 1] * unit - 1
    return str(first) if first == last else f"{first} to {last}"


class ListFeatures(NamedTuple):
    """The predictors of the regression, with one value for each list."""

    expected: Floats  # the sum of each list's chances, or NaN where there are none
    orders: Floats
    segment: Indices

    def take(self, kept: Flags) -> "ListFeatures":
        return ListFeatures._make(column[kept] for column in self)


class Observed(NamedTuple):
    """What became of the backtest's lists."""

    hits: Flags
    stands_for: Floats  # the sampling weight
    owner: Indices  # the user
    age: Indices  # of the period: 0 is the latest

    def take(self, kept: Flags) -> "Observed":
        return Observed._make(column[kept] for column in self)


class HitRate(NamedTuple):
    """The normal posterior of the coefficients a to e, and how x is centred and capped."""

    mean: Floats
    covariance: Floats
    centre: float  # the median log of the summed chances
    cap: float

    def quantile(self, lists: ListFeatures, level: float) -> Floats:
        """For each list, this quantile of the posterior of its probability of a hit."""
        design = _make_design(lists, self.centre, self.cap)
        variance = (design * (self.covariance @ design)).sum(axis=0)
        return expit(self.mean @ design + ndtri(level) * np.sqrt(variance))


def fit_hit_rate(lists: ListFeatures, observed: Observed) -> HitRate | None:
    """Fits the regression above. None where the lists had too few hits."""
    if np.count_nonzero(observed.hits) < FEWEST_HITS:
        return None
    logs = _log_expected(lists.expected)
    centre = float(np.median(logs))
    cap = float(np.quantile(logs, _CAP))
    ages, period = np.unique(observed.age, return_inverse=True)
    design = np.vstack([_make_design(lists, centre, cap), np.arange(len(ages))[:, None] == period])
    trials = Trials(design, observed.hits, observed.stands_for)
    precisions = [
        _prior_precision(ages, _USUAL_DRIFT * np.exp(_DRIFT_DEVIATION * g)) for g in _GRID
    ]
    mode = fit_logistic(trials, np.zeros(len(design)), precisions[-1])
    # The log likelihood is taken as quadratic about this mode, so each τ has a closed form.
    gradient, curvature = trials.slopes(mode)
    dispersion = _estimate_dispersion(trials, expit(mode @ design), observed.owner, period)
    information = curvature / dispersion
    shift = (curvature @ mode + gradient) / dispersion

    covariances = np.linalg.inv(information + np.array(precisions))
    means = covariances @ shift
    log_volumes = np.linalg.slogdet(precisions)[1] + np.linalg.slogdet(covariances)[1]
    # Each τ is weighted by its marginal likelihood times its prior.
    weights = softmax((means @ shift + log_volumes - _GRID**2) / 2)
    mean = weights @ means
    spread = means - mean
    covariance = np.tensordot(weights, covariances, 1) + (weights * spread.T) @ spread
    return HitRate(mean[:SIZE], covariance[:SIZE, :SIZE], centre, cap)


def _log_expected(expected: Floats) -> Floats:
    """The log of the summed chances. Without chances it is 0, the same for all lists."""
    return np.log(np.maximum(np.nan_to_num(expected, nan=1.0), _LEAST_EXPECTED))


def _make_design(lists: ListFeatures, centre: float, cap: float) -> Floats:
    x = np.minimum(_log_expected(lists.expected), cap) - centre
    log_orders = np.log(np.maximum(lists.orders, 1))
    is_in_segment = np.arange(_SEGMENTS)[:, None] == lists.segment
    return np.vstack([np.ones(len(x)), x, np.abs(x), log_orders, is_in_segment])


def _prior_precision(ages: Indices, drift: float) -> Floats:
    """The period of age k is k + 1 steps from the coming one. Last year's is tied to it alone."""
    covariance = drift**2 * (np.minimum.outer(ages, ages) + 1.0)
    if LAST_YEAR in ages:  # it sorts first, and is no step from any other
        covariance[0, 0] = _LAST_YEARS_DEVIATION**2
    return block_diag(np.diag(_DEVIATIONS**-2.0), np.linalg.inv(covariance))


def _estimate_dispersion(trials: Trials, chances: Floats, owner: Indices, period: Indices) -> float:
    """The factor, at least 1, by which clustering inflates the variance.

    One user's lists of a period tend to hit or miss together, so they are not independent trials.
    """
    groups = np.unique((period.astype(np.int64) << 33) + owner, return_inverse=True)[1]
    residuals = np.bincount(groups, trials.weights * (trials.hits - chances))
    return max(float(residuals @ residuals / (trials.weights @ (chances * (1 - chances)))), 1.0)
