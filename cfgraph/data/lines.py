"""`Lines`: rows as they were read, and several files of them joined."""

from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import reduce
from typing import Any

import numpy as np

from cfgraph.base.arrays import Array, Flags, Floats, Indices
from cfgraph.base.errors import CfgraphError
from cfgraph.base.spelling import option
from cfgraph.data.ids import Vocabulary
from cfgraph.data.rows import ID_BITS, NamedRows, Rows, order_codes
from cfgraph.data.times import DAY

SIDES = ("guests", "returns", "returned", "declined", "withdrawn", "refunds", "logins")
# The columns that only some files have, and what stands in them for a line of another file.
DETAILS: dict[str, Any] = {
    "price": np.nan,
    "title": "",
    "receipt": 0,
    "status": np.int8(0),
    "key": 0,
}
COLUMNS = ("user", "item", "value", "time", "order", *DETAILS)

# Two facts about a file that names no customers.
COUNTED_USERS = {"users": "counted"}  # its baskets are numbered
STAND_INS = "stand_in"  # the column that serves as the user instead, such as the order's number


def _entry(row: int) -> str:
    return f"entry {row + 1}"


@dataclass
class Lines:
    """Rows in file order, repeats included. `settling.py` decides which of them count."""

    source: str
    users: Vocabulary
    items: Vocabulary
    user: Indices
    item: Indices
    value: Floats | None = None
    time: Indices | None = None  # as the file has it, or `NO_TIME`
    order: Indices | None = None
    is_quantity: bool = False
    price: Floats | None = None  # of one unit; NaN where a line has none
    title: Array | None = None  # the item's name as this line has it; empty where it has none
    receipt: Indices | None = None  # in a log of events, a hash of the order's number, or 0
    status: Indices | None = None  # as far as it tells a loan from a sale; see `are_loans`
    key: Indices | None = None  # of the event that a line came as, or 0; see `merging.py`
    where: Callable[[int], str] = _entry
    facts: dict[str, Any] = field(default_factory=dict)
    skipped: Counter[str] = field(default_factory=Counter)
    uses_every_id: bool = False  # known to, so that `trimmed` need not look
    guests: "Lines | None" = None  # the orders that have no user
    returns: "Lines | None" = None  # with their quantities, or 0 for a refunded order's line
    returned: "Lines | None" = None  # once settled: the rows that a return or a dislike cancels
    declined: "Lines | None" = None  # what users disliked, hid or marked as not interesting
    withdrawn: "Lines | None" = None  # the lines of cancelled orders, which must not come back
    refunds: "Lines | None" = None  # of whole orders; the value is the order's `receipt`
    logins: "Lines | None" = None  # the user is an account, and the item is its device
    events: Counter[str] = field(default_factory=Counter)  # rows by kind; values are their weights
    is_graded: bool = False  # those weights are already the ones of `Feedback`

    @classmethod
    def of(cls, source: str, named: NamedRows) -> "Lines":
        return cls(source, named.users, named.items, *named.rows, is_quantity=True)

    @property
    def rows(self) -> Rows:
        values = np.ones(len(self)) if self.value is None else self.value
        return Rows(self.user, self.item, values, self.time, self.order)

    def named_rows(self) -> NamedRows:
        return NamedRows(self.users, self.items, self.rows)

    def detail(self, name: str) -> Array:
        """A column of `DETAILS`, which is blank if these lines lack it."""
        column = getattr(self, name)
        if column is not None:
            return column
        return np.full(len(self), DETAILS[name], object if name == "title" else None)

    def sides(self) -> dict[str, "Lines"]:
        """The rows that are no part of a user's history, by their kind."""
        return {name: side for name in SIDES if (side := getattr(self, name))}

    def with_sides(self, change: Callable[["Lines"], "Lines"]) -> "Lines":
        """With each of those changed."""
        changed: dict[str, Any] = {
            name: change(side).trimmed() or None for name, side in self.sides().items()
        }
        return replace(self, **changed)

    def __len__(self) -> int:
        return len(self.item)

    def without(self, unusable: Flags, reason: str | None) -> "Lines":
        """Drop rows, counting them under the reason."""
        if not unusable.any():
            return self
        keep = np.flatnonzero(~unusable)
        where = self.where
        columns = {name: getattr(self, name) for name in COLUMNS}
        kept: dict[str, Any] = {
            name: column[keep] for name, column in columns.items() if column is not None
        }
        return replace(
            self,
            where=lambda row: where(int(keep[row])),
            uses_every_id=False,
            skipped=self.skipped + Counter({reason: int(unusable.sum())} if reason else {}),
            **kept,
        )

    def without_any(self, unusable: Mapping[str, Flags]) -> "Lines":
        """Each row is counted under the first reason that applies."""
        dropped = np.zeros(len(self), bool)
        lines = self
        for reason, flags in unusable.items():
            if np.any(flags):
                lines = lines.with_skipped(reason, np.count_nonzero(flags & ~dropped))
                dropped |= flags
        return lines.without(dropped, None)

    def without_anywhere(self, find: Callable[["Lines"], Flags], reason: str | None) -> "Lines":
        """Drop the rows that a function flags, from those that are set aside too."""
        return self.without(find(self), reason).with_sides(lambda side: side.only(~find(side)))

    def with_skipped(self, reason: str, count: Any) -> "Lines":
        return replace(self, skipped=self.skipped + Counter({reason: int(count)}))

    def without_guests(self, unusable: Flags, reason: str) -> "Lines":
        """Drop some of the guests' rows. They are counted with the others."""
        assert self.guests is not None
        guests = self.guests.only(~unusable)
        return replace(self.with_skipped(reason, unusable.sum()), guests=guests or None)

    def with_guests_apart(self, is_guest: Flags) -> "Lines":
        """With these rows among the guests'."""
        if not is_guest.any():
            return self
        guests = self.only(is_guest).anonymous()
        guests = replace(guests, order=_orders(self)[is_guest], events=Counter())
        if self.guests:
            guests = self.guests.followed_by(guests)
        return replace(self.without(is_guest, None), guests=guests or None)

    def anonymous(self) -> "Lines":
        return replace(self, users=nobody(), user=np.zeros(len(self), np.int32))

    def bare(self) -> "Lines":
        """Without the columns of `DETAILS` that only a sale needs."""
        return replace(self, price=None, title=None, receipt=None, status=None)

    def detached(self) -> "Lines":
        """Without the way back to the file's lines, which keeps the whole table in memory."""
        lines = self.with_sides(lambda side: replace(side, where=_entry))
        return replace(lines, where=_entry)

    def is_of(self, users: Iterable[Any]) -> Flags:
        return np.isin(self.user, self.users.find(users))

    def only(self, kept: Flags) -> "Lines":
        """Some rows, without what was counted or set aside."""
        sides: dict[str, Any] = dict.fromkeys(SIDES)
        alone = replace(self, skipped=Counter(), uses_every_id=False, **sides)
        return alone.without(~kept, None)

    def with_aside(self, name: str, more: "Lines") -> "Lines":
        more = replace(more.trimmed(), is_quantity=True, events=Counter())
        side: dict[str, Any] = {name: _both(getattr(self, name), more)}
        return replace(self, **side) if len(more) else self

    def with_restored(self, more: "Lines | None") -> "Lines":
        """With rows that were set aside from these, and so keep their orders' codes."""
        if not more:
            return self
        both = _append(self, more, keeps_codes=True)
        return replace(both, source=self.source, is_quantity=self.is_quantity)

    def followed_by(self, more: "Lines") -> "Lines":
        """With the rows of other orders."""
        return replace(_append(self, more), source=self.source)

    def counted_after(self, last: int) -> "Lines":
        """Every file numbers its baskets from 1, so those of a later one have to go on."""
        if "users" not in self.facts:
            return self
        texts = np.array([str(int(text) + last) for text in self.users.texts], object)
        return replace(self, users=Vocabulary(texts))

    def last_number(self) -> int:
        return max((int(text) for text in self.users.texts if text.isdecimal()), default=0)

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


