"""Compiled sparse products: each row's strongest entries, and AᵀA times a block of vectors."""

import numpy as np
from scipy.sparse import csr_array

from cfgraph.base.arrays import Array, Csr, Floats, arrays_of, pointers, slices
from cfgraph.base.compiled import compiled
from cfgraph.base.memory import require_memory
from cfgraph.base.threads import parallel

NOT_ITEMS = -1  # as `first`, for rows that stand for something else, such as users


def strongest_products(
    left: csr_array, right: csr_array, count: int, scale: Floats, first: int = 0
) -> csr_array:
    """Of each row of left @ right, the `count` positive entries that are largest times `scale`.

    Row r stands for item `first + r`, which is not its own neighbour. Ties go to the lower index.
    """
    rows, size = left.shape[0], right.shape[1]
    count = min(count, size)
    require_memory(16 * rows * count, "Keeping the neighbours", "Lower the `neighbours` setting.")
    scale = scale.astype(np.float64)

    def block(span: slice) -> tuple[Array, Array, Array]:
        lengths = np.zeros(span.stop - span.start, np.int32)
        columns = np.empty(len(lengths) * count, np.int32)
        values = np.empty(len(columns), np.float32)
        out = lengths, columns, values
        used = _strongest(arrays_of(left), arrays_of(right), scale, (span.start, first), count, out)
        return values[:used].copy(), columns[:used].copy(), lengths

    blocks = parallel(block, list(slices(rows, 512)), "Finding neighbours")
    values, columns, lengths = map(np.concatenate, zip(*blocks, strict=True))
    return csr_array((values, columns, pointers(lengths)), shape=(rows, size))


@compiled
def _strongest(
    left: Csr, right: Csr, scale: Array, at_row: tuple[int, int], count: int, out: Csr
) -> int:
    (left_ptr, left_index, left_value), (right_ptr, right_index, right_value) = left, right
    (start, first), (lengths, columns, values) = at_row, out
    size = len(scale)
    sums = np.zeros(size)
    touched = np.empty(size + 1, np.int32)
    keys = np.empty(size + 1, np.float32)
    scratch = np.empty(size, np.float32)
    used = 0
    for at in range(len(lengths)):
        row = start + at
        work = 0
        for entry in range(left_ptr[row], left_ptr[row + 1]):
            work += right_ptr[left_index[entry] + 1] - right_ptr[left_index[entry]]
        found = 0
        for entry in range(left_ptr[row], left_ptr[row + 1]):
            weight, middle = np.float64(left_value[entry]), left_index[entry]
            index = right_index[right_ptr[middle] : right_ptr[middle + 1]]
            value = right_value[right_ptr[middle] : right_ptr[middle + 1]]
            if work < size:  # few entries: remember them, and skip the scan of a whole row
                for step in range(len(index)):
                    touched[found + step] = index[step]
                found += len(index)
            for step in range(len(index)):
                sums[np.uint32(index[step])] += weight * value[step]
        if first != NOT_ITEMS:
            sums[first + row] = 0.0
        kept = 0
        for step in range(found if work < size else size):
            column = np.uint32(touched[step] if work < size else step)
            # Rounded, so that the order of a sum cannot decide a tie.
            keys[np.uint64(kept)] = np.float32(sums[column] * scale[column])
            touched[np.uint64(kept)] = column
            kept += sums[column] > 1e-12  # without a branch, which would be mispredicted
            sums[column] = 0.0
        least, last = _cut(keys[:kept], touched, count, scratch)
        for step in range(kept):
            if keys[step] > least or (keys[step] == least and touched[step] <= last):
                columns[used] = touched[step]
                values[used] = keys[step] / scale[touched[step]]
                used += 1
                lengths[at] += 1
    return used


@compiled
def _cut(keys: Array, columns: Array, count: int, scratch: Array) -> tuple[float, float]:
    """The least of the `count` largest keys, and the last column that gets in with just that."""
    if len(keys) <= count:
        return -np.inf, np.inf
    for at in range(len(keys)):
        scratch[at] = keys[at]
    least = select(scratch, len(keys), len(keys) - count)
    room, ties = count, 0
    for at in range(len(keys)):
        room -= keys[at] > least
        scratch[ties] = columns[at]
        ties += keys[at] == least
    return least, select(scratch, ties, room - 1)


@compiled
def select(values: Array, size: int, rank: int) -> float:
    """The value of the given rank, from the smallest. Overwrites the values.

    np.partition takes seconds to compile, and its branches make it slower than these plain passes.
    """
    while True:
        pivot = values[size // 2]
        below = above = 0
        for at in range(size):
            below += values[at] < pivot
            above += values[at] > pivot
        if below <= rank < size - above:
            return pivot
        side = np.float32(-1 if rank < below else 1)
        if rank >= below:
            rank -= size - above
        kept = 0
        for at in range(size):
            value = values[at]
            values[np.uint64(kept)] = value
            kept += side * value > side * pivot
        size = kept


def gram_times(matrix: csr_array, vectors: Floats) -> Floats:
    """AᵀA @ vectors for a sparse matrix A, in one pass over it and in single precision."""
    vectors = np.ascontiguousarray(vectors, np.float32)
    result = np.zeros_like(vectors)
    _gram_times(*arrays_of(matrix), vectors, result)
    return result


def gram_times_in_double(matrix: csr_array, vectors: Floats) -> Floats:
    """The same with its sums in double precision, so that they do not depend on A's shards."""
    result = np.zeros(vectors.shape)
    _gram_times(*arrays_of(matrix), np.ascontiguousarray(vectors, np.float32), result)
    return result


@compiled
def _gram_times(indptr: Array, index: Array, value: Array, vectors: Array, result: Array) -> None:
    width = vectors.shape[1]
    mixed = np.empty(width, np.float32)
    for row in range(len(indptr) - 1):
        for at in range(width):
            mixed[at] = 0.0
        for entry in range(indptr[row], indptr[row + 1]):
            weight, source = value[entry], vectors[index[entry]]
            for at in range(width):
                mixed[at] += weight * source[at]
        for entry in range(indptr[row], indptr[row + 1]):
            weight, target = value[entry], result[index[entry]]
            for at in range(width):
                target[at] += weight * mixed[at]


def column_sums(matrix: csr_array, power: int = 1) -> Floats:
    weights = matrix.data if power == 1 else matrix.data**power
    return np.bincount(matrix.indices, weights, matrix.shape[1]).astype(np.float64)
