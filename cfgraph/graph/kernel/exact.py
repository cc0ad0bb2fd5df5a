"""The ratings kernel with an exact leave-out: from each item's raters, or from a table of pairs.

Both back ends keep the deviations d, and apply each item's offset and scale from the moments at the
last step. So skipping one user's entries and subtracting them from the moments gives the kernel of
a graph that never saw them.
"""

import operator
from typing import Any

import numpy as np
from scipy.sparse import csr_array

from cfgraph.base.arrays import Array, Csr, Floats, Indices, arrays_of, compact, slices, with_values
from cfgraph.base.compiled import compiled
from cfgraph.base.memory import require_memory
from cfgraph.base.threads import once, parallel
from cfgraph.graph.kernel.backend import KernelBackend, LeftOut, ScaledKernel, Weights, as_index
from cfgraph.graph.kernel.kernel import Kernel
from cfgraph.graph.moments import (
    BIAS,
    HOW,
    LENGTHS,
    OFFSET,
    RARITY,
    TRAITS,
    WHO,
    Centring,
    Moments,
    Scaling,
    describe_items,
)
from cfgraph.graph.rows import Shard, TrainingRows

_Raters = tuple[Csr, int, int, Scaling]  # with the number of users, and the one to skip
_Sums = tuple[Array, Array, Scaling]  # of all pairs, and the entries of the user to leave out
_STRIP = 16  # rows
BYTES_PER_CELL = 16  # of items × items: four sums in single precision
_SMALL_TABLE = 1000  # items, up to which double precision costs little
_COSTLY_RATERS = 200  # of the average pair of items, from which a file is faster than summing
_ROWS_PER_JOB = 64
_SWAPPED = [0, 2, 1, 3]  # the sums of (j, i) from those of (i, j)


class _ExactKernel(ScaledKernel):
    """It looks only at the items that it is asked about, so a large catalogue costs it nothing."""

    def diagonal(self, items: Indices) -> Floats:
        table = describe_items(self._scaling, as_index(items))
        return table[LENGTHS].sum(axis=0) + np.square(table[TRAITS]).sum(axis=0)


@compiled
def _finish(of_rows: Array, of_columns: Array, symmetric: bool, block: Array) -> Array:
    """Adds the trait terms. A symmetric block comes as its lower triangle, and is mirrored."""
    for row in range(len(block)):
        line = block[row, : row + 1] if symmetric else block[row]
        bias, constant, rarity = of_rows[BIAS:, row]
        for at in range(len(line)):
            traits = bias * of_columns[BIAS, at] + rarity * of_columns[RARITY, at]
            line[at] += traits + constant * constant
    for first in range(0, len(block) if symmetric else 0, _STRIP):  # strips stay in cache
        stop = min(first + _STRIP, len(block))
        for column in range(stop):
            for row in range(max(first, column + 1), stop):
                block[column, row] = block[row, column]
    return block


class SparseBackend(KernelBackend):
    """Each item's raters. Suits many items and few users."""

    name = "sparse"

    def __init__(self, matrix: csr_array, centring: Centring) -> None:
        self.raters = compact(with_values(matrix, centring.deviations(matrix)).T)

    def kernel(self, moments: Moments, user: LeftOut | None, weights: Weights) -> Kernel:
        return _SparseKernel(self.raters, moments, user, weights)


class _SparseKernel(_ExactKernel):
    def __init__(
        self, raters: csr_array, moments: Moments, user: LeftOut | None, weights: Weights
    ) -> None:
        super().__init__(moments, weights)
        skipped = -1 if user is None else user.row
        self._source = arrays_of(raters), raters.shape[1], skipped, self._scaling

    def block(self, rows: Indices, columns: Indices) -> Floats:
        return _sparse_block(self._source, as_index(rows), as_index(columns), rows is columns)

    def apply(self, rows: Indices, weights: Floats, targets: Indices) -> Floats:
        weights = np.ascontiguousarray(weights, np.float64)
        return _sparse_apply(self._source, as_index(rows), weights, as_index(targets))


@compiled
def _entries(indptr: Array, row: int) -> range:
    """Unsigned, which spares each access the test for a negative index."""
    return range(np.uint32(indptr[row]), np.uint32(indptr[row + 1]))


