"""Recommendations."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from cfgraph.answers.bounds import bound_columns, headline, list_bounds, require_risk
from cfgraph.answers.frames import ESTIMATES, no_estimates, stacked, titled
from cfgraph.answers.person import Person, people
from cfgraph.answers.reasons import basket_reasons, strongest_reasons
from cfgraph.answers.request import Request
from cfgraph.base.arrays import Array, Floats, Indices, pointers, slices
from cfgraph.base.columns import frame_of, text_column
from cfgraph.base.errors import CfgraphError, counted, listed, require_choice, require_count
from cfgraph.base.notices import notice
from cfgraph.bounds.record import Bound
from cfgraph.guarantees.calibration import risk_margin
from cfgraph.guarantees.certify_lists import ListCertifier
from cfgraph.serving.audience import Histories
from cfgraph.serving.relevance import histories_of_ties, most_relevant, relevance
from cfgraph.serving.top import batch_size, in_order, rank
from cfgraph.training.model import Model

_BOUND_COLUMNS = ("bound", "metric", "value", "delta", "status", "vacuous", "assumes")
RANKINGS = ("relevance", "rating", "lower")


@dataclass(frozen=True, kw_only=True)
class Listing:
    """What kind of list is wanted."""

    n: int = 10
    rank_by: str = "relevance"
    max_risk: float | None = None
    with_bound: bool = False
    because: bool = False

    def check(self, model: Model) -> None:
        require_count("-n", self.n)
        require_choice("--rank-by", self.rank_by, RANKINGS)
        require_risk(model, self.max_risk)
        if self.rank_by != "relevance" and not model.ratings.is_rated:
            raise CfgraphError(
                f"--rank-by {self.rank_by} needs ratings or likes, not interactions. Drop it."
            )
        if self.rank_by == "lower" and model.calibration is None:
            raise CfgraphError("--rank-by lower needs intervals. Fit without --no-calibrate.")


@dataclass
class _Lists:
    """A batch of lists end to end."""

    lengths: Array
    items: Indices
    numbers: list[Array]  # score, then the estimates
    reasons: Indices | None = None
    bounds: list[Bound] | None = None  # one for each list that is not empty


def recommendations(model: Model, request: Request, listing: Listing) -> Iterator[pd.DataFrame]:
    listing.check(model)
    audience, short = request.audience, []
    if listing.rank_by == "relevance":
        _ = model.ranker  # before the threads start
    shared = ListCertifier(model.hits, listing.n, request.delta) if listing.with_bound else None

    def answer(span: slice) -> pd.DataFrame:
        lists = _lists(model, request, listing, span, shared)
        if listing.max_risk is not None:
            short.extend(span.start + np.flatnonzero(lists.lengths < listing.n))
        return _frame(model, request, span, lists)

    yield from request.in_batches(model, answer, _batch(model), "Recommending")
    if short:
        why = "too few of their items are known to be that safe"
        if _least_margin(model, request, listing) == math.inf:
            why = "the calibration data cannot show that any item is that safe"
        notice(
            f"At --max-risk {listing.max_risk:g}, abstaining from some or all of the list for "
            f"{counted(len(short), 'user')} ({listed(audience.keys[sorted(short)], 5)}): {why}."
        )


def top_items(model: Model, request: Request, n: int) -> Indices:
    """users × n item indices; a short list ends in -1."""
    listing, _ = Listing(n=n), model.ranker
    top = np.full((len(request.audience), n), -1, np.int32)

    def fill(span: slice) -> None:
        lists = _lists(model, request, listing, span, None)
        top[span][np.arange(n) < lists.lengths[:, None]] = lists.items

    list(request.in_batches(model, fill, _batch(model), "Ranking"))
    return top


def _batch(model: Model) -> int:
    return 64 if model.ratings.is_rated else 512


def _lists(
    model: Model, request: Request, listing: Listing, span: slice, shared: ListCertifier | None
) -> _Lists:
    if model.ratings.is_rated:
        return _rated_lists(model, request, listing, span)
    return _basket_lists(model, request, listing, span, shared)


def _frame(model: Model, request: Request, span: slice, lists: _Lists) -> pd.DataFrame:
    vocabulary, lengths = model.ratings.items, lists.lengths
    users = np.repeat(np.arange(len(lengths)), lengths)
    columns: dict[str, Any] = {
        "user": request.audience.column(span.start + users),
        "rank": np.arange(1, len(users) + 1) - pointers(lengths)[users],
        "item": vocabulary.column(lists.items),
        **dict(zip(("score", *ESTIMATES), lists.numbers, strict=True)),
        **titled("title", lists.items, vocabulary, request.titles),
    }
    if lists.reasons is not None:
        texts = np.where(lists.reasons < 0, "", vocabulary.texts[lists.reasons])
        columns["because"] = text_column(texts)
        columns |= titled("because_title", lists.reasons, vocabulary, request.titles)
    if lists.bounds is not None:
        columns |= bound_columns(lists.bounds, lengths[lengths > 0], _BOUND_COLUMNS)
    return frame_of(columns)


def _basket_lists(
    model: Model, request: Request, listing: Listing, span: slice, shared: ListCertifier | None
) -> _Lists:
    histories, n = request.audience.histories(span), min(listing.n, model.graph.size)
    items, scores = rank(model.ranker, histories, request.audience.keys[span], request.stock, n)
    filled = items >= 0
    numbers = [scores[filled].astype(float), *no_estimates(int(filled.sum()))]
    lists = _Lists(filled.sum(axis=1), items[filled], numbers)
    if listing.because:
        reasons = [
            basket_reasons(model, histories, at, row[row >= 0]) for at, row in enumerate(items)
        ]
        lists.reasons = np.concatenate([np.zeros(0, int), *reasons])
    if shared is not None:
        bounds = list_bounds(shared, request, span, histories, model.graph.size)
        lists.bounds = [own[0] for own, size in zip(bounds, lists.lengths, strict=True) if size]
    return lists


def _rated_lists(model: Model, request: Request, listing: Listing, span: slice) -> _Lists:
    histories = request.audience.histories(span)
    ties = _ties(model, request, listing, span, histories)
    parts, reasons, bounds = [], [np.zeros(0, int)], []
    cold = np.diff(histories.indptr) == 0
    for at, person in enumerate(people(model, request, span, histories)):
        items, scores, predictions = _best(person, next(ties), listing, cold[at])
        parts.append(
            (items, scores, predictions, *person.interval(items, predictions, listing.with_bound))
        )
        if listing.because:
            reasons.append(strongest_reasons(person, histories, at, items))
        if listing.with_bound and len(items):
            bounds.append(headline(person, predictions))
    items, *numbers = stacked(parts, 5)
    return _Lists(
        np.array([len(part[0]) for part in parts], int),
        items,
        numbers,
        np.concatenate(reasons) if listing.because else None,
        bounds if listing.with_bound else None,
    )


def _ties(
    model: Model, request: Request, listing: Listing, span: slice, histories: Histories
) -> Iterator[Floats]:
    """Each user's tie to every item, and minus infinity where it cannot be offered."""
    by_relevance = listing.rank_by == "relevance"
    histories = histories_of_ties(histories, model.ratings.scale)
    for part in slices(histories.size, batch_size(model.ranker) if by_relevance else 1):
        some = histories.part(part)
        ties = (
            model.ranker.scores(some)
            if by_relevance
            else np.zeros((1, model.graph.size), np.float32)
        )
        request.stock.mask(ties, request.audience.keys[span][part], some)
        yield from ties


