"""`Lines`: rows as they were read, and several files of them joined."""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import reduce
from typing import Any

import numpy as np

from cfgraph.base.arrays import Flags, Floats, Indices
from cfgraph.base.errors import CfgraphError
from cfgraph.base.spelling import option
from cfgraph.data.ids import Vocabulary
from cfgraph.data.rows import ID_BITS
from cfgraph.data.times import DAY
from cfgraph.io.order_lines import order_codes


@dataclass
class Lines:
    """Rows in file order, repeats included."""

    source: str
    users: Vocabulary
    items: Vocabulary
    user: Indices
    item: Indices
    value: Floats | None = None
    time: Indices | None = None
    order: Indices | None = None
    is_quantity: bool = False
    titles: dict[str, str] = field(default_factory=dict)
    where: Callable[[int], str] = lambda row: f"entry {row + 1}"
    facts: dict[str, Any] = field(default_factory=dict)
    skipped: Counter[str] = field(default_factory=Counter)
    uses_every_id: bool = False  # known to, so that `trimmed` need not look
    guests: "Lines | None" = None  # the orders that have no user
    returns: "Lines | None" = None  # with positive quantities, or 0 for a refunded order's line
    withdrawn: "Lines | None" = None  # of cancelled orders, which an earlier export may have had
    declined: "Lines | None" = None  # what users disliked, hid or marked as not interesting
    events: Counter[str] = field(default_factory=Counter)  # rows by kind; values are their weights
    is_graded: bool = False  # those weights are already the ones of `Feedback`

    def __len__(self) -> int:
        return len(self.item)

    def without(self, unusable: Flags, reason: str | None) -> "Lines":
        """Drop rows, counting them under the reason."""
        if not unusable.any():
            return self
        keep, where = np.flatnonzero(~unusable), self.where
        return replace(
            self,
            user=self.user[keep],
            item=self.item[keep],
            value=None if self.value is None else self.value[keep],
            time=None if self.time is None else self.time[keep],
            order=None if self.order is None else self.order[keep],
            where=lambda row: where(int(keep[row])),
            uses_every_id=False,
            skipped=self.skipped + Counter({reason: int(unusable.sum())} if reason else {}),
        )

    def only(self, kept: Flags) -> "Lines":
        """Some rows, without what was counted or set aside."""
        alone = replace(
            self, guests=None, returns=None, withdrawn=None, skipped=Counter(), uses_every_id=False
        )
        return alone.without(~kept, None)

    def with_returns(self, more: "Lines") -> "Lines":
        more = replace(more.trimmed(), titles={}, is_quantity=True, events=Counter())
        return replace(self, returns=_both(self.returns, more)) if len(more) else self

    def trimmed(self) -> "Lines":
        """Forget the ids that only skipped rows had."""
        if self.uses_every_id:
            return self
        users, user = _used(self.users, self.user)
        items, item = _used(self.items, self.item)
        return replace(self, users=users, user=user, items=items, item=item)


def nobody() -> Vocabulary:
    """The user of rows that have none."""
    return Vocabulary(np.array([""], object))


def _used(vocabulary: Vocabulary, indices: Indices) -> tuple[Vocabulary, Indices]:
    used = np.zeros(len(vocabulary), bool)
    used[indices] = True
    if used.all():
        return vocabulary, indices
    return vocabulary.take(used), (np.cumsum(used, dtype=np.int32) - 1)[indices]


def joined(parts: list[Lines]) -> Lines:
    """Several files as one, in the order given."""
    first, *others = [part for part in parts if len(part)] or parts[:1]
    guests, returns, withdrawn = (
        reduce(_both, [getattr(part, name) for part in parts])
        for name in ("guests", "returns", "withdrawn")
    )
    for part in others:
        if (part.value is None or part.is_quantity) != (first.value is None or first.is_quantity):
            raise CfgraphError(
                f"Only one of {first.source} and {part.source} has a rating column. "
                f"Pass {option('feedback', 'interactions')} with "
                f"{option('rating_column', 'none')} to count both."
            )
        if (part.time is None) != (first.time is None):
            raise CfgraphError(
                f"Only one of {first.source} and {part.source} has dates. "
                f"Pass {option('time_column', 'none')} to ignore them."
            )
        first = _append(first, part)
    skipped = sum((part.skipped for part in parts), Counter[str]())
    return replace(first, guests=guests, returns=returns, withdrawn=withdrawn, skipped=skipped)


def _both(first: Lines | None, second: Lines | None) -> Lines | None:
    if first is None or second is None:
        return second if first is None else first
    return _append(first, second)


def _append(first: Lines, second: Lines) -> Lines:
    users, old_user, new_user = first.users.union(second.users)
    items, old_item, new_item = first.items.union(second.items)
    both = (first, second)
    values = [np.ones(len(part)) if part.value is None else part.value for part in both]
    size, here, there = len(first), first.where, second.where
    return Lines(
        f"{first.source} and {second.source}" if " and " not in first.source else first.source,
        users,
        items,
        np.concatenate([old_user[first.user], new_user[second.user]]),
        np.concatenate([old_item[first.item], new_item[second.item]]),
        None if first.value is None and second.value is None else np.concatenate(values),
        None if first.time is None or second.time is None else np.append(first.time, second.time),
        _orders_of_both(first, second),
        first.is_quantity or second.is_quantity,
        first.titles | second.titles,
        lambda row: here(row) if row < size else there(row - size),
        first.facts,
        events=first.events + second.events,
        is_graded=first.is_graded or second.is_graded,
    )


def _orders_of_both(first: Lines, second: Lines) -> Indices | None:
    """Where only one part has orders, a user's rows of one day in the other are an order."""
    if first.order is None and second.order is None:
        return None
    earlier, later = (
        order_codes(part.user, np.zeros(len(part), int) if part.time is None else part.time // DAY)
        if part.order is None
        else part.order
        for part in (first, second)
    )
    return np.append(earlier, later + ((int(earlier.max(initial=0)) >> ID_BITS) + 1 << ID_BITS))
