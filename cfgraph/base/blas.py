"""Limiting the threads of BLAS, and leaving them as they were found."""

import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any


@cache
def _libraries() -> tuple[list[Any], list[Any]]:
    """Those whose limit is the whole process's, and those where each thread has its own."""
    import scipy.linalg  # noqa: F401  (the controller only finds libraries that are loaded)
    from threadpoolctl import ThreadpoolController

    every = ThreadpoolController().select(user_api="blas").lib_controllers
    own = [
        e for e in every if e.internal_api == "mkl" or getattr(e, "threading_layer", "") == "openmp"
    ]
    return [each for each in every if each not in own], own


def _set(library: Any, count: int) -> None:
    """From threadpoolctl 3.8, a thread that sets a limit shuts out all others until it lets go."""
    import threadpoolctl

    ownership = getattr(threadpoolctl, "CONTROLLING_THREAD_OWNERSHIP", None)
    if ownership is not None:
        ownership.increment()
    library.set_num_threads(count)
    if ownership is not None:
        ownership.decrement()


class _SharedLimit:
    """Overlapping callers share the smallest limit. It never raises one of the host's."""

    def __init__(self) -> None:
        self._lock = threading.RLock()
        self._wanted: list[tuple[int, int]] = []  # threads, and their limits
        self._changed: dict[Any, tuple[int, int]] = {}  # by library: as found, and as left
        if hasattr(os, "register_at_fork"):
            os.register_at_fork(
                before=self._lock.acquire,
                after_in_parent=self._lock.release,
                after_in_child=self._in_child,
            )

    def _in_child(self) -> None:
        self._wanted = [each for each in self._wanted if each[0] == threading.get_ident()]
        if self._changed:
            self._apply()
        self._lock.release()

    def _apply(self) -> None:
        for library in _libraries()[0]:
            now = library.get_num_threads()
            found, left = self._changed.pop(library, (now, now))
            found = found if now == left else now  # somebody else has set it since
            wanted = min([found, *(count for _, count in self._wanted)])
            if wanted != now:
                _set(library, wanted)
            if (left := library.get_num_threads()) != found:
                self._changed[library] = found, left

    @contextmanager
    def at(self, count: int) -> Iterator[None]:
        entry = threading.get_ident(), count
        with self._lock:
            self._wanted.append(entry)
            self._apply()
        try:
            with limit_own_blas(count):
                yield
        finally:
            with self._lock:
                if entry in self._wanted:
                    self._wanted.remove(entry)
                self._apply()


@contextmanager
def limit_own_blas(count: int) -> Iterator[None]:
    found = [(library, library.get_num_threads()) for library in _libraries()[1]]
    for library, before in found:
        _set(library, min(count, before))
    try:
        yield
    finally:
        for library, before in found:
            _set(library, before)


limit_blas = _SharedLimit().at