def _least_margin(model: Model, request: Request, listing: Listing) -> float:
    if listing.max_risk is None or model.calibration is None:
        return math.inf
    return model.calibration.risk_threshold(listing.max_risk, request.delta)


def _best(
    person: Person, ties: Floats, listing: Listing, cold: bool
) -> tuple[Indices, Floats, Floats]:
    model, n = person.model, min(listing.n, len(ties))
    scale, moments = model.ratings.scale, model.graph.moments

    def scored(items: Indices, predictions: Floats) -> Floats:
        if listing.rank_by == "relevance":
            own = ties[items].astype(float)
            return own if cold else relevance(own, predictions, scale, moments.spread)
        if listing.rank_by == "lower":
            return person.interval(items, predictions)[0]
        return predictions.copy()

    def judge(items: Indices) -> tuple[Floats, Floats]:
        predictions = person.predict(items)
        return scored(items, predictions), predictions

    if listing.rank_by == "relevance" and listing.max_risk is None:
        return most_relevant(ties, n, moments.support, judge)
    items = np.flatnonzero(ties > -np.inf)
    scores, predictions = judge(items)
    order = in_order(items, scores, moments.support)
    if listing.max_risk is not None:
        margin = risk_margin(predictions, person.spread(items, predictions), scale)
        order = order[margin[order] >= _least_margin(model, person.request, listing)]
    return items[order[:n]], scores[order[:n]], predictions[order[:n]]
