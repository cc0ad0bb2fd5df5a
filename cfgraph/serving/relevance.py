"""Relevance on rating data: how strongly an item is tied to a user, times how likely a like is.

The tie comes from the default learner of interactions, fitted on who rated what.
"""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
from scipy.special import expit

from cfgraph.base.arrays import Floats, Indices, with_values
from cfgraph.graph.shards import Piece
from cfgraph.ratings.data import Ratings
from cfgraph.ratings.feedback import NOMINAL
from cfgraph.ratings.scale import Scale
from cfgraph.serving.audience import Histories
from cfgraph.serving.top import in_order, top_n

# A disliked item still says something about what a user looks at.
_DISLIKE = 0.4


def _tie_strength(ratings: Floats, scale: Scale) -> Floats:
    """1 for a like or a bare item, less for a dislike."""
    return np.where(ratings < scale.like_threshold, _DISLIKE, 1.0)


def histories_of_ties(histories: Histories, scale: Scale) -> Histories:
    return histories._replace(values=_tie_strength(histories.values, scale))


def piece_of_ties(piece: Piece, scale: Scale) -> Piece:
    return Piece(with_values(piece.matrix, _tie_strength(piece.matrix.data, scale)), piece.times)


def as_ties(ratings: Ratings) -> Ratings:
    matrix = piece_of_ties(Piece(ratings.matrix, None), ratings.scale).matrix
    return replace(ratings, matrix=matrix, feedback="interactions", scale=NOMINAL, stars=None)


def relevance(ties: Floats, predictions: Floats, scale: Scale, spread: float) -> Floats:
    """Never above the tie itself, which `most_relevant` relies on."""
    chance = expit((predictions - scale.like_threshold) / (0.7 * spread) + 1)
    return ties * np.where(ties > 0, chance, 2 - chance)


def most_relevant(
    ties: Floats, n: int, support: Floats, judge: Callable[[Indices], tuple[Floats, Floats]]
) -> tuple[Indices, Floats, Floats]:
    """The exact top n by relevance, with its scores and predictions, predicting few items.

    `judge` gives some items' relevance and predictions. After a shortlist of the strongest ties,
    only items whose tie alone reaches the n-th relevance can still get in.
    """
    shortlist = 4 * n + 60
    items = top_n(ties[None], min(shortlist, len(ties)), support)[0][0]
    items = items[items >= 0]
    scores, predictions = judge(items)
    if len(items) == shortlist:
        open_ = ties >= np.partition(scores, -n)[-n]
        open_[items] = False
        if len(more := open_.nonzero()[0]):
            extra = judge(more)
            items = np.concatenate([items, more])
            scores, predictions = np.append(scores, extra[0]), np.append(predictions, extra[1])
    best = in_order(items, scores, support)[:n]
    return items[best], scores[best], predictions[best]
