"""Following the links of a sparse items × items table from some of a user's items."""

from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array

from cfgraph.base.arrays import Array, Csr, Floats, Indices, arrays_of
from cfgraph.base.compiled import compiled
from cfgraph.data.histories import Histories
from cfgraph.ranking.candidates import Pairs

LINKS = 200  # kept per item; weaker ones add nothing that the trees can use


class Starts(NamedTuple):
    """Each user's items to start from, under one or more weightings."""

    indptr: Indices
    items: Indices
    weights: Floats  # items × weightings

    @classmethod
    def weighted(cls, histories: Histories, *weightings: Floats) -> "Starts":
        """Every entry counts 1, unless there are weightings."""
        weights = np.ones((len(histories.items), len(weightings) or 1), np.float32)
        for column, own in enumerate(weightings):
            weights[:, column] = own
        return cls(
            histories.indptr.astype(np.int32),
            histories.items.astype(np.int32),
            weights,
        )


def spread(links: csr_array, starts: Starts, start: Floats) -> Floats:
    """users × items: `start`, plus the links under the first weighting."""
    scores = np.empty((len(starts.indptr) - 1, len(start)), np.float32)
    scores[:] = start
    add_links(links, starts, scores)
    return scores


def add_links(links: csr_array, starts: Starts, scores: Floats) -> None:
    """The same, onto scores that are there already."""
    _spread(arrays_of(links), starts[:], scores)


def link_sums(links: csr_array, starts: Starts, pairs: Pairs) -> Floats:
    """A row for each weighting, and then the strongest link, the links' number and their roots."""
    sums = np.zeros((len(pairs.items), starts.weights.shape[1] + 3), np.float32)
    _sum_links(arrays_of(links), starts[:], pairs.indptr, pairs.items, sums)
    return sums.T


def tilted(links: csr_array, counts: Floats) -> csr_array:
    """d^-0.8 P d^-0.2, in place: a step of the normalised graph, tilted toward popular items."""
    links.data *= np.repeat(counts**-0.8, np.diff(links.indptr)).astype(np.float32)
    links.data *= (counts**-0.2).astype(np.float32)[links.indices]
    return links


@compiled
def _spread(links: Csr, starts: Csr, scores: Array) -> None:
    link_ptr, link_item, link_weight = links
    indptr, items, weights = starts
    for user in range(len(scores)):
        line = scores[user]
        for entry in range(indptr[user], indptr[user + 1]):
            source = items[entry]
            weight = weights[entry, 0]
            for link in range(np.uint32(link_ptr[source]), np.uint32(link_ptr[source + 1])):
                line[np.uint32(link_item[link])] += weight * link_weight[link]


@compiled
def _sum_links(links: Csr, starts: Csr, pair_ptr: Array, pair_items: Array, sums: Array) -> None:
    link_ptr, link_item, link_weight = links
    indptr, items, weights = starts
    width = weights.shape[1]
    place = np.full(len(link_ptr) - 1, -1, np.int32)
    longest = 0
    for source in items:
        longest = max(longest, link_ptr[source + 1] - link_ptr[source])
    useful = np.empty(longest, np.uint32)
    for user in range(len(indptr) - 1):
        for pair in range(pair_ptr[user], pair_ptr[user + 1]):
            place[pair_items[pair]] = pair
        for entry in range(indptr[user], indptr[user + 1]):
            source = items[entry]
            found = 0  # links to candidates; a branch on each link would be mispredicted
            for link in range(np.uint32(link_ptr[source]), np.uint32(link_ptr[source + 1])):
                useful[np.uint64(found)] = link
                found += place[np.uint32(link_item[link])] >= 0
            for at in range(found):
                line = sums[np.uint32(place[np.uint32(link_item[useful[at]])])]
                weight = link_weight[useful[at]]
                for column in range(width):
                    line[column] += weight * weights[entry, column]
                line[width] = max(line[width], weight)
                line[width + 1] += 1
                line[width + 2] += np.sqrt(weight)
        for pair in range(pair_ptr[user], pair_ptr[user + 1]):
            filled = place[pair_items[pair]]  # an item that is there twice was summed once
            for column in range(width + 3):
                sums[pair, column] = sums[filled, column]
        for pair in range(pair_ptr[user], pair_ptr[user + 1]):
            place[pair_items[pair]] = -1
