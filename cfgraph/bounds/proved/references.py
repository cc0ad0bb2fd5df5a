"""The learners that the bounds refit. None has seen the users whom the bound is about.

A bound adds their distance from the served predictions, so it is tightest where they are the
served learner itself. For a proof, kernel ridge with an exact leave-out stands in where that is not
possible, and for every plugin: nothing that a plugin computes may carry a proof.
"""

from dataclasses import dataclass, field, replace

from cfgraph.base.arrays import Flags, Indices
from cfgraph.base.memo import Memo
from cfgraph.bounds.proved.refitting import Reference
from cfgraph.data.histories import Histories, History
from cfgraph.graph.building import build_graph, with_parts
from cfgraph.graph.config import GraphConfig
from cfgraph.graph.item_graph import ItemGraph
from cfgraph.graph.kernel.backend import LeftOut
from cfgraph.graph.view import GraphView
from cfgraph.learners.predict.leave_out import (
    SAMPLE_RATINGS,
    LeaveUserOut,
    fold_of,
    sample_of,
)
from cfgraph.learners.predict.trained import TrainedLearner
from cfgraph.learners.predict.user import UserPredictor, left_out
from cfgraph.learners.registry import default_learner, registry
from cfgraph.plugin import Learner

_MOST_FOLDED_ITEMS = 50_000  # beyond it, five more graphs would outweigh the model


@dataclass(frozen=True, eq=False)
class References:
    """Each one is built when a bound first asks for it, and none is saved."""

    untuned: Learner  # the served learner with only the settings that no rating chose
    _memo: Memo = field(default_factory=Memo, init=False)

    def free_of(self, user: LeftOut | None, served: TrainedLearner) -> Reference:
        """A built-in learner without one user. `user` is what the served graph holds of them."""
        graph = served.graph
        if served.is_trusted and (user is None or not served.leak):
            return self.own(user, served)
        is_small = graph.moments.overall[0] <= SAMPLE_RATINGS and can_fold(graph)
        if served.is_trusted and user is not None and is_small:
            return self.without_fold(fold_of_user(user, graph), served)
        ridge = self._memo.get("ridge", lambda: _exact_ridge(served.graph))
        return Reference(ridge, _view_without(ridge, user))

    def own(self, user: LeftOut | None, served: TrainedLearner) -> Reference:
        """The served kind of learner, even a plugin. It is free of the user but for its `leak`."""
        if user is None or served.leak:
            return Reference(served, served.view(user))
        untuned = self._untuned(served)
        return Reference(untuned, _view_without(untuned, user))

    def _untuned(self, served: TrainedLearner) -> TrainedLearner:
        graph = self._with_raw_means(served).graph
        return self._memo.get("untuned", lambda: TrainedLearner.of(graph, self.untuned))

    def without_fold(self, fold: int, served: TrainedLearner) -> Reference:
        """The served kind of learner on a graph without a whole fold. It needs `can_fold`."""
        others = self._memo.get("others", lambda: LeaveUserOut(served))
        trained = others.trained(self.untuned, fold)
        return Reference(trained, trained.view())

    def plain(self, user: UserPredictor) -> UserPredictor:
        """For the papers' bounds: no choice term, times or correction, exact leave-out."""
        if user.shift is not None:
            user = replace(user, shift=None)
        trained = user.trained
        view = user.task.graph
        if view._user is not None and not trained.leak and not view._moments.centring.is_raw:
            trained = self._with_raw_means(trained)
            view = _view_without(trained, view._user)
        elif trained.choice is None and (user.task.times is None or not trained.is_built_in):
            return user
        task = trained.task(view, History(user.task.rated, user.task.ratings), user.task.items)
        return _OnEveryItem(replace(trained, choice=None), task, user.history, user.candidates)

    def _with_raw_means(self, served: TrainedLearner) -> TrainedLearner:
        """For a learner without a `leak`. Such a graph only indexes the rows, as opening does."""
        if served.graph.moments.centring.is_raw:
            return served

        def build() -> TrainedLearner:
            graph = replace(_raw_graph(served.graph), neighbours=served.graph.neighbours)
            return TrainedLearner(
                with_parts(graph, served.learner.needs), served.learner, served.state
            )

        return self._memo.get("raw", build)


class _OnEveryItem(UserPredictor):
    """Its graph may be of a sample of the users, and X is still the served graph's catalogue."""

    def is_cold(self, items: Indices) -> Flags:
        return items < 0


def can_fold(graph: ItemGraph) -> bool:
    """Whether graphs without a fold can be built on demand. A plugin's builder may be absent."""
    builder = graph.config.builder
    return graph.size <= _MOST_FOLDED_ITEMS and (builder is None or registry.is_built_in(builder))


def fold_of_user(user: LeftOut, graph: ItemGraph) -> int:
    keys = graph.rows.ratings.users.texts[[user.row]]
    return int(fold_of(keys, graph.config.seed)[0])


def _view_without(trained: TrainedLearner, user: LeftOut | None) -> GraphView:
    rows = Histories.of(trained.graph.rows.ratings)
    return trained.view(None if user is None else left_out(rows, user.row))


def _raw_graph(graph: ItemGraph) -> ItemGraph:
    settings = replace(graph.config.settings, form="sparse", shrinkage=0.0)
    if graph.backend_name == "dense":
        settings = replace(settings, form="dense")
    return build_graph(sample_of(graph), replace(graph.config, settings=settings), graph.similarity)


def _exact_ridge(graph: ItemGraph) -> TrainedLearner:
    """It has no settings to choose and no factors to find: it only indexes the rows by item."""
    if "kernel" not in graph.exact_parts:  # a builder's similarity has seen every user
        config = GraphConfig(seed=graph.config.seed, content=graph.config.content)
        graph = _raw_graph(replace(graph, config=config, similarity=None))
    elif graph.backend is None or not graph.moments.centring.is_raw:
        graph = _raw_graph(graph)
    return TrainedLearner.of(graph, default_learner("ratings")())
