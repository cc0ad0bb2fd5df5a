"""The leading eigenpairs of AᵀA, by randomised subspace iteration (Halko et al., 2011)."""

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
_PASSES = 3
_DENSE_FROM = 1 / 8  # of the cells, where a dense product is several times faster
_BLOCK = 2048  # rows; fixed, so that rounding does not depend on the number of threads


def leading_spectrum(
    matrix: ShardSet,
    size: int,
    rank: int,
    seed: int,
    passes: int = _PASSES,
    in_double: bool = False,
    backed: csr_array | None = None,
) -> tuple[Floats, Floats]:
    """Eigenvalues, largest first, and items × rank eigenvectors. Exact once rank covers A.

    `in_double` is slower, but gives the same bits however A is cut into shards. With `backed`, AᵀA
    is taken at those pairs alone, and the negative eigenvalues that this gives are left out.
    """
    width = min(rank + _EXTRA_VECTORS, size)
    require_memory(
        (40 if in_double else 24) * size * width, "The low-rank form", "Lower the `rank` setting."
    )
    known = None
    if backed is not None:
        known = matrix.total(_gram_among, backed)
        known = known.toarray() if known.nnz > _DENSE_FROM * size**2 else known
        width += rank // 4  # some go to large negative eigenvalues
        passes = _PASSES

    def times(vectors: Floats) -> Floats:
        if known is not None:
            return known @ vectors
        total = matrix.total(gram_times_in_double if in_double else gram_times, vectors)
        return total.astype(np.float32, copy=False)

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


def _gram_among(rows: csr_array, backed: csr_array) -> csr_array:
    return products_among(compact(rows.T, np.float32), rows, backed)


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
