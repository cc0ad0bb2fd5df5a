"""Relevance for explicit feedback: an item's affinity times the chance of a like.

The affinity comes from the default learner of interactions, trained on who rated what.
"""

from typing import NamedTuple

import numpy as np
from scipy.special import expit

from cfgraph.base.arrays import Floats, Indices
from cfgraph.data.histories import Histories
from cfgraph.data.scale import Scale
from cfgraph.graph.moments import Moments
from cfgraph.learners.predict.error_scale import ErrorShape, error_scale, plain_variance
from cfgraph.learners.predict.user import UserPredictor
from cfgraph.ranking.top import in_order

_DISLIKE = 0.4  # a disliked item still says something about what a user looks at


def interest(ratings: Floats, scale: Scale) -> Floats:
    """Ratings as counts of interactions: 1 for a like or a bare item, less for a dislike."""
    return np.where(ratings < scale.like_threshold, _DISLIKE, 1.0)


def as_interests(histories: Histories, scale: Scale) -> Histories:
    return histories._replace(values=interest(histories.values, scale))


def relevance(affinity: Floats, predictions: Floats, moments: Moments) -> Floats:
    """Never above the affinity itself, which a shortlist by affinity relies on."""
    chance = expit((predictions - moments.scale.like_threshold) / (0.7 * moments.std) + 1)
    return affinity * np.where(affinity > 0, chance, 2 - chance)


class Pool(NamedTuple):
    """The items with the highest affinity, the most relevant first.

    A list with a limit on its risk is drawn from them. Calibration replays these very steps, so
    the pool is chosen before any filter is applied.
    """

    items: Indices
    relevance: Floats
    predictions: Floats
    margins: Floats  # how many error scales the prediction lies above the like threshold

    @classmethod
    def of(cls, user: UserPredictor, affinity: Floats, items: Indices, shape: ErrorShape) -> "Pool":
        """The margin does without the learner's own variance, which costs too much to replay."""
        moments = user.task.graph._moments
        predictions = user.predict(items)
        variance = np.full(len(items), plain_variance(moments, user.task.residuals, shape))
        scales = error_scale(moments, items, predictions, variance, shape)
        moments = user.trained.graph.moments
        scores = affinity[items].astype(float)
        if len(user.history.items):
            scores = relevance(scores, predictions, moments)
        margins = (predictions - moments.scale.like_threshold) / scales
        order = in_order(items, scores, moments.support)
        return cls(items[order], scores[order], predictions[order], margins[order])

    def order(self, rank_by: str) -> Indices:
        """The order in which items get onto the list."""
        if rank_by == "relevance":
            return np.arange(len(self.items))
        if rank_by == "rating":
            return np.argsort(-self.predictions, kind="stable")
        return np.argsort(-self.margins, kind="stable")
