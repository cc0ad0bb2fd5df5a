"""The few items of each user that the re-ranker looks at."""

from collections.abc import Mapping, Sequence
from functools import cache
from typing import NamedTuple

import numpy as np

from cfgraph.base.arrays import Array, Flags, Floats, Indices, row_of_entries
from cfgraph.base.compiled import compiled
from cfgraph.base.errors import PluginError, listed

_ALL = np.zeros(0, bool)  # in place of a flag for each candidate


class FeatureRows(NamedTuple):
    names: tuple[str, ...]
    values: Floats  # names × pairs, in single precision

    @classmethod
    def stack(cls, by_name: Mapping[str, Floats]) -> "FeatureRows":
        return cls(tuple(by_name), np.array(list(by_name.values()), np.float32))

    @classmethod
    def join(cls, parts: Sequence["FeatureRows"]) -> "FeatureRows":
        names, values = zip(*(part for part in parts if part.names), strict=True)
        return cls(sum(names, ()), np.ascontiguousarray(np.concatenate(values)))

    def select(self, names: tuple[str, ...]) -> Floats:
        return self.values.take(find_rows(self.names, names), axis=0)


NO_FEATURES = FeatureRows.stack({})


@cache
def find_rows(names: tuple[str, ...], wanted: tuple[str, ...]) -> Indices:
    missing = [name for name in wanted if name not in names]
    if missing:
        raise PluginError(
            f"The re-ranker has learned from {listed(missing)}, which a plugin no longer computes. "
            "Make it give the same features in every call, or fit again."
        )
    return np.array([names.index(name) for name in wanted], np.int32)


class Pairs(NamedTuple):
    """Several users' items end to end, as features read them. An item may be there twice."""

    indptr: Indices
    items: Indices
    users: Indices
    entries: Indices  # each pair's place among the entries of the histories, or -1


class Candidates(NamedTuple):
    """Several users' items, end to end."""

    indptr: Indices
    items: Indices
    is_own: Flags  # the user has it already

    @property
    def users(self) -> Indices:
        return row_of_entries(self.indptr)

    def best(
        self, scores: Floats, n: int, support: Floats, among: Flags | None = None
    ) -> tuple[Indices, Indices]:
        """Each user's number of best, and their positions end to end. Ties fall as in `top_n`."""
        among = _ALL if among is None else among
        return _best(
            self.indptr, self.items, np.asarray(scores, np.float32), among, support, int(n)
        )


class Scored(NamedTuple):
    """Candidates after the re-ranker."""

    candidates: Candidates
    scores: Floats  # that lists are sorted by
    chances: Floats  # NaN where there are none


@compiled
def find_first_allowed(ranking: Indices, mask: Floats, count: int) -> Indices:
    """users × count: the first items of a shared ranking that each user's mask allows, or -1."""
    found = np.full((len(mask), count), -1, np.int32)
    for user in range(len(mask)):
        filled = 0
        for item in ranking:
            if filled == count:
                break
            if mask[user, item] > -np.inf:
                found[user, filled] = item
                filled += 1
    return found


@compiled
def unite(tops: Indices, size: int) -> tuple[Indices, Indices]:
    """The distinct items of each row, without -1: each row's start, and the items end to end."""
    indptr = np.zeros(len(tops) + 1, np.int32)
    items = np.empty(tops.size, np.int32)
    last_user = np.zeros(size, np.int32)
    filled = 0
    for user in range(len(tops)):
        for item in tops[user]:
            if item >= 0 and last_user[item] <= user:
                last_user[item] = user + 1
                items[filled] = item
                filled += 1
        indptr[user + 1] = filled
    return indptr, items[:filled]


@compiled
def _best(
    indptr: Array, items: Array, scores: Array, among: Array, support: Array, n: int
) -> tuple[Indices, Indices]:
    lengths = np.zeros(len(indptr) - 1, np.int64)
    places = np.empty(len(items), np.int64)
    total = 0
    for user in range(len(lengths)):
        chosen = places[total : total + n]
        filled = 0
        for at in range(indptr[user], indptr[user + 1]):
            if len(among) and not among[at]:
                continue
            place = filled
            key = (scores[at], support[items[at]], -items[at])
            while place:
                other = chosen[place - 1]
                if key <= (scores[other], support[items[other]], -items[other]):
                    break
                if place < n:
                    chosen[place] = other
                place -= 1
            if place < n:
                chosen[place] = at
                filled = min(filled + 1, n)
        lengths[user] = filled
        total += filled
    return lengths, places[:total]
