"""From a request's body to the library's answer."""

from collections.abc import Sequence, Sized
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from cfgraph.data.formats.options import ReadOptions
from cfgraph.data.query.query import Query
from cfgraph.data.query.request import Levels, Request
from cfgraph.data.reading.lists import Baskets, read_pairs
from cfgraph.model.engine import Engine
from cfgraph.model.frames import frames
from cfgraph.model.frames.bounds import certificates
from cfgraph.model.frames.query import resolve
from cfgraph.model.frames.questions import certify_answers, questions
from cfgraph.model.frames.users import ANONYMOUS
from cfgraph.server import bodies
from cfgraph.server.limits import MAX_LIST, Refusal
from cfgraph.server.replies import Row, encoded, rows_of


class Served(NamedTuple):
    engine: Engine
    levels: Levels
    since: float
    is_fast: bool = False  # whether a small list takes so little time that it needs no thread

    def request(self, **options: Any) -> Request:
        return Request(levels=self.levels, **options)

    def query(self, **options: Any) -> Query:
        return resolve(self.engine, self.request(**options))


def recommend(served: Served, body: bodies.Recommend) -> bytes:
    """Without a DataFrame, which would take as long as the answer."""
    query = served.query(users=body.named, **body.options)
    _require_few_rows(served, query.users.keys, body.n)
    return encoded(rows_of(frames.list_columns(served.engine, query)))


def recommend_each(served: Served, group: Sequence[bodies.Recommend]) -> list[bytes]:
    """What `recommend` gives each of several bodies that differ only in their basket."""
    if len(group) == 1 or served.engine.model.feedback.is_explicit:
        return [recommend(served, body) for body in group]
    baskets = Baskets([body.history or [] for body in group])
    query = served.query(**group[0].options | {"history": baskets})
    by_place = query.about(query.users, np.arange(len(group)))
    each: list[list[Row]] = [[] for _ in group]
    for row in rows_of(frames.list_columns(served.engine, by_place)):
        each[row["user"]].append(row)
        row["user"] = ANONYMOUS
        if row.get(frames.FALLBACK) == "":  # the column is there for another basket
            del row[frames.FALLBACK]
    return list(map(encoded, each))


def certify(served: Served, body: bodies.Certify) -> bytes:
    request = served.request(users=body.named, **body.options)
    if body.answers is not None:
        sheet = pd.DataFrame([answer.model_dump() for answer in body.answers])
        return encoded(
            rows_of([certify_answers(served.engine, sheet, request, body.bounds, body.scope)])
        )
    query = resolve(served.engine, request)
    return encoded(rows_of(certificates(served.engine, query, body.bounds, body.scope)))


def ask(served: Served, body: bodies.Ask) -> bytes:
    query = served.query(users=body.named, **body.options)
    _require_few_rows(served, query.users.keys, body.n)
    return encoded(rows_of([questions(served.engine, query, body.top)]))


def predict(served: Served, body: bodies.Predict) -> bytes:
    pairs = read_pairs(body.tuples, ReadOptions())
    request = served.request(**body.options)
    return encoded(rows_of([frames.predictions(served.engine, request, pairs)]))


def similar(served: Served, body: bodies.Similar) -> bytes:
    query = served.query(users=[], **body.options)
    items = list(dict.fromkeys(bodies.as_list(body.item) or ()))
    _require_few_rows(served, items, body.n)
    return encoded(rows_of([frames.similar_items(served.engine, query, items, body.by)]))


def _require_few_rows(served: Served, lists: Sized, n: int) -> None:
    rows = len(lists) * min(n, served.engine.model.graph.size)
    if rows > MAX_LIST:
        raise Refusal(
            413,
            f"{len(lists)} lists would have {rows:,} rows, and the limit is {MAX_LIST:,}. Ask for "
            "fewer lists or a smaller `n` at a time.",
        )
