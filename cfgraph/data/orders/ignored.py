"""Leaving out the rows of ignored items, such as postage, and of forgotten users."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from cfgraph.base.arrays import Flags
from cfgraph.data.lines import Lines
from cfgraph.data.orders.forgotten import Forgotten

_REASON = "of ignored items"


def without_items(lines: Lines, ignored: Sequence[str]) -> Lines:
    if not ignored:
        return lines

    def is_ignored(own: Lines) -> Flags:
        return np.isin(own.item, own.items.find(ignored))

    kept = lines.without(is_ignored(lines), _REASON)
    of_guests = int(is_ignored(lines.guests).sum()) if lines.guests else 0
    return replace(
        kept.with_sides(lambda side: side.only(~is_ignored(side))),
        logins=lines.logins,  # whose items are devices
        skipped=kept.skipped + Counter({_REASON: of_guests}),
    )


def without_forgotten(lines: Lines, forgotten: Forgotten | None) -> Lines:
    if forgotten is None:
        return lines
    kept = lines.without(forgotten.covers(lines), "of forgotten users").trimmed()
    return kept.with_sides(lambda side: side.only(~forgotten.covers(side)))
