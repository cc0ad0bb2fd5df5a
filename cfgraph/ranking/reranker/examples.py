"""`Examples`: candidates that were taken, and a sample of those that were not, list by list."""

from typing import NamedTuple

import numpy as np

from cfgraph.base.arrays import Array, Flags, Floats, Indices, row_of_entries
from cfgraph.base.compiled import compiled
from cfgraph.base.ragged import filter_entries

USUAL_LIST = 10  # items


class Examples(NamedTuple):
    indptr: Indices  # each list's examples
    features: Floats  # features × examples
    hits: Flags
    is_own: Flags  # the user had the item already
    stands_for: Floats  # a sampled miss stands for so many, and a hit for itself
    weights: Floats  # of each example's list, in what is learned about chances
    hit_weights: Floats  # 0 for a miss. Each user's hits together weigh about as much

    def with_a_hit(self, rows: int) -> "Examples":
        """The lists that can teach an order, with their first so many features."""
        lists = row_of_entries(self.indptr)
        has_hit = np.bincount(lists, self.hits, len(self.indptr)) > 0
        return filter_entries(self._replace(features=self.features[:rows]), has_hit[lists])

    def expected_hits(self, scores: Floats) -> Floats:
        """Each list's weight of hits, shared among its examples by the softmax of their scores."""
        expected = self.stands_for * np.exp(scores - scores.max(initial=0))
        _share_out(expected, self.indptr, self.hit_weights)
        return expected

    def log_likelihoods(self, log_odds: Floats) -> Floats:
        """Of each list's hits, given their number and up to a constant."""
        scores = -np.log1p(np.exp(-log_odds.astype(np.float32)))
        at = np.flatnonzero(self.hits)
        logs = np.log(self.expected_hits(scores)[at] + 1e-30)
        lists = self.indptr.searchsorted(at, "right") - 1
        return np.bincount(lists, self.hit_weights[at] * logs, len(self.indptr) - 1).astype(float)

    def top_gain(self, scores: Floats) -> float:
        """The discounted cumulative gain of the lists' first ten items."""
        return _top_gain(scores.astype(np.float32), self.indptr, self.stands_for, self.hit_weights)


@compiled
def _top_gain(scores: Array, indptr: Array, stands_for: Array, hit_weights: Array) -> float:
    total = 0.0
    for each in range(len(indptr) - 1):
        for hit in range(indptr[each], indptr[each + 1]):
            if hit_weights[hit] > 0:
                above = -0.5  # a tie counts half, and the hit ties with itself
                for at in range(indptr[each], indptr[each + 1]):
                    above += stands_for[at] * (np.sign(scores[at] - scores[hit]) + 1) / 2
                total += hit_weights[hit] * (above < USUAL_LIST) / np.log2(above + 2)
    return total


@compiled
def _share_out(shares: Array, indptr: Array, hit_weights: Array) -> None:
    for each in range(len(indptr) - 1):
        total = np.float32(1e-37)
        hits = np.float32(0)
        for at in range(indptr[each], indptr[each + 1]):
            total += shares[at]
            hits += hit_weights[at]
        for at in range(indptr[each], indptr[each + 1]):
            shares[at] = shares[at] / total * hits
