"""Building a ranking pipeline, and training its re-rankers on a backtest of past periods.

The pipeline is rebuilt on each period. What users took in it labels the candidates that they would
have had before it. The same lists, scored out of sample, give the scorecard and calibrate floors.
"""

from collections.abc import Collection
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, replace
from itertools import chain
from typing import NamedTuple

import numpy as np

from cfgraph.base.arrays import Floats, Indices
from cfgraph.base.blas import limit_blas
from cfgraph.base.errors import CfgraphError, listed
from cfgraph.base.threads import once, parallel
from cfgraph.data.orders.availability import stopped_items
from cfgraph.data.query.filters import ItemFilter
from cfgraph.data.query.variants import Variants
from cfgraph.data.ratings import Ratings
from cfgraph.graph.building import build_graph
from cfgraph.graph.item_graph import GraphRecipe, ItemGraph
from cfgraph.learners.predict.leave_out import sample_of, user_hash
from cfgraph.learners.predict.trained import TrainedLearner
from cfgraph.learners.registry import registry
from cfgraph.plugin import Features, Learner
from cfgraph.ranking.backtest.fold import GUESTS, Fold
from cfgraph.ranking.backtest.recorded import RecordedLists, record_served
from cfgraph.ranking.backtest.splitter import (
    BacktestPeriod,
    ByHorizon,
    ByLastOrder,
    Splitter,
    has_repeats,
    is_stream,
)
from cfgraph.ranking.features import built_in_groups
from cfgraph.ranking.features.group import FeatureGroup, PreparedGroup
from cfgraph.ranking.implicit import ImplicitRanker
from cfgraph.ranking.pipeline import Pipeline, PipelineSettings, ScorecardLine
from cfgraph.ranking.plugged_features import PluggedFeatures
from cfgraph.ranking.reranker.boosting import BoostingSettings
from cfgraph.ranking.reranker.reranker import Reranker
from cfgraph.ranking.reranker.sampling import MOST_VALIDATED, FoldReplay, Sampling, replay_fold
from cfgraph.ranking.reranker.scorecard import RuleScores, compare, score_rules
from cfgraph.ranking.reranker.training import untrained_reranker
from cfgraph.ranking.reranker.validation import TrainingPlan, train_and_validate
from cfgraph.ranking.rules import SimpleRules
from cfgraph.ranking.tasks import CART, LATER, NEXT, DataShape
from cfgraph.ranking.training_data import TrainingData
from cfgraph.ranking.unavailable import backtest_filter
from cfgraph.ranking.value import item_prices

_MAIN_GROUPS = {CART: "same_order", NEXT: "sequence"}  # that hold those tasks' main sources
_PEER_WORK = 30_000  # entries that finding one user's peers may read
_THOROUGH_DEPTH = 2.5  # times the candidates
_LABELS_HALF_LIFE = 120  # days
_TASKS_IN_WORDS = {
    CART: "the rest of a cart",
    NEXT: "the next item",
    LATER: "what users take later",
}

# A period and the graph of its training rows, which is None if there are no such rows.
BuiltPeriod = tuple[BacktestPeriod, ItemGraph | None]


def keep_rounding_fixed(settings: PipelineSettings) -> AbstractContextManager[None]:
    """Holds BLAS to one thread while a re-ranker is trained.

    BLAS rounds differently with other numbers of threads, and the last bit can move a tree's split.
    """
    return nullcontext() if settings.preset == "fast" else limit_blas(1)


def describe_data(
    ratings: Ratings, splitter: Splitter, config: GraphRecipe, learner: Learner
) -> DataShape:
    """Settles what kind of log this is, which decides the sources and features."""
    users = int(ratings.has_entries.sum())
    buyers = np.bincount(ratings.matrix.indices).astype(float)
    is_sequential = NEXT in (splitter.task, splitter.visit_task)
    has_later_orders = isinstance(splitter, ByHorizon | ByLastOrder)
    return DataShape(
        is_dated=isinstance(splitter, ByHorizon),
        has_events=ratings.events is not None,
        has_repeats=has_repeats(ratings),
        is_sequential=is_sequential,
        is_shop=has_later_orders and not is_stream(ratings, splitter.visit_task),
        has_peers=config.may_hold_users and bool(buyers @ buyers <= _PEER_WORK * users),
        has_plugin_learner=not registry.is_built_in(learner),
        users=users,
        items=int(np.count_nonzero(buyers)),
    )


