"""Which items each user may be offered."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import TypeAlias

import numpy as np

from cfgraph.base.arrays import Flags, Floats, Indices, row_of_entries
from cfgraph.data.query.variants import Variants
from cfgraph.data.query.variety import Variety
from cfgraph.data.users import UserBatch

ItemIndices: TypeAlias = Indices | dict[str, Indices] | None
_NONE = np.zeros(0, np.int32)


@dataclass(frozen=True, eq=False)
class ItemFilter:
    """Lists are for everyone, or by user. A user whom an allow list omits may have nothing."""

    allow: ItemIndices = None
    deny: ItemIndices = None
    include_seen: bool = False
    is_picked: bool = False  # another recommender chose the allowed items for these users
    only_seen: bool = False
    barred: Indices | None = None  # by rules on the catalogue, or as a fee or out of stock
    variety: Variety | None = None
    returned: Mapping[str, Indices] | None = None  # by user, unless they have the item after all
    declined: Mapping[str, Indices] | None = None  # by user: disliked, hidden or not interesting
    stopped: Indices | None = None  # no longer sold. Unlike the barred, they were in the past
    values: Floats | None = None  # of all items, where lists are ranked by chance times value
    variants: Variants | None = None
    offers_stopped: bool = False  # the candidates name items that the backtest would leave out

    def barring(self, items: Indices) -> "ItemFilter":
        barred = items if self.barred is None else np.union1d(self.barred, items)
        return replace(self, barred=barred)

    @property
    def offers_seen(self) -> bool:
        return self.include_seen or self.only_seen

    def candidates(self, key: str) -> Indices | None:
        return self.allow.get(key, _NONE) if isinstance(self.allow, dict) else self.allow

    @property
    def named(self) -> Indices | None:
        """The candidates of all users together, or None if every item is one."""
        if isinstance(self.allow, dict):
            return np.concatenate([_NONE, *self.allow.values()])
        return self.allow

    @property
    def is_by_user(self) -> bool:
        return isinstance(self.allow, dict) or isinstance(self.deny, dict)

    def _denied(self, key: str) -> Indices | None:
        return self.deny.get(key, _NONE) if isinstance(self.deny, dict) else self.deny

    def allowed(self, key: str, size: int) -> Flags | None:
        """The items that the lists and rules leave a user, or None where there are none."""
        candidates = self.candidates(key)
        closed = [
            each for each in (self._denied(key), self.barred, self.stopped) if each is not None
        ]
        if candidates is None and not closed:
            return None
        allowed = np.full(size, candidates is None)
        allowed[_NONE if candidates is None else candidates] = True
        for items in closed:
            allowed[items] = False
        return allowed

    @property
    def of_single_items(self) -> "ItemFilter":
        """For what is no list, such as all the unrated items. There each variant stands alone."""
        return replace(self, variants=None)

    @property
    def shapes_lists(self) -> bool:
        """Whether an item's place depends on the others on its list."""
        return self.variety is not None or self.variants is not None

    def attainable(self, size: int, n: int) -> int:
        """No list of n is longer."""
        allowed = None if self.is_by_user else self.allowed("", size)
        if self.variants is not None and not self.offers_seen:
            n = min(n, self.variants.count_products(allowed))
        return n if self.variety is None else self.variety.attainable(allowed, n)

    def longest(self, size: int) -> int:
        """The most items that any user is allowed, and at least 1."""
        lists = self.allow.values() if isinstance(self.allow, dict) else [self.allow]
        return max([1, *(size if items is None else len(items) for items in lists)])

    def mask(self, scores: Floats, users: UserBatch) -> None:
        """Set the scores of what cannot be offered to minus infinity."""
        for items in (self.barred, self.stopped):
            if items is not None:
                scores[:, items] = -np.inf
        for at, key in enumerate(users.keys if self.returned or self.declined else ()):
            if self.returned and key in self.returned:
                had = users.histories.history(at).items
                scores[at, np.setdiff1d(self.returned[key], had)] = -np.inf
            if self.declined and key in self.declined:
                scores[at, self.declined[key]] = -np.inf
        if self.allow is not None or self.deny is not None:
            for line, key in zip(scores, users.keys, strict=True):
                if (allowed := self.candidates(key)) is not None:
                    kept = line[allowed]
                    line.fill(-np.inf)
                    line[allowed] = kept
                if (denied := self._denied(key)) is not None:
                    line[denied] = -np.inf
        taken = users.taken
        seen = row_of_entries(taken.indptr), taken.items
        if self.only_seen:
            kept = scores[seen]
            scores.fill(-np.inf)
            scores[seen] = kept
        elif not self.include_seen:
            scores[seen if self.variants is None else self.variants.of_histories(taken)] = -np.inf
