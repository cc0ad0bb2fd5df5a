"""Compiling hot loops."""

import hashlib
import inspect
import itertools
import os
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import cache
from pathlib import Path
from types import CodeType, ModuleType
from typing import Any, TypeVar, cast

import numba
import numpy as np
from numba.core.caching import FunctionCache, IndexDataCacheFile, NullCache
from numba.core.compiler_lock import global_compiler_lock
from numba.core.dispatcher import Dispatcher
from numba.core.runtime import rtsys

from cfgraph.base.notices import logger

F = TypeVar("F", bound=Callable[..., Any])

# Sums may be reordered so that they vectorise; NaN and infinity keep their meaning.
_FAST_MATH = {"reassoc", "contract"}
_OPTIONS = {"nogil": True, "error_model": "numpy", "fastmath": _FAST_MATH}
_UNNOTICED = 2  # so many loops compile in a moment
_compilations = itertools.count()


if hasattr(os, "register_at_fork"):  # or a child would wait for a thread that it does not have
    os.register_at_fork(
        before=global_compiler_lock._lock.acquire,
        after_in_parent=global_compiler_lock._lock.release,
        after_in_child=global_compiler_lock._lock.release,
    )


class _LabelledFiles(IndexDataCacheFile):
    """Each data file says what was compiled into it, and is used only for that.

    numba writes its index first, and reuses the names of data files. After a failed write, or two
    at once, the index therefore points at older code or at another signature's.
    """

    def _label(self, key: Any) -> tuple[Any, ...]:
        return numba.__version__, self._source_stamp, key

    def save(self, key: Any, data: Any) -> None:
        super().save(key, (self._label(key), data))

    def load(self, key: Any) -> Any:
        found = super().load(key)
        if found is None or found[0] != self._label(key):
            return None
        return found[1]


class _Cache(FunctionCache):
    """numba's cache on disk, but never stale, and a damaged file costs only a recompile."""

    def __init__(self, function: Callable[..., Any]) -> None:
        super().__init__(function)
        self._cache_file = _LabelledFiles(self.cache_path, self._impl.filename_base, None)

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        # numba stamps only the function's own file. Its globals do not exist until it is called.
        self._cache_file._source_stamp = _stamp(self._py_func)
        loaded = None
        try:
            loaded = self._load(sig, target_context)
        except Exception:
            with suppress(OSError):
                self.flush()
        if loaded is None:
            _announce("Later runs use the result, and start sooner.")
        return loaded

    def _load(self, sig: Any, target_context: Any) -> Any:
        if not self._py_func.__module__.startswith("cfgraph."):
            return super().load_overload(sig, target_context)
        # numba would first prepare its whole compiler, which is a quarter of a short command.
        # Our loops call no library but its memory allocator.
        rtsys.initialize(target_context)
        return self._load_overload(sig, target_context)

    def save_overload(self, sig: Any, data: Any) -> None:
        with suppress(Exception):
            super().save_overload(sig, data)


class _NoCache(NullCache):
    def load_overload(self, sig: Any, target_context: Any) -> None:
        _announce("Every run will, until NUMBA_CACHE_DIR names a writable folder for the result.")


def _announce(outlook: str) -> None:
    if next(_compilations) == _UNNOTICED:  # even within a muted fit
        logger.warning("Compiling for this machine, which can take a minute. %s", outlook)


def _stamp(function: Any) -> bytes:
    """A digest of all that is compiled into a function: the loops and constants that it uses."""
    digest = hashlib.sha256(repr(_OPTIONS | {"fastmath": sorted(_FAST_MATH)}).encode())
    reached = [function]
    for each in reached:
        digest.update(_file_digest(inspect.getfile(each)))
        for value in _globals_of(each):
            if isinstance(value, Dispatcher) and value.py_func not in reached:
                reached.append(value.py_func)
            elif isinstance(value, np.ndarray | np.generic):
                digest.update(value.tobytes())
            elif isinstance(value, int | float | str | tuple):
                digest.update(repr(value).encode())
    return digest.digest()


def _globals_of(function: Any) -> Iterator[Any]:
    """With those that it reaches as `module.name`."""
    names = list(_names_in(function.__code__))
    for name in names:
        value = function.__globals__.get(name)
        yield value
        if isinstance(value, ModuleType):
            yield from map(vars(value).get, names)


def _names_in(code: CodeType) -> Iterator[str]:
    yield from code.co_names
    for inner in code.co_consts:
        if isinstance(inner, CodeType):
            yield from _names_in(inner)


@cache
def _file_digest(path: str) -> bytes:
    with suppress(OSError):  # a notebook's cell is no file
        return hashlib.sha256(Path(path).read_bytes()).digest()
    return path.encode()


def compiled(function: F) -> F:
    """A decorator: numba compiles the function once, caches it on disk and releases the GIL."""
    dispatcher = numba.njit(**_OPTIONS)(function)
    # Now, because an upgrade may replace the file while this process still runs the old code.
    _file_digest(inspect.getfile(function))
    try:
        dispatcher._cache = _Cache(function)
    except (RuntimeError, OSError):  # no writable folder
        dispatcher._cache = _NoCache()
    return cast(F, dispatcher)
