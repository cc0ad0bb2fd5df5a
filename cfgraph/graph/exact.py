"""The two back ends of the ratings kernel that leave a user out exactly.

Both keep the deviations d, which do not depend on other users, and apply each item's offset
and scale from the moments at the last step. So skipping one user's entries and subtracting
them from the moments gives the kernel of a graph that never saw them.
"""

import operator

import numpy as np
from scipy.sparse import csr_array

from cfgraph.base.arrays import Array, Csr, Floats, Indices, arrays_of, compact, with_values
from cfgraph.base.compiled import compiled
from cfgraph.base.memory import require_memory
from cfgraph.graph.backend import KernelBackend, LeftOut, TermKernel
from cfgraph.graph.kernel import Kernel
from cfgraph.graph.moments import Moments, deviations
from cfgraph.graph.shards import Shard, ShardSet
from cfgraph.graph.terms import Weights

# Each item's raters; the number of users and the one to skip; `Moments.features`.
_Raters = tuple[Csr, tuple[int, int], Array]


class _RatingsKernel(TermKernel):
    def __init__(self, moments: Moments, weights: Weights) -> None:
        super().__init__(moments, weights)
        self._features = moments.features()
        self._features[1] *= weights["who"] ** 0.5
        self._features[2] *= weights["how"] ** 0.5

    def _self_similarity(self, items: Indices) -> Floats:
        who, how = self._features[3][items], self._features[4][items]
        return self._weights["who"] * who + self._weights["how"] * how


def _index(items: Indices) -> Indices:
    return np.ascontiguousarray(items, np.int32)


class SparseBackend(KernelBackend):
    """Each item's raters. Suits many items and few users."""

    name = "sparse"

    def __init__(self, matrix: csr_array) -> None:
        self.raters = compact(with_values(matrix, deviations(matrix)).T)

    def kernel(self, moments: Moments, user: LeftOut | None, weights: Weights) -> Kernel:
        return _SparseKernel(self.raters, moments, user, weights)


class _SparseKernel(_RatingsKernel):
    def __init__(
        self, raters: csr_array, moments: Moments, user: LeftOut | None, weights: Weights
    ) -> None:
        super().__init__(moments, weights)
        skip = -1 if user is None else user.row
        self._shared = arrays_of(raters), (raters.shape[1], skip), self._features

    def _similarity(self, rows: Indices, columns: Indices) -> Floats:
        block = np.zeros((len(rows), len(columns)))
        _sparse_block(self._shared, _index(rows), _index(columns), rows is columns, block)
        return block

    def apply(self, rows: Indices, weights: Floats, targets: Indices) -> Floats:
        result = self._apply_rank_one(rows, weights, targets)
        weights = np.ascontiguousarray(weights, np.float64)
        _sparse_apply(self._shared, _index(rows), weights, _index(targets), result)
        return result


@compiled
def _sparse_block(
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
def _sparse_apply(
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


class DenseBackend(KernelBackend):
    """Sums over the common raters of every two items. Suits few items and many users."""

    name = "dense"

    def __init__(self, data: ShardSet, size: int) -> None:
        require_memory(
            96 * size**2, "The dense kernel", "Choose lowrank for the setting graph.form."
        )
        self.sums = data.total(_pair_sums, combine=operator.iadd)

    def kernel(self, moments: Moments, user: LeftOut | None, weights: Weights) -> Kernel:
        return _DenseKernel(self.sums, moments, user, weights)


def _pair_sums(shard: Shard) -> Floats:
    matrix = shard.matrix
    sums = np.zeros((matrix.shape[1], matrix.shape[1], 4))
    _add_pairs(matrix.indptr, matrix.indices, deviations(matrix), sums)
    return sums


@compiled
def _add_pairs(indptr: Array, item: Array, deviation: Array, sums: Array) -> None:
    for user in range(len(indptr) - 1):
        for first in range(indptr[user], indptr[user + 1]):
            line, mine = sums[item[first]], deviation[first]
            for second in range(np.uint32(indptr[user]), np.uint32(indptr[user + 1])):
                other = np.uint32(item[second])
                line[other, 0] += 1.0
                line[other, 1] += mine
                line[other, 2] += deviation[second]
                line[other, 3] += mine * deviation[second]


class _DenseKernel(_RatingsKernel):
    def __init__(
        self, sums: Floats, moments: Moments, user: LeftOut | None, weights: Weights
    ) -> None:
        super().__init__(moments, weights)
        self._sums, self._own = sums, np.zeros((2, len(sums)))
        if user is not None:
            self._own[0, user.items] = 1
            self._own[1, user.items] = user.values - user.values.sum() / len(user.values)

    def _similarity(self, rows: Indices, columns: Indices) -> Floats:
        block = np.empty((len(rows), len(columns)))
        _dense_block(self._sums, self._own, self._features, _index(rows), _index(columns), block)
        return block


@compiled
def _dense_block(
    sums: Array, own: Array, features: Array, rows: Array, columns: Array, block: Array
) -> None:
    for row in range(len(rows)):
        i = rows[row]
        for column in range(len(columns)):
            j = np.uint32(columns[column])
            both = sums[i, j, 0] - own[0, i] * own[0, j]
            left = sums[i, j, 1] - own[1, i] * own[0, j]
            right = sums[i, j, 2] - own[0, i] * own[1, j]
            product = sums[i, j, 3] - own[1, i] * own[1, j]
            product -= features[0, j] * left + features[0, i] * (right - features[0, j] * both)
            block[row, column] = (
                both * features[1, i] * features[1, j] + product * features[2, i] * features[2, j]
            )
