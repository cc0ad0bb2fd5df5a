"""The ratings kernel with an exact leave-out, from each item's raters.

This back end and the dense one keep the deviations d, and apply each item's offset and scale
from the moments at the last step. So skipping one user's entries and subtracting them from the
moments gives the kernel of a graph that never saw them.
"""

import numpy as np
from scipy.sparse import csr_array

from cfgraph.base.arrays import Array, Csr, Floats, Indices, arrays_of, compact, with_values
from cfgraph.base.compiled import compiled
from cfgraph.graph.centring import Centring
from cfgraph.graph.kernel.backend import KernelBackend, LeftOut, TermKernel
from cfgraph.graph.kernel.kernel import Kernel
from cfgraph.graph.kernel.terms import Weights
from cfgraph.graph.moments import Moments

# Each item's raters; the number of users and the one to skip; `Moments.features`.
_Raters = tuple[Csr, tuple[int, int], Array]


class RatingsKernel(TermKernel):
    def __init__(self, moments: Moments, weights: Weights) -> None:
        super().__init__(moments, weights)
        self._features = moments.features()
        self._features[1] *= weights["who"] ** 0.5
        self._features[2] *= weights["how"] ** 0.5

    def _self_similarity(self, items: Indices) -> Floats:
        who, how = self._features[3][items], self._features[4][items]
        return self._weights["who"] * who + self._weights["how"] * how


def as_index(items: Indices) -> Indices:
    return np.ascontiguousarray(items, np.int32)


class SparseBackend(KernelBackend):
    """Each item's raters. Suits many items and few users."""

    name = "sparse"

    def __init__(self, matrix: csr_array, centring: Centring) -> None:
        self.raters = compact(with_values(matrix, centring.deviations(matrix)).T)

    def kernel(self, moments: Moments, user: LeftOut | None, weights: Weights) -> Kernel:
        return _SparseKernel(self.raters, moments, user, weights)


class _SparseKernel(RatingsKernel):
    def __init__(
        self, raters: csr_array, moments: Moments, user: LeftOut | None, weights: Weights
    ) -> None:
        super().__init__(moments, weights)
        skip = -1 if user is None else user.row
        self._shared = arrays_of(raters), (raters.shape[1], skip), self._features

    def _similarity(self, rows: Indices, columns: Indices) -> Floats:
        block = np.zeros((len(rows), len(columns)))
        sparse_block(self._shared, as_index(rows), as_index(columns), rows is columns, block)
        return block

    def apply(self, rows: Indices, weights: Floats, targets: Indices) -> Floats:
        result = self._apply_rank_one(rows, weights, targets)
        weights = np.ascontiguousarray(weights, np.float64)
        sparse_apply(self._shared, as_index(rows), weights, as_index(targets), result)
        return result


@compiled
def sparse_block(
    raters: _Raters, rows: Array, columns: Array, symmetric: bool, block: Array
) -> None:
    (indptr, rater, deviation), (users, skip), features = raters
    # Group the columns' entries by user; then each rater of a row meets only their own group.
    starts = np.zeros(users + 1, np.int32)
    for item in columns:
        for entry in range(indptr[item], indptr[item + 1]):
            starts[rater[entry] + 1] += 1
    for user in range(users):
        starts[user + 1] += starts[user]
    ends = starts.copy()
    place = np.empty(starts[users], np.uint32)
    who, how = np.empty(starts[users]), np.empty(starts[users])
    for step in range(len(columns) + (0 if symmetric else len(rows))):
        if step < len(columns):
            item = columns[step]
            for entry in range(indptr[item], indptr[item + 1]):
                if rater[entry] != skip:
                    at = ends[rater[entry]]
                    ends[rater[entry]] += 1
                    place[at], who[at] = step, features[1, item]
                    how[at] = (deviation[entry] - features[0, item]) * features[2, item]
        # In the symmetric case a row meets only the columns grouped so far: one triangle.
        row = step if symmetric else step - len(columns)
        if row >= 0:
            item, line = rows[row], block[row]
            my_who = features[1, item]
            for entry in range(indptr[item], indptr[item + 1]):
                my_how = (deviation[entry] - features[0, item]) * features[2, item]
                for at in range(np.uint32(starts[rater[entry]]), np.uint32(ends[rater[entry]])):
                    line[place[at]] += my_who * who[at] + my_how * how[at]
    if symmetric:
        for first in range(0, len(rows), 16):
            for column in range(min(first + 16, len(rows))):
                for row in range(max(first, column + 1), min(first + 16, len(rows))):
                    block[column, row] = block[row, column]


@compiled
def sparse_apply(
    raters: _Raters, rows: Array, weights: Array, targets: Array, result: Array
) -> None:
    (indptr, rater, deviation), (users, skip), features = raters
    mixed = np.zeros((users, 2))
    for at in range(len(rows)):
        item = rows[at]
        offset, who, how = features[0, item], features[1, item], features[2, item]
        for entry in range(indptr[item], indptr[item + 1]):
            mixed[rater[entry], 0] += weights[at] * who
            mixed[rater[entry], 1] += weights[at] * how * (deviation[entry] - offset)
    if skip >= 0:
        mixed[skip, 0] = mixed[skip, 1] = 0.0
    for at in range(len(targets)):
        item = targets[at]
        offset, who, how = features[0, item], 0.0, 0.0
        for entry in range(np.uint32(indptr[item]), np.uint32(indptr[item + 1])):
            user = np.uint32(rater[entry])
            who += mixed[user, 0]
            how += mixed[user, 1] * (deviation[entry] - offset)
        result[at] += who * features[1, item] + how * features[2, item]
