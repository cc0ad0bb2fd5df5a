"""Refreshing a model of ratings: the graphs and tables on new rows, under what it has learned."""

from dataclasses import replace
from typing import TypeVar

import numpy as np

from cfgraph.base.arrays import Floats, Indices
from cfgraph.base.notices import notice
from cfgraph.base.spelling import option
from cfgraph.bounds.calibrated.calibration import Calibration
from cfgraph.bounds.proved.references import References
from cfgraph.data.ratings import Ratings
from cfgraph.graph.building import build_graph
from cfgraph.graph.item_graph import ItemGraph
from cfgraph.learners.predict.trained import ChoiceTerm, TrainedLearner
from cfgraph.model.fit.affinity import refresh_affinity
from cfgraph.model.fit.calibrating import Calibrator, held_out_users
from cfgraph.model.fit.supplied import joined, supplied_of
from cfgraph.model.model import Explicit, FitConfig, Model
from cfgraph.shop.floors.record import HitRecord

Record = TypeVar("Record", Calibration, HitRecord)


def refresh_explicit(model: Model, ratings: Ratings) -> Model:
    """`ratings` are all the rows. The settings, the choice term and the re-ranker stay."""
    old = model.learned
    assert isinstance(old, Explicit)
    supplied = supplied_of(model.config.graph, model.catalogue.ids)
    ratings, graph_config = joined(ratings, model.config.graph, supplied)
    config = replace(model.config, graph=graph_config)
    in_graph = ratings
    if old.calibration is not None and old.calibration.source == "held out":
        in_graph = ratings.without_users(held_out_users(ratings, graph_config.seed))
    served = TrainedLearner.of(build_graph(in_graph, graph_config), model.learner)
    if old.trained.choice is not None:
        old_items = model.catalogue.ids.find(ratings.items.texts)
        choice = ChoiceTerm(*(_take_rows(table, old_items) for table in old.trained.choice))
        served = replace(served, choice=choice)
    learned = Explicit(
        trained=served,
        pipeline=refresh_affinity(old.pipeline, served.graph, config),
        calibration=_refresh_calibration(model, served, ratings, config),
        references=References(old.references.untuned),
        choices=old.choices,
    )
    return Model.of(ratings, config, learned)


def _take_rows(table: Floats, rows: Indices) -> Floats:
    """A new item, which is -1, gets zeros."""
    return np.vstack([table, np.zeros_like(table[:1])])[rows]


def _refresh_calibration(
    model: Model, served: TrainedLearner, ratings: Ratings, config: FitConfig
) -> Calibration | None:
    """Errors on training users were never of the served graph, and only claim to be near it.

    Those on held-out users claim to be of that very graph, so they are measured again.
    """
    old = model.learned.calibration
    if not isinstance(old, Calibration):
        return None
    if old.source == "held out":
        return Calibrator.for_served(served, config.is_fast).on_held_out(ratings)
    if old.is_from_file or _errs_alike(model.graph, served.graph):
        return replace(carry_calibration(model, old, ratings), scale=ratings.scale)
    return Calibrator.for_served(served, config.is_fast).on_training_users()


def _errs_alike(old: ItemGraph, new: ItemGraph) -> bool:
    """Error scales mean something else on another rating scale, or under another kernel."""
    has_same_dates = (old.now is None) == (new.now is None)
    return old.scale == new.scale and old.backend_name == new.backend_name and has_same_dates


def carry_calibration(model: Model, calibration: Record, ratings: Ratings) -> Record:
    """The model's calibration, for an update of it that holds these rows."""
    if calibration.is_from_file:
        notice(
            "The calibration is stale: it came from a file, before this update. Its bounds are now "
            f"approximate; renew them with {option('calibrate_on')}."
        )
    users = ratings.users.find(model.users.ids.texts)
    items = ratings.items.find(model.catalogue.ids.texts)
    return calibration.carried_over(users, items)
