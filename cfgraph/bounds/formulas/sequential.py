"""The sequential bound: bet against predictors fitted on growing prefixes of S."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from cfgraph.base.arrays import Floats, Indices
from cfgraph.bounds.formulas.betting import stake
from cfgraph.bounds.formulas.losses import losses, worst_losses
from cfgraph.bounds.formulas.stability import gap_between, served_error
from cfgraph.data.scale import Scale

_TANGENT_ROUNDS = 3  # each round is valid, and the limit hardly moves after three
_HIGHEST_TANGENT = 0.9  # of Λ: keeps 1 - bc well above 0


class Prefixes(NamedTuple):
    """Predictors fitted on prefixes of S, for several uniformly random orders of S."""

    lengths: Indices  # how many ratings each stage has seen: ascending, from 0, and below m
    ratings: Floats  # orders × m
    stages: Floats  # orders × stages × n: clipped predictions for S in that order, and then U


class Steps(NamedTuple):
    """The terms of `steps_of`, each as orders × m."""

    ceiling: Floats  # Λ
    observed: Floats  # X
    known: Floats  # J


def sequential_bound(
    metric: str, prefixes: Prefixes, served: Floats, scale: Scale, delta: float
) -> float:
    """A bound on the error of `served` over U, which may be any predictions at all.

    At step t of an order, h_t is the latest stage that has seen at most t ratings. With the terms
    of `steps_of`, the stake s and b = s/Λ, and with sums over all R orders and all m steps:

        a = b / (1 - bc),   w = a u / (n - t)
        Σ w R_U(h_t) ≤ R ln(1/δ) + Σ [ln((1 - bc)/(1 - bX)) + ac - aJ/(n - t)]

    Premises: S is a uniform draw, the ratings lie on the scale, and a stage depends on nothing of
    this user but its prefix.

    Proof. The next item is a uniform draw from the n - t unseen ones, so X ≤ Λ has the conditional
    mean μ = (J + u R_U(h_t)) / (n - t), and Π(1 - bX)/(1 - bμ) is a positive martingale. Its
    geometric mean over the orders has an expectation of at most 1, so by Markov's inequality
    -Σ ln(1 - bμ) < R ln(1/δ) - Σ ln(1 - bX) with probability 1 - δ. The convex -ln(1 - bμ) lies
    above its tangent at every c < 1/b, so c may depend on the data. It is moved toward μ.
    """
    orders, m = prefixes.ratings.shape
    u = len(served)
    unseen = m + u - np.arange(m)
    stage_of_step = np.searchsorted(prefixes.lengths, np.arange(m), side="right") - 1
    steps = steps_of(metric, prefixes, stage_of_step, scale)
    bet = stake(metric, m, delta) / steps.ceiling

    limit = float(steps.observed.mean())
    for _ in range(_TANGENT_ROUNDS):
        guess = (steps.known + u * max(limit, 0)) / unseen
        tangent = np.minimum(guess, _HIGHEST_TANGENT * steps.ceiling)
        slope = bet / (1 - bet * tangent)
        weights = slope * u / unseen
        terms = np.log1p(-bet * tangent) - np.log1p(-bet * steps.observed)
        terms += slope * (tangent - steps.known / unseen)
        limit = (orders * math.log(1 / delta) + terms.sum()) / weights.sum()

    by_stage = np.add.reduceat(weights, prefixes.lengths, axis=1).ravel() / weights.sum()
    on_unrated = prefixes.stages.reshape(-1, m + u)[:, m:]
    return served_error(metric, limit, gap_between(metric, served, on_unrated, by_stage, scale))


def steps_of(metric: str, prefixes: Prefixes, stage_of_step: Indices, scale: Scale) -> Steps:
    """W_i is a stage's worst possible loss on item i. Over the items that the stage has not seen,

        Λ = (mean W + max W) / 2,   e_i = max(W_i - Λ, 0).

    X is the next item's loss minus its e, so X ≤ Λ, and a few extreme predictions do not shrink
    every bet. J is the loss summed over the unseen items of S, minus Σe over all unseen items.
    """
    m = prefixes.ratings.shape[1]
    n = prefixes.stages.shape[2]
    by_order: list[Sequence[Floats]] = []
    is_seen = np.arange(m) < prefixes.lengths[:, None]
    step = stage_of_step, np.arange(m)
    for ratings, stages in zip(prefixes.ratings, prefixes.stages, strict=True):
        worst = worst_losses(metric, stages, scale)
        worst[:, :m][is_seen] = 0
        ceiling = (worst.sum(axis=1) / (n - prefixes.lengths) + worst.max(axis=1)) / 2
        excess = np.maximum(worst - ceiling[:, None], 0)
        observed = losses(metric, stages[:, :m], ratings, scale) - excess[:, :m]
        from_here_on = np.cumsum(observed[:, ::-1], axis=1)[:, ::-1]
        known = from_here_on - excess[:, m:].sum(axis=1, keepdims=True)
        by_order.append((ceiling[stage_of_step], observed[step], known[step]))
    return Steps(*np.swapaxes(by_order, 0, 1))
