"""`ShardSet` whose shards stay on the workers. Only sums over them reach the client."""

import operator
from collections.abc import Callable
from functools import partial, reduce
from typing import Any

import numpy as np
from scipy.sparse import csr_array, eye_array, vstack

from cfgraph.base.arrays import Floats, compact, slices
from cfgraph.base.notices import progress
from cfgraph.graph.cooccurrence.products import strongest_products
from cfgraph.graph.rows import ShardSet
from cfgraph.integrations.dask.cluster import Cluster

_FAN_IN = 8
_BLOCK_CELLS = 20_000_000
_BLOCKS_AT_ONCE = 8


class ClusterShardSet(ShardSet):
    def __init__(self, cluster: Cluster, shards: list[Any]) -> None:
        self._cluster, self._shards = cluster, shards

    def _each(self, work: Callable[..., Any], *arguments: Any) -> list[Any]:
        call = self._cluster.share(partial(_with_arguments, work, arguments))
        return [self._cluster.submit(operator.call, call, shard) for shard in self._shards]

    def _combined(self, parts: list[Any], combine: Any) -> Any:
        while len(parts) > 1:
            groups = slices(len(parts), _FAN_IN)
            parts = [self._cluster.submit(reduce, combine, parts[group]) for group in groups]
        return parts[0]

    def map(self, transform: Callable[..., Any], *arguments: Any) -> ShardSet:
        return ClusterShardSet(self._cluster, self._each(transform, *arguments))

    def total(
        self, measure: Callable[..., Any], *arguments: Any, combine: Any = operator.add
    ) -> Any:
        # Never in place: a task may run again on the same inputs.
        combine = operator.add if combine is operator.iadd else combine
        return self._cluster.gather(self._combined(self._each(measure, *arguments), combine))

    def strongest(self, count: int, scale: Floats) -> csr_array:
        """Top lists do not add across shards, so each block of items is summed whole first."""
        spans = list(slices(len(scale), _BLOCK_CELLS // len(scale)))
        shared, blocks = self._cluster.share(scale), []
        waves = list(slices(len(spans), _BLOCKS_AT_ONCE))
        for wave in progress(waves, "Finding neighbours", len(waves)):
            sums = [
                self._combined(self._each(_products, span), operator.add) for span in spans[wave]
            ]
            blocks += self._cluster.gather(
                [
                    self._cluster.submit(_cut, total, count, shared, span.start)
                    for total, span in zip(sums, spans[wave], strict=True)
                ]
            )
        return vstack(blocks, format="csr")


def _with_arguments(work: Callable[..., Any], arguments: tuple[Any, ...], shard: Any) -> Any:
    return work(shard, *arguments)


def _products(matrix: csr_array, span: slice) -> csr_array:
    matrix = matrix.astype(np.float32).astype(np.float64)
    return matrix[:, span].T.tocsr() @ matrix


def _cut(total: csr_array, count: int, scale: Floats, first: int) -> csr_array:
    rows = compact(eye_array(total.shape[0]), np.float32)
    return strongest_products(rows, compact(total), count, scale, first)
