"""Work off the event loop, shared out so that no request starves the others.

Every request starts at once, in a thread. One that outlasts a slice of CPU time is *long*. Long
requests take turns, a slice each, and the one that has had least goes first (least attained
service). So however many there are, a short request competes with about one of them.
"""

import asyncio
import threading
import time
from collections.abc import Awaitable, Callable
from concurrent.futures import Future, wait
from functools import partial
from operator import attrgetter
from typing import Any

from cfgraph.base.checkpoints import Stopped, supervised_by
from cfgraph.server.settings import CLIENT_LEFT, MAX_LONG, Refusal

_SLICE = 0.1  # seconds of CPU
# A waiting job may hold a lock that the running one needs, so no wait is endless.
_WAIT_PER_JOB = 0.5  # seconds
_LAST_STEP = 1  # second for the threads to end when the server stops
_Outcome = bytes | Exception
_USED = attrgetter("used")


class _Job:
    def __init__(self) -> None:
        self.used = 0.0  # seconds of CPU, in all its threads
        self.slice_ends = _SLICE
        self.refusal: Refusal | None = None
        self._clocks: dict[threading.Thread, float] = {}

    def read_clock(self) -> None:
        """Each of its threads was started for it, so all their time counts."""
        self._clocks[threading.current_thread()] = time.thread_time()
        self.used = sum(list(self._clocks.values()))


class Scheduler:
    def __init__(self, time_limit: float) -> None:
        self._time_limit = time_limit
        self._room = asyncio.Semaphore(2 * MAX_LONG)  # so half is always left for short ones
        self._running: set[Future[_Outcome]] = set()
        self._long: list[_Job] = []
        self._changed = threading.Condition()

    def close(self) -> None:
        """The threads are daemons, so a step that takes longer does not keep the process alive."""
        wait(self._running, _LAST_STEP)

    async def run(self, work: Callable[[], bytes], client_leaving: Awaitable[Any]) -> bytes:
        """The work stops at its next checkpoint once nobody waits for it."""
        job = _Job()
        result = asyncio.create_task(self._in_thread(job, work))
        left = asyncio.ensure_future(client_leaving)
        try:
            await asyncio.wait([result, left], return_when=asyncio.FIRST_COMPLETED)
            if not result.done():
                raise Refusal(CLIENT_LEFT, "The client left.")
        finally:
            result.cancel()
            left.cancel()
            self._end(job, Refusal(CLIENT_LEFT, "The client left."))
        outcome = result.result()
        if isinstance(outcome, Exception):
            raise outcome
        return outcome

    async def _in_thread(self, job: _Job, work: Callable[[], bytes]) -> _Outcome:
        await self._room.acquire()
        outcome: Future[_Outcome] = Future()
        self._running.add(outcome)
        ended = asyncio.wrap_future(outcome)
        ended.add_done_callback(lambda _: self._running.discard(outcome))
        ended.add_done_callback(lambda _: self._room.release())
        threading.Thread(target=self._work, args=(job, work, outcome), daemon=True).start()
        return await asyncio.shield(ended)  # its room is taken until the thread ends

    def _work(self, job: _Job, work: Callable[[], bytes], outcome: "Future[_Outcome]") -> None:
        try:
            with supervised_by(partial(self._check, job)):
                outcome.set_result(work())
        except Stopped:
            assert job.refusal is not None
            outcome.set_result(job.refusal)
        except Exception as error:
            outcome.set_result(error)

    def _check(self, job: _Job) -> None:
        job.read_clock()
        if job.used > self._time_limit:
            message = (
                f"This request needs more than the limit of {self._time_limit:g} seconds of CPU. "
                "Ask about fewer users or items at a time, or start the server with a larger "
                "--time-limit."
            )
            self._end(job, Refusal(413, message))
        if job.used >= job.slice_ends:
            self._wait_for_turn(job)
        if job.refusal is not None:
            raise Stopped

    def _wait_for_turn(self, job: _Job) -> None:
        def may_go_on() -> bool:
            return job.refusal is not None or job is min(self._long, key=_USED)

        with self._changed:
            if job.refusal is None and job not in self._long:
                self._long.append(job)
            if len(self._long) > MAX_LONG:
                message = f"The server is busy with {MAX_LONG} long requests. Try again."
                self._end(max(self._long, key=_USED), Refusal(503, message))
            self._changed.notify_all()
            self._changed.wait_for(may_go_on, _WAIT_PER_JOB * len(self._long))
            job.slice_ends = job.used + _SLICE

    def _end(self, job: _Job, refusal: Refusal) -> None:
        with self._changed:
            job.refusal = job.refusal or refusal
            if job in self._long:
                self._long.remove(job)
                self._changed.notify_all()
