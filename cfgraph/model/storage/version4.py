"""A model as a tree of plain values, and back: the parts that `values.py` cannot read alone.

A re-ranker's trees are arrays, and never a pickle. Features are stored by name, and tables as each
group gives them.
"""

from dataclasses import replace

from scipy.sparse import csr_array

from cfgraph.bounds.calibrated.calibration import Calibration, TabulatedCalibration
from cfgraph.bounds.proved.references import References
from cfgraph.data.feedback import INTERACTIONS, Feedback
from cfgraph.data.ratings import Ratings
from cfgraph.graph.building import with_parts
from cfgraph.graph.item_graph import GraphRecipe, ItemGraph
from cfgraph.graph.kernel.backend import KernelBackend, LeftOut, Weights
from cfgraph.graph.kernel.exact import DenseBackend
from cfgraph.graph.kernel.kernel import Kernel
from cfgraph.graph.kernel.lowrank import LowRankBackend
from cfgraph.graph.moments import Moments
from cfgraph.graph.rows import TrainingRows
from cfgraph.learners.predict.trained import TrainedLearner
from cfgraph.learners.registry import registry
from cfgraph.model.model import Explicit, FitConfig, Implicit, Model
from cfgraph.model.storage import checks
from cfgraph.model.storage.values import Tree, decode, encode
from cfgraph.plugin import Features
from cfgraph.ranking.features import built_in_groups
from cfgraph.ranking.features.group import FeatureGroup, PreparedGroup
from cfgraph.ranking.pipeline import Pipeline
from cfgraph.ranking.plugged_features import PREFIX, PluggedFeatures


class _FactorsOfVersion1(LowRankBackend):
    """They were used with the user's own part in them. That lasts until the model is updated."""

    def kernel(self, moments: Moments, user: LeftOut | None, weights: Weights) -> Kernel:
        return super().kernel(moments, None, weights)


def tree_of(model: Model) -> Tree:
    ratings = model.ratings
    in_graph = model.graph.rows.ratings
    learned = model.learned
    pipeline = encode(
        learned.pipeline,
        learner=_trained_tree(learned.pipeline.learner),
        further=list(map(_trained_tree, learned.pipeline.further)),
        groups=[[group.name, dict(tables)] for group, tables in learned.pipeline.groups],
    )
    tree = encode(ratings) | encode(model)
    is_whole = len(in_graph) == len(ratings)
    tree["in_graph"] = None if is_whole else [in_graph.matrix, in_graph.times]
    if model.is_exported:
        tree["training"] = None
    if isinstance(learned, Implicit):
        return tree | encode(learned, pipeline=pipeline)
    calibration = learned.calibration and {"table": None} | encode(learned.calibration)
    trained = _trained_tree(learned.trained)
    return tree | encode(learned, trained=trained, pipeline=pipeline, calibration=calibration)


def _trained_tree(trained: TrainedLearner) -> Tree:
    """An exact kernel is an index of the ratings, and is left out unless it takes long to make."""
    graph = trained.graph
    backend = graph.backend
    if graph.config.builder is None:  # a supplied graph is saved with the configuration
        graph = replace(graph, similarity=None)
    tree = encode(trained, graph=encode(graph)) | {"lowrank": None, "pair_sums": None}
    if isinstance(backend, LowRankBackend):
        leaves_out = not isinstance(backend, _FactorsOfVersion1)
        tree["lowrank"] = {
            "factors": backend.factors,
            "rest": backend.rest,
            "leaves_out": leaves_out,
        }
    if isinstance(backend, DenseBackend) and (backend.is_costly or not graph.config.may_hold_users):
        tree["pair_sums"] = backend.to_triangle()
    return tree


def model_of(tree: Tree) -> Model:
    ratings = decode(Ratings, tree)
    checks.check_ratings(ratings)
    size = len(ratings.items)
    graph = decode(GraphRecipe, tree["graph"])
    checks.check_config(graph, size)
    rows = TrainingRows.of(_read_rows_in_graph(tree, ratings))
    learned: Explicit | Implicit
    if ratings.is_explicit:
        trained = _read_trained(tree["trained"], graph, ratings.meaning, size, rows)
        pipeline = _read_pipeline(tree["pipeline"], graph, INTERACTIONS, size, None)
        config = decode(FitConfig, tree, kind=type(trained.learner), graph=graph)
        record = tree["calibration"]
        if record is not None:
            kind = Calibration if record["table"] is None else TabulatedCalibration
            record = decode(kind, record, scale=ratings.scale)
        untuned = config.untuned if tree["choices"] > 1 else trained.learner
        learned = Explicit(trained, pipeline, record, References(untuned), tree["choices"])
    else:
        pipeline = _read_pipeline(tree["pipeline"], graph, ratings.meaning, size, rows)
        config = decode(FitConfig, tree, kind=type(pipeline.learner.learner), graph=graph)
        learned = decode(Implicit, tree, pipeline=pipeline)
    bare = Model.of(ratings, config, learned)
    tree = tree | {"training": tree["training"] or encode(bare.training)}
    model = decode(
        Model, tree, catalogue=bare.catalogue, users=bare.users, config=config, learned=learned
    )
    checks.check_model(model)
    return model


def _read_rows_in_graph(tree: Tree, ratings: Ratings) -> Ratings:
    if tree["in_graph"] is None:
        return ratings
    matrix, times = tree["in_graph"]
    in_graph = replace(ratings, matrix=matrix, times=times, events=None)
    checks.check_ratings(in_graph)
    if times is None or not len(times):
        return in_graph
    return in_graph.guests_before(int(times.max()) + 1)


def _read_pipeline(
    tree: Tree, config: GraphRecipe, feedback: Feedback, size: int, rows: TrainingRows | None
) -> Pipeline:
    trees = [tree["learner"], *tree["further"]]
    learner, *further = (_read_trained(each, config, feedback, size, rows) for each in trees)
    groups = tuple(PreparedGroup(_find_group(name, learner), own) for name, own in tree["groups"])
    return decode(Pipeline, tree, learner=learner, further=tuple(further), groups=groups)


def _find_group(name: str, learner: TrainedLearner) -> FeatureGroup:
    if name.startswith(PREFIX):
        return PluggedFeatures(registry.find(Features, name.removeprefix(PREFIX))(), learner)
    return built_in_groups()[name]


def _read_trained(
    tree: Tree, config: GraphRecipe, feedback: Feedback, size: int, rows: TrainingRows | None
) -> TrainedLearner:
    checks.check_sums(tree["item_sums"], tree["overall_sums"], tree["pair_sums"], size)
    moments = decode(Moments, tree, scale=feedback.scale)
    backend: KernelBackend | None = None
    if tree["lowrank"] is not None:
        kind = LowRankBackend if tree["lowrank"]["leaves_out"] else _FactorsOfVersion1
        backend = kind(tree["lowrank"]["factors"], tree["lowrank"]["rest"], moments)
    elif tree["pair_sums"] is not None:
        matrix = csr_array((0, size)) if rows is None else rows.matrix
        backend = DenseBackend(matrix, moments.centring, tree["pair_sums"])
    graph = decode(ItemGraph, tree, config=config, feedback=feedback, source=rows, moments=moments)
    graph = replace(graph, similarity=graph.similarity or config.supplied, backend=backend)
    trained = decode(TrainedLearner, tree, graph=graph)
    checks.check_trained(trained, size)
    return replace(trained, graph=with_parts(graph, trained.learner.needs))
