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
from cfgraph.graph.kernel.terms import SIMILARITY_TERMS, Weights, weights_of
from cfgraph.graph.moments import Moments

_STRIP = 16  # rows
_Described = tuple[Array, Array]  # some items, and their `Moments.features` under the weights


class RatingsKernel(TermKernel):
    """It looks only at the items that it is asked about, so a large catalogue costs it nothing."""

    def __init__(self, moments: Moments, weights: Weights) -> None:
        super().__init__(moments, weights)
        self._roots = np.sqrt(weights_of(SIMILARITY_TERMS, weights))

    def _described(self, items: Indices) -> _Described:
        items = as_index(items)
        return items, self._moments.features(items, self._roots)

    def _self_similarity(self, items: Indices) -> Floats:
        features = self._described(items)[1]
        return features[3] + features[4]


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
        self._raters = arrays_of(raters)
        self._users = raters.shape[1]
        self._skipped = -1 if user is None else user.row

    def _similarity(self, rows: Indices, columns: Indices) -> Floats:
        block = np.zeros((len(rows), len(columns)))
        left = self._described(rows)
        right = left if rows is columns else self._described(columns)
        _sparse_block(self._raters, self._users, self._skipped, left, right, rows is columns, block)
        return block

    def apply(self, rows: Indices, weights: Floats, targets: Indices) -> Floats:
        result = self._apply_rank_one(rows, weights, targets)
        weights = np.ascontiguousarray(weights, np.float64)
        left = self._described(rows)
        right = self._described(targets)
        _sparse_apply(self._raters, self._users, self._skipped, left, right, weights, result)
        return result


@compiled
def _sparse_block(
    raters: Csr,
    users: int,
    skipped: int,
    left: _Described,
    right: _Described,
    symmetric: bool,
    block: Array,
) -> None:
    indptr, rater, deviation = raters
    rows, of_rows = left
    columns, of_columns = right
    # Group the columns' entries by user; then each rater of a row meets only their own group.
    starts = np.zeros(users + 1, np.int32)
    for item in columns:
        for entry in range(indptr[item], indptr[item + 1]):
            starts[rater[entry] + 1] += 1
    for user in range(users):
        starts[user + 1] += starts[user]
    ends = starts.copy()
    place = np.empty(starts[users], np.uint32)
    who = np.empty(starts[users])
    how = np.empty(starts[users])
    for step in range(len(columns) + (0 if symmetric else len(rows))):
        if step < len(columns):
            offset, who_scale, how_scale = of_columns[:3, step]
            for entry in range(indptr[columns[step]], indptr[columns[step] + 1]):
                if rater[entry] != skipped:
                    at = ends[rater[entry]]
                    ends[rater[entry]] += 1
                    place[at] = step
                    who[at] = who_scale
                    how[at] = (deviation[entry] - offset) * how_scale
        # In the symmetric case a row meets only the columns grouped so far: one triangle.
        row = step if symmetric else step - len(columns)
        if row >= 0:
            line = block[row]
            offset, my_who, how_scale = of_rows[:3, row]
            for entry in range(indptr[rows[row]], indptr[rows[row] + 1]):
                my_how = (deviation[entry] - offset) * how_scale
                for at in range(np.uint32(starts[rater[entry]]), np.uint32(ends[rater[entry]])):
                    line[place[at]] += my_who * who[at] + my_how * how[at]
    if symmetric:
        mirror(block)


@compiled
def mirror(block: Array) -> None:
    """Copies the lower triangle to the upper one, in strips that stay in cache."""
    for first in range(0, len(block), _STRIP):
        stop = min(first + _STRIP, len(block))
        for column in range(stop):
            for row in range(max(first, column + 1), stop):
                block[column, row] = block[row, column]


@compiled
def _sparse_apply(
    raters: Csr,
    users: int,
    skipped: int,
    left: _Described,
    right: _Described,
    weights: Array,
    result: Array,
) -> None:
    indptr, rater, deviation = raters
    rows, of_rows = left
    targets, of_targets = right
    mixed = np.zeros((users, 2))
    for at in range(len(rows)):
        offset, who, how = of_rows[:3, at]
        for entry in range(indptr[rows[at]], indptr[rows[at] + 1]):
            mixed[rater[entry], 0] += weights[at] * who
            mixed[rater[entry], 1] += weights[at] * how * (deviation[entry] - offset)
    if skipped >= 0:
        mixed[skipped] = 0.0
    for at in range(len(targets)):
        item = targets[at]
        offset = of_targets[0, at]
        who = how = 0.0
        for entry in range(np.uint32(indptr[item]), np.uint32(indptr[item + 1])):
            user = np.uint32(rater[entry])
            who += mixed[user, 0]
            how += mixed[user, 1] * (deviation[entry] - offset)
        result[at] += who * of_targets[1, at] + how * of_targets[2, at]
