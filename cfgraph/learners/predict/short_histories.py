"""Many short histories' predictions at once, for kernel ridge on the sparse exact kernel.

Calibration has thousands, and one by one they cost far more in Python than in arithmetic.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from cfgraph.base.arrays import Flags, Floats, Indices, arrays_of, pointers, row_of_entries
from cfgraph.data.histories import Histories
from cfgraph.graph.item_graph import ItemGraph
from cfgraph.graph.kernel.exact import SparseBackend
from cfgraph.graph.kernel.exact_batch import Entries, Fitted, fit_each
from cfgraph.graph.kernel.terms import SIMILARITY_TERMS, TRAIT_TERMS, weights_of
from cfgraph.graph.moments import Moments, features_of
from cfgraph.learners.predict.cold_start import COLD_PRIOR
from cfgraph.learners.predict.error_scale import ErrorShape, error_scale, shrunken_scatter
from cfgraph.learners.predict.trained import LONG_HISTORY, TrainedLearner
from cfgraph.learners.predict.user import rarest


class _Held(NamedTuple):
    """What the graph holds of each user."""

    keys: Indices  # of the entries, sorted, and one that matches nothing
    deviations: Floats
    means: Floats  # of everybody else's ratings, by user and lastly for a stranger
    stds: Floats

    @classmethod
    def of(cls, graph: ItemGraph) -> "_Held":
        matrix = graph.rows.matrix
        users = row_of_entries(matrix.indptr)
        keys = np.append((users.astype(np.int64) << 32) + matrix.indices, np.iinfo(np.int64).max)
        deviations = np.append(graph.moments.centring.deviations(matrix), 0)
        others = graph.moments.each_without(users, matrix.data, matrix.shape[0] + 1)
        return cls(keys, deviations, *others)


class Predicted(NamedTuple):
    """By target."""

    ratings: Floats
    variances: Floats  # as the learner's `variance` gives them, if they were wanted


class ShortHistories:
    """It gives what each one's `UserPredictor` would. `users` are places here, in rising order."""

    def __init__(
        self, trained: Sequence[TrainedLearner], rows: Indices, histories: Histories
    ) -> None:
        """The learners differ in their choice terms alone. Each of `rows` is left out."""
        self._trained = trained
        self.graph = graph = trained[0].graph
        self._held = graph.derived(_Held.of, graph)
        self._rows = np.maximum(rows, -1).astype(np.int64)
        self._mean = self._held.means[self._rows]
        self._std = self._held.stds[self._rows]
        users = row_of_entries(histories.indptr)
        sums = self._sums(users, histories.items)
        residuals = histories.values - self._prior(users, sums)
        self._cold = self._cold_start(users, sums[0], residuals)
        is_known = sums[0] > 0
        self._users = users[is_known]
        self._items = histories.items[is_known]
        self._residuals = residuals[is_known]
        self._times = None if histories.times is None else histories.times[is_known]
        self.lengths = np.bincount(self._users, minlength=len(rows))

    @staticmethod
    def suit(trained: TrainedLearner, longest: int) -> bool:
        graph = trained.graph
        is_plain = isinstance(graph.backend, SparseBackend) and graph.config.listed is None
        is_plain = is_plain and trained.is_built_in  # a plugin is calibrated by its own code
        return is_plain and longest <= LONG_HISTORY and bool(trained.learner.as_kernel_ridge())

    def is_cold(self, users: Indices, items: Indices) -> Flags:
        return self._sums(users, items)[0] == 0

    def predict(self, users: Indices, items: Indices, with_variances: bool) -> Predicted:
        """For ratings that are given now. An unknown item is -1."""
        first = self._trained[0]
        ridge = first.learner.as_kernel_ridge()
        backend = self.graph.backend
        assert ridge is not None and isinstance(backend, SparseBackend)
        stand_ins = np.where(items < 0, self.graph.derived(rarest, self.graph), items)
        sums = self._sums(users, stand_ins)
        targets = self._entries(users, stand_ins, sums)
        rated = self._entries(self._users, self._items, self._sums(self._users, self._items))
        days = first.days(self._times)
        moods = np.zeros((2, 0))
        if days is None:
            days = np.zeros(len(self._items))
        elif ridge.moods:
            moods = np.array(ridge.moods, float).T
        found = Fitted(*map(np.zeros, (len(days), len(items), len(items) if with_variances else 0)))
        weights, spans = map(np.ascontiguousarray, moods[:, moods[0] > 0])
        fit_each(
            arrays_of(backend.raters),
            self._rows,
            backend.raters.shape[::-1],
            rated,
            (self._residuals, days),
            (float(ridge.ridge), weights, spans),
            targets,
            found,
        )
        ratings = self._prior(users, sums) + found.means + self._choice_shifts(targets)
        if moods.size:
            weight, span = moods[:, -1]
            lasting = weight * np.exp(np.asarray(first.ages(self._times)) / -span)
            ratings += self._by_user(lasting * found.weights)[users]
        ratings = np.where((items < 0) | (sums[0] == 0), self._cold[users], ratings)
        variances: Floats = np.zeros(0)
        if with_variances:
            diagonal = targets.features[3:].sum(axis=0) + np.square(targets.traits).sum(axis=1)
            posterior = np.maximum(diagonal - found.explained, 0)
            misfit = self._by_user(self._residuals * found.weights)
            about = misfit[users], self.lengths[users], self._std[users]
            variances = ridge.variance(posterior, *about)
        return Predicted(self.graph.scale.clip(ratings), variances)

    def plain_variances(self, shape: ErrorShape) -> Floats:
        """Each user's `plain_variance`."""
        sums = self._by_user(self._residuals), self._by_user(self._residuals**2)
        return shrunken_scatter(self.lengths, *sums, self._std, shape)

    def error_scale(
        self, users: Indices, items: Indices, ratings: Floats, variances: Floats, shape: ErrorShape
    ) -> Floats:
        moments = self.graph.moments
        own = Moments(self._sums(users, items), moments.overall, moments.scale, moments.centring)
        return error_scale(own, np.arange(len(items)), ratings, variances, shape, self._std[users])

    def _sums(self, users: Indices, items: Indices) -> Floats:
        """3 × pairs: each item's moments without the user."""
        asked = (self._rows[users] << 32) + items
        at = self._held.keys.searchsorted(asked)
        own = np.flatnonzero(self._held.keys[at] == asked)
        sums = self.graph.moments.sums.take(items, axis=1)
        sums[:, own] -= self._held.deviations[at[own]] ** np.arange(3)[:, None]
        sums[:, (items < 0) | (sums[0] == 0)] = 0
        return sums

    def _offsets(self, sums: Floats) -> Floats:
        return sums[1] / (sums[0] + self.graph.moments.centring.item_shrinkage)

    def _prior(self, users: Indices, sums: Floats) -> Floats:
        return self.graph.scale.clip(self._mean[users] + self._offsets(sums))

    def _cold_start(self, users: Indices, support: Floats, residuals: Floats) -> Floats:
        """Each user's prediction for an item that nobody else rated."""
        weights = (1 + support) ** -0.5
        count = len(self._rows)
        shifts = np.bincount(users, weights * residuals, count)
        return self._mean + shifts / (np.bincount(users, weights, count) + COLD_PRIOR)

    def _entries(self, users: Indices, items: Indices, sums: Floats) -> Entries:
        ridge = self._trained[0].learner.as_kernel_ridge()
        assert ridge is not None
        stds = self._std[users]
        features = features_of(sums, stds, self.graph.moments.centring)
        mix = weights_of(SIMILARITY_TERMS, ridge.weights)[:, None]
        features[1:3] *= np.sqrt(mix)
        features[3:] *= mix
        traits = np.column_stack([features[0] / stds, np.ones(len(users)), (1 + sums[0]) ** -0.5])
        traits *= np.sqrt(weights_of(TRAIT_TERMS, ridge.weights))
        indptr = pointers(np.bincount(users, minlength=len(self._rows)))
        return Entries(indptr, items.astype(np.int32), features, traits)

    def _choice_shifts(self, targets: Entries) -> Floats:
        shifts = np.zeros(len(targets.items))
        starts = pointers(self.lengths).tolist()
        for at, trained in enumerate(self._trained):
            if (term := trained.choice) is not None:
                asked = slice(targets.indptr[at], targets.indptr[at + 1])
                embedding = term.embedding(self._items[starts[at] : starts[at + 1]])
                shifts[asked] = term.shift(embedding, targets.items[asked])
        return shifts

    def _by_user(self, values: Floats) -> Floats:
        return np.bincount(self._users, values, len(self._rows)).astype(float)