def make_training_data(graph: ItemGraph, shape: DataShape) -> TrainingData:
    # In a sample, fewer users would stand behind an item than an exported model needs.
    ratings = sample_of(graph) if graph.config.may_hold_users else graph.rows.ratings
    return TrainingData(graph, ratings, shape)


def build_pipeline(
    data: TrainingData,
    learner: Learner,
    settings: PipelineSettings,
    tasks: tuple[str, str | None],
    reranked: Collection[str],
) -> Pipeline:
    """A pipeline without re-rankers, but with the features that the `reranked` tasks will need.

    `tasks` is the task of a finished history, and that of a visit in progress if there is one.
    """
    trained = TrainedLearner.of(data.graph, learner)
    needed = {_MAIN_GROUPS.get(task or LATER) for task in tasks}
    kinds: list[FeatureGroup] = list(built_in_groups().values())
    kinds += [PluggedFeatures(kind(), trained) for kind, _ in registry.all(Features).values()]
    groups = []
    for group in kinds:
        if group.name in needed or any(group.suits(data.shape, task) for task in reranked):
            tables = group.tables(data)
            if tables is not None:
                groups.append(PreparedGroup(group, tables))
    further = _find_further_learners(settings) if reranked else []
    return Pipeline(
        learner=trained,
        further=tuple(TrainedLearner.of(data.graph, kind()) for kind in further),
        groups=tuple(groups),
        task=tasks[0],
        visit_task=tasks[1],
        depth=_THOROUGH_DEPTH if settings.preset == "thorough" else 1.0,
        shape=data.shape,
    )


def refresh_pipeline(old: Pipeline, data: TrainingData, settings: PipelineSettings) -> Pipeline:
    """Retrains the learners and feature tables on other rows. Settings and re-rankers stay."""
    with keep_rounding_fixed(settings):
        learner, *further = (
            TrainedLearner.of(data.graph, each.learner) for each in (old.learner, *old.further)
        )
        kinds = [
            PluggedFeatures(group.plugin, learner) if isinstance(group, PluggedFeatures) else group
            for group, _ in old.groups
        ]
        groups = tuple(PreparedGroup(group, group.tables(data) or {}) for group in kinds)
    return _drop_graph_cache(replace(old, learner=learner, further=tuple(further), groups=groups))


def _drop_graph_cache(pipeline: Pipeline) -> Pipeline:
    """Frees what the graph cached for trying other settings, which serving does not need."""
    return replace(
        pipeline, learner=replace(pipeline.learner, graph=replace(pipeline.learner.graph))
    )


def _find_further_learners(settings: PipelineSettings) -> list[type[Learner]]:
    names = [name.strip() for name in settings.signals.split(",") if name.strip()]
    kinds = [registry.find(Learner, name) for name in names]
    unfit = [kind.name for kind in kinds if "interactions" not in kind.feedback]
    if unfit:
        raise CfgraphError(
            f"The setting 'signals' takes learners of interactions, not {listed(unfit)}."
        )
    return kinds


class TrainingBudget(NamedTuple):
    misses: int  # the negative examples to sample, over all periods
    growth: BoostingSettings


_GRAPH_BUDGET = TrainingBudget(250_000, BoostingSettings(150, 0.08))
# In a task about orders, the blend leaves the trees less to do.
_ORDER_BUDGETS = {
    LATER: TrainingBudget(120_000, BoostingSettings(60, 0.12)),
    CART: TrainingBudget(160_000, BoostingSettings(80, 0.12)),
}
_THOROUGH_BUDGET = TrainingBudget(1_500_000, BoostingSettings(500, 0.06))


class _ReplayedFold(NamedTuple):
    """One fold of one period."""

    task: str
    lists: FoldReplay | RecordedLists  # finished already, if the task gets no re-ranker
    rules: list[RuleScores]


