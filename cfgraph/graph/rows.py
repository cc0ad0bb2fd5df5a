"""The rows that a graph is built from: in this process, or on a cluster."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.sparse import csr_array, vstack

from cfgraph.base.arrays import compact
from cfgraph.base.errors import CfgraphError
from cfgraph.base.threads import once
from cfgraph.data.ratings import Ratings
from cfgraph.graph.cooccurrence.backing import backed_by_users
from cfgraph.graph.shards import LocalShardSet, Shard, ShardSet

LONGEST_ORDER = 50
_LONGEST_AS_USER = 20  # longer orders of guests mix several tastes too often to stand for one


@dataclass(frozen=True, eq=False)
class TrainingRows:
    ratings: Ratings  # all of them if `is_whole`, and else a sample of the users
    shards: ShardSet  # all of them
    is_whole: bool = True

    @classmethod
    def of(cls, ratings: Ratings, is_whole: bool = True) -> "TrainingRows":
        shards = LocalShardSet.of(ratings.matrix, ratings.times, guest_shards(ratings))
        return cls(ratings, shards, is_whole)

    def __reduce__(self) -> tuple[Any, ...]:
        # Shards are views of the ratings or handles on a cluster, and neither travels.
        return TrainingRows.of, (self.ratings, self.is_whole)

    @property
    def at_hand(self) -> Shard:
        """The users in this process, followed by a row for each order of a guest."""
        own = Shard(self.ratings.matrix, self.ratings.times)
        for guests in guest_shards(self.ratings):
            times = None if own.times is None else np.append(own.times, np.asarray(guests.times))
            own = Shard(compact(vstack([own.matrix, guests.matrix], format="csr")), times)
        return own

    @once
    def backed(self) -> csr_array:
        """The pairs of items that enough users have."""
        return backed_by_users(self.ratings.matrix)

    @property
    def matrix(self) -> csr_array:
        return self.whole.matrix

    @property
    def whole(self) -> Shard:
        if not self.is_whole:
            raise CfgraphError(
                "This learner or graph needs all ratings in one process, and they are spread over "
                "a cluster. Use the default graph and form, or run without --scheduler."
            )
        return self.at_hand


def guest_shards(ratings: Ratings, longest: int = _LONGEST_AS_USER) -> list[Shard]:
    """None or one. An order of hundreds of lines is a day's till, and no one guest's taste."""
    if ratings.guests is None:
        return []
    guests = ratings.guests_alone()
    guests = guests.without_users(np.diff(guests.matrix.indptr) > longest)
    times = None if ratings.times is None else guests.times
    if ratings.times is not None and times is None:
        times = np.full(len(guests), ratings.times.min())
    return [Shard(guests.matrix, times)]
