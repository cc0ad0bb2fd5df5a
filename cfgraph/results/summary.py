"""The facts about a model that `inspect` shows."""

import math
from dataclasses import asdict
from typing import Any

from scipy.sparse import csgraph

from cfgraph.model import Explicit, Model
from cfgraph.registry import DEFAULT_GRAPH
from cfgraph.uncertainty.bound import REFITTED


def summary(model: Model) -> dict[str, Any]:
    learner, record = model.learner, model.learned.calibration
    facts = model.ratings.summary() | {
        "learner": learner.name,
        "settings": asdict(learner.settings),
    }
    if isinstance(model.learned, Explicit):
        facts["relevance"] = asdict(model.learned.affinity.learner.settings)
    stage = model.learned.stage
    calibration = record and {
        "source": record.source,
        "status": "approximate" if record.source in REFITTED else "calibrated",
        "users": record.users,
    }
    return facts | {
        "selected_by": model.config.select,
        "graph": _graph_facts(model),
        "calibration": calibration,
        "updates": max(len(model.applied) - 1, 0),
        "second_stage": stage
        and {
            "ranks_new_items": stage.ranks_new,
            "ranks_repurchases": stage.ranks_seen,
            "ranks_short_histories": stage.ranks_new and stage.ranks_short,
            "trees": sum(len(trees.leaves) for trees in stage.trees.parts),
            "horizon": None if math.isnan(stage.horizon) else int(stage.horizon),
        },
        "seed": model.config.graph.seed,
        "exported": model.is_exported,
        "corrections": model.track.corrections.applied._asdict(),
        "track_record": [entry._asdict() for entry in model.track.entries],
    }


def _graph_facts(model: Model) -> dict[str, Any]:
    graph, config = model.graph, model.config.graph
    facts: dict[str, Any] = {"name": DEFAULT_GRAPH if config.supplied is None else "supplied"}
    if config.builder is not None:
        facts = {"name": config.builder.name, **asdict(config.builder.settings)}
    facts |= asdict(config.settings) | {"density": graph.density}
    facts["unrated_items"] = int((graph.moments.support == 0).sum())
    if "kernel" in model.learner.needs:
        facts["form"] = graph.backend_name
    if "neighbours" in model.learner.needs and graph.neighbours is not None:
        facts["edges"] = graph.neighbours.nnz // 2
        facts["components"] = csgraph.connected_components(graph.neighbours, directed=False)[0]
    return facts
