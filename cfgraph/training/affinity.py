"""Learning the affinity of ratings: the default learner of interactions, on who rated what."""

from dataclasses import replace

from cfgraph.base.arrays import Floats, with_values
from cfgraph.data.feedback import INTERACTIONS
from cfgraph.data.ratings import Ratings
from cfgraph.data.scale import Scale
from cfgraph.graph.building import build_graph
from cfgraph.graph.item_graph import ItemGraph
from cfgraph.graph.rows import TrainingRows
from cfgraph.graph.shards import Shard
from cfgraph.plugin import Learner, State, Task
from cfgraph.prediction.learner import TrainedLearner
from cfgraph.ranking.relevance import interest
from cfgraph.registry import default_learner
from cfgraph.training.job import Affinity, FitJob
from cfgraph.training.second_stage import StageTrainer, same_rounding
from cfgraph.training.validation import Validation
from cfgraph.training.windows import Rehearsal
from cfgraph.uncertainty.leave_out import sample_of

_FEW_USERS = 768  # the ridge filter is exact for them, and no other is worth trying


class _Popular(Learner):
    """Costs nothing to train, for a model that will not be asked for lists."""

    name = "popular"
    needs = frozenset(["prior"])

    def complete(self, task: Task, state: State) -> Floats:
        return task.graph.support[task.targets]


def learn_affinity(rated: ItemGraph, job: FitJob) -> Affinity:
    learner = job.chosen.affinity
    if isinstance(learner, Affinity):
        return learner
    if not job.purpose.lists:
        return Affinity(TrainedLearner.of(rated, _Popular()))
    rows = rated.rows
    shards = rows.shards.map(_shard_as_interactions, rated.scale)
    interactions = TrainingRows(as_interactions(rows.ratings), shards, rows.is_whole)
    graph = build_graph(interactions, rated.config, rated.similarity)
    if learner is None:
        fixed = {"weight": "count"} | job.config.relevance
        if job.config.is_fast or graph.active_users <= _FEW_USERS:
            fixed = {"filter": "step" if job.config.is_fast else "auto"} | fixed
        # A new rater's first few ratings say less of what comes next than a basket does.
        learner = default_learner("interactions")(**{"fading": 1.0} | fixed)
        if job.tunes and not job.config.is_fast:
            with same_rounding(learner):
                learner = Validation.of(sample_of(graph), graph.config, 1.0).tuned(learner, fixed)
    with same_rounding(learner):
        return _trained(graph, learner, job.tunes)


def _trained(graph: ItemGraph, learner: Learner, tunes: bool) -> Affinity:
    sample, stage = sample_of(graph), None
    trainer = StageTrainer.of(learner, graph.config, sample, Rehearsal(), tunes)
    if trainer.shape is not None:
        windows = trainer.rehearsal.windows(sample, graph.config.seed)
        stage = trainer.stage(
            graph, trainer.rehearse((w, build_graph(w.train, graph.config)) for w in windows)[1]
        )
    trained = TrainedLearner.of(graph, learner)
    return Affinity(replace(trained, graph=replace(trained.graph, source=None)), stage)


def affinity_like(trained: TrainedLearner, ratings: Ratings) -> TrainedLearner:
    """The same learner on other rows."""
    graph = build_graph(as_interactions(ratings), trained.graph.config)
    return TrainedLearner.of(graph, trained.learner)


def as_interactions(ratings: Ratings) -> Ratings:
    matrix = with_values(ratings.matrix, interest(ratings.matrix.data, ratings.scale))
    return replace(
        ratings, matrix=matrix, feedback=INTERACTIONS.kind, scale=INTERACTIONS.scale, stars=None
    )


def _shard_as_interactions(shard: Shard, scale: Scale) -> Shard:
    return Shard(with_values(shard.matrix, interest(shard.matrix.data, scale)), shard.times)
