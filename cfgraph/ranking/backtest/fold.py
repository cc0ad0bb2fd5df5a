"""`Fold`: users as they would have been served, and what they went on to take."""

from dataclasses import dataclass

import numpy as np

from cfgraph.base.arrays import Flags, Indices, pointers, row_of_entries
from cfgraph.data.histories import Histories, holds
from cfgraph.data.query.filters import ItemFilter
from cfgraph.data.users import UserBatch
from cfgraph.ranking.tasks import LATER

GUESTS = -(2**30)  # each guest's order has an owner of its own, below this


@dataclass(frozen=True, eq=False)
class Fold:
    question: str
    users: UserBatch
    truth: Histories  # all that each went on to take, repeats included
    owner: Indices  # each one's row in the ratings. A user may be in a fold several times

    @property
    def size(self) -> int:
        return self.users.size

    def take(self, places: Indices) -> "Fold":
        users = self.users.take(places)
        return Fold(self.question, users, self.truth.take(places), self.owner[places])

    def where(self, kept: Flags) -> "Fold":
        return self.take(np.flatnonzero(kept))

    def finished(self) -> "Fold":
        """With its visits over, so that the users are asked what they take later."""
        return Fold(LATER, self.users._replace(visits=None), self.truth, self.owner)

    def without_items(self, items: Indices) -> "Fold":
        """With a truth that lacks them."""
        kept = ~np.isin(self.truth.items, items)
        indptr = pointers(kept)[self.truth.indptr]
        truth = Histories(indptr, self.truth.items[kept], self.truth.values[kept], None)
        return Fold(self.question, self.users, truth, self.owner)

    def hits(self, lists: Indices) -> Flags:
        """Which places of each list hold an item of the truth. An empty place, -1, is a miss."""
        return holds(self.truth, np.arange(len(lists))[:, None], lists) & (lists >= 0)

    def repeats(self) -> Indices:
        """For each user, how many items of their truth they had already."""
        users = row_of_entries(self.truth.indptr)
        is_own = holds(self.users.taken, users, self.truth.items)
        return np.bincount(users[is_own], minlength=self.size)

    def relevant(self, offered: ItemFilter) -> Indices:
        """The size of each user's truth, among new items, their own or both as lists offer."""
        if offered.only_seen:
            return self.repeats()
        return self.truth.lengths if offered.include_seen else self.truth.lengths - self.repeats()
