"""The connection, and sending work so that it survives the loss of a worker."""

import asyncio
import logging
import os
import pickle
import warnings
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import CancelledError
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from typing import Any
from uuid import uuid4

import cloudpickle
from distributed import Client, KilledWorker, LocalCluster, futures_of
from distributed.comm import CommClosedError

from cfgraph.base.errors import CfgraphError, printable, quoted
from cfgraph.base.notices import muted, notice
from cfgraph.base.spelling import on_command_line
from cfgraph.base.threads import thread_count, using_threads
from cfgraph.learners.registry import register

_LOOPBACK = "127.0.0.1"
_COUNT_WORKERS_EVERY = 5  # seconds of waiting for a task
_unpacked: dict[str, Any] = {}  # on a worker: the latest parcel


@dataclass(frozen=True)
class Parcel:
    """A large value for many tasks. It travels as bytes, and is opened after plugins are loaded."""

    token: str
    content: bytes
    plugins: Sequence[str]

    def open(self) -> Any:
        found = _unpacked.get(self.token)
        if found is None:
            for path in self.plugins:
                register(path)
            found = pickle.loads(self.content)  # from this job's own client
            _unpacked.clear()
            _unpacked[self.token] = found
        return found


def _run(work: Callable[..., Any], *arguments: Any) -> Any:
    # Dask gives each task one thread, and the client tells the user what there is to tell.
    on_command_line.set(True)  # only commands start jobs, and show their errors
    with muted(), using_threads(1):
        return work(*arguments)


@dataclass(frozen=True)
class Cluster:
    client: Client
    plugins: Sequence[str] = ()

    def submit(self, work: Callable[..., Any], *arguments: Any) -> Any:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Sending large graph")
            return self.client.submit(_run, work, *arguments, key=f"{work.__name__}-{uuid4().hex}")

    def map(self, work: Callable[..., Any], parts: Sequence[Any], *arguments: Any) -> list[Any]:
        """A task for each of these futures, with the same further arguments."""
        return [self.submit(work, part, *arguments) for part in parts]

    def collect(self, work: Callable[..., Any], parts: Sequence[Any], *arguments: Any) -> Any:
        """The results of `map`, on this machine."""
        return self.gather(self.map(work, parts, *arguments))

    def share(self, value: Any) -> Any:
        """A task rather than scattered data, so that the scheduler can make it again."""
        return self.submit(lambda same: same, value)

    def parcel(self, value: Any) -> Any:
        return self.share(Parcel(uuid4().hex, cloudpickle.dumps(value), self.plugins))

    def gather(self, futures: Any) -> Any:
        for future in futures_of(futures):
            self._await(future)
            if future.status != "finished":
                break
        return self.client.gather(futures)

    def _await(self, future: Any) -> None:
        """Without workers it waits on, because an adaptive cluster starts them on demand."""
        had_workers = True
        while not future.done():
            try:
                future.exception(timeout=_COUNT_WORKERS_EVERY)
            except TimeoutError:
                has_workers = bool(self.client.nthreads())
                if had_workers and not has_workers:
                    notice(
                        "The Dask cluster has no workers, so this waits for one. Start some with "
                        f"`dask worker {self.client.scheduler.address}`, or stop with Ctrl-C."
                    )
                had_workers = has_workers


def _is_no_failed_reconnection(record: logging.LogRecord) -> bool:
    """Dask logs a traceback when it is closed while it tries to reach a lost scheduler."""
    return not (record.exc_info and isinstance(record.exc_info[1], asyncio.CancelledError))


@contextmanager
def connect(address: str, plugins: Sequence[str]) -> Iterator[Cluster]:
    with ExitStack() as stack:
        log = logging.getLogger("distributed.client")
        log.addFilter(_is_no_failed_reconnection)
        stack.callback(log.removeFilter, _is_no_failed_reconnection)
        target: Any = address
        if address == "local":
            target = stack.enter_context(
                LocalCluster(
                    n_workers=thread_count(),
                    threads_per_worker=1,
                    host=_LOOPBACK,
                    dashboard_address=f"{_LOOPBACK}:0",
                    worker_dashboard_address=None,
                    scheduler_kwargs={"dashboard": False},
                    silence_logs=logging.CRITICAL,
                )
            )
        try:
            client = stack.enter_context(Client(target, timeout=15, set_as_default=False))
        except (OSError, ValueError) as error:
            raise CfgraphError(
                f"Cannot reach a Dask scheduler at {quoted(address)} ({printable(error)}). "
                "Check the address, or pass --scheduler local."
            ) from error
        try:
            yield Cluster(client, [os.path.abspath(path) for path in plugins])
        except KilledWorker as error:
            raise CfgraphError(
                "A task killed its workers repeatedly, most likely for lack of memory. "
                "Split the input into smaller files, or give the workers more."
            ) from error
        except Exception as error:
            # Dask's error depends on what the client was doing when the connection broke.
            is_cut_off = isinstance(error, CancelledError | CommClosedError)
            if client.status == "running" and not is_cut_off:
                raise
            raise CfgraphError(
                f"Lost the Dask scheduler at {quoted(address)}, or it cancelled the work. "
                "Check that it is running, and run this again."
            ) from error
