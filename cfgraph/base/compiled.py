"""Compiling hot loops."""

import os
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import numba
from numba.core.caching import FunctionCache
from numba.core.compiler_lock import global_compiler_lock
from numba.core.runtime import rtsys

# Sums may be reordered so that they vectorise; NaN and infinity keep their meaning.
_OPTIONS = {"nogil": True, "error_model": "numpy", "fastmath": {"reassoc", "contract"}}


if hasattr(os, "register_at_fork"):  # or a child would wait for a thread that it does not have
    os.register_at_fork(
        before=global_compiler_lock._lock.acquire,
        after_in_parent=global_compiler_lock._lock.release,
        after_in_child=global_compiler_lock._lock.release,
    )


class _Cache(FunctionCache):
    """numba's cache on disk, but a damaged or unwritable file costs only a recompile."""

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        try:
            if not self._py_func.__module__.startswith("cfgraph."):
                return super().load_overload(sig, target_context)
            # numba would first prepare its whole compiler, which is a quarter of a short command.
            # Our loops call no library but its memory allocator.
            rtsys.initialize(target_context)
            return self._load_overload(sig, target_context)
        except Exception:
            with suppress(OSError):
                self.flush()
            return None

    def save_overload(self, sig: Any, data: Any) -> None:
        with suppress(Exception):
            super().save_overload(sig, data)


def compiled(function: Callable[..., Any]) -> Any:
    """A decorator: numba compiles the function once, caches it on disk and releases the GIL."""
    dispatcher = numba.njit(**_OPTIONS)(function)
    with suppress(RuntimeError, OSError):  # no writable folder for the cache
        dispatcher._cache = _Cache(function)
    return dispatcher
