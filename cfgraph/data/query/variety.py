"""Rules on a list as a whole: limits by category, and diversity.

They read only the order of the items, never their scores, so calibration can replay them.
"""

from dataclasses import dataclass

import numpy as np
from scipy.sparse import csr_array

from cfgraph.base.arrays import Array, Csr, Flags, Indices, arrays_of, pointers
from cfgraph.base.compiled import compiled


@dataclass(frozen=True, eq=False)
class Variety:
    groups: csr_array  # items × groups, such as categories
    limits: Indices  # the most that a list may hold of each group
    diversity: float
    likeness: csr_array  # items × items, from 0 to 1

    @staticmethod
    def pool(n: int) -> int:
        """The best so many items are what diversity chooses among."""
        return max(5 * n, 30)

    def choose(self, lengths: Indices, items: Indices, n: int) -> Indices:
        """From longer lists that stand end to end: users × n places in them, and then -1."""
        places = np.full((len(lengths), n), -1, np.int32)
        lists = pointers(lengths), items.astype(np.int32)
        tables = arrays_of(self.groups), arrays_of(self.likeness)
        _choose(lists, *tables, self.limits, (self.diversity, float(self.pool(n))), places)
        return places

    def attainable(self, allowed: Flags | None, n: int) -> int:
        """No list is longer, as far as the groups that do not overlap tell."""
        groups = self.groups if allowed is None else self.groups[np.flatnonzero(allowed)]
        members = np.bincount(groups.indices, minlength=len(self.limits))
        return min(
            n, int((np.diff(groups.indptr) == 0).sum() + np.minimum(members, self.limits).sum())
        )


@compiled
def _choose(
    lists: tuple[Array, Array],
    groups: Csr,
    likeness: Csr,
    limits: Array,
    how: tuple[float, float],
    places: Array,
) -> None:
    """Maximal marginal relevance (Carbonell and Goldstein, 1998), with relevance by rank."""
    (indptr, items), (group_ptr, group, _), (diversity, pool) = lists, groups, how
    like_ptr, like_item, like = likeness
    held, nearest = np.zeros(len(limits), np.int64), np.zeros(len(like_ptr) - 1)
    for user, chosen in enumerate(places):
        own, held[:] = items[indptr[user] : indptr[user + 1]], 0
        is_open, nearest[own] = np.ones(len(own), np.bool_), 0
        for place in range(len(chosen)):
            best, best_gain = -1, -np.inf
            for at, item in enumerate(own):
                if best >= 0 and (at >= pool or not diversity):
                    break
                for entry in range(group_ptr[item], group_ptr[item + 1]):
                    is_open[at] &= held[group[entry]] < limits[group[entry]]
                gain = (1 - diversity) * (1 - at / pool) - diversity * nearest[item]
                if is_open[at] and gain > best_gain:
                    best, best_gain = at, gain
            if best < 0:
                break
            chosen[place], is_open[best], item = indptr[user] + best, False, own[best]
            for entry in range(group_ptr[item], group_ptr[item + 1]):
                held[group[entry]] += 1
            for entry in range(like_ptr[item], like_ptr[item + 1]):
                nearest[like_item[entry]] = max(nearest[like_item[entry]], like[entry])
