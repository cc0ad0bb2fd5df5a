"""The facts about a model that `inspect` shows."""

import math
from dataclasses import asdict
from typing import Any

import numpy as np
from scipy import sparse

from cfgraph.bounds.bound import REFITTED
from cfgraph.learners.registry import DEFAULT_GRAPH
from cfgraph.model.model import Model
from cfgraph.ranking.pipeline import Pipeline
from cfgraph.shop.floors.record import HitRecord

_SHOWN_FEATURES = 8


def summary(model: Model) -> dict[str, Any]:
    record = model.learned.calibration
    facts = model.ratings.summary() | {"learner": model.learner.name}
    facts |= model.learned.describe_settings(asdict(model.config.pipeline))
    pipeline = model.learned.pipeline
    calibration = record and {
        "source": record.source,
        "status": "approximate" if record.source in REFITTED else "calibrated",
        "users": record.users,
    }
    return facts | {
        "selected_by": model.config.select,
        "graph": _describe_graph(model),
        "calibration": calibration,
        "updates": max(len(model.applied) - 1, 0),
        "second_stage": _describe_reranker(model),
        "seed": model.config.graph.seed,
        "exported": model.is_exported,
        "corrections": model.track.corrections.applied._asdict(),
        "track_record": [entry._asdict() for entry in model.track.entries],
        "scorecard": scorecard(pipeline),
        "main_features": _find_main_features(pipeline),
        "selection_correction": _describe_correction(model),
    }


def scorecard(pipeline: Pipeline) -> list[dict[str, Any]]:
    """What the backtest found, a line for each task. The figures are NDCG@10."""
    return [
        {
            "question": line.about,
            "lists": line.lists,
            "cfgraph": line.ours,
            "best_rule": line.rule,
            "rule": line.of_rule,
        }
        for line in pipeline.scorecard
    ]


def scorecard_line(line: dict[str, Any]) -> str:
    return (
        f"{line['question']}: cfgraph {line['cfgraph']:.3f}, best simple rule {line['rule']:.3f} "
        f"({line['best_rule']})"
    )


def _find_main_features(pipeline: Pipeline) -> dict[str, dict[str, float]]:
    """By task: the features that move its scores most, with their shares."""
    found = {}
    for task, reranker in pipeline.rerankers.items():
        if reranker.importance:
            shares = sorted(zip(reranker.importance, reranker.layout.names, strict=True))[::-1]
            found[task] = {name: round(share, 3) for share, name in shares[:_SHOWN_FEATURES]}
    return found


def _describe_correction(model: Model) -> dict[str, Any] | None:
    if model.correction is None:
        return None
    answers = model.correction.answers
    return {
        "answers": len(answers.errors),
        "mean_shift": model.correction.size,
        "rmse_before": float(np.mean(answers.raw_errors**2) ** 0.5),
        "rmse_after": float(np.mean(answers.errors**2) ** 0.5),
    }


def _describe_reranker(model: Model) -> dict[str, Any] | None:
    pipeline = model.learned.pipeline
    if not pipeline.rerankers:
        return None
    record = model.learned.calibration
    of_task = record.tasks.get(pipeline.task) if isinstance(record, HitRecord) else None
    reranker = pipeline.rerankers.get(pipeline.task)
    return {
        "ranks_new_items": reranker is not None,
        "ranks_repurchases": reranker is not None and reranker.for_own is not None,
        "ranks_short_histories": (pipeline.visit_task or pipeline.task) in pipeline.rerankers,
        "trees": sum(each.trees for each in pipeline.rerankers.values()),
        "horizon": None if of_task is None or math.isnan(of_task.days) else int(of_task.days),
    }


def _describe_graph(model: Model) -> dict[str, Any]:
    graph = model.graph
    config = model.config.graph
    facts: dict[str, Any] = {"name": DEFAULT_GRAPH if config.supplied is None else "supplied"}
    if config.builder is not None:
        facts = {"name": config.builder.name, **asdict(config.builder.settings)}
    facts |= asdict(config.settings) | {"density": graph.density}
    facts["unrated_items"] = int((graph.moments.support == 0).sum())
    if "kernel" in model.learner.needs:
        facts["form"] = graph.backend_name
    if "neighbours" in model.learner.needs and graph.neighbours is not None:
        facts["edges"] = graph.neighbours.nnz // 2
        facts["components"] = sparse.csgraph.connected_components(graph.neighbours, False)[0]
    return facts
