"""The few items of each user that the second stage looks at."""

from typing import NamedTuple

import numpy as np

from cfgraph.base.arrays import (
    Array,
    Flags,
    Floats,
    Indices,
    pointers,
    row_of_entries,
)
from cfgraph.base.compiled import compiled
from cfgraph.data.histories import Histories
from cfgraph.ranking.top import top_n

LEADERS = 10


class Candidates(NamedTuple):
    """Several users' items, end to end."""

    indptr: Indices
    items: Indices
    scores: Floats  # the first stage's
    is_own: Flags  # the user has it already

    @classmethod
    def joined(cls, parts: list["Candidates"]) -> "Candidates":
        indptrs, *columns = zip(*parts, strict=True)
        lengths = np.concatenate([np.diff(indptr) for indptr in indptrs])
        return cls(pointers(lengths), *map(np.concatenate, columns))

    @property
    def users(self) -> Indices:
        return row_of_entries(self.indptr)

    def keeping(self, entries: Flags) -> "Candidates":
        return Candidates(
            pointers(entries)[self.indptr],
            self.items[entries],
            self.scores[entries],
            self.is_own[entries],
        )

    def best(self, scores: Floats, n: int, support: Floats) -> Indices:
        """users × n: the places of each user's best, with ties as in `top_n`; then -1."""
        places = np.full((len(self.indptr) - 1, n), -1, np.int32)
        _best(self.indptr, self.items, np.asarray(scores, np.float32), support, places)
        return places


NO_CANDIDATES = Candidates(
    np.zeros(1, np.int32), np.zeros(0, np.int32), np.zeros(0, np.float32), np.zeros(0, bool)
)


def leaders(histories: Histories, scores: Floats, support: Floats) -> Candidates:
    """Each user's best new items before any filter. Signals are measured against theirs."""
    return choose(histories, scores, LEADERS, support, with_own=False)


def choose(
    histories: Histories,
    scores: Floats,
    count: int,
    support: Floats,
    with_own: bool,
    more: Indices | None = None,
    taken_from: float = -np.inf,
) -> Candidates:
    """Of the items with a finite score: the best `count` new ones, `more`, and the user's own.

    An entry below `taken_from` was only looked at, so it is a candidate and not their own.
    """
    seen = row_of_entries(histories.indptr), histories.items
    own, scores[seen] = scores[seen], -np.inf
    top = top_n(scores, min(count, scores.shape[1]), support)[0]
    more = np.zeros(0, np.int32) if more is None else more
    room = top.size + len(top) * len(more) + len(own)
    found = Candidates(
        np.zeros(len(top) + 1, np.int32),
        np.empty(room, np.int32),
        np.empty(room, np.float32),
        np.zeros(room, bool),
    )
    is_taken = ~(histories.values < taken_from)
    offered = np.where(is_taken & (not with_own), np.float32(-np.inf), own)
    _gather(
        scores,
        top,
        more,
        (histories.indptr.astype(np.int32), histories.items.astype(np.int32), offered, is_taken),
        tuple(found),
    )
    scores[seen] = own
    used = slice(found.indptr[-1])
    return Candidates(found.indptr, found.items[used], found.scores[used], found.is_own[used])


@compiled
def _gather(
    scores: Array, top: Array, more: Array, own: tuple[Array, ...], out: tuple[Array, ...]
) -> None:
    (own_ptr, own_items, own_scores, is_taken), (indptr, items, values, is_own), used = own, out, 0
    for user in range(len(scores)):
        for item in top[user]:
            if item >= 0:
                items[used], values[used] = item, scores[user, item]
                used += 1
        for item in more:
            if scores[user, item] > -np.inf and not (top[user] == item).any():
                items[used], values[used] = item, scores[user, item]
                used += 1
        for entry in range(own_ptr[user], own_ptr[user + 1]):
            if own_scores[entry] > -np.inf:
                items[used], values[used] = own_items[entry], own_scores[entry]
                is_own[used] = is_taken[entry]
                used += 1
        indptr[user + 1] = used


@compiled
def _best(indptr: Array, items: Array, scores: Array, support: Array, places: Array) -> None:
    for user in range(len(places)):
        chosen, filled = places[user], 0
        for at in range(indptr[user], indptr[user + 1]):
            place, key = filled, (scores[at], support[items[at]], -items[at])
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
