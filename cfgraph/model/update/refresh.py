"""Whether an update may keep what the model has learned, and how it then builds the rest again."""

import math
from dataclasses import replace
from typing import Any, TypeVar

import numpy as np

from cfgraph.base.errors import counted
from cfgraph.base.notices import notice
from cfgraph.base.spelling import option
from cfgraph.bounds.calibrated.calibration import Calibration
from cfgraph.bounds.proved.references import References
from cfgraph.data.orders.availability import stopped_items
from cfgraph.data.ratings import Ratings
from cfgraph.data.times import DAY
from cfgraph.graph.building import build_graph
from cfgraph.graph.item_graph import ItemGraph
from cfgraph.learners.predict.trained import ChoiceTerm, TrainedLearner
from cfgraph.model.fit.affinity import refresh_affinity
from cfgraph.model.fit.calibrating import Calibrator, held_out_users
from cfgraph.model.fit.implicit import find_fees
from cfgraph.model.fit.pipeline import make_training_data, refresh_pipeline
from cfgraph.model.fit.supplied import joined, supplied_of
from cfgraph.model.model import Explicit, FitConfig, Implicit, Model, Training
from cfgraph.ranking.reasons import lift_table
from cfgraph.shop.floors.record import HitRecord

# Lists lose at most 4% until either of these is reached.
_MOST_GROWTH = 0.2
_USUAL_HORIZON = 30  # days, for a model that has none
Record = TypeVar("Record", Calibration, HitRecord)


def why_retrain(model: Model, ratings: Ratings, horizon: float) -> str:
    """What makes a training due, in words. Empty where a refresh will do."""
    before = model.training
    after = Training.describe(ratings)
    if abs(after.pairs - before.pairs) > _MOST_GROWTH * before.pairs:
        return f"the rows have changed by over {_MOST_GROWTH:.0%} since its last training"
    days = _USUAL_HORIZON if math.isnan(horizon) else int(horizon)
    if after.now is not None and before.now is not None and after.now - before.now > days * DAY:
        return f"its last training is more than {counted(days, 'day')} behind the rows"
    if _kind_of_rows(model.ratings) != _kind_of_rows(ratings):
        return "its rows or its catalogue are now of another kind"
    if isinstance(model.learned, Implicit) and not model.config.refit:
        return "its floors are about the very model that was measured"
    return ""


def _kind_of_rows(ratings: Ratings) -> tuple[bool, ...]:
    """What decides which features there are."""
    parts = ratings.times, ratings.events, ratings.table
    return ratings.is_graded, *(part is None for part in parts)


def refresh(model: Model, ratings: Ratings) -> Model:
    """`ratings` are all the rows. The graph, the tables and the histories are built again."""
    supplied = supplied_of(model.config.graph, model.catalogue.ids)
    ratings, graph_config = joined(ratings, model.config.graph, supplied)
    config = replace(model.config, graph=graph_config)
    build: Any = {Explicit: _refresh_explicit, Implicit: _refresh_implicit}[type(model.learned)]
    learned = build(model, model.learned, ratings, config)
    return replace(Model.of(ratings, config, learned), training=model.training)


def _refresh_implicit(model: Model, old: Implicit, ratings: Ratings, config: FitConfig) -> Implicit:
    data = make_training_data(build_graph(ratings, config.graph), old.pipeline.shape)
    return Implicit(
        pipeline=refresh_pipeline(old.pipeline, data, config.pipeline),
        calibration=old.calibration and carry_calibration(model, old.calibration, ratings),
        fees=find_fees(ratings),
        stopped=np.flatnonzero(stopped_items(ratings)),
        lifts=None if old.lifts is None else lift_table(data),
    )


def _refresh_explicit(model: Model, old: Explicit, ratings: Ratings, config: FitConfig) -> Explicit:
    """The settings, the choice term and the re-ranker stay."""
    in_graph = ratings
    if old.calibration is not None and old.calibration.source == "held out":
        in_graph = ratings.without_users(held_out_users(ratings, config.graph.seed))
    served = TrainedLearner.of(build_graph(in_graph, config.graph), model.learner)
    if old.trained.choice is not None:
        old_items = model.catalogue.ids.find(ratings.items.texts)
        # A new item, which is -1, gets zeros.
        padded = (np.pad(table, [(0, 1), (0, 0)]) for table in old.trained.choice)
        choice = ChoiceTerm(*(table[old_items] for table in padded))
        served = replace(served, choice=choice)
    return Explicit(
        trained=served,
        pipeline=refresh_affinity(old.pipeline, served.graph, config),
        calibration=old.calibration
        and refresh_calibration(model, old.calibration, served, ratings),
        references=References(old.references.untuned),
        choices=old.choices,
    )


def refresh_calibration(
    model: Model, old: Calibration, served: TrainedLearner, ratings: Ratings
) -> Calibration | None:
    """Errors on training users were never of the served graph, and only claim to be near it.

    Those on held-out users claim to be of that very graph, so they are measured again.
    """
    if old.source == "held out":
        return Calibrator.for_served(served, model.config.is_fast).on_held_out(ratings)
    if old.is_from_file or _errs_alike(model.graph, served.graph):
        return replace(carry_calibration(model, old, ratings), scale=ratings.scale)
    return Calibrator.for_served(served, model.config.is_fast).on_training_users()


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
