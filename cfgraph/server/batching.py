"""Baskets that arrive together are answered together, which costs far less than one by one."""

import asyncio
from collections.abc import Callable, Sequence
from typing import NamedTuple

from cfgraph.base.arrays import slices
from cfgraph.server.bodies import Recommend

AT_ONCE = 16  # beyond that, scores would be rounded differently than for one user


class _Waiting(NamedTuple):
    body: Recommend
    reply: "asyncio.Future[bytes]"


class Batching:
    """Batching adds no delay: a batch is those that one turn of the event loop has read."""

    def __init__(self, answer: Callable[[Sequence[Recommend]], list[bytes]]) -> None:
        self._answer = answer
        self._by_options: dict[str, list[_Waiting]] = {}

    def ask(self, body: Recommend) -> "asyncio.Future[bytes]":
        loop = asyncio.get_running_loop()
        if not self._by_options:
            loop.call_soon(self._answer_all)
        reply = loop.create_future()
        options = repr(body.options | {"history": None})
        self._by_options.setdefault(options, []).append(_Waiting(body, reply))
        return reply

    def _answer_all(self) -> None:
        groups = self._by_options.values()
        self._by_options = {}
        for group in groups:
            wanted = [each for each in group if not each.reply.cancelled()]
            for span in slices(len(wanted), AT_ONCE):
                self._reply(wanted[span])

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
