"""Relevance for explicit feedback: an item's affinity times the chance of a like.

The affinity comes from the default learner of interactions, trained on who rated what.
"""

import numpy as np
from scipy.special import expit

from cfgraph.base.arrays import Floats
from cfgraph.data.histories import Histories
from cfgraph.data.scale import Scale
from cfgraph.graph.moments import Moments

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
