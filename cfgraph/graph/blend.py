"""The graph's kernel: who·who + how·how + b bᵀ + 1, each with a weight."""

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


class LeftOut(NamedTuple):
    """A training user: their row in the ratings, and what it holds."""

    row: int
    items: Indices
    values: Floats


class Blend(Kernel):
    """Adds the two rank-one terms to a similarity that subclasses hold in some form."""

    def __init__(self, moments: Moments, weights: Weights) -> None:
        self._moments, self._weights = moments, weights
        self._bias_scale = weights.bias**0.5 / moments.spread

    @abstractmethod
    def _similarity(self, rows: Indices, columns: Indices) -> Floats: ...

    @abstractmethod
    def _self_similarity(self, items: Indices) -> Floats: ...

    def _bias(self, items: Indices) -> Floats:
        return self._moments.offset(items) * self._bias_scale

    def block(self, rows: Indices, columns: Indices) -> Floats:
        block = self._similarity(rows, columns)
        if not block.size:
            return block
        block += self._weights.constant
        left = self._bias(rows)
        right = left if rows is columns else self._bias(columns)
        return blas.dger(1.0, right, left, a=block.T, overwrite_a=True).T

    def diagonal(self, items: Indices) -> Floats:
        return self._self_similarity(items) + self._bias(items) ** 2 + self._weights.constant

    def _apply_rank_one(self, rows: Indices, weights: Floats, targets: Indices) -> Floats:
        along_bias = self._bias(targets) * (self._bias(rows) @ weights)
        return along_bias + self._weights.constant * np.sum(weights)


class Form(ABC):
    """What a graph keeps in order to make kernels."""

    name: str
    exact: bool  # whether `kernel` can leave a user out exactly

    @abstractmethod
    def kernel(self, moments: Moments, user: LeftOut | None, weights: Weights) -> Kernel: ...