class _Lesson(NamedTuple):
    """What the folds of one task teach."""

    task: str
    reranker: Reranker | None
    lists: RecordedLists
    scorecard: list[ScorecardLine]


def build_period(
    splitter: Splitter, ratings: Ratings, config: GraphRecipe, index: int
) -> BuiltPeriod:
    period = splitter.period(ratings, index, config.seed)
    return period, build_graph(period.train, config) if len(period.train) else None


@dataclass(frozen=True, eq=False)
class PipelineTrainer:
    learner: Learner
    settings: PipelineSettings
    splitter: Splitter
    shape: DataShape
    rows: Ratings  # that the periods are cut from
    graph: ItemGraph  # over the same items
    fees: Indices
    tunes: bool
    # Whether to replay tasks without a re-ranker, for floors, and simple rules, for the scorecard.
    records: bool = False

    @property
    def _tasks(self) -> tuple[str, str | None]:
        return self.splitter.task, self.splitter.visit_task

    @property
    def reranked(self) -> list[str]:
        """The tasks that get a re-ranker.

        Visits and later orders need one for chances and repurchases. Where pairs are hidden at
        random it only improves the order, so it is trained if the fit tunes or the user asks.
        """
        settings = self.settings
        if settings.preset == "fast":
            return []
        is_asked = settings.preset == "thorough" or settings.signals or registry.all(Features)
        is_wanted = is_asked or self.tunes or self.splitter.hides_later_rows
        return [task for task in self._tasks if task is not None and (is_wanted or task != LATER)]

    def has_repeats(self, task: str) -> bool:
        """Whether the task's truth can hold an item that the user already has."""
        return self.shape.has_repeats and (task != LATER or self.splitter.hides_later_rows)

    def _choose_budget(self, task: str) -> TrainingBudget:
        if self.settings.preset == "thorough":
            return _THOROUGH_BUDGET
        return _ORDER_BUDGETS[task] if self.shape.is_about_orders(task) else _GRAPH_BUDGET

    def train(
        self, whole: ItemGraph, built: dict[int, BuiltPeriod]
    ) -> tuple[Pipeline, TrainingData, dict[str, RecordedLists]]:
        """The pipeline on the `whole` graph, its data, and the backtest's lists by task.

        Periods that are `built` already are taken out of it. A re-ranker that would only repeat the
        main source's order is dropped. A task about orders that had no labels gets the blend at
        its prior weights.
        """
        rerankers = {}
        lists = {}
        scorecard: list[ScorecardLine] = []
        unlabelled = list(filter(self.shape.is_about_orders, self.reranked))
        for task, reranker, recorded, lines in parallel(self._conclude, self._replay(built)):
            lists[task] = recorded
            scorecard += lines
            if reranker is None:
                continue
            if reranker.trees or reranker.has_chances or reranker.for_own or task in unlabelled:
                rerankers[task] = reranker
        unlabelled = [task for task in unlabelled if task not in rerankers]
        data = make_training_data(whole, self.shape)
        reranked = [*rerankers, *unlabelled]
        pipeline = build_pipeline(data, self.learner, self.settings, self._tasks, reranked)
        for task in unlabelled:
            rerankers[task] = untrained_reranker(pipeline.plan(task).terms, self.has_repeats(task))
        pipeline = replace(pipeline, rerankers=rerankers, scorecard=tuple(scorecard))
        return _drop_graph_cache(pipeline), data, lists

    def _replay(self, built: dict[int, BuiltPeriod]) -> list[list[_ReplayedFold]]:
        """For each task, its folds of all periods."""

        def replay(at: int) -> list[_ReplayedFold]:
            known = built.pop(at, None)
            return self._replay_period(
                *known or build_period(self.splitter, self.rows, self.graph.config, at)
            )

        by_task: dict[str, list[_ReplayedFold]] = {}
        periods = range(self.splitter.count if self.reranked or self.records else 0)
        for fold in chain.from_iterable(parallel(replay, periods, "Backtesting")):
            by_task.setdefault(fold.task, []).append(fold)
        return list(by_task.values())

    def _conclude(self, folds: list[_ReplayedFold]) -> _Lesson:
        task = folds[0].task
        recorded = [fold.lists for fold in folds if isinstance(fold.lists, RecordedLists)]
        replays = [fold.lists for fold in folds if isinstance(fold.lists, FoldReplay)]
        reranker = None
        if replays:
            growth = self._choose_budget(task).growth
            plan = TrainingPlan(
                self.splitter.has_chances(task),
                self.has_repeats(task),
                growth,
                self.graph.config.seed,
            )
            reranker, recorded = train_and_validate(replays, plan, self.graph)
        is_random = task == LATER and not self.splitter.hides_later_rows
        name = "items hidden at random" if is_random else _TASKS_IN_WORDS[task]
        offered = ItemFilter(variants=Variants.of(self.rows.table, self.rows.items))
        lines = []
        for with_own in (False, True):
            parts = [
                (lists, scores)
                for lists, fold in zip(recorded, folds, strict=True)
                for scores in fold.rules
                if scores.with_own == with_own
            ]
            lines.append(compare(name, parts, self.graph, offered))
        return _Lesson(task, reranker, RecordedLists.join(recorded), list(filter(None, lines)))

    @once
    def _prices(self) -> Floats | None:
        """With which dear items are candidates too."""
        prices = item_prices(self.rows)
        return None if prices is None else np.nan_to_num(prices)

    def _replay_period(
        self, period: BacktestPeriod, graph: ItemGraph | None
    ) -> list[_ReplayedFold]:
        folds = [fold.without_items(self.fees) for fold in period.folds if fold.size]
        folds = [fold for fold in folds if self.records or fold.task in self.reranked]
        if graph is None or not folds:
            return []
        tasks = {fold.task for fold in folds}
        data = make_training_data(graph, self.shape)
        reranked = tasks.intersection(self.reranked)
        pipeline = build_pipeline(data, self.learner, self.settings, self._tasks, reranked)
        offered = backtest_filter(period.train, self.fees, stopped_items(period.train))
        rules = SimpleRules(period.train)
        replayed = []
        for fold in folds:
            own = replace(offered, include_seen=self.has_repeats(fold.task))
            validated = fold.take(np.arange(min(fold.size, MOST_VALIDATED)))
            if fold.task not in reranked:
                lists = record_served(ImplicitRanker(pipeline), validated, own, period.age)
                replayed.append(_ReplayedFold(fold.task, lists, []))
                continue
            is_first_of_task = all(each.task != fold.task for each in replayed)
            is_measured = self.splitter.has_chances(fold.task) or not self.shape.is_dated
            is_scored = self.records and period.is_scored and is_first_of_task and is_measured
            sampling = self._plan_sampling(period, fold)
            if sampling.has_chances:
                own = replace(own, values=self._prices)
            replay = replay_fold(pipeline, fold, own, sampling, self.graph.config.seed)
            scores = score_rules(rules, validated, own) if is_scored else []
            replayed.append(_ReplayedFold(fold.task, replay, scores))
        return replayed

    def _plan_sampling(self, period: BacktestPeriod, fold: Fold) -> Sampling:
        """Assigns the fold's lists to the halves for cross-fitting, and sets their weight.

        With several periods the halves are alternate ones, so that no tree is validated on a month
        whose best-sellers it has seen. With one period they are split by user.
        """
        splitter = self.splitter
        periods = len(splitter.returning) if isinstance(splitter, ByHorizon) else 1
        halves = np.full(fold.size, period.age % 2)
        if periods < 2:
            ids = period.train.users.texts
            # A guest has no id, and borrows one by their own number.
            keys = ids[np.where(fold.owner < GUESTS, (fold.owner - GUESTS) % len(ids), fold.owner)]
            halves = (user_hash(keys, self.graph.config.seed, "re-ranker") < 0.5).astype(int)
        returning = sum(
            np.count_nonzero(f.truth.lengths) for f in period.folds if f.task == fold.task
        )
        days_ago = max(period.age, 0) * np.nan_to_num(splitter.days)
        return Sampling(
            halves=halves,
            misses=self._choose_budget(fold.task).misses / periods / max(returning, 1),
            weight=0.5 ** (days_ago / _LABELS_HALF_LIFE),
            age=period.age,
            has_chances=splitter.has_chances(fold.task),
        )
