"""The backtest's lists for an exported model: statistics of groups, and no user's own row.

Similar lists of at least five users form a group. It keeps the mean chance at each place, and for
each length the histogram of the number of hits. Those are laid out as lists again, in rising order,
so that floors are computed as in any other model.
"""

from dataclasses import replace

import numpy as np

from cfgraph.base.arrays import Array, Floats, Indices, stream
from cfgraph.graph.cooccurrence.backing import FEWEST_USERS, pooled_by_item
from cfgraph.ranking.backtest.fold import GUESTS
from cfgraph.shop.floors.hit_record import HitRecord, ReplayedLists

_SHOWN = 10  # places, whose chances say which lists are similar
_STRATUM = 40  # lists that are alike without the user's own items, and are then sorted with them


def pooled_hits(record: HitRecord) -> HitRecord:
    pooled = {question: _pooled(each) for question, each in record.lists.items()}
    lists = {question: each for question, each in pooled.items() if each is not None}
    return replace(record, has_items=False, lists=lists)


def _pooled(lists: ReplayedLists) -> ReplayedLists | None:
    # Guests' carts have a floor of their own, so they are pooled apart and stay marked.
    kinds = np.column_stack([lists.band, lists.age, lists.user < GUESTS])
    groups = [
        group
        for cell in np.unique(kinds, axis=0)
        for group in _groups(lists, np.flatnonzero((kinds == cell).all(axis=1)))
    ]
    if not groups:
        return None
    new_taken = _blurred(lists.new_taken)
    all_taken = np.maximum(_blurred(lists.new_taken + lists.own_taken), new_taken)
    parts = [_summed_up(lists, group, new_taken[group], all_taken[group]) for group in groups]
    pooled = ReplayedLists.joined(parts)
    real = _success(lists)[np.concatenate(groups)]
    laid_out = _success(pooled)
    is_guest = pooled.user < GUESTS
    users = pooled.user.copy()
    for among, first in ((~is_guest, 0), (is_guest, GUESTS)):
        about = users[among], pooled.band[among], real[among], laid_out[among]
        users[among] = first + _stand_ins(*about)
    return replace(pooled, user=users)


def _groups(lists: ReplayedLists, places: Indices) -> list[Indices]:
    """None if these lists belong to too few users."""
    chances = np.nan_to_num(lists.chances[:, places, :_SHOWN].astype(float))
    # The first places count for more, since lists of every length hold them.
    expected = chances @ (1 / np.arange(1, chances.shape[2] + 1))
    stratum = np.argsort(np.argsort(expected[0], kind="stable")) // _STRATUM
    # Recall is taken at its worst within a group, so long orders stay apart from short ones.
    taken = lists.new_taken[places]
    is_long = taken > (np.median(taken) or np.inf)
    places = places[np.lexsort((expected[-1], is_long, stratum))]
    ends = []
    users = set()
    for at, user in enumerate(lists.user[places].tolist()):
        users.add(user)
        if len(users) == FEWEST_USERS:
            ends.append(at + 1)
            users = set()
    return np.split(places, ends[:-1]) if ends else []


def _blurred(taken: Indices) -> Indices:
    """Zeros stay. Rounding up can only lower the floor on recall."""
    is_taker = taken > 0
    blurred = np.zeros_like(taken)
    one_item = np.zeros(is_taker.sum(), int)
    blurred[is_taker] = np.ceil(pooled_by_item(one_item, taken[is_taker].astype(float)))
    return blurred


def _summed_up(
    lists: ReplayedLists, group: Array, new_taken: Indices, all_taken: Indices
) -> ReplayedLists:
    """The most hits go with the most items taken, which is the worst case for recall."""
    own = lists.take(group)

    def for_all(row: Array) -> Array:
        return row[:, None].repeat(len(group), axis=1)

    found = np.sort(own.hits.cumsum(axis=2), axis=1)
    new_taken = np.maximum(np.sort(new_taken), found[0, :, -1])
    all_taken = np.maximum.reduce([np.sort(all_taken), found[-1, :, -1], new_taken])
    is_listed = own.items >= 0
    chances = own.chances
    if not np.isnan(chances).all():
        chances = np.where(is_listed, chances, 0)
    chances = chances.mean(axis=1, dtype=float)
    return replace(
        own,
        new_taken=new_taken.astype(np.int32),
        own_taken=(all_taken - new_taken).astype(np.int32),
        items=for_all(np.where(is_listed.any(axis=1), 0, -1).astype(np.int8)),
        hits=np.diff(found, axis=2, prepend=0) > 0,
        chances=for_all(chances.astype(own.chances.dtype)),
        is_own=np.zeros_like(own.is_own),
    )


def _success(lists: ReplayedLists) -> Floats:
    """For each list, the share of its shortened versions that hold a hit."""
    return (lists.hits[:, :, :_SHOWN].cumsum(axis=2) > 0).mean(axis=(0, 2))


def _stand_ins(users: Indices, bands: Indices, real: Floats, laid_out: Floats) -> Indices:
    """As many users in each band as there were, since one user's lists count for less than many's.

    A real user's lists tend to hit or miss together. A stand-in's must do so as much, or the limits
    would be too narrow, so ever longer runs of lists are sorted by their success until they do.
    """
    names = -1 - stream(0, "stand-ins").permutation(len(np.unique(users)))
    found = np.empty(len(users), np.int32)
    used = 0
    for band in np.unique(bands):
        places = np.flatnonzero(bands == band)
        owners = np.unique(users[places], return_inverse=True)[1]
        count = owners.max() + 1
        steps = np.arange(len(places))
        whose = steps * count // len(places)
        wanted = _scatter(owners, real[places])
        run = 1
        ordered = places
        while _scatter(whose, laid_out[ordered]) < wanted and run < len(places):
            run += 1 + run // 8
            ordered = places[np.lexsort((laid_out[places], steps // run))]
        found[ordered] = names[(used + whose) % len(names)]
        used += count
    return found


def _scatter(owners: Indices, success: Floats) -> float:
    return float(np.square(np.bincount(owners, success - success.mean())).sum())
