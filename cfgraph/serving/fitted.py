"""`Fitted`: a learner prepared on a graph. Everything it returns is checked here."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from cfgraph.base.arrays import Array, Flags, Floats, Indices
from cfgraph.base.errors import PluginError
from cfgraph.base.threads import once
from cfgraph.graph.blend import LeftOut
from cfgraph.graph.item_graph import ItemGraph
from cfgraph.graph.view import GraphView
from cfgraph.plugin import Batch, Learner, State, Task
from cfgraph.ratings.dates import DAY
from cfgraph.registry import registry
from cfgraph.serving.audience import Histories
from cfgraph.serving.novelty import novel_parts, plain_variance, spread_of

_NOTHING = np.zeros(0, np.int32)
_EVERYTHING = object()


def all_ratings(task: Task) -> tuple[Indices, Floats]:
    """The user's items and ratings, also those outside the catalogue."""
    return task.scratch.get(_EVERYTHING, (task.rated, task.ratings))


def is_novel(task: Task, items: Indices) -> Flags:
    """Outside the catalogue, or unknown altogether (-1)."""
    return (items < 0) | ~task.graph._in_catalogue[items]


@dataclass(frozen=True, eq=False)
class Fitted:
    graph: ItemGraph
    learner: Learner
    state: State

    @classmethod
    def of(cls, graph: ItemGraph, learner: Learner) -> "Fitted":
        learner = learner.with_settings()  # a copy, in case it keeps something on itself
        with learner.blamed("preparing"):
            state = learner.prepare(GraphView(graph, None, learner.needs), graph.blueprint.seed)
            return cls(graph, learner, dict(state or {}))

    def __reduce__(self) -> tuple[Any, ...]:
        return Fitted, (self.graph, self.learner, self.state)

    def offers(self, method: str) -> bool:
        return getattr(type(self.learner), method) is not getattr(Learner, method)

    @once
    def is_built_in(self) -> bool:
        return registry.is_built_in(self.learner)

    @once
    def leak(self) -> str | None:
        """What the learner reads that holds a training user's ratings, even in their own view."""
        needs = set(self.learner.needs)
        if self.offers("prepare") and (not needs or needs - self.graph.independent_parts):
            return "the learner's prepared state"
        if "neighbours" in needs - self.graph.exact_parts:
            return "the neighbour graph"
        return "the kernel's factors" if needs - self.graph.exact_parts else None

    def gains_from_threads(self, lengths: Array) -> bool:
        """Whether users with so many ratings keep the learner in compiled code most of the time."""
        on_whole_graph = "kernel" not in self.learner.needs and self.graph.size > 2000
        return on_whole_graph or float(np.square(lengths, dtype=float).sum()) > 120**2 * len(
            lengths
        )

    def warm(self) -> "Fitted":
        """Build the parts that serving will read, before threads ask for them together."""
        parts = {"kernel": "form", "neighbours": "neighbours"}
        for part in ("moments", *(parts[need] for need in parts.keys() & self.learner.needs)):
            getattr(self.graph, part)
        return self

    @once
    def _open_view(self) -> GraphView:
        return GraphView(self.graph, None, {*self.learner.needs, "prior"})

    def view(self, user: LeftOut | None = None) -> GraphView:
        view = self._open_view
        return view if user is None else GraphView(self.graph, user, view._needs)

    def task(
        self, view: GraphView, items: Indices, ratings: Floats, universe: Indices | None = None
    ) -> Task:
        """Ratings of items outside the catalogue are dropped: they are not a draw from X."""
        inside = view._in_catalogue[items]
        everything, items, ratings = (items, ratings), items[inside], ratings[inside]
        if universe is not None:
            universe = np.union1d(universe[view._in_catalogue[universe]], items)
        task = Task(
            graph=view,
            rated=items,
            ratings=ratings,
            residuals=ratings - view._moments.prior(items),
            targets=_NOTHING,
            universe=universe,
            seed=self.graph.blueprint.seed,
        )
        task.scratch[_EVERYTHING] = everything
        return task

    def ask(self, method: str, task: Any, shape: tuple[int, ...], *more: Any) -> Any:
        """Call a method of the learner, and insist on finite numbers of the right shape."""
        if self.is_built_in:
            return getattr(self.learner, method)(task, self.state, *more)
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
            "Fix that plugin, or choose another with --learner."
        )

    def predict(self, task: Task, targets: Indices) -> Floats:
        if not len(targets):
            return np.zeros(0)
        moments, novel = task.graph._moments, is_novel(task, targets)
        if novel.any():
            own_mean = moments.mean + novel_parts(moments, *all_ratings(task)).sum()
            predictions = np.full(len(targets), self.graph.scale.clip(own_mean))
            predictions[~novel] = self.predict(task, targets[~novel])
            return predictions
        residuals = self.ask("complete", task.about(targets), (len(targets),))
        return self.graph.scale.clip(moments.prior(targets) + residuals)

    @once
    def _rarest(self) -> int:
        return int(np.argmin(self.graph.moments.support))

    def spread(self, task: Task, targets: Indices, predictions: Floats) -> Floats:
        """The expected size of each prediction's error, up to a factor that calibration finds."""
        moments, stand_ins = task.graph._moments, np.where(targets < 0, self._rarest, targets)
        variance = self.ask("variance", task.about(stand_ins), (len(targets),))
        if variance is None:
            variance = np.full(len(targets), plain_variance(moments, task.residuals))
        return spread_of(moments, targets, predictions, variance)

    def batch(self, histories: Histories) -> Batch:
        indptr, items, counts, times = histories
        now = self.graph.now
        ages = None if times is None or now is None else np.maximum(float(now) - times, 0) / DAY
        return Batch(graph=self.view(), indptr=indptr, items=items, counts=counts, ages=ages)

    def basket_task(self, batch: Batch, user: int, targets: Indices) -> Task:
        span = slice(batch.indptr[user], batch.indptr[user + 1])
        return Task(
            graph=batch.graph,
            rated=batch.items[span],
            ratings=batch.counts[span],
            residuals=batch.counts[span],
            targets=targets,
            ages=None if batch.ages is None else batch.ages[span],
            seed=self.graph.blueprint.seed,
        )

    def scores(self, histories: Histories) -> Floats:
        """For interactions: users × items. A user without a history gets the popular items."""
        batch, size = self.batch(histories), self.graph.size
        scores = self.ask("complete_batch", batch, (histories.size, size))
        if scores is None:
            tasks = (self.basket_task(batch, u, np.arange(size)) for u in range(histories.size))
            scores = [self.ask("complete", task, (size,)) for task in tasks]
        scores = np.ascontiguousarray(scores, np.float32)
        scores[histories.indptr[1:] == histories.indptr[:-1]] = self.graph.popularity[0]
        return scores
