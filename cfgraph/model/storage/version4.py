"""A model as a tree of plain values, and back. Every key here is part of format version 4."""

from dataclasses import asdict, replace

from cfgraph.base.settings import make_settings
from cfgraph.bounds.proved.references import References
from cfgraph.data.feedback import INTERACTIONS
from cfgraph.graph.rows import TrainingRows
from cfgraph.learners.predict.trained import TrainedLearner
from cfgraph.model.model import Explicit, FitConfig, Implicit, Model, Training
from cfgraph.model.recent import Bookmark
from cfgraph.model.storage.calibrations import (
    calibration_tree,
    correction_tree,
    read_calibration,
    read_correction,
    read_track,
    track_tree,
)
from cfgraph.model.storage.checks import check_config, check_model, check_ratings
from cfgraph.model.storage.graphs import config_tree, read_config, read_trained, trained_tree
from cfgraph.model.storage.hit_records import read_record, record_tree
from cfgraph.model.storage.pipeline import pipeline_tree, read_pipeline
from cfgraph.model.storage.ratings import ratings_tree, read_rows
from cfgraph.model.storage.values import (
    Tree,
)
from cfgraph.ranking.pipeline import Pipeline
from cfgraph.ranking.settings import PipelineSettings


def tree_of(model: Model) -> Tree:
    ratings = model.ratings
    config = model.config
    learned = model.learned
    in_graph = model.graph.rows.ratings
    tree = ratings_tree(ratings) | {
        "in_graph": None if len(in_graph) == len(ratings) else [in_graph.matrix, in_graph.times],
        "fit": {
            "fixed": config.fixed,
            "fixed_for_affinity": config.relevance,
            "pipeline": asdict(config.pipeline),
            "select": config.select,
            "calibrate": config.calibrate,
            "refit": config.refit,
            "horizon": config.horizon,
        },
        "graph": config_tree(config.graph),
        "pipeline": pipeline_tree(learned.pipeline),
        "applied": model.applied,
        "ancestor": model.ancestor,
        "bookmark": list(model.bookmark),
        "training": None if model.is_exported else model.training._asdict(),
        "track": track_tree(model.track),
        "similar_items": model.links,
        "selection_correction": model.correction and correction_tree(model.correction),
    }
    if isinstance(learned, Implicit):
        return tree | {
            "hits": learned.calibration and record_tree(learned.calibration),
            "fees": learned.fees,
            "stopped": learned.stopped,
            "lifts": learned.lifts,
        }
    return tree | {
        "trained": trained_tree(learned.trained),
        "calibration": learned.calibration and calibration_tree(learned.calibration),
        "choices": learned.choices,
    }


def model_of(tree: Tree) -> Model:
    ratings = in_graph = read_rows(tree)
    if tree["in_graph"] is not None:
        matrix, times = tree["in_graph"]
        in_graph = replace(ratings, matrix=matrix, times=times, events=None)
        check_ratings(in_graph)
        if times is not None and len(times):
            in_graph = in_graph.guests_before(int(times.max()) + 1)
        else:
            in_graph = in_graph
    graph = read_config(tree["graph"])
    fit = tree["fit"]
    check_config(graph, size := len(ratings.items))
    rows = TrainingRows.of(in_graph)
    if ratings.is_explicit:
        trained = read_trained(tree["trained"], graph, ratings.meaning, size, rows)
        pipeline = read_pipeline(tree["pipeline"], graph, INTERACTIONS, size, None)
    else:
        pipeline = read_pipeline(tree["pipeline"], graph, ratings.meaning, size, rows)
        trained = pipeline.learner
    config = FitConfig(
        kind=type(trained.learner),
        fixed=fit["fixed"],
        relevance=fit["fixed_for_affinity"],
        pipeline=make_settings(PipelineSettings, fit["pipeline"], "the pipeline"),
        graph=graph,
        select=fit["select"],
        calibrate=fit["calibrate"],
        refit=fit["refit"],
        horizon=fit["horizon"],
    )
    learned: Explicit | Implicit
    if ratings.is_explicit:
        learned = _explicit(tree, trained, pipeline, config)
    else:
        record = tree["hits"] and read_record(tree["hits"])
        learned = Implicit(pipeline, record, tree["fees"], tree["stopped"], tree["lifts"])
    more = {
        "applied": tree["applied"],
        "ancestor": str(tree["ancestor"]),
        "track": read_track(tree["track"]),
        "links": tree["similar_items"],
    }
    if tree["training"] is not None:
        more["training"] = Training(**tree["training"])
    store, position, catalogue = tree["bookmark"]
    more["bookmark"] = Bookmark(str(store), int(position), int(catalogue))
    correction = tree.get("selection_correction")
    if correction:
        more["correction"] = read_correction(correction, ratings.matrix.shape)
    check_model(model := replace(Model.of(ratings, config, learned), **more))
    return model


def _explicit(
    tree: Tree, trained: TrainedLearner, pipeline: Pipeline, config: FitConfig
) -> Explicit:
    feedback = trained.graph.feedback
    choices = tree["choices"]
    return Explicit(
        trained,
        pipeline,
        tree["calibration"] and read_calibration(tree["calibration"], feedback.scale),
        References(config.untuned if choices > 1 else trained.learner),
        choices,
    )