def order_hashes(rows: Rows | Lines) -> Indices:
    """A hash of the number of each row's order, or 0 where it has none."""
    if rows.order is None:
        return np.zeros(len(rows.user), np.int64)
    return rows.order.astype(np.int64, copy=False) & (2**ID_BITS - 1)


def _used(vocabulary: Vocabulary, indices: Indices) -> tuple[Vocabulary, Indices]:
    used = np.zeros(len(vocabulary), bool)
    used[indices] = True
    if used.all():
        return vocabulary, indices
    return vocabulary.take(used), (np.cumsum(used, dtype=np.int32) - 1)[indices]


def joined(parts: list[Lines]) -> Lines:
    """Several files as one, in the order given."""
    first, *others = [part for part in parts if len(part)] or parts[:1]
    sides: dict[str, Any] = {
        name: reduce(_both, [getattr(part, name) for part in parts]) for name in SIDES
    }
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
    return replace(first, skipped=skipped, **sides)


def _both(first: Lines | None, second: Lines | None) -> Lines | None:
    if first is None or second is None:
        return second if first is None else first
    return _append(first, second)


def _append(first: Lines, second: Lines, keeps_codes: bool = False) -> Lines:
    order = None
    if first.order is not None or second.order is not None:
        earlier = _orders(first)
        offset = 0 if keeps_codes else (int(earlier.max(initial=0)) >> ID_BITS) + 1 << ID_BITS
        order = np.append(earlier, _orders(second) + offset)
    users, old_user, new_user = first.users.union(second.users)
    items, old_item, new_item = first.items.union(second.items)
    value = None
    if first.value is not None or second.value is not None:
        value = np.append(first.rows.value, second.rows.value)
    time = None
    if first.time is not None and second.time is not None:
        time = np.append(first.time, second.time)
    details: dict[str, Any] = {
        name: np.append(first.detail(name), second.detail(name))
        for name in DETAILS
        if getattr(first, name) is not None or getattr(second, name) is not None
    }
    size, here, there = len(first), first.where, second.where
    return replace(
        first,
        source=first.source if " and " in first.source else f"{first.source} and {second.source}",
        users=users,
        items=items,
        user=np.append(old_user[first.user], new_user[second.user]),
        item=np.append(old_item[first.item], new_item[second.item]),
        value=value,
        time=time,
        order=order,
        is_quantity=first.is_quantity or second.is_quantity,
        where=lambda row: here(row) if row < size else there(row - size),
        uses_every_id=False,
        events=first.events + second.events,
        is_graded=first.is_graded or second.is_graded,
        **details,
    )


def _orders(lines: Lines) -> Indices:
    """Where no column names orders, a user's rows of one day are one."""
    if lines.order is not None:
        return lines.order
    days = np.zeros(len(lines), int) if lines.time is None else lines.time // DAY
    return order_codes(lines.user, days)
