"""Quadratic penalties hᵀQh on the neighbour graph, and their regularised solves."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np
from scipy import sparse
from scipy.sparse import csgraph, csr_array

from cfgraph.learners.laplacian.conjugate import LANES, conjugate_gradients
from cfgraph.plugin import CfgraphError, Floats, Indices, inverse_factor

_DENSE_LIMIT = 1200
_INVERTED_LIMIT = 2200  # items; beyond them an inverse costs more than iterating for every user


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
        factors = [self._matrix, csr_array(self._matrix.T)][: 1 + self._squared]
        self._factors = tuple((each.indptr, each.indices, each.data) for each in factors)
        self._inverted: tuple[object, Floats] = None, np.zeros(0)

    def dense(self) -> Floats:
        return (self._matrix.T @ self._matrix if self._squared else self._matrix).toarray()

    def solve(
        self, rated: Sequence[Indices], pulls: Floats, costs: tuple[float, float], constrained: bool
    ) -> Floats:
        """For each row of `pulls`: argmin hᵀ(Q + C)h - 2 pullᵀh, perhaps with h ⊥ the null space.

        C holds the first cost on that row's rated items, and the second elsewhere.
        """
        if len(self._null) <= _INVERTED_LIMIT and (constrained or costs[1] > 1e-6):
            inverse = self._inverse(costs[1], constrained)
            each = zip(rated, pulls, strict=True)
            return np.array([_updated(inverse, *own, costs[0] - costs[1]) for own in each])
        parts = (slice(first, first + LANES) for first in range(0, len(pulls), LANES))
        return np.vstack([self._iterate(rated[p], pulls[p], costs, constrained) for p in parts])

    def pseudo_inverse(self) -> Floats | None:
        """Q⁺ as a whole, on a graph that is small enough."""
        return self._inverse(0.0, True) if len(self._null) <= _INVERTED_LIMIT else None

    def _inverse(self, cost: float, constrained: bool) -> Floats:
        """Of Q + cost . I, off the null space if constrained. Users and rated costs share it."""
        if (known := self._inverted)[0] != (cost, constrained):
            unit = (
                self._null / np.sqrt(np.bincount(self._component, self._null**2))[self._component]
            )
            null = (
                constrained * np.outer(unit, unit) * (self._component[:, None] == self._component)
            )
            root = inverse_factor(self.dense() + null, cost)
            known = self._inverted = (cost, constrained), root.T @ root - null / (1 + cost)
        return known[1]

    def _iterate(
        self, rated: Sequence[Indices], pulls: Floats, costs: tuple[float, float], constrained: bool
    ) -> Floats:
        cost = np.full((len(self._null), 1 if len(pulls) == 1 else LANES), costs[1])
        residual, solution = np.zeros(cost.shape), np.zeros(cost.shape)
        for lane, items in enumerate(rated):
            cost[items, lane], residual[:, lane] = costs[0], pulls[lane]
        diagonal = self._diagonal[:, None] + cost
        vectors = cost, 1 / np.where(diagonal > 0, diagonal, 1), residual, solution
        constraint = self._null, self._component, self._count if constrained else 0
        tolerance = 1e-13 if len(cost) > _INVERTED_LIMIT else 1e-18  # on the squared residual
        if not conjugate_gradients(self._factors, vectors, constraint, tolerance):
            raise CfgraphError("The graph solve did not converge. Choose less extreme settings.")
        return solution.T[: len(pulls)]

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


def _updated(inverse: Floats, rated: Indices, pull: Floats, extra: float) -> Floats:
    """With `extra` on the diagonal for the rated items, by Woodbury's identity."""
    pulled = np.flatnonzero(pull)
    plain, rows = pull[pulled] @ inverse[pulled], inverse[rated]
    if not extra or not len(rated):
        return plain
    return plain - np.linalg.solve(rows[:, rated] + np.eye(len(rated)) / extra, plain[rated]) @ rows
