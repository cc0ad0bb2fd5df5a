"""What uvicorn's protocol lacks: declining an upgrade, and ending connections that stall."""

import asyncio
from typing import Any

from httptools import HttpParserUpgrade, HttpRequestParser
from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

from cfgraph.server.settings import MAX_BODY, PATIENCE

_Protocol: Any = HttpToolsProtocol


class _Parser(HttpRequestParser):
    """httptools stops after a head that offers an upgrade. This keeps the bytes that follow."""

    def __init__(self, protocol: Any) -> None:
        super().__init__(protocol)
        self.set_dangerous_leniencies(lenient_data_after_close=True)  # as uvicorn's own parser
        self.unread: bytes | None = None

    def is_offered_upgrade(self) -> bool:
        return self.should_upgrade() and self.get_method() != b"CONNECT"

    def feed_data(self, data: Any) -> None:
        try:
            super().feed_data(data)
        except HttpParserUpgrade as stop:
            if not self.is_offered_upgrade():
                raise
            self.unread = data[stop.args[0] :]


class _WithoutUpgrades(_Protocol):
    """Reads a request that offers another protocol again, without the offer (RFC 9110, 7.8).

    Java's client and `curl --http2` offer HTTP/2, and uvicorn would drop their bodies.
    """

    def __init__(self, **arguments: Any) -> None:
        super().__init__(**arguments)
        self.parser = _Parser(self)

    def on_headers_complete(self) -> None:
        if not self.parser.is_offered_upgrade():
            super().on_headers_complete()

    def on_message_complete(self) -> None:
        if not self.parser.is_offered_upgrade():
            super().on_message_complete()

    def data_received(self, data: bytes) -> None:
        super().data_received(data)
        while self.parser.unread is not None:
            request = self._plain_head() + self.parser.unread
            self.parser = _Parser(self)
            super().data_received(request)

    def _plain_head(self) -> bytes:
        version = self.parser.get_http_version().encode()
        lines = [b"%s %s HTTP/%s" % (self.parser.get_method(), self.url, version)]
        lines += [name + b": " + value for name, value in self.headers if name != b"upgrade"]
        return b"\r\n".join(lines) + b"\r\n\r\n"


class Connection(_WithoutUpgrades):
    """Ends a connection that is idle, half-sent or unread, which uvicorn would keep for ever."""

    def connection_made(self, transport: asyncio.Transport) -> None:
        super().connection_made(transport)
        self._head_size = 0
        # Counted, and not read from a clock, so that a stalled server blames no client.
        self._seconds_waited = 0
        self._unsent = 0
        self._timer = self.loop.call_later(1, self._tick)

    def connection_lost(self, error: Exception | None) -> None:
        self._timer.cancel()
        super().connection_lost(error)

    def on_headers_complete(self) -> None:
        self._head_size = 0
        self._seconds_waited = 0
        super().on_headers_complete()

    def on_response_complete(self) -> None:
        self._seconds_waited = 0
        super().on_response_complete()

    def data_received(self, data: bytes) -> None:
        if self.cycle is None or not self.cycle.more_body:
            self._head_size += len(data)
        if self._head_size > MAX_BODY:
            self.transport.abort()
        else:
            super().data_received(data)

    def _owes_reply(self) -> bool:
        """`cycle` is the latest request, and `pipeline` holds those that wait behind another."""
        if self.pipeline:
            return True
        return self.cycle is not None and not (self.cycle.more_body or self.cycle.response_complete)

    def _tick(self) -> None:
        unsent = self.transport.get_write_buffer_size()
        if unsent != self._unsent or (self._owes_reply() and not unsent):
            self._seconds_waited = 0
        self._unsent = unsent
        self._seconds_waited += 1
        if self._seconds_waited >= PATIENCE:
            self.transport.abort()
        else:
            self._timer = self.loop.call_later(1, self._tick)
