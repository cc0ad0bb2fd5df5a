"""What surrounds every command: notices, progress, threads, plugins, and one message on failure."""

import logging
import os
import signal
import sys
import threading
import time
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import typer

from cfgraph.base.errors import CfgraphError, printable
from cfgraph.base.files import closed_pipes_named
from cfgraph.base.notices import logger, progress_display
from cfgraph.base.spelling import on_command_line

_SHOWN_AFTER = 0.5  # seconds


class _Notices(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        print(f"Note: {printable(record.getMessage())}", file=sys.stderr)


class _Bars:
    """One bar at a time, which appears only once the work has lasted a moment."""

    def __init__(self) -> None:
        self._busy = False

    def __call__(self, steps: Iterable[Any], label: str, total: int) -> Iterator[Any]:
        if self._busy:
            yield from steps
            return
        self._busy, start, bar = True, time.monotonic(), None
        try:
            for done, step in enumerate(steps):
                if bar is None and time.monotonic() - start > _SHOWN_AFTER:
                    bar = _start_bar(label, total)
                if bar is not None:
                    bar.update(bar.task_ids[0], completed=done)
                yield step
        finally:
            self._busy = False
            if bar is not None:
                bar.stop()


def _start_bar(label: str, total: int) -> Any:
    from rich.console import Console
    from rich.progress import Progress

    bar = Progress(console=Console(stderr=True), transient=True, redirect_stdout=False)
    bar.add_task(label, total=total)
    bar.start()
    return bar


@contextmanager
def without_bars() -> Iterator[None]:
    """While rows stream to the terminal, a bar would be drawn among them."""
    token = progress_display.set(None)
    try:
        yield
    finally:
        progress_display.reset(token)


@contextmanager
def session(quiet: bool, threads: int | None, plugins: list[str]) -> Iterator[None]:
    from cfgraph.base.threads import using_threads

    try:
        with closed_pipes_named(), ExitStack() as stack:
            stack.callback(on_command_line.reset, on_command_line.set(True))
            _attach(stack, quiet)
            stack.enter_context(using_threads(threads))
            for path in plugins:
                from cfgraph.learners.registry import register

                register(path)
            yield
            if sys.stdout is not None and not sys.stdout.closed:
                sys.stdout.flush()
    except CfgraphError as error:
        _fail(str(error))
    except MemoryError:
        _fail("The machine ran out of memory. Use fewer rows or threads, or --scheduler.")
    except BrokenPipeError:
        _discard_output()
        raise typer.Exit(0) from None
    except OSError as error:
        _discard_output()
        _fail(f"Cannot read or write: {error}. Check the paths and the free space.")
    except KeyboardInterrupt:
        raise typer.Exit(130) from None


def _attach(stack: ExitStack, quiet: bool) -> None:
    handler = logging.NullHandler() if quiet else _Notices()
    logger.addHandler(handler)
    stack.callback(logger.removeHandler, handler)
    if not quiet and sys.stderr is not None and sys.stderr.isatty():
        stack.callback(progress_display.reset, progress_display.set(_Bars()))
    if hasattr(sys.stdout, "reconfigure") and not sys.stdout.closed:
        sys.stdout.reconfigure(errors="backslashreplace")
    if threading.current_thread() is threading.main_thread():
        # So that being stopped removes a half-written file, as Ctrl-C does.
        previous = signal.signal(signal.SIGTERM, lambda *_: sys.exit(143))
        stack.callback(signal.signal, signal.SIGTERM, previous)


def _discard_output() -> None:
    """Otherwise Python would try again to flush it on the way out, and complain."""
    if sys.stdout is not None and sys.stdout is sys.__stdout__:
        os.dup2(os.open(os.devnull, os.O_WRONLY), 1)


def _fail(message: str) -> None:
    print(f"Error: {printable(message)}", file=sys.stderr)
    raise typer.Exit(2) from None
