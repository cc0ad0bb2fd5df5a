"""From a list's summed chances to its chance of a hit, and to a floor for lists like it.

1. On the backtest's lists, a logistic regression gives the chance of a hit from the sum of the
   items' chances and the user's band.
2. The shop's level is a thing apart: real over expected hits in each period, and their forecast.
3. Among lists with a similar chance, and again in each band, real over expected hits has a lower
   confidence limit. The floor is the chance times the smaller of the two, times the share of the
   forecast that the next period is taken to reach.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.special import betaincinv, expit

from cfgraph.base.arrays import Flags, Floats, Indices
from cfgraph.bounds.formulas.betting import mean_lower_bound
from cfgraph.ranking.backtest.fold import GUESTS
from cfgraph.ranking.backtest.splitter import PERIODS
from cfgraph.ranking.reranker.reranker import at_level
from cfgraph.shop.floors import bands
from cfgraph.shop.floors.hit_record import ReplayedLists, Sent
from cfgraph.shop.floors.level import LEAST_FALL, levels_of
from cfgraph.shop.floors.logistic import logistic_regression

METRICS = ("hit_rate", "recall", "returning_hit_rate")
_HITS_PER_BIN = 60  # gives a lower limit within about a fifth of the rate
_MOST_BINS = 6
_FEWEST_OF_A_KIND = 10  # lists; a limit from fewer is next to nothing, so their own rate counts
_PRIOR_HITS = 0.5  # added to both sides of that rate, so that a stray order voids no floor
_BAND_DOUBT = 0.3  # the prior's standard deviation of a band's own log odds
_SLOPE_DOUBT = 0.5


class _Limits(NamedTuple):
    by_bin: Floats
    by_band: Floats

    def of(self, bins: Indices, bands: Indices) -> Floats:
        return np.minimum(self.by_bin[bins], self.by_band[bands])


@dataclass(frozen=True, eq=False)
class Floors:
    """For one question under one set of rules."""

    lists: ReplayedLists
    sent: Sent
    delta: float
    weights: Floats  # of the regression
    centre: float  # the mean log of the summed chances
    edges: Floats  # between the bins of chances
    forecast: float
    allowance: float
    limits: _Limits  # on real over expected hits

    @classmethod
    def of(cls, lists: ReplayedLists, sent: Sent, delta: float, periods: int = PERIODS) -> "Floors":
        band = lists.band[sent.places]
        age = lists.age[sent.places]
        is_hit = sent.found > 0
        logs = _logs(sent.expected)
        centre = float(logs.mean()) if len(logs) else 0.0
        design = _design(logs - centre, band)
        prior = np.append([0.0, 1.0], np.zeros(bands.COUNT))
        doubts = np.append([10.0, _SLOPE_DOUBT], np.full(bands.COUNT, _BAND_DOUBT))
        weights = logistic_regression(design, is_hit, prior, doubts)
        chances = expit(design @ weights)
        expected = chances
        forecast = 1.0
        allowance = 1 - LEAST_FALL if lists.is_forward else 1.0
        if not np.isnan(lists.days):
            levels = levels_of(age, is_hit.astype(float), chances, lists.seasons, periods)
            expected = at_level(chances, levels.by_age[age])
            forecast = levels.forecast
            allowance = levels.allowance
        count = int(np.clip(is_hit.sum() // _HITS_PER_BIN, 1, _MOST_BINS))
        edges = np.zeros(0)
        if count > 1 and np.ptp(logs) > 0:
            edges = np.quantile(chances, np.arange(1, count) / count)
        users = lists.user[sent.places]

        def ratio(among: Flags) -> float:
            if not among.any():
                return 0.0
            return min(
                _rate_is_above(is_hit[among], users[among], delta) / expected[among].mean(), 1
            )

        limits = _limits(ratio, edges.searchsorted(chances), len(edges) + 1, band)
        for at, among in _senders(band, users < GUESTS):
            if among.sum() >= _FEWEST_OF_A_KIND:
                own = ratio(among)
            else:
                own = (is_hit[among].sum() + _PRIOR_HITS) / (expected[among].sum() + _PRIOR_HITS)
            limits.by_band[at] = min(limits.by_band[at], own)
        return cls(lists, sent, delta, weights, centre, edges, forecast, allowance, limits)

    def _usual(self, expected: Floats, band: Indices) -> Floats:
        """The chance of a hit in a period like the backtest's."""
        return expit(_design(_logs(expected) - self.centre, band) @ self.weights)

    def chances(self, expected: Floats, band: Indices) -> Floats:
        """`expected` is the sum of each list's chances. The result is never more than that."""
        return np.fmin(at_level(self._usual(expected, band), self.forecast), expected)

    def hit_rate(self, expected: Floats, band: Indices) -> Floats:
        """Lists that look better than nearly all of the backtest's get no more than those."""
        if not len(self.sent.places):
            return np.zeros(len(band))
        capped = np.minimum(expected, np.quantile(self.sent.expected, 0.98))
        bins = self.edges.searchsorted(self._usual(capped, band))
        return self.chances(capped, band) * self.limits.of(bins, band) * self.allowance

    def among_returning(self, metric: str, expected: Floats, band: Indices) -> Floats:
        """A floor on `recall` or `returning_hit_rate`, for users who take anything."""
        sent = self.sent
        values = sent.found / np.maximum(sent.relevant, 1)
        if metric != "recall":
            values = (sent.found > 0).astype(float)
        own_band = self.lists.band[sent.places]
        users = self.lists.user[sent.places]

        def mean(among: Flags) -> float:
            among = among & (sent.relevant > 0)
            return _mean_is_above(values[among], users[among], self.delta)

        bins = self.edges.searchsorted(self._usual(sent.expected, own_band))
        limits = _limits(mean, bins, len(self.edges) + 1, own_band)
        asked = self.edges.searchsorted(self._usual(expected, band))
        return limits.of(asked, band) * self.allowance * min(self.forecast, 1)


