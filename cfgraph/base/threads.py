"""Threads: an ordered parallel map that keeps BLAS from oversubscribing the cores."""

import os
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import AbstractContextManager, contextmanager, nullcontext
from contextvars import ContextVar, copy_context
from functools import cache
from typing import Any, Generic, TypeVar

from cfgraph.base.blas import limit_blas, limit_own_blas
from cfgraph.base.checkpoints import checkpoint
from cfgraph.base.errors import require_count
from cfgraph.base.memo import Lock
from cfgraph.base.notices import holding, progress, progress_display

T = TypeVar("T")
R = TypeVar("R")

_MACHINE_CORES = os.cpu_count() or 1  # asking takes a tenth of the time of a list
_threads: ContextVar[int | None] = ContextVar("threads", default=None)


@cache
def usable_cores() -> int:
    import joblib

    return joblib.cpu_count()


def thread_count() -> int:
    return _threads.get() or usable_cores()


def using_threads(count: int | None) -> AbstractContextManager[None]:
    if count is not None:
        return _limit_threads(count)
    # BLAS counts the machine's cores, and knows nothing of a container's quota.
    return limit_blas(usable_cores()) if usable_cores() < _MACHINE_CORES else nullcontext()


@contextmanager
def _limit_threads(count: int) -> Iterator[None]:
    require_count("threads", count)
    with within_threads(count), limit_blas(count):
        yield


def within_threads(count: int) -> AbstractContextManager[None]:
    """Where BLAS is limited already."""
    return holding(_threads, count)


def parallel(
    work: Callable[[T], R], jobs: Sequence[T], label: str = "", threaded: bool = True
) -> Iterator[R]:
    """`work` on each job, in as many threads as cfgraph's caller allows. Results come in order.

    `label` names a progress bar. Work that is mostly Python runs slower in threads, so pass
    `threaded=False` for it.
    """
    results = _run(work, jobs, threaded)
    return iter(progress(results, label, len(jobs))) if label else results


def _run(work: Callable[[T], R], jobs: Sequence[T], threaded: bool) -> Iterator[R]:
    count = min(thread_count(), len(jobs)) if threaded else 1
    if count < 2:
        # Such work has small matrices, on which the threads of BLAS double the time.
        with limit_blas(1) if len(jobs) > 1 and not threaded else nullcontext():
            for job in jobs:
                checkpoint()
                yield work(job)
        return
    pending: deque[Future[R]] = deque()
    with _pool(count) as pool:
        for job in jobs:
            pending.append(pool.submit(copy_context().run, _in_worker, count, work, job))
            if len(pending) > 4 * count:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()


def beside(work: Callable[[T], R], light: Sequence[T], heavy: Sequence[T], label: str) -> list[R]:
    """`work` on the light jobs and then on the heavy ones, with the heavy ones in other threads.

    Light jobs are mostly Python, and in two threads they would only fight over the GIL.
    """
    count = thread_count()
    if count < 2 or not heavy or len(light) + len(heavy) < 2:
        return list(parallel(work, [*light, *heavy], label, threaded=False))
    with _pool(count - 1) as pool:
        futures = [pool.submit(copy_context().run, _in_worker, count, work, job) for job in heavy]
        steps = [*((job, None) for job in light), *zip(heavy[::-1], futures[::-1], strict=True)]
        found = [
            copy_context().run(_in_worker, count, work, job)
            if future is None or future.cancel()
            else future.result()
            for job, future in progress(steps, label, len(steps))
        ]
    return found[: len(light)] + found[len(light) :][::-1]


@contextmanager
def _pool(count: int) -> Iterator[ThreadPoolExecutor]:
    with limit_blas(1):
        pool = ThreadPoolExecutor(count)
        try:
            yield pool
        finally:
            pool.shutdown(cancel_futures=True)


def _in_worker(workers: int, work: Callable[[T], R], job: T) -> R:
    """In a copy of the caller's context, which a new thread lacks, on a share of its threads."""
    _threads.set(max(thread_count() // workers, 1))
    progress_display.set(None)
    checkpoint()
    with limit_own_blas(1):
        return work(job)


class lazily(Generic[T]):
    """A cached property without the lock of `functools`' own. Two threads may both compute it."""

    def __init__(self, compute: Callable[[Any], T]) -> None:
        self._compute = compute
        self._name = compute.__name__
        self.__doc__ = compute.__doc__

    def __get__(self, instance: Any, owner: type | None = None) -> T:
        if instance is None:
            return self  # type: ignore[return-value]
        return self._find(instance)

    def _find(self, instance: Any) -> T:
        known = instance.__dict__
        if self._name not in known:
            known[self._name] = self._compute(instance)
        return known[self._name]


class once(lazily[T]):
    """A cached property that is computed once even when several threads ask together."""

    def _find(self, instance: Any) -> T:
        with instance.__dict__.setdefault(f"_lock_{self._name}", Lock()):
            return super()._find(instance)
