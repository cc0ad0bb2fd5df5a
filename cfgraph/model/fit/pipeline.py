"""Building a pipeline on a graph, and teaching its re-rankers on the backtest."""

from collections.abc import Iterable
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, replace

import numpy as np

from cfgraph.base.arrays import Floats, Indices
from cfgraph.base.blas import limit_blas
from cfgraph.base.errors import CfgraphError, listed
from cfgraph.data.orders.availability import stopped_items
from cfgraph.data.query.filters import ItemFilter
from cfgraph.data.ratings import Ratings
from cfgraph.graph.config import GraphConfig
from cfgraph.graph.item_graph import ItemGraph
from cfgraph.learners.predict.leave_out import sample_of, user_hash
from cfgraph.learners.predict.trained import TrainedLearner
from cfgraph.learners.registry import registry
from cfgraph.plugin import Features, Learner
from cfgraph.ranking.backtest.fold import GUESTS, Fold
from cfgraph.ranking.backtest.replay import shortlists
from cfgraph.ranking.backtest.splitter import PERIODS, Period, Splitter
from cfgraph.ranking.features import built_in_groups
from cfgraph.ranking.features.group import FeatureGroup, Material
from cfgraph.ranking.pipeline import Pipeline, PreparedGroup
from cfgraph.ranking.plugged_features import PluggedFeatures
from cfgraph.ranking.reranker.reranker import FIRST_STAGE, Reranker
from cfgraph.ranking.reranker.scorecard import scored
from cfgraph.ranking.reranker.training import SIZES, Judged, RerankerTraining
from cfgraph.ranking.settings import PipelineSettings
from cfgraph.ranking.tasks import CART, LATER, NEXT, DataShape
from cfgraph.ranking.unavailable import backtest_filter
from cfgraph.ranking.value import by_value, item_prices
from cfgraph.shop.floors.hit_record import ReplayedLists
from cfgraph.shop.floors.recording import measured_levels, recorded, replayed

_FEWEST_USERS = 1500  # for a re-ranker that gives no chances and knows no repeats
_MOST_JUDGED = 2000  # lists of a fold
_MAIN_GROUPS = {CART: "cart", NEXT: "sequence"}  # that hold those questions' main scorers


def same_rounding(settings: PipelineSettings) -> AbstractContextManager[None]:
    """BLAS rounds by its number of threads, and the last bit can move a tree's split."""
    return nullcontext() if settings.preset == "fast" else limit_blas(1)


