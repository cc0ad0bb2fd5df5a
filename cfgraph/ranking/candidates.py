"""The few items of each user that the re-ranker looks at."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from cfgraph.base.arrays import Array, Flags, Floats, Indices, pointers, row_of_entries
from cfgraph.base.compiled import compiled


class Candidates(NamedTuple):
    """Several users' items, end to end."""

    indptr: Indices
    items: Indices
    is_own: Flags  # the user has it already

    @classmethod
    def joined(cls, parts: Sequence["Candidates"]) -> "Candidates":
        indptrs, *columns = zip(*parts, strict=True)
        lengths = np.concatenate([np.diff(indptr) for indptr in indptrs])
        return cls(pointers(lengths), *map(np.concatenate, columns))

    @property
    def users(self) -> Indices:
        return row_of_entries(self.indptr)

    def keeping(self, entries: Flags) -> "Candidates":
        indptr = pointers(entries)[self.indptr]
        return Candidates(indptr, self.items[entries], self.is_own[entries])

    def best(self, scores: Floats, n: int, support: Floats, among: Flags | None = None) -> Indices:
        """users × n: the places of each user's best, with ties as in `top_n`; then -1."""
        if among is not None:
            places = self.keeping(among).best(scores[among], n, support)
            return np.append(np.flatnonzero(among), -1)[places]
        places = np.full((len(self.indptr) - 1, n), -1, np.int32)
        _best(self.indptr, self.items, np.asarray(scores, np.float32), support, places)
        return places


@compiled
def first_open(ranking: Array, scores: Array, count: int) -> Array:
    """users × count: the first items of one ranking for all that have a finite score; then -1."""
    found = np.full((len(scores), count), -1, np.int32)
    for user in range(len(scores)):
        filled = 0
        for item in ranking:
            if filled == count:
                break
            if scores[user, item] > -np.inf:
                found[user, filled] = item
                filled += 1
    return found


@compiled
def _best(indptr: Array, items: Array, scores: Array, support: Array, places: Array) -> None:
    for user in range(len(places)):
        chosen = places[user]
        filled = 0
        for at in range(indptr[user], indptr[user + 1]):
            place = filled
            key = (scores[at], support[items[at]], -items[at])
            while place:
                other = chosen[place - 1]
                if key <= (scores[other], support[items[other]], -items[other]):
                    break
                if place < len(chosen):
                    chosen[place] = other
                place -= 1
            if place < len(chosen):
                chosen[place] = at
                filled = min(filled + 1, len(chosen))
