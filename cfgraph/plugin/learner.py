"""The `Learner` base class. It can only gain methods with defaults."""

from collections.abc import Callable, Mapping, Sequence
from collections.abc import Set as AbstractSet
from typing import Any, ClassVar, NamedTuple, TypeAlias

import numpy as np

from cfgraph.base.arrays import Flags, Floats, Indices
from cfgraph.base.settings import Component
from cfgraph.graph.kernel.kernel import Kernel
from cfgraph.graph.view import PARTS, GraphView
from cfgraph.plugin.task import Batch, Task

State: TypeAlias = Mapping[str, Any]
"""NumPy arrays, SciPy sparse matrices and JSON values. The core saves it, without pickle."""


class KernelRidge(NamedTuple):
    """A learner's word that it is kernel ridge regression, and how its variance is scaled."""

    weights: Mapping[str, float]  # of the kernel's terms
    ridge: float
    noise: float  # in the kernel's units
    belief: float  # ratings' worth of belief that a user is as predictable as anyone
    # Each (w, τ in days) adds w . exp(-|t - t′| / τ). Only the last reaches a rating given now.
    moods: tuple[tuple[float, float], ...] = ()

    def variance(self, posterior: Any, misfit: Any, ratings: Any, spread: Any) -> Any:
        """The posterior variance of a Gaussian process, times the user's own shrunken scale."""
        terms = self.weights["constant"] + self.weights["who"] + self.weights["how"]
        usual = spread**2 / (self.noise + terms)
        scale = (np.maximum(misfit, 0) + self.belief * usual) / (ratings + self.belief)
        return scale * (posterior + self.noise)


class Learner(Component):
    """The base class of learners. Give it a `name` and implement `complete`; the rest is optional.

    Its settings are `self.settings`, an instance of the dataclass `Settings`. Methods must be pure:
    several threads call them at once, and they may know the user only through the task. An optional
    method returns None to say that it has nothing to offer. Wherever a method takes `state`, that
    is what `prepare` returned.

    Attributes:
        feedback: What it can learn from: "ratings", "likes" or "interactions".
        needs: The parts of the graph that it reads: "prior", "kernel", "neighbours", "ratings".
        select_by: How `fit` chooses its settings by default: "error" or "bound".
    """

    feedback: ClassVar[AbstractSet[str]] = frozenset(["ratings", "likes"])
    needs: ClassVar[AbstractSet[str]] = PARTS
    select_by: ClassVar[str] = "error"

    def complete(self, task: Task, state: State) -> Floats:
        """For each target, the predicted rating minus its prior; for interactions, a score."""
        raise NotImplementedError("a learner must implement complete()")

    def prepare(self, graph: GraphView, seed: int) -> State:
        """Work done once per graph. Return what `complete` needs; keep nothing on `self`."""
        return {}

    def check_state(self, state: State, items: int) -> None:
        """Raise ValueError if a state that was read from a file does not fit so many items.

        Compiled loops trust their indices.
        """

    def for_export(self) -> "Learner | None":
        """This learner with settings under which its state holds no user's rows, if any exist.

        In an exported model, per-item sums, `co_occurrence`, `most_similar` and `spectrum` keep to
        what five users stand behind. `matrix` and `sample` are the rows themselves.
        """
        return None if "ratings" in self.needs else self

    def complete_batch(self, batch: Batch, state: State) -> Floats | None:
        """For interactions: users × items scores, as `complete` would give one by one."""
        return None

    def as_kernel_ridge(self) -> KernelRidge | None:
        """If `complete` and `variance` are just that. `kernel_and_ridge` follows from it."""
        return None

    def solve_together(self, tasks: Sequence[Task], state: State) -> None:
        """Work that is cheaper for several users at once. Leave it in each task's `scratch`.

        The tasks have no targets yet. `complete` must also work where this was not called.
        """

    def prefixes(self, task: Task, state: State, lengths: Indices) -> Floats | None:
        """lengths × targets: `complete` on the first so many ratings, faster than refitting."""
        return None

    def refits(self, task: Task, state: State, kept: Flags) -> Floats | None:
        """rows × targets: `complete` on the ratings that each row marks, faster than refitting."""
        return None

    def kernel_and_ridge(self, task: Task, state: State) -> tuple[Kernel, float] | None:
        """A kernel that no rating of this user went into, and a ridge that suits it.

        They give the Rademacher bound over customers. It is the tighter, the nearer `complete` is
        to ridge regression with this kernel. By default they come from `as_kernel_ridge`.
        """
        declared = self.as_kernel_ridge()
        if declared is None:
            return None
        return task.graph.kernel_with(**declared.weights), declared.ridge

    def variance(self, task: Task, state: State) -> Floats | None:
        """Each target's expected squared error, up to a factor. It shapes the intervals."""
        return None

    def leave_one_out(self, task: Task, state: State) -> Floats | None:
        """Each rating minus its prediction from the others.

        With this and a setting `choice`, cfgraph learns what these errors have to do with the
        items that a user chose to rate, and adds that to the predictions.
        """
        return None

    def contributions(self, task: Task, state: State) -> Floats | None:
        """targets × rated: each rating's part in each result. A row sums to `complete`'s value."""
        return None

    def stability(self, task: Task, state: State) -> float | None:
        """The most that any prediction can move when one rated item is swapped for another.

        It must hold on all of `task.items`, for every history of this length and all ratings on the
        scale.
        """
        return None

    def norm_ball(self, task: Task, state: State) -> tuple[float, float] | None:
        """A radius for the solution's kernel norm, and the kernel's trace on `task.items`.

        The norm must stay within the radius for every history of this length.
        """
        return None

    def maximise(self, task: Task, state: State, signs: Floats) -> Floats | None:
        """For each row of `signs`, at least its largest dot product with a possible labelling.

        `signs` has a column for each of `task.items`. A labelling marks each as a like (+1) or a
        dislike (-1), and is possible if the learner returns it for some history of this length.
        """
        return None

    def expected_maximum(self, task: Task, state: State, probability: float) -> float | None:
        """The exact mean of that maximum, where each sign is +1 or -1 with this chance each."""
        return None

    def log_prior(self, task: Task, state: State) -> float | None:
        """The log probability of the returned labelling, under a prior fixed before any rating."""
        return None

    def settings_grid(self, graph: GraphView) -> Mapping[str, Sequence[Any]]:
        """Values for `fit` to choose among. For ratings they must not depend on the ratings."""
        return {}

    def tuning_loss(self, tasks: Sequence[Task]) -> Callable[[Any], float] | None:
        """A fast function from a `Settings` to its error on these users, instead of a hold-out."""
        return None
