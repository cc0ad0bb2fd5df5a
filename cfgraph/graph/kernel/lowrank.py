"""The low-rank back end: a few factors per item, plus the rest of its own similarity."""

import numpy as np
from scipy.sparse import csr_array

from cfgraph.base.arrays import Array, Floats, Indices, slices
from cfgraph.base.compiled import compiled
from cfgraph.base.lapack import cholesky, whiten
from cfgraph.graph.cooccurrence.spectrum import leading_spectrum
from cfgraph.graph.kernel.backend import KernelBackend, LeftOut, ScaledKernel, Weights, as_index
from cfgraph.graph.kernel.kernel import Kernel, Ridge
from cfgraph.graph.moments import HOW, LENGTHS, OFFSET, WHO, Moments, feature_vectors
from cfgraph.graph.rows import ShardSet

_ROWS_AT_ONCE = 4096
_MANY_TARGETS = 0.1  # of the catalogue
_TRAITS = 3
_Factors = tuple[
    Array, Array, Array
]  # all items', each one's row among the user's or -1, and those


class LowRankBackend(KernelBackend):
    """A user's own part is taken out of their items' factors, but the directions have seen them.

    So leaving a user out is only approximate. `moments` are the sums that the factors came from.
    """

    name = "lowrank"

    def __init__(self, factors: Floats, rest: Floats, moments: Moments) -> None:
        self.factors = factors  # items × rank: the first half for `who`, the second for `how`
        self.rest = rest  # items × 2: what the factors miss of each one's diagonal
        self.described = moments.describe()
        halves = factors.reshape(len(factors), 2, -1)
        self.diagonals = np.einsum("itk,itk->it", halves, halves, dtype=float) + rest
        values = np.einsum("ij,ij->j", factors, factors, dtype=float)
        self.inverse_values = np.divide(1, values, np.zeros(len(values)), where=values > 1e-9)

    @classmethod
    def build(
        cls, data: ShardSet, moments: Moments, rank: int, seed: int, backed: csr_array | None
    ) -> "LowRankBackend":
        """An export keeps to the `backed` pairs. The rows' own factors would show single users."""
        size = len(moments.support)
        half = min(max(rank // 2, 1), size)
        factors = np.zeros((size, 2, half), np.float32)
        for part, term in enumerate((WHO, HOW)):
            shards = data.map(feature_vectors, moments, term)
            values, vectors = leading_spectrum(shards, size, half, seed, backed=backed)
            factors[:, part, : len(values)] = vectors * np.sqrt(values)
        rest = np.ascontiguousarray(moments.describe()[LENGTHS].T) - np.square(factors).sum(axis=2)
        return cls(factors.reshape(size, -1), np.maximum(rest, 0), moments)

    def kernel(self, moments: Moments, user: LeftOut | None, weights: Weights) -> Kernel:
        nobody = LeftOut(-1, np.zeros(0, np.int32), np.zeros(0))
        return _LowRankKernel(self, moments, user or nobody, weights)


class _LowRankKernel(ScaledKernel):
    """K = F Fᵀ + diag(rest), where F's last columns are the trait terms.

    With features A (items × users) and factors F = AV, the user u's items have the rows
    F[i] - A[i, u] V[u]. V is not kept, since V[u] = A[:, u]ᵀF over the eigenvalues.
    """

    def __init__(
        self, backend: LowRankBackend, moments: Moments, user: LeftOut, weights: Weights
    ) -> None:
        super().__init__(moments, weights)
        self._backend = backend
        self._mix = np.array([weights.who, weights.how], float)
        self._column_scale = np.sqrt(self._mix).repeat(backend.factors.shape[1] // 2)
        table = backend.described.take(user.items, axis=1)
        deviations = moments.centring.user_deviations(user.items, user.values)
        own = np.stack([table[WHO], (deviations - table[OFFSET]) * table[HOW]])
        self._own_factors = backend.factors.take(user.items, axis=0)
        lengths = _subtract_user(own, backend.inverse_values, self._own_factors)
        self._own_rest = np.maximum(table[LENGTHS] - own**2 - lengths, 0).T
        self._own_diagonals = lengths.T + self._own_rest
        self._place = self._places_of(user.items)
        self._factors = backend.factors, self._place, self._own_factors

    def _places_of(self, items: Indices) -> Indices:
        """For each item of the catalogue, its place among these, or -1."""
        place = np.full(len(self._backend.rest), -1, np.int32)
        place[items] = np.arange(len(items))
        return place

    def _take(self, shared: Floats, own: Floats, items: Indices) -> Floats:
        """The items' rows of a table, where `own` stands in for those of the user's items."""
        rows = shared.take(items, axis=0)
        place = self._place[items]
        at = (place >= 0).nonzero()[0]
        rows[at] = own[place[at]]
        return rows

    def rest(self, items: Indices) -> Floats:
        return self._take(self._backend.rest, self._own_rest, items) @ self._mix

    def features(self, items: Indices, weights: Floats | None = None) -> Floats:
        """Rows of F, each times its weight."""
        features = np.empty((len(items), len(self._column_scale) + _TRAITS))
        weights = np.ones(len(items)) if weights is None else weights
        items = as_index(items)
        _gather(self._factors, self._column_scale, self._traits(items), items, weights, features)
        return features

    def block(self, rows: Indices, columns: Indices) -> Floats:
        block = self.features(rows) @ self.features(columns).T
        same = np.nonzero(rows[:, None] == columns)
        block[same] += self.rest(rows[same[0]])
        return block

    def diagonal(self, items: Indices) -> Floats:
        similar = self._take(self._backend.diagonals, self._own_diagonals, items) @ self._mix
        return similar + np.square(self._traits(items)).sum(axis=0)

    def _directions(self, rows: Indices, weights: Floats) -> Floats:
        """weights @ F[rows]."""
        directions = np.zeros((*weights.shape[:-1], len(self._column_scale) + _TRAITS))
        for span in slices(len(rows), _ROWS_AT_ONCE):
            directions += weights[..., span] @ self.features(rows[span])
        return directions

    def along(self, directions: Floats, rows: Indices, weights: Floats, targets: Indices) -> Floats:
        """weights @ K[rows, targets], given their `_directions`."""
        result = directions[..., -_TRAITS:] @ self._traits(targets)
        scaled = directions[..., :-_TRAITS] * self._column_scale
        if weights.ndim == 1:
            _add_products(self._factors, scaled, as_index(targets), result)
        else:
            scaled = scaled.astype(np.float32).T
            every = self._backend.factors @ scaled
            result += self._take(every, self._own_factors @ scaled, targets).T
        place = self._places_of(rows)[targets]
        at = (place >= 0).nonzero()[0]
        if len(at):
            result[..., at] += weights[..., place[at]] * self.rest(targets[at])
        return result

    def apply(self, rows: Indices, weights: Floats, targets: Indices) -> Floats:
        return self.along(self._directions(rows, weights), rows, weights, targets)

    def apply_each(self, rows: Indices, weights: Floats, targets: Indices) -> Floats:
        """For much of the catalogue, one product with all factors is faster than gathering them."""
        if len(targets) < _MANY_TARGETS * len(self._place):
            return super().apply_each(rows, weights, targets)
        return self.apply(rows, weights, targets)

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
        return self._kernel.along(self._direction, self._rated, self.weights, targets)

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
    return own[place[item]] if place[item] >= 0 else shared[item]


@compiled
def _gather(
    factors: _Factors, scale: Array, traits: Array, items: Array, weights: Array, features: Array
) -> None:
    for row in range(len(items)):
        source, line, weight = _row(factors, items[row]), features[row], weights[row]
        for at in range(len(scale)):
            line[at] = weight * scale[at] * source[at]
        for at in range(len(traits)):
            line[len(scale) + at] = weight * traits[at, row]


@compiled
def _add_products(factors: _Factors, direction: Array, items: Array, result: Array) -> None:
    for row in range(len(items)):
        source, total = _row(factors, items[row]), 0.0
        for at in range(len(direction)):
            total += direction[at] * source[at]
        result[row] += total
