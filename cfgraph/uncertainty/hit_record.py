"""Calibration for interactions: rehearsed lists, and which of their items were taken.

Whole lists are kept, so that a shop's filters can be replayed on them.
"""

import math
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np

from cfgraph.base.arrays import Flags, Floats, Indices
from cfgraph.ranking.variety import Variety
from cfgraph.uncertainty.formulas.betting import mean_lower_bound
from cfgraph.uncertainty.hidden_errors import renumbered
from cfgraph.uncertainty.track import Corrections

DEPTH = 100
BASKETS = (1, 3, 10)
MODES = ((True, False), (True, True), (False, True))  # whether a list has new items, and own ones
METRICS = ("hit_rate", "recall", "returning_hit_rate")


class WantedHits(NamedTuple):
    n: int
    mode: int = 0
    min_chance: float | None = None
    variety: Variety | None = None


def outcomes(hits: Flags, relevant: Indices, sent: Flags) -> dict[str, tuple[Flags, Floats]]:
    """For each metric: the lists that it is about, and their values."""
    found, returning = hits.sum(axis=1), sent & (relevant > 0)
    return {
        "hit_rate": (sent, (found > 0).astype(float)[sent]),
        "recall": (returning, (found / np.maximum(relevant, 1))[returning]),
        "returning_hit_rate": (returning, (found > 0).astype(float)[returning]),
    }


@dataclass(frozen=True, kw_only=True, eq=False)
class HitRecord:
    source: str  # as for `Calibration`
    hidden: str  # what was hidden of known users, in words
    days: float = math.nan  # the length of each hidden period, where there were any
    baskets: tuple[int, ...] = BASKETS  # the lengths that new users were tried with
    slump: float = 0.15  # a shop's level moves with the season: floors allow for such a fall
    worst: float = 1.0  # the worst period's hit rate over the mean one's, among all users
    has_items: bool = True  # an exported model does not say which items were hits
    corrections: Corrections = Corrections()  # noqa: RUF009
    sales: Floats | None = None  # 2 × items: each one's share in the hidden periods, and lately
    user: Indices = field(default_factory=lambda: np.zeros(0, int))
    basket: Indices = field(default_factory=lambda: np.zeros(0, int))  # 0 for a known user
    window: Indices = field(default_factory=lambda: np.zeros(0, int))
    # modes × cases × DEPTH
    items: Indices = field(default_factory=lambda: np.zeros((1, 0, DEPTH), np.int32))
    hits: Flags = field(default_factory=lambda: np.zeros((1, 0, DEPTH), bool))
    chances: Floats = field(default_factory=lambda: np.zeros((1, 0, DEPTH), np.float16))
    relevant: Indices = field(default_factory=lambda: np.zeros((1, 0), int))  # modes × cases

    def carried_over(self, users: Indices, items: Indices) -> "HitRecord":
        """To an updated model, given each user's and item's index there."""
        user, stays = renumbered(self.user, users)
        moved = replace(self, user=user, items=np.append(items, -1).astype(np.int32)[self.items])
        kept = {name: getattr(moved, name)[stays] for name in ("user", "basket", "window")}
        kept |= {n: getattr(moved, n)[:, stays] for n in ("items", "hits", "chances", "relevant")}
        if self.sales is not None:
            kept["sales"] = np.zeros((2, items.max() + 1))
            kept["sales"][:, items[items >= 0]] = self.sales[:, items >= 0]
        return replace(self, source="stale", **kept)

    @property
    def users(self) -> int:
        return len(np.unique(self.user))

    @property
    def is_dated(self) -> bool:
        return not math.isnan(self.days)

    @property
    def can_filter(self) -> bool:
        return self.has_items

    def _allowance(self, allowed: Flags) -> float:
        """A filter is replayed on a time when its items may have sold better than they will.

        So the floor falls with their recent share of sales. A narrow range also rises and falls
        more than the whole shop does, and ends sooner.
        """
        if self.sales is None:
            return 1.0
        past, lately = self.sales @ allowed[: self.sales.shape[1]]
        share = min(past, lately)
        return float(share / past * share ** ((1 - share) / 2)) if past else 0.0

    def holds_pools(self, wanted: WantedHits, allowed: Flags | None) -> bool:
        """Whether the kept lists, once filtered, still hold all that diversity chooses among."""
        items, pool = self.items[wanted.mode], Variety.pool(wanted.n)
        left = (items >= 0) & (True if allowed is None else allowed[items])
        if wanted.min_chance is not None:
            items = np.where(self.chances[wanted.mode] >= wanted.min_chance, items, -1)
        return not len(items) or bool(
            np.mean((left.sum(axis=1) < pool) & (items[:, -1] >= 0)) <= 0.05
        )

    def floors(
        self, wanted: WantedHits, basket: int, allowed: Flags | None, delta: float
    ) -> dict[str, float]:
        """Each metric's lower bound over all periods, scaled down to below the worst of them.

        A list that is longer than what is kept of it does at least as well, so they still hold.
        """
        among, mode = self.basket == basket, wanted.mode
        items, hits, chances = (each[mode, among] for each in (self.items, self.hits, self.chances))
        listed = items >= 0
        if wanted.min_chance is not None:
            odds = wanted.min_chance / (1 - wanted.min_chance) / self.corrections.odds
            listed &= chances >= odds / (1 + odds)
        sent = np.asarray(listed.any(axis=1))
        if allowed is not None and self.can_filter:
            listed &= allowed[items]
        if wanted.variety is not None and self.can_filter:
            chosen = wanted.variety.choose(listed.sum(axis=1), items[listed], min(wanted.n, DEPTH))
            listed[listed] = np.isin(np.arange(listed.sum()), chosen)
        listed &= listed.cumsum(axis=1) <= wanted.n
        level, floors = self.worst * (1 - self.slump) if self.is_dated else 1.0, {}
        level *= 1.0 if allowed is None else self._allowance(allowed)
        for metric, (counted, values) in outcomes(
            hits & listed, self.relevant[mode, among], sent
        ).items():
            floors[metric] = (
                self.corrections.floor
                * level
                * _mean_is_above(values, self.user[among][counted], delta)
            )
        return floors


def _mean_is_above(values: Floats, users: Indices, delta: float) -> float:
    """A lower bound on the mean over lists, where a user has a list in several periods.

    A user with more lists may do better or worse, so the smaller of two weightings counts.
    """
    if not len(values):
        return 0.0
    owner = np.unique(users, return_inverse=True)[1]
    by_user = np.bincount(owner, values) / np.bincount(owner)
    excess = max(float(by_user.mean() - values.mean()), 0.0)
    return max(mean_lower_bound(by_user, delta) - excess, 0.0)
