"""Starting and stopping the server."""

import json
import os
import signal
import socket
import tempfile
import threading
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from typing import Any

from cfgraph.base.errors import CfgraphError, import_extra, quoted, require_count
from cfgraph.base.notices import notice
from cfgraph.base.spelling import option
from cfgraph.io.inputs import FilePath
from cfgraph.recommender import load
from cfgraph.registry import register
from cfgraph.server.names import SETTINGS, SHARED_METRICS, TOKEN, is_loopback

_GRACE = 20  # seconds for open requests to finish


def serve(
    model: FilePath,
    *,
    host: str = "127.0.0.1",
    port: int = 8000,
    workers: int = 1,
    threads: int | None = None,
    plugin: Sequence[FilePath] = (),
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
    """
    for name, count, least in (
        ("port", port, 0),
        ("workers", workers, 1),
        ("threads", threads or 1, 1),
    ):
        require_count(name, count, least)
    token = os.environ.get(TOKEN, "").strip()
    if not (token or is_loopback(host)):
        raise CfgraphError(
            f"{option('host', host)} can be reached from other machines, so it needs a token. "
            f"Put a long random text in the environment variable {TOKEN}."
        )
    *_, uvicorn = (
        import_extra(each, "server", "The server")
        for each in ("fastapi", "prometheus_client", "uvicorn")
    )
    for each in plugin:
        register(each)
    path, (host, port) = os.path.abspath(model), _free_address(host, port)
    options = {"host": host, "port": port, "log_level": "warning", "access_log": False}
    options |= {"timeout_graceful_shutdown": _GRACE, "server_header": False}
    with ExitStack() as stack:
        app: Any = "cfgraph.server.app:from_environment"
        if workers == 1:
            from cfgraph.server.app import make_app

            app = make_app(path, token, threads or 1)
        else:
            load(path)  # so that a bad file is refused once
            plugins = list(map(os.path.abspath, plugin))
            settings = json.dumps({"model": path, "threads": threads or 1, "plugins": plugins})
            folder = stack.enter_context(tempfile.TemporaryDirectory())
            stack.enter_context(_environment({SETTINGS: settings, SHARED_METRICS: folder}))
            options |= {"factory": True, "workers": workers, "timeout_worker_healthcheck": 120}
        name = f"[{host}]" if ":" in host else host
        notice(f"Serving on http://{name}:{port} (see /docs). Ctrl-C stops it.")
        with _stopping_quietly():
            uvicorn.run(app, **options)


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
    except _Stopped:
        pass
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)


class _Stopped(BaseException):
    pass


def _stop(*arguments: object) -> None:
    raise _Stopped
