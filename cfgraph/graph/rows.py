"""The rows that a graph is built from, as shards with disjoint users: here, or on a cluster."""

import operator
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import reduce
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
from scipy.sparse import csr_array, vstack

from cfgraph.base.arrays import Floats, Indices, compact
from cfgraph.base.errors import CfgraphError
from cfgraph.base.threads import once, parallel
from cfgraph.data.ratings import Ratings
from cfgraph.graph.cooccurrence.backing import backed_by_users
from cfgraph.graph.cooccurrence.products import strongest_products

_ENTRIES_PER_SHARD = 2_500_000
LONGEST_ORDER = 50
_LONGEST_AS_USER = 20  # longer orders of guests mix several tastes too often to stand for one


class Shard(NamedTuple):
    matrix: csr_array
    times: Indices | None


class ShardSet:
    """One machine holds the shards in a list; a subclass spreads them over a cluster's workers."""

    def __init__(self, shards: list[Any]) -> None:
        self._shards = shards

    @classmethod
    def of(cls, matrix: csr_array, times: Indices | None, more: Sequence[Shard] = ()) -> "ShardSet":
        # The cuts depend on the data alone, so sums do not change with the number of threads.
        count = 1 if matrix.nnz < 200_000 else 2 * -(-matrix.nnz // (2 * _ENTRIES_PER_SHARD))
        cuts = np.searchsorted(matrix.indptr, np.arange(1, count) * matrix.nnz // count)
        shards = []
        for first, last in pairwise([0, *cuts, matrix.shape[0]]):
            indptr = matrix.indptr[first : last + 1]
            span = slice(indptr[0], indptr[-1])
            # Assigned, because the constructor would copy slices of a much larger array.
            shard = csr_array((last - first, matrix.shape[1]))
            shard.data, shard.indices = matrix.data[span], matrix.indices[span]
            shard.indptr = indptr - indptr[0]
            shards.append(Shard(shard, None if times is None else times[span]))
        return cls([*shards, *more])

    def map(self, transform: Callable[..., Any], *arguments: Any) -> "ShardSet":
        return ShardSet(list(parallel(lambda shard: transform(shard, *arguments), self._shards)))

    def total(
        self, measure: Callable[..., Any], *arguments: Any, combine: Any = operator.add
    ) -> Any:
        return reduce(combine, parallel(lambda shard: measure(shard, *arguments), self._shards))

    def strongest(self, count: int, scale: Floats) -> csr_array:
        """For shards that are matrices A: `strongest_products` of the whole of AᵀA."""
        matrix = compact(vstack(self._shards, format="csr"), np.float32)
        return strongest_products(compact(matrix.T, np.float32), matrix, count, scale)


@dataclass(frozen=True, eq=False)
class TrainingRows:
    ratings: Ratings  # all of them if `is_whole`, and else a sample of the users
    shards: ShardSet  # all of them
    is_whole: bool = True

    @classmethod
    def of(cls, ratings: Ratings, is_whole: bool = True) -> "TrainingRows":
        shards = ShardSet.of(ratings.matrix, ratings.times, guest_shards(ratings))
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
