"""Remembering the results of pure functions, under locks that survive threads and forks."""

import os
import threading
from collections.abc import Callable, Hashable
from typing import Any, TypeVar

_generation = 0
T = TypeVar("T")


def _after_fork() -> None:
    global _generation
    _generation += 1


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)


class Lock:
    """Re-entrant. A pickled or forked copy is free: the thread that held it is not there."""

    def __init__(self) -> None:
        self._by_generation: dict[int, Any] = {}

    def __reduce__(self) -> tuple[Any, ...]:
        return Lock, ()

    def __enter__(self) -> None:
        self._by_generation.setdefault(_generation, threading.RLock()).acquire()

    def __exit__(self, *error: object) -> None:
        if (lock := self._by_generation.get(_generation)) is not None:
            lock.release()


class Memo:
    """Safe in threads. It is no part of its owner's value, so a pickled copy starts empty."""

    def __init__(self) -> None:
        self._known: dict[Hashable, Any] = {}
        self._lock = Lock()

    def __reduce__(self) -> tuple[Any, ...]:
        return Memo, ()

    def get(self, key: Hashable, compute: Callable[[], T]) -> T:
        if key not in self._known:
            with self._lock:
                if key not in self._known:
                    self._known[key] = compute()
        return self._known[key]
