"""Whether an update may keep what the model has learned, and how it does so for interactions."""

import math
from dataclasses import replace

import numpy as np

from cfgraph.base.errors import counted
from cfgraph.data.orders.availability import stopped_items
from cfgraph.data.ratings import Ratings
from cfgraph.data.times import DAY
from cfgraph.graph.building import build_graph
from cfgraph.model.fit.implicit import find_fees
from cfgraph.model.fit.pipeline import make_training_data, refresh_pipeline
from cfgraph.model.fit.supplied import joined, supplied_of
from cfgraph.model.model import Explicit, Implicit, Model, Training
from cfgraph.model.update.refresh_ratings import carry_calibration, refresh_explicit
from cfgraph.ranking.reasons import lift_table

# Lists lose at most 4% until either of these is reached.
_MOST_GROWTH = 0.2
_USUAL_HORIZON = 30  # days, for a model that has none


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
    build = refresh_explicit if isinstance(model.learned, Explicit) else _refresh_implicit
    return replace(build(model, ratings), training=model.training)


def _refresh_implicit(model: Model, ratings: Ratings) -> Model:
    old = model.learned
    assert isinstance(old, Implicit)
    supplied = supplied_of(model.config.graph, model.catalogue.ids)
    ratings, graph_config = joined(ratings, model.config.graph, supplied)
    config = replace(model.config, graph=graph_config)
    data = make_training_data(build_graph(ratings, graph_config), old.pipeline.shape)
    learned = Implicit(
        pipeline=refresh_pipeline(old.pipeline, data, config.pipeline),
        calibration=old.calibration and carry_calibration(model, old.calibration, ratings),
        fees=find_fees(ratings),
        stopped=np.flatnonzero(stopped_items(ratings)),
        lifts=None if old.lifts is None else lift_table(data),
    )
    return Model.of(ratings, config, learned)
