"""Reading format version 1: each of its keys, and the constants that it took for granted."""

from dataclasses import replace

import numpy as np

from cfgraph.graph.popularity import popularity
from cfgraph.graph.shards import LocalShardSet
from cfgraph.model import Explicit, Model
from cfgraph.storage import version2
from cfgraph.storage.values import Tree
from cfgraph.uncertainty.leave_out import LeaveUserOut
from cfgraph.uncertainty.references import References
from cfgraph.uncertainty.rules import CUT, OWN

# Settings that came later, at the values that leave these models' answers as they were.
_LATER_SETTINGS = {
    "ltr": {"variance_prior": 8.0, "choice": 0.0, "minute": 0.0, "hour": 0.0, "month": 0.0},
    "diffusion": {"local_ridge": 0.0, "projection": 0.0, "signals": ""},
}
_CALIBRATION_RULES = {
    "dated": False,
    "horizons": (10,) * 11,
    "bands": (0, 1, 2, 3, 5, 10, 20, 26, 35, 50, 150),
    "long": 0,
    "enough": 200,
    "error_shape": [1.3, 0.75, 10.0, 5.0, 0.3, 4.0],
    "typical_items": 12,
    "lean": 0.25,
}
_RISK_THRESHOLDS = (-2.0, -1.0, -0.5, -0.25, 0.0, 0.25, 0.5, 0.75, 1.0, 1.3, 1.7)
_BASKETS = (1, 3, 10)


def model_of(tree: Tree) -> Model:
    model = version2.model_of(_upgraded(tree))
    if not isinstance(learned := model.learned, Explicit):
        return model
    # This version did not keep the predictors of the sequential bound.
    served, untuned = learned.trained, learned.references.untuned
    references = References.of(served, untuned, LeaveUserOut(served))
    return replace(model, learned=replace(learned, references=references))


def _upgraded(tree: Tree) -> Tree:
    ratings, plan = tree["ratings"], tree["plan"]
    in_graph, calibration, hits = tree["graph_ratings"], tree["calibration"], tree["hits"]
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
        "trained": _trained(tree["fitted"], rows),
        "affinity": tree["ranker"] and _trained(tree["ranker"], rows),
        "calibration": calibration and _calibration(calibration),
        "hits": hits and _hits(hits),
        "choices": tree["choices"],
        "folds": [],
        "second_stage": None,
        "track": {"entries": [], "corrections": [1.0] * 4, "wealth": {}, "batches": 0},
        "similar_items": None,
        "applied": tree["applied"],
    }


def _picked(tree: Tree, *keys: str) -> Tree:
    return {key: tree[key] for key in keys}


def _trained(tree: Tree, rows: Tree) -> Tree:
    learner, parts, (item_sums, overall_sums) = tree["learner"], tree["parts"], tree["moments"]
    popular, lowrank = parts["popularity"], tree["lowrank"]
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


def _calibration(tree: Tree) -> Tree:
    return {
        "source": tree["source"],
        "legacy_thresholds": _RISK_THRESHOLDS,
        "rules": _CALIBRATION_RULES,
        "errors": {
            "users": tree["user"],
            "lengths": tree["length"],
            "kinds": np.where(tree["whole"], OWN, CUT).astype(np.int8),
            "drawn": tree["whole"],
            "typical_scales": tree["typical"],
            "episodes": tree["episode"],
            "predictions": tree["prediction"],
            "ratings": tree["rating"],
            "error_scales": tree["spread"],
        },
        "lists": None,
    }


def _hits(tree: Tree) -> Tree:
    hits = tree["hits"][None]
    return {
        **_picked(tree, "source", "hidden"),
        "basket_lengths": _BASKETS,
        "days": None,
        "slump": 0.0,
        "worst_period": 1.0,
        "legacy": True,
        "has_items": True,
        "sales": None,
        "users": tree["user"],
        "baskets": tree["basket"],
        "windows": np.zeros_like(tree["user"]),
        "listed_items": np.full(hits.shape, -1, np.int32),
        "listed_hits": hits,
        "listed_chances": np.full(hits.shape, np.nan, np.float16),
        "relevant_counts": tree["relevant"][None],
    }
