"""Predicted ratings: for every unrated item, or for given pairs."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from cfgraph.answers.frames import ESTIMATES, no_estimates, stacked, titled
from cfgraph.answers.person import people
from cfgraph.answers.request import Request
from cfgraph.base.arrays import Floats, Indices, slices
from cfgraph.base.columns import frame_of
from cfgraph.base.errors import counted, listed
from cfgraph.base.notices import notice
from cfgraph.base.threads import parallel
from cfgraph.ratings.lines import Lines
from cfgraph.serving.audience import audience_for
from cfgraph.training.model import Model

_ROWS_PER_BATCH = 200_000
_USERS_PER_BATCH = 32


def completions(model: Model, request: Request) -> Iterator[pd.DataFrame]:
    audience, vocabulary = request.audience, model.ratings.items

    def answer(span: slice) -> pd.DataFrame:
        histories = audience.histories(span)
        open_ = np.zeros((histories.size, len(vocabulary)), np.float32)
        request.stock.mask(open_, audience.keys[span], histories)
        users, items = np.nonzero(open_ == 0)
        estimates = no_estimates(len(items))
        if model.ratings.is_rated:
            lists = (np.flatnonzero(line == 0) for line in open_)
            served = zip(people(model, request, span, histories), lists, strict=True)
            estimates = stacked([(own, *person.estimate(own)) for person, own in served], 4)[1:]
        return frame_of(
            {
                "user": audience.column(span.start + users),
                "item": vocabulary.column(items),
            }
            | dict(zip(ESTIMATES, estimates, strict=True))
            | titled("title", items, vocabulary, request.titles)
        )

    size = min(_ROWS_PER_BATCH // len(vocabulary), 8 * _USERS_PER_BATCH)
    return request.in_batches(model, answer, size, "Completing")


def predictions(
    model: Model, request: Request, pairs: Lines, history: Lines | None
) -> pd.DataFrame:
    """One row per pair, in order. The pairs name the audience."""
    vocabulary = model.ratings.items
    items = vocabulary.find(pairs.items.texts)[pairs.item]
    if model.ratings.is_rated and (items < 0).any():
        unknown = pairs.items.texts[np.unique(pairs.item[items < 0])]
        notice(
            f"{counted(len(unknown), 'unknown item')} ({listed(unknown, 5)}): "
            "these are predicted from each user's own mean."
        )
    estimates: Any = no_estimates(len(items))
    if model.ratings.is_rated and len(items):
        audience = audience_for(model.ratings, list(pairs.users.texts), history)
        estimates = estimate_pairs(model, replace(request, audience=audience), pairs.user, items)
    return frame_of(
        {"user": pairs.users.column(pairs.user), "item": pairs.items.column(pairs.item)}
        | dict(zip(ESTIMATES, estimates, strict=True))
        | titled("title", items, vocabulary, request.titles)
    )


def estimate_pairs(model: Model, request: Request, users: Indices, items: Indices) -> Floats:
    """3 × pairs. Users are places in the audience; an unknown item is -1."""
    order = np.argsort(users, kind="stable")
    starts = np.searchsorted(users[order], np.arange(len(request.audience) + 1))
    estimates = np.empty((3, len(items)))

    def fill(span: slice) -> None:
        served = people(model, request, span, request.audience.histories(span))
        for user, person in enumerate(served, span.start):
            rows = order[starts[user] : starts[user + 1]]
            estimates[:, rows] = person.estimate(items[rows])

    spans = list(slices(len(request.audience), _USERS_PER_BATCH))
    list(
        parallel(
            fill, spans, "Predicting", model.fitted.gains_from_threads(request.audience.lengths)
        )
    )
    return estimates
