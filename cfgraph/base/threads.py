"""Threads: an ordered parallel map that keeps BLAS from oversubscribing the cores."""

import os
import threading
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache
from typing import Any, Generic, TypeVar

from cfgraph.base.errors import require_count
from cfgraph.base.notices import progress
from cfgraph.base.spelling import on_command_line

T = TypeVar("T")
R = TypeVar("R")

_threads: ContextVar[int | None] = ContextVar("threads", default=None)


def thread_count() -> int:
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return _threads.get() or cores or 1


@cache
def _controller() -> Any:
    import scipy.linalg  # noqa: F401  (the controller only finds libraries that are loaded)
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController().select(user_api="blas")


class _BlasLimit:
    """BLAS threads are process-wide, so overlapping callers share the smallest limit."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._wanted: list[int] = []
        self._original: Any = None

    @contextmanager
    def at(self, count: int) -> Iterator[None]:
        with self._lock:
            self._wanted.append(count)
            limiter = _controller().limit(limits=min(self._wanted))
            self._original = self._original or limiter
        try:
            yield
        finally:
            with self._lock:
                self._wanted.remove(count)
                if self._wanted:
                    _controller().limit(limits=min(self._wanted))
                else:
                    self._original.restore_original_limits()
                    self._original = None


limit_blas = _BlasLimit().at


@contextmanager
def using_threads(count: int | None) -> Iterator[None]:
    if count is None:
        yield
        return
    require_count("threads", count)
    token = _threads.set(count)
    try:
        with limit_blas(count):
            yield
    finally:
        _threads.reset(token)


def parallel(
    work: Callable[[T], R], jobs: Sequence[T], label: str = "", threaded: bool = True
) -> Iterator[R]:
    """`work` on each job, in as many threads as cfgraph's caller allows. Results come in order.

    `label` names a progress bar. Work that is mostly Python runs slower in threads, so pass
    `threaded=False` for it.
    """
    results = _run(work, jobs, min(thread_count(), len(jobs)) if threaded else 1)
    return iter(progress(results, label, len(jobs))) if label else results


def _run(work: Callable[[T], R], jobs: Sequence[T], count: int) -> Iterator[R]:
    if count < 2:
        yield from map(work, jobs)
        return
    pending: deque[Future[R]] = deque()
    with limit_blas(1):
        pool = ThreadPoolExecutor(count)
        try:
            for job in jobs:
                pending.append(pool.submit(_spelled, on_command_line.get(), work, job))
                if len(pending) > 4 * count:
                    yield pending.popleft().result()
            while pending:
                yield pending.popleft().result()
        finally:
            pool.shutdown(cancel_futures=True)


def beside(work: Callable[[T], R], light: Sequence[T], heavy: Sequence[T], label: str) -> list[R]:
    """`work` on the light jobs and then on the heavy ones, with the heavy ones in other threads.

    Light jobs are mostly Python, and in two threads they would only fight over the GIL.
    """
    if thread_count() < 2 or not heavy or len(light) + len(heavy) < 2:
        return list(parallel(work, [*light, *heavy], label, threaded=False))
    with limit_blas(1):
        pool = ThreadPoolExecutor(thread_count() - 1)
        try:
            futures = [pool.submit(_spelled, on_command_line.get(), work, job) for job in heavy]
            steps = [*((job, None) for job in light), *zip(heavy[::-1], futures[::-1], strict=True)]
            found = [
                work(job) if future is None or future.cancel() else future.result()
                for job, future in progress(steps, label, len(steps))
            ]
        finally:
            pool.shutdown(cancel_futures=True)
    return found[: len(light)] + found[len(light) :][::-1]


def _spelled(as_flags: bool, work: Callable[[T], R], job: T) -> R:
    on_command_line.set(as_flags)  # a new thread does not inherit it
    return work(job)


class once(Generic[T]):
    """A cached property that is computed once even when several threads ask together."""

    def __init__(self, compute: Callable[[Any], T]) -> None:
        self._compute = compute
        self.__doc__ = compute.__doc__

    def __get__(self, instance: Any, owner: type | None = None) -> T:
        if instance is None:
            return self  # type: ignore[return-value]
        name, known = self._compute.__name__, instance.__dict__
        with known.setdefault(f"_lock_{name}", threading.RLock()):
            if name not in known:
                known[name] = self._compute(instance)
        return known[name]
