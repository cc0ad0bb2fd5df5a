"""Notices and progress. The library logs; the command line decides what to show."""

import logging
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, TypeVar

T = TypeVar("T")
Display = Callable[[Iterable[Any], str, int], Iterable[Any]]

logger = logging.getLogger("cfgraph")
_muted: ContextVar[bool] = ContextVar("muted", default=False)
progress_display: ContextVar[Display | None] = ContextVar("progress_display", default=None)


def notice(message: str) -> None:
    if not _muted.get():
        logger.warning("%s", message)


@contextmanager
def muted() -> Iterator[None]:
    """Silence the notices of an inner fit, which would only repeat or mislead."""
    token = _muted.set(True)
    try:
        yield
    finally:
        _muted.reset(token)


def progress(steps: Iterable[T], label: str, total: int) -> Iterable[T]:
    display = progress_display.get()
    return steps if display is None or total < 2 else display(steps, label, total)
