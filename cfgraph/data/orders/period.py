"""The period that rows really cover, so that a mistyped date does not move the present.

The days with rows fall into stretches, parted by gaps that are far longer than the usual ones. A
stretch at either end is a slip if it has only a few visits. After a real break, trade resumes.
A slip's rows are kept, and count as of the nearer end of the period.
"""

import time
from typing import NamedTuple

import numpy as np

from cfgraph.base.arrays import Flags, Indices, slices
from cfgraph.data.times import DAY, NO_TIME, UNDATED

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


def visits_of(times: Indices, visitors: Indices) -> Indices:
    """A small summary of who came on which day. Those of several files can be concatenated."""
    is_dated = Period().holds(times)
    if not is_dated.all():
        return visits_of(times[is_dated], visitors[is_dated])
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


def _tomorrow() -> int:
    """The last day that it can be anywhere, whatever the export's time zone."""
    return time.time_ns() // DAY + 1


def _days_until_the_present(days: Indices, counts: Indices) -> int:
    end = len(days)
    past = int(days.searchsorted(_tomorrow(), "right"))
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
