"""The low-rank form: a few factors per item, plus the rest of its own similarity."""

import numpy as np

from cfgraph.base.arrays import Floats, Indices, slices
from cfgraph.base.lapack import cholesky, whiten
from cfgraph.graph.blend import Blend, Form, LeftOut, Weights
from cfgraph.graph.kernel import Kernel, Ridge
from cfgraph.graph.moments import Moments, how_features, who_features
from cfgraph.graph.shards import Shards
from cfgraph.graph.spectrum import leading_spectrum

_ROWS_AT_ONCE = 4096


class LowRankForm(Form):
    """Its factors have seen every training user, so leaving one out is only approximate."""

    name, exact = "lowrank", False

    def __init__(self, factors: Floats, rest: Floats) -> None:
        self.factors = factors  # items × rank: the first half for `who`, the second for `how`
        self.rest = rest  # items × 2: what the factors miss of each one's diagonal

    @classmethod
    def build(cls, data: Shards, moments: Moments, rank: int, seed: int) -> "LowRankForm":
        features = moments.features()
        size = features.shape[1]
        half = min(max(rank // 2, 1), size)
        factors, rest = np.zeros((size, 2, half), np.float32), np.zeros((size, 2))
        for part, kind in enumerate((who_features, how_features)):
            values, vectors = leading_spectrum(data.map(kind, features), size, half, seed)
            factors[:, part, : len(values)] = vectors * np.sqrt(values)
            rest[:, part] = np.maximum(features[3 + part] - (factors[:, part] ** 2).sum(axis=1), 0)
        return cls(factors.reshape(size, -1), rest)

    def kernel(self, moments: Moments, user: LeftOut | None, weights: Weights) -> Kernel:
        return _LowRankKernel(self, moments, weights)


class _LowRankKernel(Blend):
    """K = F Fᵀ + diag(rest), where F's last three columns are the rank-one terms."""

    def __init__(self, form: LowRankForm, moments: Moments, weights: Weights) -> None:
        super().__init__(moments, weights)
        self._form, self._mix = form, np.array(weights[:2])
        self._column_scale = np.sqrt(self._mix).repeat(form.factors.shape[1] // 2)

    def rest(self, items: Indices) -> Floats:
        return self._form.rest[items] @ self._mix

    def features(self, items: Indices) -> Floats:
        features = np.empty((len(items), len(self._column_scale) + 3))
        np.multiply(self._form.factors[items], self._column_scale, out=features[:, :-3])
        features[:, -3:] = self._traits(items)
        return features

    def along(self, direction: Floats, targets: Indices) -> Floats:
        spans = slices(len(targets), _ROWS_AT_ONCE)
        return np.concatenate([[], *(self.features(targets[s]) @ direction for s in spans)])

    def _similarity(self, rows: Indices, columns: Indices) -> Floats:
        block = self.features(rows)[:, :-3] @ self.features(columns)[:, :-3].T
        same = np.nonzero(rows[:, None] == columns)
        block[same] += self.rest(rows[same[0]])
        return block

    def _self_similarity(self, items: Indices) -> Floats:
        return self._form.factors[items] ** 2 @ self._column_scale**2 + self.rest(items)

    def own_part(self, rows: Indices, weights: Floats, targets: Indices) -> Floats:
        spread = np.zeros(len(self._form.rest))
        spread[rows] = weights * self.rest(rows)
        return spread[targets]

    def apply(self, rows: Indices, weights: Floats, targets: Indices) -> Floats:
        spans = slices(len(rows), _ROWS_AT_ONCE)
        direction = np.zeros(len(self._column_scale) + 3)
        direction += sum(weights[span] @ self.features(rows[span]) for span in spans)
        return self.along(direction, targets) + self.own_part(rows, weights, targets)

    def ridge(self, rated: Indices, residuals: Floats, ridge: float) -> Ridge:
        return _FactorRidge(self, rated, residuals, ridge)


class _FactorRidge(Ridge):
    """Solves among the ratings or among the factors (Woodbury), whichever are fewer."""

    _kernel: _LowRankKernel

    def __init__(
        self, kernel: _LowRankKernel, rated: Indices, residuals: Floats, ridge: float
    ) -> None:
        self._kernel, self._rated = kernel, rated
        self._noise = np.sqrt(kernel.rest(rated) + ridge)
        self._scaled = scaled = kernel.features(rated)
        scaled /= self._noise[:, None]
        self._dual = 0 < len(rated) < scaled.shape[1]
        self._factor = cholesky(scaled @ scaled.T if self._dual else scaled.T @ scaled, 1.0)
        self.weights = self.solve(residuals)
        self._direction = (self.weights * self._noise) @ scaled

    def solve(self, right: Floats) -> Floats:
        right = right / self._noise
        if self._dual:
            return super().solve(right) / self._noise
        return (right - self._scaled @ super().solve(right @ self._scaled)) / self._noise

    def mean(self, targets: Indices) -> Floats:
        own = self._kernel.own_part(self._rated, self.weights, targets)
        return self._kernel.along(self._direction, targets) + own

    def variance(self, targets: Indices) -> Floats:
        """Exact for unrated items."""
        variance = self._kernel.rest(targets)
        for span in slices(len(targets), _ROWS_AT_ONCE):
            features = self._kernel.features(targets[span])
            white = whiten(self._factor, features @ self._scaled.T if self._dual else features)
            squares = np.einsum("ij,ij->i", white, white)
            if self._dual:
                squares = np.einsum("ij,ij->i", features, features) - squares
            variance[span] += squares
        return np.maximum(variance, 0)
