"""Graphs that a training user is outside of: exact leave-out, or else folds of users."""

import threading
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from cfgraph.base.arrays import Array, Flags, Floats, stream
from cfgraph.base.threads import once
from cfgraph.graph.blend import LeftOut
from cfgraph.graph.item_graph import ItemGraph
from cfgraph.graph.view import GraphView
from cfgraph.plugin import Learner
from cfgraph.ratings.data import Ratings
from cfgraph.serving.cases import has_entries
from cfgraph.serving.fitted import Fitted

FOLDS = 5
SAMPLE_RATINGS = 2_000_000


def lots(keys: Array, seed: int, purpose: str) -> Floats:
    """A number in [0, 1) for each user, from their id alone and never from their ratings."""
    salt = stream(seed, purpose).bytes(8).hex()
    return (pd.util.hash_array(keys, hash_key=salt, categorize=False) >> 11) / 2.0**53


def in_sample(keys: Array, total: int, seed: int) -> Flags:
    """The users that tuning, calibration and folds work on: about two million ratings' worth."""
    return lots(keys, seed, "sample") < SAMPLE_RATINGS / max(total, 1)


def own_row(ratings: Ratings, row: int) -> LeftOut | None:
    """A user's ratings as the graph holds them, or None if it holds none."""
    matrix = ratings.matrix
    if row < 0 or matrix.indptr[row] == matrix.indptr[row + 1]:
        return None
    span = slice(matrix.indptr[row], matrix.indptr[row + 1])
    return LeftOut(row, matrix.indices[span], matrix.data[span])


class Outside:
    def __init__(self, graph: ItemGraph) -> None:
        self.graph = graph
        self._lock = threading.RLock()
        self._graphs: dict[int, ItemGraph] = {}
        self._fitted: dict[tuple[int, str], Fitted] = {}

    def __reduce__(self) -> tuple[Any, ...]:
        return Outside, (self.graph,)

    @once
    def sample(self) -> Ratings:
        ratings, seed = self.graph.ratings, self.graph.blueprint.seed
        if not self.graph.is_whole or len(ratings) <= SAMPLE_RATINGS:
            return ratings
        return ratings.without_users(~in_sample(ratings.users.texts, len(ratings), seed))

    @once
    def folds(self) -> Array:
        keys, seed = self.graph.ratings.users.texts, self.graph.blueprint.seed
        return (lots(keys, seed, "fold") * FOLDS).astype(int)

    def _graph(self, fold: int) -> ItemGraph:
        if fold not in self._graphs:
            graph = ItemGraph(self.sample.without_users(self.folds == fold), self.graph.blueprint)
            if self.graph.form_name == "lowrank":  # so that tuning suits the served form
                settings = replace(graph.blueprint.settings, form="lowrank")
                graph.blueprint = replace(graph.blueprint, settings=settings)
            self._graphs[fold] = graph
        return self._graphs[fold]

    def fitted(self, learner: Learner, fold: int) -> Fitted:
        """The learner on a graph without one fold of users; -1 is the whole graph."""
        key = fold, repr(learner)
        with self._lock:
            if key not in self._fitted:
                graph = self.graph if fold < 0 else self._graph(fold)
                self._fitted[key] = Fitted.of(graph, learner).warm()
            return self._fitted[key]

    def free_of(
        self, user: LeftOut | None, served: Fitted, learner: Learner | None = None
    ) -> tuple[Fitted, GraphView]:
        """The served learner, or a variant of it, reading nothing that this user rated."""
        if user is not None and served.leak:
            fitted = self.fitted(learner or served.learner, int(self.folds[user.row]))
            return fitted, fitted.view()
        fitted = served if learner is None else self.fitted(learner, -1)
        return fitted, fitted.view(user)

    def users(self, served: Fitted, most: int) -> Array:
        """Sampled users in a random order, from as few folds as possible where folds are needed."""
        rows = np.flatnonzero(has_entries(self.sample))
        rows = stream(self.graph.blueprint.seed, "users").permutation(rows)
        if served.leak:
            rows = rows[np.argsort(self.folds[rows], kind="stable")]
        return rows[:most]

    def release(self) -> None:
        with self._lock:
            self._graphs, self._fitted = {}, {}
            vars(self).pop("sample", None)
