"""Choosing calibration cases: real histories of every length, and some cut short."""

import math
from collections.abc import Sequence

import numpy as np

from cfgraph.base.arrays import Indices, stream
from cfgraph.bounds.calibrated.holdout import HoldoutUser, holdout, in_order, with_last_hidden
from cfgraph.bounds.calibrated.rules import CUT, ListRules, Rules
from cfgraph.data.histories import Histories, History
from cfgraph.data.ratings import Ratings
from cfgraph.data.times import DAY
from cfgraph.ranking.backtest.splits import Split

_BREAK = DAY // 24  # between two ratings, which ends a visit
_STRIDE = 7919  # a prime, so that consecutive users spread over any band's lengths
_FEWEST_IN_ORDER = 0.05  # the share of users with several dates, below which dates are an export's


def has_sequence(ratings: Ratings) -> bool:
    """Whether the dates put users' ratings in an order, as the date of an export does not."""
    if ratings.times is None:
        return False
    users = ratings.pairs().user
    same_user = users[1:] == users[:-1]
    ordered = np.unique(users[1:][same_user & (ratings.times[1:] != ratings.times[:-1])])
    return len(ordered) > _FEWEST_IN_ORDER * len(np.unique(users[1:][same_user]))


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
    cuts: list[tuple[int, int]] = []  # a user's place, and the length of their history
    timelines = [user.history if user.is_whole else user.ratings for user in users]
    breaks = list(map(_breaks, users, timelines))
    for band in bands:
        shortest = rules.bands[band]
        too_long = (*rules.bands, math.inf)[band + 1]
        anywhere: list[tuple[int, int]] = []
        between_visits: list[tuple[int, int]] = []
        for at, user in enumerate(users):
            room = len(timelines[at].items) - (1 if user.is_whole else rules.horizons[band])
            if room < shortest or len(between_visits) >= quota:
                continue
            anywhere.append((at, min(_within(rules.bands, band, at), room)))
            near = [cut for cut in breaks[at] if shortest <= cut < too_long and cut <= room]
            if near:
                between_visits.append((at, near[at % len(near)]))
        has_enough_breaks = len(between_visits) >= min(rules.enough, quota)
        cuts += between_visits if has_enough_breaks else anywhere[:quota]
    return [_cut(users[at], timelines[at], length) for at, length in sorted(cuts)]


def _breaks(user: HoldoutUser, timeline: History) -> list[int]:
    """The numbers of ratings after which a visit ended."""
    if timeline.times is None or user.is_whole:
        return []
    return (np.flatnonzero(np.diff(timeline.times) >= _BREAK) + 1).tolist()


def _cut(user: HoldoutUser, timeline: History, length: int) -> HoldoutUser:
    hidden = user.hidden if user.is_whole else timeline.take(slice(length, None))
    return HoldoutUser(user.row, _known(timeline.take(slice(length))), hidden, CUT, is_whole=True)


def _known(history: History) -> History:
    return history.take(history.items >= 0)


def _within(starts: Sequence[int], at: int, turn: int) -> int:
    """The lengths of a band take turns."""
    stop = starts[at + 1] if at + 1 < len(starts) else 2 * starts[at]
    return starts[at] + turn * _STRIDE % (stop - starts[at])


def for_lists(each: HoldoutUser) -> HoldoutUser:
    """Few listed items are ever rated, so lists need more hidden: a third of the ratings."""
    if each.is_whole:
        return each
    every = _known(each.ratings)
    return with_last_hidden(each.row, every, -(-len(every.items) // 3))._replace(kind=each.kind)


def with_shorter_lists(users: Sequence[HoldoutUser], quota: int) -> list[HoldoutUser]:
    """Each user, followed by their history cut to the groups of lengths below their own."""
    rules = ListRules()
    found = []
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
    users = []
    for row in rows.tolist():
        if before[row]:
            history = in_order(split.train, row, seed)
            hidden = in_order(split.test, row, seed)
            users.append(HoldoutUser(row, history, hidden, kind + 1, is_whole=True))
        else:
            users.append(holdout(split.test, row, seed)._replace(kind=kind))
    return users


def without_hidden(ratings: Ratings, users: Sequence[HoldoutUser]) -> Ratings:
    matrix = ratings.matrix
    keep = np.ones(len(ratings), bool)
    for each in users:
        start, stop = matrix.indptr[each.row : each.row + 2]
        keep[start + matrix.indices[start:stop].searchsorted(each.hidden.items)] = False
    return ratings.with_pairs(keep) if keep.any() else ratings
