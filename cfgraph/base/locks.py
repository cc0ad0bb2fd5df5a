"""Locks that a forked child does not inherit: the thread that held one does not exist there."""

import os
import threading
from typing import Any

_generation = 0


def _after_fork() -> None:
    global _generation
    _generation += 1


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)


class Lock:
    """Re-entrant. A pickled or forked copy is free."""

    def __init__(self) -> None:
        self._by_generation: dict[int, Any] = {}

    def __reduce__(self) -> tuple[Any, ...]:
        return Lock, ()

    def __enter__(self) -> None:
        self._by_generation.setdefault(_generation, threading.RLock()).acquire()

    def __exit__(self, *error: object) -> None:
        if (lock := self._by_generation.get(_generation)) is not None:
            lock.release()
