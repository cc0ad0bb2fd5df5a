"""Places between the steps of long work, at which whoever started it may pause or stop it."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

_supervisor: ContextVar[Callable[[], None]] = ContextVar("supervisor", default=lambda: None)


class Stopped(BaseException):
    """Raised at a checkpoint. It is no `Exception`, so that nothing takes it for a fault."""


def checkpoint() -> None:
    _supervisor.get()()


@contextmanager
def supervised_by(supervisor: Callable[[], None]) -> Iterator[None]:
    """It is called at every checkpoint, in `parallel`'s threads too, and may raise `Stopped`."""
    token = _supervisor.set(supervisor)
    try:
        yield
    finally:
        _supervisor.reset(token)
