"""Places between the steps of long work, at which whoever started it may pause or stop it."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from contextvars import ContextVar

from cfgraph.base.notices import holding

_supervisor: ContextVar[Callable[[], None]] = ContextVar("supervisor", default=lambda: None)


class Stopped(BaseException):
    """Raised at a checkpoint. It is no `Exception`, so that nothing takes it for a fault."""


def checkpoint() -> None:
    _supervisor.get()()


def supervised_by(supervisor: Callable[[], None]) -> AbstractContextManager[None]:
    """It is called at every checkpoint, in `parallel`'s threads too, and may raise `Stopped`."""
    return holding(_supervisor, supervisor)
