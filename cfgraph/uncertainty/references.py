"""The predictors that the sequential bound bets on. None has seen the user whom it is about.

The bound adds their distance from the served predictions, so it is tightest where they are the
served learner itself. Kernel ridge with an exact leave-out stands in where that is not possible,
and for every plugin: nothing that a plugin computes may carry a proof.
"""

from dataclasses import dataclass, field, replace

from cfgraph.base.memo import Memo
from cfgraph.data.histories import Histories
from cfgraph.graph.backend import LeftOut
from cfgraph.graph.building import build_graph
from cfgraph.graph.config import GraphConfig, GraphSettings
from cfgraph.graph.item_graph import ItemGraph
from cfgraph.graph.view import GraphView
from cfgraph.plugin import Learner
from cfgraph.prediction.learner import TrainedLearner
from cfgraph.prediction.user import left_out
from cfgraph.registry import default_learner
from cfgraph.uncertainty.leave_out import FOLDS, SAMPLE_RATINGS, LeaveUserOut, fold_of, sample_of

_MOST_FOLDED_ITEMS = 50_000  # beyond it, five more graphs would outweigh the model


@dataclass(frozen=True, eq=False)
class References:
    untuned: Learner  # the served learner with only the settings that no rating chose
    folds: tuple[TrainedLearner, ...] = ()  # the same, each on a graph without one fold of users
    _memo: Memo = field(default_factory=Memo, init=False)

    @classmethod
    def of(cls, served: TrainedLearner, untuned: Learner, others: LeaveUserOut) -> "References":
        graph = served.graph
        small = graph.moments.overall[0] <= SAMPLE_RATINGS and graph.size <= _MOST_FOLDED_ITEMS
        if not (served.is_trusted and served.leak and small):
            return cls(untuned)
        folds = (others.trained(untuned, fold) for fold in range(FOLDS))
        return cls(untuned, tuple(replace(f, graph=replace(f.graph, source=None)) for f in folds))

    def free_of(
        self, user: LeftOut | None, served: TrainedLearner
    ) -> tuple[TrainedLearner, GraphView]:
        """`user` is what the served graph holds of them."""
        graph = served.graph
        if served.is_trusted and user is None:
            return served, served.view()
        if served.is_trusted and not served.leak:
            own = TrainedLearner(graph, self.untuned, served.state)
            return own, own.view(user)
        if user is not None and self.folds:
            keys = graph.rows.ratings.users.texts[[user.row]]
            fold = self.folds[fold_of(keys, graph.config.seed, len(self.folds))[0]]
            return fold, fold.view()
        ridge = self._memo.get("ridge", lambda: _exact_ridge(graph))
        rows = Histories.of(ridge.graph.rows.ratings)
        return ridge, ridge.view(None if user is None else left_out(rows, user.row))


def _exact_ridge(graph: ItemGraph) -> TrainedLearner:
    """It has no settings to choose and no factors to find: it only indexes the rows by item."""
    if "kernel" not in graph.exact_parts or graph.backend is None:
        config = GraphConfig(GraphSettings(form="sparse"), seed=graph.config.seed)
        graph = build_graph(sample_of(graph), config)
    return TrainedLearner.of(graph, default_learner("ratings")())
