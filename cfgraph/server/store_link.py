"""The server's use of a store: requests share its work, and none waits long for one that hangs."""

import asyncio
import logging
import time
from collections.abc import Callable
from concurrent.futures import Future
from queue import SimpleQueue
from threading import Thread
from typing import Any

from cfgraph.data.formats.database import DatabaseError
from cfgraph.server.settings import PATIENCE, STORE_WAIT, Refusal
from cfgraph.store.entries import MAX_BATCH, Entry, Records
from cfgraph.store.live import GAP, Live, LogIsFull

_DOWN = "The store cannot be reached."  # its address is for the server's log alone
_AGAIN = "Send this again later: what was stored already is not counted twice."
logger = logging.getLogger("cfgraph.server")


class _Worker:
    """A thread that does one job at a time. It is a daemon, so a hung one does not stop an exit."""

    def __init__(self) -> None:
        self._jobs: SimpleQueue[tuple[Callable[[], None], Future[None]]] = SimpleQueue()
        Thread(target=self._work, daemon=True).start()

    def submit(self, job: Callable[[], None]) -> "Future[None]":
        outcome: Future[None] = Future()
        self._jobs.put((job, outcome))
        return outcome

    def _work(self) -> None:
        while True:
            job, outcome = self._jobs.get()
            if outcome.set_running_or_notify_cancel():
                _run(job, [outcome])


def _run(job: Callable[[], None], outcomes: "list[Future[None]]") -> None:
    try:
        job()
    except Exception as error:
        for outcome in outcomes:
            outcome.set_exception(error)
    else:
        for outcome in outcomes:
            outcome.set_result(None)


class StoreLink:
    def __init__(self, live: Live) -> None:
        self.live = live
        self._reader = _Worker()
        self._writer = _Worker()
        self._batches: SimpleQueue[tuple[Records, Future[None]]] = SimpleQueue()  # of events
        self._next: asyncio.Task[None] | None = None  # the look at the log that has not begun
        self._running: asyncio.Future[None] | None = None
        self._overdue_at = 0.0

    @property
    def _is_hung(self) -> bool:
        is_running = self._running is not None and not self._running.done()
        return is_running and time.monotonic() >= self._overdue_at

    @property
    def is_down(self) -> bool:
        return bool(self.live.problem) or self._is_hung

    @property
    def warning(self) -> str:
        if self.is_down:
            return f"{_DOWN} Lists come from the model and what was last read, and writes get 503."
        return GAP if self.live.has_gap else ""

    def read_if_local(self) -> None:
        """A file is read by whoever needs it, just then. A thread would cost more than the look."""
        if self.live.log.is_local:
            self.live.catch_up()

    async def read_if_remote(self) -> None:
        """Waits for a look at the log that begins after this call. Requests share one."""
        if self.live.log.is_local:
            return
        if self._next is None:
            self._next = asyncio.create_task(self._look())
        await asyncio.shield(self._next)

    async def _look(self) -> None:
        await self._wait_for_running()
        self._next = None
        if self._running is None or self._running.done():
            self._overdue_at = time.monotonic() + STORE_WAIT
            self._running = asyncio.wrap_future(self._reader.submit(self.live.catch_up))
            await self._wait_for_running()

    async def _wait_for_running(self) -> None:
        while self._running is not None and not (self._running.done() or self._is_hung):
            await asyncio.wait([self._running], timeout=self._overdue_at - time.monotonic())

    async def write(self, change: Callable[[Live], Any]) -> None:
        def run() -> None:
            self.read_if_local()
            change(self.live)

        await self._write(lambda: self._writer.submit(run))

    async def observe(self, rows: Records) -> None:
        """Batches that wait together share one transaction, and so one wait for the disk."""

        def enqueue() -> "Future[None]":
            outcome: Future[None] = Future()
            self._batches.put((rows, outcome))
            self._writer.submit(self._append_batches)
            return outcome

        await self._write(enqueue)

    def _append_batches(self) -> None:
        """Each batch has a call of its own, so one that is left here is not forgotten."""
        if not self._batches.empty():
            self.read_if_local()
        entries: list[Entry] = []
        waiting = []
        while len(entries) < MAX_BATCH and not self._batches.empty():
            rows, outcome = self._batches.get()
            if outcome.set_running_or_notify_cancel():
                try:
                    entries += self.live.check_events(rows)
                    waiting.append(outcome)
                except Exception as error:  # one request's fault is not everybody's
                    outcome.set_exception(error)
        if waiting:
            _run(lambda: self.live.append(entries), waiting)

    async def _write(self, start: Callable[[], "Future[None]"]) -> None:
        await self.read_if_remote()  # for the limit, and for the catalogue that changes must fit
        if self._is_hung:
            raise Refusal(503, f"{_DOWN} {_AGAIN}")
        written = asyncio.wrap_future(start())
        try:
            await asyncio.wait_for(written, PATIENCE)
        except (DatabaseError, TimeoutError) as error:
            logger.warning("A write failed. %s", str(error) or "The store did not answer in time.")
            raise Refusal(503, f"{_DOWN} {_AGAIN}") from None
        except LogIsFull as error:
            raise Refusal(503, str(error)) from None
