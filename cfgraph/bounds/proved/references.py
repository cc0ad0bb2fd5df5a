"""The learners that the bounds refit. None has seen the users whom the bound is about.

A bound adds their distance from the served predictions, so it is tightest where they are the
served learner itself. For a proof, kernel ridge with an exact leave-out stands in where that is not
possible, and for every plugin: nothing that a plugin computes may carry a proof.
"""

from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np

from cfgraph.base.arrays import Flags, Floats, Indices, stream
from cfgraph.base.memo import Memo
from cfgraph.base.threads import once
from cfgraph.bounds.formulas.losses import losses
from cfgraph.bounds.formulas.sequential import Prefixes
from cfgraph.bounds.formulas.stability import Gap, gap_between
from cfgraph.data.histories import Histories, History
from cfgraph.data.scale import Scale
from cfgraph.graph.building import build_graph, with_parts
from cfgraph.graph.item_graph import GraphRecipe, ItemGraph
from cfgraph.graph.kernel.backend import LeftOut
from cfgraph.graph.view import GraphView
from cfgraph.learners.predict.leave_out import (
    SAMPLE_RATINGS,
    LeaveUserOut,
    fold_of,
    sample_of,
)
from cfgraph.learners.predict.trained import TrainedLearner
from cfgraph.learners.predict.user import UserPredictor, left_out, solved_together
from cfgraph.learners.registry import default_learner, registry
from cfgraph.plugin import Learner, Task

# These limit the work. Every bound holds for any number of splits, orders and stages.
_CELLS = 100_000  # refits × items, where the fewest refits below allow it
_LONGEST_PREFIX = 1500  # ratings; also the longest history whose refits use a closed form
_FEWEST_STAGES = 16
_MOST_STAGES = 128
_FEWEST_TURNS = 8
_MOST_TURNS = 128
_REFITTED_PREFIXES = np.array([0, 1, 2, 4, 8, 12, 16, 24]) / 32  # of m, without a closed form
_MOST_FOLDED_ITEMS = 50_000  # beyond it, five more graphs would outweigh the model


class Reference(NamedTuple):
    """A learner to refit, and the view of its graph that it is to read."""

    trained: TrainedLearner
    view: GraphView


class Splits(NamedTuple):
    """Refits that each hold out some of the ratings."""

    kept: Flags  # splits × m
    predictions: Floats  # splits × n, for S and then U
    ratings: Floats
    scale: Scale

    def held_out_losses(self, metric: str) -> Floats:
        on_rated = self.predictions[:, : len(self.ratings)]
        return losses(metric, on_rated, self.ratings, self.scale)[~self.kept]

    def gap(self, metric: str, served: Floats) -> Gap:
        weights = np.full(len(self.kept), 1 / len(self.kept))
        on_unrated = self.predictions[:, len(self.ratings) :]
        return gap_between(metric, served, on_unrated, weights, self.scale)


