"""The kernel interface, and kernel ridge regression on one user's ratings."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from scipy.linalg import lapack
from scipy.sparse.linalg import LinearOperator, cg

from cfgraph.base.arrays import Flags, Floats, Indices, slices, stream
from cfgraph.base.errors import CfgraphError
from cfgraph.base.lapack import cholesky, inverse_factor, inverted, whiten

BLOCK_CELLS = 4_000_000
_LARGEST_FACTOR = 3000


class Kernel(ABC):
    """A positive semi-definite similarity between items, never held as a whole."""

    @abstractmethod
    def block(self, rows: Indices, columns: Indices) -> Floats:
        """K[rows, columns], as a new array."""

    @abstractmethod
    def diagonal(self, items: Indices) -> Floats:
        """K[i, i] for each item."""

    def apply(self, rows: Indices, weights: Floats, targets: Indices) -> Floats:
        """K[targets, rows] @ weights."""
        return self.apply_each(rows, weights[None], targets)[0]

    def apply_each(self, rows: Indices, weights: Floats, targets: Indices) -> Floats:
        """weights @ K[rows, targets], for several rows of weights at once."""
        result = np.empty((len(weights), len(targets)))
        for span in slices(len(targets), BLOCK_CELLS // max(len(rows), 1)):
            result[:, span] = weights @ self.block(rows, targets[span])
        return result

    def blocks(self, rows: Indices, columns: Indices) -> Iterator[tuple[slice, Floats]]:
        """K[rows, columns] a few rows at a time, each with its slice of `rows`."""
        for span in slices(len(rows), BLOCK_CELLS // max(len(columns), 1)):
            yield span, self.block(rows[span], columns)

    def ridge(
        self, rated: Indices, residuals: Floats, ridge: float, extra: Floats | None = None
    ) -> "Ridge":
        """Kernel ridge regression on these ratings. `extra` is added to K[rated, rated].

        The result has `weights`, `mean(targets)`, `variance(targets)`, `solve(right)` and
        `leave_one_out()`.
        """
        if len(rated) <= _LARGEST_FACTOR or extra is not None:
            return Ridge(self, rated, residuals, ridge, extra)
        return _IterativeRidge(self, rated, residuals, ridge)

    def ridge_prefixes(self, rated: Indices, residuals: Floats, ridge: float) -> Floats:
        """Row t holds the weights of `ridge` on the first t ratings, from t = 0 to all of them."""
        # The Cholesky factor of a leading block is the leading block of the factor.
        weights = np.zeros((len(rated) + 1, len(rated)))
        if len(rated):
            inverse = inverse_factor(self.block(rated, rated), ridge)
            np.cumsum(inverse * (inverse @ residuals)[:, None], axis=0, out=weights[1:])
        return weights

    def ridge_subsets(self, rated: Indices, residuals: Floats, ridge: float, kept: Flags) -> Floats:
        """Each row holds the weights of `ridge` on the ratings that this row of `kept` marks."""
        gram = self.block(rated, rated)
        if ((~kept).sum(axis=1) == 1).all():
            # Without rating i, the weights are α - A⁻¹e_i α_i / (A⁻¹)_ii, for A = K + ridge . I.
            root = inverse_factor(gram, ridge)
            whole = (root @ residuals) @ root
            dropped = kept.argmin(axis=1)
            columns = root[:, dropped].T @ root
            pivots = columns[np.arange(len(kept)), dropped]
            return np.where(kept, whole - columns * (whole[dropped] / pivots)[:, None], 0.0)
        weights = np.zeros(kept.shape)
        for row, own in zip(weights, kept, strict=True):
            if own.any():
                factor = cholesky(gram[np.ix_(own, own)], ridge)
                row[own] = lapack.dpotrs(factor, residuals[own], lower=True)[0]
        return weights

    def solve(self, items: Indices, costs: Floats, right: Floats) -> Floats:
        """(K[items, items] + diag(1 / costs))⁻¹ right, by conjugate gradients, for any size."""
        root = np.sqrt(costs)

        def times(vector: Floats) -> Floats:
            return vector + root * self.apply(items, root * vector, items)

        operator = LinearOperator((len(items), len(items)), times, dtype=np.float64)
        solution, failed = cg(operator, root * right, rtol=1e-9, maxiter=5000)
        if failed:
            raise CfgraphError("The kernel solve did not converge. Raise the `ridge` setting.")
        return root * solution


@dataclass(frozen=True, eq=False)
class KernelSum(Kernel):
    """first + weight . second"""

    first: Kernel
    second: Kernel
    weight: float

    def block(self, rows: Indices, columns: Indices) -> Floats:
        return self.first.block(rows, columns) + self.weight * self.second.block(rows, columns)

    def diagonal(self, items: Indices) -> Floats:
        return self.first.diagonal(items) + self.weight * self.second.diagonal(items)

    def apply(self, rows: Indices, weights: Floats, targets: Indices) -> Floats:
        added = self.weight * self.second.apply(rows, weights, targets)
        return self.first.apply(rows, weights, targets) + added


class Ridge:
    """f = K[:, S] weights with (K[S, S] + ridge . I) weights = residuals, by Cholesky."""

    def __init__(
        self,
        kernel: Kernel,
        rated: Indices,
        residuals: Floats,
        ridge: float,
        extra: Floats | None = None,
    ) -> None:
        self._kernel, self._rated = kernel, rated
        self.weights: Floats = np.zeros(0)
        if len(rated):
            block = kernel.block(rated, rated)
            if extra is not None:
                block += extra
            self._factor = cholesky(block, ridge)
            self.weights = self.solve(residuals)

    def solve(self, right: Floats) -> Floats:
        """(K[S, S] + ridge . I)⁻¹ right."""
        return lapack.dpotrs(self._factor, right, lower=True)[0]

    def inverse_diagonal(self) -> Floats:
        """Of (K[S, S] + ridge . I)⁻¹."""
        root = inverted(self._factor.copy("F"))
        return np.einsum("ij,ij->j", root, root)

    def leave_one_out(self) -> Floats:
        """Each rating's error when the regression has only the others."""
        return self.weights / self.inverse_diagonal() if len(self.weights) else self.weights

    def mean(self, targets: Indices) -> Floats:
        return self._kernel.apply(self._rated, self.weights, targets)

    def variance(self, targets: Indices) -> Floats:
        """The Gaussian-process posterior variance of f, in the kernel's units."""
        variance = self._kernel.diagonal(targets)
        if len(self._rated):
            for span, block in self._kernel.blocks(targets, self._rated):
                explained = whiten(self._factor, block)
                variance[span] -= np.einsum("ij,ij->i", explained, explained)
        return np.maximum(variance, 0)


class _IterativeRidge(Ridge):
    """For very long histories: the exact mean, and the variance given a sample of them."""

    def __init__(self, kernel: Kernel, rated: Indices, residuals: Floats, ridge: float) -> None:
        self._kernel, self._rated, self._ridge = kernel, rated, ridge
        self.weights = self.solve(residuals)
        some = np.sort(stream(0, "variance").permutation(len(rated))[: _LARGEST_FACTOR // 6])
        self._sample = Ridge(kernel, rated[some], residuals[some], ridge)

    def solve(self, right: Floats) -> Floats:
        return self._kernel.solve(self._rated, np.full(len(right), 1 / self._ridge), right)

    def inverse_diagonal(self) -> Floats:
        root = inverse_factor(self._kernel.block(self._rated, self._rated), self._ridge)
        return np.einsum("ij,ij->j", root, root)

    def variance(self, targets: Indices) -> Floats:
        return self._sample.variance(targets)
