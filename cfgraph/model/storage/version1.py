"""Reading format version 1: each of its keys, and the constants that it took for granted."""

import numpy as np

from cfgraph.graph.building import popularity
from cfgraph.graph.rows import LocalShardSet
from cfgraph.model.model import Model
from cfgraph.model.storage import version2
from cfgraph.model.storage.relearning import relearned
from cfgraph.model.storage.values import Tree

# Settings that came later, at the values that leave these models' answers as they were.
_LATER_SETTINGS = {
    "ltr": {"variance_prior": 8.0, "choice": 0.0, "minute": 0.0, "hour": 0.0, "month": 0.0},
    "diffusion": {"local_ridge": 0.0, "projection": 0.0, "signals": ""},
}


def model_of(tree: Tree) -> Model:
    model = version2.carried_over(_upgrade(tree))
    # Its calibration hid ratings at random and replayed no list, which made it too hopeful.
    return relearned(model, calibrates=True)


def _upgrade(tree: Tree) -> Tree:
    ratings = tree["ratings"]
    plan = tree["plan"]
    in_graph = tree["graph_ratings"]
    rows = in_graph or ratings
    return {
        "catalogue": {"ids": ratings["items"], "titles": ratings["titles"], "table": None},
        "feedback": {
            "kind": ratings["feedback"],
            "graded": False,
            "goal": 1.0,
            **_picked(ratings, "scale", "stars"),
        },
        "users": {
            "ids": ratings["users"],
            "guests": None,
            "returns": None,
            **_picked(ratings, "matrix", "times", "events", "reading"),
        },
        "in_graph": in_graph and [in_graph["matrix"], in_graph["times"]],
        "fit": {
            "horizon": None,
            "fixed_for_affinity": plan["relevance"],
            **_picked(plan, "fixed", "select", "calibrate", "refit"),
        },
        "graph": _picked(tree["blueprint"], "settings", "builder", "supplied", "declared", "seed")
        | {"content": None, "may_hold_users": True},
        "trained": _upgrade_learner(tree["fitted"], rows),
        "affinity": tree["ranker"] and _upgrade_learner(tree["ranker"], rows),
        "calibration": None,
        "hits": None,
        "choices": tree["choices"],
        "second_stage": None,
        "track": {"entries": [], "corrections": [1.0] * 4, "wealth": {}, "batches": 0},
        "similar_items": None,
        "applied": tree["applied"],
    }


def _picked(tree: Tree, *keys: str) -> Tree:
    return {key: tree[key] for key in keys}


def _upgrade_learner(tree: Tree, rows: Tree) -> Tree:
    learner = tree["learner"]
    parts = tree["parts"]
    item_sums, overall_sums = tree["moments"]
    popular = parts["popularity"]
    lowrank = tree["lowrank"]
    if popular is None:  # a learner of ratings never read it
        popular = popularity(LocalShardSet([]), item_sums[0], None)
    settings = _LATER_SETTINGS.get(learner["name"], {}) | learner["settings"]
    return {
        "learner": {"name": learner["name"], "settings": settings},
        "state": tree["state"],
        "item_sums": item_sums,
        "overall_sums": overall_sums,
        "centring": [0.0, 0.0, 5.0, None],
        "pair_sums": None,
        "choice": None,
        "active_users": int(np.count_nonzero(np.diff(rows["matrix"].indptr))),
        "now": parts["now"],
        "popularity": popular,
        "built_similarity": tree["geometry"],
        "backend": parts["form_name"],
        "lowrank": lowrank and {"factors": lowrank[0], "rest": lowrank[1], "leaves_out": False},
        "neighbours": parts["neighbours"],
    }
