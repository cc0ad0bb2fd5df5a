"""Compiling hot loops."""

from collections.abc import Callable
from typing import Any

import numba

# Sums may be reordered so that they vectorise; NaN and infinity keep their meaning.
_OPTIONS = {"nogil": True, "error_model": "numpy", "fastmath": {"reassoc", "contract"}}


def compiled(function: Callable[..., Any]) -> Any:
    """A decorator: numba compiles the function once, caches it on disk and releases the GIL."""
    try:
        return numba.njit(cache=True, **_OPTIONS)(function)
    except RuntimeError:  # no writable folder for the cache
        return numba.njit(**_OPTIONS)(function)
