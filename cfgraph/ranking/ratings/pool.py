"""The items that a list with a limit on its risk is drawn from.

Calibration replays these very steps, so the pool is chosen before any filter is applied.
"""

from typing import NamedTuple

import numpy as np

from cfgraph.base.arrays import Floats, Indices
from cfgraph.learners.predict.error_scale import ErrorShape, error_scale, plain_variance
from cfgraph.learners.predict.user import UserPredictor
from cfgraph.ranking.ratings.relevance import relevance
from cfgraph.ranking.top import in_order


class Pool(NamedTuple):
    """The items with the highest affinity, the most relevant first."""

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
