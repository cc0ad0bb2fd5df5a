"""Building a ranking pipeline's learners and feature tables. `backtest.py` adds its re-rankers."""

from collections.abc import Collection
from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace

import numpy as np

from cfgraph.base.blas import limit_blas
from cfgraph.base.errors import CfgraphError, listed
from cfgraph.data.ratings import Ratings
from cfgraph.graph.config import GraphConfig
from cfgraph.graph.item_graph import ItemGraph
from cfgraph.learners.predict.leave_out import sample_of
from cfgraph.learners.predict.trained import TrainedLearner
from cfgraph.learners.registry import registry
from cfgraph.plugin import Features, Learner
from cfgraph.ranking.backtest.splitter import (
    ByHorizon,
    ByLastOrder,
    Splitter,
    has_repeats,
    is_stream,
)
from cfgraph.ranking.features import built_in_groups
from cfgraph.ranking.features.group import FeatureGroup
from cfgraph.ranking.pipeline import Pipeline, PreparedGroup
from cfgraph.ranking.plugged_features import PluggedFeatures
from cfgraph.ranking.settings import PipelineSettings
from cfgraph.ranking.tasks import CART, LATER, NEXT, DataShape
from cfgraph.ranking.training_data import TrainingData

_MAIN_GROUPS = {CART: "same_order", NEXT: "sequence"}  # that hold those tasks' main sources
_PEER_WORK = 30_000  # entries that finding one user's peers may read


_THOROUGH_DEPTH = 2.5  # times the candidates


def keep_rounding_fixed(settings: PipelineSettings) -> AbstractContextManager[None]:
    """Holds BLAS to one thread while a re-ranker is trained.

    BLAS rounds differently with other numbers of threads, and the last bit can move a tree's split.
    """
    return nullcontext() if settings.preset == "fast" else limit_blas(1)


def describe_data(
    ratings: Ratings, splitter: Splitter, config: GraphConfig, learner: Learner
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
    return replace(old, learner=drop_graph_cache(learner), further=tuple(further), groups=groups)


def drop_graph_cache(trained: TrainedLearner) -> TrainedLearner:
    """Frees what the graph cached for trying other settings, which serving does not need."""
    return replace(trained, graph=replace(trained.graph))


def _find_further_learners(settings: PipelineSettings) -> list[type[Learner]]:
    names = [name.strip() for name in settings.signals.split(",") if name.strip()]
    kinds = [registry.find(Learner, name) for name in names]
    unfit = [kind.name for kind in kinds if "interactions" not in kind.feedback]
    if unfit:
        raise CfgraphError(
            f"The setting 'signals' takes learners of interactions, not {listed(unfit)}."
        )
    return kinds
