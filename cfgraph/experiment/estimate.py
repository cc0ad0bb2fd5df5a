"""The difference between two random groups, with a 95% interval.

1. Each customer's outcome is foretold from what was known before the draw, by least squares on all
   the other customers. That takes no notice of the groups.
2. The estimate is the difference between the groups' mean residuals (Rosenbaum, 2002).
3. The interval's ends are quantiles of the studentised difference over new random groups, in place
   of the normal's. So without an effect it holds zero in 95% of draws, however heavy the tails.
   With an effect that varies between customers it is right for large groups (Janssen, 1997).
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.special import ndtri

from cfgraph.base.arrays import Flags, Floats

FEWEST_IN_A_GROUP = 2  # to have a variance
FEWEST_EVENTS = 10  # customers whose outcome is not 0; with fewer, a group's spread is unknown
_TAIL = 0.025
_POWER = 0.8
_REDRAWS = 1999  # move an end by about 3% of its distance from the estimate
_TIE = 1e-9


class Estimate(NamedTuple):
    """Per customer. `difference` is `send` less `control` less `head_start`."""

    send: float
    control: float
    difference: float
    lower: float  # NaN where too little has happened
    upper: float
    head_start: float


def estimate(outcomes: Floats, is_control: Flags, clues: Sequence[Floats] = ()) -> Estimate:
    """`clues` are what was known about each customer before the draw."""
    send = float(outcomes[~is_control].mean())
    control = float(outcomes[is_control].mean())
    if np.count_nonzero(outcomes) < FEWEST_EVENTS or not np.ptp(outcomes):
        return Estimate(send, control, send - control, math.nan, math.nan, 0.0)
    residuals = _residuals(outcomes, clues)
    moments = np.column_stack([residuals, residuals**2])
    total = moments.sum(axis=0)
    size = int(is_control.sum())
    random = np.random.default_rng(0)
    draws = (random.choice(len(moments), size, replace=False) for _ in range(_REDRAWS))
    redrawn = np.array([moments.take(draw, axis=0).sum(axis=0) for draw in draws])
    gaps, errors = _gap(redrawn.T, total, size, len(moments) - size)
    ratios = gaps / errors
    low = np.quantile(ratios, _TAIL, method="lower") - _TIE
    high = np.quantile(ratios, 1 - _TAIL, method="higher") + _TIE
    gap, error = _gap(moments[is_control].sum(axis=0), total, size, len(moments) - size)
    return Estimate(
        send=send,
        control=control,
        difference=float(gap),
        lower=float(gap - high * error),
        upper=float(gap - low * error),
        head_start=float(send - control - gap),
    )


def _gap(of_control: Floats, total: Floats, control: int, send: int) -> tuple[Floats, Floats]:
    """The difference of means and its standard error, from sums and sums of squares.

    The error is the larger of Welch's and that of both groups as one, since a small group in which
    little has happened shows too little spread.
    """
    mean_control, square_control = of_control / control
    mean_send = (total[0] - of_control[0]) / send
    square_send = (total[1] - of_control[1]) / send
    spread_control = square_control - mean_control**2
    spread_send = square_send - mean_send**2
    apart = spread_control / (control - 1) + spread_send / (send - 1)
    together = total[1] / (control + send - 1) * (1 / control + 1 / send)
    return mean_send - mean_control, np.sqrt(np.maximum(apart, together))


def _residuals(outcomes: Floats, clues: Sequence[Floats]) -> Floats:
    """Centred. Clues are taken in, the best first, for as long as they lower the error."""
    chosen = [np.ones(len(outcomes))]
    best = _left_out(outcomes, chosen)
    waiting = [clue / clue.std() for clue in clues if np.ptp(clue) > 0]
    while waiting:
        tried = [_left_out(outcomes, [*chosen, clue]) for clue in waiting]
        at = int(np.argmin([each @ each for each in tried]))
        if tried[at] @ tried[at] >= (1 - _TIE) * (best @ best):
            break
        chosen.append(waiting.pop(at))
        best = tried[at]
    if len(chosen) == 1:
        best = outcomes
    return best - best.mean()


def _left_out(outcomes: Floats, columns: list[Floats]) -> Floats:
    """Each residual of a fit without that customer, who could otherwise explain their lift away."""
    design = np.column_stack(columns)
    weights = design @ np.linalg.pinv(design.T @ design)
    leverage = (weights * design).sum(axis=1)
    if leverage.max() > 1 - _TIE:  # the others say nothing about this customer
        return np.full(len(outcomes), np.inf)
    return (outcomes - weights @ (design.T @ outcomes)) / (1 - leverage)


def smallest_lift(variance: float, send: int, control: int, is_count: bool = False) -> float:
    """The effect d that four draws in five would show: d² = z² (1/send + 1/control) variance.

    Further purchases come at random too, so for a count the variance grows by d.
    """
    factor = (ndtri(1 - _TAIL) + ndtri(_POWER)) ** 2 * (1 / send + 1 / control)
    if is_count:
        return float(factor / 2 + math.sqrt(factor**2 / 4 + factor * variance))
    return math.sqrt(factor * variance)
