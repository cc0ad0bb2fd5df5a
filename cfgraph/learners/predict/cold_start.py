"""Predicting an item that no other user rated, which no learner can."""

from cfgraph.base.arrays import Floats
from cfgraph.data.histories import History
from cfgraph.graph.moments import Moments

COLD_PRIOR = 0.5  # the weight of the global mean, where a rating of the rarest item has 1


def cold_start_parts(moments: Moments, history: History) -> Floats:
    """Each rating's part in the prediction for such an item, beyond the global mean.

    The item is most like the rare ones, so they count most.
    """
    weights = (1 + moments.support[history.items]) ** -0.5
    return weights * (history.values - moments.prior(history.items)) / (weights.sum() + COLD_PRIOR)
