"""What every request passes first: the token or the host name, the size limit, and the metrics."""

import asyncio
import hmac
import os
import time
from collections.abc import Collection

from prometheus_client import CollectorRegistry, Counter, Histogram, generate_latest, multiprocess
from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from cfgraph.base.errors import quoted
from cfgraph.server.settings import (
    CLIENT_LEFT,
    MAX_BODY,
    SHARED_METRICS,
    TOKEN,
    WRITE_TOKEN,
    Refusal,
    ServerSettings,
    host_name,
    is_loopback,
    token,
)

EVENTS = "/v1/events"
ITEMS = "/v1/items"
USERS = "/v1/users/"
_OPEN = ("/health", "/docs", "/openapi.json")  # they say nothing of the data
_HEADERS = {401: {"WWW-Authenticate": "Bearer"}, 503: {"Retry-After": "1"}}
_TOO_LARGE = f"The body is larger than the limit of {MAX_BODY:,} bytes. Split it."
_SECONDS = (0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 1, 5)


def error_reply(status: int, message: str) -> JSONResponse:
    text = message.encode(errors="replace").decode()
    return JSONResponse({"error": text}, status, _HEADERS.get(status))


def _bears(authorization: bytes, expected: bytes) -> bool:
    scheme, _, given = authorization.partition(b" ")
    is_equal = hmac.compare_digest(given.strip(), expected)
    return bool(expected) and is_equal and scheme.lower() == b"bearer"


class Metrics:
    def __init__(self) -> None:
        own = CollectorRegistry()
        self._registry = own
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
        everyone = CollectorRegistry()
        multiprocess.MultiProcessCollector(everyone)
        return generate_latest(everyone)


class Gate:
    def __init__(
        self, app: ASGIApp, settings: ServerSettings, metrics: Metrics, paths: Collection[str]
    ) -> None:
        self._app = app
        self._token = token().encode()
        self._write_token = token(WRITE_TOKEN).encode()
        self._hosts = settings.hosts
        self._has_store = settings.store is not None
        self._metrics = metrics
        self._paths = paths

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self._app(scope, receive, send)
        start = time.perf_counter()
        exchange = _Exchange(receive, send)
        try:
            try:
                self._admit(scope)
                await exchange.read_body()
            except Refusal as refusal:
                await exchange.refuse(refusal)
            else:
                await self._app(scope, exchange.receive, exchange.send)
        except asyncio.CancelledError:  # uvicorn does this once the time to finish is over
            if exchange.status is None:
                await error_reply(503, "The server is stopping.")(scope, receive, exchange.send)
        finally:
            path = scope["path"] if scope["path"] in self._paths else "other"
            self._metrics.requests.labels(path, exchange.status or 500).inc()
            self._metrics.seconds.labels(path).observe(time.perf_counter() - start)
        return None

    def _admit(self, scope: Scope) -> None:
        headers = dict(scope["headers"])
        authorization = headers.get(b"authorization", b"")
        has_tokens = self._token or self._write_token or self._hosts
        if self._has_store and has_tokens and scope["path"].startswith((EVENTS, ITEMS, USERS)):
            self._require_writer(authorization)
        elif scope["path"] not in _OPEN:
            if self._token:
                self._require_token(authorization)
            else:
                self._require_known(host_name(headers.get(b"host", b"localhost").decode("latin-1")))
        if int(headers.get(b"content-length", 0)) > MAX_BODY:
            raise Refusal(413, _TOO_LARGE)

    def _require_token(self, authorization: bytes) -> None:
        if not (_bears(authorization, self._token) or _bears(authorization, self._write_token)):
            raise Refusal(401, "Send the server's token, as Authorization: Bearer TOKEN.")

    def _require_writer(self, authorization: bytes) -> None:
        if not self._write_token:
            raise Refusal(
                403, f"This server takes no writes. Start it with a token in {WRITE_TOKEN}."
            )
        if not _bears(authorization, self._write_token):
            status = 403 if _bears(authorization, self._token) else 401
            raise Refusal(
                status, f"Send the token of {WRITE_TOKEN}, as Authorization: Bearer TOKEN."
            )

    def _require_known(self, host: str) -> None:
        """By DNS rebinding a web page reaches loopback under its own name, with any X-Forwarded."""
        if not (host in self._hosts or is_loopback(host)):
            raise Refusal(
                403,
                f"This server does not answer as {quoted(host)}. Behind a proxy, start it with "
                f"--allow-host and that name, or with a token in {TOKEN}.",
            )


class _Exchange:
    """One request and its reply."""

    def __init__(self, receive: Receive, send: Send) -> None:
        self.status: int | None = None
        self._receive = receive
        self._send = send
        self._has_more = True
        self._unread: list[Message] = []

    async def _next_part(self) -> bytes:
        message = await self._receive()
        self._has_more = message.get("more_body", False)
        if message["type"] == "http.disconnect" and self.status is None:
            raise Refusal(CLIENT_LEFT, "The client left.")
        return message.get("body", b"")

    async def read_body(self) -> None:
        body = bytearray()
        while self._has_more:
            body += await self._next_part()
            if len(body) > MAX_BODY:
                raise Refusal(413, _TOO_LARGE)
        self._unread.append({"type": "http.request", "body": bytes(body)})

    async def receive(self) -> Message:
        """The whole body, and then the news that the client has left."""
        if self._unread:
            return self._unread.pop()
        return await self._receive()

    async def send(self, message: Message) -> None:
        if self.status is None:
            self.status = message["status"]
        await self._send(message)

    async def refuse(self, refusal: Refusal) -> None:
        """Replies at once and then reads on, because closing with unread input loses the reply."""
        reply = error_reply(refusal.status, str(refusal))
        headers = [*reply.raw_headers, (b"connection", b"close")]
        await self.send(
            {"type": "http.response.start", "status": refusal.status, "headers": headers}
        )
        await self.send({"type": "http.response.body", "body": reply.body, "more_body": True})
        while self._has_more:
            await self._next_part()
        await self.send({"type": "http.response.body"})
