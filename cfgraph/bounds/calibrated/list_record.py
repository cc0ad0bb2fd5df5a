"""`ListRecord`: calibration users' pools, from which any list with a limit on risk is replayed.

The risk of a list is the share of dislikes among its items that the user goes on to rate. It is
averaged over the users who rate any, within a group of history lengths.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from cfgraph.base.arrays import Array, Flags, Indices
from cfgraph.base.compiled import compiled
from cfgraph.base.memo import Memo
from cfgraph.bounds.calibrated.hidden_errors import renumbered
from cfgraph.bounds.calibrated.rules import CUT, LATER, OWN, ListRules
from cfgraph.bounds.formulas.betting import mean_is_below

LIKED, DISLIKED = 1, 2  # an outcome; 0 is an item that the user did not go on to rate
_FEWEST_TO_OBJECT = 20  # users


class WantedList(NamedTuple):
    n: int
    rank_by: str
    risk: float
    delta: float


class Threshold(NamedTuple):
    """The least margin that an item needs, and whom that rests on."""

    margin: float = math.inf
    users: int = 0
    is_cut: bool = False  # most of them had longer histories
    lengths: tuple[int, int] = (0, 0)
    horizon: int = 0  # how many ratings they typically went on to give


class CasePool(NamedTuple):
    """One calibration case's row of a `ListRecord`."""

    user: int
    length: int
    kind: int
    hidden: int
    items: Indices
    levels: Indices
    outcomes: Indices
    by_rating: Indices
    by_margin: Indices


@dataclass(frozen=True, kw_only=True, eq=False)
class ListRecord:
    """A row per case. Within a group of lengths, a user has at most one before LATER."""

    rules: ListRules
    user: Indices
    length: Indices
    kind: Indices
    hidden: Indices
    items: Indices  # cases × pool, the most relevant first; -1 is no item
    levels: Indices  # how many of the thresholds each item's margin reaches
    outcomes: Indices
    by_rating: Indices  # places in the pool, in the order of `rank_by="rating"`
    by_margin: Indices
    _memo: Memo = field(default_factory=Memo, init=False)

    @classmethod
    def collect(cls, pools: Sequence[CasePool], rules: ListRules, width: int) -> "ListRecord":
        def column(name: str) -> Array:
            return np.array([getattr(pool, name) for pool in pools], np.int32)

        def table(name: str, blank: Indices | int, kind: type) -> Array:
            rows: Array = np.full((len(pools), width), blank, kind)
            for row, pool in zip(rows, pools, strict=True):
                row[: len(pool.items)] = getattr(pool, name)
            return rows

        return cls(
            rules=rules,
            **{name: column(name) for name in ("user", "length", "kind", "hidden")},
            items=table("items", -1, np.int32),
            levels=table("levels", 0, np.int8),
            outcomes=table("outcomes", 0, np.int8),
            by_rating=table("by_rating", np.arange(width), np.uint8),
            by_margin=table("by_margin", np.arange(width), np.uint8),
        )

    def carried_over(self, users: Indices, items: Indices) -> "ListRecord":
        user, stays = renumbered(self.user, users)
        moved = replace(self, user=user, items=np.append(items, -1).astype(np.int32)[self.items])
        return replace(self, **{name: getattr(moved, name)[stays] for name in CasePool._fields})

    def threshold(self, m: int, wanted: WantedList, allowed: Flags | None) -> Threshold:
        """For a user with m ratings, as if every user had this filter."""
        find = self._memo.get("find", lambda: lru_cache(256)(self._find))
        band = int(self.rules.band_of(m))
        return find(band, wanted, None if allowed is None else allowed.tobytes())

    def _find(self, band: int, wanted: WantedList, allowed: bytes | None) -> Threshold:
        """Learn-then-Test (Angelopoulos et al., 2021), from strict levels to loose ones.

        δ is shared among the starts. A sequence goes on until a test fails, and takes its share
        along, so all levels that pass are valid together. The loosest of them is used.
        """
        rows = self._peers(int(self.rules.group_of(self.rules.bands[band])))
        in_band = self.rules.band_of(self.length[rows]) == band
        rated, disliked = self._replay(rows, wanted, allowed)
        kinds, starts, found, share = self.kind[rows], self.rules.starts, Threshold(), 0.0
        for level in range(max(starts), -1, -1):
            share += wanted.delta / len(starts) * (level in starts)
            seen = rated[:, level] > 0
            counts, dislikes, kind = rated[seen, level], disliked[seen, level], kinds[seen]
            shares = dislikes / counts
            tested, near = shares[kind < LATER], shares[(kind < LATER) & in_band[seen]]
            if not (share and mean_is_below(tested, wanted.risk, share)):
                share = 0.0
            elif not (
                _objects(shares, counts, kind, wanted.risk) or _stands_out(near, tested, wanted)
            ):
                lengths = self.length[rows[seen]][kind < LATER]
                found = Threshold(
                    margin=self.rules.thresholds[level - 1] if level else -math.inf,
                    users=len(tested),
                    is_cut=bool((kind == CUT).sum() > (kind == OWN).sum()),
                    lengths=(int(lengths.min()), int(lengths.max())),
                    horizon=int(np.median(self.hidden[rows[seen]])),
                )
        return found

    def _peers(self, group: int) -> Indices:
        """The longest histories may be few, so they are joined by the group below, user by user."""
        groups = self.rules.group_of(self.length)
        if group < len(self.rules.groups) - 1:
            return np.flatnonzero(groups == group)
        counted = self.user[(groups == group) & (self.kind < LATER)]
        others = (self.kind >= LATER) | ~np.isin(self.user, counted)
        return np.flatnonzero((groups == group) | ((groups == group - 1) & others))

    def _replay(
        self, rows: Indices, wanted: WantedList, allowed: bytes | None
    ) -> tuple[Array, Array]:
        """cases × levels: how many listed items were rated, and how many of those disliked."""
        items, levels, outcomes = self.items[rows], self.levels[rows], self.outcomes[rows]
        open_ = items >= 0
        if allowed is not None:
            open_ &= np.frombuffer(allowed, bool)[items]
        levels = np.where(open_, levels, np.int8(-1))
        if wanted.rank_by != "relevance":
            order = (self.by_rating if wanted.rank_by == "rating" else self.by_margin)[rows]
            levels, outcomes = (np.take_along_axis(a, order, 1) for a in (levels, outcomes))
        counts = np.zeros((2, len(rows), len(self.rules.thresholds) + 1), np.int32)
        _count_listed(levels, outcomes, min(wanted.n, self.rules.pool), counts)
        return counts[0], counts[1]


