"""One route's way from a request to its reply: on the event loop, in a batch, or in a thread."""

from collections.abc import Callable
from functools import partial
from typing import Any, TypeVar

from starlette.requests import Request
from starlette.responses import Response

from cfgraph.base.notices import muted
from cfgraph.base.spelling import on_command_line
from cfgraph.base.threads import within_threads
from cfgraph.server.answers import Served, recommend_each
from cfgraph.server.batching import Batching
from cfgraph.server.bodies import Body, Recommend
from cfgraph.server.parsing import parsed, require_json
from cfgraph.server.quick import QUICK_BODY, is_basket, is_quick
from cfgraph.server.scheduler import Scheduler
from cfgraph.server.watching import Watched

T = TypeVar("T")


class Endpoint:
    def __init__(
        self,
        kind: type[Body],
        answer: Callable[[Served, Any], bytes],
        watched: Watched,
        scheduler: Scheduler,
        threads: int,
    ) -> None:
        self._kind = kind
        self._answer = answer
        self._watched = watched
        self._scheduler = scheduler
        self._threads = threads
        self._baskets = Batching(partial(self._work, recommend_each))

    async def handle(self, request: Request) -> Response:
        require_json(request.headers.get("content-type", ""))
        if self._watched.link is not None:
            await self._watched.link.read_if_remote()
        return Response(await self._reply(request), media_type="application/json")

    async def _reply(self, request: Request) -> bytes:
        content = await request.body()
        if len(content) > QUICK_BODY:
            return await self._in_thread(request, partial(parsed, self._kind, content))
        body = parsed(self._kind, content)
        if not (isinstance(body, Recommend) and is_quick(self._watched.served, body)):
            return await self._in_thread(request, lambda: body)
        if is_basket(body):
            return await self._baskets.ask(body)
        return self._work(self._answer, body)

    async def _in_thread(self, request: Request, body: Callable[[], Body]) -> bytes:
        # Once the body is read, the only message left is that the client has gone.
        return await self._scheduler.run(
            lambda: self._work(self._answer, body()), request.receive()
        )

    def _work(self, answer: Callable[[Served, Any], T], body: object) -> T:
        on_command_line.set(False)
        if self._watched.link is not None:
            self._watched.link.read_if_local()
        with muted(), within_threads(self._threads):
            return answer(self._watched.served, body)
