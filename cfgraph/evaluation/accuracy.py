"""`evaluate`: accuracy and ranking for each learner, beside simple baselines."""

from collections.abc import Callable, Sequence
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
from cfgraph.evaluation.compared import Compared
from cfgraph.evaluation.setup import Trial
from cfgraph.evaluation.statistics import catalogue_coverage, clustered_mean, coverage_difference
from cfgraph.training.job import Purpose
from cfgraph.uncertainty.formulas import hits
from cfgraph.uncertainty.formulas.losses import METRICS, losses

COLUMNS = (
    "learner",
    "group",
    "metric",
    "value",
    "standard_error",
    "users",
    "difference",
    "difference_se",
)
NEW_USER_LENGTHS = (0, 1, 3, 10)
_RANKING = {"recall": hits.recall, "ndcg": hits.ndcg, "map": hits.average_precision}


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
    trial: Trial,
    n: int = 20,
    least: int = 15,
    include_seen: bool = False,
    compared: Sequence[Compared] = (),
) -> pd.DataFrame:
    """One row per learner, group of users and metric."""
    train, groups = trial.split.train, groups_of(trial, least)
    if include_seen:
        cases = next_order_cases(trial.split)
        groups = [Group("next order", False, cases, cases)]
    n = min(n, len(train.items))
    scores = _Scores(train.scale, len(train.items) - len(trial.unknown_items))
    for engine in trial.engines(Purpose(intervals=False, proofs=False)):
        predict = partial(_predictions, trial, engine) if train.is_explicit else None
        scores.add(
            engine.model.learner.name,
            groups,
            predict,
            partial(_lists, trial, engine, n, include_seen),
        )
    for other in compared:  # it knows nothing of the baskets that stand for new users
        if other.are_ratings:
            scores.add(other.name, groups[:1], partial(_for_anyone, other.predictions), None)
        else:
            scores.add(
                other.name,
                groups[:1],
                None,
                partial(_for_anyone, partial(other.lists, n, include_seen)),
            )
    for name, baseline in rating_baselines(train).items() if train.is_explicit else ():
        scores.add(name, groups, partial(_for_anyone, baseline), None)
    for name, lister in ranking_baselines(train, n, include_seen, trial.seed).items():
        scores.add(name, groups, None, partial(_for_anyone, lister))
    if not scores.rows:
        raise CfgraphError(
            f"With {trial.split.description}, no user has an item that is new to them, and no new "
            f"user has {least} items. Lower {option('least_items')}, or choose another split."
        )
    return pd.DataFrame(scores.rows, columns=COLUMNS)


class _Scores:
    """Each figure also comes as its difference from the first learner's, on the same users."""

    def __init__(self, scale: Scale, catalogue: int) -> None:
        self.rows: list[tuple[Any, ...]] = []
        self._scale, self._catalogue = scale, catalogue
        self._first: dict[tuple[str, str], Any] = {}

    def add(
        self,
        name: str,
        groups: list[Group],
        predict: Callable[..., Floats] | None,
        rank: Callable[..., Indices] | None,
    ) -> None:
        for group in groups:
            if predict is not None and len((cases := group.rated).users):
                found, users = predict(cases, group.new), row_of_entries(cases.wanted.indptr)
                for metric in METRICS:
                    values = losses(metric, found, cases.wanted.values, self._scale)
                    self._mean(
                        name, group.name, metric, np.where(np.isnan(found), np.nan, values), users
                    )
            if rank is not None and len((cases := group.ranked).users):
                lists = rank(cases, group.new)
                is_hit = cases.hits(lists)
                for metric, function in _RANKING.items():
                    self._mean(
                        name, group.name, metric, function(is_hit, cases.relevant), cases.users
                    )
                share, error = catalogue_coverage(lists, self._catalogue)
                first = self._first.setdefault((group.name, "coverage"), lists)
                self.rows.append(
                    (
                        name,
                        group.name,
                        "coverage",
                        share,
                        error,
                        len(lists),
                        *coverage_difference(lists, first, self._catalogue),
                    )
                )

    def _mean(self, name: str, group: str, metric: str, values: Floats, users: Indices) -> None:
        kept = ~np.isnan(values)
        first, values, users = (
            self._first.setdefault((group, metric), values)[kept],
            values[kept],
            users[kept],
        )
        (value, error), (gap, gap_error) = (
            clustered_mean(values, users),
            clustered_mean(values - first, users),
        )
        if metric == "rmse":
            value, both = value**0.5, value**0.5 + first.mean() ** 0.5 or 1.0
            error, gap, gap_error = error / (2 * value or 1.0), gap / both, gap_error / both
        self.rows.append((name, group, metric, value, error, len(np.unique(users)), gap, gap_error))


def _for_anyone(baseline: Callable[[Cases], Any], cases: Cases, new: bool) -> Any:
    return baseline(cases)


def _predictions(trial: Trial, engine: Engine, cases: Cases, new: bool) -> Floats:
    users = row_of_entries(cases.wanted.indptr)
    items = np.where(cases.wanted.items < engine.model.graph.size, cases.wanted.items, -1)
    return engine.predict(trial.query(engine, cases, new), users, items)[0]


def _lists(trial: Trial, engine: Engine, n: int, seen: bool, cases: Cases, new: bool) -> Indices:
    return engine.top_items(trial.query(engine, cases, new, seen).asking(n=n))