@compiled
def _sparse_block(source: _Raters, rows: Array, columns: Array, symmetric: bool) -> Array:
    (indptr, rater, deviation), users, skipped, scaling = source
    of_rows = describe_items(scaling, rows)
    of_columns = of_rows if symmetric else describe_items(scaling, columns)
    block = np.zeros((len(rows), len(columns)))
    # Group the columns' entries by user; then each rater of a row meets only their own group.
    starts = np.zeros(users + 1, np.uint32)
    for item in columns:
        for entry in _entries(indptr, item):
            starts[np.uint32(rater[entry] + 1)] += 1
    for group in range(users):
        starts[group + 1] += starts[group]
    ends = starts.copy()
    place = np.empty(starts[users], np.uint32)
    who = np.empty(starts[users])
    how = np.empty(starts[users])
    for step in range(len(columns) + (0 if symmetric else len(rows))):
        if step < len(columns):
            offset, who_scale, how_scale = of_columns[:3, step]
            for entry in _entries(indptr, columns[step]):
                user = np.uint32(rater[entry])
                at = ends[user]
                ends[user] += user != skipped
                place[at] = step
                who[at] = who_scale
                how[at] = (deviation[entry] - offset) * how_scale
        # In the symmetric case a row meets only the columns grouped so far: one triangle.
        row = step if symmetric else step - len(columns)
        if row >= 0:
            line = block[row]
            offset, my_who, how_scale = of_rows[:3, row]
            for entry in _entries(indptr, rows[row]):
                user = np.uint32(rater[entry])
                my_how = (deviation[entry] - offset) * how_scale
                for at in range(starts[user], ends[user]):
                    line[place[at]] += my_who * who[at] + my_how * how[at]
    return _finish(of_rows, of_columns, symmetric, block)


@compiled
def _sparse_apply(source: _Raters, rows: Array, weights: Array, targets: Array) -> Array:
    (indptr, rater, deviation), users, skipped, scaling = source
    of_rows = describe_items(scaling, rows)
    of_targets = describe_items(scaling, targets)
    result = np.zeros(len(targets))
    for trait in range(BIAS, RARITY + 1):
        result += (weights * of_rows[trait]).sum() * of_targets[trait]
    mixed = np.zeros((users, 2))
    for at in range(len(rows)):
        offset, who, how = of_rows[:3, at]
        for entry in _entries(indptr, rows[at]):
            mixed[rater[entry], 0] += weights[at] * who
            mixed[rater[entry], 1] += weights[at] * how * (deviation[entry] - offset)
    if skipped >= 0:
        mixed[skipped] = 0.0
    for at in range(len(targets)):
        offset = of_targets[OFFSET, at]
        who = how = 0.0
        for entry in _entries(indptr, targets[at]):
            user = np.uint32(rater[entry])
            who += mixed[user, 0]
            how += mixed[user, 1] * (deviation[entry] - offset)
        result[at] += who * of_targets[WHO, at] + how * of_targets[HOW, at]
    return result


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
            for second in _entries(indptr, user):
                other = np.uint32(items[second])
                theirs = deviation[second]
                line[other, 0] += 1.0
                line[other, 1] += mine
                line[other, 2] += theirs
                line[other, 3] += mine * theirs
        for column in range(len(table)):
            for kind in range(4):
                table[item, column, kind] = line[column, kind]


class _DenseKernel(_ExactKernel):
    def __init__(
        self, backend: DenseBackend, moments: Moments, user: LeftOut | None, weights: Weights
    ) -> None:
        super().__init__(moments, weights)
        self._backend = backend
        self._own = np.zeros((len(moments.support), 2))  # whether the user rated an item, and d
        if user is not None:
            self._own[user.items, 0] = 1
            self._own[user.items, 1] = moments.centring.user_deviations(user.items, user.values)

    def block(self, rows: Indices, columns: Indices) -> Floats:
        source = self._backend.table_for(rows), self._own, self._scaling
        return _dense_block(source, as_index(rows), as_index(columns), rows is columns)


@compiled
def _dense_block(source: _Sums, rows: Array, columns: Array, symmetric: bool) -> Array:
    table, own, scaling = source
    of_rows = describe_items(scaling, rows)
    of_columns = of_rows if symmetric else describe_items(scaling, columns)
    block = np.empty((len(rows), len(columns)))
    offsets = of_columns[OFFSET]
    whos = of_columns[WHO]
    hows = of_columns[HOW]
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
    return _finish(of_rows, of_columns, symmetric, block)
