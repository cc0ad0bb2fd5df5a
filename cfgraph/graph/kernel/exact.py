"""The ratings kernel with an exact leave-out, from each item's raters.

This back end and the dense one keep the deviations d, and apply each item's offset and scale
from the moments at the last step. So skipping one user's entries and subtracting them from the
moments gives the kernel of a graph that never saw them.
"""

import operator
from typing import Any

import numpy as np
from scipy.sparse import csr_array

from cfgraph.base.arrays import Array, Csr, Floats, Indices, arrays_of, compact, slices, with_values
from cfgraph.base.compiled import compiled
from cfgraph.base.memory import require_memory
from cfgraph.base.threads import once, parallel
from cfgraph.graph.kernel.backend import (
    SIMILARITY_TERMS,
    KernelBackend,
    LeftOut,
    TermKernel,
    Weights,
    weights_of,
)
from cfgraph.graph.kernel.kernel import Kernel
from cfgraph.graph.moments import Centring, Moments
from cfgraph.graph.rows import Shard, TrainingRows

_STRIP = 16  # rows
_Described = tuple[Array, Array]  # some items, and their `Moments.features` under the weights
BYTES_PER_CELL = 16  # of items × items: four sums in single precision
_SMALL_TABLE = 1000  # items, up to which double precision costs little
_COSTLY_RATERS = 200  # of the average pair of items, from which a file is faster than summing
_ROWS_PER_JOB = 64
_SWAPPED = [0, 2, 1, 3]  # the sums of (j, i) from those of (i, j)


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


