"""Learning the affinity of ratings: the default learner of interactions, on who rated what."""

from dataclasses import replace

import numpy as np

from cfgraph.base.arrays import Floats, with_values
from cfgraph.data.feedback import INTERACTIONS
from cfgraph.data.ratings import Ratings
from cfgraph.data.scale import Scale
from cfgraph.graph.building import build_graph
from cfgraph.graph.item_graph import ItemGraph
from cfgraph.graph.rows import Shard, TrainingRows
from cfgraph.learners.predict.leave_out import sample_of
from cfgraph.learners.predict.trained import TrainedLearner
from cfgraph.learners.registry import default_learner
from cfgraph.model.fit.job import FitJob
from cfgraph.model.fit.pipeline import (
    PipelineTrainer,
    describe_data,
    keep_rounding_fixed,
    make_training_data,
    refresh_pipeline,
)
from cfgraph.model.model import FitConfig
from cfgraph.plugin import Learner, State, Task
from cfgraph.ranking.backtest.splitter import ByHiddenPairs
from cfgraph.ranking.pipeline import Pipeline
from cfgraph.ranking.ratings.relevance import interest
from cfgraph.ranking.reranker.tuning import TuningFolds, tune

_NO_FEES = np.zeros(0, np.int32)
_FEW_USERS = 768  # the ridge filter is exact for them, and nothing else is worth trying
_TUNING_USERS = 1000  # a rater hides many items, so fewer show a gain than in a shop


class _Popular(Learner):
    """Costs nothing to train, for a model that will not be asked for lists."""

    name = "popular"
    needs = frozenset(["prior"])

    def complete(self, task: Task, state: State) -> Floats:
        return task.graph.support[task.targets]


def learn_affinity(rated: ItemGraph, job: FitJob) -> Pipeline:
    learner = job.chosen.affinity
    if isinstance(learner, Pipeline):
        return learner
    if not job.purpose.lists:
        return Pipeline(learner=TrainedLearner.of(rated, _Popular()))
    graph = _interaction_graph(rated)
    sample = sample_of(graph)
    splitter = ByHiddenPairs()
    settings = job.config.pipeline
    with keep_rounding_fixed(settings):
        learner = learner or _choose_learner(graph, sample, job)
        shape = describe_data(sample, splitter, graph.config, learner)
        tunes = job.tunes and graph.active_users > _FEW_USERS
        trainer = PipelineTrainer(
            learner, settings, splitter, shape, sample, graph, _NO_FEES, tunes
        )
        return _without_rows(trainer.train(graph, {})[0])


def _choose_learner(graph: ItemGraph, sample: Ratings, job: FitJob) -> Learner:
    fixed = {"weight": "count"} | job.config.relevance
    if job.config.is_fast or graph.active_users <= _FEW_USERS:
        fixed = {"filter": "step" if job.config.is_fast else "auto"} | fixed
    # A new rater's first few ratings say less of what comes next than a basket does.
    learner = default_learner("interactions")(**{"fading": 1.0} | fixed)
    if not job.tunes or job.config.is_fast:
        return learner
    folds = TuningFolds.hide(sample, 1.0, graph.config.seed)
    folds = folds._replace(known=folds.known.take(np.arange(min(folds.known.size, _TUNING_USERS))))
    return tune(learner, fixed, folds, build_graph(folds.train, graph.config), _NO_FEES)


def refresh_affinity(old: Pipeline, rated: ItemGraph, config: FitConfig) -> Pipeline:
    """With the same settings and re-ranker, and the tables of this graph's rows."""
    data = make_training_data(_interaction_graph(rated), old.shape)
    return _without_rows(refresh_pipeline(old, data, config.pipeline))


def _interaction_graph(rated: ItemGraph) -> ItemGraph:
    rows = rated.rows
    shards = rows.shards.map(_shard_as_interactions, rated.scale)
    interactions = TrainingRows(as_interactions(rows.ratings), shards, rows.is_whole)
    return build_graph(interactions, rated.config, rated.similarity)


def _without_rows(pipeline: Pipeline) -> Pipeline:
    graph = replace(pipeline.learner.graph, source=None)
    return replace(pipeline, learner=replace(pipeline.learner, graph=graph))


def affinity_like(trained: TrainedLearner, ratings: Ratings) -> TrainedLearner:
    """The same learner on other rows."""
    graph = build_graph(as_interactions(ratings), trained.graph.config)
    return TrainedLearner.of(graph, trained.learner)


def as_interactions(ratings: Ratings) -> Ratings:
    matrix = with_values(ratings.matrix, interest(ratings.matrix.data, ratings.scale))
    return replace(ratings, matrix=matrix, meaning=INTERACTIONS)


def _shard_as_interactions(shard: Shard, scale: Scale) -> Shard:
    return Shard(with_values(shard.matrix, interest(shard.matrix.data, scale)), shard.times)
