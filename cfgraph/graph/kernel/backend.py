"""What the ways of holding the item kernel have in common."""

from abc import ABC, abstractmethod
from typing import NamedTuple

import numpy as np

from cfgraph.base.arrays import Floats, Indices, slices
from cfgraph.base.compiled import compiled
from cfgraph.graph.kernel.kernel import BLOCK_CELLS, Kernel
from cfgraph.graph.kernel.terms import TRAIT_TERMS, Weights, weights_of
from cfgraph.graph.moments import Moments


class LeftOut(NamedTuple):
    """A training user: their row in the ratings, and what it holds."""

    row: int
    items: Indices
    values: Floats


class TermKernel(Kernel):
    """Adds the trait terms to the similarity terms, which each back end holds in its own way."""

    def __init__(self, moments: Moments, weights: Weights) -> None:
        self._moments = moments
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
        left = self._traits(rows)
        _add_trait_products(left, left if rows is columns else self._traits(columns), block)
        return block

    def diagonal(self, items: Indices) -> Floats:
        return self._self_similarity(items) + np.square(self._traits(items)).sum(axis=1)

    def _apply_rank_one(self, rows: Indices, weights: Floats, targets: Indices) -> Floats:
        return weights @ self._traits(rows) @ self._traits(targets).T

    def apply_each(self, rows: Indices, weights: Floats, targets: Indices) -> Floats:
        result = self._apply_rank_one(rows, weights, targets)
        for span in slices(len(targets), BLOCK_CELLS // max(len(rows), 1)):
            result[:, span] += weights @ self._similarity(rows, targets[span])
        return result


class KernelBackend(ABC):
    """What a graph keeps in order to make kernels."""

    name: str

    @abstractmethod
    def kernel(self, moments: Moments, user: LeftOut | None, weights: Weights) -> Kernel: ...


@compiled
def _add_trait_products(left: Floats, right: Floats, block: Floats) -> None:
    by_trait = right.T.copy()
    for row in range(len(left)):
        line = block[row]
        for trait in range(len(by_trait)):
            own, others = left[row, trait], by_trait[trait]
            for column in range(len(line)):
                line[column] += own * others[column]
