"""A shop's overall level: its forecast, how wrong that may be, and signs that it is void."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from cfgraph.backtest.splitter import PERIODS, YEAR
from cfgraph.base.arrays import Flags, Floats, Indices, distinct
from cfgraph.data.ratings import Ratings
from cfgraph.data.times import DAY

# A few periods cannot show how far a level can fall, so floors always allow for this much.
LEAST_FALL = 0.25
_FURTHER_FALL = 0.075  # for each period that the data are too short for
_PRIOR_HITS = 15.0  # draws the level of a period with few hits toward the others'
_FADING = 0.6  # the weight of a period against the one after it
_FADING_IN_A_FALL = 0.35  # a fall is followed sooner than a rise, which may be a season's peak
_BUNCHING = 2.0  # hits scatter about this many times as much as a Poisson count
_YEAR_NOISE = 0.12  # how far last year's level may differ, in logarithms, without being a season
_FEWEST_LATEST = 60  # rows that stand for the present
_HALVED = 0.5
_LEADING = 0.3  # the best-sellers are the fewest items with this share of the sales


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
        noise = _YEAR_NOISE**2 + _BUNCHING / (real[PERIODS] + _PRIOR_HITS)
        forecast += gap * max(1 - noise / max(gap**2, 1e-12), 0)
    errors = [np.exp(logs[at] - from_older(at)) / min(seasons[at], 1) for at in ages[:-1]]
    least_fall = LEAST_FALL + _FURTHER_FALL * max(periods - len(ages), 0)
    return Levels(np.exp(logs), float(np.exp(forecast)), float(min([1 - least_fall, *errors])))


def clear_forecast(age: Indices, hits: Floats, expected: Floats, seasons: Floats) -> float:
    """The forecast, or 1 where it is off by less than the hits of one period scatter."""
    forecast = levels_of(age, hits, expected, seasons).forecast
    of_a_period = max(hits.sum(), expected.sum()) / max(len(np.unique(age)), 1)
    return forecast if np.log(forecast) ** 2 * of_a_period > _BUNCHING else 1.0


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
    """The latest period's new customers over those of the backtest's earlier ones, and at most 1.

    Near the start of an export many who look new are regulars, who come back far more often than
    newcomers do. As they run out, the number falls, and so does the hit rate after a single order.
    """
    rows = ratings.rows()
    assert rows.time is not None
    firsts = np.full(len(ratings.users), -1)
    np.maximum.at(firsts, rows.user, (rows.time.max() - rows.time) // (int(days) * DAY))
    counts = np.bincount(firsts[firsts >= 0], minlength=PERIODS)
    measured = counts[[age for age in ages if age]]
    if not measured.sum():
        return 1.0
    latest = counts[0] + counts[0] ** 0.5  # a fall within the noise is none
    return float(min(latest / np.average(measured, weights=measured), 1))


def recent_change(ratings: Ratings, days: float, forecast: float) -> str:
    """Why the last days make the backtest no guide to the next ones, or an empty text."""
    rows = ratings.rows()
    assert rows.time is not None
    order = np.argsort(rows.time, kind="stable")
    times = rows.time[order]
    items = rows.item[order]
    length = int(days) * DAY
    now = int(times[-1]) + 1
    earlier = [_staying(times, items, now - k * length // 4, length) for k in range(3, 12)]
    if _staying(times, items, now, length) < _HALVED * np.median(earlier):
        return (
            "the range has just changed: most of the latest sales are of items that did not sell "
            "a few weeks ago"
        )
    earlier = [_leading(times, items, now - k * length // 4, length) for k in range(3, 12)]
    if _leading(times, items, now, length) < _HALVED * min(np.median(earlier), _LEADING):
        return "the best-sellers have just lost more than half of their share of the sales"
    last = max(length // 4, min(7 * DAY, length // 2))
    before, start = times.searchsorted([now - last - length, now - last])
    visitors = [
        len(distinct((times[span] // DAY << 32) + rows.user[order][span]))
        for span in (slice(before, start), slice(start, None))
    ]
    expected = visitors[0] * last / length * min(forecast, 1)
    if _is_halved(visitors[1], expected):
        return "sales have just fallen to less than half of what the weeks before led to expect"
    return ""


class LatestSales(NamedTuple):
    """Each item's rows in the last quarter of a horizon, and in the horizon before that."""

    latest: Indices
    before: Indices

    @classmethod
    def of(cls, ratings: Ratings, days: float) -> "LatestSales":
        rows = ratings.rows()
        assert rows.time is not None
        ages = (rows.time.max() - rows.time) / (days * DAY)
        spans = ages < 0.25, (ages >= 0.25) & (ages < 1.25)
        return cls(*(np.bincount(rows.item[span], minlength=len(ratings.items)) for span in spans))

    def have_faded(self, items: Flags) -> bool:
        """Whether these items' share of the sales has just fallen by more than half."""
        expected = self.before[items].sum() * self.latest.sum() / max(self.before.sum(), 1)
        return _is_halved(self.latest[items].sum(), expected)


def _is_halved(count: float, expected: float) -> bool:
    return bool(count < _HALVED * expected and count + 2 * (_BUNCHING * expected) ** 0.5 < expected)


def _staying(times: Indices, items: Indices, moment: int, length: int) -> float:
    """The share of the latest rows whose item also sold about one horizon earlier."""
    first, middle, day, end = times.searchsorted(
        [moment - 3 * length // 2, moment - length // 2, moment - DAY // 2, moment]
    )
    latest = items[max(min(day, end - _FEWEST_LATEST), middle) : end]
    return float(np.isin(latest, items[first:middle]).mean()) if len(latest) else 0.0


def _leading(times: Indices, items: Indices, moment: int, length: int) -> float:
    """The share of the latest rows that went to the best-sellers of the horizon before them."""
    first, middle, end = times.searchsorted([moment - length, moment - length // 10, moment])
    middle = min(middle, end - round(_FEWEST_LATEST / _LEADING))
    if middle <= first:
        return _LEADING  # too few rows to tell
    sales = np.bincount(items[first:middle], minlength=items.max() + 1)
    ranking = np.argsort(-sales, kind="stable")
    leaders = ranking[: 1 + sales[ranking].cumsum().searchsorted(_LEADING * sales.sum())]
    return float(np.isin(items[middle:end], leaders).mean())
