"""The ratings kernel with an exact leave-out, from sums over every two items' common raters."""

import operator

import numpy as np

from cfgraph.base.arrays import Array, Csr, Floats, Indices, arrays_of, compact, slices, with_values
from cfgraph.base.compiled import compiled
from cfgraph.base.memory import require_memory
from cfgraph.base.threads import parallel
from cfgraph.graph.centring import Centring
from cfgraph.graph.kernel.backend import KernelBackend, LeftOut
from cfgraph.graph.kernel.exact import RatingsKernel, as_index
from cfgraph.graph.kernel.kernel import Kernel
from cfgraph.graph.kernel.terms import Weights
from cfgraph.graph.moments import Moments
from cfgraph.graph.rows import TrainingRows
from cfgraph.graph.shards import Shard

BYTES_PER_CELL = 16  # of items × items
_QUICK_PAIRS = 1.5e8


class DenseBackend(KernelBackend):
    """Suits few items and many users."""

    name = "dense"

    def __init__(self, sums: Floats) -> None:
        self.sums = sums  # a row for each pair j ≤ i, at i(i + 1)/2 + j: Σ1, Σd_i, Σd_j, Σd_i d_j

    @classmethod
    def build(cls, rows: TrainingRows, centring: Centring) -> "DenseBackend":
        size = len(rows.ratings.items)
        require_memory(
            3 * BYTES_PER_CELL * size**2,
            "The dense kernel",
            "Choose lowrank for the setting graph.form.",
        )
        if rows.is_whole:
            return cls(_pair_sums(Shard(rows.matrix, None), centring))
        return cls(rows.shards.total(_pair_sums, centring, combine=operator.iadd))

    @property
    def is_costly(self) -> bool:
        """Whether the sums take longer to make than to read from a file."""
        return self.sums[:, 0].sum() > max(_QUICK_PAIRS, 8 * len(self.sums))

    def kernel(self, moments: Moments, user: LeftOut | None, weights: Weights) -> Kernel:
        return _DenseKernel(self.sums, moments, user, weights)


def _pair_sums(shard: Shard, centring: Centring) -> Floats:
    matrix = with_values(shard.matrix, centring.deviations(shard.matrix))
    size, both = matrix.shape[1], (arrays_of(matrix), arrays_of(compact(matrix.T)))
    sums = np.zeros((size * (size + 1) // 2, 4))
    spans = list(slices(size, 128))
    list(parallel(lambda span: _add_pairs(*both, span.start, span.stop, sums), spans))
    return sums


@compiled
def _add_pairs(histories: Csr, raters: Csr, first: int, stop: int, sums: Array) -> None:
    (indptr, items, deviation), (rater_ptr, rater, own) = histories, raters
    for item in range(first, stop):
        line = sums[item * (item + 1) // 2 :]
        for entry in range(rater_ptr[item], rater_ptr[item + 1]):
            user, mine = rater[entry], own[entry]
            for second in range(np.uint32(indptr[user]), np.uint32(indptr[user + 1])):
                other, theirs = np.uint32(items[second]), deviation[second]
                if other > item:
                    break
                line[other, 0] += 1.0
                line[other, 1] += mine
                line[other, 2] += theirs
                line[other, 3] += mine * theirs


class _DenseKernel(RatingsKernel):
    def __init__(
        self, sums: Floats, moments: Moments, user: LeftOut | None, weights: Weights
    ) -> None:
        super().__init__(moments, weights)
        self._sums, self._own = sums, np.zeros((2, len(moments.support)))
        if user is not None:
            self._own[0, user.items] = 1
            self._own[1, user.items] = user.values - moments.centring.mean(*user[1:])

    def _similarity(self, rows: Indices, columns: Indices) -> Floats:
        block, items = np.empty((len(rows), len(columns))), (as_index(rows), as_index(columns))
        _dense_block(self._sums, self._own, self._features, items, rows is columns, block)
        return block


@compiled
def _dense_block(
    sums: Array,
    own: Array,
    features: Array,
    items: tuple[Array, Array],
    symmetric: bool,
    block: Array,
) -> None:
    rows, columns = items
    for row in range(len(rows)):
        for column in range(row + 1 if symmetric else len(columns)):
            i = np.uint64(max(rows[row], columns[column]))
            j = np.uint64(min(rows[row], columns[column]))
            at = (i * (i + np.uint64(1)) >> np.uint64(1)) + j
            both = sums[at, 0] - own[0, i] * own[0, j]
            left = sums[at, 1] - own[1, i] * own[0, j]
            right = sums[at, 2] - own[0, i] * own[1, j]
            product = sums[at, 3] - own[1, i] * own[1, j]
            product -= features[0, j] * left + features[0, i] * (right - features[0, j] * both)
            block[row, column] = (
                both * features[1, i] * features[1, j] + product * features[2, i] * features[2, j]
            )
            if symmetric:
                block[column, row] = block[row, column]
