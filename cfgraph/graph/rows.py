"""The rows that a graph is built from: in this process, or on a cluster."""

from dataclasses import dataclass
from typing import Any

from scipy.sparse import csr_array

from cfgraph.base.errors import CfgraphError
from cfgraph.data.ratings import Ratings
from cfgraph.graph.shards import LocalShardSet, ShardSet


@dataclass(frozen=True, eq=False)
class TrainingRows:
    ratings: Ratings  # all of them if `is_whole`, and else a sample of the users
    shards: ShardSet  # all of them
    is_whole: bool = True

    @classmethod
    def of(cls, ratings: Ratings, is_whole: bool = True) -> "TrainingRows":
        return cls(ratings, LocalShardSet.of(ratings.matrix, ratings.times), is_whole)

    def __reduce__(self) -> tuple[Any, ...]:
        # Shards are views of the ratings or handles on a cluster, and neither travels.
        return TrainingRows.of, (self.ratings, self.is_whole)

    @property
    def matrix(self) -> csr_array:
        if not self.is_whole:
            raise CfgraphError(
                "This learner or graph needs all ratings in one process, and they are spread over "
                "a cluster. Use the default graph and form, or run without --scheduler."
            )
        return self.ratings.matrix
