"""The low-rank back end: a few factors per item, plus the rest of its own similarity."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array

from cfgraph.base.arrays import Array, Floats, Indices, slices
from cfgraph.base.compiled import compiled
from cfgraph.base.lapack import cholesky, whiten
from cfgraph.graph.cooccurrence.spectrum import backed_spectrum, leading_spectrum
from cfgraph.graph.kernel.backend import (
    SIMILARITY_TERMS,
    TRAIT_TERMS,
    KernelBackend,
    LeftOut,
    TermKernel,
    Weights,
    weights_of,
)
from cfgraph.graph.kernel.kernel import Kernel, Ridge
from cfgraph.graph.moments import Centring, Moments, how_features, who_features
from cfgraph.graph.rows import ShardSet, TrainingRows

_ROWS_AT_ONCE = 4096
_MANY_TARGETS = 0.1  # of the catalogue
_TRAITS = len(TRAIT_TERMS)
_Spectrum = Callable[[Callable[..., csr_array], int], tuple[Floats, Floats]]
_Factors = tuple[Array, Array, Array]  # all items', and the first two of `_OwnRows`


class LowRankBackend(KernelBackend):
    """A user's own part is taken out of their items' factors, but the directions have seen them.

    So leaving a user out is only approximate. `moments` are the sums that the factors came from.
    """

    name = "lowrank"

    def __init__(self, factors: Floats, rest: Floats, moments: Moments) -> None:
        self.factors = factors  # items × rank: the first half for `who`, the second for `how`
        self.rest = rest  # items × 2: what the factors miss of each one's diagonal
        self.features = moments.features()
        self.diagonals = _squared_lengths(factors) + rest  # items × 2
        values = np.einsum("ij,ij->j", factors, factors, dtype=float)
        self.inverse_values = np.divide(1, values, np.zeros(len(values)), where=values > 1e-9)

    @classmethod
    def build(cls, data: ShardSet, moments: Moments, rank: int, seed: int) -> "LowRankBackend":
        features = moments.features()

        def spectrum(kind: Callable[..., csr_array], count: int) -> tuple[Floats, Floats]:
            shards = data.map(kind, features, moments.centring)
            return leading_spectrum(shards, features.shape[1], count, seed)

        return cls._of(spectrum, moments, rank)

    @classmethod
    def backed(cls, rows: TrainingRows, moments: Moments, rank: int, seed: int) -> "LowRankBackend":
        """From the pairs that enough users rated. The rows' own factors would show single users."""

        def spectrum(kind: Callable[..., csr_array], count: int) -> tuple[Floats, Floats]:
            matrix = kind(rows.whole, moments.features(), moments.centring)
            return backed_spectrum(matrix, rows.backed, count, seed)

        return cls._of(spectrum, moments, rank)

    @classmethod
    def _of(cls, spectrum: _Spectrum, moments: Moments, rank: int) -> "LowRankBackend":
        features = moments.features()
        size = features.shape[1]
        half = min(max(rank // 2, 1), size)
        factors, rest = np.zeros((size, 2, half), np.float32), np.zeros((size, 2))
        for part, kind in enumerate((who_features, how_features)):
            values, vectors = spectrum(kind, half)
            factors[:, part, : len(values)] = vectors * np.sqrt(values)
            rest[:, part] = np.maximum(features[3 + part] - (factors[:, part] ** 2).sum(axis=1), 0)
        return cls(factors.reshape(size, -1), rest, moments)

    def kernel(self, moments: Moments, user: LeftOut | None, weights: Weights) -> Kernel:
        return _LowRankKernel(self, moments, weights, self._without(user, moments.centring))

    def _without(self, user: LeftOut | None, centring: Centring) -> "_OwnRows":
        """With features A (items × users) and factors F = AV: F[i] - A[i, u] V[u].

        V is not kept, since V[u] = A[:, u]ᵀF over the eigenvalues.
        """
        if user is None:
            return _OwnRows(np.zeros(0, np.int32), self.factors[:0].copy(), self.rest[:0])
        features = self.features.take(user.items, axis=1)
        deviations = user.values - centring.mean(user.items, user.values)
        own = np.stack([features[1], (deviations - features[0]) * features[2]])
        rows = self.factors.take(user.items, axis=0)
        rest = features[3:] - own**2 - _subtract_user(own, self.inverse_values, rows)
        place = np.full(len(self.factors), -1, np.int32)
        place[user.items] = np.arange(len(rows))
        return _OwnRows(place, rows, np.maximum(rest.T, 0))


class _OwnRows(NamedTuple):
    """What stands in for the rows of one user's items."""

    place: Indices  # for each item, its row here or -1; empty where there is no such user
    factors: Floats
    rest: Floats

    def find(self, items: Indices) -> tuple[Indices, Indices]:
        """The places among `items` of those that the user rated, and their rows here."""
        place = self.place[items] if len(self.place) else self.place
        at = (place >= 0).nonzero()[0]
        return at, place[at]


def _squared_lengths(factors: Floats) -> Floats:
    """rows × 2: of the half for `who`, and the half for `how`."""
    halves = factors.reshape(len(factors), 2, factors.shape[1] // 2)
    return np.einsum("itk,itk->it", halves, halves, dtype=float)


class _LowRankKernel(TermKernel):
    """K = F Fᵀ + diag(rest), where F's last columns are the trait terms."""

    def __init__(
        self, backend: LowRankBackend, moments: Moments, weights: Weights, own: _OwnRows
    ) -> None:
        super().__init__(moments, weights)
        self._own, self._factors = own, (backend.factors, own.place, own.factors)
        self._backend, self._mix = backend, weights_of(SIMILARITY_TERMS, weights)
        self._column_scale = np.sqrt(self._mix).repeat(backend.factors.shape[1] // 2)

    def rest(self, items: Indices) -> Floats:
        rest = self._backend.rest.take(items, axis=0)
        at, own = self._own.find(items)
        rest[at] = self._own.rest[own]
        return rest @ self._mix

    def features(self, items: Indices, weights: Floats | None = None) -> Floats:
        """Rows of F, each times its weight."""
        features = np.empty((len(items), len(self._column_scale) + _TRAITS))
        weights = np.ones(len(items)) if weights is None else weights
        items = np.asarray(items, np.int32)
        _gather(self._factors, self._column_scale, self._traits(items), items, weights, features)
        return features

    def along(self, direction: Floats, targets: Indices) -> Floats:
        result = self._traits(targets) @ direction[-_TRAITS:]
        _add_products(
            self._factors,
            direction[:-_TRAITS] * self._column_scale,
            np.asarray(targets, np.int32),
            result,
        )
        return result

    def _similarity(self, rows: Indices, columns: Indices) -> Floats:
        block = self.features(rows)[:, :-_TRAITS] @ self.features(columns)[:, :-_TRAITS].T
        same = np.nonzero(rows[:, None] == columns)
        block[same] += self.rest(rows[same[0]])
        return block

    def _self_similarity(self, items: Indices) -> Floats:
        diagonals = self._backend.diagonals.take(items, axis=0)
        at, own = self._own.find(items)
        diagonals[at] = _squared_lengths(self._own.factors[own]) + self._own.rest[own]
        return diagonals @ self._mix

    def add_own_part(
        self, rows: Indices, weights: Floats, targets: Indices, result: Floats
    ) -> None:
        """Adds weights @ diag(rest)[rows, targets]."""
        place = np.full(len(self._backend.rest), -1, np.int32)
        place[rows] = np.arange(len(rows))
        at = (place[targets] >= 0).nonzero()[0]
        if len(at):
            result[..., at] += weights[..., place[targets[at]]] * self.rest(targets[at])

    def _directions(self, rows: Indices, weights: Floats) -> Floats:
        """weights @ F[rows]."""
        directions = np.zeros((*weights.shape[:-1], len(self._column_scale) + _TRAITS))
        for span in slices(len(rows), _ROWS_AT_ONCE):
            directions += weights[..., span] @ self.features(rows[span])
        return directions

    def apply(self, rows: Indices, weights: Floats, targets: Indices) -> Floats:
        result = self.along(self._directions(rows, weights), targets)
        self.add_own_part(rows, weights, targets, result)
        return result

    def apply_each(self, rows: Indices, weights: Floats, targets: Indices) -> Floats:
        """For much of the catalogue, one product with all factors is faster than gathering them."""
        factors = self._backend.factors
        if len(targets) < _MANY_TARGETS * len(factors):
            return super().apply_each(rows, weights, targets)
        directions = self._directions(rows, weights)
        scaled = (directions[:, :-_TRAITS] * self._column_scale).astype(np.float32)
        similar = (factors @ scaled.T).take(targets, axis=0)
        at, own = self._own.find(targets)
        similar[at] = self._own.factors[own] @ scaled.T
        result = directions[:, -_TRAITS:] @ self._traits(targets).T
        result += similar.T
        self.add_own_part(rows, weights, targets, result)
        return result

    def ridge(
        self, rated: Indices, residuals: Floats, ridge: float, extra: Floats | None = None
    ) -> Ridge:
        if extra is not None:
            return super().ridge(rated, residuals, ridge, extra)
        return _FactorRidge(self, rated, residuals, ridge)


class _FactorRidge(Ridge):
    """Solves among the ratings or among the factors (Woodbury), whichever are fewer."""

    _kernel: _LowRankKernel

    def __init__(
        self, kernel: _LowRankKernel, rated: Indices, residuals: Floats, ridge: float
    ) -> None:
        self._kernel, self._rated = kernel, rated
        self._noise = np.sqrt(kernel.rest(rated) + ridge)
        self._scaled = scaled = kernel.features(rated, 1 / self._noise)
        self._dual = 0 < len(rated) < scaled.shape[1]
        self._factor = cholesky(scaled @ scaled.T if self._dual else scaled.T @ scaled, 1.0)
        self.weights = self.solve(residuals)
        self._direction = (self.weights * self._noise) @ scaled

    def solve(self, right: Floats) -> Floats:
        right = right / self._noise
        if self._dual:
            return super().solve(right) / self._noise
        return (right - self._scaled @ super().solve(right @ self._scaled)) / self._noise

    def inverse_diagonal(self) -> Floats:
        if self._dual:
            return super().inverse_diagonal() / self._noise**2
        white = whiten(self._factor, self._scaled.copy())
        return (1 - np.einsum("ij,ij->i", white, white)) / self._noise**2

    def mean(self, targets: Indices) -> Floats:
        result = self._kernel.along(self._direction, targets)
        self._kernel.add_own_part(self._rated, self.weights, targets, result)
        return result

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


@compiled
def _subtract_user(own: Array, inverse_values: Array, rows: Array) -> Array:
    """`own` is 2 × items: the user's entries of A. Returns the squared lengths that remain."""
    half = rows.shape[1] // 2
    lengths = np.zeros(own.shape)
    for term in range(2):
        first = term * half
        direction = np.zeros(half)
        for row in range(len(rows)):
            line = rows[row, first : first + half]
            for at in range(half):
                direction[at] += own[term, row] * line[at]
        direction *= inverse_values[first : first + half]
        for row in range(len(rows)):
            line = rows[row, first : first + half]
            length = 0.0
            for at in range(half):
                line[at] -= own[term, row] * direction[at]
                length += np.float64(line[at]) ** 2
            lengths[term, row] = length
    return lengths


@compiled
def _row(factors: _Factors, item: int) -> Array:
    shared, place, own = factors
    return own[place[item]] if len(place) and place[item] >= 0 else shared[item]


@compiled
def _gather(
    factors: _Factors, scale: Array, traits: Array, items: Array, weights: Array, features: Array
) -> None:
    for row in range(len(items)):
        source, line, weight = _row(factors, items[row]), features[row], weights[row]
        for at in range(len(scale)):
            line[at] = weight * scale[at] * source[at]
        for at in range(traits.shape[1]):
            line[len(scale) + at] = weight * traits[row, at]


@compiled
def _add_products(factors: _Factors, direction: Array, items: Array, result: Array) -> None:
    for row in range(len(items)):
        source, total = _row(factors, items[row]), 0.0
        for at in range(len(direction)):
            total += direction[at] * source[at]
        result[row] += total
