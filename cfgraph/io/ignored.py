"""Leaving postage, fees and other such items out of the rows."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from cfgraph.io.lines import Lines


def without_items(lines: Lines, ignored: Sequence[str]) -> Lines:
    if not ignored:
        return lines
    found = lines.items.find(ignored)
    kept = lines.without(np.isin(lines.item, found[found >= 0]), "of ignored items")
    guests, returns = (
        None if each is None else without_items(each, ignored)
        for each in (lines.guests, lines.returns)
    )
    skipped = kept.skipped if guests is None else kept.skipped + guests.skipped
    return replace(
        kept,
        guests=None if guests is None else guests.only(np.ones(len(guests), bool)),
        returns=returns.trimmed() if returns else None,
        skipped=skipped,
        titles={item: title for item, title in lines.titles.items() if item not in ignored},
    )
