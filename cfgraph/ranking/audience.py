"""Whom to tell about some items. All the items share one pass over the users."""

from typing import NamedTuple

import numpy as np

from cfgraph.base.arrays import Flags, Floats, Indices
from cfgraph.data.histories import holds
from cfgraph.data.query.filters import ItemFilter
from cfgraph.data.users import UserBatch
from cfgraph.ranking.ranker import Ranker

ITEMS_AT_ONCE = 100  # no more than the candidates that the re-ranker looks at


class Audiences(NamedTuple):
    """Each array is items × users."""

    places: Indices  # of the users in the query
    scores: Floats  # minus infinity for a user who cannot be offered the item
    chances: Floats

    @classmethod
    def score(
        cls, ranker: Ranker, users: UserBatch, first: int, items: Indices, offered: ItemFilter
    ) -> "Audiences":
        """Scores these users for each item. `first` is the first user's position in the query."""
        scores, chances = ranker.assess_all(users, items)
        scores = np.where(_is_open(users, items, offered), scores, -np.inf)
        places = np.tile(first + np.arange(users.size), (len(items), 1))
        return cls(places, scores.T, chances.T)

    def join(self, other: "Audiences") -> "Audiences":
        return Audiences._make(np.hstack(both) for both in zip(self, other, strict=True))

    def best(self, n: int) -> "Audiences":
        """By chance, and then by score."""
        keys = -self.scores, -np.nan_to_num(self.chances, nan=-1), np.isneginf(self.scores)
        order = np.lexsort(keys)[:, :n]
        items = np.arange(len(order))[:, None]
        return Audiences._make(column[items, order] for column in self)


def _is_open(users: UserBatch, items: Indices, offered: ItemFilter) -> Flags:
    """users × items."""
    pairs = np.arange(users.size)[:, None], np.tile(items, (users.size, 1))
    has_it = holds(users.taken, *pairs)
    is_open = has_it.copy() if offered.only_seen else ~has_it | offered.include_seen
    if offered.variants is not None and not offered.offers_seen:
        is_open &= ~offered.variants.are_had(users.taken, *pairs)
    for at, key in enumerate(users.keys):
        if offered.returned and key in offered.returned:
            is_open[at] &= has_it[at] | ~np.isin(items, offered.returned[key])
        if offered.declined and key in offered.declined:
            is_open[at] &= ~np.isin(items, offered.declined[key])
    return is_open & (users.histories.lengths > 0)[:, None]
