"""The ratings as shards with disjoint users. The graph is built from sums over them."""

import operator
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from functools import reduce
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
from scipy.sparse import csr_array, vstack

from cfgraph.base.arrays import Floats, Indices, compact
from cfgraph.base.threads import parallel
from cfgraph.graph.cooccurrence.products import strongest_products

_ENTRIES_PER_SHARD = 2_500_000


class Shard(NamedTuple):
    matrix: csr_array
    times: Indices | None


class ShardSet(ABC):
    """One machine holds the shards in a list; a cluster spreads them over its workers."""

    @abstractmethod
    def map(self, transform: Callable[..., Any], *arguments: Any) -> "ShardSet": ...

    @abstractmethod
    def total(
        self, measure: Callable[..., Any], *arguments: Any, combine: Any = operator.add
    ) -> Any: ...

    @abstractmethod
    def strongest(self, count: int, scale: Floats) -> csr_array:
        """For shards that are matrices A: `strongest_products` of the whole of AᵀA."""


class LocalShardSet(ShardSet):
    def __init__(self, shards: list[Any]) -> None:
        self._shards = shards

    @classmethod
    def of(
        cls, matrix: csr_array, times: Indices | None, more: Sequence[Shard] = ()
    ) -> "LocalShardSet":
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

    def map(self, transform: Callable[..., Any], *arguments: Any) -> ShardSet:
        return LocalShardSet(
            list(parallel(lambda shard: transform(shard, *arguments), self._shards))
        )

    def total(
        self, measure: Callable[..., Any], *arguments: Any, combine: Any = operator.add
    ) -> Any:
        return reduce(combine, parallel(lambda shard: measure(shard, *arguments), self._shards))

    def strongest(self, count: int, scale: Floats) -> csr_array:
        matrix = compact(vstack(self._shards, format="csr"), np.float32)
        return strongest_products(compact(matrix.T, np.float32), matrix, count, scale)
