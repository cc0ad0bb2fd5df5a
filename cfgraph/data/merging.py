"""Several files as one set of lines, with each line once."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from cfgraph.base.arrays import Flags
from cfgraph.data import overlap
from cfgraph.data.lines import Lines, joined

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
