"""Training examples for the re-ranker, sampled from the candidates of a backtest's fold."""

from typing import NamedTuple

import numpy as np

from cfgraph.base.arrays import Floats, Indices, slices
from cfgraph.base.ragged import filter_entries
from cfgraph.base.threads import parallel
from cfgraph.data.histories import holds
from cfgraph.data.query.filters import ItemFilter
from cfgraph.ranking.backtest.fold import Fold
from cfgraph.ranking.backtest.recorded import RecordedLists
from cfgraph.ranking.backtest.splitter import LAST_YEAR
from cfgraph.ranking.implicit import ImplicitRanker
from cfgraph.ranking.pipeline import Pipeline
from cfgraph.ranking.reranker.blend import Layout
from cfgraph.ranking.reranker.examples import Examples

MOST_VALIDATED = 2048  # lists of a fold, whose features are kept until there is a re-ranker
# Random candidates of each list. Without them, an item that no source proposes is never seen to
# miss, and a narrow filter would list it with several times its real chance.
_RANDOM_CANDIDATES = 20
# The part of a repurchase's weight that it earns only by being in the very next visit. Over a whole
# month a regular buys every staple, which says little about what to list first.
_NEXT_VISIT_WEIGHT = 0.7


class Sampling(NamedTuple):
    """How a fold's candidates are sampled and weighted to become training examples."""

    halves: Indices  # 0 or 1 for each list: its side in the cross-fitting
    misses: float  # to keep for each list
    weight: float  # of the period, which is less for an old one
    age: int
    has_chances: bool


class ValidationLists(NamedTuple):
    """Lists of a fold with their features, kept until there is a re-ranker to score them."""

    lists: RecordedLists
    features: Floats  # features × candidates
    halves: Indices
    weight: float


class FoldReplay(NamedTuple):
    """What one fold gives: examples to train on, and lists to validate on."""

    layout: Layout
    prior: Floats
    examples: list[list[Examples]]  # by half
    unscored: list[ValidationLists]
    owners: Indices  # of the lists


def replay_fold(
    pipeline: Pipeline, fold: Fold, offered: ItemFilter, sampling: Sampling, seed: int
) -> FoldReplay:
    """Retrieves candidates and features for the fold's users, and labels them by its truth."""
    plan = pipeline.plan(fold.task)
    totals = np.sqrt(pipeline.support).cumsum()
    count = _RANDOM_CANDIDATES if sampling.has_chances else 0

    def serve(span: slice) -> tuple[Layout, list[Examples], ValidationLists | None]:
        some = fold.take(np.arange(span.start, span.stop))
        context = pipeline.context(some.users)
        random = np.random.default_rng([seed, sampling.age - LAST_YEAR, span.start])
        drawn = totals.searchsorted(totals[-1] * random.random((some.size, count))).astype(np.int32)
        candidates, features = plan.shortlist(context, offered, 0, drawn)
        layout = Layout.arrange(plan.terms, features.names)
        matrix = features.select(layout.names)
        lists = RecordedLists.start(some, context, candidates, offered, sampling.age)
        unscored = ValidationLists(lists, matrix, sampling.halves[span], sampling.weight)
        examples = _sample_examples(unscored, some.repeats(), sampling, random)
        return layout, examples, unscored if span.start < MOST_VALIDATED else None

    spans = list(slices(fold.size, ImplicitRanker.users_per_job))
    layouts, examples, unscored = zip(*parallel(serve, spans, "Replaying"), strict=True)
    by_half = [list(half) for half in zip(*examples, strict=True)]
    validated = list(filter(None, unscored))
    return FoldReplay(layouts[0], layouts[0].prior(plan.terms), by_half, validated, fold.owner)


def _sample_examples(
    unscored: ValidationLists, repeats: Indices, sampling: Sampling, random: np.random.Generator
) -> list[Examples]:
    """The examples of each half: every hit, and a uniform sample of the misses.

    Only users who returned give examples, because whether a user returns is a model of its own.
    """
    lists = unscored.lists
    candidates = lists.candidates
    users = candidates.users
    hits = holds(lists.truth, users, candidates.items)
    to_find = lists.truth.lengths
    is_labelled = (to_find > 0) & (sampling.age != LAST_YEAR)
    weights = np.full(lists.size, sampling.weight)
    if not sampling.has_chances:  # only the order within a list matters, and each about as much
        is_labelled &= np.bincount(users, hits, lists.size) > 0
        weights /= np.sqrt(np.maximum(to_find, 1))
    rate = min(sampling.misses * lists.size / max(len(users), 1), 1)
    is_drawn = is_labelled[users] & (hits | (random.random(len(users)) < rate))
    new_weights = 1 / np.sqrt(np.maximum(to_find - repeats, 1))
    own_weights = (1 - _NEXT_VISIT_WEIGHT) / np.sqrt(np.maximum(to_find, 1))
    next_weights = _NEXT_VISIT_WEIGHT / np.sqrt(np.maximum(lists.next_visit.lengths, 1))
    is_next = hits.copy()
    is_next[hits] = holds(lists.next_visit, users[hits], candidates.items[hits])
    hit_weights = own_weights[users] + is_next * next_weights[users]
    hit_weights = (
        hits * sampling.weight * np.where(candidates.is_own, hit_weights, new_weights[users])
    )
    examples = Examples(
        indptr=candidates.indptr,
        features=unscored.features,
        hits=hits,
        is_own=candidates.is_own,
        stands_for=np.where(hits, 1, 1 / rate).astype(np.float32),
        weights=weights[users].astype(np.float32),
        hit_weights=hit_weights.astype(np.float32),
    )
    return [
        filter_entries(examples, is_drawn & (unscored.halves == half)[users]) for half in (0, 1)
    ]
