"""Baskets that arrive together are answered together, which costs far less than one by one."""

import asyncio
import time
from collections.abc import Callable, Sequence
from typing import NamedTuple

from cfgraph.base.arrays import slices
from cfgraph.server.bodies import Recommend

AT_ONCE = 16  # beyond that, scores would be rounded differently than for one user
_GATHERING = 0.001  # seconds; about what a batch costs beyond its baskets


class _Waiting(NamedTuple):
    body: Recommend
    reply: "asyncio.Future[bytes]"


class Batching:
    """A batch is the baskets that one turn of the event loop has read.

    Those that came while the last one was being answered wait a moment for more. Otherwise busy
    clients split into small batches that take turns.
    """

    def __init__(self, answer: Callable[[Sequence[Recommend]], list[bytes]]) -> None:
        self._answer = answer
        self._by_options: dict[str, list[_Waiting]] = {}
        self._gathers_until = 0.0
        self._timer: asyncio.TimerHandle | None = None

    def ask(self, body: Recommend) -> "asyncio.Future[bytes]":
        loop = asyncio.get_running_loop()
        is_first = not self._by_options
        reply = loop.create_future()
        group = self._by_options.setdefault(repr(body.options | {"history": None}), [])
        group.append(_Waiting(body, reply))
        wait = self._gathers_until - time.monotonic()
        if is_first and wait > 0:
            self._timer = loop.call_later(wait, self._answer_all)
        elif is_first or len(group) == AT_ONCE:
            loop.call_soon(self._answer_all)
        return reply

    def _answer_all(self) -> None:
        if self._timer is not None:
            self._timer.cancel()
        groups = self._by_options.values()
        self._by_options = {}
        for group in groups:
            wanted = [each for each in group if not each.reply.cancelled()]
            for span in slices(len(wanted), AT_ONCE):
                self._reply(wanted[span])
            if len(wanted) > 1:  # one client alone never waits
                self._gathers_until = time.monotonic() + _GATHERING

    def _reply(self, batch: list[_Waiting]) -> None:
        try:
            found = self._answer([each.body for each in batch])
        except Exception as error:
            if len(batch) == 1:
                batch[0].reply.set_exception(error)
                return
            for each in batch:  # so that one request's fault is not everybody's
                self._reply([each])
        else:
            for each, answer in zip(batch, found, strict=True):
                each.reply.set_result(answer)
