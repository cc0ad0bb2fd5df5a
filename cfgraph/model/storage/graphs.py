"""Graphs, and the learners that are prepared on them, in the current format version."""

from dataclasses import asdict, replace

from scipy.sparse import csr_array

from cfgraph.base.settings import Component
from cfgraph.data.feedback import Feedback
from cfgraph.graph.building import with_parts
from cfgraph.graph.content import Content
from cfgraph.graph.item_graph import GraphConfig, GraphSettings, ItemGraph
from cfgraph.graph.kernel.backend import KernelBackend, LeftOut, Weights
from cfgraph.graph.kernel.exact import DenseBackend
from cfgraph.graph.kernel.kernel import Kernel
from cfgraph.graph.kernel.lowrank import LowRankBackend
from cfgraph.graph.kernel.similarity import ItemSimilarity
from cfgraph.graph.moments import Centring, Moments
from cfgraph.graph.rows import TrainingRows
from cfgraph.learners.predict.trained import ChoiceTerm, TrainedLearner
from cfgraph.learners.registry import registry
from cfgraph.model.storage.checks import check_pair_sums, check_sums, check_trained
from cfgraph.model.storage.values import Tree
from cfgraph.plugin import GraphBuilder, Learner


class _FactorsOfVersion1(LowRankBackend):
    """They were used with the user's own part in them. That lasts until the model is updated."""

    def kernel(self, moments: Moments, user: LeftOut | None, weights: Weights) -> Kernel:
        return super().kernel(moments, None, weights)


def _component_tree(component: Component) -> Tree:
    """The keys of the settings are those of `--set`, which never change."""
    return {"name": component.name, "settings": asdict(component.settings)}


def _similarity_tree(similarity: ItemSimilarity | None) -> Tree | None:
    return None if similarity is None else {"kind": similarity.kind, "data": similarity.data}


def _read_similarity(tree: Tree | None) -> ItemSimilarity | None:
    return None if tree is None else ItemSimilarity(tree["kind"], tree["data"])


def config_tree(config: GraphConfig) -> Tree:
    content = config.content
    return {
        "settings": asdict(config.settings),
        "builder": config.builder and _component_tree(config.builder),
        "supplied": _similarity_tree(config.supplied),
        "declared": config.declared,
        "seed": config.seed,
        "may_hold_users": config.may_hold_users,
        "content": content
        and {
            "listed": content.listed,
            "vectors": content.vectors,
            "prices": content.prices,
            "links": content.links,
        },
    }


def read_config(tree: Tree) -> GraphConfig:
    builder = tree["builder"]
    content = tree["content"]
    return GraphConfig(
        settings=GraphSettings(**tree["settings"]),
        builder=builder and registry.find(GraphBuilder, builder["name"])(**builder["settings"]),
        supplied=_read_similarity(tree["supplied"]),
        declared=tree["declared"],
        seed=tree["seed"],
        may_hold_users=tree["may_hold_users"],
        content=content
        and Content(content["listed"], content["vectors"], content["prices"], content["links"]),
    )


def trained_tree(trained: TrainedLearner) -> Tree:
    """An exact kernel is an index of the ratings, and is left out unless it takes long to make."""
    graph = trained.graph
    backend = trained.graph.backend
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
        "pair_sums": backend.to_triangle()
        if isinstance(backend, DenseBackend)
        and (backend.is_costly or not graph.config.may_hold_users)
        else None,
        "neighbours": graph.neighbours,
        "choice": trained.choice
        and {"basis": trained.choice.basis, "by_item": trained.choice.by_item},
    }


def _lowrank_tree(backend: LowRankBackend) -> Tree:
    return {
        "factors": backend.factors,
        "rest": backend.rest,
        "leaves_out": not isinstance(backend, _FactorsOfVersion1),
    }


def _read_backend(tree: Tree, moments: Moments, rows: TrainingRows | None) -> KernelBackend | None:
    own = tree["lowrank"]
    if own is not None:
        kind = LowRankBackend if own["leaves_out"] else _FactorsOfVersion1
        return kind(own["factors"], own["rest"], moments)
    if tree["pair_sums"] is None:
        return None
    size = len(moments.support)
    check_pair_sums(tree["pair_sums"], size)
    matrix = csr_array((0, size)) if rows is None else rows.matrix
    return DenseBackend(matrix, moments.centring, tree["pair_sums"])


def read_trained(
    tree: Tree, config: GraphConfig, feedback: Feedback, size: int, rows: TrainingRows | None = None
) -> TrainedLearner:
    check_sums(tree["item_sums"], tree["overall_sums"], size)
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
        similarity=_read_similarity(tree["built_similarity"]) or config.supplied,
        backend_name=tree["backend"],
        backend=_read_backend(tree, moments, rows),
        neighbours=tree["neighbours"],
    )
    learner = registry.find(Learner, tree["learner"]["name"])(**tree["learner"]["settings"])
    choice = tree["choice"] and ChoiceTerm(tree["choice"]["basis"], tree["choice"]["by_item"])
    trained = TrainedLearner(graph, learner, tree["state"], choice)
    check_trained(trained, size)
    return replace(trained, graph=with_parts(graph, learner.needs))
