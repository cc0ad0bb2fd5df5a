"""The users that a model knows, and a batch of users to serve."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from cfgraph.base.arrays import Array, Indices
from cfgraph.base.ragged import slice_rows, take_rows
from cfgraph.base.threads import once
from cfgraph.data.histories import Histories, merged
from cfgraph.data.ids import Vocabulary
from cfgraph.data.orders.numbering import Orders, in_orders
from cfgraph.data.ratings import Ratings
from cfgraph.data.rows import Rows
from cfgraph.data.times import UNDATED


@dataclass(frozen=True, eq=False)
class Users:
    rows: Ratings
    by_order: bool = False  # whether the ranker reads their orders

    def __reduce__(self) -> tuple[Any, ...]:
        return Users, (self.rows, self.by_order)

    def __len__(self) -> int:
        return len(self.ids)

    @property
    def ids(self) -> Vocabulary:
        return self.rows.users

    @once
    def histories(self) -> Histories:
        return Histories.of(self.rows)

    @once
    def orders(self) -> Orders | None:
        return in_orders(self.rows.rows(), len(self)) if self.by_order else None

    @once
    def stranger(self) -> "UserBatch":
        """One user without a history, from whom every anonymous request starts."""
        return self.batch(np.array([-1]))

    def batch(self, rows: Indices | None = None) -> "UserBatch":
        """These users, or else all. A row of -1 is a user without a history."""
        taken_from = self.rows.meaning.taken_from
        if rows is None:
            rows = np.arange(len(self))
            return UserBatch(self.ids.texts, rows, self.histories, self.orders, None, taken_from)
        keys = self.ids.texts[rows] if len(self) else np.full(len(rows), "", object)
        orders = self.orders and take_rows(self.orders, rows)
        return UserBatch(keys, rows, take_rows(self.histories, rows), orders, None, taken_from)


class UserBatch(NamedTuple):
    """Users in the order that they are served."""

    keys: Array  # the text of each id, by which a filter finds their own list
    rows: Indices  # among the model's users, or -1
    histories: Histories  # what the model holds of them, and what the request added
    orders: Orders | None = None  # the same, row by row. None is one order a day
    visits: Histories | None = None  # those entries that belong to a visit in progress
    taken_from: float = -np.inf  # an entry below this value was only looked at

    @classmethod
    def of_new(cls, histories: Histories, taken_from: float = -np.inf) -> "UserBatch":
        keys = np.full(histories.size, "", object)
        return cls(keys, np.full(histories.size, -1), histories, taken_from=taken_from)

    @property
    def size(self) -> int:
        return len(self.rows)

    @property
    def taken(self) -> Histories:
        """What the users have, without what they only looked at."""
        return self.histories.at_least(self.taken_from)

    def extended(
        self, finished: Rows | None, visit: Rows | None, add: int, is_dated: bool = False
    ) -> "UserBatch":
        """With further rows, whose `user` is a place here. A visit's rows have no date or order."""
        extended = self
        if visit is not None and is_dated:
            visit = visit._replace(time=np.full(len(visit.user), UNDATED))
        if finished is not None:
            extended = extended._followed_by(finished, merged(finished, self.size, add), add)
        visits = None
        if visit is not None:
            visits = merged(visit, self.size, add)
            extended = extended._followed_by(visit, visits, add)
        return extended._replace(visits=visits)

    def _followed_by(self, rows: Rows, histories: Histories, add: int) -> "UserBatch":
        orders = self.orders and in_orders(rows, self.size)
        if len(self.histories.items):
            histories = self.histories.joined(histories, add)
            orders = self.orders and orders and self.orders.followed_by(orders)
        return self._replace(histories=histories, orders=orders)

    def part(self, span: slice) -> "UserBatch":
        if span.stop - span.start == self.size:
            return self
        return self._select(span, slice_rows)

    def take(self, places: Indices) -> "UserBatch":
        return self._select(places, take_rows)

    def _select(self, which: Any, select: Callable[[Any, Any], Any]) -> "UserBatch":
        return UserBatch(
            keys=self.keys[which],
            rows=self.rows[which],
            histories=select(self.histories, which),
            orders=self.orders and select(self.orders, which),
            visits=self.visits and select(self.visits, which),
            taken_from=self.taken_from,
        )
