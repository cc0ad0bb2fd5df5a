"""`evaluate`: accuracy and ranking for each learner, beside simple baselines."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from cfgraph.base.arrays import Floats, Indices, row_of_entries
from cfgraph.base.errors import CfgraphError
from cfgraph.base.spelling import option
from cfgraph.bounds.formulas.losses import METRICS, losses
from cfgraph.data.orders.numbering import kind_of_visits
from cfgraph.data.query.filters import ItemFilter
from cfgraph.data.query.query import Query
from cfgraph.data.query.request import Request
from cfgraph.data.scale import Scale
from cfgraph.evaluation.baselines import als_baselines, rating_baselines
from cfgraph.evaluation.compared import Compared
from cfgraph.evaluation.setup import Trial
from cfgraph.model.engine import Engine
from cfgraph.model.fit.job import Purpose
from cfgraph.ranking.backtest import queries
from cfgraph.ranking.backtest.fold import Fold
from cfgraph.ranking.backtest.replay import average_precision, clustered_mean, ndcg, recall, replay
from cfgraph.ranking.backtest.splits import Split
from cfgraph.ranking.rules import Scorer, SimpleRules

NEW_USER_LENGTHS = (0, 1, 3, 10)
CART_SIZES = (1, 3)
# The most cases of a group. More would cost time, and barely narrow its standard errors.
_CARTS = 1500
_PREFIXES = 60_000
_SESSION_PREFIXES = 5000
_RANKING = {"recall": recall, "ndcg": ndcg, "map": average_precision}


class Group(NamedTuple):
    """Users who are reported on together."""

    name: str
    ranked: Fold  # whose truth is the relevant items
    rated: Fold | None = None  # whose truth is every hidden rating


def _make_groups(trial: Trial, least: int, include_seen: bool) -> list[Group]:
    """Users with nothing that a list could hold do not count, and nor do fees."""
    split = trial.split
    offered = ItemFilter(include_seen=include_seen)
    if split.train.is_ordered:
        found = [Group("next item", queries.next_items(split, _PREFIXES, trial.seed))]
    elif include_seen:
        found = [Group("next order", queries.next_orders(split))]
    else:
        found = _group_by_history(trial, least) + _group_visits(split, trial.seed)
    fees = trial.protocol.find_fees(split.train)
    folds = (group.ranked.without_items(fees) for group in found)
    return [
        group._replace(ranked=fold.where(fold.relevant(offered) > 0))
        for group, fold in zip(found, folds, strict=True)
    ]


def _group_by_history(trial: Trial, least: int) -> list[Group]:
    """New users count only with at least `least` items, so that every m has the same users."""
    split = trial.split
    is_known = split.train.has_entries

    def make_group(name: str, make_fold: Callable[[float], Fold]) -> Group:
        ranked = make_fold(trial.protocol.relevant_from(split.train))
        if not trial.protocol.predicts_ratings:
            return Group(name, ranked)
        rated = make_fold(-np.inf)
        return Group(name, ranked, rated.where(rated.truth.lengths > 0))

    if split.kind not in ("time", "users"):
        everyone = np.flatnonzero(split.test.has_entries)
        return [make_group("all", partial(queries.of_users, split, everyone))]
    returning = np.flatnonzero(split.test.has_entries & is_known)
    groups = [make_group("returning", partial(queries.of_users, split, returning))]
    new = np.flatnonzero(~is_known & (np.diff(split.test.matrix.indptr) >= max(least, 1)))
    has_sessions = kind_of_visits(split.train) == "sessions"
    for m in NEW_USER_LENGTHS:
        make_fold = partial(queries.baskets, split, m, new, seed=trial.seed)
        group = make_group(f"new, m = {m}", make_fold)
        if has_sessions:  # an open session asks for the next click alone, and not for the rest
            group = group._replace(ranked=group.ranked.finished())
        groups.append(group)
    return groups


def _group_visits(split: Split, seed: int) -> list[Group]:
    """Anonymous ones, so that every rule knows as much as the model does."""
    if split.test.events is None:
        return []
    kind = kind_of_visits(split.train)
    if kind == "sessions":
        return [Group("next click", queries.next_items(split, _SESSION_PREFIXES, seed, 0.0))]
    sizes = CART_SIZES if kind == "orders" else ()
    folds = {m: queries.carts(split, _CARTS, seed, (m,), 0.0, with_guests=False) for m in sizes}
    return [Group(f"cart of {m}", fold) for m, fold in folds.items()]


class _Figure(NamedTuple):
    learner: str
    group: str
    metric: str
    value: float
    standard_error: float
    users: int
    difference: float
    difference_se: float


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
    groups = _make_groups(trial, least, include_seen)
    if main_group_only and groups[0].ranked.size:
        groups = groups[:1]
    request = Request(n=min(n, len(train.items)), include_seen=include_seen)
    catalogue = int(np.count_nonzero(np.bincount(train.matrix.indices)))
    listed = trial.configs[0].graph.listed
    if listed is not None:
        catalogue = max(catalogue, int(listed.sum()))
    scores = _Scoreboard(train.scale, catalogue, ItemFilter(include_seen=include_seen))
    first = None
    bounds: list[tuple[Any, ...]] = []
    for engine in trial.engines(Purpose(intervals=False)):
        query = trial.query(engine, request)
        name = engine.model.learner.name
        scores.add(
            name, groups, partial(_predict, engine, query), partial(_recommend, engine, query)
        )
        first = first or query
        for bound in engine.under_selection(request) if with_bounds else ():
            status = "vacuous" if bound.vacuous else bound.status
            # It is about the users of the training rows, who are the first group.
            bounds.append((name, groups[0].name, bound.metric, bound.value, status))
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

    def follow(rule: Scorer, fold: Fold) -> Indices:
        return rules.lists(rule, fold.task, fold.users, first.filter, request.n)

    for group in groups:
        for name, rule in rules.offered(group.ranked.task, include_seen).items():
            scores.add(name, [group], None, partial(follow, rule))
    for name, rule in als_baselines(train, trial.seed).items():
        scores.add(name, groups, None, partial(follow, rule))
    if not scores.rows:
        raise CfgraphError(
            f"With {trial.split.description}, no user has an item that is new to them, and no new "
            f"user has {least} items. Lower {option('least_items')}, or choose another split."
        )
    frame = pd.DataFrame(scores.rows, columns=_Figure._fields)
    if not bounds:
        return frame
    beside = pd.DataFrame(bounds, columns=[*_Figure._fields[:3], "bound", "bound_status"])
    return frame.merge(beside, "left").fillna({"bound_status": ""})


class _Scoreboard:
    """Each figure also comes as its difference from the first learner's, on the same users."""

    def __init__(self, scale: Scale, catalogue: int, offered: ItemFilter) -> None:
        self.rows: list[_Figure] = []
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
        self.rows.append(_Figure(name, group, "coverage", *share, len(lists), *gap))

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
        count = len(np.unique(users))
        self.rows.append(_Figure(name, group, metric, value, error, count, gap, gap_error))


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
