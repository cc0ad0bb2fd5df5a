"""The users that a model knows, and a batch of users to serve."""

from dataclasses import dataclass, fields
from typing import Any, NamedTuple

import numpy as np
from scipy.sparse import csr_array

from cfgraph.base.arrays import Array, Indices
from cfgraph.base.threads import once
from cfgraph.data.catalogue import Catalogue
from cfgraph.data.feedback import Feedback
from cfgraph.data.histories import Histories
from cfgraph.data.ids import Vocabulary
from cfgraph.data.orders import in_orders
from cfgraph.data.ratings import Ratings
from cfgraph.data.returns import Returns
from cfgraph.data.rows import Rows


@dataclass(frozen=True, eq=False)
class Users:
    ids: Vocabulary
    histories: Histories
    events: Rows | None  # interactions with dates or orders, one by one
    reading: dict[str, Any]  # how their rows were read
    by_order: bool = False  # whether the ranker reads their orders
    guests: Rows | None = None
    returns: Returns | None = None

    @classmethod
    def of(cls, ratings: Ratings, by_order: bool = False) -> "Users":
        own = ratings.users, Histories.of(ratings), ratings.events, ratings.reading
        return cls(*own, by_order, ratings.guests, ratings.returns)

    def __reduce__(self) -> tuple[Any, ...]:
        return Users, tuple(getattr(self, each.name) for each in fields(self))

    @once
    def orders(self) -> Histories | None:
        rows = self.events or self.histories.rows()
        return in_orders(rows, len(self)) if self.by_order else None

    def __len__(self) -> int:
        return len(self.ids)

    def ratings(self, catalogue: Catalogue, feedback: Feedback) -> Ratings:
        matrix = csr_array((len(self), len(catalogue)))
        # Assigned, because the constructor would check and might copy them.
        matrix.indptr, matrix.indices, matrix.data, times = self.histories
        return Ratings(
            users=self.ids,
            items=catalogue.ids,
            matrix=matrix,
            feedback=feedback.kind,
            scale=feedback.scale,
            stars=feedback.stars,
            is_graded=feedback.is_graded,
            goal=feedback.goal,
            guests=self.guests,
            returns=self.returns,
            times=times,
            events=self.events,
            table=catalogue.table,
            titles=dict(catalogue.titles),
            reading=self.reading,
        )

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
