"""The leading eigenpairs of AᵀA, by randomised subspace iteration (Halko et al., 2011)."""

from collections.abc import Callable
from functools import reduce

import numpy as np
from scipy.sparse import csr_array

from cfgraph.base.arrays import Floats, compact, slices, stream
from cfgraph.base.memory import require_memory
from cfgraph.base.notices import progress
from cfgraph.base.threads import parallel
from cfgraph.graph.cooccurrence.backing import products_among
from cfgraph.graph.cooccurrence.products import gram_times, gram_times_in_double
from cfgraph.graph.rows import ShardSet

_EXTRA_VECTORS = 8
_DENSE_FROM = 1 / 8  # of the cells, where a dense product is several times faster
_BLOCK = 2048  # rows; fixed, so that rounding does not depend on the number of threads


def leading_spectrum(
    matrix: ShardSet, size: int, rank: int, seed: int, passes: int = 3, in_double: bool = False
) -> tuple[Floats, Floats]:
    """Eigenvalues, largest first, and items × rank eigenvectors. Exact once rank covers A.

    `in_double` is slower, but gives the same bits however A is cut into shards.
    """

    def times(vectors: Floats) -> Floats:
        total = matrix.total(gram_times_in_double if in_double else gram_times, vectors)
        return total.astype(np.float32, copy=False)

    width = min(rank + _EXTRA_VECTORS, size)
    require_memory(
        (40 if in_double else 24) * size * width, "The low-rank form", "Lower the `rank` setting."
    )
    return _by_iteration(times, size, width, rank, seed, passes)


def backed_spectrum(
    rows: csr_array, backed: csr_array, rank: int, seed: int
) -> tuple[Floats, Floats]:
    """The same from AᵀA at the backed pairs alone, without the negative eigenvalues that gives."""
    size = rows.shape[1]
    known = products_among(compact(rows.T, np.float32), rows, backed)
    matrix = known.toarray() if known.nnz > _DENSE_FROM * size**2 else known
    width = rank + rank // 4 + _EXTRA_VECTORS  # some go to large negative eigenvalues
    return _by_iteration(lambda vectors: matrix @ vectors, size, width, rank, seed, 3)


def _by_iteration(
    times: Callable[[Floats], Floats], size: int, width: int, rank: int, seed: int, passes: int
) -> tuple[Floats, Floats]:
    """`times` applies the symmetric matrix to `width` vectors at once."""
    if width < size:
        basis = stream(seed, "spectrum").standard_normal((size, width), dtype=np.float32)
        for _ in progress(range(passes), "Factorising", passes):
            basis = _orthonormal(times(basis))
    else:
        basis = np.eye(size, dtype=np.float32)
    small = _inner(basis, times(basis)).astype(np.float64)
    values, rotation = np.linalg.eigh((small + small.T) / 2)
    keep = np.flatnonzero(values > 1e-6 * values.max(initial=0))[::-1][:rank]
    return values[keep], _product(basis, rotation[:, keep].astype(np.float32))


def _orthonormal(vectors: Floats) -> Floats:
    """Through the Gram matrix, which is several times faster than Householder QR.

    Where single precision would lose the weakest directions, double precision keeps them.
    """
    values, rotation = np.linalg.eigh(_inner(vectors, vectors).astype(np.float64))
    if not (len(values) and values[0] > 1e-3 * values[-1]):
        vectors = vectors.astype(np.float64)
        values, rotation = np.linalg.eigh(_inner(vectors, vectors))
    keep = values > 1e-12 * values.max(initial=0)
    whitening = (rotation[:, keep] / np.sqrt(values[keep])).astype(vectors.dtype)
    return _product(vectors, whitening).astype(np.float32, copy=False)


def _inner(left: Floats, right: Floats) -> Floats:
    """leftᵀ right, for tall matrices."""
    blocks = list(slices(len(left), _BLOCK))
    return reduce(np.add, parallel(lambda rows: left[rows].T @ right[rows], blocks))


def _product(tall: Floats, small: Floats) -> Floats:
    found = np.empty((len(tall), small.shape[1]), tall.dtype)
    blocks = list(slices(len(tall), _BLOCK))
    list(parallel(lambda rows: np.matmul(tall[rows], small, out=found[rows]), blocks))
    return found
