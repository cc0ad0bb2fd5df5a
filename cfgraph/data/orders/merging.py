"""Several files, and the events of a store, as one set of lines, with each line once.

An event's line stands until a file has the same purchase, view or return.
"""

from collections import Counter
from collections.abc import Mapping
from dataclasses import replace
from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd

from cfgraph.base.arrays import Flags
from cfgraph.base.notices import notice
from cfgraph.data.lines import Lines, joined, order_hashes
from cfgraph.data.orders import overlap
from cfgraph.data.orders.period import find_span
from cfgraph.data.rows import order_codes
from cfgraph.data.times import DAY, NO_TIME

SUPERSEDED = "that another file repeats, corrects or cancels"
# A sale's kind is its weight, which is at most 1. A cancelled purchase replaces its event too.
_KINDS = {"withdrawn": 1.0, "returns": 2.0, "declined": 3.0, "refunds": 4.0, "logins": 5.0}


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
        lines = lines.with_skipped(reason, flags["guests"].sum())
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
        last = pd.Series(np.arange(len(heads))).groupby(order_hashes(heads)).last()
        head = last[last.index > 0].reindex(order_hashes(guests), fill_value=-1).to_numpy()
        is_rest = (head >= 0) & (guests.time == NO_TIME)
        rest = replace(guests, users=heads.users, user=heads.user[head], time=heads.time[head])
        if heads.status is not None:
            rest = replace(rest, status=heads.status[head])
        rest = rest.only(is_rest).trimmed()
        more = replace(more, guests=guests.only(~is_rest).trimmed() or None)
        more = more.with_restored(rest) if kind == "sales" else more.with_aside(kind, rest)
    return more


def dated_like(more: Lines, held: Lines) -> Lines:
    latest = max(find_span([held]), default=None)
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
    if lines.guests and lines.guests.is_quantity:
        lines = lines.without_guests(lines.guests.rows.value < 0, not_positive("quantity"))
    if lines.value is None or not lines.is_quantity or not (lines.value < 0).any():
        return lines
    is_return = lines.value < 0
    returns = replace(lines, value=-lines.value).only(is_return)
    return lines.with_aside("returns", returns).without(is_return, not_positive("quantity"))


def not_positive(what: str) -> str:
    return f"with a {what} that is not positive (such as returns)"


def join_orders(parts: list[Lines]) -> Lines:
    """Joined, so that an order which stands in several parts has one code."""
    whole = joined(parts)
    return replace(whole, order=overlap.with_one_code_per_order(whole.rows).order)


def joined_once(parts: list[Lines], verdicts: list[overlap.Verdict], reason: str | None) -> Lines:
    superseded = {
        kind: np.concatenate([each.superseded.get(kind, np.zeros(0, bool)) for each in verdicts])
        for kind in overlap.KINDS
    }
    return without_flagged(join_orders(parts), superseded, reason)


def split_events(lines: Lines) -> tuple[Lines, Lines | None]:
    """The lines of files, and those of events if there are any."""
    if all(own.key is None for own in export_of(lines).values()):
        return lines, None
    are_events = {kind: own.detail("key") != 0 for kind, own in export_of(lines).items()}
    events = without_flagged(lines, {kind: ~flags for kind, flags in are_events.items()})
    files = replace(without_flagged(lines, are_events), key=None)
    files = files.with_sides(lambda side: replace(side, key=None))
    return files, replace(events, events=Counter(), skipped=Counter())


def join_events(files: Lines, events: Lines) -> Lines:
    """The events' orders are numbered anew, since one order may have come in several updates."""
    if events.order is not None:
        numbers = order_hashes(events)
        days = 0 if events.time is None else events.time // DAY
        orders = pd.factorize(np.where(numbers > 0, numbers, -days))[0]
        events = replace(events, order=order_codes(events.user, orders, numbers))
    return join_orders([files, events])


def without_known_keys(events: Lines, held: Lines | None) -> Lines:
    if held is None:
        return events
    keys = np.concatenate([own.detail("key") for own in export_of(held).values()])
    flags = {kind: np.isin(own.detail("key"), keys) for kind, own in export_of(events).items()}
    return without_flagged(events, flags)


def without_copies(lines: Lines, others: Lines | None) -> Lines:
    """Without the lines that are the same as one of the others, whichever came first.

    An event and a file's line are the same if they share the user, the item and the kind, and also
    the order's number or, where either lacks one, the day.
    """
    if others is None or not export_of(lines) or not export_of(others):
        return lines
    users = np.concatenate([own.users.hashes for own in export_of(lines).values()])
    theirs = []
    for kind, own in export_of(others).items():
        suspects = own.only(np.isin(own.users.hashes, users)[own.user])
        theirs.append(_describe(suspects, kind))
    known = pd.concat(theirs)
    flags = {
        kind: _are_among(_describe(own, kind), known) for kind, own in export_of(lines).items()
    }
    return without_flagged(lines, flags)


def _describe(lines: Lines, kind: str) -> pd.DataFrame:
    rows = lines.rows
    weights = np.minimum(rows.value, 1.0) if lines.events or lines.key is not None else 1.0
    receipts = lines.detail("receipt")
    return pd.DataFrame(
        {
            "user": lines.users.hashes[rows.user],
            "item": lines.items.hashes[rows.item],
            "kind": _KINDS.get(kind, weights),
            "number": np.where(receipts > 0, receipts, order_hashes(rows)),
            "day": 0 if rows.time is None else rows.time // DAY,
        }
    )


def _are_among(rows: pd.DataFrame, known: pd.DataFrame) -> Flags:
    def have_same(column: str, among: pd.DataFrame) -> Flags:
        names = ["user", "item", "kind", column]
        return pd.MultiIndex.from_frame(rows[names]).isin(pd.MultiIndex.from_frame(among[names]))

    if_numbered = have_same("number", known) | have_same("day", known[known["number"] == 0])
    return np.where(rows["number"] > 0, if_numbered, have_same("day", known))
