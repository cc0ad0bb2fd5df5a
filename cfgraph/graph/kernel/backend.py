"""The terms that the item kernel is a weighted sum of, and what its back ends have in common."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from cfgraph.base.arrays import Floats, Indices
from cfgraph.base.errors import PluginError, listed
from cfgraph.graph.kernel.kernel import Kernel
from cfgraph.graph.moments import TRAITS, Moments, describe_items


class Weights(NamedTuple):
    """Of each term, unless a learner asks for another."""

    # Cosines between two items' columns of ratings. A back end holds them.
    who: float = 0.25  # who rated the items
    how: float = 0.25  # how they rated them
    # Products of one number for each item, its trait.
    bias: float = 0.15  # the item's mean
    constant: float = 0.15  # 1, which learns the user's own mean
    rarity: float = 0.1  # how few rated the item
    content: float = 0.1  # text, categories and price, where there is a catalogue

    @classmethod
    def choose(cls, chosen: Mapping[str, float]) -> "Weights":
        unknown = chosen.keys() - cls._fields
        if unknown:
            raise PluginError(f"The kernel has no term {listed(unknown)}: {listed(cls._fields)}.")
        return cls(**chosen)


class LeftOut(NamedTuple):
    """A training user: their row in the ratings, and what it holds."""

    row: int
    items: Indices
    values: Floats


class ScaledKernel(Kernel):
    """One that describes items by the moments, under the roots of the terms' weights."""

    def __init__(self, moments: Moments, weights: Weights) -> None:
        self._scaling = moments.scaling(np.sqrt(np.array(weights, float)))

    def _traits(self, items: Indices) -> Floats:
        """3 × items, each times the root of its weight."""
        return describe_items(self._scaling, as_index(items))[TRAITS]


class KernelBackend(ABC):
    """What a graph keeps in order to make kernels."""

    name: str

    @abstractmethod
    def kernel(self, moments: Moments, user: LeftOut | None, weights: Weights) -> Kernel: ...


def as_index(items: Indices) -> Indices:
    """One type of array, so that a loop is compiled once."""
    return np.ascontiguousarray(items, np.int32)
