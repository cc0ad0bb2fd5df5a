"""Bounds as rows."""

from collections.abc import Collection, Iterator, Sequence
from typing import Any

import numpy as np
import pandas as pd

from cfgraph.answers.person import Person, people
from cfgraph.answers.request import Request
from cfgraph.base.arrays import Floats
from cfgraph.base.columns import frame_of, repeated_text, text_column
from cfgraph.base.errors import CfgraphError, require_choice, require_count, require_share
from cfgraph.bounds.record import Bound
from cfgraph.guarantees.certify_lists import ListCertifier
from cfgraph.plugin import BoundMethod
from cfgraph.registry import CORE_BOUNDS, registry
from cfgraph.serving.audience import Histories
from cfgraph.training.model import Model


def certificates(
    model: Model, request: Request, n: int = 10, kinds: Collection[str] | None = None,
    max_risk: float | None = None,
) -> Iterator[pd.DataFrame]:  # fmt: skip
    require_count("-n", n)
    kinds = [kinds] if isinstance(kinds, str) else kinds
    for kind in kinds or ():
        require_choice("--bound", kind, [*CORE_BOUNDS, *registry.all(BoundMethod)])
    require_risk(model, max_risk)
    audience, rated = request.audience, model.ratings.is_rated
    of_lists = ListCertifier(model.hits, n, request.delta)

    def of_person(person: Person) -> list[Bound]:
        bounds = list(model.certifier.bounds(person.question, kinds))
        if max_risk is not None and bounds:
            bounds.append(model.certifier.risk_bound(person.question, max_risk))
        return bounds

    def answer(span: slice) -> pd.DataFrame:
        histories = audience.histories(span)
        if rated:
            found = [of_person(person) for person in people(model, request, span, histories)]
        else:
            found = list_bounds(of_lists, request, span, histories, model.graph.size)
            wanted = kinds is None or "calibrated" in kinds
            found = [[bound for bound in own if wanted and bound.u] for own in found]
        users = np.repeat(np.arange(span.start, span.stop), list(map(len, found)))
        columns = bound_columns(
            [bound for bounds in found for bound in bounds], np.ones(len(users), int)
        )
        learner = repeated_text(model.fitted.learner.name, len(users))
        return frame_of({"user": audience.column(users), "learner": learner} | columns)

    return request.in_batches(model, answer, 8 if rated else 1024, "Certifying")


def require_risk(model: Model, max_risk: float | None) -> None:
    if max_risk is not None:
        require_share("--max-risk", max_risk)
        if not model.ratings.is_rated:
            raise CfgraphError("--max-risk needs ratings or likes: interactions hold no dislikes.")


def list_bounds(
    certifier: ListCertifier, request: Request, span: slice, histories: Histories, items: int
) -> list[list[Bound]]:
    stock, rows = request.stock, request.audience.rows[span].tolist()
    filtered = stock.allow is not None or stock.deny is not None or stock.include_seen
    return [
        certifier.bounds(m, items - m, is_new=row < 0, filtered=filtered)
        for m, row in zip(np.diff(histories.indptr).tolist(), rows, strict=True)
    ]


def headline(person: Person, predictions: Floats) -> Bound:
    """The one bound that stands beside a list: calibrated if the data allows, else sequential."""
    model, question = person.model, person.question
    metric = "error_rate" if model.ratings.scale.binary else "rmse"
    bound = model.certifier.user_bound(question, metric, predictions)
    if model.certifier.can_calibrate(question, metric):
        return bound
    sequential = model.certifier.bounds(question, ["sequential"])
    return next((found for found in sequential if found.metric == metric), bound)


def bound_columns(
    bounds: Sequence[Bound], counts: Any, names: Sequence[str] = Bound._fields
) -> dict[str, Any]:
    """Each bound takes as many rows as `counts` says."""
    columns = {}
    for name in names:
        kind, values = Bound.__annotations__[name], [getattr(bound, name) for bound in bounds]
        if kind is not str:
            columns[name] = np.array(values, kind).repeat(counts)
        elif len(values) == 1:
            columns[name] = repeated_text(values[0], int(counts[0]))
        else:
            columns[name] = text_column(np.array(values, object).repeat(counts))
    return columns
