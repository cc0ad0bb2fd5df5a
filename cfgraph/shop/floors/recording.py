"""Keeping the backtest's lists, from which floors are worked out."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from cfgraph.base.arrays import Flags, Floats
from cfgraph.base.errors import counted
from cfgraph.data.histories import holds
from cfgraph.data.query.filters import ItemFilter
from cfgraph.data.query.query import Query
from cfgraph.data.query.request import Request
from cfgraph.ranking.backtest.fold import Fold
from cfgraph.ranking.backtest.replay import Outcomes, replay
from cfgraph.ranking.backtest.splitter import HIDDEN_PAIRS, Splitter
from cfgraph.ranking.context import Context
from cfgraph.ranking.implicit import ImplicitRanker
from cfgraph.ranking.pipeline import Pipeline
from cfgraph.ranking.reranker.reranker import Reranker
from cfgraph.ranking.reranker.training import Judged
from cfgraph.ranking.tasks import CART, NEXT
from cfgraph.shop.floors.bands import FIRST_ORDER, bands_of
from cfgraph.shop.floors.hit_record import DEPTH, ReplayedLists
from cfgraph.shop.floors.level import clear_forecast

_USUAL_LIST = 10


def event_of(question: str, splitter: Splitter) -> str:
    """What counts as a hit: "an item that ..."."""
    if question == CART:
        return "the customer goes on to add in this order"
    if question == NEXT:
        return "the user takes next, if they take another at all"
    if splitter.is_dated:
        return f"the user takes in the next {counted(int(splitter.days), 'day')}"
    if splitter.by_order:
        return "the user takes in an order that the model has not seen, if they place one"
    return (
        f"the user took and the model was not shown (a random {HIDDEN_PAIRS:.0%} of a known "
        "user's items, or the rest of a new user's)"
    )


def _modes(question: str, splitter: Splitter) -> tuple[bool, ...]:
    return (False, True) if splitter.has_repeats(question) else (False,)


def _lists(
    fold: Fold, context: Context, by_mode: Sequence[Outcomes], splitter: Splitter, age: int
) -> ReplayedLists:
    question = fold.question
    days = splitter.days if question == splitter.question else np.nan
    items = np.array([each.items for each in by_mode])
    repeats = fold.repeats()
    return ReplayedLists(
        hidden=event_of(question, splitter),
        days=days,
        is_forward=splitter.looks_forward(question),
        user=fold.owner,
        band=bands_of(context, days),
        age=np.full(fold.size, age),
        new_taken=fold.truth.lengths - repeats,
        own_taken=repeats,
        items=items,
        hits=np.array([each.hits for each in by_mode]),
        chances=np.array([each.chances for each in by_mode], np.float16),
        is_own=holds(fold.users.taken, np.arange(fold.size)[:, None], items) & (items >= 0),
    )


def replayed(
    pipeline: Pipeline, fold: Fold, offered: ItemFilter, splitter: Splitter, age: int = 0
) -> ReplayedLists:
    """The lists of a finished pipeline."""
    ranker = ImplicitRanker(pipeline)
    queries = (
        Query(fold.users, Request(n=DEPTH), replace(offered, include_seen=with_own))
        for with_own in _modes(fold.question, splitter)
    )
    by_mode = [replay(ranker, fold, query) for query in queries]
    return _lists(fold, pipeline.context(fold.users), by_mode, splitter, age)


def recorded(
    judged: Sequence[Judged], reranker: Reranker, splitter: Splitter, values: Floats | None = None
) -> ReplayedLists:
    """The lists of trees that had not seen them."""
    parts = []
    for each in judged:
        fold = each.part.fold
        context = each.part.context
        modes = _modes(fold.question, splitter)
        by_mode = [each.outcomes(reranker, DEPTH, with_own, values) for with_own in modes]
        parts.append(_lists(fold, context, by_mode, splitter, each.age))
    return ReplayedLists.joined(parts)


def measured_levels(lists: ReplayedLists) -> tuple[float, float]:
    """The factors on the chances of new items and of the user's own that the forecast asks for.

    Customers try new things and buy again at rates of their own, so each kind has its level.
    """
    known = lists.take(lists.band != FIRST_ORDER)
    hits = known.hits[:, :, :_USUAL_LIST]
    chances = np.nan_to_num(known.chances[:, :, :_USUAL_LIST].astype(float))
    is_own = known.is_own[-1, :, :_USUAL_LIST]

    def level(hits: Flags, chances: Floats) -> float:
        return clear_forecast(known.age, hits.sum(axis=1), chances.sum(axis=1), lists.seasons)

    return level(hits[0], chances[0]), level(hits[-1] & is_own, chances[-1] * is_own)
