"""Fitting: build the graph, choose settings, calibrate."""

from dataclasses import replace

import numpy as np

from cfgraph.base.arrays import stream
from cfgraph.base.errors import CfgraphError
from cfgraph.graph.item_graph import ItemGraph
from cfgraph.guarantees.episodes import MOST_USERS
from cfgraph.guarantees.hit_record import HitRecord
from cfgraph.guarantees.outside import Outside
from cfgraph.plugin import Learner
from cfgraph.ratings.data import Ratings
from cfgraph.serving.cases import further_cases
from cfgraph.serving.fitted import Fitted
from cfgraph.training import rated
from cfgraph.training.model import Model, ready
from cfgraph.training.plan import Plan
from cfgraph.training.ranked import Validation
from cfgraph.training.supplied import Supplied, joined


def fit(
    ratings: Ratings,
    plan: Plan,
    *,
    supplied: Supplied | None = None,
    calibrate_on: Ratings | None = None,
    chosen: Learner | None = None,
) -> Model:
    """`chosen` is a learner whose settings an earlier fit chose."""
    applied = () if supplied is None else (ratings.fingerprint(),)
    ratings, blueprint = joined(ratings, plan.blueprint, supplied)
    plan = replace(plan, blueprint=blueprint)
    model = fit_graph(ItemGraph(ratings, blueprint), plan, calibrate_on, chosen)
    return model.restore(applied=applied)


def fit_graph(
    graph: ItemGraph, plan: Plan, calibrate_on: Ratings | None = None, chosen: Learner | None = None
) -> Model:
    if not plan.calibrate and (calibrate_on is not None or not plan.refit):
        raise CfgraphError("--no-calibrate excludes --calibrate-on and --no-refit. Drop one.")
    how = _fit_ratings if graph.ratings.is_rated else _fit_interactions
    return how(graph, plan, calibrate_on, chosen)


def _fit_ratings(
    graph: ItemGraph, plan: Plan, calibrate_on: Ratings | None, chosen: Learner | None
) -> Model:
    ratings, held = graph.ratings, None
    if not plan.refit and calibrate_on is None:
        held = rated.held_out_users(ratings, plan.blueprint.seed)
        graph = ItemGraph(ratings.without_users(held), plan.blueprint)
    outside, choices = Outside(graph), 1
    fitted = Fitted.of(graph, chosen or plan.untuned).warm()
    if chosen is None:
        chosen, choices = rated.tuned(fitted, outside, plan.fixed, plan.select)
        if chosen is not fitted.learner:
            fitted = Fitted.of(graph, chosen).warm()
    calibration = None
    if calibrate_on is not None:
        calibration = rated.calibrate_on_file(fitted, calibrate_on)
    elif held is not None:
        calibration = rated.calibrate_held_out(fitted, ratings, held)
    elif plan.calibrate:
        calibration = rated.calibrate_inside(fitted, outside)
    return Model(
        ratings=ratings, plan=plan, fitted=fitted, choices=choices, calibration=calibration
    )


def _fit_interactions(
    graph: ItemGraph, plan: Plan, calibrate_on: Ratings | None, chosen: Learner | None
) -> Model:
    ratings, learner, record = graph.ratings, chosen or plan.untuned, None
    tune = chosen is None and plan.select != "none"
    keep_hidden = not plan.refit and calibrate_on is None
    if tune or keep_hidden:
        rows = ratings if keep_hidden else Outside(graph).sample
        validation = Validation.of(rows, plan.blueprint, 0.0)
        learner = validation.tuned(learner, plan.fixed) if tune else learner
        if plan.calibrate and calibrate_on is None:
            record = validation.record(learner, "held out" if keep_hidden else "refit")
        graph = validation.graph if keep_hidden else graph
        del validation
    model = Model(ratings=ratings, plan=plan, fitted=ready(graph, learner))
    if calibrate_on is not None:
        record = _record_on_file(model, calibrate_on)
    return model if record is None else model.restore(hits=record)


def _record_on_file(model: Model, further: Ratings) -> HitRecord:
    cases = further_cases(model.ratings, further)
    if not len(cases.users):
        raise CfgraphError(
            "The calibration file has no known user with an item that is new to them. "
            "Calibrate on a later period than the training rows."
        )
    order = stream(model.plan.blueprint.seed, "users").permutation(len(cases.users))
    hidden = "items that are new to a user, like the calibration file's"
    return HitRecord.of(model.fitted, {0: cases.take(np.sort(order[:MOST_USERS]))}, "file", hidden)
