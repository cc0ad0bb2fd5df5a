"""Leaving out the rows of ignored items, such as postage, and of forgotten users."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from cfgraph.base.arrays import Flags
from cfgraph.data.forgotten import Forgotten
from cfgraph.data.lines import Lines
from cfgraph.data.times import UNDATED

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
        skipped=kept.skipped + Counter({_REASON: of_guests}),
        titles={item: title for item, title in lines.titles.items() if item not in ignored},
    )


def without_forgotten(lines: Lines, forgotten: Forgotten | None) -> Lines:
    """Only a later date shows that a row is new, and that its user has come back."""
    if forgotten is None:
        return lines

    def is_old(own: Lines) -> Flags:
        at = forgotten.find(own.users.texts)[own.user]
        if own.time is None:
            return at >= 0
        return (at >= 0) & ((own.time <= forgotten.until[at]) | (own.time == UNDATED))

    kept = lines.without(is_old(lines), "of forgotten users").trimmed()
    return without_lost_titles(kept.with_sides(lambda side: side.only(~is_old(side))), lines)


def without_lost_titles(lines: Lines, earlier: Lines) -> Lines:
    """Without the titles of the items that only the earlier rows had."""
    lost = _items_in(earlier) - _items_in(lines)

    def cleared(own: Lines) -> Lines:
        titles = {item: title for item, title in own.titles.items() if item not in lost}
        return replace(own, titles=titles)

    return cleared(lines).with_sides(cleared)  # the guests' rows carry the whole file's titles


def _items_in(lines: Lines) -> set[str]:
    every = [lines, *lines.sides().values()]
    return {item for each in every for item in each.trimmed().items.texts}
