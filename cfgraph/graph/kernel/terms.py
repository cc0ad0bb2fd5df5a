"""The terms that the item kernel is a weighted sum of."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from cfgraph.base.arrays import Floats
from cfgraph.base.errors import PluginError, listed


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
