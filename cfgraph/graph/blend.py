"""The graph's kernel: who·who + how·how + b bᵀ + 1 + rarity·rarity, each with a weight."""

from abc import ABC, abstractmethod
from typing import NamedTuple

import numpy as np
from scipy.linalg import blas

from cfgraph.base.arrays import Floats, Indices
from cfgraph.graph.kernel import Kernel
from cfgraph.graph.moments import Moments


class Weights(NamedTuple):
    who: float = 0.25
    how: float = 0.25
    bias: float = 0.15
    constant: float = 0.15
    rarity: float = 0.1


class LeftOut(NamedTuple):
    """A training user: their row in the ratings, and what it holds."""

    row: int
    items: Indices
    values: Floats


class Blend(Kernel):
    """Adds the three rank-one terms to a similarity that subclasses hold in some form."""

    def __init__(self, moments: Moments, weights: Weights) -> None:
        self._moments, self._weights = moments, weights
        self._scales = np.sqrt(weights[2:])

    @abstractmethod
    def _similarity(self, rows: Indices, columns: Indices) -> Floats: ...

    @abstractmethod
    def _self_similarity(self, items: Indices) -> Floats: ...

    def _traits(self, items: Indices) -> Floats:
        """items × 3: the vectors of the rank-one terms."""
        return self._moments.traits(items, self._scales)

    def block(self, rows: Indices, columns: Indices) -> Floats:
        block = self._similarity(rows, columns)
        if not block.size:
            return block
        left = self._traits(rows)
        right = left if rows is columns else self._traits(columns)
        return blas.dgemm(1.0, right.T, left.T, 1.0, block.T, trans_a=True, overwrite_c=True).T

    def diagonal(self, items: Indices) -> Floats:
        return self._self_similarity(items) + self._traits(items) ** 2 @ np.ones(3)

    def _apply_rank_one(self, rows: Indices, weights: Floats, targets: Indices) -> Floats:
        return self._traits(targets) @ (weights @ self._traits(rows))


class Form(ABC):
    """What a graph keeps in order to make kernels."""

    name: str

    @abstractmethod
    def kernel(self, moments: Moments, user: LeftOut | None, weights: Weights) -> Kernel: ...
