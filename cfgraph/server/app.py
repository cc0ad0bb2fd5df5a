"""The routes."""

import json
import logging
import os
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager, closing
from functools import partial
from typing import Any

from fastapi import FastAPI, Request, Response
from fastapi.responses import HTMLResponse
from fastapi.routing import APIRoute
from prometheus_client import CONTENT_TYPE_LATEST
from starlette.exceptions import HTTPException
from starlette.types import ASGIApp

from cfgraph.base.errors import CfgraphError, PluginError
from cfgraph.base.threads import using_threads
from cfgraph.base.version import __version__
from cfgraph.learners.registry import register
from cfgraph.server import answers, bodies
from cfgraph.server.endpoint import Endpoint
from cfgraph.server.gate import EVENTS, ITEMS, USERS, Gate, Metrics, error_reply
from cfgraph.server.page import page_of
from cfgraph.server.scheduler import Scheduler
from cfgraph.server.settings import SETTINGS, Refusal, ServerSettings
from cfgraph.server.store_link import StoreLink
from cfgraph.server.watching import Watched


def from_environment() -> ASGIApp:
    """In each of several workers."""
    settings = ServerSettings(**json.loads(os.environ[SETTINGS]))
    logging.getLogger("cfgraph").setLevel(logging.WARNING)
    for path in settings.plugins:
        register(path)
    return make_app(settings)


def make_app(settings: ServerSettings) -> ASGIApp:
    """The model is open and warm when this returns."""
    metrics = Metrics()
    watched = Watched(
        settings.model,
        settings.threads,
        lambda outcome: metrics.reloads.labels(outcome).inc(),
        settings.store,
    )
    scheduler = Scheduler(settings.time_limit)

    @asynccontextmanager
    async def lifespan(app: FastAPI) -> AsyncIterator[None]:
        with using_threads(settings.threads), watched, closing(scheduler):
            yield

    app = FastAPI(
        title="cfgraph", version=__version__, lifespan=lifespan, docs_url=None, redoc_url=None
    )

    @app.head("/health", include_in_schema=False)
    @app.get("/health")
    async def health() -> dict[str, Any]:
        """The server has a warm model. HEAD works too."""
        found = {"status": "ok", "loaded": watched.served.since}
        warnings = [watched.problem]
        if watched.link is not None:
            watched.link.read_if_local()
            await watched.link.read_if_remote()
            warnings.append(watched.link.warning)
            found["store"] = "down" if watched.link.is_down else "ok"
        if any(warnings):
            found["warning"] = " ".join(filter(None, warnings))
        return found

    endpoint = Endpoint(watched, scheduler, settings.threads)
    questions = {f"/v1/{kind.__name__.lower()}": kind for kind in answers.ANSWERS}
    for path, kind in questions.items():
        _add_route(app, "POST", path, partial(endpoint.answer, kind), kind, bodies.Reply)
    _add_writes(app, watched.link)

    @app.get("/metrics", response_class=Response)
    async def prometheus() -> Response:
        """Counts and times of requests, and reloads, for Prometheus."""
        return Response(metrics.text(), media_type=CONTENT_TYPE_LATEST)

    @app.get("/docs", include_in_schema=False)
    async def docs() -> Response:
        return HTMLResponse(page_of(app.openapi()))

    for error in (Refusal, CfgraphError, HTTPException, Exception):
        app.add_exception_handler(error, _refused)
    return Gate(app, settings, metrics, {*questions, EVENTS, ITEMS, "/health", "/metrics"})


def _add_writes(app: FastAPI, link: StoreLink | None) -> None:
    def require_store() -> StoreLink:
        if link is None:
            raise Refusal(405, "This server is read-only. Start it with --store to take writes.")
        return link

    async def observe(request: Request) -> bytes:
        store = require_store()
        events = bodies.parsed(bodies.EventBatch, await bodies.read_json(request)).events
        await store.observe(events)
        return b'{"received":%d}' % len(events)

    async def change_items(request: Request) -> bytes:
        store = require_store()
        items = bodies.parsed(bodies.ItemChanges, await bodies.read_json(request)).items
        await store.write(lambda live: live.change_items(items))
        return b'{"received":%d}' % len(items)

    _add_route(app, "POST", EVENTS, observe, bodies.EventBatch, bodies.Received)
    _add_route(app, "PATCH", ITEMS, change_items, bodies.ItemChanges, bodies.Received)

    @app.delete(USERS + "{user:path}", responses={"4XX": {"model": bodies.Error}})
    async def forget(user: str) -> bodies.Received:
        """Delete a user's events. They are a stranger at once, and go at the next update."""
        await require_store().write(lambda live: live.forget([user]))
        return bodies.Received(received=1)


def _add_route(
    app: FastAPI,
    method: str,
    path: str,
    answer: Callable[[Request], Awaitable[bytes]],
    kind: type[bodies.Body],
    reply: type,
) -> None:
    """FastAPI only describes the body. It would parse it on the event loop, and slowly."""

    async def handle(request: Request) -> Response:
        return Response(await answer(request), media_type="application/json")

    class Route(APIRoute):
        def get_route_handler(self) -> Any:
            return handle

    def described(body: kind) -> None:  # type: ignore[valid-type]
        pass

    app.router.add_api_route(
        path,
        described,
        methods=[method],
        name=path.rpartition("/")[2],
        description=kind.__doc__,
        responses={200: {"model": reply}, "4XX": {"model": bodies.Error}},
        route_class_override=Route,
    )


async def _refused(request: Request, error: Exception) -> Response:
    if isinstance(error, Refusal):
        return error_reply(error.status, str(error))
    if isinstance(error, HTTPException):
        return error_reply(error.status_code, f"{error.detail}. See /docs.")
    if isinstance(error, PluginError):
        return error_reply(500, str(error))
    if isinstance(error, CfgraphError):
        return error_reply(400, str(error))
    return error_reply(500, "The server failed. See its log.")
