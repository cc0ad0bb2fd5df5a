"""Ending connections that are idle, half-sent or unread. uvicorn would keep them for ever."""

import asyncio
from typing import Any

from starlette.types import Scope
from uvicorn.protocols.http.auto import AutoHTTPProtocol

from cfgraph.server.limits import MAX_BODY, PATIENCE

_KEY = "cfgraph.connection"
_Protocol: Any = AutoHTTPProtocol


class Connection(_Protocol):
    """uvicorn's protocol with a timer. The application tells it whose turn it is."""

    def __init__(self, *, app_state: dict[str, Any], **others: Any) -> None:
        super().__init__(app_state=app_state | {_KEY: self}, **others)
        self._is_our_turn = False
        self._is_in_body = False
        self._head_size = 0
        # Counted, and not read from a clock, so that a stalled server blames no client.
        self._seconds_waited = 0
        self._unsent = 0

    @staticmethod
    def of(scope: Scope) -> "Connection":
        return scope["state"][_KEY]

    def head_arrived(self) -> None:
        self._is_in_body = True
        self._seconds_waited = 0

    def body_arrived(self) -> None:
        self._is_our_turn = True

    def reply_began(self) -> None:
        self._is_our_turn = False
        self._seconds_waited = 0

    def reply_ended(self) -> None:
        self._is_in_body = False
        self._head_size = 0

    def connection_made(self, transport: asyncio.Transport) -> None:
        super().connection_made(transport)
        self._socket = transport
        self._timer = asyncio.get_running_loop().call_later(1, self._tick)

    def connection_lost(self, error: Exception | None) -> None:
        self._timer.cancel()
        super().connection_lost(error)

    def data_received(self, data: bytes) -> None:
        if not self._is_in_body:
            self._head_size += len(data)
        if self._head_size > MAX_BODY:
            self._socket.abort()
        else:
            super().data_received(data)

    def _tick(self) -> None:
        unsent = self._socket.get_write_buffer_size()
        if self._is_our_turn or unsent != self._unsent:
            self._seconds_waited = 0
        self._unsent = unsent
        self._seconds_waited += 1
        if self._seconds_waited >= PATIENCE:
            self._socket.abort()
        else:
            self._timer = asyncio.get_running_loop().call_later(1, self._tick)
