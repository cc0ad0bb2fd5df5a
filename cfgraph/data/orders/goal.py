"""In a log without purchases, the strongest kind of event stands for one."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from cfgraph.base.arrays import Floats
from cfgraph.data.lines import Lines

WEIGHT_DIGITS = 9  # so that a weight is the same number after it was divided and multiplied


def goal_of(lines: Lines) -> float:
    """The weight from which an event means that the user has the item."""
    if not lines.events or lines.value is None:
        return 1.0
    return min(float(lines.value.max(initial=0)), 1.0) or 1.0


def against_goal(lines: Lines, goal: float) -> Lines:
    """From each event's own weight to its share of the goal."""
    if not lines.events or lines.value is None:
        return lines
    lines = _reweighed(lines, lambda own: np.where(own >= goal, np.maximum(own, 1), own / goal))
    values = np.asarray(lines.value)
    return replace(lines, is_graded=bool(((values > 0) & (values < 1)).any()))


def with_own_weights(lines: Lines, goal: float) -> Lines:
    """The way back, since a later file may bring a stronger kind."""
    if not lines.events or goal == 1:
        return lines
    lines = _reweighed(lines, lambda own: np.where(own > 1, own, (own * goal).round(WEIGHT_DIGITS)))
    return replace(lines, is_graded=False)


def _reweighed(lines: Lines, change: Callable[[Floats], Floats]) -> Lines:
    guests = lines.guests and _reweighed(lines.guests, change)
    return replace(lines, value=change(lines.named_rows().rows.value), guests=guests)
