"""A shop's overall level: its forecast, and how wrong that may be."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from cfgraph.base.arrays import Floats, Indices
from cfgraph.data.ratings import Ratings
from cfgraph.data.times import DAY
from cfgraph.ranking.backtest.splitter import PERIODS, YEAR

# A few periods cannot show how far a level can fall, so floors always allow for this much.
LEAST_FALL = 0.25
_FURTHER_FALL = 0.075  # for each period that the data are too short for
_PRIOR_HITS = 15.0  # draws the level of a period with few hits toward the others'
_FADING = 0.6  # the weight of a period against the one after it
_FADING_IN_A_FALL = 0.35  # a fall is followed sooner than a rise, which may be a season's peak
BUNCHING = 2.0  # hits scatter about this many times as much as a Poisson count
_YEAR_NOISE = 0.12  # how far last year's level may differ, in logarithms, without being a season


class Levels(NamedTuple):
    by_age: Floats  # real over expected hits in each period, with last year's at the end
    forecast: float
    allowance: float  # the share of the forecast that the next period is taken to reach


def levels_of(
    age: Indices, hits: Floats, expected: Floats, seasons: Floats, periods: int = PERIODS
) -> Levels:
    """From lists of up to so many periods. `seasons` is what `last_years_changes` gives."""
    real = np.bincount(age, hits, PERIODS + 1)
    predicted = np.bincount(age, expected, PERIODS + 1)
    is_measured = np.bincount(age, minlength=PERIODS + 1) > 0
    if not real.sum() or not predicted.sum():
        return Levels(np.ones(PERIODS + 1), 1.0, 1 - LEAST_FALL)
    overall = real.sum() / predicted.sum()
    logs = np.log((real + _PRIOR_HITS) / (predicted + _PRIOR_HITS / overall))
    ages = np.flatnonzero(is_measured[:PERIODS])

    def from_older(than: int) -> float:
        older = ages[ages > than]
        fadings = _FADING, _FADING_IN_A_FALL
        return min(float(np.average(logs[older], weights=each**older)) for each in fadings)

    forecast = from_older(-1) if len(ages) else float(logs[PERIODS])
    if is_measured[PERIODS]:
        # Last year counts as far as it differs by more than noise does (James and Stein, 1961).
        gap = logs[PERIODS] - forecast
        noise = _YEAR_NOISE**2 + BUNCHING / (real[PERIODS] + _PRIOR_HITS)
        forecast += gap * max(1 - noise / max(gap**2, 1e-12), 0)
    errors = [np.exp(logs[at] - from_older(at)) / min(seasons[at], 1) for at in ages[:-1]]
    least_fall = LEAST_FALL + _FURTHER_FALL * max(periods - len(ages), 0)
    return Levels(np.exp(logs), float(np.exp(forecast)), float(min([1 - least_fall, *errors])))


def clear_forecast(age: Indices, hits: Floats, expected: Floats, seasons: Floats) -> float:
    """The forecast, or 1 where it is off by less than the hits of one period scatter."""
    forecast = levels_of(age, hits, expected, seasons).forecast
    of_a_period = max(hits.sum(), expected.sum()) / max(len(np.unique(age)), 1)
    return forecast if np.log(forecast) ** 2 * of_a_period > BUNCHING else 1.0


def last_years_changes(ratings: Ratings, days: float) -> Floats:
    """For each period: the users of the same weeks a year earlier, over those of the weeks before.

    A fall that last year foretold is no error of the forecast. 1 where the data are too short.
    """
    rows = ratings.rows()
    assert rows.time is not None
    length = int(days) * DAY
    end = int(rows.time.max()) + 1 - YEAR
    if end - PERIODS * length < rows.time.min():
        return np.ones(PERIODS)
    age = (end - 1 - rows.time) // length
    users = np.array([len(np.unique(rows.user[age == at])) + 1 for at in range(PERIODS)])
    logs = np.log(users)
    changes = np.ones(PERIODS)
    for at in range(PERIODS - 1):
        weights = _FADING ** np.arange(PERIODS - at - 1)
        changes[at] = np.exp(logs[at] - np.average(logs[at + 1 :], weights=weights))
    return changes


def fall_in_newcomers(ratings: Ratings, days: float, ages: Sequence[int]) -> float:
    """The share of the backtest's hit rate after a single order that can still be counted on.

    Near the start of an export many who look new are regulars, who come back far more often than
    newcomers do. As they run out, new customers become fewer, or in a growing shop at least those
    who come back do. Where new customers leap instead, the extra ones may never come back.
    """
    rows = ratings.rows()
    assert rows.time is not None
    length = int(days) * DAY
    before_end = rows.time.max() - rows.time
    firsts = np.full(len(ratings.users), -1)
    np.maximum.at(firsts, rows.user, before_end)
    since_first = firsts[rows.user] - before_end
    came_back = np.unique(rows.user[(since_first >= DAY) & (since_first <= length)])
    new = np.bincount(firsts[firsts >= 0] // length, minlength=PERIODS)
    back = np.bincount(firsts[came_back] // length, minlength=PERIODS)
    return min(
        _fall(new[0], new[[age for age in ages if age]]),
        _fall(back[1], back[2:PERIODS]),  # the latest have not had their time yet
        _fall(new[1], new[:1]),
    )


def _fall(count: int, others: Indices) -> float:
    """One period's count over the others', and at most 1. A gap within the noise is none."""
    if not others.sum():
        return 1.0
    return float(min((count + max(count, 1) ** 0.5) / np.average(others, weights=others), 1))
