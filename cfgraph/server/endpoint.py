"""The way from a question to its reply: on the event loop, in a batch, or in a thread."""

from collections.abc import Callable
from functools import partial
from typing import Any, TypeVar

from starlette.requests import Request

from cfgraph.base.notices import muted
from cfgraph.base.spelling import on_command_line
from cfgraph.base.threads import within_threads
from cfgraph.data.ids import id_text
from cfgraph.server.answers import ANSWERS, Served, recommend_each
from cfgraph.server.batching import Batching
from cfgraph.server.bodies import Body, Recommend, parsed, read_json
from cfgraph.server.scheduler import Scheduler
from cfgraph.server.watching import QUICK_ENTRIES, Watched

T = TypeVar("T")
_QUICK_BODY = 4096  # bytes
_QUICK_N = 100
_QUICK_RULES = 3
# Any other option, a future one too, sends a request to a thread.
_CHEAP_OPTIONS = {
    *("user", "users", "history", "n", "candidates", "exclude", "where", "columns"),
    *("include_seen", "only_seen", "include_unavailable", "min_chance", "because"),
}


class Endpoint:
    def __init__(self, watched: Watched, scheduler: Scheduler, threads: int) -> None:
        self._watched = watched
        self._scheduler = scheduler
        self._threads = threads
        self._baskets = Batching(partial(self._work, recommend_each))

    async def answer(self, kind: type[Body], request: Request) -> bytes:
        if self._watched.link is not None:
            await self._watched.link.read_if_remote()
        content = await read_json(request)
        body = parsed(kind, content) if len(content) <= _QUICK_BODY else None
        if isinstance(body, Recommend) and _is_quick(self._watched.served, body):
            if _is_basket(body):
                return await self._baskets.ask(body)
            return self._work(ANSWERS[kind], body)
        # Once the body is read, the only message left is that the client has gone.
        return await self._scheduler.run(
            lambda: self._work(ANSWERS[kind], body or parsed(kind, content)), request.receive()
        )

    def _work(self, answer: Callable[[Served, Any], T], body: object) -> T:
        on_command_line.set(False)
        if self._watched.link is not None:
            self._watched.link.read_if_local()
        with muted(), within_threads(self._threads):
            return answer(self._watched.served, body)


def _is_quick(served: Served, body: Recommend) -> bool:
    """Whether the event loop answers it itself, because a thread would cost more than it does."""
    if not served.is_fast or not body.model_fields_set <= _CHEAP_OPTIONS or body.n > _QUICK_N:
        return False
    if isinstance(body.where, list) and len(body.where) > _QUICK_RULES:
        return False
    if body.because and not served.engine.has_quick_reasons:
        return False
    entries = len(body.history or ())
    if body.named is not None:
        if len(body.named) > 1:
            return False
        users = served.engine.model.users
        (row,) = users.ids.find(body.named)
        entries += len(served.engine.recent.events.get(id_text(body.named[0]), ()))
        if row >= 0:
            entries += len(users.histories.history(row).items)
    return entries <= QUICK_ENTRIES


def _is_basket(body: Recommend) -> bool:
    """Bare items, and no user."""
    if body.named is not None or not isinstance(body.history, list):
        return False
    return not any(isinstance(entry, dict) for entry in body.history)
