"""Choosing the episodes that calibrate: real histories of every length, and some cut short."""

from collections.abc import Sequence

import numpy as np

from cfgraph.base.arrays import Indices, stream
from cfgraph.data.histories import Histories
from cfgraph.data.ratings import Ratings
from cfgraph.data.splits import Split
from cfgraph.uncertainty.holdout import HoldoutUser, holdout, in_order, with_last_hidden
from cfgraph.uncertainty.rules import CUT, LATER, ListRules, Rules


def filling_bands(rows: Indices, lengths: Indices, drawn: int, quota: int) -> Indices:
    """The first `drawn` rows, and then those that bring each band up to `quota` users."""
    bands = Rules.of(False).band_of(lengths[rows])
    order = np.argsort(bands, kind="stable")
    place = np.empty(len(rows), int)
    place[order] = np.arange(len(rows)) - np.searchsorted(bands[order], bands[order])
    return rows[(np.arange(len(rows)) < drawn) | (place < quota)]


def cut_short(
    users: Sequence[HoldoutUser], bands: Sequence[int], rules: Rules, quota: int
) -> list[HoldoutUser]:
    """For each of the bands: users' first so many ratings, and all that came after them."""
    found, wanted = [], dict.fromkeys(bands, quota)
    for at, each in enumerate(users):
        every = each.history if each.is_whole else each.ratings
        for band in [band for band, left in wanted.items() if left]:
            shortest, horizon = rules.bands[band], rules.horizons[band]
            room = len(every.items) - (1 if each.is_whole else horizon)
            if room >= shortest:
                length = min(_within(rules.bands, band, at), room)
                hidden = each.hidden if each.is_whole else every.take(slice(length, None))
                found.append(HoldoutUser(each.row, every.take(slice(length)), hidden, CUT, True))
                wanted[band] -= 1
    return found


def _within(starts: Sequence[int], at: int, turn: int) -> int:
    """The lengths of a band take turns."""
    stop = starts[at + 1] if at + 1 < len(starts) else 2 * starts[at]
    return starts[at] + turn * 7919 % (stop - starts[at])


def for_lists(each: HoldoutUser) -> HoldoutUser:
    """Few listed items are ever rated, so lists need more hidden: a third of the ratings."""
    if each.is_whole:
        return each
    every = each.ratings
    return with_last_hidden(each.row, every, -(-len(every.items) // 3))._replace(kind=each.kind)


def with_shorter_lists(users: Sequence[HoldoutUser], quota: int) -> list[HoldoutUser]:
    """Each user, followed by their history cut to the groups of lengths below their own."""
    rules, found = ListRules(), []
    left = np.full(len(rules.groups), quota)
    for at, each in enumerate(users):
        found.append(each)
        for group in range(rules.group_of(each.length)):
            if left[group] and len(each.history.items) >= rules.groups[group]:
                left[group] -= 1
                history = each.history.take(slice(_within(rules.groups, group, at)))
                found.append(HoldoutUser(each.row, history, each.hidden, CUT, True))
    return found


def later_users(split: Split, seed: int, drawn: int) -> list[HoldoutUser]:
    """Who rated after the cutoff: from their earlier ratings, or as a newcomer from their first."""
    before, after = (Histories.of(side).lengths for side in (split.train, split.test))
    rows = stream(seed, "later users").permutation(np.flatnonzero(after))
    rows = filling_bands(rows, np.where(before > 0, before, after), drawn, drawn // 6)
    return [
        HoldoutUser(
            row, in_order(split.train, row, seed), in_order(split.test, row, seed), LATER, True
        )
        if before[row]
        else holdout(split.test, row, seed)._replace(kind=LATER)
        for row in rows.tolist()
    ]


def without_hidden(ratings: Ratings, users: Sequence[HoldoutUser]) -> Ratings:
    matrix, keep = ratings.matrix, np.ones(len(ratings), bool)
    for each in users:
        start, stop = matrix.indptr[each.row : each.row + 2]
        keep[start + matrix.indices[start:stop].searchsorted(each.hidden.items)] = False
    return ratings.with_pairs(keep) if keep.any() else ratings
