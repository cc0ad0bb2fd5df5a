"""The three losses, their ranges, and what the scale alone says about them."""

from typing import TypeVar

import numpy as np

from cfgraph.base.arrays import Floats
from cfgraph.data.scale import Scale

METRICS = ("rmse", "mae", "error_rate")
_Size = TypeVar("_Size", float, Floats)


def losses(metric: str, predictions: Floats, ratings: Floats, scale: Scale) -> Floats:
    if metric == "error_rate":
        return (scale.likes(predictions) != scale.likes(ratings)).astype(float)
    return from_distance(metric, np.abs(predictions - ratings))


def from_distance(metric: str, distance: _Size) -> _Size:
    return distance**2 if metric == "rmse" else distance


def loss_range(metric: str, scale: Scale) -> float:
    return {"rmse": scale.width**2, "mae": scale.width, "error_rate": 1.0}[metric]


def lipschitz(metric: str, scale: Scale) -> float:
    """How fast the squared or absolute loss can change with a prediction on the scale."""
    return 2 * scale.width if metric == "rmse" else 1.0


def to_metric(metric: str, mean_loss: float) -> float:
    mean_loss = max(float(mean_loss), 0.0)
    return mean_loss**0.5 if metric == "rmse" else mean_loss


def measure(metric: str, predictions: Floats, ratings: Floats, scale: Scale) -> float:
    return to_metric(metric, losses(metric, predictions, ratings, scale).mean())


def worst_losses(metric: str, predictions: Floats, scale: Scale) -> Floats:
    """The largest loss that a rating on the scale could give each prediction."""
    if metric == "error_rate":
        return np.ones(np.shape(predictions))
    return from_distance(metric, scale.farthest(predictions))


def trivial(metric: str, predictions: Floats, scale: Scale) -> float:
    """The worst that any ratings on the scale could make of these predictions."""
    return to_metric(metric, worst_losses(metric, predictions, scale).mean())
