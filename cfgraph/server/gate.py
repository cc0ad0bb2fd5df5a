"""What every request passes first: the token, the limit on its size, and the metrics."""

import hmac
import os
import time
from collections.abc import Collection

from prometheus_client import CollectorRegistry, Counter, Histogram, generate_latest, multiprocess
from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from cfgraph.server.bodies import MAX_BODY
from cfgraph.server.names import SHARED_METRICS, is_loopback

_OPEN = ("/health", "/docs", "/openapi.json")  # they say nothing of the data
_SECONDS = (0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 1, 5)


class Metrics:
    def __init__(self) -> None:
        self._registry = own = CollectorRegistry()
        self.requests = Counter(
            "cfgraph_requests", "Requests answered.", ["path", "status"], registry=own
        )
        self.seconds = Histogram(
            "cfgraph_request_seconds", "Time to answer.", ["path"], buckets=_SECONDS, registry=own
        )
        self.reloads = Counter(
            "cfgraph_reloads", "Replaced model files.", ["outcome"], registry=own
        )

    def text(self) -> bytes:
        """Of all workers together."""
        if SHARED_METRICS not in os.environ:
            return generate_latest(self._registry)
        multiprocess.MultiProcessCollector(everyone := CollectorRegistry())
        return generate_latest(everyone)


def refusal(status: int, message: str) -> JSONResponse:
    headers = {"WWW-Authenticate": "Bearer"} if status == 401 else None
    return JSONResponse({"error": message.encode(errors="replace").decode()}, status, headers)


class Gate:
    def __init__(self, app: ASGIApp, token: str, metrics: Metrics, paths: Collection[str]) -> None:
        self._app, self._token, self._metrics, self._paths = app, token.encode(), metrics, paths

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self._app(scope, receive, send)
        start, status = time.perf_counter(), 500

        async def noting(message: Message) -> None:
            nonlocal status
            status = message.get("status", status)
            await send(message)

        try:
            body = self._refusal(scope) or await _whole_body(receive)
            if isinstance(body, JSONResponse):
                return await body(scope, receive, noting)
            return await self._app(scope, _replay(body, receive), noting)
        finally:
            path = scope["path"] if scope["path"] in self._paths else "other"
            self._metrics.requests.labels(path, status).inc()
            self._metrics.seconds.labels(path).observe(time.perf_counter() - start)

    def _refusal(self, scope: Scope) -> JSONResponse | None:
        headers = dict(scope["headers"])
        if self._token and scope["path"] not in _OPEN:
            scheme, _, token = headers.get(b"authorization", b"").partition(b" ")
            if not (
                hmac.compare_digest(token.strip(), self._token) and scheme.lower() == b"bearer"
            ):
                return refusal(401, "Send the server's token, as Authorization: Bearer TOKEN.")
        # A web page can reach loopback under a name of its own.
        elif not self._token and not _names_loopback(headers.get(b"host", b"localhost")):
            return refusal(
                403, "Under another host name this server needs CFGRAPH_TOKEN to be set."
            )
        return _too_large() if int(headers.get(b"content-length", 0)) > MAX_BODY else None


def _names_loopback(host: bytes) -> bool:
    name = host[1:].partition(b"]")[0] if host.startswith(b"[") else host.partition(b":")[0]
    return is_loopback(name.decode("latin-1"))


def _too_large() -> JSONResponse:
    return refusal(413, f"The body is larger than the limit of {MAX_BODY:,} bytes. Split it.")


async def _whole_body(receive: Receive) -> bytes | JSONResponse:
    body = bytearray()
    while True:
        message = await receive()
        body += message.get("body", b"")
        if len(body) > MAX_BODY:
            return _too_large()
        if not message.get("more_body"):
            return bytes(body)


def _replay(body: bytes, receive: Receive) -> Receive:
    left = [{"type": "http.request", "body": body}]

    async def again() -> Message:
        return left.pop() if left else await receive()

    return again
