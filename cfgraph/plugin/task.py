"""What a learner is asked: one user's `Task`, or a `Batch` of histories."""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from cfgraph.base.arrays import Floats, Indices
from cfgraph.graph.view import GraphView


@dataclass(frozen=True, kw_only=True, eq=False)
class Task:
    """Items are indices. For interactions, `ratings` and `residuals` both hold the counts."""

    graph: GraphView  # already without this user, where that is possible
    rated: Indices  # S, in no particular order; it may be empty
    ratings: Floats
    residuals: Floats  # ratings - prior
    targets: Indices  # the items to predict, which may include rated ones
    universe: Indices | None = None  # X; None is the catalogue
    ages: Floats | None = None  # with dates: days from each rated item to the model's latest row
    seed: int = 0
    times: Floats | None = None  # with dates: when each item was rated, in days since 1970
    target_times: Floats | None = None  # likewise for the targets, where the question says when
    # Work that calls about the same ratings can share, such as a factorisation.
    scratch: dict[Any, Any] = field(default_factory=dict, init=False, repr=False)

    @property
    def items(self) -> Indices:
        """X, in ascending order."""
        return self.graph.catalogue if self.universe is None else self.universe

    @property
    def unrated(self) -> Indices:
        """U: X without S."""
        return np.setdiff1d(self.items, self.rated, assume_unique=True)

    @property
    def reach(self) -> float:
        """M: the largest residual that the scale allows on X."""
        return float(self.graph.scale.farthest(self.graph.prior[self.items]).max(initial=0))

    def about(self, targets: Indices, target_times: Floats | None = None) -> "Task":
        """The same ratings and scratch space, with other targets."""
        task = object.__new__(Task)
        vars(task).update(vars(self), targets=targets, target_times=target_times)
        return task

    def keeping(self, which: slice | np.ndarray) -> "Task":
        """Only some of the ratings, chosen by a slice, a mask or positions."""
        return replace(
            self,
            rated=self.rated[which],
            ratings=self.ratings[which],
            residuals=self.residuals[which],
            ages=None if self.ages is None else self.ages[which],
            times=None if self.times is None else self.times[which],
        )


@dataclass(frozen=True, kw_only=True, eq=False)
class Batch:
    """Histories of interactions: user k has the entries from `indptr[k]` to `indptr[k + 1]`."""

    graph: GraphView
    indptr: Indices
    items: Indices
    counts: Floats
    ages: Floats | None
