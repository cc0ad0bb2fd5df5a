"""`Context`: what sources and features read about the users who are being served."""

from dataclasses import dataclass

import numpy as np

from cfgraph.base.arrays import Flags, Floats, Indices, row_of_entries
from cfgraph.base.threads import lazily
from cfgraph.data.histories import Histories
from cfgraph.data.orders.numbering import Orders, in_orders
from cfgraph.data.times import DAY
from cfgraph.data.users import UserBatch
from cfgraph.ranking.candidates import Pairs
from cfgraph.ranking.habits import Habits, find_entries, sum_habits
from cfgraph.ranking.links import Starts
from cfgraph.ranking.tasks import CART


@dataclass(frozen=True, eq=False)
class Context:
    task: str
    users: UserBatch
    now: int | None  # None where time plays no part

    def part(self, span: slice) -> "Context":
        users = self.users.part(span)
        return self if users is self.users else Context(self.task, users, self.now)

    @lazily
    def orders(self) -> Orders:
        """Every row of each user in the order that they came, the visit in progress last."""
        return self.users.orders or in_orders(self.users.histories.rows(), self.users.size)

    @lazily
    def habits(self) -> Habits:
        orders = self.orders
        ages = np.zeros(len(orders.items))
        if self.now is not None and orders.times is not None:
            ages = np.maximum(float(self.now) - orders.times, 0) / DAY
        rows = orders.indptr, orders.items, orders.values, orders.numbers, ages
        taken_from = float(self.users.taken_from)
        return Habits(*sum_habits(rows, self.entries, taken_from, self.task == CART))

    @lazily
    def entries(self) -> tuple[Indices, Indices]:
        """The histories' pointers and items, in the one type that the compiled loops take."""
        histories = self.users.histories
        return histories.indptr.astype(np.int32), histories.items.astype(np.int32)

    @lazily
    def entry_users(self) -> Indices:
        return row_of_entries(self.users.histories.indptr)

    def pair_up(self, indptr: Indices, items: Indices) -> tuple[Pairs, Flags]:
        """Each user's items as features read them, and whether the user has taken each."""
        is_taken = ~(self.users.histories.values < self.users.taken_from)
        users, entries, is_own = find_entries(self.entries, is_taken, indptr, items)
        return Pairs(indptr, items, users, entries), is_own

    @property
    def visit(self) -> Histories:
        """The distinct items of the visit in progress, or else the whole history."""
        return self.users.visits or self.users.histories

    @lazily
    def starts(self) -> Starts:
        """Where links are followed from: the visit, or else the history, recent items most."""
        if self.users.visits is not None:
            return Starts.weighted(self.users.visits)
        return Starts.weighted(self.users.histories, self.interest)

    @property
    def interest(self) -> Floats:
        """For each entry of the histories: about 1 if it is recent, and less if it is old."""
        if self.users.orders is None and self.now is None:
            return np.ones(len(self.users.histories.items), np.float32)
        return self.habits.of_entries("interest_60")
