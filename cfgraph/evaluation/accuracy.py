"""`evaluate`: accuracy and ranking for each learner, beside simple baselines."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from cfgraph.base.arrays import Floats, Indices, row_of_entries
from cfgraph.base.errors import CfgraphError
from cfgraph.base.spelling import option
from cfgraph.bounds.bound import Bound
from cfgraph.bounds.formulas.losses import METRICS, losses
from cfgraph.data.query.filters import ItemFilter
from cfgraph.data.query.query import Query
from cfgraph.data.query.request import Request
from cfgraph.data.scale import Scale
from cfgraph.evaluation.baselines import als_baselines, rating_baselines, simple_rules
from cfgraph.evaluation.compared import Compared
from cfgraph.evaluation.groups import Group, make_groups
from cfgraph.evaluation.setup import Trial
from cfgraph.model.engine import Engine
from cfgraph.model.fit.job import Purpose
from cfgraph.ranking.backtest.fold import Fold
from cfgraph.ranking.backtest.replay import average_precision, clustered_mean, ndcg, recall, replay
from cfgraph.ranking.rules import SimpleRules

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
_RANKING = {"recall": recall, "ndcg": ndcg, "map": average_precision}


def measure_accuracy(
    trial: Trial,
    n: int = 20,
    least: int = 15,
    include_seen: bool = False,
    compared: Sequence[Compared] = (),
    with_bounds: bool = False,
    main_group_only: bool = False,
) -> pd.DataFrame:
    """One row per learner, group of users and metric. Bounds cost a refit for each learner."""
    train = trial.split.train
    groups = make_groups(trial, least, include_seen)
    if main_group_only and groups[0].ranked.size:
        groups = groups[:1]
    request = Request(n=min(n, len(train.items)), include_seen=include_seen)
    catalogue = int(np.count_nonzero(np.bincount(train.matrix.indices)))
    listed = trial.configs[0].graph.listed
    if listed is not None:
        catalogue = max(catalogue, int(listed.sum()))
    scores = _Scoreboard(train.scale, catalogue, ItemFilter(include_seen=include_seen))
    first = None
    bounds: dict[tuple[str, str], Bound] = {}
    for engine in trial.engines(Purpose(intervals=False)):
        query = trial.query(engine, request)
        predict = partial(_predict, engine, query)
        scores.add(engine.model.learner.name, groups, predict, partial(_recommend, engine, query))
        first = first or query
        if with_bounds:
            for bound in engine.under_selection(request):
                bounds[engine.model.learner.name, bound.metric] = bound
    for other in compared:  # it knows nothing of the baskets that stand for new users
        if other.are_ratings:
            scores.add(other.name, groups[:1], other.predictions, None)
        elif not include_seen or other.offers_repurchases(groups[0].ranked):
            scores.add(other.name, groups[:1], None, partial(other.lists, request.n, include_seen))
    if trial.protocol.predicts_ratings:
        for name, baseline in rating_baselines(train).items():
            scores.add(name, groups, baseline, None)
    assert first is not None
    rules = SimpleRules(train)
    for group in groups:
        for name, lister in simple_rules(rules, group.ranked.task, first).items():
            scores.add(name, [group], None, lister)
    for name, lister in als_baselines(train, first, trial.seed).items():
        scores.add(name, groups, None, lister)
    if not scores.rows:
        raise CfgraphError(
            f"With {trial.split.description}, no user has an item that is new to them, and no new "
            f"user has {least} items. Lower {option('least_items')}, or choose another split."
        )
    frame = pd.DataFrame(scores.rows, columns=COLUMNS)
    return _add_bounds(frame, bounds, groups[0].name) if bounds else frame


def _add_bounds(
    frame: pd.DataFrame, bounds: dict[tuple[str, str], Bound], known: str
) -> pd.DataFrame:
    """A bound is about the users of the training rows, who are the group `known`."""
    values = np.full(len(frame), np.nan)
    statuses = [""] * len(frame)
    for at, row in enumerate(frame[["learner", "group", "metric"]].to_numpy()):
        learner, group, metric = row
        bound = bounds.get((learner, metric))
        if group == known and bound is not None:
            values[at] = bound.value
            statuses[at] = "vacuous" if bound.vacuous else bound.status
    return frame.assign(bound=values, bound_status=statuses)


class _Scoreboard:
    """Each figure also comes as its difference from the first learner's, on the same users."""

    def __init__(self, scale: Scale, catalogue: int, offered: ItemFilter) -> None:
        self.rows: list[tuple[Any, ...]] = []
        self._scale = scale
        self._catalogue = catalogue
        self._offered = offered
        self._first: dict[tuple[str, str], Any] = {}

    def add(
        self,
        name: str,
        groups: list[Group],
        predict: Callable[..., Floats] | None,
        rank: Callable[..., Indices] | None,
    ) -> None:
        for group in groups:
            if predict is not None and group.rated is not None and group.rated.size:
                self._add_errors(name, group.name, group.rated, predict(group.rated))
            if rank is not None and group.ranked.size:
                self._add_lists(name, group.name, group.ranked, rank(group.ranked))

    def _add_errors(self, name: str, group: str, fold: Fold, predictions: Floats) -> None:
        users = row_of_entries(fold.truth.indptr)
        for metric in METRICS:
            values = losses(metric, predictions, fold.truth.values, self._scale)
            values = np.where(np.isnan(predictions), np.nan, values)
            self._add_mean(name, group, metric, values, users)

    def _add_lists(self, name: str, group: str, fold: Fold, lists: Indices) -> None:
        is_hit = fold.hits(lists)
        relevant = fold.relevant(self._offered)
        for metric, function in _RANKING.items():
            self._add_mean(name, group, metric, function(is_hit, relevant), fold.owner)
        first = self._first.setdefault((group, "coverage"), lists)
        share = _compare_coverage(lists, lists[:, :0], self._catalogue)
        gap = _compare_coverage(lists, first, self._catalogue)
        self.rows.append((name, group, "coverage", *share, len(lists), *gap))

    def _add_mean(self, name: str, group: str, metric: str, values: Floats, users: Indices) -> None:
        is_kept = ~np.isnan(values)
        first = self._first.setdefault((group, metric), values)[is_kept]
        values = values[is_kept]
        users = users[is_kept]
        value, error = clustered_mean(values, users)
        gap, gap_error = clustered_mean(values - first, users)
        if metric == "rmse":  # from the squares, by √a - √b = (a - b)/(√a + √b)
            value **= 0.5
            error /= 2 * value or 1.0
            both = value + first.mean() ** 0.5 or 1.0
            gap /= both
            gap_error /= both
        self.rows.append((name, group, metric, value, error, len(np.unique(users)), gap, gap_error))


def _compare_coverage(lists: Indices, others: Indices, catalogue: int) -> tuple[float, float]:
    """How much more of the catalogue is on some list, with its jackknife standard error."""
    count, unique = _count_listed(lists)
    other_count, other_unique = _count_listed(others)
    variance = (unique - other_unique).var() * (len(lists) - 1)
    return (count - other_count) / catalogue, float(variance) ** 0.5 / catalogue


def _count_listed(lists: Indices) -> tuple[int, Indices]:
    """The number of items on any list, and for each list the number that are on no other."""
    counts = np.append(np.bincount(lists[lists >= 0]), 0)
    return int(np.count_nonzero(counts)), ((counts[lists] == 1) & (lists >= 0)).sum(axis=1)


def _predict(engine: Engine, query: Query, fold: Fold) -> Floats:
    users = row_of_entries(fold.truth.indptr)
    items = np.where(fold.truth.items < engine.model.graph.size, fold.truth.items, -1)
    return engine.predict(query.about(fold.users), users, items)[0]


def _recommend(engine: Engine, query: Query, fold: Fold) -> Indices:
    return replay(engine.ranker, fold, query).items
