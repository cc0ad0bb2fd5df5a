"""What the ways of holding the item kernel have in common."""

from abc import ABC, abstractmethod
from typing import NamedTuple

import numpy as np
from scipy.linalg import blas

from cfgraph.base.arrays import Floats, Indices
from cfgraph.graph.kernel import Kernel
from cfgraph.graph.moments import Moments
from cfgraph.graph.terms import TRAIT_TERMS, Weights, weights_of


class LeftOut(NamedTuple):
    """A training user: their row in the ratings, and what it holds."""

    row: int
    items: Indices
    values: Floats


class TermKernel(Kernel):
    """Adds the trait terms to the similarity terms, which each back end holds in its own way."""

    def __init__(self, moments: Moments, weights: Weights) -> None:
        self._moments, self._weights = moments, weights
        self._scales = np.sqrt(weights_of(TRAIT_TERMS, weights))

    @abstractmethod
    def _similarity(self, rows: Indices, columns: Indices) -> Floats: ...

    @abstractmethod
    def _self_similarity(self, items: Indices) -> Floats: ...

    def _traits(self, items: Indices) -> Floats:
        """items × trait terms, each times the root of its weight."""
        return self._moments.traits(items, self._scales)

    def block(self, rows: Indices, columns: Indices) -> Floats:
        block = self._similarity(rows, columns)
        if not block.size:
            return block
        left = self._traits(rows)
        right = left if rows is columns else self._traits(columns)
        return blas.dgemm(1.0, right.T, left.T, 1.0, block.T, trans_a=True, overwrite_c=True).T

    def diagonal(self, items: Indices) -> Floats:
        return self._self_similarity(items) + np.square(self._traits(items)).sum(axis=1)

    def _apply_rank_one(self, rows: Indices, weights: Floats, targets: Indices) -> Floats:
        return self._traits(targets) @ (weights @ self._traits(rows))


class KernelBackend(ABC):
    """What a graph keeps in order to make kernels."""

    name: str

    @abstractmethod
    def kernel(self, moments: Moments, user: LeftOut | None, weights: Weights) -> Kernel: ...
