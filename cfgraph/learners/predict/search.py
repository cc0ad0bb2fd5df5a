"""Searching a learner's grid of settings, one setting at a time."""

import math
import numbers
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any

import numpy as np

from cfgraph.base.notices import progress
from cfgraph.graph.view import GraphView
from cfgraph.plugin import Floats, Learner

Grid = Mapping[str, Sequence[Any]]
Loss = Callable[[Learner], Any]
_STANDARD_ERRORS = 2.0


def open_grid(learner: Learner, graph: GraphView, fixed: Collection[str]) -> Grid:
    with learner.blamed("listing its grid"):
        grid = learner.settings_grid(graph)
        return {key: list(values) for key, values in grid.items() if key not in fixed}


def grid_size(start: Learner, grid: Grid) -> int:
    """How many settings a search can end at. Keeping a starting value is a choice too."""
    return math.prod(
        len(values) + (getattr(start.settings, key, None) not in values)
        for key, values in grid.items()
    )


def is_significant(gains: Floats) -> bool:
    """Whether independent gains add up to more than chance would."""
    return bool(gains.sum() > _STANDARD_ERRORS * gains.std() * len(gains) ** 0.5)


def descend(
    start: Learner, grid_of: Callable[[Learner], Grid], loss: Loss, margin: float, rounds: int = 1
) -> Learner:
    """A setting changes only if that lowers the loss by the share `margin`, so noise does not.

    A loss may come as an array of each user's part. Then the gain must also be significant.
    """
    known: dict[str, Any] = {}

    def remembered(learner: Learner) -> float:
        key = repr(learner)
        if key not in known:
            known[key] = np.atleast_1d(loss(learner))
        return float(known[key].sum())

    def is_better(found: Learner, best: Learner) -> bool:
        least = margin * abs(remembered(best))
        gain = known[repr(best)] - known[repr(found)]
        return bool(gain.sum() > least) and is_significant(gain)

    best = start
    steps = len(grid_of(start))
    for _ in range(rounds):
        done: set[str] = set()
        # One choice, such as a filter, can bring other settings into the grid.
        for _ in progress(range(steps + 2), "Choosing settings", steps + 2):
            grid = grid_of(best)
            key = next((key for key in grid if key not in done), None)
            if key is not None:
                done.add(key)
                tried = sorted(_along(best, key, grid[key], remembered), key=remembered)
                best = next((found for found in tried if is_better(found, best)), best)
    return best


def _along(
    best: Learner, key: str, values: Sequence[Any], loss: Callable[[Learner], float]
) -> list[Learner]:
    """Numbers are tried outward from the current one, until they stop helping."""
    current = getattr(best.settings, key, None)
    if not all(isinstance(value, numbers.Real) for value in (current, *values)):
        return [best, *(best.with_settings(**{key: value}) for value in values)]
    found = [best]
    least = loss(best)
    above, below = (sorted(v for v in values if side * (v - current) > 0) for side in (1, -1))
    for walk in (above, below[::-1]):
        for value in walk:
            trial = best.with_settings(**{key: value})
            own = loss(trial)
            if own > least:
                break
            least = own
            found.append(trial)
    return found
