"""Choosing the cases that calibrate: real histories of every length, and some cut short."""

from collections.abc import Sequence

import numpy as np

from cfgraph.base.arrays import Indices, stream
from cfgraph.bounds.calibrated.holdout import HoldoutUser, holdout, in_order, with_last_hidden
from cfgraph.bounds.calibrated.rules import CUT, ListRules, Rules
from cfgraph.data.histories import Histories, History
from cfgraph.data.ratings import Ratings
from cfgraph.data.times import DAY
from cfgraph.ranking.backtest.splits import Split

_BREAK = DAY // 24


def has_sequence(ratings: Ratings) -> bool:
    """Whether the dates put users' ratings in an order, as the date of an export does not."""
    if ratings.times is None:
        return False
    users = ratings.pairs().user
    same_user = users[1:] == users[:-1]
    ordered = np.unique(users[1:][same_user & (ratings.times[1:] != ratings.times[:-1])])
    return len(ordered) > 0.05 * len(np.unique(users[1:][same_user]))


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
    """For each of the bands: users' first so many ratings, and all that came after them.

    A history that is served ends where a visit does, and the next visit is harder to predict than
    the rest of one. So the cuts fall between visits, if enough users have such a break in the band.
    """
    cuts: list[tuple[int, int]] = []
    every = [each.history if each.is_whole else each.ratings for each in users]
    breaks = [
        np.zeros(0, int)
        if own.times is None or each.is_whole
        else np.flatnonzero(np.diff(own.times) >= _BREAK) + 1
        for each, own in zip(users, every, strict=True)
    ]
    for band in bands:
        anywhere: list[tuple[int, int]] = []
        between: list[tuple[int, int]] = []
        for at, (each, own) in enumerate(zip(users, every, strict=True)):
            room = len(own.items) - (1 if each.is_whole else rules.horizons[band])
            if room >= rules.bands[band] and len(between) < quota:
                anywhere.append((at, min(_within(rules.bands, band, at), room)))
                near = breaks[at][(breaks[at] <= room) & (rules.band_of(breaks[at]) == band)]
                between += [(at, int(near[at % len(near)]))] if len(near) else []
        cuts += (between if len(between) >= min(rules.enough, quota) else anywhere)[:quota]
    return [
        HoldoutUser(
            users[at].row,
            _known(every[at].take(slice(length))),
            users[at].hidden if users[at].is_whole else every[at].take(slice(length, None)),
            CUT,
            True,
        )
        for at, length in sorted(cuts)
    ]


def _known(history: History) -> History:
    return history.take(history.items >= 0)


def _within(starts: Sequence[int], at: int, turn: int) -> int:
    """The lengths of a band take turns."""
    stop = starts[at + 1] if at + 1 < len(starts) else 2 * starts[at]
    return starts[at] + turn * 7919 % (stop - starts[at])


def for_lists(each: HoldoutUser) -> HoldoutUser:
    """Few listed items are ever rated, so lists need more hidden: a third of the ratings."""
    if each.is_whole:
        return each
    every = _known(each.ratings)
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


def later_users(split: Split, seed: int, drawn: int, kind: int) -> list[HoldoutUser]:
    """Who rated after the cutoff: from their earlier ratings, or as a newcomer from their first."""
    before, after = (Histories.of(side).lengths for side in (split.train, split.test))
    rows = stream(seed, "later users").permutation(np.flatnonzero(after))
    rows = filling_bands(rows, np.where(before > 0, before, after), drawn, drawn // 6)
    return [
        HoldoutUser(
            row, in_order(split.train, row, seed), in_order(split.test, row, seed), kind + 1, True
        )
        if before[row]
        else holdout(split.test, row, seed)._replace(kind=kind)
        for row in rows.tolist()
    ]


def without_hidden(ratings: Ratings, users: Sequence[HoldoutUser]) -> Ratings:
    matrix, keep = ratings.matrix, np.ones(len(ratings), bool)
    for each in users:
        start, stop = matrix.indptr[each.row : each.row + 2]
        keep[start + matrix.indices[start:stop].searchsorted(each.hidden.items)] = False
    return ratings.with_pairs(keep) if keep.any() else ratings
