"""Several files as one set of lines, with each line once."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import replace
from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd

from cfgraph.base.arrays import Flags
from cfgraph.base.notices import notice
from cfgraph.data.lines import Lines, joined
from cfgraph.data.orders import overlap
from cfgraph.data.orders.period import plausible_period
from cfgraph.data.orders.settling import span_in, visits_in
from cfgraph.data.rows import ID_BITS
from cfgraph.data.times import NO_TIME

SUPERSEDED = "that another file repeats, corrects or cancels"


def export_of(lines: Lines) -> overlap.Export:
    every = {"sales": lines, **lines.sides()}
    return {kind: every[kind] for kind in overlap.KINDS if every.get(kind)}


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
    if len(parts) == 1:
        return joined(parts)
    verdicts = None
    if not any(map(holds_ratings, parts)):
        parts = list(map(with_returns_apart, parts))
        parts[1:] = [with_orders_continued(part, last) for last, part in pairwise(parts)]
        verdicts = overlap.compare(list(map(export_of, parts)))
    for at, part in enumerate(parts):
        if at and len(part) and part.time is None and parts[0].time is not None:
            parts[at] = dated_like(part, joined(parts[:at]))
    return joined(parts) if verdicts is None else joined_once(parts, verdicts, SUPERSEDED)


def with_orders_continued(more: Lines, earlier: Lines) -> Lines:
    """A file may start inside an order whose customer and date stand on its first line only."""
    for kind, heads in (("sales", earlier), ("withdrawn", earlier.withdrawn)):
        guests = more.guests
        if not (guests and heads) or guests.time is None or heads.time is None:
            continue
        if guests.order is None or heads.order is None or not (guests.time == NO_TIME).any():
            continue
        last = pd.Series(np.arange(len(heads))).groupby(heads.order % 2**ID_BITS).last()
        head = last[last.index > 0].reindex(guests.order % 2**ID_BITS, fill_value=-1).to_numpy()
        is_rest = (head >= 0) & (guests.time == NO_TIME)
        rest = replace(guests, users=heads.users, user=heads.user[head], time=heads.time[head])
        if heads.status is not None:
            rest = replace(rest, status=heads.status[head])
        rest = rest.only(is_rest).trimmed()
        more = replace(more, guests=guests.only(~is_rest).trimmed() or None)
        more = more.with_restored(rest) if kind == "sales" else more.with_aside(kind, rest)
    return more


def dated_like(more: Lines, held: Lines) -> Lines:
    present = span_in(held, plausible_period(visits_in(held)))
    latest = None if present is None else present.last
    if latest is not None and more.time is None and len(more):
        notice(f"The rows of {more.source} have no dates, so they count as of the latest date.")

    def dated(lines: Lines) -> Lines:
        if latest is None:
            return replace(lines, time=None)
        return lines if lines.time is not None else replace(lines, time=np.full(len(lines), latest))

    return dated(more).with_sides(dated)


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
