"""The terms that the item kernel is a weighted sum of, and what its back ends have in common."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from cfgraph.base.arrays import Floats, Indices, slices
from cfgraph.base.compiled import compiled
from cfgraph.base.errors import PluginError, listed
from cfgraph.graph.kernel.kernel import BLOCK_CELLS, Kernel
from cfgraph.graph.moments import Moments


class Term(NamedTuple):
    name: str
    weight: float  # unless a learner asks for another


# Cosines between two items' columns of ratings. A kernel back end holds them.
SIMILARITY_TERMS = (
    Term("who", 0.25),  # who rated the items
    Term("how", 0.25),  # how they rated them
)
# Products of one number for each item, in the order of `Moments.traits`.
TRAIT_TERMS = (
    Term("bias", 0.15),  # the item's mean
    Term("constant", 0.15),  # 1, which learns the user's own mean
    Term("rarity", 0.1),  # how few rated the item
)
CONTENT = Term("content", 0.1)  # text, categories and price, where there is a catalogue
TERMS = (*SIMILARITY_TERMS, *TRAIT_TERMS, CONTENT)

Weights = Mapping[str, float]
DEFAULT_WEIGHTS: Weights = dict(TERMS)


def all_weights(chosen: Weights) -> Weights:
    if unknown := chosen.keys() - DEFAULT_WEIGHTS.keys():
        raise PluginError(f"The kernel has no term {listed(unknown)}: {listed(DEFAULT_WEIGHTS)}.")
    return {**DEFAULT_WEIGHTS, **chosen}


def weights_of(terms: tuple[Term, ...], weights: Weights) -> Floats:
    return np.array([weights[term.name] for term in terms], float)


@dataclass(frozen=True, eq=False)
class TermBlocks:
    """Each term of the kernel among some items, so that other weights are cheap to try."""

    similarities: Floats  # a flattened block for each of SIMILARITY_TERMS, and perhaps CONTENT
    traits: Floats  # items × TRAIT_TERMS

    def __call__(self, weights: Weights) -> Floats:
        weights = all_weights(weights)
        block = (self.traits * weights_of(TRAIT_TERMS, weights)) @ self.traits.T
        terms = (*SIMILARITY_TERMS, CONTENT)[: len(self.similarities)]
        block += (weights_of(terms, weights) @ self.similarities).reshape(block.shape)
        return block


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
