"""What the learners that decide between like and dislike share."""

import numpy as np

from cfgraph.plugin import Floats, Indices, Task


def prior_labels(task: Task, group: Indices) -> np.ndarray:
    """One label per group, from the mean prior of its catalogue items.

    A label per item would leave the class of labellings that the bounds are about.
    """
    graph = task.graph
    known, count = graph.catalogue, int(group.max()) + 1
    size = np.bincount(group[known], minlength=count)
    mean = np.zeros(count)
    mean[group] = graph.prior
    total = np.bincount(group[known], graph.prior[known], count)
    return graph.scale.likes(np.where(size > 0, total / np.maximum(size, 1), mean))


def residuals_of_labels(task: Task, liked: np.ndarray) -> Floats:
    """A label stands for the user's usual rating on its side of the like threshold."""
    scale = task.graph.scale
    levels = [scale.low, scale.high]
    if not scale.binary:
        sides = [task.ratings[scale.likes(task.ratings) == side] for side in (False, True)]
        middles = [(end + scale.like_threshold) / 2 for end in levels]
        levels = [(r.sum() + mid) / (len(r) + 1) for r, mid in zip(sides, middles, strict=True)]
    # The nudge keeps rounding from carrying a label across the threshold or off the scale's end.
    nudge = 1e-9 * max(abs(scale.low), abs(scale.high))
    return np.where(liked, levels[1] + nudge, levels[0] - nudge) - task.graph.prior[task.targets]
