"""The second stage in the current format version. Its trees are arrays, and never a pickle."""

import math

import numpy as np

from cfgraph.data.feedback import INTERACTIONS
from cfgraph.graph.config import GraphConfig
from cfgraph.graph.rows import TrainingRows
from cfgraph.ranking.features import Tables
from cfgraph.ranking.second_stage import SecondStage, SignalSources
from cfgraph.ranking.trees import LEAVES, Trees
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
        "trees": {key: getattr(stage.trees, name) for key, name in _TREES.items()},
        "candidates": stage.candidates,
        "ranks_new": stage.ranks_new,
        "ranks_seen": stage.ranks_seen,
        "ranks_short": stage.ranks_short,
        "horizon": None if math.isnan(stage.horizon) else stage.horizon,
    }


def read_stage(tree: Tree, config: GraphConfig, rows: TrainingRows) -> SecondStage:
    tables = Tables(**{name: tree["tables"][key] for key, name in _TABLES.items()})
    trees = Trees(**{name: tree["trees"][key] for key, name in _TREES.items()})
    if not (_fits(tables, len(rows.ratings.items)) and _are_sound(trees)):
        raise ValueError("the second stage does not fit the items")
    own = None if rows.ratings.is_explicit else rows
    learners = tuple(read_trained(each, config, INTERACTIONS, own) for each in tree["learners"])
    return SecondStage(
        sources=SignalSources(tables, learners),
        trees=trees,
        candidates=tree["candidates"],
        ranks_new=tree["ranks_new"],
        ranks_seen=tree["ranks_seen"],
        ranks_short=tree["ranks_short"],
        horizon=math.nan if tree["horizon"] is None else tree["horizon"],
    )


def _fits(tables: Tables, size: int) -> bool:
    """The compiled loops trust these shapes."""
    peers = [each.shape for each in tables.peers]
    return (
        all(step.shape == (size, size) for step in tables.steps)
        and tables.basis.shape == (size, tables.ranks[-1])
        and bool((np.diff(tables.ranks, prepend=0) > 0).all())
        and tables.tilt.shape == tables.traits.shape[1:] == (size,)
        and bool(((tables.trending >= 0) & (tables.trending < size)).all())
        and (not peers or peers == [(size, peers[0][1]), (peers[0][1], size)])
    )


def _are_sound(trees: Trees) -> bool:
    same = trees.features.shape == trees.thresholds.shape == trees.survivors.shape
    return same and trees.features.ndim == 2 and trees.leaves.shape == (len(trees.features), LEAVES)
