"""`evaluate`: accuracy and ranking for each learner, beside simple baselines."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from cfgraph.base.arrays import Floats, Indices, row_of_entries
from cfgraph.base.errors import CfgraphError
from cfgraph.base.spelling import option
from cfgraph.data.cases import Cases, all_cases, basket_cases, next_order_cases, returning_cases
from cfgraph.data.histories import Histories
from cfgraph.data.scale import Scale
from cfgraph.engine import Engine
from cfgraph.evaluation.baselines import ranking_baselines, rating_baselines
from cfgraph.evaluation.setup import Trial
from cfgraph.evaluation.statistics import catalogue_coverage, clustered_mean
from cfgraph.ranking.ranker import RecommendOptions
from cfgraph.training.job import Purpose
from cfgraph.uncertainty.formulas import hits
from cfgraph.uncertainty.formulas.losses import METRICS, losses, to_metric

COLUMNS = ("learner", "group", "metric", "value", "standard_error", "users")
NEW_USER_LENGTHS = (0, 1, 3, 10)
_RANKING = {"recall": hits.recall, "ndcg": hits.ndcg, "map": hits.average_precision}
Figure = tuple[str, float, float]


class Group(NamedTuple):
    name: str
    new: bool  # served from the given history, not from the training rows
    rated: Cases  # every hidden rating
    ranked: Cases  # the relevant ones


def groups_of(trial: Trial, least: int) -> list[Group]:
    """New users count only with at least `least` items, so that every m has the same users."""
    split, relevant, seed = trial.split, trial.relevant_from, trial.seed
    train, test = Histories.of(split.train), Histories.of(split.test)
    apart = split.kind in ("time", "users")
    users = np.flatnonzero(split.test.has_entries & (split.train.has_entries | (not apart)))
    ranked = (returning_cases if apart else all_cases)(split, relevant)
    groups = [
        Group(
            "returning" if apart else "all",
            False,
            Cases(users, train.take(users), test.take(users)),
            ranked,
        )
    ]
    if apart:
        rated, liked = (
            basket_cases(split, NEW_USER_LENGTHS, floor, least, seed)
            for floor in (-np.inf, relevant)
        )
        groups += [Group(f"new, m = {m}", True, rated[m], liked[m]) for m in NEW_USER_LENGTHS]
    return groups


def measure_accuracy(
    trial: Trial, n: int = 20, least: int = 15, include_seen: bool = False
) -> pd.DataFrame:
    """One row per learner, group of users and metric."""
    train, groups = trial.split.train, groups_of(trial, least)
    if include_seen:
        cases = next_order_cases(trial.split)
        groups = [Group("next order", False, cases, cases)]
    n = min(n, len(train.items))
    catalogue = len(train.items) - len(trial.unknown_items)
    rows: list[tuple[Any, ...]] = []

    def measure(
        name: str, predict: Callable[..., Floats] | None, rank: Callable[..., Indices] | None
    ) -> None:
        for group in groups:
            if predict is not None and len(group.rated.users):
                figures = _errors(predict(group.rated, group.new), group.rated, train.scale)
                rows.extend(
                    (name, group.name, *figure, len(group.rated.users)) for figure in figures
                )
            if rank is not None and len(group.ranked.users):
                figures = _ranking(rank(group.ranked, group.new), group.ranked, catalogue)
                rows.extend(
                    (name, group.name, *figure, len(group.ranked.users)) for figure in figures
                )

    for engine in trial.engines(Purpose(intervals=False, proofs=False)):
        predict = partial(_predictions, trial, engine) if train.is_explicit else None
        measure(engine.model.learner.name, predict, partial(_lists, trial, engine, n, include_seen))
    for name, baseline in rating_baselines(train).items() if train.is_explicit else ():
        measure(name, partial(_for_anyone, baseline), None)
    for name, lister in ranking_baselines(train, n, include_seen, trial.seed).items():
        measure(name, None, partial(_for_anyone, lister))
    if not rows:
        raise CfgraphError(
            f"With {trial.split.description}, no user has an item that is new to them, and no new "
            f"user has {least} items. Lower {option('least_items')}, or choose another split."
        )
    return pd.DataFrame(rows, columns=COLUMNS)


def _for_anyone(baseline: Callable[[Cases], Any], cases: Cases, new: bool) -> Any:
    return baseline(cases)


def _predictions(trial: Trial, engine: Engine, cases: Cases, new: bool) -> Floats:
    users = row_of_entries(cases.wanted.indptr)
    return engine.predict(trial.query(engine, cases, new), users, cases.wanted.items)[0]


def _lists(trial: Trial, engine: Engine, n: int, seen: bool, cases: Cases, new: bool) -> Indices:
    return engine.top_items(trial.query(engine, cases, new, seen), RecommendOptions(n=n))


def _errors(predictions: Floats, cases: Cases, scale: Scale) -> Iterator[Figure]:
    users = row_of_entries(cases.wanted.indptr)
    for metric in METRICS:
        mean, error = clustered_mean(losses(metric, predictions, cases.wanted.values, scale), users)
        value = to_metric(metric, mean)
        yield metric, value, error / (2 * value) if metric == "rmse" and value else error


def _ranking(lists: Indices, cases: Cases, catalogue: int) -> Iterator[Figure]:
    found = cases.hits(lists)
    for metric, function in _RANKING.items():
        yield metric, *clustered_mean(function(found, cases.relevant), cases.users)
    yield "coverage", *catalogue_coverage(lists, catalogue)
