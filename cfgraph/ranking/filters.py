"""Which items each user may be offered."""

from dataclasses import dataclass
from typing import TypeAlias

import numpy as np

from cfgraph.base.arrays import Floats, Indices, row_of_entries
from cfgraph.data.users import UserBatch

ItemIndices: TypeAlias = Indices | dict[str, Indices] | None
_NONE = np.zeros(0, np.int32)


@dataclass(frozen=True, eq=False)
class ItemFilter:
    """Lists are for everyone, or by user. A user whom an allow list omits may have nothing."""

    allow: ItemIndices = None
    deny: ItemIndices = None
    include_seen: bool = False

    @property
    def is_plain(self) -> bool:
        """Whether it offers each user just what they do not have."""
        return self.allow is None and self.deny is None and not self.include_seen

    def candidates(self, key: str) -> Indices | None:
        return self.allow.get(key, _NONE) if isinstance(self.allow, dict) else self.allow

    def longest(self, size: int) -> int:
        """The most items that any user is allowed, and at least 1."""
        lists = self.allow.values() if isinstance(self.allow, dict) else [self.allow]
        return max([1, *(size if items is None else len(items) for items in lists)])

    def mask(self, scores: Floats, users: UserBatch) -> None:
        """Set the scores of what cannot be offered to minus infinity."""
        if self.allow is not None or self.deny is not None:
            for line, key in zip(scores, users.keys, strict=True):
                if (allowed := self.candidates(key)) is not None:
                    kept = line[allowed]
                    line.fill(-np.inf)
                    line[allowed] = kept
                if self.deny is not None:
                    denied = self.deny.get(key, _NONE) if isinstance(self.deny, dict) else self.deny
                    line[denied] = -np.inf
        if not self.include_seen:
            scores[row_of_entries(users.histories.indptr), users.histories.items] = -np.inf
