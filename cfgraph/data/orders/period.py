"""The period that rows really cover, so that a mistyped date does not move the present.

The days with rows fall into stretches, parted by gaps that are far longer than the usual ones. A
stretch at either end is a slip if it has only a few visits. After a real break, trade resumes.
A slip's rows are kept, and count as of the nearer end of the period.
"""

import time
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd

from cfgraph.base.arrays import Flags, Indices, slices
from cfgraph.data.lines import Lines, order_hashes
from cfgraph.data.times import DAY, NO_TIME, UNDATED

DATE_FACTS = ("undated_rows", "far_dated_rows")
_SLOTS = 64  # a day's visitors are counted up to about this many, which is all that matters
_ENOUGH_VISITS = 20  # fewer show no rhythm that a date could break
_RHYTHM_DAYS = 50  # the days with rows that show the usual gap and the usual trade
_SHORTEST_GAP = 7  # days; holidays are shorter
# Times the 90th percentile of gaps. Random arrivals leave such a gap once in 100,000 times.
_LONG_GAP = 5
_FEW_VISITS = 5  # at most; and at most a quarter of a usual day's, or else one


class Period(NamedTuple):
    start: int = NO_TIME + 1
    end: int = UNDATED  # the first moment after it

    def holds(self, times: Indices) -> Flags:
        return (times >= self.start) & (times < self.end)


def find_span(parts: Sequence[Lines]) -> Indices:
    """The result of `span_in` for all the lines of a shop."""
    period = plausible_period(np.concatenate(list(map(visits_in, parts))))
    return np.concatenate([span_in(lines, period) for lines in parts])


def visits_in(lines: Lines) -> Indices:
    """A small summary of who came on which day. Those of several files can be concatenated."""
    visits: list[Indices] = [np.zeros(0, np.int64)]
    if lines.time is not None:
        visitors = lines.users.hashes.astype(np.uint8)
        visits.append(_summarise(lines.time, visitors[lines.user]))
    guests = lines.guests
    if guests and guests.time is not None and guests.order is not None:
        numbers = order_hashes(guests)
        visitors = np.where(numbers > 0, numbers, pd.util.hash_array(guests.time).view(np.int64))
        visits.append(_summarise(guests.time, visitors))
    return np.concatenate(visits)


def span_in(lines: Lines, period: Period) -> Indices:
    """A few moments in the period, the first and the last among them. They can be concatenated."""
    moments = []
    for own in (lines, lines.guests):
        if own and own.time is not None:
            times = own.time[period.holds(own.time)]
            moments += [times.min(), times.max()] if len(times) else []
    return np.array(moments, np.int64)


def within(lines: Lines, span: Indices) -> Lines:
    """A row with a far date, or with none, counts as the latest or as the oldest."""
    moved = Counter[str]()

    def placed(own: Lines) -> Lines:
        if own.time is None or not len(span):
            return replace(own, time=None)
        outside = own.time[(own.time < span.min()) | (own.time > span.max())]
        if not len(outside):
            return own
        undated = int((outside == NO_TIME).sum())
        moved.update(undated_rows=undated, far_dated_rows=len(outside) - undated)
        return replace(own, time=np.clip(own.time, span.min() - 1, span.max()))

    lines = replace(placed(lines), guests=lines.guests and placed(lines.guests))
    facts = {key: value for key, value in lines.facts.items() if key not in DATE_FACTS}
    return replace(lines, facts=facts | +moved)


def _summarise(times: Indices, visitors: Indices) -> Indices:
    is_dated = Period().holds(times)
    if not is_dated.all():
        return _summarise(times[is_dated], visitors[is_dated])
    if not len(times):
        return np.zeros(0, np.int64)
    first = int(times.min()) // DAY
    came = np.zeros((int(times.max()) // DAY - first + 1, _SLOTS), bool)
    for span in slices(len(times), 2**16):
        came[times[span] // DAY - first, visitors[span] % _SLOTS] = True
    return np.flatnonzero(came) + first * _SLOTS


def plausible_period(visits: Indices) -> Period:
    days, counts = np.unique(np.unique(visits) // _SLOTS, return_counts=True)
    end = _days_until_the_present(days, counts)
    start = _days_before_the_start(days[:end], counts[:end])
    period = Period()
    if start:
        period = period._replace(start=int(days[start]) * DAY)
    if end < len(days):
        period = period._replace(end=(int(days[end - 1]) + 1) * DAY)
    return period


def _days_until_the_present(days: Indices, counts: Indices) -> int:
    end = len(days)
    tomorrow = time.time_ns() // DAY + 1  # the last day that it can be in any time zone
    past = int(days.searchsorted(tomorrow, "right"))
    # Dates that have not come yet need not be few. Made-up data may run on into the future.
    is_minority = counts[past:].sum() < counts[:past].sum()
    if past < end and is_minority and _is_break(days, past):
        end = past
    while start := _start_of_a_slip(days[:end], counts[:end]):
        end = start
    return end


def _days_before_the_start(days: Indices, counts: Indices) -> int:
    """A shop's first sales are sparse, so here the gap must also outlast all that follows."""
    start = 0
    while rest := _start_of_a_slip(-days[start:][::-1], counts[start:][::-1]):
        first = len(days) - rest
        if days[first] - days[first - 1] <= days[-1] - days[first]:
            break
        start = first
    return start


def _start_of_a_slip(days: Indices, counts: Indices) -> int:
    """Where the last stretch starts if it has only a few visits, or else 0."""
    for start in range(len(days) - 1, max(len(days) - 1 - _FEW_VISITS, 0), -1):
        usual = np.median(counts[:start][-_RHYTHM_DAYS:])
        is_few = counts[start:].sum() <= np.clip(usual / 4, 1, _FEW_VISITS)
        if is_few and counts[:start].sum() >= _ENOUGH_VISITS and _is_break(days, start):
            return start
    return 0


def _is_break(days: Indices, at: int) -> bool:
    """Whether the gap before a day is far longer than the ones before that."""
    gaps = np.diff(days[:at][-_RHYTHM_DAYS:])
    usual = np.quantile(gaps, 0.9, method="lower") if len(gaps) else 1
    return bool(days[at] - days[at - 1] >= max(_SHORTEST_GAP, _LONG_GAP * usual))
