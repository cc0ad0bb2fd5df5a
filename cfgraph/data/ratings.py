"""`Ratings`: validated feedback, as indices into two vocabularies."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from scipy.sparse import csr_array

from cfgraph.base.arrays import (
    Flags,
    Indices,
    keep_entries,
    row_of_entries,
)
from cfgraph.data.catalogue.table import ItemTable
from cfgraph.data.feedback import Feedback
from cfgraph.data.ids import Vocabulary
from cfgraph.data.lines import Lines
from cfgraph.data.orders.fees import fees_among
from cfgraph.data.orders.forgotten import Forgotten
from cfgraph.data.orders.settling import cancelled_by
from cfgraph.data.plan import Plan
from cfgraph.data.rows import NamedRows, Rows, gather
from cfgraph.data.scale import Scale
from cfgraph.data.times import UNDATED, show_moment

# The fields of rows that are no part of anybody's history.
ASIDE = ("returns", "returned", "declined")
# From the key under which `summary` shows an option of the plan to its name.
SHOWN_OPTIONS = {
    "ignored_items": "ignore_items",
    "event_weights": "event_weight",
    "missing": "missing",
}


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Ratings:
    """Who rated or bought what. Make one with `read_ratings`.

    `len(ratings)`, `feedback`, `summary()` and `to_frame()` are public; the rest is internal.
    """

    users: Vocabulary
    items: Vocabulary
    matrix: csr_array  # users × items, one entry per distinct pair; zero is a value
    meaning: Feedback
    times: Indices | None = None  # the latest time of each entry of `matrix`
    events: Rows | None = None  # interactions with dates or orders, one by one in file order
    is_ordered: bool = False  # `events` stand in their sequence; only the ledger has dates
    guests: Rows | None = None  # the orders that have no user; their `user` means nothing
    returns: NamedRows | None = None  # with their quantities, or 0 for a refunded order's line
    returned: NamedRows | None = None  # the rows that those, or a dislike, cancel
    declined: NamedRows | None = None  # what users disliked, hid or marked as not interesting
    # The lines as they were read, where those say more than all the fields above: each line's
    # price and title, cancelled orders, mistyped dates. Updates and exports start from them.
    ledger: Lines | None = None
    plan: Plan = field(default_factory=Plan)
    forgotten: Forgotten | None = None
    table: ItemTable | None = None
    # These three go by the text of each item's id.
    given_titles: dict[str, str] = field(default_factory=dict)  # by the caller
    usual_titles: dict[str, str] = field(default_factory=dict)  # on the lines
    prices: dict[str, float] = field(default_factory=dict)  # on the lines
    reading: dict[str, Any] = field(default_factory=dict)  # what `inspect` tells of it

    def __len__(self) -> int:
        return int(self.matrix.nnz)

    def __repr__(self) -> str:
        counts = f"{len(self):,} {self.feedback}, {len(self.users):,} users"
        scale = f", scale {self.scale}" if self.is_explicit else ""
        return f"<Ratings: {counts}, {len(self.items):,} items{scale}>"

    @cached_property
    def titles(self) -> dict[str, str]:
        """The caller's beat the catalogue's, and both beat those of the lines."""
        listed = {} if self.table is None else self.table.titles
        return self.usual_titles | listed | self.given_titles

    @property
    def ignored_items(self) -> list[str]:
        return self.plan.options.get("ignore_items", [])

    @property
    def feedback(self) -> str:
        return self.meaning.kind

    @property
    def scale(self) -> Scale:
        return self.meaning.scale

    @property
    def is_graded(self) -> bool:
        return self.meaning.is_graded

    @property
    def is_explicit(self) -> bool:
        return self.meaning.is_explicit

    @property
    def has_entries(self) -> Flags:
        """For each user. A split keeps the ids of those whose rows it hides."""
        return np.diff(self.matrix.indptr) > 0

    def summary(self) -> dict[str, Any]:
        """The counts, the scale, and how the source was read."""
        rated = self.is_explicit and len(self) > 0
        facts: dict[str, Any] = {
            "users": len(self.users),
            "items": len(self.items),
            "ratings": len(self),
            "feedback": self.feedback,
            "scale": [self.scale.low, self.scale.high] if rated else None,
            "mean": float(self.matrix.data.mean()) if rated else None,
        }
        if rated:
            facts["scale_source"] = "declared" if self.scale.declared else "inferred"
            facts["like_threshold"] = self.meaning.given_scale.like_threshold
        if self.times is not None and len(self):
            first: Any = self.times if self.events is None else self.events.time
            facts["period"] = [show_moment(int(np.min(first))), show_moment(int(self.times.max()))]
        if self.guests is not None or self.table is not None:
            facts["items"] = int(np.count_nonzero(np.bincount(self.matrix.indices)))
        if self.table is not None:
            facts["catalogue"] = {
                "items": len(self.table.items),
                "columns": list(self.table.columns),
            }
        if self.guests is not None:
            facts["guest_orders"] = len(np.unique(np.asarray(self.guests.order)))
            facts["guest_rows"] = len(self.guests.item)
        if not self.is_explicit:
            fees = self.items.texts[fees_among(self.items, self.titles, self.matrix)].tolist()
            facts |= {"likely_fees": fees} if fees else {}
        for key, name in SHOWN_OPTIONS.items():
            if name in self.plan.options:
                facts[key] = self.plan.options[name]
        return facts | self.reading

    def with_meaning(self, **changes: Any) -> "Ratings":
        return replace(self, meaning=self.meaning._replace(**changes))

    def guests_alone(self) -> "Ratings":
        """The guests' orders, each as a user of its own."""
        assert self.guests is not None
        codes, user = np.unique(np.asarray(self.guests.order), return_inverse=True)
        alone = replace(self, users=Vocabulary.counting(len(codes)), guests=None)
        return alone.with_rows(self.guests._replace(user=user))

    def guests_before(self, moment: int) -> "Ratings":
        if self.guests is None or self.guests.time is None:
            return self
        earlier = self.guests.time < moment
        return replace(self, guests=self.guests.take(earlier) if earlier.any() else None)

    def before(self, moment: int) -> "Ratings":
        """What an export of just before a moment would have held.

        A purchase that was returned later is still there, if its user has any other row and its
        item is known. After `with_returned`, all of them are.
        """
        return self.between(np.iinfo(np.int64).min, moment).guests_before(moment)

    def with_returned(self) -> "Ratings":
        """With the returned purchases and their ids, to be netted by `before` and `between`."""
        if self.returned is None:
            return self
        users, user, _ = self.users.union(self.returned.users)
        items, item, _ = self.items.union(self.returned.items)
        wider = replace(self, returned=None).renumbered(users, user, items, item)
        return wider.with_rows(Rows.joined(wider.rows(), self.returned.over(users, items)))

    def between(self, start: int, end: int) -> "Ratings":
        """What users took from `start` until just before `end`, less what they returned by then."""

        def is_inside(rows: Rows) -> Flags:
            assert rows.time is not None
            return (rows.time >= start) & ((rows.time < end) | (end == UNDATED))

        def inside(named: NamedRows | None) -> NamedRows | None:
            if named is None or named.rows.time is None:
                return named
            return named.only(is_inside(named.rows))

        rows = self.rows().take(is_inside(self.rows()))
        returned = inside(self.returned)
        if returned is not None:
            back = returned.over(self.users, self.items)
            # A split may have hidden the user.
            rows = Rows.joined(rows, back.take(self.has_entries[back.user]))
        known = replace(self, returns=inside(self.returns), declined=inside(self.declined))
        taken = NamedRows(self.users, self.items, rows)
        cancelled = np.logical_or(*cancelled_by(taken, known.returns, known.declined, self.meaning))
        return replace(known, returned=taken.only(cancelled)).with_rows(rows.take(~cancelled))

    def to_frame(self) -> pd.DataFrame:
        """One row per distinct pair: `user`, `item`, `rating` or `count`, and `time` if dated."""
        rows = self.pairs()
        columns = {
            "user": self.users.labels.take(rows.user),
            "item": self.items.labels.take(rows.item),
            "rating" if self.is_explicit else "count": rows.value,
        }
        if rows.time is not None:
            columns["time"] = rows.time.view("datetime64[ns]")
        return pd.DataFrame(columns)

    def pairs(self) -> Rows:
        matrix = self.matrix
        return Rows(row_of_entries(matrix.indptr), matrix.indices, matrix.data, self.times)

    def rows(self) -> Rows:
        return self.pairs() if self.events is None else self.events

    def with_rows(self, rows: Rows) -> "Ratings":
        """Other rows over the same users, items and scale."""
        if self.is_ordered:
            rows = rows.in_sequence()
        matrix, times = gather(rows, (len(self.users), len(self.items)), self.meaning.adds_up)
        events = None if self.is_explicit or not (rows.has_sequence or self.is_ordered) else rows
        return replace(self, matrix=matrix, times=times, events=events, ledger=None)

    def with_pairs(self, keep: Flags) -> "Ratings":
        """Only some entries of the matrix. Interactions keep their latest time alone."""
        times = None if self.times is None else self.times[keep]
        matrix = keep_entries(self.matrix, keep)
        return replace(self, matrix=matrix, times=times, events=None, returned=None, ledger=None)

    def renumbered(
        self, users: Vocabulary, user: Indices, items: Vocabulary, item: Indices
    ) -> "Ratings":
        """Over other vocabularies, given each id's index there. Rows with a -1 are dropped."""
        rows = self.rows()
        kept = rows.renumbered(user, item)
        guests = self.guests and self.guests.renumbered(np.zeros(1, np.int32), item)
        guests = guests if guests and len(guests.item) else None
        renumbered = replace(self, users=users, items=items, guests=guests).with_rows(kept)
        is_whole = len(kept.user) == len(rows.user)
        return replace(renumbered, ledger=self.ledger if is_whole else None)

    def without_users(self, dropped: Flags) -> "Ratings":
        kept = self.with_pairs(np.repeat(~dropped, np.diff(self.matrix.indptr)))
        if self.events is None:
            return kept
        events = self.events.take(~dropped[self.events.user])
        return replace(kept, events=events, returned=self.returned)

    def without_users_and_rows(self) -> "Ratings":
        """Only the items, and what values mean."""
        nobody = Vocabulary(np.zeros(0, object), self.users.kind)
        gone: dict[str, Any] = dict.fromkeys([*ASIDE, "guests", "forgotten"])
        empty = replace(self, users=nobody, reading={}, plan=Plan(), **gone)
        return replace(empty.with_rows(self.pairs().take(slice(0))), events=None)
