"""Array types, and the small operations on them that several layers share."""

import zlib
from collections.abc import Iterator
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array

Floats: TypeAlias = NDArray[np.floating[Any]]
Indices: TypeAlias = NDArray[np.integer[Any]]
Flags: TypeAlias = NDArray[np.bool_]
Array: TypeAlias = NDArray[Any]
Csr: TypeAlias = tuple[Array, Array, Array]  # indptr, indices and data, for a compiled loop


def compact(matrix: Any, dtype: type = np.float64) -> csr_array:
    """A sorted CSR matrix with 32-bit indices, the one layout the compiled loops accept."""
    result = csr_array(matrix, dtype=dtype)
    result.indices = result.indices.astype(np.int32, copy=False)
    result.indptr = result.indptr.astype(np.int32, copy=False)
    return result if result.has_sorted_indices else result.sorted_indices()


def arrays_of(matrix: csr_array) -> Csr:
    return matrix.indptr, matrix.indices, matrix.data


def with_values(matrix: csr_array, values: Array) -> csr_array:
    """The same entries with other values. Zeros stay entries: zero can be a rating."""
    return csr_array((values, matrix.indices, matrix.indptr), shape=matrix.shape)


def row_of_entries(indptr: Indices) -> Indices:
    return np.arange(len(indptr) - 1, dtype=np.int32).repeat(indptr[1:] - indptr[:-1])


def pointers(lengths: Array) -> Indices:
    result = np.zeros(len(lengths) + 1, np.int32)
    result[1:] = np.asarray(lengths).cumsum()
    return result


def entries_of_rows(indptr: Indices, rows: Indices) -> tuple[Indices, Indices]:
    """The row pointers of the chosen rows, and where their entries stand in the original."""
    starts = indptr[rows]
    lengths = indptr[rows + 1] - starts
    taken = pointers(lengths)
    return taken, np.repeat(starts - taken[:-1], lengths) + np.arange(taken[-1])


def keep_entries(matrix: csr_array, keep: Flags) -> csr_array:
    indptr = pointers(keep)[matrix.indptr]
    return csr_array((matrix.data[keep], matrix.indices[keep], indptr), shape=matrix.shape)


def distinct(keys: Indices) -> Indices:
    """In rising order. `np.unique` hashes whole numbers, which is ten times slower for many."""
    keys = np.sort(keys)
    is_first = np.ones(len(keys), bool)
    is_first[1:] = keys[1:] != keys[:-1]
    return keys[is_first]


def slices(total: int, size: int) -> Iterator[slice]:
    size = max(size, 1)
    return (slice(start, min(start + size, total)) for start in range(0, total, size))


def stream(seed: int, *purpose: object) -> np.random.Generator:
    """Random numbers that depend on the seed and on what they are for, and nothing else."""
    parts = (p.tobytes() if isinstance(p, np.ndarray) else str(p).encode() for p in purpose)
    return np.random.default_rng([seed, *map(zlib.crc32, parts)])
