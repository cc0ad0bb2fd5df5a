"""Replaying a fold up to the re-ranker, and what is then learned from all such replays."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from cfgraph.base.arrays import Floats, Indices, slices
from cfgraph.base.threads import parallel
from cfgraph.data.histories import holds
from cfgraph.data.query.filters import ItemFilter
from cfgraph.data.query.request import Request
from cfgraph.graph.item_graph import ItemGraph
from cfgraph.ranking.backtest.fold import Fold
from cfgraph.ranking.backtest.recorded import RecordedLists
from cfgraph.ranking.backtest.splitter import LAST_YEAR
from cfgraph.ranking.implicit import ImplicitRanker
from cfgraph.ranking.pipeline import Pipeline
from cfgraph.ranking.reranker.blend import Layout
from cfgraph.ranking.reranker.boosting import Growth
from cfgraph.ranking.reranker.examples import Examples
from cfgraph.ranking.reranker.level import forecast_level
from cfgraph.ranking.reranker.logistic import Trials
from cfgraph.ranking.reranker.reranker import Reranker
from cfgraph.ranking.reranker.training import fit_coming, train_reranker

MOST_VALIDATED = 2048  # lists of a fold, whose features are kept until there is a re-ranker
_USUAL_LIST = 10
# Random candidates of each list. Without them, an item that no source proposes is never seen to
# miss, and a narrow filter would list it with several times its real chance.
_DRAWN = 20
_OF_THE_NEXT_VISIT = 0.7  # of a repurchase's weight. Over a month, a regular takes every staple


class Sampling(NamedTuple):
    """How a fold's candidates become examples."""

    halves: Indices  # of each list
    misses: float  # to keep for each list
    weight: float  # of the period, which is less for an old one
    age: int
    has_chances: bool


class ValidationLists(NamedTuple):
    """Some lists of a fold that wait for their scores."""

    lists: RecordedLists
    features: Floats  # features × candidates
    halves: Indices
    weight: float


class Replay(NamedTuple):
    """Of one fold."""

    layout: Layout
    prior: Floats
    examples: list[list[Examples]]  # by half
    waiting: list[ValidationLists]


def replay_fold(
    pipeline: Pipeline, fold: Fold, offered: ItemFilter, sampling: Sampling, seed: int
) -> Replay:
    terms = pipeline.terms(fold.task)
    totals = np.sqrt(pipeline.support).cumsum()
    count = _DRAWN if sampling.has_chances else 0

    def serve(span: slice) -> tuple[Layout, list[Examples], ValidationLists | None]:
        some = fold.take(np.arange(span.start, span.stop))
        context = pipeline.context(some.users)
        random = np.random.default_rng([seed, sampling.age - LAST_YEAR, span.start])
        drawn = totals.searchsorted(totals[-1] * random.random((some.size, count))).astype(np.int32)
        candidates, features = pipeline.shortlist(context, offered, 0, drawn)
        layout = Layout.arrange(terms, list(features))
        matrix = np.array([features[name] for name in layout.names], np.float32)
        lists = RecordedLists.start(some, context, candidates, offered, sampling.age)
        waiting = ValidationLists(lists, matrix, sampling.halves[span], sampling.weight)
        examples = _sample_examples(waiting, some.repeats(), sampling, random)
        return layout, examples, waiting if span.start < MOST_VALIDATED else None

    spans = list(slices(fold.size, ImplicitRanker.users_per_job))
    layouts, examples, waiting = zip(*parallel(serve, spans, "Replaying"), strict=True)
    by_half = [list(half) for half in zip(*examples, strict=True)]
    return Replay(layouts[0], layouts[0].prior(terms), by_half, list(filter(None, waiting)))


