"""Calibration cases: real histories of every length, some cut short, and the answers to them.

A case is one user, predicted from one history. Nothing is predicted here: the answers come from
the `UserPredictor` and the `Pool` that answer requests.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from itertools import groupby
from operator import attrgetter
from typing import NamedTuple, TypeVar

import numpy as np

from cfgraph.base.arrays import Indices, stream
from cfgraph.base.threads import beside
from cfgraph.bounds.calibrated.hidden_errors import CaseErrors, HiddenErrors, with_typical
from cfgraph.bounds.calibrated.holdout import HoldoutUser, holdout, in_order, with_last_hidden
from cfgraph.bounds.calibrated.list_record import DISLIKED, LIKED, CasePool, ListRecord
from cfgraph.bounds.calibrated.rules import CUT, ListRules, Rules
from cfgraph.data.histories import Histories, History
from cfgraph.data.ratings import Ratings
from cfgraph.data.times import DAY
from cfgraph.graph.kernel.backend import LeftOut
from cfgraph.learners.predict.trained import TrainedLearner
from cfgraph.learners.predict.user import UserPredictor, solved_together
from cfgraph.ranking.backtest.splits import Split
from cfgraph.ranking.ratings.relevance import Pool, as_interests
from cfgraph.ranking.signals import affinity, rows_at_once
from cfgraph.ranking.top import best_of_row

_BREAK = DAY // 24  # between two ratings, which ends a visit
_STRIDE = 7919  # a prime, so that consecutive users spread over any band's lengths
_FEWEST_IN_ORDER = 0.05  # the share of users with several dates, below which dates are an export's
T = TypeVar("T")
_MOST_HIDDEN = 50  # ratings of one case, which is the longest horizon of a bound
_CASES_PER_JOB = 32

# For a user's row: the learner, and what its graph holds of them.
Source = Callable[[int], tuple[TrainedLearner, LeftOut | None]]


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


class Cases(NamedTuple):
    """Calibration cases, and a model that knows nothing of their hidden ratings."""

    users: Sequence[HoldoutUser]  # the cases of one user stand together
    source: Source
    drawn: int = 0  # so many of the first were drawn at random
    affinity: TrainedLearner | None = None  # for lists

    def serve(self, places: Sequence[int]) -> Iterator[UserPredictor]:
        for row, own in groupby((self.users[at] for at in places), attrgetter("row")):
            trained, held = self.source(row)
            view = trained.view(held)
            for case in own:
                yield UserPredictor.of(trained, view, case.history)


def record_errors(groups: Sequence[Cases], served: TrainedLearner, rules: Rules) -> HiddenErrors:
    def predict(cases: Cases, places: list[int]) -> dict[int, CaseErrors]:
        found = {}
        for at, user in zip(places, solved_together(cases.serve(places)), strict=True):
            case = cases.users[at]
            items = case.hidden.items[:_MOST_HIDDEN]
            predictions = user.predict(items)
            scales, typical = with_typical(
                user, items, predictions, rules.shape, rules.typical_items
            )
            found[at] = CaseErrors(
                user=case.row,
                length=_served_length(case, user),
                kind=case.kind,
                is_drawn=at < cases.drawn,
                typical=typical,
                predictions=predictions,
                ratings=case.hidden.values[:_MOST_HIDDEN],
                error_scales=scales,
            )
        return found

    return HiddenErrors.collect(_run(predict, groups, served, _CASES_PER_JOB))


def record_lists(groups: Sequence[Cases], served: TrainedLearner, rules: Rules) -> ListRecord:
    list_rules = ListRules()
    graph = served.graph
    width = min(list_rules.pool, graph.size)
    thresholds = np.array(list_rules.thresholds)

    def outcomes_of(case: HoldoutUser, items: Indices) -> Indices:
        outcomes = np.zeros(graph.size + 1, np.int8)  # the last is for unknown items
        is_liked = graph.scale.likes(case.hidden.values)
        outcomes[case.hidden.items] = np.where(is_liked, LIKED, DISLIKED)
        return outcomes[items]

    def replay(cases: Cases, places: list[int]) -> dict[int, CasePool]:
        assert cases.affinity is not None
        histories = Histories.together([cases.users[at].history for at in places])
        signals = affinity(cases.affinity, as_interests(histories, graph.scale))
        telling = {}  # a pool that holds none of the hidden items says nothing
        for at, line in zip(places, signals, strict=True):
            line[cases.users[at].history.items] = -np.inf
            items = best_of_row(line, width, graph.moments.support)
            if outcomes_of(cases.users[at], items).any():
                telling[at] = line, items
        found = {}
        for at, user in zip(telling, solved_together(cases.serve(list(telling))), strict=True):
            case = cases.users[at]
            pool = Pool.of(user, *telling[at], rules.shape)
            found[at] = CasePool(
                user=case.row,
                length=_served_length(case, user),
                kind=case.kind,
                hidden=len(case.hidden.items),
                items=pool.items,
                levels=thresholds.searchsorted(pool.margins, "right"),
                outcomes=outcomes_of(case, pool.items),
                by_rating=pool.order("rating"),
                by_margin=pool.order("lower"),
            )
        return found

    sizes = [rows_at_once(cases.affinity) for cases in groups if cases.affinity is not None]
    pools = _run(replay, groups, served, min(2 * _CASES_PER_JOB, *sizes))
    return ListRecord.collect(pools, list_rules, width)


def _served_length(case: HoldoutUser, user: UserPredictor) -> int:
    """The length of the histories that a case speaks for, with any ratings that it hid."""
    if case.is_whole:
        return user.length
    return user.length + int(np.count_nonzero(~user.is_cold(case.hidden.items)))


def _run(
    work: Callable[[Cases, list[int]], dict[int, T]],
    groups: Sequence[Cases],
    served: TrainedLearner,
    size: int,
) -> list[T]:
    """What `work` finds, in the order of the cases."""
    light: list[tuple[int, Indices]] = []
    heavy: list[tuple[int, Indices]] = []
    for group, cases in enumerate(groups):
        lengths = np.array([len(case.history.items) for case in cases.users])
        short, long = served.jobs(lengths, size)
        light += [(group, places) for places in short]
        heavy += [(group, places) for places in long]

    def run(job: tuple[int, Indices]) -> dict[tuple[int, int], T]:
        group, places = job
        return {(group, at): each for at, each in work(groups[group], places.tolist()).items()}

    found: dict[tuple[int, int], T] = {}
    for part in beside(run, light, heavy, "Calibrating"):
        found |= part
    return [found[key] for key in sorted(found)]
