"""The difference between two random groups, with a 95% interval.

1. Each customer's outcome is foretold from what was known before the draw, by least squares on all
   the other customers. That takes no notice of the groups.
2. The estimate is the difference between the groups' mean residuals.
3. The interval's ends are quantiles of the studentised difference over new random groups, in place
   of the normal's. So without an effect it holds zero in 95% of draws, however heavy the tails.
   With an effect that varies between customers it is right for large groups.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.special import ndtri

from cfgraph.base.arrays import Flags, Floats

FEWEST_IN_A_GROUP = 2  # to have a variance
_FEWEST_EVENTS = 5  # outcomes other than 0 that are due to the smaller group, to tell its spread
_TAIL = 0.025  # of the 95% interval, on each side
_POWER = 0.8  # the convention in planning experiments
_REDRAWS = 1999  # move an end by about 3% of its distance from the estimate
_TIE = 1e-9  # a difference that is only rounding


class Estimate(NamedTuple):
    """Per customer. `difference` is `send` less `control` less `head_start`."""

    send: float
    control: float
    difference: float
    lower: float  # NaN where too little has happened
    upper: float
    head_start: float


class Comparison:
    """All that does not depend on who is in which group."""

    def __init__(self, outcomes: Floats, clues: Sequence[Floats], control: int) -> None:
        """`clues` were known of each customer before the draw. `control` is that group's size."""
        self._outcomes = outcomes
        self._sizes = control, len(outcomes) - control
        self._moments = None
        due = np.count_nonzero(outcomes) * min(self._sizes) / len(outcomes)
        if due < _FEWEST_EVENTS or not np.ptp(outcomes):
            return
        residuals = _fit_residuals(outcomes, clues)
        moments = np.column_stack([residuals, residuals**2])
        random = np.random.default_rng(0)
        draws = (
            random.choice(len(outcomes), control, replace=False, shuffle=False)
            for _ in range(_REDRAWS)
        )
        sums = np.array([np.ones(control) @ moments.take(draw, axis=0) for draw in draws])
        gaps, errors = _compute_gap(sums.T, moments.sum(axis=0), *self._sizes)
        self._moments = moments
        self._low = np.quantile(gaps / errors, _TAIL, method="lower") - _TIE
        self._high = np.quantile(gaps / errors, 1 - _TAIL, method="higher") + _TIE

    def between(self, is_control: Flags) -> Estimate:
        send = float(self._outcomes[~is_control].mean())
        control = float(self._outcomes[is_control].mean())
        moments = self._moments
        if moments is None:
            return Estimate(send, control, send - control, math.nan, math.nan, 0.0)
        gap, error = _compute_gap(
            moments[is_control].sum(axis=0), moments.sum(axis=0), *self._sizes
        )
        head_start = round(float(send - control - gap), 12) + 0.0  # and no negative zero
        lower = float(gap - self._high * error)
        upper = float(gap - self._low * error)
        return Estimate(send, control, float(gap), lower, upper, head_start)


def estimate(outcomes: Floats, is_control: Flags, clues: Sequence[Floats] = ()) -> Estimate:
    return Comparison(outcomes, clues, int(is_control.sum())).between(is_control)


def _compute_gap(
    of_control: Floats, total: Floats, control: int, send: int
) -> tuple[Floats, Floats]:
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


def _fit_residuals(outcomes: Floats, clues: Sequence[Floats]) -> Floats:
    """Centred. Clues are taken in, the best first, for as long as they lower the error."""
    chosen = [np.ones(len(outcomes))]
    best = _leave_each_out(outcomes, chosen)
    waiting = [clue / clue.std() for clue in clues if np.ptp(clue) > 0]
    while waiting:
        tried = [_leave_each_out(outcomes, [*chosen, clue]) for clue in waiting]
        at = int(np.argmin([each @ each for each in tried]))
        if tried[at] @ tried[at] >= (1 - _TIE) * (best @ best):
            break
        chosen.append(waiting.pop(at))
        best = tried[at]
    if len(chosen) == 1:
        best = outcomes
    return best - best.mean()


def _leave_each_out(outcomes: Floats, columns: Sequence[Floats]) -> Floats:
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
