"""What a learner is asked: one user's `Task`, or a `Batch` of histories."""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from cfgraph.base.arrays import Floats, Indices
from cfgraph.graph.view import GraphView


@dataclass(frozen=True, kw_only=True, eq=False)
class Task:
    """One user's history, and the items to predict for them. Items are indices.

    Attributes:
        graph: The item graph, already without this user where that is possible.
        rated: The items that the user rated, in no particular order. There may be none.
        ratings: Their ratings; for interactions, their counts.
        residuals: Each rating minus its item's prior; for interactions, the counts again.
        targets: The items to predict, which may include rated ones.
        universe: The items that a bound is about. None is the whole catalogue.
        ages: With dates, the days from each rated item to the model's latest row.
        seed: For any random choice.
        times: With dates, when each item was rated, in days since 1970.
        target_times: The same for the targets, where the question says when.
        scratch: Work that calls about the same ratings can share, such as a factorisation.
    """

    graph: GraphView
    rated: Indices
    ratings: Floats
    residuals: Floats
    targets: Indices
    universe: Indices | None = None
    ages: Floats | None = None
    seed: int = 0
    times: Floats | None = None
    target_times: Floats | None = None
    scratch: dict[Any, Any] = field(default_factory=dict, init=False, repr=False)

    @property
    def items(self) -> Indices:
        """The items that a bound is about, rated or not, in ascending order."""
        return self.graph.catalogue if self.universe is None else self.universe

    @property
    def unrated(self) -> Indices:
        """Those of `items` that the user has not rated."""
        return np.setdiff1d(self.items, self.rated, assume_unique=True)

    @property
    def reach(self) -> float:
        """The largest residual that the scale allows on any of `items`."""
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
    """Several users' histories of interactions, laid out like the rows of a CSR matrix.

    Attributes:
        graph: The item graph.
        indptr: User k has the entries from `indptr[k]` to `indptr[k + 1]`.
        items: Each entry's item.
        counts: Each entry's count.
        ages: With dates, the days from each entry to the model's latest row.
    """

    graph: GraphView
    indptr: Indices
    items: Indices
    counts: Floats
    ages: Floats | None
