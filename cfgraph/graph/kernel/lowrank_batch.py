"""Kernel ridge on the low-rank kernel for many users at once, without the GIL.

It computes what `lowrank.py` does for one user, for targets that the user has not rated.
"""

import numpy as np

from cfgraph.base.arrays import Array, Flags, Floats, Indices, pointers, row_of_entries
from cfgraph.base.compiled import compiled
from cfgraph.data.histories import Histories
from cfgraph.graph.kernel.lowrank import LowRankBackend
from cfgraph.graph.kernel.terms import SIMILARITY_TERMS, TRAIT_TERMS, Weights, weights_of
from cfgraph.graph.moments import Moments

_Parts = tuple[Array, ...]


class RidgeBatch:
    """A user who `is_left_out` has exactly this history in the graph. The others are not in it."""

    def __init__(
        self,
        backend: LowRankBackend,
        moments: Moments,
        users: tuple[Histories, Flags],
        weights: Weights,
        ridge: float,
    ) -> None:
        (histories, is_left_out), self._moments = users, moments
        self._scales = np.sqrt(weights_of(TRAIT_TERMS, weights))
        mix, half = weights_of(SIMILARITY_TERMS, weights), backend.factors.shape[1] // 2
        self._kernel = backend.factors, backend.rest, np.sqrt(mix).repeat(half), mix
        whose, items, count = row_of_entries(histories.indptr), histories.items, histories.size
        own, d = (
            is_left_out[whose],
            moments.centring.deviations(histories.matrix(len(backend.rest))),
        )
        self.mean, self.std = moments.each_without(whose[own], histories.values[own], count)
        support, total = moments.sums[0, items] - own, moments.sums[1, items] - own * d
        self.is_known = support > 0  # by entry: the others are outside the catalogue
        prior, traits = self._of_items(whose, support, total)
        residuals = (histories.values - prior) * self.is_known
        self.lengths = np.bincount(whose, self.is_known, count).astype(int)

        offset, who, how, *diagonal = backend.features[:, items]
        parts = np.column_stack([who, (d - offset) * how, *diagonal])
        width = len(self._kernel[2]) + len(self._scales)
        self._indptr = pointers(self.lengths)
        self._solved = (
            np.empty((self._indptr[-1], width)),  # the rated items' features, over their noise
            np.empty((count, width, width)),  # Cholesky factors
            np.zeros((count, width)),  # the fitted function's direction
            np.zeros(count),
        )
        entries = histories.indptr, items, self.is_known, parts, traits, residuals
        left_out = is_left_out, backend.inverse_values
        _solve(self._kernel, left_out, entries, ridge, self._indptr, self._solved)

    @property
    def misfit(self) -> Floats:
        """Each user's residuals times their weights."""
        return self._solved[3]

    def _of_items(self, users: Indices, support: Floats, total: Floats) -> tuple[Floats, Floats]:
        offset = total / (support + self._moments.centring.item_shrinkage)
        traits = offset / self.std[users], np.ones(len(users)), (1 + support) ** -0.5
        prior = self._moments.scale.clip(self.mean[users] + offset)
        return prior, np.column_stack(traits) * self._scales

    def predictions(self, users: Indices, items: Indices) -> Floats:
        """The prior plus the fitted residual, unclipped."""
        found, traits = self._of_items(users, *self._moments.sums[:2, items])
        _add_means(self._kernel, self._solved[2], (users, items, traits), found)
        return found

    def variances(self, users: Indices, items: Indices) -> Floats:
        found, traits = (
            np.empty(len(items)),
            self._of_items(users, *self._moments.sums[:2, items])[1],
        )
        _variances(self._kernel, self._indptr, self._solved, (users, items, traits), found)
        return found


