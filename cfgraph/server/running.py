"""Starting and stopping the server."""

import json
import os
import re
import signal
import socket
import tempfile
import threading
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import asdict
from typing import Any

from cfgraph.base.checkpoints import Stopped
from cfgraph.base.errors import CfgraphError, import_extra, quoted, require_count
from cfgraph.base.files import copying, statuses_of
from cfgraph.base.notices import notice
from cfgraph.base.spelling import option
from cfgraph.data.reading.inputs import FilePath
from cfgraph.learners.registry import register
from cfgraph.model.storage.files import load_model
from cfgraph.server.settings import (
    GRACE,
    SETTINGS,
    SHARED_METRICS,
    TOKEN,
    WRITE_TOKEN,
    ServerSettings,
    host_name,
    is_loopback,
    token,
)
from cfgraph.store.live import open_log

_HOST_NAME = re.compile(r"([\w.-]+|\[[\da-fA-F:.]+\])(:\d+)?")
_WORKER_STARTS_WITHIN = 120  # seconds, since a first run compiles


def serve(
    model: FilePath,
    *,
    host: str = "127.0.0.1",
    port: int = 8000,
    workers: int = 1,
    threads: int | None = None,
    plugin: Sequence[FilePath] = (),
    allow_host: str | Sequence[str] = (),
    time_limit: float = 5,
    store: FilePath | None = None,
) -> None:
    """Answer HTTP requests from a model file, until the process is told to stop.

    It needs the extra `server`. When the file is replaced, the server switches to the new model.

    Args:
        model: The path of a saved model.
        host: The address to listen on. Any but loopback needs a bearer token in the environment
            variable `CFGRAPH_TOKEN`.
        port: The port to listen on. 0 takes a free one.
        workers: The number of processes that answer. Each holds the model in memory.
        threads: The threads that one request may use. The default is 1.
        plugin: Python files with the learners that the model needs.
        allow_host: Host names that a proxy forwards. Without a token, the server answers under
            no other name but loopback's.
        time_limit: The seconds of CPU after which a request is refused.
        store: A SQLite file or a PostgreSQL URL, in which the server logs events, item changes and
            forgotten users. With `CFGRAPH_TOKEN` or `allow_host`, writes need a token of their own,
            in `CFGRAPH_WRITE_TOKEN`.
    """
    require_count("port", port, least=0)
    require_count("workers", workers)
    require_count("threads", threads or 1)
    if not (isinstance(time_limit, int | float) and time_limit > 0):
        raise CfgraphError(
            f"{option('time_limit')} must be a positive number, not {quoted(time_limit)}."
        )
    if not (token() or is_loopback(host)):
        raise CfgraphError(
            f"{option('host', host)} can be reached from other machines, so it needs a token. "
            f"Put a long random text in the environment variable {TOKEN}."
        )
    settings = ServerSettings(
        model=os.path.abspath(model),
        threads=threads or 1,
        plugins=list(map(os.path.abspath, plugin)),
        hosts=_host_names(allow_host),
        time_limit=time_limit,
        store=None if store is None else os.fspath(store),
    )
    if store is not None:
        _check_write_token(settings)
    for each in ("fastapi", "httptools", "prometheus_client", "uvicorn"):
        import_extra(each, "server", "The server")
    for path in settings.plugins:
        register(path)
    _run(settings, *_free_address(host, port), workers)


def _check_write_token(settings: ServerSettings) -> None:
    if token() and token() == token(WRITE_TOKEN):
        raise CfgraphError(
            f"{WRITE_TOKEN} is the same as {TOKEN}, so readers could write. Change it."
        )
    if (token() or settings.hosts) and not token(WRITE_TOKEN):
        notice(f"Writes are refused, because {WRITE_TOKEN} is not set.")


def _run(settings: ServerSettings, host: str, port: int, workers: int) -> None:
    import uvicorn

    with ExitStack() as stack:
        app: Any = "cfgraph.server.app:from_environment"
        if workers == 1:
            from cfgraph.server.app import make_app

            app = make_app(settings)
        else:
            _try_files(settings)
            folder = stack.enter_context(tempfile.TemporaryDirectory())
            shared = {SETTINGS: json.dumps(asdict(settings)), SHARED_METRICS: folder}
            stack.enter_context(_environment(shared))
        name = f"[{host}]" if ":" in host else host
        with _stopping_quietly():
            notice(f"Serving on http://{name}:{port} (see /docs). Ctrl-C stops it.")
            uvicorn.run(
                app,
                host=host,
                port=port,
                workers=workers,
                factory=workers > 1,
                http="cfgraph.server.connections:Connection",
                ws="none",
                log_level="warning",
                access_log=False,
                server_header=False,
                timeout_graceful_shutdown=GRACE,
                timeout_worker_healthcheck=_WORKER_STARTS_WITHIN,
            )


def _try_files(settings: ServerSettings) -> None:
    """So that a bad model or store is refused once, and not by every worker."""
    model, _ = load_model(settings.model)
    if settings.store is not None:
        with copying(statuses_of(settings.model)):
            open_log(settings.store, model).close()


def _host_names(given: str | Sequence[str]) -> list[str]:
    hosts = [given] if isinstance(given, str) else given
    for host in hosts:
        if not _HOST_NAME.fullmatch(host):
            raise CfgraphError(
                f"{option('allow_host')} takes a host name such as shop.example, not "
                f"{quoted(host)}. To answer under any name, put a token in {TOKEN}."
            )
    return list(map(host_name, hosts))


def _free_address(host: str, port: int) -> tuple[str, int]:
    host = "127.0.0.1" if host == "localhost" else host
    try:
        with socket.create_server(
            (host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET
        ) as trial:
            return host, trial.getsockname()[1]
    except (OSError, OverflowError) as error:
        raise CfgraphError(
            f"Cannot listen on {quoted(host)}, port {port} ({error}). Choose another "
            f"{option('port')}."
        ) from error


@contextmanager
def _environment(values: dict[str, str]) -> Iterator[None]:
    before = {name: os.environ[name] for name in values if name in os.environ}
    os.environ.update(values)
    try:
        yield
    finally:
        for name in values:
            del os.environ[name]
        os.environ.update(before)


@contextmanager
def _stopping_quietly() -> Iterator[None]:
    """uvicorn raises a signal again once it has stopped, and for a server that is no failure."""
    is_main = threading.current_thread() is threading.main_thread()
    numbers = (signal.SIGINT, signal.SIGTERM) if is_main else ()
    before = {number: signal.signal(number, _stop) for number in numbers}
    try:
        yield
    except Stopped:
        pass
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)


def _stop(*arguments: object) -> None:
    raise Stopped
