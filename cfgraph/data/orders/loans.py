"""Whether the status "returned" undoes a sale, or only ends a loan. All lines together decide."""

from collections import Counter
from dataclasses import replace

import numpy as np

from cfgraph.data.lines import Lines

# A line's `status`: 0 where its file had none, and UNKNOWN where an old model did not keep it.
UNKNOWN, OTHER, LENT, HANDED_BACK = -1, 1, 2, 3
SENT_BACK = "of returned orders"
_MOSTLY_RETURNED = 0.6  # of the lines; no shop gets that much back, but a library does
_FEWEST_LINES = 20  # before a share of them is no accident


def count_statuses(lines: Lines) -> Counter[int]:
    counts = Counter({OTHER: len(lines.withdrawn or ())})
    for own in filter(None, (lines, lines.guests)):
        statuses, sizes = np.unique(own.detail("status"), return_counts=True)
        counts.update(dict(zip(statuses.tolist(), sizes.tolist(), strict=True)))
    return counts


def are_loans(counts: Counter[int], status_column: str | int | None = None) -> bool:
    """A caller who names the column says that its statuses undo sales, and "none" that none do."""
    if status_column is not None:
        return str(status_column).lower() == "none"
    judged = max(counts.total() - counts[UNKNOWN], _FEWEST_LINES)
    return counts[LENT] > 0 or counts[HANDED_BACK] > _MOSTLY_RETURNED * judged


def without_sent_back(lines: Lines, lends: bool) -> Lines:
    """Unless they are loans, returned lines go where those of a refunded order do."""
    if lends:
        return lines
    guests = lines.guests
    if guests and (is_back := guests.detail("status") == HANDED_BACK).any():
        skipped = lines.skipped + Counter({SENT_BACK: int(is_back.sum())})
        lines = replace(lines, guests=guests.only(~is_back) or None, skipped=skipped)
    if lines.status is None:
        return lines
    is_back = lines.status == HANDED_BACK
    returns = replace(lines, value=np.zeros(len(lines))).only(is_back).bare()
    return lines.with_aside("returns", returns).without(is_back, SENT_BACK)
