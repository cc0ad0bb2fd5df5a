"""A model as a tree of plain values, and back. Changing a key here changes the format."""

from dataclasses import asdict, replace
from typing import Any

import numpy as np
import pyarrow as pa

from cfgraph.base.component import Component
from cfgraph.graph.geometry import Geometry
from cfgraph.graph.item_graph import Blueprint, GraphSettings, ItemGraph
from cfgraph.graph.lowrank import LowRankForm
from cfgraph.graph.moments import Moments
from cfgraph.guarantees.calibration import Calibration
from cfgraph.guarantees.hit_record import HitRecord
from cfgraph.plugin import GraphBuilder, Learner
from cfgraph.ratings.data import Ratings
from cfgraph.ratings.feedback import NOMINAL
from cfgraph.ratings.gathering import Rows
from cfgraph.ratings.ids import Vocabulary
from cfgraph.ratings.scale import Scale
from cfgraph.registry import registry
from cfgraph.serving.fitted import Fitted
from cfgraph.training.model import Model
from cfgraph.training.plan import Plan

Tree = dict[str, Any]


def tree_of(model: Model) -> Tree:
    ratings, plan, hits, calibration = model.ratings, model.plan, model.hits, model.calibration
    held = model.graph.ratings
    return {
        "ratings": _ratings_tree(ratings),
        "graph_ratings": None if held is ratings else {"matrix": held.matrix, "times": held.times},
        "plan": {
            key: getattr(plan, key)
            for key in ("fixed", "relevance", "select", "calibrate", "refit")
        },
        "blueprint": _blueprint_tree(plan.blueprint),
        "fitted": _fitted_tree(model.fitted),
        "ranker": _fitted_tree(model.ranker) if ratings.is_rated else None,
        "choices": model.choices,
        "calibration": calibration and {"source": calibration.source, **calibration.arrays()},
        "hits": hits and {"source": hits.source, "hidden": hits.hidden, **hits.arrays()},
        "applied": model.applied,
    }


def model_of(tree: Tree) -> Model:
    ratings, blueprint = _ratings(tree["ratings"]), _blueprint(tree["blueprint"])
    held = ratings
    if tree["graph_ratings"] is not None:
        held = replace(ratings, events=None, **tree["graph_ratings"])
    fitted = ranker = _fitted(tree["fitted"], ItemGraph(held, blueprint))
    if ratings.is_rated:
        # Serving reads only the ranker's state and saved parts, so the ties are not made again.
        ties = replace(held, feedback="interactions", scale=NOMINAL)
        ranker = _fitted(tree["ranker"], ItemGraph(ties, blueprint))
    model = Model(
        ratings=ratings,
        plan=Plan(kind=type(fitted.learner), blueprint=blueprint, **tree["plan"]),
        fitted=fitted,
        choices=tree["choices"],
        calibration=tree["calibration"] and Calibration(scale=ratings.scale, **tree["calibration"]),
        applied=tree["applied"],
    )
    return model.restore(ranker=ranker, hits=tree["hits"] and HitRecord(**tree["hits"]))


def _texts_tree(texts: Any) -> Tree:
    array = pa.array(texts, pa.large_string())
    _, ends, data = array.buffers()
    ends = np.frombuffer(ends, np.int64, len(array) + 1)
    return {"offsets": ends, "utf8": np.frombuffer(data or b"", np.uint8, ends[-1])}


def _texts(tree: Tree) -> Any:
    buffers = [None, pa.py_buffer(tree["offsets"]), pa.py_buffer(tree["utf8"])]
    array = pa.Array.from_buffers(pa.large_string(), len(tree["offsets"]) - 1, buffers)
    array.validate(full=True)
    return array.to_numpy(zero_copy_only=False)


def _ratings_tree(ratings: Ratings) -> Tree:
    return {
        "users": [_texts_tree(ratings.users.texts), ratings.users.kind],
        "items": [_texts_tree(ratings.items.texts), ratings.items.kind],
        "titles": [_texts_tree(list(part)) for part in (ratings.titles, ratings.titles.values())],
        "scale": asdict(ratings.scale),
        "stars": ratings.stars and asdict(ratings.stars),
        "events": ratings.events and list(ratings.events),
    } | {key: getattr(ratings, key) for key in ("matrix", "feedback", "times", "reading")}


def _ratings(tree: Tree) -> Ratings:
    parts: Tree = {
        role: Vocabulary(_texts(tree[role][0]), tree[role][1]) for role in ("users", "items")
    }
    if tree["matrix"].shape != tuple(map(len, parts.values())):
        raise ValueError("the ratings do not fit their ids")
    others: Tree = {
        "titles": dict(zip(*map(_texts, tree["titles"]), strict=True)),
        "scale": Scale(**tree["scale"]),
        "stars": tree["stars"] and Scale(**tree["stars"]),
        "events": tree["events"] and Rows(*tree["events"]),
    }
    return Ratings(**tree | parts | others)


def _component_tree(component: Component | None) -> Any:
    return component and {"name": component.name, "settings": asdict(component.settings)}


def _geometry_tree(geometry: Geometry | None) -> Any:
    return geometry and {"kind": geometry.kind, "data": geometry.data}


def _blueprint_tree(blueprint: Blueprint) -> Tree:
    return {
        "settings": asdict(blueprint.settings),
        "builder": _component_tree(blueprint.builder),
        "supplied": _geometry_tree(blueprint.supplied),
        "declared": blueprint.declared,
        "seed": blueprint.seed,
    }


def _blueprint(tree: Tree) -> Blueprint:
    builder = tree["builder"]
    parts: Tree = {
        "settings": GraphSettings(**tree["settings"]),
        "builder": builder and registry.find(GraphBuilder, builder["name"])(**builder["settings"]),
        "supplied": tree["supplied"] and Geometry(**tree["supplied"]),
    }
    return Blueprint(**tree | parts)


def _fitted_tree(fitted: Fitted) -> Tree:
    """The exact forms of the kernel are left out: the ratings give them back."""
    graph = fitted.graph
    form = graph.built("form")
    built_geometry = graph.built("geometry") if graph.blueprint.builder else None
    return {
        "learner": _component_tree(fitted.learner),
        "state": dict(fitted.state),
        "moments": [graph.moments.sums, graph.moments.overall],
        "geometry": _geometry_tree(built_geometry),
        "lowrank": [form.factors, form.rest] if isinstance(form, LowRankForm) else None,
        "parts": {
            "now": graph.now,
            "form_name": graph.form_name,
            "popularity": graph.built("popularity"),
            "neighbours": graph.built("neighbours"),
        },
    }


def _fitted(tree: Tree, graph: ItemGraph) -> Fitted:
    parts = tree["parts"] | {
        "moments": Moments(tree["moments"][0], tree["moments"][1], graph.scale),
        "geometry": tree["geometry"] and Geometry(**tree["geometry"]),
        "form": tree["lowrank"] and LowRankForm(*tree["lowrank"]),
    }
    if parts["moments"].sums.shape != (3, graph.size):
        raise ValueError("the graph does not fit the items")
    graph.restore(**{name: part for name, part in parts.items() if part is not None})
    learner = registry.find(Learner, tree["learner"]["name"])(**tree["learner"]["settings"])
    return Fitted(graph, learner, tree["state"])
