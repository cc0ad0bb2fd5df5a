"""From a request's body to the library's answer, as JSON."""

import json
import math
from collections.abc import Iterable, Mapping
from typing import Any

from cfgraph.ranking.ranker import RecommendOptions
from cfgraph.recommender import Recommender
from cfgraph.results.frames import list_columns
from cfgraph.results.request import Asked
from cfgraph.server import bodies

_QUICK_HISTORY, _QUICK_N = 100, 100


def recommend(model: Recommender, body: bodies.Recommend) -> bytes:
    """Without a DataFrame, which would take as long as the answer."""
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
    return _rows(list_columns(*model._ask(asked), options))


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
    rows: list[Mapping[str, Any]] = []
    for part in parts:
        names = list(part.keys())
        columns = [_cells(part[name]) for name in names]
        rows += [dict(zip(names, row, strict=True)) for row in zip(*columns, strict=True)]
    return json.dumps({"rows": rows}, separators=(",", ":"), default=lambda v: v.item()).encode()


def _cells(column: Any) -> list[Any]:
    cells = column.tolist()
    return [c if math.isfinite(c) else None for c in cells] if column.dtype.kind == "f" else cells
