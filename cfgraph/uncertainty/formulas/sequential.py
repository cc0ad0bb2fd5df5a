"""The sequential bound: bet against predictors fitted on growing prefixes of S."""

import math

import numpy as np

from cfgraph.base.arrays import Floats, Indices
from cfgraph.data.scale import Scale
from cfgraph.uncertainty.formulas.losses import from_distance, loss_range, losses, to_metric


def sequential_bound(
    metric: str,
    lengths: Indices,
    stages: Floats,
    ratings: Floats,
    served: Floats,
    scale: Scale,
    delta: float,
) -> float:
    """A bound on the error of `served` over U, which may be any predictions at all.

    `ratings` are those of S in a random order. Row k of `stages` holds clipped predictions for
    S in that order and then U, fitted on the first `lengths[k]` ratings only; lengths start at 0.
    h_t is the latest such row, X_t its loss on the next rating, μ_t its mean loss on the n - t
    unseen items, and w_t = (n - t)/n. For a guess c_t and a bet a_t that see only the past,
    Π (1 - a w (X - c)) exp(a w (μ - c)) is a nonnegative supermartingale. Ville's inequality
    then bounds Σ a w μ, from which the known losses on the rest of S are subtracted.
    """
    m, n = len(ratings), stages.shape[1]
    t = np.arange(m)
    stage = np.searchsorted(lengths, t, side="right") - 1
    on_rated, on_unrated = losses(metric, stages[:, :m], ratings, scale), stages[:, m:]
    observed = on_rated[stage, t]

    ceiling: Floats = np.ones(m)
    if metric != "error_rate":
        farthest = np.maximum(stages.max(axis=1) - scale.low, scale.high - stages.min(axis=1))
        ceiling = from_distance(metric, farthest)[stage]
    earlier = np.concatenate([[0], np.cumsum(observed[:-1])])
    guess = np.minimum((loss_range(metric, scale) / 20 + earlier) / (t + 1), ceiling / 2)
    bet = 0.99 / (ceiling - guess)
    if metric == "error_rate":  # errors are frequent, so bold bets lose
        bet = np.full(m, 0.9 if m < 60 else 0.8 if m < 200 else 0.6)

    stake = bet * (n - t) / n
    total = stake @ guess + math.log(1 / delta) - np.log1p(-stake * (observed - guess)).sum()
    known = np.cumsum(on_rated[:, ::-1], axis=1)[:, ::-1][stage, t]
    mean_loss = (n * total - bet @ known) / ((n - m) * bet.sum())

    share = np.bincount(stage, bet, len(lengths)) / bet.sum()
    if metric == "error_rate":
        disagreement = (scale.likes(on_unrated) != scale.likes(served)).mean(axis=1)
        return max(mean_loss, 0.0) + float(share @ disagreement)
    average = share @ on_unrated
    if metric == "rmse":
        scatter = on_unrated - average
        mean_loss -= share @ np.einsum("ij,ij->i", scatter, scatter) / (n - m)
    distance = from_distance(metric, np.abs(served - average)).mean()
    return to_metric(metric, mean_loss) + to_metric(metric, distance)
