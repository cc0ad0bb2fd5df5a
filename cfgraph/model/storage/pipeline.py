"""A pipeline in the current format version. Its trees are arrays, and never a pickle.

Features are stored by name, and tables as each group gives them.
"""

from cfgraph.data.feedback import Feedback
from cfgraph.graph.item_graph import GraphConfig
from cfgraph.graph.rows import TrainingRows
from cfgraph.learners.predict.trained import TrainedLearner
from cfgraph.learners.registry import registry
from cfgraph.model.storage.graphs import read_trained, trained_tree
from cfgraph.model.storage.values import Tree
from cfgraph.plugin import Features
from cfgraph.ranking.features import built_in_groups
from cfgraph.ranking.features.group import FeatureGroup
from cfgraph.ranking.pipeline import Pipeline, PreparedGroup, ScorecardLine
from cfgraph.ranking.plugged_features import PREFIX, PluggedFeatures
from cfgraph.ranking.reranker.blend import Layout
from cfgraph.ranking.reranker.reranker import Reranker, Weigher
from cfgraph.ranking.reranker.trees import Trees
from cfgraph.ranking.tasks import DataShape


def pipeline_tree(pipeline: Pipeline) -> Tree:
    return {
        "learner": trained_tree(pipeline.learner),
        "further": [trained_tree(each) for each in pipeline.further],
        "groups": [[group.name, dict(tables)] for group, tables in pipeline.groups],
        "rerankers": {name: _reranker_tree(each) for name, each in pipeline.rerankers.items()},
        "task": pipeline.task,
        "visit_task": pipeline.visit_task,
        "depth": pipeline.depth,
        "shape": pipeline.shape._asdict(),
        "scorecard": [line._asdict() for line in pipeline.scorecard],
    }


def _reranker_tree(reranker: Reranker) -> Tree:
    return {
        "layout": reranker.layout._asdict(),
        "importance": reranker.importance,
        "weighers": [  # for new items, and then any for the user's own
            each._asdict() | {"trees": each.trees and each.trees._asdict()}
            for each in reranker.weighers
        ],
        "comes": reranker.comes,
        "has_chances": reranker.has_chances,
        "levels": reranker.levels,
    }


def read_pipeline(
    tree: Tree, config: GraphConfig, feedback: Feedback, size: int, rows: TrainingRows | None
) -> Pipeline:
    learner = read_trained(tree["learner"], config, feedback, size, rows)
    return Pipeline(
        learner=learner,
        further=tuple(read_trained(each, config, feedback, size, rows) for each in tree["further"]),
        groups=tuple(PreparedGroup(_group(name, learner), own) for name, own in tree["groups"]),
        rerankers={name: _reranker(each) for name, each in tree["rerankers"].items()},
        task=tree["task"],
        visit_task=tree["visit_task"],
        depth=tree["depth"],
        shape=DataShape(**tree["shape"]),
        scorecard=tuple(ScorecardLine(**line) for line in tree["scorecard"]),
    )


def _group(name: str, learner: TrainedLearner) -> FeatureGroup:
    if name.startswith(PREFIX):
        return PluggedFeatures(registry.find(Features, name.removeprefix(PREFIX))(), learner)
    return built_in_groups()[name]


def _reranker(tree: Tree) -> Reranker:
    for_new, *for_own = (
        Weigher(each["weights"], each["calibration"], each["trees"] and Trees(**each["trees"]))
        for each in tree["weighers"]
    )
    return Reranker(
        layout=Layout(**tree["layout"] | {"names": tuple(tree["layout"]["names"])}),
        importance=tuple(tree["importance"]),
        for_new=for_new,
        for_own=for_own[0] if for_own else None,
        comes=tree["comes"],
        has_chances=tree["has_chances"],
        levels=tuple(tree["levels"]),
    )