@dataclass(frozen=True, eq=False)
class PipelineTrainer:
    learner: Learner
    settings: PipelineSettings
    config: GraphConfig
    splitter: Splitter
    shape: DataShape
    fees: Indices
    reranked: tuple[str, ...]  # the questions that get a re-ranker
    prices: Floats | None  # with which the trees also learn from dear candidates

    @classmethod
    def of(
        cls,
        learner: Learner,
        settings: PipelineSettings,
        config: GraphConfig,
        splitter: Splitter,
        ratings: Ratings,
        fees: Indices,
        tunes: bool,
    ) -> "PipelineTrainer":
        """Chances and repurchases need a re-ranker. Otherwise it is one more thing to tune."""
        is_plugin = not registry.is_built_in(learner)
        shape = DataShape.of(ratings, splitter.is_dated, config.may_hold_users, is_plugin)
        is_asked = settings.preset == "thorough" or settings.signals or registry.all(Features)
        is_worth_it = is_asked or (tunes and shape.users >= _FEWEST_USERS)
        reranked = tuple(
            question
            for question in (splitter.question, splitter.visit_question)
            if question is not None
            and settings.preset != "fast"
            and (is_worth_it or splitter.has_repeats(question))
        )
        prices = item_prices(ratings)
        if prices is not None:
            prices = np.nan_to_num(prices)
        return cls(learner, settings, config, splitter, shape, fees, reranked, prices)

    def pipeline(self, material: Material, questions: Iterable[str | None]) -> Pipeline:
        """With all that these questions read, but without trees."""
        graph = material.graph
        learner = TrainedLearner.of(graph, self.learner)
        asked = {question for question in questions if question is not None}
        reranked = asked & set(self.reranked)
        needed = {_MAIN_GROUPS.get(question) for question in asked}
        kinds: list[FeatureGroup] = list(built_in_groups().values())
        kinds += [PluggedFeatures(kind(), learner) for kind, _ in registry.all(Features).values()]
        groups = []
        for group in kinds:
            is_wanted = group.name in needed or reranked & set(group.questions)
            if is_wanted and (tables := group.tables(material)) is not None:
                groups.append(PreparedGroup(group, tables))
        further = _further_learners(self.settings) if reranked else []
        return Pipeline(
            learner=learner,
            further=tuple(TrainedLearner.of(graph, kind()) for kind in further),
            groups=tuple(groups),
            question=self.splitter.question,
            visit_question=self.splitter.visit_question,
            depth=SIZES.get(self.settings.preset, SIZES["auto"]).candidates,
            reads_time=self.splitter.is_dated,
        )

    def served(self, material: Material, rerankers: dict[str, Reranker]) -> Pipeline:
        """The finished pipeline. Trees that are of no use go, and so do their tables."""
        useful = {
            question: each
            for question, each in rerankers.items()
            if each.has_chances
            or each.order(False, FIRST_STAGE) != FIRST_STAGE
            or each.order(True, FIRST_STAGE) != FIRST_STAGE
        }
        trainer = replace(self, reranked=tuple(useful))
        pipeline = trainer.pipeline(
            material, [self.splitter.question, self.splitter.visit_question]
        )
        unused = {
            question: Reranker(scorecard=each.scorecard) for question, each in rerankers.items()
        }
        graph = replace(pipeline.learner.graph)  # without what was cached on it
        return replace(
            pipeline, learner=replace(pipeline.learner, graph=graph), rerankers=unused | useful
        )

    def material(self, graph: ItemGraph) -> Material:
        # In a sample, fewer users would stand behind an item than an exported model needs.
        ratings = sample_of(graph) if self.config.may_hold_users else graph.rows.ratings
        return Material(graph, ratings, self.shape)

    def backtest(
        self,
        periods: Iterable[tuple[Period, ItemGraph]],
        records: bool,
        seasons: Floats | None = None,
    ) -> tuple[dict[str, Reranker], dict[str, ReplayedLists]]:
        """By question: its re-ranker, and if `records` the lists that it would have served."""
        splitter = self.splitter
        size = SIZES.get(self.settings.preset, SIZES["auto"])
        trainings = {
            question: RerankerTraining(
                splitter.has_chances(question),
                splitter.has_repeats(question),
                size,
                self.config.seed,
            )
            for question in self.reranked
        }
        plain: dict[str, list[ReplayedLists]] = {}
        for period, graph in periods:
            folds = [fold.without_items(self.fees) for fold in period.folds if fold.size]
            folds = [fold for fold in folds if records or fold.question in trainings]
            pipeline = self.pipeline(self.material(graph), [fold.question for fold in folds])
            offered = backtest_filter(period.train, self.fees, stopped_items(period.train))
            for fold in folds:
                if fold.question in trainings:
                    self._add(trainings[fold.question], pipeline, period, fold, offered)
                else:
                    some = fold.take(np.arange(min(fold.size, _MOST_JUDGED)))
                    lists = replayed(pipeline, some, offered, splitter, period.age)
                    plain.setdefault(fold.question, []).append(lists)
            del pipeline  # or two periods' tables are held at once
        rerankers = {}
        lists_by_question = {name: ReplayedLists.joined(each) for name, each in plain.items()}
        for question, training in trainings.items():
            if training.judged:
                rerankers[question], lists = self._finished(training, seasons)
                lists_by_question[question] = lists
                if self.prices is not None and rerankers[question].has_chances:
                    lists_by_question[by_value(question)] = self._recorded(
                        training, rerankers[question], seasons, self.prices
                    )
        return rerankers, lists_by_question

    def _add(
        self,
        training: RerankerTraining,
        pipeline: Pipeline,
        period: Period,
        fold: Fold,
        offered: ItemFilter,
    ) -> None:
        offered = replace(offered, include_seen=training.has_repeats)
        if training.has_chances:
            offered = replace(offered, values=self.prices)
        is_by_period = len(self.splitter.ages) > 1 and fold.question == LATER
        ids = period.train.users.texts
        # A guest has no id, and borrows one by their own number.
        keys = ids[np.where(fold.owner < GUESTS, (fold.owner - GUESTS) % len(ids), fold.owner)]
        halves = (user_hash(keys, self.config.seed, "re-ranker") < 0.5).astype(int)
        if is_by_period and not period.is_last_year:
            halves[:] = self.splitter.ages.index(period.age) % 2
        graph = replace(pipeline.learner.graph, source=None)
        light = Pipeline(learner=TrainedLearner(graph, self.learner, {}))
        for half in np.unique(halves).tolist():
            some = fold.where(halves == half)
            parts = shortlists(pipeline, some, offered)
            if not period.is_last_year:
                total = sum(each.size for each in period.folds if each.question == fold.question)
                periods = len(self.splitter.ages) if is_by_period else 1
                training.learn_from(parts, half, some.size / total / periods)
            room = _MOST_JUDGED * some.size / fold.size
            kept = parts[: 1 + int(room) // parts[0].fold.size]
            training.judged += [Judged(part, light, half, period.age) for part in kept]

    def _finished(
        self, training: RerankerTraining, seasons: Floats | None
    ) -> tuple[Reranker, ReplayedLists]:
        served = training.trained()
        recent = [each for each in training.judged if each.age < PERIODS]
        modes = (False, True) if training.has_repeats else (False,)
        lines = (scored(recent, served, with_own) for with_own in modes)
        scorecard = tuple(line for line in lines if line is not None)
        served = replace(served, scorecard=scorecard)
        lists = self._recorded(training, served, seasons)
        if served.has_chances and not np.isnan(lists.days):
            served = replace(served, levels=measured_levels(lists))
            if served.levels != Reranker().levels:
                lists = self._recorded(training, served, seasons)
        return served, lists

    def _recorded(
        self,
        training: RerankerTraining,
        served: Reranker,
        seasons: Floats | None,
        values: Floats | None = None,
    ) -> ReplayedLists:
        lists = recorded(training.judged, served, self.splitter, values)
        return lists if seasons is None else replace(lists, seasons=seasons)


def _further_learners(settings: PipelineSettings) -> list[type[Learner]]:
    names = [name.strip() for name in settings.signals.split(",") if name.strip()]
    kinds = [registry.find(Learner, name) for name in names]
    if unfit := [kind.name for kind in kinds if "interactions" not in kind.feedback]:
        raise CfgraphError(
            f"The setting 'signals' takes learners of interactions, not {listed(unfit)}."
        )
    return kinds
