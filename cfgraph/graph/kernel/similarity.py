"""Similarities that do not come from the built-in recipe: edges, or features of any kind."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse
from scipy.sparse import csr_array

from cfgraph.base.arrays import Floats, Indices, compact, slices
from cfgraph.base.threads import once, parallel
from cfgraph.graph.cooccurrence.products import strongest_products
from cfgraph.graph.kernel.backend import KernelBackend, LeftOut, ScaledKernel, Weights
from cfgraph.graph.kernel.kernel import BLOCK_CELLS, Kernel, KernelSum
from cfgraph.graph.moments import Moments


def unit_rows(rows: Any) -> Any:
    """Dense or sparse rows at length 1. Those of zeros stay."""
    lengths = np.sqrt((rows * rows).sum(axis=1))
    rows = sparse.diags_array(1 / np.where(lengths > 0, lengths, 1.0)) @ rows
    return compact(rows) if sparse.issparse(rows) else rows


def strongest_entries(matrix: csr_array, count: int, first: int = 0) -> csr_array:
    rows = compact(sparse.eye_array(matrix.shape[0]), np.float32)
    scale = np.ones(matrix.shape[1])
    return strongest_products(rows, compact(matrix, np.float32), count, scale, first)


@dataclass(frozen=True, eq=False)
class ItemSimilarity(KernelBackend, Kernel):
    """`kind` says what the items × something `data` is.

    edges: symmetric weights. An edge list is seldom positive semi-definite, so its kernel is
        the cosine between neighbourhoods, each item counting as its own strongest neighbour.
    vectors: compared by their cosine.
    points: compared by exp(-distance² / 2). The last column is 1, or 0 for an item without any.
    """

    kind: str
    data: Any
    name = "features"

    def __reduce__(self) -> tuple[Any, ...]:
        return ItemSimilarity, (self.kind, self.data)

    @once
    def _unit_rows(self) -> Any:
        rows = self.data
        if self.kind == "edges":
            own = rows.max(axis=1).toarray().ravel()
            rows = rows + sparse.diags_array(np.where(own > 0, own, 1.0))
        return unit_rows(rows)

    def block(self, rows: Indices, columns: Indices) -> Floats:
        if self.kind != "points":
            block = self._unit_rows[rows] @ self._unit_rows[columns].T
            return block.toarray(order="C") if sparse.issparse(block) else block
        left, right = self.data[rows], self.data[columns]
        squares = (left**2).sum(axis=1)[:, None] + (right**2).sum(axis=1) - 2 * left @ right.T
        return np.exp(-np.maximum(squares, 0) / 2) * left[:, -1:] * right[:, -1]

    @once
    def _diagonal(self) -> Floats:
        if self.kind == "points":
            return self.data[:, -1]
        return (self._unit_rows * self._unit_rows).sum(axis=1)

    def diagonal(self, items: Indices) -> Floats:
        return self._diagonal[items]

    def apply(self, rows: Indices, weights: Floats, targets: Indices) -> Floats:
        if self.kind == "points":
            return super().apply(rows, weights, targets)
        return self._unit_rows[targets] @ (self._unit_rows[rows].T @ weights)

    def row(self, item: int) -> Floats:
        if self.kind == "edges":
            return self.data[[item]].toarray()[0]
        return self.block(np.array([item]), np.arange(self.data.shape[0]))[0]

    def strongest(self, count: int) -> csr_array:
        size = self.data.shape[0]
        if self.kind == "edges":
            return strongest_entries(self.data, count)
        if sparse.issparse(self.data):
            rows = compact(self._unit_rows, np.float32)
            return strongest_products(rows, compact(rows.T, np.float32), count, np.ones(size))
        every = np.arange(size)

        def part(span: slice) -> csr_array:
            return strongest_entries(csr_array(self.block(every[span], every)), count, span.start)

        spans = list(slices(size, min(BLOCK_CELLS // size, 512)))
        return sparse.vstack(list(parallel(part, spans, "Finding neighbours")), format="csr")

    def kernel(self, moments: Moments, user: LeftOut | None, weights: Weights) -> Kernel:
        """The one similarity takes the weights of both `who` and `how`."""
        return KernelSum(_TraitKernel(moments, weights), self, weights.who + weights.how)


class _TraitKernel(ScaledKernel):
    def block(self, rows: Indices, columns: Indices) -> Floats:
        return self._traits(rows).T @ self._traits(columns)

    def diagonal(self, items: Indices) -> Floats:
        return np.square(self._traits(items)).sum(axis=0)

    def apply(self, rows: Indices, weights: Floats, targets: Indices) -> Floats:
        return (self._traits(rows) @ weights) @ self._traits(targets)