class DenseBackend(KernelBackend):
    """Suits few items and many users.

    Cell (i, j) of its table holds Σ1, Σd_i, Σd_j and Σd_i d_j over the raters of both items. A row
    is summed when it is first read, so a fit or a load pays only for the rows that it needs.
    """

    name = "dense"

    def __init__(
        self, matrix: csr_array, centring: Centring, triangle: Floats | None = None
    ) -> None:
        """`triangle` is what `to_triangle` gave, where the sums are known already."""
        self._matrix = matrix
        self._centring = centring
        self._is_given = triangle is not None
        size = matrix.shape[1]
        # Proofs subtract a user from the sums. They do so with raw means, and need every digit.
        kind = np.dtype(np.float64 if centring.is_raw or size <= _SMALL_TABLE else np.float32)
        require_memory(
            3 * BYTES_PER_CELL * size**2,  # the served table, and the one that proofs read
            "The dense kernel",
            "Choose lowrank for the setting graph.form.",
        )
        self._table = np.zeros((size, size, 4), kind)
        self._is_summed = np.full(size, self._is_given)
        if triangle is not None:
            for item in range(size):
                line = triangle[item * (item + 1) // 2 :][: item + 1]
                self._table[item, : item + 1] = line
                self._table[:item, item] = line[:item, _SWAPPED]

    @classmethod
    def build(cls, rows: TrainingRows, centring: Centring) -> "DenseBackend":
        if rows.is_whole:
            return cls(rows.matrix, centring)
        triangle = rows.shards.total(_triangle_of, centring, combine=operator.iadd)
        return cls(rows.ratings.matrix, centring, triangle)

    def __reduce__(self) -> tuple[Any, ...]:
        triangle = self.to_triangle() if self._is_given else None
        return DenseBackend, (self._matrix, self._centring, triangle)

    @property
    def is_costly(self) -> bool:
        """Whether the sums take much longer to make than to read from a file."""
        lengths = np.diff(self._matrix.indptr).astype(float)
        return bool(lengths @ lengths > _COSTLY_RATERS * len(self._table) ** 2)

    def to_triangle(self) -> Floats:
        """A row of four sums for each pair j ≤ i, at i(i + 1)/2 + j."""
        size = len(self._table)
        return self.table_for(np.arange(size))[np.tri(size, dtype=bool)]

    def table_for(self, items: Indices) -> Floats:
        """The table, with at least these items' rows summed. Two threads write the same sums."""
        if not self._is_summed[items].all():
            missing = as_index(np.unique(items[~self._is_summed[items]]))
            jobs = [missing[span] for span in slices(len(missing), _ROWS_PER_JOB)]
            list(parallel(lambda job: _sum_rows(*self._index, job, self._table), jobs))
            self._is_summed[missing] = True
        return self._table

    @once
    def _index(self) -> tuple[Csr, Csr]:
        """The deviations by user, and by item."""
        matrix = with_values(self._matrix, self._centring.deviations(self._matrix))
        return arrays_of(matrix), arrays_of(compact(matrix.T))

    def kernel(self, moments: Moments, user: LeftOut | None, weights: Weights) -> Kernel:
        return _DenseKernel(self, moments, user, weights)


def _triangle_of(shard: Shard, centring: Centring) -> Floats:
    return DenseBackend(shard.matrix, centring).to_triangle()


@compiled
def _sum_rows(histories: Csr, raters: Csr, wanted: Array, table: Array) -> None:
    indptr, items, deviation = histories
    rater_ptr, rater, own = raters
    line = np.empty((len(table), 4))
    for item in wanted:
        line[:] = 0.0
        for entry in range(rater_ptr[item], rater_ptr[item + 1]):
            user = rater[entry]
            mine = own[entry]
            for second in range(np.uint32(indptr[user]), np.uint32(indptr[user + 1])):
                other = np.uint32(items[second])
                theirs = deviation[second]
                line[other, 0] += 1.0
                line[other, 1] += mine
                line[other, 2] += theirs
                line[other, 3] += mine * theirs
        for column in range(len(table)):
            for kind in range(4):
                table[item, column, kind] = line[column, kind]


class _DenseKernel(RatingsKernel):
    def __init__(
        self, backend: DenseBackend, moments: Moments, user: LeftOut | None, weights: Weights
    ) -> None:
        super().__init__(moments, weights)
        self._backend = backend
        self._own = np.zeros((len(moments.support), 2))  # whether the user rated an item, and d
        if user is not None:
            self._own[user.items, 0] = 1
            self._own[user.items, 1] = user.values - moments.centring.mean(user.items, user.values)

    def _similarity(self, rows: Indices, columns: Indices) -> Floats:
        block = np.empty((len(rows), len(columns)))
        table = self._backend.table_for(rows)
        left = self._described(rows)
        right = left if rows is columns else self._described(columns)
        _dense_block(table, self._own, left, right, rows is columns, block)
        return block


@compiled
def _dense_block(
    table: Array,
    own: Array,
    left: tuple[Array, Array],
    right: tuple[Array, Array],
    symmetric: bool,
    block: Array,
) -> None:
    rows, of_rows = left
    columns, of_columns = right
    offsets = of_columns[0]
    whos = of_columns[1]
    hows = of_columns[2]
    # The user's own entries in the two feature vectors, whose products are subtracted.
    own_whos = np.empty(len(columns))
    own_hows = np.empty(len(columns))
    for at, item in enumerate(columns):
        own_whos[at] = own[item, 0] * whos[at]
        own_hows[at] = (own[item, 1] - own[item, 0] * offsets[at]) * hows[at]
    sums = np.empty(4 * len(columns), table.dtype)
    for row, item in enumerate(rows):
        count = row + 1 if symmetric else len(columns)
        # Gathered in a loop of their own, many cells come from memory at once.
        cells = table[item].reshape(-1)
        for at in range(count):
            first = np.uint64(4 * columns[at])
            for kind in range(4):
                sums[np.uint64(4 * at + kind)] = cells[first + np.uint64(kind)]
        offset, who, how = of_rows[:3, row]
        own_who = own[item, 0] * who
        own_how = (own[item, 1] - own[item, 0] * offset) * how
        line = block[row]
        for at in range(count):
            both = sums[4 * at]
            product = sums[4 * at + 3] - offsets[at] * sums[4 * at + 1]
            product -= offset * (sums[4 * at + 2] - offsets[at] * both)
            everyone = both * who * whos[at] + product * how * hows[at]
            line[at] = everyone - own_who * own_whos[at] - own_how * own_hows[at]
    if symmetric:
        mirror(block)
