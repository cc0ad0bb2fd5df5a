"""A pipeline in the current format version. Its trees are arrays, and never a pickle.

Features are stored by name, and tables as each group gives them.
"""

from cfgraph.data.feedback import Feedback
from cfgraph.graph.config import GraphConfig
from cfgraph.graph.rows import TrainingRows
from cfgraph.learners.predict.trained import TrainedLearner
from cfgraph.learners.registry import registry
from cfgraph.model.storage.graphs import read_trained, trained_tree
from cfgraph.model.storage.values import Tree
from cfgraph.plugin import Features
from cfgraph.ranking.features import built_in_groups
from cfgraph.ranking.features.group import FeatureGroup
from cfgraph.ranking.pipeline import Pipeline, PreparedGroup
from cfgraph.ranking.plugged_features import PREFIX, PluggedFeatures
from cfgraph.ranking.reranker.reranker import Reranker, Score
from cfgraph.ranking.reranker.trees import Ensemble, Trees

_TREES = ("features", "thresholds", "survivors", "leaves", "baseline")
_SCORE = ("with_own", "lists", "ours", "rule", "of_rule", "served")


def pipeline_tree(pipeline: Pipeline) -> Tree:
    return {
        "learner": trained_tree(pipeline.learner),
        "further": [trained_tree(each) for each in pipeline.further],
        "groups": [[group.name, dict(tables)] for group, tables in pipeline.groups],
        "rerankers": {name: _reranker_tree(each) for name, each in pipeline.rerankers.items()},
        "question": pipeline.question,
        "visit_question": pipeline.visit_question,
        "depth": pipeline.depth,
        "reads_time": pipeline.reads_time,
    }


def _reranker_tree(reranker: Reranker) -> Tree:
    parts = [] if reranker.trees is None else reranker.trees.parts
    return {
        "features": reranker.names,
        "importance": reranker.importance,
        # For new items, then any for the user's own
        "trees": [{key: getattr(trees, key) for key in _TREES} for trees in parts],
        "has_chances": reranker.has_chances,
        "levels": reranker.levels,
        "scorecard": [{key: getattr(line, key) for key in _SCORE} for line in reranker.scorecard],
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
        question=tree["question"],
        visit_question=tree["visit_question"],
        depth=tree["depth"],
        reads_time=tree["reads_time"],
    )


def _group(name: str, learner: TrainedLearner) -> FeatureGroup:
    if name.startswith(PREFIX):
        return PluggedFeatures(registry.find(Features, name.removeprefix(PREFIX))(), learner)
    return built_in_groups()[name]


def _reranker(tree: Tree) -> Reranker:
    parts = [Trees(**{key: each[key] for key in _TREES}) for each in tree["trees"]]
    return Reranker(
        names=tuple(tree["features"]),
        importance=tuple(tree["importance"]),
        trees=Ensemble(*parts) if parts else None,
        has_chances=tree["has_chances"],
        levels=tuple(tree["levels"]),
        scorecard=tuple(Score(**{key: line[key] for key in _SCORE}) for line in tree["scorecard"]),
    )
