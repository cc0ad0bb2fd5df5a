"""The maximum spanning forest, and the nested clusterings along it."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse
from scipy.sparse import csgraph, csr_array

from cfgraph.base.arrays import Flags, Floats, Indices, compact


@dataclass(frozen=True, eq=False)
class Forest:
    """A maximum spanning forest: its edges, from strongest to weakest.

    One strict order (weight, then the two indices) serves both the forest and each item's
    nearest neighbour, so every nearest-neighbour link is a forest edge even with ties.
    """

    size: int
    first: Indices
    second: Indices
    weight: Floats
    nearest: Flags  # whether the edge is the strongest at one of its ends

    @classmethod
    def of(cls, neighbours: csr_array) -> "Forest":
        """The forest of a symmetric sparse graph."""
        size = neighbours.shape[0]
        edges = sparse.triu(neighbours, 1, format="coo")
        order = np.lexsort((edges.col, edges.row, -edges.data))
        first, second, weight = edges.row[order], edges.col[order], edges.data[order]
        ranks = csr_array((np.arange(1.0, len(order) + 1), (first, second)), shape=(size, size))
        kept = np.sort(csgraph.minimum_spanning_tree(compact(ranks)).data).astype(int) - 1
        best = np.full(size, len(order))
        for ends in (first, second):
            np.minimum.at(best, ends, np.arange(len(order)))
        return cls(size, first[kept], second[kept], weight[kept], np.isin(kept, best))

    def clusters(self, count: int | None = None) -> Indices:
        """Each item's component of the 1-NN graph, merged along the forest down to `count`.

        Items without any edge stay alone and are not counted, and no edge joins two trees.
        """
        keep = self.nearest.copy()
        if count is not None:
            linked = len(np.union1d(self.first, self.second))
            keep[np.flatnonzero(~keep)[: max(linked - int(keep.sum()) - count, 0)]] = True
        ends = self.first[keep], self.second[keep]
        links = csr_array((np.ones(keep.sum()), ends), shape=(self.size, self.size))
        return csgraph.connected_components(compact(links), directed=False)[1]
