"""Serving calibration cases, and recording the answers beside the hidden ratings.

A case is one user, predicted from one history. Nothing is predicted here: the answers come from
the `UserPredictor` and the `Pool` that answer requests.
"""

from collections.abc import Callable, Iterator, Sequence
from itertools import groupby
from operator import attrgetter
from typing import NamedTuple, TypeVar

import numpy as np

from cfgraph.base.arrays import Indices
from cfgraph.base.threads import beside
from cfgraph.bounds.calibrated.hidden_errors import CaseErrors, HiddenErrors, with_typical
from cfgraph.bounds.calibrated.holdout import HoldoutUser
from cfgraph.bounds.calibrated.list_record import DISLIKED, LIKED, CasePool, ListRecord
from cfgraph.bounds.calibrated.rules import ListRules, Rules
from cfgraph.data.histories import Histories
from cfgraph.graph.kernel.backend import LeftOut
from cfgraph.learners.predict.trained import TrainedLearner
from cfgraph.learners.predict.user import UserPredictor, solved_together
from cfgraph.ranking.ratings.pool import Pool
from cfgraph.ranking.ratings.relevance import as_interests
from cfgraph.ranking.signals import affinity, rows_at_once
from cfgraph.ranking.top import best_of_row

T = TypeVar("T")
_MOST_HIDDEN = 50  # ratings of one case, which is the longest horizon of a bound
_CASES_PER_JOB = 32

# For a user's row: the learner, and what its graph holds of them.
Source = Callable[[int], tuple[TrainedLearner, LeftOut | None]]


class Cases(NamedTuple):
    """Calibration cases, and a model that knows nothing of their hidden ratings."""

    users: Sequence[HoldoutUser]  # the cases of one user stand together
    source: Source
    drawn: int = 0  # so many of the first were drawn at random
    affinity: TrainedLearner | None = None  # for lists

    def serve(self, places: Sequence[int]) -> Iterator[UserPredictor]:
        return solved_together(self._predictors([self.users[at] for at in places]))

    def _predictors(self, cases: list[HoldoutUser]) -> Iterator[UserPredictor]:
        for row, own in groupby(cases, attrgetter("row")):
            trained, held = self.source(row)
            view = trained.view(held)
            for case in own:
                yield UserPredictor.of(trained, view, case.history)


def record_errors(groups: Sequence[Cases], served: TrainedLearner, rules: Rules) -> HiddenErrors:
    def predict(cases: Cases, places: list[int]) -> dict[int, CaseErrors]:
        found = {}
        for at, user in zip(places, cases.serve(places), strict=True):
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
        for at, user in zip(telling, cases.serve(list(telling)), strict=True):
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
