"""Notices and progress. The library logs; the command line decides what to show."""

import logging
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager
from contextvars import ContextVar
from typing import Any, TypeVar

T = TypeVar("T")
Display = Callable[[Iterable[Any], str, int], Iterable[Any]]

logger = logging.getLogger("cfgraph")
_muted: ContextVar[bool] = ContextVar("muted", default=False)
progress_display: ContextVar[Display | None] = ContextVar("progress_display", default=None)


@contextmanager
def holding(variable: ContextVar[T], value: T) -> Iterator[None]:
    """Sets the variable meanwhile."""
    token = variable.set(value)
    try:
        yield
    finally:
        variable.reset(token)


def notice(message: str) -> None:
    if not _muted.get():
        logger.warning("%s", message)


def muted() -> AbstractContextManager[None]:
    """Silence the notices of an inner fit, which would only repeat or mislead."""
    return holding(_muted, True)


def progress(steps: Iterable[T], label: str, total: int) -> Iterable[T]:
    display = progress_display.get()
    return steps if display is None or total < 2 else display(steps, label, total)
