"""From a request's body to the library's answer."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from pydantic_core import to_json

from cfgraph.base.arrays import slices
from cfgraph.base.checkpoints import checkpoint
from cfgraph.data.formats.options import ReadOptions
from cfgraph.data.ids import id_text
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
from cfgraph.server.settings import MAX_LIST, MAX_REPLY, Refusal

Row = dict[str, Any]
_ROWS_AT_ONCE = 500  # encoding holds the GIL


class Served(NamedTuple):
    engine: Engine
    levels: Levels
    since: float
    is_fast: bool = False  # whether a small list takes so little time that it needs no thread

    def request(self, **options: Any) -> Request:
        return Request(levels=self.levels, **options)


def recommend(served: Served, body: bodies.Recommend) -> bytes:
    """Without a DataFrame, which would take as long as the answer."""
    return _reply(frames.list_columns(served.engine, _resolve_lists(served, body)))


def recommend_each(served: Served, group: Sequence[bodies.Recommend]) -> list[bytes]:
    """What `recommend` gives each of several bodies that differ only in their basket."""
    if len(group) == 1 or not served.engine.takes_baskets:
        return [recommend(served, body) for body in group]
    baskets = Baskets([body.history or [] for body in group])
    query = resolve(served.engine, served.request(**group[0].options | {"history": baskets}))
    by_place = query.about(query.users, np.arange(len(group)))
    each: list[list[Row]] = [[] for _ in group]
    for row in _rows_of(frames.list_columns(served.engine, by_place)):
        each[row["user"]].append(row)
        row["user"] = ANONYMOUS
        if row.get(frames.FALLBACK) == "":  # the column is there for another basket
            del row[frames.FALLBACK]
    return list(map(_encode, each))


def certify(served: Served, body: bodies.Certify) -> bytes:
    request = served.request(users=body.named, **body.options)
    if body.answers is not None:
        sheet = pd.DataFrame([answer.model_dump() for answer in body.answers])
        return _reply([certify_answers(served.engine, sheet, request, body.bounds, body.scope)])
    query = resolve(served.engine, request)
    return _reply(certificates(served.engine, query, body.bounds, body.scope))


def ask(served: Served, body: bodies.Ask) -> bytes:
    return _reply([questions(served.engine, _resolve_lists(served, body), body.top)])


def predict(served: Served, body: bodies.Predict) -> bytes:
    pairs = read_pairs(body.tuples, ReadOptions())
    return _reply([frames.predictions(served.engine, served.request(**body.options), pairs)])


def similar(served: Served, body: bodies.Similar) -> bytes:
    query = resolve(served.engine, served.request(users=[], **body.options))
    items = bodies.as_list(body.item) or []
    _require_few_rows(served, len(set(map(id_text, items))), body.n)
    return _reply([frames.similar_items(served.engine, query, items, body.by)])


ANSWERS: dict[type[bodies.Body], Callable[[Served, Any], bytes]] = {
    bodies.Recommend: recommend,
    bodies.Predict: predict,
    bodies.Similar: similar,
    bodies.Certify: certify,
    bodies.Ask: ask,
}


def _resolve_lists(served: Served, body: bodies.Recommend | bodies.Ask) -> Query:
    query = resolve(served.engine, served.request(users=body.named, **body.options))
    _require_few_rows(served, query.users.size, body.n)
    return query


def _require_few_rows(served: Served, lists: int, n: int) -> None:
    rows = lists * min(n, served.engine.model.graph.size)
    if rows > MAX_LIST:
        raise Refusal(
            413,
            f"{lists} lists would have {rows:,} rows, and the limit is {MAX_LIST:,}. Ask for "
            "fewer lists or a smaller `n` at a time.",
        )


def _reply(parts: Iterable[Any]) -> bytes:
    return _encode(_rows_of(parts))


def _rows_of(parts: Iterable[Any]) -> list[Row]:
    """Each part is a frame, or a mapping to columns."""
    rows = []
    for part in parts:
        names = list(part.keys())
        columns = [part[name].tolist() for name in names]
        rows += [dict(zip(names, row, strict=True)) for row in zip(*columns, strict=True)]
    return rows


def _encode(rows: list[Row]) -> bytes:
    pieces = []
    size = 0
    for span in slices(len(rows), _ROWS_AT_ONCE):
        checkpoint()
        piece = to_json(rows[span], inf_nan_mode="null", fallback=lambda value: value.item())
        pieces.append(piece[1:-1])
        size += len(piece)
        if size > MAX_REPLY:
            raise Refusal(
                413,
                f"The reply would be larger than the limit of {MAX_REPLY:,} bytes. Ask for fewer "
                "users or a smaller `n` at a time.",
            )
    return b'{"rows":[' + b",".join(pieces) + b"]}"
