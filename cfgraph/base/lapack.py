"""Three dense routines, called so that other threads keep running.

SciPy's Python wrappers hold the GIL. Its Cython entry points, called through ctypes, do not.
Matrices are float64 and are overwritten; a factor is lower triangular, in Fortran order.
"""

import ctypes
import sys
from typing import Any

import numpy as np
from numba.extending import get_cython_function_address
from scipy.linalg import cython_lapack

from cfgraph.base.arrays import Floats
from cfgraph.base.errors import CfgraphError


def _routine(module: str, name: str, arguments: int) -> Any:
    address = get_cython_function_address(f"scipy.linalg.cython_{module}", name)
    return ctypes.CFUNCTYPE(None, *[ctypes.c_void_p] * arguments)(address)


_potrf = _routine("lapack", "dpotrf", 5)
_trtri = _routine("lapack", "dtrtri", 6)
_trsm = _routine("blas", "dtrsm", 11)
# SciPy may be built with 32-bit or 64-bit integers. Little-endian, the low half of a 64-bit one
# is the 32-bit one, so it serves both. Elsewhere the routine's signature has to say.
_IS_WIDE = (
    sys.byteorder == "little"
    or "64" in repr(cython_lapack.__pyx_capi__["dpotrf"]).split("(")[1].split(",")[1]
)
_Integer = ctypes.c_int64 if _IS_WIDE else ctypes.c_int32
_ONE = ctypes.byref(ctypes.c_double(1.0))


def _size(value: int) -> Any:
    return ctypes.byref(_Integer(value))


def cholesky(matrix: Floats, ridge: float) -> Floats:
    """The factor of matrix + ridge . I. Its other triangle keeps the matrix's own values."""
    matrix = np.ascontiguousarray(matrix, np.float64)
    matrix.reshape(-1)[:: len(matrix) + 1] += ridge
    size, failed = _size(len(matrix)), _Integer(0)
    if len(matrix):
        _potrf(b"L", size, matrix.ctypes.data, size, ctypes.byref(failed))
    if failed.value:
        raise CfgraphError("The kernel cannot be factorised. Raise the `ridge` setting.")
    return matrix.T


def inverse_factor(matrix: Floats, ridge: float) -> Floats:
    """The lower triangular R with RᵀR = (matrix + ridge . I)⁻¹. It may overwrite the matrix."""
    return inverted(cholesky(matrix, ridge))


def inverted(factor: Floats) -> Floats:
    """In place, with zeros in the other triangle."""
    size = _size(len(factor))
    if len(factor):
        _trtri(b"L", b"N", size, factor.ctypes.data, size, _size(0))
    factor.T[...] *= np.tri(len(factor), dtype=bool).T
    return factor


def whiten(factor: Floats, vectors: Floats) -> Floats:
    """factor⁻¹ applied to each row."""
    vectors = np.ascontiguousarray(vectors, np.float64)
    assert factor.flags.f_contiguous and vectors.shape[1] == len(factor)
    if vectors.size:
        size, left, right = _size(len(factor)), factor.ctypes.data, vectors.ctypes.data
        _trsm(b"L", b"L", b"N", b"N", size, _size(len(vectors)), _ONE, left, size, right, size)
    return vectors
