"""The facts about a model that `inspect` shows."""

from dataclasses import asdict
from typing import Any

from scipy.sparse import csgraph

from cfgraph.guarantees.certify import REFITTED
from cfgraph.registry import DEFAULT_GRAPH
from cfgraph.training.model import Model


def summary(model: Model) -> dict[str, Any]:
    learner, record = model.fitted.learner, model.calibration or model.hits
    facts = model.ratings.summary() | {
        "learner": learner.name,
        "settings": asdict(learner.settings),
    }
    if model.ratings.is_rated:
        facts["relevance"] = asdict(model.ranker.learner.settings)
    calibration = record and {
        "source": record.source,
        "status": "approximate" if record.source in REFITTED else "calibrated",
        "users": record.users,
    }
    return facts | {
        "selected_by": model.plan.select,
        "graph": _graph_facts(model),
        "calibration": calibration,
        "updates": max(len(model.applied) - 1, 0),
        "seed": model.plan.blueprint.seed,
    }


def _graph_facts(model: Model) -> dict[str, Any]:
    graph, blueprint = model.graph, model.plan.blueprint
    facts: dict[str, Any] = {"name": DEFAULT_GRAPH if blueprint.supplied is None else "supplied"}
    if blueprint.builder is not None:
        facts = {"name": blueprint.builder.name, **asdict(blueprint.builder.settings)}
    facts |= asdict(blueprint.settings) | {"density": graph.density}
    facts["unrated_items"] = int((graph.moments.support == 0).sum())
    if "kernel" in model.fitted.learner.needs:
        facts["form"] = graph.form_name
    if "neighbours" in model.fitted.learner.needs:
        facts["edges"] = graph.neighbours.nnz // 2
        facts["components"] = csgraph.connected_components(graph.neighbours, directed=False)[0]
    return facts
