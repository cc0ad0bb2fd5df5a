"""Signs in the last days that the backtest is no guide to the next ones."""

from typing import NamedTuple

import numpy as np

from cfgraph.base.arrays import Flags, Indices, distinct
from cfgraph.data.ratings import Ratings
from cfgraph.data.times import DAY
from cfgraph.ranking.backtest.splitter import PERIODS, YEAR
from cfgraph.shop.floors.level import BUNCHING

_FEWEST_LATEST = 60  # rows that stand for the present
_HALVED = 0.5
_LEADING = 0.3  # the best-sellers are the fewest items with this share of the sales
_ORDINARY_SURGE = 1.1  # the weeks of a steady shop differ by about this much
_LARGEST_SURGE = 1.6  # beyond that
_USUAL_STRETCHES = 10  # of which the median is a usual one


def recent_change(ratings: Ratings, days: float, forecast: float, surge: float) -> str:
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
    week = max(length // 4, min(7 * DAY, length // 2))
    before, start = times.searchsorted([now - week - length, now - week])
    visitors = [
        len(distinct((times[span] // DAY << 32) + rows.user[order][span]))
        for span in (slice(before, start), slice(start, None))
    ]
    expected = visitors[0] * week / length * min(forecast, 1)
    if _is_halved(visitors[1], expected):
        return "sales have just fallen to less than half of what the weeks before led to expect"
    if surge > _LARGEST_SURGE:
        return "sales have just surged, as in a promotion, whose customers may not come back"
    return ""


def unusual_surge(ratings: Ratings, days: float) -> float:
    """The latest horizon's surge of customers, beyond those of earlier ones and of last year.

    A sale makes its buyers look active and the shop busy. Floors are divided by this, so they do
    not count on the extra customers. It is at least 1.
    """
    rows = ratings.rows()
    assert rows.time is not None
    length = int(days) * DAY
    now = int(rows.time.max()) + 1
    visit_days = distinct((rows.time // DAY << 32) + rows.user) >> 32
    usual = np.median([_surge(visit_days, now - k * length, length) for k in range(1, PERIODS)])
    foretold = _surge(visit_days, now - YEAR, length)
    expected = _ORDINARY_SURGE * max(float(usual), foretold)
    return max(_surge(visit_days, now, length) / expected, 1.0)


def _surge(visit_days: Indices, moment: int, length: int) -> float:
    """The busiest stretch of the horizon before then, less its noise, over a usual one; or 1.

    A stretch is about a quarter of a horizon, in whole weeks.
    """
    stretch = 7 * max(length // (28 * DAY), 1)
    ends = (moment - 1) // DAY - np.arange(_USUAL_STRETCHES * stretch)
    ends = ends[ends - stretch + 1 >= visit_days[0]]
    if len(ends) < 2 * stretch:
        return 1.0
    starts = visit_days.searchsorted(ends - stretch, "right")
    counts = visit_days.searchsorted(ends, "right") - starts
    peak = counts[: max(length // DAY - stretch, 1)].max()
    return max((peak - 2 * peak**0.5) / max(float(np.median(counts)), 1), 1)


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
    return bool(count < _HALVED * expected and count + 2 * (BUNCHING * expected) ** 0.5 < expected)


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