@compiled
def _solve(
    kernel: _Parts, left_out: _Parts, entries: _Parts, ridge: float, starts: Array, solved: _Parts
) -> None:
    (factors, rest, scale, mix), (is_left_out, inverse_values) = kernel, left_out
    (indptr, items, is_known, parts, traits, residuals), half = entries, len(scale) // 2
    for user in range(len(indptr) - 1):
        own = np.zeros(len(scale))  # the user's row of V
        for entry in range(indptr[user], indptr[user + 1] if is_left_out[user] else 0):
            for term in range(2):
                source, into = factors[items[entry], term * half :], own[term * half :]
                for k in range(half):
                    into[k] += parts[entry, term] * source[k]
        own *= inverse_values
        rows, at = solved[0][starts[user] : starts[user + 1]], 0
        right = np.empty(len(rows))
        for entry in range(indptr[user], indptr[user + 1]):
            if not is_known[entry]:
                continue
            line, noise = rows[at], ridge
            for term in range(2):
                first, part, length = term * half, parts[entry, term], 0.0
                source, mine, into = factors[items[entry], first:], own[first:], line[first:]
                for k in range(half):
                    into[k] = source[k] - part * mine[k]
                    length += into[k] * into[k]
                missed = max(parts[entry, 2 + term] - part * part - length, 0.0)
                noise += mix[term] * (missed if is_left_out[user] else rest[items[entry], term])
            weight = 1 / np.sqrt(noise)
            for k in range(len(scale)):
                line[k] *= scale[k] * weight
            for k in range(traits.shape[1]):
                line[len(scale) + k] = traits[entry, k] * weight
            right[at], at = residuals[entry] * weight, at + 1
        if len(rows):
            solved[3][user] = _regress(rows, right, solved[1][user], solved[2][user])


@compiled
def _regress(rows: Array, right: Array, factor: Array, direction: Array) -> float:
    """Among the ratings or among the factors, whichever are fewer."""
    is_dual = len(rows) < rows.shape[1]
    gram = rows @ rows.T if is_dual else rows.T @ rows
    factorise(gram, 1.0, factor)
    solution = right.copy() if is_dual else right @ rows
    explained = solve_in_place(factor, solution)
    for k, value in enumerate(solution @ rows if is_dual else solution):
        direction[k] = value
    return explained if is_dual else right @ right - explained


@compiled
def factorise(gram: Array, ridge: float, factor: Array) -> None:
    """The lower Cholesky factor of gram + ridge . I, with its diagonal inverted. It may be gram."""
    for i in range(len(gram)):
        line = factor[i]
        for j in range(i + 1):
            other = factor[j]
            total = gram[i, j]
            for k in range(j):
                total -= line[k] * other[k]
            line[j] = total * other[j] if j < i else 1 / np.sqrt(total + ridge)


@compiled
def solve_in_place(factor: Array, vector: Array) -> float:
    """(factor factorᵀ)⁻¹ vector. Returns its product with the vector that was given."""
    product = forward(factor, vector)
    for i in range(len(vector) - 1, -1, -1):
        line = factor[i]
        vector[i] = value = vector[i] * line[i]
        for k in range(i):
            vector[k] -= value * line[k]
    return product


@compiled
def forward(factor: Array, vector: Array) -> float:
    """factor⁻¹ vector, in place. Returns its squared length."""
    length = 0.0
    for i in range(len(vector)):
        line, total = factor[i], vector[i]
        for k in range(i):
            total -= line[k] * vector[k]
        vector[i] = total * line[i]
        length += vector[i] * vector[i]
    return length


@compiled
def _features(kernel: _Parts, item: int, traits: Array, features: Array) -> None:
    source, scale = kernel[0][item], kernel[2]
    for k in range(len(scale)):
        features[k] = scale[k] * source[k]
    for k in range(len(traits)):
        features[len(scale) + k] = traits[k]


@compiled
def _add_means(kernel: _Parts, directions: Array, targets: _Parts, found: Array) -> None:
    (users, items, traits), features = targets, np.empty(directions.shape[1])
    for at in range(len(items)):
        _features(kernel, items[at], traits[at], features)
        direction, total = directions[users[at]], 0.0
        for k in range(len(features)):
            total += features[k] * direction[k]
        found[at] += total


@compiled
def _variances(
    kernel: _Parts, starts: Array, solved: _Parts, targets: _Parts, found: Array
) -> None:
    (users, items, traits), features = targets, np.empty(solved[0].shape[1])
    for at in range(len(items)):
        _features(kernel, items[at], traits[at], features)
        rows, factor = solved[0][starts[users[at]] : starts[users[at] + 1]], solved[1][users[at]]
        if len(rows) >= len(features):
            left = forward(factor, features)
        else:
            explained = forward(factor, rows @ features) if len(rows) else 0.0
            left = float(features @ features) - explained
        found[at] = max(left + kernel[1][items[at]] @ kernel[3], 0.0)
