"""`Fold`: test users as they would have been served, and the *truth*: what they took next."""

from dataclasses import dataclass, replace

import numpy as np

from cfgraph.base.arrays import Flags, Floats, Indices, row_of_entries
from cfgraph.base.ragged import filter_entries
from cfgraph.data.histories import Histories, holds
from cfgraph.data.query.filters import ItemFilter
from cfgraph.data.users import UserBatch
from cfgraph.ranking.tasks import LATER

GUESTS = -(2**30)  # each guest's order has an owner of its own, below this


@dataclass(frozen=True, eq=False)
class Fold:
    task: str
    users: UserBatch
    truth: Histories  # all that each went on to take, repeats included
    owner: Indices  # each one's row in the ratings. A user may be in a fold several times
    first_visit: Histories | None = None  # the part of the truth that came first, if it is not all
    stands_for: Floats | None = None  # in a sample, the number of users that each one stands for

    @property
    def size(self) -> int:
        return self.users.size

    @property
    def next_visit(self) -> Histories:
        return self.first_visit or self.truth

    @property
    def weights(self) -> Floats:
        return np.ones(self.size) if self.stands_for is None else self.stands_for

    def take(self, places: Indices) -> "Fold":
        return Fold(
            self.task,
            self.users.take(places),
            self.truth.take(places),
            self.owner[places],
            self.first_visit and self.first_visit.take(places),
            None if self.stands_for is None else self.stands_for[places],
        )

    def where(self, kept: Flags) -> "Fold":
        return self.take(np.flatnonzero(kept))

    def sample(self, returning: int, others: int, random: np.random.Generator) -> "Fold":
        """At most so many users who took anything, and so many who did not, in a random order.

        Those who did not come teach little, so a few of them stand for all.
        """
        has_come = self.truth.lengths > 0
        came = random.permutation(np.flatnonzero(has_come))[:returning]
        absent = random.permutation(np.flatnonzero(~has_come))[:others]
        kept_of_all = (len(came) + 1) / (has_come.sum() + 1)
        weight = (~has_come).sum() * kept_of_all / max(len(absent), 1)
        places = random.permutation(np.append(came, absent))
        return replace(self.take(places), stands_for=np.where(has_come[places], 1, weight))

    def finished(self) -> "Fold":
        """With its visits over, so that the users are asked what they take later."""
        return replace(self, task=LATER, users=self.users._replace(visits=None))

    def without_items(self, items: Indices) -> "Fold":
        """With a truth that lacks them."""

        def without(truth: Histories) -> Histories:
            return filter_entries(truth, ~np.isin(truth.items, items))

        first_visit = self.first_visit and without(self.first_visit)
        return replace(self, truth=without(self.truth), first_visit=first_visit)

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
