"""The routes that write to the store."""

from typing import Any

from fastapi import FastAPI, Request, Response
from starlette.responses import JSONResponse

from cfgraph.server import bodies
from cfgraph.server.limits import Refusal
from cfgraph.server.parsing import parsed, require_json
from cfgraph.server.store_link import StoreLink

EVENTS = "/v1/events"
ITEMS = "/v1/items"
USERS = "/v1/users/"


def is_write(path: str) -> bool:
    return path.startswith((EVENTS, ITEMS, USERS))


class Writes:
    def __init__(self, link: StoreLink | None) -> None:
        self._link = link

    @property
    def _store(self) -> StoreLink:
        if self._link is None:
            raise Refusal(405, "This server is read-only. Start it with --store to take writes.")
        return self._link

    async def observe(self, request: Request) -> Response:
        store = self._store
        events = (await _read_body(request, bodies.Events)).events
        await store.observe(events)
        return JSONResponse({"received": len(events)})

    async def change_items(self, request: Request) -> Response:
        store = self._store
        items = (await _read_body(request, bodies.Items)).items
        await store.write(lambda live: live.change_items(items))
        return JSONResponse({"received": len(items)})

    def add_forgetting(self, app: FastAPI) -> None:
        @app.delete(USERS + "{user:path}", responses={"4XX": {"model": bodies.Error}})
        async def forget(user: str) -> bodies.Received:
            """Delete a user's events. They are a stranger at once, and go at the next update."""
            await self._store.write(lambda live: live.forget([user]))
            return bodies.Received(received=1)


async def _read_body(request: Request, kind: type[bodies.Body]) -> Any:
    require_json(request.headers.get("content-type", ""))
    return parsed(kind, await request.body())
