"""The lines that came as events. Each stands until a file has the same purchase, view or return.

A file's line is the same if it has the user, the item and the kind, and also the order's number or,
where either lacks one, the day. It cannot matter which of the two came first.
"""

from collections import Counter
from dataclasses import replace

import numpy as np
import pandas as pd

from cfgraph.base.arrays import Flags
from cfgraph.data.lines import Lines, joined
from cfgraph.data.orders.merging import export_of, without_flagged
from cfgraph.data.orders.overlap import with_one_code_per_order
from cfgraph.data.rows import ID_BITS, order_codes
from cfgraph.data.times import DAY

# A sale's kind is its weight, which is at most 1. A cancelled purchase replaces its event too.
_KINDS = {"withdrawn": 1.0, "returns": 2.0, "declined": 3.0, "refunds": 4.0, "logins": 5.0}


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
        numbers = events.order % 2**ID_BITS
        days = 0 if events.time is None else events.time // DAY
        orders = pd.factorize(np.where(numbers > 0, numbers, -days))[0]
        events = replace(events, order=order_codes(events.user, orders, numbers))
    whole = joined([files, events])
    return replace(whole, order=with_one_code_per_order(whole.named_rows().rows).order)


def without_known_keys(events: Lines, held: Lines | None) -> Lines:
    if held is None:
        return events
    keys = np.concatenate([own.detail("key") for own in export_of(held).values()])
    flags = {kind: np.isin(own.detail("key"), keys) for kind, own in export_of(events).items()}
    return without_flagged(events, flags)


def without_copies(lines: Lines, others: Lines | None) -> Lines:
    """Without the lines that are the same as one of the others."""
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
    rows = lines.named_rows().rows
    weights = np.minimum(rows.value, 1.0) if lines.events or lines.key is not None else 1.0
    numbers = lines.detail("receipt")
    if rows.order is not None:
        numbers = np.where(numbers > 0, numbers, rows.order % 2**ID_BITS)
    return pd.DataFrame(
        {
            "user": lines.users.hashes[rows.user],
            "item": lines.items.hashes[rows.item],
            "kind": _KINDS.get(kind, weights),
            "number": numbers,
            "day": 0 if rows.time is None else rows.time // DAY,
        }
    )


def _are_among(rows: pd.DataFrame, known: pd.DataFrame) -> Flags:
    def have_same(column: str, among: pd.DataFrame) -> Flags:
        names = ["user", "item", "kind", column]
        return pd.MultiIndex.from_frame(rows[names]).isin(pd.MultiIndex.from_frame(among[names]))

    if_numbered = have_same("number", known) | have_same("day", known[known["number"] == 0])
    return np.where(rows["number"] > 0, if_numbered, have_same("day", known))
