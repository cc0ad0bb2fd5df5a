"""Calibration for interactions: the backtest's lists, and which of their items were taken.

Whole lists are kept, so that a shop's rules can be replayed on them.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np

from cfgraph.base.arrays import Flags, Floats, Indices
from cfgraph.bounds.calibrated.hidden_errors import renumbered
from cfgraph.bounds.calibrated.track import Corrections
from cfgraph.data.query.variants import Variants
from cfgraph.data.query.variety import Variety
from cfgraph.ranking.backtest.splitter import PERIODS
from cfgraph.ranking.reranker.reranker import at_level
from cfgraph.shop.floors.cart_sizes import SIZES

DEPTH = 80
_BY_LIST = ("user", "band", "age", "new_taken", "own_taken")
_BY_PLACE = ("items", "hits", "chances", "is_own")


class WantedHits(NamedTuple):
    n: int
    include_seen: bool = False
    only_seen: bool = False
    min_chance: float | None = None
    variety: Variety | None = None
    variants: Variants | None = None

    @property
    def with_own(self) -> bool:
        return self.include_seen or self.only_seen


class Sent(NamedTuple):
    """The lists that some rules would have given. Empty ones are not sent."""

    places: Indices  # in the record
    found: Indices  # hits
    expected: Floats  # the sum of the chances, or NaN
    relevant: Indices


@dataclass(frozen=True, kw_only=True, eq=False)
class ReplayedLists:
    """Those of one question."""

    hidden: str  # what counted as a hit, in words
    days: float = math.nan  # the horizon, where the question has one
    is_forward: bool = False  # whether the truth came later in time than the model's rows
    seasons: Floats = field(default_factory=lambda: np.ones(PERIODS))
    user: Indices
    band: Indices
    age: Indices  # of the period
    new_taken: Indices  # how many items that were new to them the user took
    own_taken: Indices
    # Lists of new items, and if the truth has repeats those with own items too × lists × DEPTH
    items: Indices
    hits: Flags
    chances: Floats
    is_own: Flags

    def take(self, kept: Flags) -> "ReplayedLists":
        columns: dict[str, Any] = {name: getattr(self, name)[kept] for name in _BY_LIST}
        columns |= {name: getattr(self, name)[:, kept] for name in _BY_PLACE}
        return replace(self, **columns)

    @classmethod
    def joined(cls, parts: Sequence["ReplayedLists"]) -> "ReplayedLists":
        columns: dict[str, Any] = {
            name: np.concatenate([getattr(part, name) for part in parts], int(name in _BY_PLACE))
            for name in _BY_LIST + _BY_PLACE
        }
        return replace(parts[0], **columns)

    def by_value(self, others: "ReplayedLists", values: Floats) -> "ReplayedLists":
        """The best by chance times value of these lists' items, and those of the same users'."""
        pooled = {
            name: np.concatenate([getattr(self, name), getattr(others, name)], axis=2)
            for name in _BY_PLACE
        }
        items = pooled["items"]
        by_item = np.argsort(items, axis=2, kind="stable")
        repeats = np.diff(np.take_along_axis(items, by_item, axis=2), axis=2, prepend=-1) == 0
        is_void = np.empty(items.shape, bool)
        np.put_along_axis(is_void, by_item, repeats, axis=2)
        worth = np.where(is_void, -np.inf, pooled["chances"] * values[items])
        pooled["items"] = np.where(is_void, -1, items)
        best = np.argsort(-worth, axis=2, kind="stable")[:, :, :DEPTH]
        columns: dict[str, Any] = {
            name: np.take_along_axis(column, best, axis=2) for name, column in pooled.items()
        }
        return replace(self, **columns)

    def has(self, wanted: WantedHits) -> bool:
        return len(self.items) > wanted.with_own

    def _left(self, wanted: WantedHits, allowed: Flags | None, odds: float) -> tuple[Flags, Floats]:
        mode = int(wanted.with_own)
        left = self.items[mode] >= 0
        chances = at_level(self.chances[mode].astype(float), odds)
        if wanted.only_seen:
            left &= self.is_own[mode]
        if wanted.min_chance is not None:
            left &= chances >= wanted.min_chance
        if allowed is not None:
            left &= allowed[self.items[mode]]
        return left, chances

    def holds_pools(self, wanted: WantedHits, allowed: Flags | None) -> bool:
        """Whether the kept lists, once filtered, still hold all that diversity chooses among."""
        plain = wanted._replace(min_chance=None)
        is_short = self._left(plain, allowed, 1.0)[0].sum(axis=1) < Variety.pool(wanted.n)
        is_cut = self._left(wanted, None, 1.0)[0][:, -1]
        return bool(np.mean(is_short & is_cut) <= 0.05)

    def sent(self, wanted: WantedHits, allowed: Flags | None, odds: float) -> Sent:
        mode = int(wanted.with_own)
        listed, chances = self._left(wanted, allowed, odds)
        if wanted.variety is not None:
            items = self.items[mode][listed]
            chosen = wanted.variety.choose(listed.sum(axis=1), items, min(wanted.n, DEPTH))
            listed[listed] = np.isin(np.arange(len(items)), chosen)
        takes_a_place = listed
        if wanted.variants is not None and allowed is not None:
            # Another variant may stand in for a barred one. It was not kept, so it is a miss.
            stand_ins = wanted.variants.with_siblings(allowed) & ~allowed
            takes_a_place = listed | self._left(wanted, stand_ins, odds)[0]
        listed &= takes_a_place.cumsum(axis=1) <= wanted.n
        is_sent = listed.any(axis=1)
        if np.isnan(chances).all():  # the kept part of a list may be empty where the list is not
            is_sent = self._left(wanted, None, odds)[0].any(axis=1)
        relevant = self.own_taken if wanted.only_seen else self.new_taken
        if wanted.include_seen and not wanted.only_seen:
            relevant = relevant + self.own_taken
        return Sent(
            places=np.flatnonzero(is_sent),
            found=(self.hits[mode] & listed).sum(axis=1)[is_sent],
            expected=np.where(listed, chances, 0).sum(axis=1)[is_sent],
            relevant=relevant[is_sent],
        )


@dataclass(frozen=True, kw_only=True, eq=False)
class HitRecord:
    source: str  # as for `Calibration`
    lists: Mapping[str, ReplayedLists]  # by question
    doubt: str = ""  # why the backtest is no guide to the coming days, if it is not
    newcomers: float = 1.0  # what `fall_in_newcomers` gives
    surge: float = 1.0  # what `unusual_surge` gives
    going_on: Floats = field(default_factory=lambda: np.ones(SIZES))  # see `cart_sizes`
    has_items: bool = True  # an exported model does not say which items were hits
    corrections: Corrections = Corrections()  # noqa: RUF009

    def carried_over(self, users: Indices, items: Indices) -> "HitRecord":
        """To an updated model, given each user's and item's index there."""
        moved = {}
        for question, lists in self.lists.items():
            user, stays = renumbered(lists.user, users)
            listed = np.append(items, -1).astype(np.int32)[lists.items]
            moved[question] = replace(lists, user=user, items=listed).take(stays)
        return replace(self, source="stale", lists=moved)

    @property
    def users(self) -> int:
        return max((len(np.unique(each.user)) for each in self.lists.values()), default=0)