class Refitter:
    """One user's ratings, as a reference sees them. Predictions are clipped, for S and then U."""

    def __init__(self, reference: Reference, task: Task, unrated: Indices, key: str = "") -> None:
        """`key` tells the users of one bound apart, whose splits must be independent."""
        view = reference.view
        self.key = key
        self.trained = reference.trained
        self.scale = view.scale
        targets = np.concatenate([task.rated, unrated])
        self.prior = view._moments.prior(targets)
        ratings = self.scale.clip(task.ratings)
        self.task = replace(
            task,
            graph=view,
            ratings=ratings,
            residuals=ratings - self.prior[: len(ratings)],
            targets=targets,
            universe=task.items,
            times=None,  # having a time would tell which items are in S
            ages=None,
            target_times=None,
        )

    def random(self, purpose: str) -> np.random.Generator:
        """Seeded by S as well: one fixed shuffle of a sorted list is not a random order."""
        return stream(self.task.seed, purpose + self.key, self.task.rated)

    def splits(self, held_out: int, count: int) -> Splits:
        """Independent uniform splits."""
        ranks = np.tile(np.arange(len(self.task.rated)), (count, 1))
        return self._refit(self.random("splits").permuted(ranks, axis=1) >= held_out)

    def turns(self) -> Splits:
        """Each rating is held out alone. Where that is slow, a uniform sample of them is."""
        m = len(self.task.rated)
        count = _FEWEST_TURNS
        if self._has_quick_refits:
            count = int(np.clip(_CELLS // len(self.prior), _FEWEST_TURNS, _MOST_TURNS))
        held_out = self.random("turns").permutation(m)[:count]
        return self._refit(held_out[:, None] != np.arange(m))

    @once
    def _has_quick_refits(self) -> bool:
        """Whether a learner has a closed form depends on its settings, so it is tried."""
        if len(self.task.rated) > _LONGEST_PREFIX:
            return False
        trial = self.task.keeping(slice(1)).about(self.task.targets[:1])
        return self.trained.ask("refits", trial, (1, 1), np.ones((1, 1), bool)) is not None

    @once
    def _has_quick_prefixes(self) -> bool:
        trial = self.task.keeping(slice(0)).about(self.task.targets[:1])
        return self.trained.ask("prefixes", trial, (1, 1), np.zeros(1, int)) is not None

    def _refit(self, kept: Flags) -> Splits:
        """On the ratings that each row of `kept` marks."""
        predictions = self.scale.clip(self.prior + self._residuals(self.task, kept))
        return Splits(kept, predictions, self.task.ratings, self.scale)

    def _residuals(self, task: Task, kept: Flags) -> Floats:
        shape = len(kept), len(task.targets)
        if self._has_quick_refits:
            found = self.trained.ask("refits", task, shape, kept.copy())
            if found is not None:
                return found
        parts = (task.keeping(row) for row in kept)
        users = (UserPredictor(self.trained, p, History(p.rated, p.ratings)) for p in parts)
        return np.array(
            [self.trained.ask("complete", user.task, shape[1:]) for user in solved_together(users)]
        )

    def prefixes(self, most_orders: int) -> Prefixes:
        """Many prefixes in several orders where that is cheap; else a few, in one order."""
        m = len(self.task.rated)
        n = len(self.prior)
        lengths = np.unique((_REFITTED_PREFIXES * m).astype(int))
        count = 1
        if self._has_quick_prefixes or self._has_quick_refits:
            lengths = _prefix_lengths(min(m, _LONGEST_PREFIX), n)
            count = int(np.clip(_CELLS // (len(lengths) * n), 1, most_orders))
        orders = self.random("order").permuted(np.tile(np.arange(m), (count, 1)), axis=1)
        stages = np.empty((count, len(lengths), n))
        for order, own in zip(orders, stages, strict=True):
            columns = np.concatenate([order, np.arange(m, n)])
            task = self.task.keeping(order[: lengths[-1]]).about(self.task.targets[columns])
            residuals = self.trained.ask("prefixes", task, own.shape, lengths)
            if residuals is None:
                residuals = self._residuals(task, np.arange(lengths[-1]) < lengths[:, None])
            np.clip(residuals + self.prior[columns], self.scale.low, self.scale.high, out=own)
        return Prefixes(lengths, self.task.ratings[orders], stages)


def _prefix_lengths(m: int, n: int) -> Indices:
    """All of them, or else the more of the short ones, since a learner changes fastest at first."""
    count = int(np.clip(_CELLS // n, _FEWEST_STAGES, _MOST_STAGES))
    if m <= count:
        return np.arange(m)
    return np.unique((np.linspace(0, 1, count) ** 2 * (m - 1)).astype(int))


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
        graph = self._with_raw_means(served).graph
        untuned = self._memo.get("untuned", lambda: TrainedLearner.of(graph, self.untuned))
        return Reference(untuned, _view_without(untuned, user))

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
        config = GraphRecipe(seed=graph.config.seed, content=graph.config.content)
        graph = _raw_graph(replace(graph, config=config, similarity=None))
    elif graph.backend is None or not graph.moments.centring.is_raw:
        graph = _raw_graph(graph)
    return TrainedLearner.of(graph, default_learner("ratings")())
