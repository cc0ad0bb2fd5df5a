"""The second stage in the current format version. Its trees are arrays, and never a pickle."""

import math

from cfgraph.data.feedback import INTERACTIONS
from cfgraph.graph.config import GraphConfig
from cfgraph.graph.rows import TrainingRows
from cfgraph.ranking.features import Tables
from cfgraph.ranking.second_stage import SecondStage, SignalSources
from cfgraph.ranking.trees import Ensemble, Trees
from cfgraph.storage.graphs import read_trained, trained_tree
from cfgraph.storage.values import Tree

# From the key of each part in a file to the field that holds it.
_TABLES = {
    "steps": "steps",
    "basis": "basis",
    "ranks": "ranks",
    "tilt": "tilt",
    "item_traits": "traits",
    "trending": "trending",
    "peers": "peers",
    "now": "now",
    "prices": "prices",
    "graded": "is_graded",
}
_TREES = {
    "features": "features",
    "thresholds": "thresholds",
    "survivors": "survivors",
    "leaves": "leaves",
    "baseline": "baseline",
}


def stage_tree(stage: SecondStage) -> Tree:
    return {
        "tables": {key: getattr(stage.sources.tables, name) for key, name in _TABLES.items()},
        "learners": list(map(trained_tree, stage.sources.learners)),
        "trees": [  # for new items, then any for the user's own
            {key: getattr(trees, name) for key, name in _TREES.items()}
            for trees in stage.trees.parts
        ],
        "candidates": stage.candidates,
        "ranks_new": stage.ranks_new,
        "ranks_seen": stage.ranks_seen,
        "ranks_short": stage.ranks_short,
        "horizon": None if math.isnan(stage.horizon) else stage.horizon,
    }


def read_stage(tree: Tree, config: GraphConfig, rows: TrainingRows) -> SecondStage:
    tables = Tables(**{name: tree["tables"][key] for key, name in _TABLES.items()})
    parts = (Trees(**{name: each[key] for key, name in _TREES.items()}) for each in tree["trees"])
    size = len(rows.ratings.items)
    own = None if rows.ratings.is_explicit else rows
    learners = tuple(
        read_trained(each, config, rows.ratings.meaning if own else INTERACTIONS, size, own)
        for each in tree["learners"]
    )
    return SecondStage(
        sources=SignalSources(tables, learners),
        trees=Ensemble(*parts),
        candidates=tree["candidates"],
        ranks_new=tree["ranks_new"],
        ranks_seen=tree["ranks_seen"],
        ranks_short=tree["ranks_short"],
        horizon=math.nan if tree["horizon"] is None else tree["horizon"],
    )
