"""The users that a model knows, and a batch of users to serve."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from cfgraph.base.arrays import Array, Indices
from cfgraph.base.threads import once
from cfgraph.data.histories import Histories
from cfgraph.data.ids import Vocabulary
from cfgraph.data.orders import in_orders
from cfgraph.data.ratings import Ratings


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
    def orders(self) -> Histories | None:
        return in_orders(self.rows.rows(), len(self)) if self.by_order else None

    def batch(self, rows: Indices | None = None) -> "UserBatch":
        """These users, or else all. A row of -1 is a user without a history."""
        if rows is None:
            return UserBatch(self.ids.texts, np.arange(len(self)), self.histories, self.orders)
        return UserBatch(
            self.ids.texts[rows] if len(self) else np.full(len(rows), "", object),
            rows,
            self.histories.take(rows),
            self.orders and self.orders.take(rows),
        )


class UserBatch(NamedTuple):
    """Users in the order that they are served."""

    keys: Array  # the text of each id, by which a filter finds their own list
    rows: Indices  # among the model's users, or -1
    histories: Histories  # what the model holds of them, and what the request added
    orders: Histories | None = None  # the same as `in_orders` gives it; None is one order a day

    @classmethod
    def of_new(cls, histories: Histories) -> "UserBatch":
        return cls(np.full(histories.size, "", object), np.full(histories.size, -1), histories)

    @property
    def size(self) -> int:
        return len(self.rows)

    def part(self, span: slice) -> "UserBatch":
        if span.stop - span.start == self.size:
            return self
        orders = self.orders and self.orders.part(span)
        return UserBatch(self.keys[span], self.rows[span], self.histories.part(span), orders)

    def take(self, places: Indices) -> "UserBatch":
        orders = self.orders and self.orders.take(places)
        return UserBatch(self.keys[places], self.rows[places], self.histories.take(places), orders)
