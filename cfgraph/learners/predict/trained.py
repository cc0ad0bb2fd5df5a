"""`TrainedLearner`: a learner prepared on a graph. Everything that it returns is checked here."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from cfgraph.base.arrays import Array, Floats, Indices, slices
from cfgraph.base.checkpoints import checkpoint
from cfgraph.base.compiled import compiled
from cfgraph.base.errors import PluginError
from cfgraph.base.spelling import option
from cfgraph.base.threads import once
from cfgraph.data.histories import Histories, History
from cfgraph.data.times import DAY, UNDATED
from cfgraph.graph.building import with_parts
from cfgraph.graph.item_graph import ItemGraph
from cfgraph.graph.kernel.backend import LeftOut
from cfgraph.graph.view import GraphView
from cfgraph.learners.registry import registry
from cfgraph.plugin import Batch, Learner, State, Task

_OWN_COPIES = ("rated", "ratings", "residuals")
_NOTHING = np.zeros(0, np.int32)
# Beyond these sizes a learner spends most of its time in compiled code, so threads help.
_MANY_ITEMS, LONG_HISTORY = 2000, 120


class ChoiceTerm(NamedTuple):
    """What a user chose to rate says how they rate. Both arrays are items × directions."""

    basis: Floats  # a user's embedding is the sum of their items' rows, at unit length
    by_item: Floats  # an item's prediction moves by its row times that embedding

    def shift(self, rated: Indices, items: Indices) -> Floats:
        return _shift(*self, np.asarray(rated, np.int32), np.asarray(items, np.int32))


@compiled
def _shift(basis: Array, by_item: Array, rated: Array, items: Array) -> Array:
    total = np.zeros(basis.shape[1])
    for item in rated:
        for k in range(len(total)):
            total[k] += basis[item, k]
    length = np.sqrt(max(dot(total, total), 1e-20))
    shifts = np.empty(len(items))
    for at in range(len(items)):
        shifts[at] = dot(by_item[items[at]], total) / length
    return shifts


@compiled
def dot(left: Array, right: Array) -> float:
    total = 0.0
    for at in range(len(left)):
        total += left[at] * right[at]
    return total


@dataclass(frozen=True, eq=False)
class TrainedLearner:
    graph: ItemGraph
    learner: Learner
    state: State
    choice: ChoiceTerm | None = None  # added to what the learner predicts

    @classmethod
    def of(cls, graph: ItemGraph, learner: Learner) -> "TrainedLearner":
        if not graph.config.may_hold_users:
            learner = learner.for_export() or learner
        graph = with_parts(graph, learner.needs)
        learner = learner.with_settings()  # a copy, in case it keeps something on itself
        with learner.blamed("preparing"):
            state = learner.prepare(GraphView(graph, None, learner.needs), graph.config.seed)
            return cls(graph, learner, dict(state or {}))

    def __reduce__(self) -> tuple[Any, ...]:
        return TrainedLearner, (self.graph, self.learner, self.state, self.choice)

    def offers(self, method: str) -> bool:
        return getattr(type(self.learner), method) is not getattr(Learner, method)

    @once
    def is_built_in(self) -> bool:
        return registry.is_built_in(self.learner)

    @once
    def is_trusted(self) -> bool:
        """Whether no plugin has a hand in its predictions, as the learner or through the graph."""
        builder = self.graph.config.builder
        return self.is_built_in and (builder is None or registry.is_built_in(builder))

    @once
    def leak(self) -> str | None:
        """What the learner reads that holds a training user's ratings, even in their own view."""
        needs = set(self.learner.needs)
        if self.offers("prepare") and (not needs or needs - self.graph.independent_parts):
            return "the learner's prepared state"
        if "neighbours" in needs - self.graph.exact_parts:
            return "the neighbour graph"
        return "the kernel's factors" if needs - self.graph.exact_parts else None

    @once
    def rarest(self) -> int:
        """The item that stands in for an unknown one."""
        return int(np.argmin(self.graph.moments.support))

    def gains_from_threads(self, lengths: Array) -> bool:
        """For users with histories of these lengths."""
        if "kernel" not in self.learner.needs and self.graph.size > _MANY_ITEMS:
            return True
        return float(np.square(lengths, dtype=float).sum()) > LONG_HISTORY**2 * len(lengths)

    def jobs(self, lengths: Array, size: int) -> tuple[list[Indices], list[Indices]]:
        """Users with histories of these lengths, as the light and the heavy jobs of `beside`."""
        is_heavy = (lengths > LONG_HISTORY) | self.gains_from_threads(lengths[:0])
        light, heavy = np.flatnonzero(~is_heavy), np.flatnonzero(is_heavy)
        heavy = heavy[np.argsort(-np.maximum(lengths[heavy], LONG_HISTORY), kind="stable")]
        return (
            [light[span] for span in slices(len(light), size)],
            [heavy[span] for span in slices(len(heavy), max(size // 4, 1))],
        )

    @once
    def _whole_view(self) -> GraphView:
        return GraphView(self.graph, None, {*self.learner.needs, "prior"})

    def view(self, user: LeftOut | None = None) -> GraphView:
        view = self._whole_view
        return view if user is None else GraphView(self.graph, user, view._needs)

    def days(self, times: Indices | None) -> Floats | None:
        """Times as a learner gets them: days since 1970, and the latest day if one is missing."""
        if times is None or self.graph.now is None:
            return None
        return np.where(times == UNDATED, self.graph.now, times) / DAY

    def ages(self, times: Indices | None) -> Floats | None:
        if times is None or self.graph.now is None:
            return None
        return np.maximum(float(self.graph.now) - times, 0) / DAY

    def task(self, view: GraphView, history: History, universe: Indices | None = None) -> Task:
        """One user's history, with no targets yet."""
        residuals = history.values
        if self.graph.feedback.is_explicit:
            residuals = residuals - view._moments.prior(history.items)
        return Task(
            graph=view,
            rated=history.items,
            ratings=history.values,
            residuals=residuals,
            targets=_NOTHING,
            universe=universe,
            ages=self.ages(history.times),
            times=self.days(history.times),
            seed=self.graph.config.seed,
        )

    def batch(self, histories: Histories) -> Batch:
        indptr, items, counts, times = histories
        view, ages = self.view(), self.ages(times)
        return Batch(graph=view, indptr=indptr, items=items, counts=counts, ages=ages)

    def ask(self, method: str, task: Task | Batch, shape: tuple[int, ...], *more: Any) -> Any:
        """Call a method of the learner, and insist on finite numbers of the right shape."""
        checkpoint()
        if self.is_built_in:
            return getattr(self.learner, method)(task, self.state, *more)
        if isinstance(task, Task):
            task = copied(task)
        with self.learner.blamed(f"running {method}()"):
            result = getattr(self.learner, method)(task, self.state, *more)
            if result is None and method != "complete":
                return None
            result = np.array(result, float)
        fault = f"the shape {result.shape} instead of {shape}"
        if result.shape == shape:
            if np.isfinite(result).all():
                return result
            fault = "NaN or infinity"
        raise PluginError(
            f"The learner '{self.learner.name}' returned {fault} from {method}(). "
            f"Fix that plugin, or choose another with {option('learner')}."
        )


def copied(task: Task) -> Task:
    """For a plugin, so that changing the arrays in place cannot reach a proof."""
    task = task.about(task.targets.copy(), task.target_times)
    vars(task).update({name: getattr(task, name).copy() for name in _OWN_COPIES})
    return task
