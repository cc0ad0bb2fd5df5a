"""Baskets that arrive together are answered together, which costs far less than one by one."""

import asyncio
from collections.abc import Callable, Sequence

from cfgraph.server.bodies import Recommend

AT_ONCE = 16  # beyond that, scores would be rounded differently than for one user
_Waiting = tuple[Recommend, "asyncio.Future[bytes]"]


class Gathering:
    """Nobody waits for company: a group is those that one turn of the event loop has read."""

    def __init__(self, answer: Callable[[Sequence[Recommend]], list[bytes]]) -> None:
        self._answer = answer
        self._groups: dict[str, list[_Waiting]] = {}

    def ask(self, body: Recommend) -> "asyncio.Future[bytes]":
        loop = asyncio.get_running_loop()
        if not self._groups:
            loop.call_soon(self._answer_all)
        reply = loop.create_future()
        options = repr(vars(body) | {"history": None})
        self._groups.setdefault(options, []).append((body, reply))
        return reply

    def _answer_all(self) -> None:
        groups, self._groups = self._groups, {}
        for group in groups.values():
            for first in range(0, len(group), AT_ONCE):
                self._reply(group[first : first + AT_ONCE])

    def _reply(self, group: list[_Waiting]) -> None:
        if not (group := [each for each in group if not each[1].cancelled()]):
            return None
        try:
            found = self._answer([body for body, _ in group])
        except Exception as error:
            if len(group) == 1:
                return group[0][1].set_exception(error)
            for each in group:  # so that one request's fault is not everybody's
                self._reply([each])
        else:
            for (_, reply), answer in zip(group, found, strict=True):
                reply.set_result(answer)
