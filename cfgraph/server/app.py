"""The routes."""

import json
import logging
import os
from collections.abc import AsyncIterator, Awaitable, Callable, Coroutine
from contextlib import asynccontextmanager, suppress
from functools import partial
from typing import Any, TypeVar

import anyio
from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.routing import APIRoute
from prometheus_client import CONTENT_TYPE_LATEST
from pydantic import ValidationError
from starlette.exceptions import HTTPException
from starlette.types import ASGIApp

import cfgraph
from cfgraph.base.errors import CfgraphError, PluginError
from cfgraph.base.notices import muted
from cfgraph.base.spelling import on_command_line
from cfgraph.base.threads import using_threads, within_threads
from cfgraph.server import answers, bodies
from cfgraph.server.gate import Gate, Metrics, refusal
from cfgraph.server.gathering import Gathering
from cfgraph.server.names import SETTINGS, TOKEN
from cfgraph.server.watching import Watched

T = TypeVar("T")
_SLOW_AT_ONCE = 4
_ROUTES: dict[str, tuple[Callable[..., bytes], type[bodies.Body]]] = {
    "/v1/recommend": (answers.recommend, bodies.Recommend),
    "/v1/predict": (answers.predict, bodies.Predict),
    "/v1/similar": (answers.similar, bodies.Similar),
    "/v1/certify": (answers.certify, bodies.Certify),
    "/v1/ask": (answers.ask, bodies.Ask),
}


def from_environment() -> ASGIApp:
    """In each of several workers."""
    settings = json.loads(os.environ[SETTINGS])
    logging.getLogger("cfgraph").setLevel(logging.WARNING)
    for path in settings["plugins"]:
        cfgraph.register(path)
    return make_app(settings["model"], os.environ.get(TOKEN, "").strip(), settings["threads"])


def make_app(path: str, token: str, threads: int) -> ASGIApp:
    """The model is open and warm when this returns."""
    metrics = Metrics()
    watched = Watched(path, lambda outcome: metrics.reloads.labels(outcome).inc())

    @asynccontextmanager
    async def lifespan(app: FastAPI) -> AsyncIterator[None]:
        app.state.slow = anyio.CapacityLimiter(_SLOW_AT_ONCE)
        with using_threads(threads), watched:
            yield

    app = FastAPI(title="cfgraph", version=cfgraph.__version__, lifespan=lifespan, redoc_url=None)

    @app.get("/health")
    async def health() -> dict[str, Any]:
        """The server has a warm model."""
        found = {"status": "ok", "loaded": watched.served.since}
        return found | {"warning": watched.problem} if watched.problem else found

    @app.get("/metrics", response_class=Response)
    async def prometheus() -> Response:
        """Counts and times of requests, and reloads, for Prometheus."""
        return Response(metrics.text(), media_type=CONTENT_TYPE_LATEST)

    replies: dict[int | str, Any] = {200: {"model": bodies.Rows}, "4XX": {"model": bodies.Error}}
    for route, (answer, kind) in _ROUTES.items():
        endpoint = _endpoint(app, watched, answer, threads)
        endpoint.__annotations__["body"] = kind
        app.router.add_api_route(
            route,
            endpoint,
            methods=["POST"],
            name=answer.__name__,
            description=kind.__doc__,
            responses=replies,
            route_class_override=_BodyOnly,
        )
    app.add_exception_handler(CfgraphError, _refused)
    app.add_exception_handler(RequestValidationError, _refused)
    app.add_exception_handler(HTTPException, _refused)
    app.add_exception_handler(Exception, _refused)
    return Gate(app, token, metrics, {*_ROUTES, "/health", "/metrics"})


class _BodyOnly(APIRoute):
    """A good body skips FastAPI's search for parameters, which is slow beside the answer."""

    def get_route_handler(self) -> Callable[[Request], Coroutine[Any, Any, Response]]:
        usual, kind = super().get_route_handler(), self.endpoint.__annotations__["body"]

        async def handle(request: Request) -> Response:
            body = None
            if request.headers.get("content-type") == "application/json":
                with suppress(ValidationError):
                    body = kind.model_validate_json(await request.body())
            return await (usual(request) if body is None else self.endpoint(body))

        return handle


def _endpoint(
    app: FastAPI, watched: Watched, answer: Callable[..., bytes], threads: int
) -> Callable[..., Awaitable[Response]]:
    def work(how: Callable[..., T], body: object) -> T:
        on_command_line.set(False)
        with muted(), within_threads(threads):
            return how(watched.served, body)

    baskets = Gathering(partial(work, answers.recommend_each))

    async def endpoint(body: bodies.Body) -> Response:
        if not answers.is_quick(body):
            found = await anyio.to_thread.run_sync(work, answer, body, limiter=app.state.slow)
        elif answers.is_basket(body):
            found = await baskets.ask(body)
        else:
            found = work(answer, body)
        return Response(found, media_type="application/json")

    return endpoint


async def _refused(request: Request, error: Exception) -> Response:
    if isinstance(error, RequestValidationError):
        return refusal(422, _in_words(error))
    if isinstance(error, HTTPException):
        return refusal(error.status_code, f"{error.detail}. See /docs.")
    if isinstance(error, CfgraphError) and not isinstance(error, PluginError):
        return refusal(400, str(error))
    return refusal(
        500, str(error) if isinstance(error, PluginError) else "The server failed. See its log."
    )


def _in_words(error: RequestValidationError) -> str:
    """Of the ways that a value fails to be one of several types, a limit says most."""
    first = min(error.errors(), key=lambda each: each["type"].endswith("_type"))
    if first["type"] == "json_invalid" or isinstance(first.get("input"), bytes):
        return "The body must be a JSON object, sent with Content-Type: application/json."
    name = "".join(f"{str(part)[:60]}: " for part in first["loc"][1:2])
    return f"{name}{first['msg'].removeprefix('Value error, ')}. See /docs."
