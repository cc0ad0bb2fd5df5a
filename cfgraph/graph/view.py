"""`GraphView`: the graph as a learner sees it, without one user."""

from collections.abc import Callable, Hashable, Mapping
from collections.abc import Set as AbstractSet
from typing import TypeVar

import numpy as np
from scipy.sparse import csr_array

from cfgraph.base.arrays import Floats, Indices, keep_entries
from cfgraph.base.errors import PluginError
from cfgraph.base.threads import lazily
from cfgraph.data.scale import Scale
from cfgraph.graph.cooccurrence.interactions import Interactions
from cfgraph.graph.forest import Forest
from cfgraph.graph.item_graph import ItemGraph
from cfgraph.graph.kernel.backend import LeftOut, Weights, as_index
from cfgraph.graph.kernel.kernel import Kernel, KernelSum
from cfgraph.graph.moments import TRAITS, Moments, describe_items

T = TypeVar("T")
PARTS = frozenset(["prior", "kernel", "neighbours", "ratings"])


class GraphView:
    """Read-only. Each attribute belongs to a part, which the learner lists in `needs`.

    Attributes with an underscore are for cfgraph itself.
    """

    def __init__(
        self, graph: ItemGraph, user: LeftOut | None = None, needs: AbstractSet[str] = PARTS
    ) -> None:
        self._graph, self._user, self._needs = graph, user, needs
        self._kernels: dict[Hashable, Kernel] = {}

    def _reading(self, part: str) -> ItemGraph:
        # A bound's status follows from `needs`, so reading anything else could make it false.
        if part not in self._needs:
            raise PluginError(f"The learner reads the graph's {part}: add '{part}' to its `needs`.")
        return self._graph

    @lazily
    def _moments(self) -> Moments:
        moments = self._graph.moments
        return moments if self._user is None else moments.without(*self._user[1:])

    @lazily
    def _in_catalogue(self) -> np.ndarray:
        rated, declared = self._moments.support > 0, self._graph.config.listed
        return rated if declared is None else rated | declared

    @property
    def size(self) -> int:
        """Items are the indices from 0 to `size` - 1. Some may have no rating at all."""
        return self._graph.size

    @property
    def scale(self) -> Scale:
        """Has `low`, `high`, `width`, `like_threshold` and `binary`."""
        return self._graph.scale

    @property
    def is_dated(self) -> bool:
        """Whether the ratings have times, and so tasks have `times`."""
        return self._graph.now is not None

    @property
    def has_content(self) -> bool:
        """Whether there is a catalogue, which gives the kernel its term `content`."""
        return self._graph.config.content is not None

    @property
    def is_graded(self) -> bool:
        """Whether counts below 1 stand for lesser events, such as views."""
        return self._graph.feedback.is_graded

    @property
    def catalogue(self) -> Indices:
        """Part `prior`: the items that other users rated, or that a catalogue or graph lists."""
        self._reading("prior")
        return np.flatnonzero(self._in_catalogue)

    @property
    def prior(self) -> Floats:
        """Part `prior`: each item's expected rating, knowing nothing of the user."""
        self._reading("prior")
        return self._moments.prior()

    @property
    def support(self) -> Floats:
        """Part `prior`: each item's number of raters."""
        self._reading("prior")
        return self._moments.support.copy()

    @property
    def spread(self) -> float:
        """Part `prior`: the standard deviation of all ratings."""
        self._reading("prior")
        return self._moments.std

    @property
    def kernel(self) -> Kernel:
        """Part `kernel`, with the default weights."""
        return self.kernel_with()

    @property
    def kernel_terms(self) -> dict[str, float]:
        """The name of each term that the kernel sums, with its default weight."""
        return Weights()._asdict()

    def kernel_with(self, **weights_by_term: float) -> Kernel:
        """Part `kernel`, with other weights on some of the `kernel_terms`."""
        backend, key = self._reading("kernel").backend, tuple(weights_by_term.items())
        assert backend is not None
        if key not in self._kernels:
            weights = Weights.choose(weights_by_term)
            kernel = backend.kernel(self._moments, self._user, weights)
            content = self._graph.config.content
            if content is not None and weights.content:
                kernel = KernelSum(kernel, content, weights.content)
            self._kernels[key] = kernel
        return self._kernels[key]

    def kernel_among(self, items: Indices) -> Callable[[Mapping[str, float]], Floats]:
        """Part `kernel`: a fast function from the terms' weights to K[items, items]."""
        nothing = dict.fromkeys(Weights._fields, 0.0)
        traits = describe_items(self._moments.scaling(), as_index(items))[TRAITS]
        blocks = [
            self.kernel_with(**nothing | {term: 1.0}).block(items, items) for term in ("who", "how")
        ]
        blocks += [np.outer(trait, trait) for trait in traits]
        if self._graph.config.content is not None:
            blocks.append(self._graph.config.content.block(items, items))
        stack = np.array(blocks)
        return lambda weights: np.tensordot(Weights.choose(weights)[: len(stack)], stack, 1)

    @property
    def neighbours(self) -> csr_array:
        """Part `neighbours`: the symmetric sparse graph W."""
        neighbours = self._reading("neighbours").neighbours
        assert neighbours is not None
        return neighbours

    @property
    def forest(self) -> Forest:
        """Part `neighbours`: the maximum spanning forest of W."""
        return self.from_neighbours(Forest.of)

    def from_neighbours(self, compute: Callable[..., T], *arguments: Hashable) -> T:
        """Part `neighbours`: `compute(W, *arguments)`, computed once per graph and not saved."""
        return self._graph.derived(compute, self.neighbours, *arguments)

    @property
    def ratings(self) -> csr_array:
        """Part `ratings`: the users × items matrix. A stored zero is a rating."""
        matrix = self._reading("ratings").rows.matrix
        keep = np.ones(matrix.nnz, bool)
        if self._user is not None:
            keep[matrix.indptr[self._user.row] : matrix.indptr[self._user.row + 1]] = False
        return keep_entries(matrix, keep)

    @property
    def interactions(self) -> Interactions:
        """Part `ratings`: sums over all users' rows, for `prepare` and `settings_grid`."""
        if self._user is not None:
            raise PluginError("graph.interactions cannot leave a user out. Read it in prepare().")
        return Interactions(self._reading("ratings"))
