"""From a request's body to the library's answer, as JSON."""

from collections.abc import Iterable, Sequence
from contextlib import suppress
from typing import Any, NamedTuple, TypeGuard

import numpy as np
import pandas as pd
from pydantic_core import to_json

from cfgraph.base.errors import CfgraphError
from cfgraph.engine import Engine
from cfgraph.io.lists import Baskets, read_pairs
from cfgraph.io.options import ReadOptions
from cfgraph.ranking.query import Query
from cfgraph.request import Levels, Request
from cfgraph.results import frames
from cfgraph.results.bounds import certificates
from cfgraph.results.query import find_items, resolve, resolve_for_pairs
from cfgraph.results.questions import answered, questions
from cfgraph.results.users import ANONYMOUS
from cfgraph.server import bodies

_QUICK_HISTORY = 100  # entries
_QUICK_N = 100


class Served(NamedTuple):
    engine: Engine
    levels: Levels
    since: float

    def query(self, **options: Any) -> Query:
        return resolve(self.engine, Request(levels=self.levels, **options))


def recommend(served: Served, body: bodies.Recommend) -> bytes:
    """Without a DataFrame, which would take as long as the answer."""
    query = served.query(users=body.named, **body.options)
    return _rows(frames.list_columns(served.engine, query))


def recommend_each(served: Served, group: Sequence[bodies.Recommend]) -> list[bytes]:
    """What `recommend` gives each of several bodies that differ only in their basket."""
    if len(group) == 1 or served.engine.model.feedback.is_explicit:
        return [recommend(served, body) for body in group]
    baskets = Baskets([body.history or [] for body in group])
    query = served.query(**group[0].options | {"history": baskets})
    by_place = query.about(query.users, np.arange(len(group)))
    each: list[list[dict[str, Any]]] = [[] for _ in group]
    for row in _records(frames.list_columns(served.engine, by_place)):
        each[row["user"]].append(row)
        row["user"] = ANONYMOUS
        if row.get(frames.FALLBACK) == "":  # the column is there for another basket
            del row[frames.FALLBACK]
    return list(map(_reply, each))


def is_basket(body: bodies.Body) -> TypeGuard[bodies.Recommend]:
    if not isinstance(body, bodies.Recommend) or body.named is not None:
        return False
    return type(body.history) is list and not any(type(each) is dict for each in body.history)


def is_quick(body: bodies.Body) -> bool:
    """Whether answering takes less time than handing it to another thread would be worth."""
    if not isinstance(body, bodies.Recommend) or body.with_bound or body.max_risk is not None:
        return False
    is_small = len(body.named or ()) <= 1 and len(body.history or ()) <= _QUICK_HISTORY
    return is_small and body.n <= _QUICK_N and body.rank_by == "relevance" and not body.max_per


def certify(served: Served, body: bodies.Certify) -> bytes:
    if body.answers is not None:
        sheet = pd.DataFrame([answer.model_dump() for answer in body.answers])
        request = Request(users=body.named, levels=served.levels, **body.options)
        return _rows([answered(served.engine, sheet, request, body.bounds, body.scope)])
    query = served.query(users=body.named, **body.options)
    return _rows(certificates(served.engine, query, body.bounds, body.scope))


def ask(served: Served, body: bodies.Ask) -> bytes:
    query = served.query(users=body.named, **body.options)
    return _rows([questions(served.engine, query, body.top)])


def predict(served: Served, body: bodies.Predict) -> bytes:
    pairs = read_pairs(body.tuples, ReadOptions())
    query = resolve_for_pairs(served.engine, Request(levels=served.levels, **body.options), pairs)
    return _rows([frames.predictions(served.engine, query, pairs)])


def similar(served: Served, body: bodies.Similar) -> bytes:
    query = served.query(users=[], **body.options)
    items = find_items(served.engine.model, bodies.as_list(body.item), ReadOptions())
    return _rows([frames.similar_items(served.engine, query, items, body.by)])


def warm(served: Served) -> None:
    """Ask one question of each kind, so that loops are compiled and indices built."""
    model = served.engine.model
    items = model.catalogue.ids.texts[model.graph.moments.support.argsort()[-3:]].tolist()
    history: Any = items
    if model.feedback.is_explicit:
        history = dict.fromkeys(items, (model.feedback.stars or model.graph.scale).high)
    askers: list[dict[str, Any]] = [{"history": history}]
    askers += [{"user": user} for user in model.users.ids.texts[:1]]
    for whom in askers:
        recommend(served, bodies.Recommend(**whom, with_bound=True, because=True))
        recommend(served, bodies.Recommend(**whom, diversity=0.5))
        certify(served, bodies.Certify(**whom))
    predict(served, bodies.Predict(pairs=[("new", items[0])], history=history))
    for by in ("users", "orders", "content"):
        with suppress(CfgraphError):  # a model need not offer all three
            similar(served, bodies.Similar(item=items[0], by=by))
            similar(served, bodies.Similar(item=items, by=by))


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
