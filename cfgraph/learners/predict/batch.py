"""Many users' predictions at once, for plain kernel ridge on a large catalogue."""

import numpy as np

from cfgraph.base.arrays import Flags, Floats, Indices, row_of_entries
from cfgraph.data.histories import Histories
from cfgraph.data.users import UserBatch
from cfgraph.graph.kernel.lowrank import LowRankBackend
from cfgraph.graph.kernel.lowrank_batch import RidgeBatch
from cfgraph.learners.predict.error_scale import ErrorShape, error_scale
from cfgraph.learners.predict.trained import TrainedLearner
from cfgraph.learners.predict.user import Predictors
from cfgraph.plugin import KernelRidge


class BatchPredictor:
    """It gives what each user's `UserPredictor` would, for rated items that they lack.

    In its methods, `users` are places in the batch, one for each item.
    """

    def __init__(
        self, trained: TrainedLearner, ridge: KernelRidge, histories: Histories, is_left_out: Flags
    ) -> None:
        graph, self._ridge, self._choice = trained.graph, ridge, trained.choice
        assert isinstance(graph.backend, LowRankBackend)
        users, self._moments = (histories, is_left_out), graph.moments
        self._fit = RidgeBatch(graph.backend, graph.moments, users, ridge.weights, ridge.ridge)
        self.lengths = self._fit.lengths
        if self._choice is not None:
            known = histories._replace(values=self._fit.is_known.astype(float))
            sums = known.matrix(graph.size) @ self._choice.basis
            self._embeddings = sums / np.maximum(np.linalg.norm(sums, axis=1), 1e-10)[:, None]

    @classmethod
    def of(cls, predictors: Predictors, users: UserBatch) -> "BatchPredictor | None":
        """None for any other learner or graph, and for users with more than the graph holds."""
        trained, histories = predictors.trained, users.histories
        backend = trained.graph.backend
        if type(backend) is not LowRankBackend:
            return None
        if trained.graph.config.content is not None:
            return None
        ridge, held = trained.learner.as_kernel_ridge(), predictors.in_graph.take(users.rows)
        if ridge is None or ridge.moods or np.isnan(histories.values).any():
            return None
        theirs = (held.lengths > 0)[row_of_entries(histories.indptr)]
        same = np.array_equal(histories.items[theirs], held.items)
        same = same and np.array_equal(histories.values[theirs], held.values)
        return cls(trained, ridge, histories, held.lengths > 0) if same else None

    def predict(self, users: Indices, items: Indices) -> Floats:
        found = self._fit.predictions(users, items)
        if self._choice is not None:
            found += np.einsum("ij,ij->i", self._choice.by_item[items], self._embeddings[users])
        return self._moments.scale.clip(found)

    def error_scale(
        self, users: Indices, items: Indices, predictions: Floats, shape: ErrorShape
    ) -> Floats:
        fit = self._fit
        about = fit.misfit[users], self.lengths[users], fit.std[users]
        variance = self._ridge.variance(fit.variances(users, items), *about)
        return error_scale(self._moments, items, predictions, variance, shape, about[2])
