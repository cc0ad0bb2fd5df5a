"""Quadratic penalties hᵀQh on the neighbour graph, and their regularised solves."""

from functools import cached_property

import numpy as np
from scipy import sparse
from scipy.sparse import csgraph, csr_array

from cfgraph import CfgraphError
from cfgraph.plugin import Floats, Indices, compiled

_DENSE_LIMIT = 1200
_MAX_STEPS = 50_000

_Arrays = tuple[np.ndarray, ...]


class Penalty:
    """Q of one kind, with its null space: one vector on each connected component.

    combinatorial: D - W.   normalised: I - D^-½ W D^-½.   local: (I - A)ᵀ(I - A), A = D⁻¹W.
    An isolated item has a zero row in each.
    """

    def __init__(self, neighbours: csr_array, kind: str) -> None:
        self._neighbours, self._squared = neighbours, kind == "local"
        degree = neighbours.sum(axis=1)
        safe = np.where(degree > 0, degree, 1.0)
        matrix = sparse.diags_array(degree) - neighbours
        null = np.ones(len(degree))
        if kind == "normalised":
            null = np.sqrt(safe)
            matrix = sparse.diags_array(1 / null) @ matrix @ sparse.diags_array(1 / null)
        elif kind == "local":
            matrix = sparse.diags_array(1 / safe) @ matrix
        # Q itself, or its factor: hubs make the product dense.
        self._matrix = csr_array(matrix).sorted_indices()
        self._diagonal = (matrix * matrix).sum(axis=0) if self._squared else matrix.diagonal()
        self._count, self._component = csgraph.connected_components(neighbours, directed=False)
        self._null = null

    def dense(self) -> Floats:
        matrix = self._matrix.toarray()
        return matrix.T @ matrix if self._squared else matrix

    def solve(self, cost: Floats, pull: Floats, constrained: bool) -> Floats:
        """argmin hᵀ(Q + diag cost)h - 2 pullᵀh, if constrained with h ⊥ the null space."""
        diagonal = self._diagonal + cost
        solution = np.zeros(len(cost))
        matrix = self._matrix.indptr, self._matrix.indices, self._matrix.data
        vectors = cost, 1 / np.where(diagonal > 0, diagonal, 1), pull.copy(), solution
        constraint = self._null, self._component, self._count if constrained else 0
        if not _conjugate_gradients(matrix, self._squared, vectors, constraint):
            raise CfgraphError("The graph solve did not converge. Choose less extreme settings.")
        return solution

    @cached_property
    def _spectrum(self) -> tuple[Floats, Floats]:
        values, vectors = np.linalg.eigh(self.dense())
        return values[self._count :], vectors[:, self._count :]

    @cached_property
    def gap(self) -> float:
        """A lower bound on Q's smallest eigenvalue off its null space.

        Iterative methods only estimate it from above, so a large graph gets 0.
        """
        if len(self._null) > _DENSE_LIMIT or self._count == len(self._null):
            return 0.0
        values = self._spectrum[0]
        return max(float(values[0] - 1e-12 * values[-1]), 0.0)

    @cached_property
    def inverse_diagonal(self) -> Floats:
        """diag L⁺ of the combinatorial Laplacian; on a large graph, an upper bound on it.

        sqrt(L⁺_ii) ≤ mean_j sqrt(R_ij) for the effective resistance R, whose root is a metric
        and which is at most the length of a path with edge lengths 1/w.
        """
        if self.gap > 0:
            values, vectors = self._spectrum
            return vectors**2 @ (1 / values)
        by_degree = np.argsort(-self._diagonal, kind="stable")
        roots = by_degree[np.unique(self._component[by_degree], return_index=True)[1]]
        lengths = self._neighbours.copy()
        lengths.data = 1 / lengths.data
        reach = np.sqrt(csgraph.dijkstra(lengths, indices=roots, min_only=True))
        mean_reach = np.bincount(self._component, reach) / np.bincount(self._component)
        return (reach + mean_reach[self._component]) ** 2


@compiled
def _conjugate_gradients(
    matrix: _Arrays, squared: bool, vectors: _Arrays, constraint: tuple[Floats, Indices, int]
) -> bool:
    """Jacobi-preconditioned, and projected so that every step stays within the constraint."""
    (indptr, index, value), (cost, inverse, residual, solution) = matrix, vectors
    null, component, components = constraint
    size = len(cost)
    direction, image = np.zeros(size), np.zeros(size)
    mass, overlap = np.zeros(components), np.zeros(components)
    start = previous = 0.0
    for i in range(size):
        start += residual[i] * residual[i] * inverse[i]
        if components:
            mass[component[i]] += null[i] * null[i] * inverse[i]
    for step in range(_MAX_STEPS):
        if components:
            for c in range(components):
                overlap[c] = 0.0
            for i in range(size):
                overlap[component[i]] += null[i] * inverse[i] * residual[i]
            for i in range(size):
                residual[i] -= null[i] * overlap[component[i]] / mass[component[i]]
        progress = 0.0
        for i in range(size):
            progress += residual[i] * residual[i] * inverse[i]
        if progress <= 1e-18 * start:
            return True
        turn = progress / previous if step else 0.0
        for i in range(size):
            direction[i] = inverse[i] * residual[i] + turn * direction[i]
            image[i] = cost[i] * direction[i]
        for i in range(size):
            total = 0.0
            for entry in range(np.uint32(indptr[i]), np.uint32(indptr[i + 1])):
                total += value[entry] * direction[np.uint32(index[entry])]
            if squared:
                for entry in range(np.uint32(indptr[i]), np.uint32(indptr[i + 1])):
                    image[np.uint32(index[entry])] += value[entry] * total
            else:
                image[i] += total
        curvature = 0.0
        for i in range(size):
            curvature += direction[i] * image[i]
        for i in range(size):
            solution[i] += progress / curvature * direction[i]
            residual[i] -= progress / curvature * image[i]
        previous = progress
    return False
