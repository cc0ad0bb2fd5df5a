"""Which rows count: not second copies, misdated rows, or purchases that were returned."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from cfgraph.base.arrays import Flags, Indices
from cfgraph.data import overlap
from cfgraph.data.lines import Lines, joined, nobody
from cfgraph.data.period import Period, period_of_returns, plausible_period, visits_of
from cfgraph.data.returns import cancelled_by
from cfgraph.data.rows import ID_BITS

RETURNED = "whose items were returned in full"
MISDATED = "with a date far from all the others"
SUPERSEDED = "that another file repeats, corrects or cancels"


def export_of(lines: Lines) -> overlap.Export:
    every = {"sales": lines, **lines.sides()}
    return {kind: every[kind].named_rows() for kind in overlap.KINDS if every.get(kind)}


def without_flagged(lines: Lines, flags: Mapping[str, Flags], reason: str | None = None) -> Lines:
    """`flags` go by the kinds of `export_of`."""
    sides: dict[str, Any] = {
        kind: side.only(~flags[kind]).trimmed() or None
        for kind, side in lines.sides().items()
        if kind in flags
    }
    lines = lines.without(flags["sales"], reason) if "sales" in flags else lines
    if reason and "guests" in flags:
        lines = replace(
            lines, skipped=lines.skipped + Counter({reason: int(flags["guests"].sum())})
        )
    return replace(lines, **sides)


def merged(parts: list[Lines]) -> Lines:
    """Several files as one, with each line once. Of two ratings, `gather` takes the later."""
    parts = list(parts)
    for at in range(1, len(parts)):
        if "users" in parts[at].facts:
            parts[at] = parts[at].counted_after(max(each.last_number() for each in parts[:at]))
    if len(parts) == 1 or any(map(holds_ratings, parts)):
        return joined(parts)
    parts = list(map(with_returns_apart, parts))
    return joined_once(parts, overlap.compare(list(map(export_of, parts))), SUPERSEDED)


def holds_ratings(lines: Lines) -> bool:
    return lines.value is not None and not lines.is_quantity and bool((lines.value != 1).any())


def with_returns_apart(lines: Lines) -> Lines:
    """A negative quantity is a return. A guest's is of no use."""
    if (guests := lines.guests) and guests.is_quantity and guests.value is not None:
        count = Counter({not_positive("quantity"): int((guests.value < 0).sum())})
        lines = replace(lines, guests=guests.only(guests.value >= 0), skipped=lines.skipped + count)
    if lines.value is None or not lines.is_quantity or not (is_return := lines.value < 0).any():
        return lines
    returns = replace(lines, value=-lines.value).only(is_return)
    return lines.with_aside("returns", returns).without(is_return, not_positive("quantity"))


def not_positive(what: str) -> str:
    return f"with a {what} that is not positive (such as returns)"


def joined_once(parts: list[Lines], verdicts: list[overlap.Verdict], reason: str | None) -> Lines:
    whole = joined(parts)
    order = overlap.with_one_code_per_order(whole.named_rows().rows).order
    superseded = {
        kind: np.concatenate([each.superseded.get(kind, np.zeros(0, bool)) for each in verdicts])
        for kind in overlap.KINDS
    }
    return without_flagged(replace(whole, order=order), superseded, reason)


def settled(lines: Lines, beside: Lines | None = None, vouched: int | None = None) -> Lines:
    """`beside` are other rows of the same shop, which help to tell when the present is."""
    lines = unsettled(lines)
    seen = visits_in(lines)
    if beside is not None:
        seen = np.append(seen, visits_in(beside))
        vouched = usual_time(lines)
    return net_of_returns(within(lines, *periods(seen, vouched)))


def unsettled(lines: Lines) -> Lines:
    """With the rows that `settled` took out, for it to judge them again."""
    if not (lines.returned or lines.misdated):
        return lines
    skipped = Counter(
        {why: n for why, n in lines.skipped.items() if why not in (RETURNED, MISDATED)}
    )
    whole = replace(lines, returned=None, misdated=None, skipped=skipped)
    whole = whole.with_restored(lines.returned)
    if not (misdated := lines.misdated):
        return whole
    is_guest = (misdated.users.texts == "")[misdated.user]
    whole = whole.with_restored(misdated.only(~is_guest).trimmed())
    if not is_guest.any():
        return whole
    guests = misdated.only(is_guest).trimmed()
    guests = replace(guests, users=nobody())
    return replace(whole, guests=whole.guests.with_restored(guests) if whole.guests else guests)


def usual_time(lines: Lines) -> int | None:
    """The date of most of the sales."""
    times = [each.time for each in (lines, lines.guests) if each and each.time is not None]
    return int(np.quantile(np.concatenate(times), 0.5, method="lower")) if times else None


def visits_in(lines: Lines) -> Indices:
    visits: list[Indices] = [np.zeros(0, np.int64)]
    if lines.time is not None:
        visits.append(visits_of(lines.time, lines.user))
    if (guests := lines.guests) and guests.time is not None and guests.order is not None:
        visits.append(visits_of(guests.time, guests.order >> ID_BITS))
    return np.concatenate(visits)


def periods(visits: Indices, vouched: int | None = None) -> tuple[Period, Period]:
    """Of the sales, and of the returns."""
    sales = plausible_period(visits, vouched)
    return sales, period_of_returns(visits, sales)


def within(lines: Lines, sales: Period, returns: Period) -> Lines:
    """With the sales outside their period set aside, and without such returns."""
    every = {"sales": lines, **lines.sides()}
    flags = {}
    for kind, period in (("sales", sales), ("guests", sales), ("returns", returns)):
        own = every.get(kind)
        if own is None or own.time is None or period == Period():
            continue
        flags[kind] = period.lacks(own.time)
        if kind != "returns":
            lines = lines.with_aside("misdated", own.only(flags[kind]))
    # Returns were counted as skipped when they were read.
    return without_flagged(lines, flags, MISDATED) if flags else lines


def net_of_returns(lines: Lines) -> Lines:
    if lines.returns is None or lines.returned is not None or not len(lines):
        return lines
    returns = lines.returns.named_rows().over(lines.users, lines.items)
    return without_returned(lines, cancelled_by(lines.named_rows().rows, returns, lines.is_graded))


def without_returned(lines: Lines, cancelled: Flags) -> Lines:
    return lines.with_aside("returned", lines.only(cancelled)).without(cancelled, RETURNED)