def _senders(band: Indices, is_guest: Flags) -> Iterator[tuple[int, Flags]]:
    """A shop may send only its guests' carts without a user, or only those of account holders.

    Either kind can buy less. Where a band has few of a kind, all their anonymous carts count too.
    """
    if not is_guest.any():
        return
    for kind in (is_guest, ~is_guest & np.isin(band, bands.ANONYMOUS_CARTS)):
        for at in bands.ANONYMOUS_CARTS:
            own = kind & (band == at)
            yield at, own
            if own.sum() < _FEWEST_OF_A_KIND:
                yield at, kind


def _limits(limit: Callable[[Flags], float], bins: Indices, count: int, band: Indices) -> _Limits:
    by_bin = np.array([limit(bins == at) for at in range(count)])
    return _Limits(by_bin, np.array([limit(band == at) for at in range(bands.COUNT)]))


def _logs(expected: Floats) -> Floats:
    """Lists without chances are all alike."""
    return np.log(np.maximum(np.nan_to_num(expected, nan=1.0), 1e-6))


def _design(logs: Floats, band: Indices) -> Floats:
    return np.column_stack([np.ones(len(logs)), logs, band[:, None] == np.arange(bands.COUNT)])


def _rate_is_above(hits: Flags, users: Indices, delta: float) -> float:
    """Clopper and Pearson's lower limit. A user's several lists count for as much as they vary."""
    rate = float(hits.mean())
    if not rate:
        return 0.0
    residuals = np.bincount(np.unique(users, return_inverse=True)[1], hits - rate)
    variance = residuals @ residuals / len(hits) ** 2
    effective = rate * (1 - rate) / variance if variance > 1e-12 else len(residuals)
    size = float(np.clip(effective, len(residuals), len(hits)))
    return float(betaincinv(rate * size, (1 - rate) * size + 1, delta))


def _mean_is_above(values: Floats, users: Indices, delta: float) -> float:
    """A lower bound on the mean over lists, where a user has a list in several periods.

    A user with more lists may do better or worse, so the smaller of two weightings counts.
    """
    if not len(values):
        return 0.0
    owner = np.unique(users, return_inverse=True)[1]
    by_user = np.bincount(owner, values) / np.bincount(owner)
    excess = max(float(by_user.mean() - values.mean()), 0.0)
    return max(mean_lower_bound(by_user, delta) - excess, 0.0)
