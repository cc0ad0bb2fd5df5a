"""Remembering the results of pure functions."""

from collections.abc import Callable, Hashable
from typing import Any, TypeVar

from cfgraph.base.locks import Lock

T = TypeVar("T")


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