def _objects(shares: Array, counts: Array, kinds: Indices, risk: float) -> bool:
    """Whether the limit fails for one kind of case alone, or counting items and not users."""
    groups = (kinds == kind for kind in np.unique(kinds))
    return any(
        max(shares[among].mean(), np.average(shares[among], weights=counts[among])) > risk
        for among in groups
        if among.sum() >= _FEWEST_TO_OBJECT
    )


def _stands_out(near: Array, tested: Array, wanted: WantedList) -> bool:
    """Whether one band of lengths does clearly worse than its group, and cannot pass alone."""
    if len(near) < _FEWEST_TO_OBJECT / 4:
        return False
    excess = (near.mean() - tested.mean()) * len(near) ** 0.5
    is_worse = excess > 1.645 * tested.std() or (
        len(near) >= _FEWEST_TO_OBJECT and near.mean() > wanted.risk
    )
    return is_worse and not mean_is_below(near, wanted.risk, wanted.delta)


@compiled
def _count_listed(levels: Array, outcomes: Array, n: int, counts: Array) -> None:
    earlier = np.zeros(counts.shape[2], np.int32)  # the items so far, by the level they reach
    for row in range(len(levels)):
        earlier[:] = 0
        for at in range(levels.shape[1]):
            reached = min(levels[row, at], len(earlier) - 1)
            if reached < 0:
                continue
            if outcomes[row, at]:
                ahead = earlier[reached + 1 :].sum()
                for level in range(reached, -1, -1):
                    ahead += earlier[level]
                    if ahead >= n:
                        break
                    counts[0, row, level] += 1
                    counts[1, row, level] += outcomes[row, at] == DISLIKED
            earlier[reached] += 1
