"""Graphs, and the learners that are prepared on them, in the current format version."""

from dataclasses import asdict

from cfgraph.base.component import Component
from cfgraph.data.feedback import Feedback
from cfgraph.graph.backend import KernelBackend
from cfgraph.graph.building import with_parts
from cfgraph.graph.centring import Centring
from cfgraph.graph.config import GraphConfig, GraphSettings
from cfgraph.graph.dense import DenseBackend
from cfgraph.graph.item_graph import ItemGraph
from cfgraph.graph.lowrank import LowRankBackend
from cfgraph.graph.moments import Moments
from cfgraph.graph.rows import TrainingRows
from cfgraph.graph.similarity import ItemSimilarity
from cfgraph.plugin import GraphBuilder, Learner
from cfgraph.prediction.choice import ChoiceTerm
from cfgraph.prediction.learner import TrainedLearner
from cfgraph.registry import registry
from cfgraph.storage.values import Tree


def _component_tree(component: Component) -> Tree:
    """The keys of the settings are those of `--set`, which never change."""
    return {"name": component.name, "settings": asdict(component.settings)}


def _similarity_tree(similarity: ItemSimilarity | None) -> Tree | None:
    return None if similarity is None else {"kind": similarity.kind, "data": similarity.data}


def _similarity(tree: Tree | None) -> ItemSimilarity | None:
    return None if tree is None else ItemSimilarity(tree["kind"], tree["data"])


def config_tree(config: GraphConfig) -> Tree:
    return {
        "settings": asdict(config.settings),
        "builder": config.builder and _component_tree(config.builder),
        "supplied": _similarity_tree(config.supplied),
        "declared": config.declared,
        "seed": config.seed,
    }


def read_config(tree: Tree) -> GraphConfig:
    builder = tree["builder"]
    return GraphConfig(
        settings=GraphSettings(**tree["settings"]),
        builder=builder and registry.find(GraphBuilder, builder["name"])(**builder["settings"]),
        supplied=_similarity(tree["supplied"]),
        declared=tree["declared"],
        seed=tree["seed"],
    )


def trained_tree(trained: TrainedLearner) -> Tree:
    """An exact kernel is an index of the ratings, and is left out unless it takes long to make."""
    graph, backend = trained.graph, trained.graph.backend
    return {
        "learner": _component_tree(trained.learner),
        "state": dict(trained.state),
        "item_sums": graph.moments.sums,
        "overall_sums": graph.moments.overall,
        "centring": list(graph.moments.centring),
        "active_users": graph.active_users,
        "now": graph.now,
        "popularity": graph.popularity,
        "built_similarity": _similarity_tree(graph.similarity if graph.config.builder else None),
        "backend": graph.backend_name,
        "lowrank": _lowrank_tree(backend) if isinstance(backend, LowRankBackend) else None,
        "pair_sums": backend.sums
        if isinstance(backend, DenseBackend) and backend.is_costly
        else None,
        "neighbours": graph.neighbours,
        "choice": trained.choice
        and {"basis": trained.choice.basis, "by_item": trained.choice.by_item},
    }


def _lowrank_tree(backend: LowRankBackend) -> Tree:
    return {
        "factors": backend.factors,
        "rest": backend.rest,
        "leaves_out": backend.features is not None,
    }


def _backend(tree: Tree, moments: Moments) -> KernelBackend | None:
    if (own := tree["lowrank"]) is not None:
        return LowRankBackend(own["factors"], own["rest"], moments if own["leaves_out"] else None)
    return None if tree["pair_sums"] is None else DenseBackend(tree["pair_sums"])


def read_trained(
    tree: Tree, config: GraphConfig, feedback: Feedback, rows: TrainingRows | None = None
) -> TrainedLearner:
    moments = Moments(
        tree["item_sums"], tree["overall_sums"], feedback.scale, Centring(*tree["centring"])
    )
    graph = ItemGraph(
        config=config,
        feedback=feedback,
        source=rows,
        moments=moments,
        active_users=tree["active_users"],
        now=tree["now"],
        popularity=tree["popularity"],
        similarity=_similarity(tree["built_similarity"]) or config.supplied,
        backend_name=tree["backend"],
        backend=_backend(tree, moments),
        neighbours=tree["neighbours"],
    )
    if rows is not None and graph.moments.sums.shape != (3, len(rows.ratings.items)):
        raise ValueError("the graph does not fit the items")
    learner = registry.find(Learner, tree["learner"]["name"])(**tree["learner"]["settings"])
    choice = tree["choice"] and ChoiceTerm(tree["choice"]["basis"], tree["choice"]["by_item"])
    return TrainedLearner(with_parts(graph, learner.needs), learner, tree["state"], choice)
