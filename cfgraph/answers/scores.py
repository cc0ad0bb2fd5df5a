"""Scores for given items, in their order, as host libraries ask for them."""

import numpy as np

from cfgraph.base.arrays import Floats, Indices
from cfgraph.serving.audience import Histories
from cfgraph.serving.relevance import histories_of_ties, relevance
from cfgraph.training.model import Model


def predicted_ratings(model: Model, row: int, history: Histories, items: Indices) -> Floats:
    """`row` is the user's in the training rows, and like an unknown item may be -1."""
    fitted = model.fitted
    return fitted.predict(fitted.task(fitted.view(model.own(row)), *history.rated(0)), items)


def relevance_scores(model: Model, row: int, history: Histories, items: Indices) -> Floats:
    """What `recommend` ranks by. An unknown item has no tie to anyone."""
    scale = model.ratings.scale
    ties = histories_of_ties(history, scale) if model.ratings.is_rated else history
    scores = np.where(items < 0, 0.0, model.ranker.scores(ties)[0, items].astype(float))
    if not model.ratings.is_rated or not len(history.items):
        return scores
    return relevance(
        scores, predicted_ratings(model, row, history, items), scale, model.graph.moments.spread
    )
