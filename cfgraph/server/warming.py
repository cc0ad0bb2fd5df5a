"""Opening a model so that no request waits for a loop to compile or an index to be built."""

import time
from contextlib import suppress
from typing import Any

from cfgraph.base.errors import CfgraphError
from cfgraph.base.notices import muted
from cfgraph.model.engine import Engine
from cfgraph.model.storage.files import load_model
from cfgraph.server import answers, bodies
from cfgraph.server.answers import Served
from cfgraph.server.quick import QUICK_ENTRIES, QUICK_SECONDS

_LIST_OPTIONS: tuple[dict[str, Any], ...] = (
    {},
    {"with_bound": True, "because": True},
    {"include_seen": True, "because": True},
    {"diversity": 0.5},
)


def opened(path: str) -> Served:
    """Not mapped: somebody may write over the file."""
    model, levels = load_model(path, may_map=False)
    served = Served(Engine(model), levels, time.time())
    with muted():
        _ask_one_of_each(served)
        return served._replace(is_fast=_seconds_for_a_list(served) <= QUICK_SECONDS)


def _popular_history(served: Served, length: int) -> Any:
    model = served.engine.model
    items = model.catalogue.ids.texts[model.graph.moments.support.argsort()[-length:]].tolist()
    if not model.feedback.is_explicit:
        return items
    return dict.fromkeys(items, (model.feedback.stars or model.graph.scale).high)


def _ask_one_of_each(served: Served) -> None:
    """The bodies go unchecked, because a model's own ids may be longer than a request's."""
    history = _popular_history(served, 3)
    items = list(history)
    askers: list[dict[str, Any]] = [{"history": history}]
    askers += [{"user": user} for user in served.engine.model.users.ids.texts[:1]]
    for whom in askers:
        for options in _LIST_OPTIONS:
            answers.recommend(served, bodies.Recommend.model_construct(**whom, **options))
        answers.certify(served, bodies.Certify.model_construct(**whom))
    basket = bodies.Recommend.model_construct(history=history)
    answers.recommend_each(served, [basket, bodies.Recommend(history=[]), basket])
    answers.predict(
        served, bodies.Predict.model_construct(pairs=[("new", items[0])], history=history)
    )
    for by in ("auto", "users", "orders", "content"):
        with suppress(CfgraphError):  # a model need not offer them all
            answers.similar(served, bodies.Similar.model_construct(item=items[0], by=by))
            answers.similar(served, bodies.Similar.model_construct(item=items, by=by))


def _seconds_for_a_list(served: Served) -> float:
    """Of CPU, the second time, for the longest history that would count as quick."""
    length = min(QUICK_ENTRIES, max(served.engine.model.graph.size // 2, 1))
    body = bodies.Recommend.model_construct(history=_popular_history(served, length))
    answers.recommend(served, body)
    start = time.thread_time()
    answers.recommend(served, body)
    return time.thread_time() - start
