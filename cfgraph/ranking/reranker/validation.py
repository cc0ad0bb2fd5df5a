"""Training a re-ranker on all folds, and scoring the folds' lists out of sample."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from cfgraph.base.ragged import join_rows
from cfgraph.base.threads import parallel
from cfgraph.data.query.filters import ItemFilter
from cfgraph.data.query.request import Request
from cfgraph.graph.item_graph import ItemGraph
from cfgraph.ranking.backtest.recorded import RecordedLists
from cfgraph.ranking.backtest.splitter import LAST_YEAR
from cfgraph.ranking.candidates import FeatureRows
from cfgraph.ranking.reranker.blend import Layout
from cfgraph.ranking.reranker.boosting import BoostingSettings
from cfgraph.ranking.reranker.examples import USUAL_LIST
from cfgraph.ranking.reranker.level import forecast_level
from cfgraph.ranking.reranker.logistic import Trials
from cfgraph.ranking.reranker.reranker import Reranker, at_level
from cfgraph.ranking.reranker.sampling import FoldReplay, ValidationLists
from cfgraph.ranking.reranker.training import fit_return_model, train_reranker


class TrainingPlan(NamedTuple):
    """What kind of labels a task has, and how far boosting may go."""

    has_chances: bool
    has_repeats: bool
    growth: BoostingSettings
    seed: int


def train_and_validate(
    replays: Sequence[FoldReplay], plan: TrainingPlan, graph: ItemGraph
) -> tuple[Reranker, list[RecordedLists]]:
    """The re-ranker to serve, and each fold's lists with the scores that floors are fitted to.

    A list is scored with the blend and trees of the half that it is not in. The calibration, the
    model of who returns and the level of demand are shared by both halves.
    """
    layout, prior, *_ = replays[0]
    halves = [join_rows([e for each in replays for e in each.examples[h]]) for h in (0, 1)]
    owners = np.concatenate([each.owners for each in replays])
    trained = train_reranker(
        layout, prior, halves, owners, plan.has_repeats, plan.growth, plan.seed
    )
    unscored = [part for each in replays for part in each.unscored]
    comes = fit_return_model(_collect_return_trials(layout, unscored)) if plan.has_chances else None
    served, *unseen = (
        replace(each, comes=comes, has_chances=plan.has_chances)
        for each in (trained.served, *trained.unseen)
    )

    def score(replay: FoldReplay) -> RecordedLists:
        return RecordedLists.join([_score_unseen(part, unseen) for part in replay.unscored])

    recorded = list(parallel(score, replays))
    if not plan.has_chances:
        return served, recorded
    served = replace(served, levels=_forecast_levels(RecordedLists.join(recorded), graph))
    return served, [_apply_levels(lists, served) for lists in recorded]


def _collect_return_trials(layout: Layout, unscored: Sequence[ValidationLists]) -> Trials:
    designs = []
    came = []
    weights = []
    for lists, features, _, weight in unscored:
        counts = (np.diff(lists.candidates.indptr) > 0) & (lists.age != LAST_YEAR)
        designs.append(features[:, lists.candidates.indptr[:-1][counts]][layout.about_users])
        came.append(lists.truth.lengths[counts] > 0)
        weights.append(weight * lists.stands_for[counts])
    return Trials(np.hstack(designs), np.concatenate(came), np.concatenate(weights))


def _score_unseen(part: ValidationLists, unseen: Sequence[Reranker]) -> RecordedLists:
    candidates = part.lists.candidates
    scores = np.empty(len(candidates.items), np.float32)
    for half in np.unique(part.halves):
        among = (part.halves == half)[candidates.users]
        features = part.features if among.all() else part.features.compress(among, axis=1)
        rows = FeatureRows(unseen[half].layout.names, features)
        scores[among] = unseen[half].predict(rows, candidates.is_own[among])
    return replace(part.lists, scores=scores, has_chances=unseen[0].has_chances)


def _forecast_levels(lists: RecordedLists, graph: ItemGraph) -> tuple[float, ...]:
    """One level of demand for new items and one for repurchases, since they move apart."""
    levels = []
    for offered in (ItemFilter(), ItemFilter(only_seen=True)):
        outcomes = lists.replay(graph, Request(n=USUAL_LIST), offered)
        hits = lists.stands_for * outcomes.hits.sum(axis=1)
        expected = lists.stands_for * np.nansum(outcomes.chances, axis=1)
        levels.append(forecast_level(lists.age, hits, expected))
    return tuple(levels)


def _apply_levels(lists: RecordedLists, served: Reranker) -> RecordedLists:
    of_new, of_own = (at_level(lists.scores.astype(float), level) for level in served.levels)
    scores = np.where(lists.candidates.is_own, of_own, of_new)
    return replace(lists, scores=scores.astype(np.float32))
