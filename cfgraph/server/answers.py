"""From a request's body to the library's answer, as JSON."""

from collections.abc import Iterable, Sequence
from typing import Any, TypeGuard

import numpy as np
from pydantic_core import to_json

from cfgraph.io.lists import Baskets
from cfgraph.ranking.ranker import RecommendOptions
from cfgraph.recommender import Recommender
from cfgraph.results.frames import list_columns
from cfgraph.results.request import Asked
from cfgraph.results.users import ANONYMOUS
from cfgraph.server import bodies

_QUICK_HISTORY, _QUICK_N = 100, 100


def recommend(model: Recommender, body: bodies.Recommend) -> bytes:
    """Without a DataFrame, which would take as long as the answer."""
    asked, options = _question(body)
    return _rows(list_columns(*model._ask(asked), options))


def recommend_each(model: Recommender, group: Sequence[bodies.Recommend]) -> list[bytes]:
    """What `recommend` gives each of several bodies that differ only in their basket."""
    if len(group) == 1 or model._model.feedback.is_explicit:
        return [recommend(model, body) for body in group]
    asked, options = _question(group[0])
    baskets = Baskets([body.history or [] for body in group])
    engine, request = model._ask(asked._replace(history=baskets))
    each: list[list[dict[str, Any]]] = [[] for _ in group]
    by_place = request._replace(labels=np.arange(len(group)))
    for row in _records(list_columns(engine, by_place, options)):
        each[row["user"]].append(row)
        row["user"] = ANONYMOUS
    return list(map(_reply, each))


def is_basket(body: bodies.Body) -> TypeGuard[bodies.Recommend]:
    return isinstance(body, bodies.Recommend) and body.named is None and type(body.history) is list


def _question(body: bodies.Recommend) -> tuple[Asked, RecommendOptions]:
    options = RecommendOptions(
        n=body.n,
        rank_by=body.rank_by,
        max_risk=body.max_risk,
        with_bound=body.with_bound,
        because=body.because,
        min_chance=body.min_chance,
    )
    asked = Asked(
        body.named,
        body.history,
        body.candidates,
        body.exclude,
        body.include_seen,
        only_seen=body.only_seen,
        where=body.where,
        max_per=body.max_per,
        diversity=body.diversity,
    )
    return asked, options


def is_quick(body: bodies.Body) -> bool:
    """Whether answering takes less time than handing it to another thread would be worth."""
    if not isinstance(body, bodies.Recommend) or body.with_bound or body.max_risk is not None:
        return False
    is_small = len(body.named or ()) <= 1 and len(body.history or ()) <= _QUICK_HISTORY
    return is_small and body.n <= _QUICK_N and body.rank_by == "relevance" and not body.max_per


def certify(model: Recommender, body: bodies.Certify) -> bytes:
    return _rows([model.certify(body.named, **body.model_dump(exclude={"user", "users"}))])


def predict(model: Recommender, body: bodies.Predict) -> bytes:
    return _rows([model.predict(body.tuples, history=body.history)])


def similar(model: Recommender, body: bodies.Similar) -> bytes:
    return _rows([model.similar(bodies.as_list(body.item), **body.model_dump(exclude={"item"}))])


def _rows(parts: Iterable[Any]) -> bytes:
    return _reply(_records(parts))


def _records(parts: Iterable[Any]) -> list[dict[str, Any]]:
    rows = []
    for part in parts:
        names = list(part.keys())
        columns = [part[name].tolist() for name in names]
        rows += [dict(zip(names, row, strict=True)) for row in zip(*columns, strict=True)]
    return rows


def _reply(rows: list[dict[str, Any]]) -> bytes:
    return to_json({"rows": rows}, inf_nan_mode="null", fallback=lambda value: value.item())