def _sample_examples(
    waiting: ValidationLists, repeats: Indices, sampling: Sampling, random: np.random.Generator
) -> list[Examples]:
    """By half. Only users who came are examples: who comes is learned apart."""
    lists = waiting.lists
    candidates = lists.candidates
    users = candidates.users
    hits = holds(lists.truth, users, candidates.items)
    to_find = lists.truth.lengths
    teaches = (to_find > 0) & (sampling.age != LAST_YEAR)
    weights = np.full(lists.size, sampling.weight)
    if not sampling.has_chances:  # only the order within a list matters, and each about as much
        teaches &= np.bincount(users, hits, lists.size) > 0
        weights /= np.sqrt(np.maximum(to_find, 1))
    rate = min(sampling.misses * lists.size / max(len(users), 1), 1)
    is_drawn = teaches[users] & (hits | (random.random(len(users)) < rate))
    new_weights = 1 / np.sqrt(np.maximum(to_find - repeats, 1))
    own_weights = (1 - _OF_THE_NEXT_VISIT) / np.sqrt(np.maximum(to_find, 1))
    next_weights = _OF_THE_NEXT_VISIT / np.sqrt(np.maximum(lists.next_visit.lengths, 1))
    is_next = hits.copy()
    is_next[hits] = holds(lists.next_visit, users[hits], candidates.items[hits])
    hit_weights = own_weights[users] + is_next * next_weights[users]
    hit_weights = (
        hits * sampling.weight * np.where(candidates.is_own, hit_weights, new_weights[users])
    )
    examples = Examples(
        indptr=candidates.indptr,
        features=waiting.features,
        hits=hits,
        is_own=candidates.is_own,
        stands_for=np.where(hits, 1, 1 / rate).astype(np.float32),
        weights=weights[users].astype(np.float32),
        hit_weights=hit_weights.astype(np.float32),
    )
    return [examples.keep(is_drawn & (waiting.halves == half)[users]) for half in (0, 1)]


class Lesson(NamedTuple):
    """What a task's labels are like, and how much may be learned from them."""

    has_chances: bool
    has_repeats: bool
    growth: Growth
    seed: int


def learn(
    replays: Sequence[Replay], lesson: Lesson, graph: ItemGraph
) -> tuple[Reranker, list[RecordedLists]]:
    """The re-ranker, and each fold's lists as scored without their own half of the labels."""
    layout, prior, *_ = replays[0]
    halves = [Examples.join([e for each in replays for e in each.examples[h]]) for h in (0, 1)]
    trained = train_reranker(layout, prior, halves, lesson.has_repeats, lesson.growth, lesson.seed)
    waiting = [part for each in replays for part in each.waiting]
    comes = fit_coming(_who_came(layout, waiting)) if lesson.has_chances else None
    served, *unseen = (
        replace(each, comes=comes, has_chances=lesson.has_chances)
        for each in (trained.served, *trained.unseen)
    )

    def score(replay: Replay) -> RecordedLists:
        return RecordedLists.join([_score_unseen(part, unseen) for part in replay.waiting])

    recorded = list(parallel(score, replays))
    if not lesson.has_chances:
        return served, recorded
    served = replace(served, levels=_forecast_levels(RecordedLists.join(recorded), graph))
    return served, [_at_levels(lists, served) for lists in recorded]


def _who_came(layout: Layout, waiting: Sequence[ValidationLists]) -> Trials:
    designs, came, weights = [], [], []
    for lists, features, _, weight in waiting:
        counts = (np.diff(lists.candidates.indptr) > 0) & (lists.age != LAST_YEAR)
        designs.append(layout.about_users(features[:, lists.candidates.indptr[:-1][counts]]))
        came.append(lists.truth.lengths[counts] > 0)
        weights.append(weight * lists.stands_for[counts])
    return Trials(np.hstack(designs), np.concatenate(came), np.concatenate(weights))


def _score_unseen(part: ValidationLists, unseen: Sequence[Reranker]) -> RecordedLists:
    candidates = part.lists.candidates
    scores = np.empty(len(candidates.items), np.float32)
    for half in np.unique(part.halves):
        among = (part.halves == half)[candidates.users]
        features = part.features if among.all() else part.features.compress(among, axis=1)
        scores[among] = unseen[half].predict_columns(features, candidates.is_own[among])
    return replace(part.lists, scores=scores, has_chances=unseen[0].has_chances)


def _forecast_levels(lists: RecordedLists, graph: ItemGraph) -> tuple[float, ...]:
    """Customers try new things and buy again at rates of their own, so each kind has its level."""
    levels = []
    for offered in (ItemFilter(), ItemFilter(only_seen=True)):
        outcomes = lists.replay(graph, Request(n=_USUAL_LIST), offered)
        hits = lists.stands_for * outcomes.hits.sum(axis=1)
        expected = lists.stands_for * np.nansum(outcomes.chances, axis=1)
        levels.append(forecast_level(lists.age, hits, expected))
    return tuple(levels)


def _at_levels(lists: RecordedLists, served: Reranker) -> RecordedLists:
    scores = served.at_levels(lists.scores.astype(float), lists.candidates.is_own)
    return replace(lists, scores=scores.astype(np.float32))
