"""What a model keeps of its backtest for floors, and the replay of a request's rules on it."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np

from cfgraph.base.arrays import Flags, Floats, Indices, row_of_entries
from cfgraph.base.errors import CfgraphError
from cfgraph.base.ragged import filter_entries
from cfgraph.bounds.calibrated.hidden_errors import renumbered
from cfgraph.bounds.calibrated.track import Corrections
from cfgraph.data.histories import Histories, holds, merged
from cfgraph.data.query.filters import ItemFilter
from cfgraph.data.query.request import Request
from cfgraph.data.ratings import Ratings
from cfgraph.data.times import DAY
from cfgraph.graph.item_graph import ItemGraph
from cfgraph.ranking.backtest import queries
from cfgraph.ranking.backtest.recorded import RecordedLists, UserFacts, record_served, truth_of
from cfgraph.ranking.backtest.splits import continued
from cfgraph.ranking.backtest.splitter import PERIODS, ByHorizon, Splitter
from cfgraph.ranking.implicit import ImplicitRanker
from cfgraph.ranking.pipeline import Pipeline
from cfgraph.ranking.reranker.reranker import at_level
from cfgraph.ranking.tasks import LATER, NEXT, DataShape
from cfgraph.shop.floors import wording
from cfgraph.shop.floors.regression import (
    HitRate,
    ListFeatures,
    Observed,
    assign_segments,
    fit_hit_rate,
)

_EXPORTED_LENGTHS = (1, 2, 3, 4, 5, 6, 8, 10, 15, 20, 50)
_FILE_USERS = 4000


class Rates(NamedTuple):
    """The two regressions under one set of rules. Either is None if it had too few hits."""

    promised: HitRate | None = None  # of a listed item in the next visit, for users who make one
    estimated: HitRate | None = None  # of a listed item within the horizon, for all users


class ListKind(NamedTuple):
    """The rules that an exported model keeps rates for."""

    with_own: bool
    by_value: bool
    n: int


@dataclass(frozen=True, kw_only=True, eq=False)
class TaskRecord:
    """One task's recorded lists, and the event that counts as a hit for them."""

    task: str
    event: str  # a key of the wording's events
    days: float = math.nan  # the horizon, where the task has one
    returning: tuple[int, ...] = ()  # the known users who came back in each period, latest first
    lists: RecordedLists | None = None  # None in an exported model,
    rates: Mapping[ListKind, Rates] = field(default_factory=dict)  # which has these

    def over(self, days: float, shape: DataShape) -> "TaskRecord":
        """About each user's next order or visit within so many days."""
        return replace(self, event=wording.ORDER if shape.is_shop else wording.VISIT, days=days)

    def features(self, facts: UserFacts, expected: Floats) -> ListFeatures:
        return ListFeatures(expected, facts.orders, assign_segments(facts, self.task, self.days))

    def fit_rates(
        self, graph: ItemGraph, request: Request, offered: ItemFilter, passes: Flags | None = None
    ) -> Rates:
        """Rebuilds the recorded lists under these rules, and fits the regressions to their hits.

        A floor counts only users who returned, and with `passes` only those whose next visit held
        such an item. An estimate counts everyone who would have got a list.
        """
        lists = self.lists
        assert lists is not None
        items, hits, chances, _ = lists.replay(graph, request, offered)
        is_listed = items >= 0
        expected = np.where(is_listed, chances, 0).sum(axis=1)
        is_sent = is_listed[:, 0]
        if not lists.has_chances:
            expected[:] = np.nan
        elif is_sent.any():
            expected = np.maximum(expected, expected[is_sent].min())
        if request.min_chance is None and not offered.only_seen:
            # Rules may leave none of the recorded candidates. A served list would not be empty.
            is_sent = np.ones(lists.size, bool)
        features = self.features(lists.facts, expected)
        observed = Observed(hits.sum(axis=1) > 0, lists.stands_for, lists.owner, lists.age)
        is_trial = is_sent & makes_a_visit(lists.next_visit, passes)
        in_visit = observed._replace(hits=holds_a_hit(lists.next_visit, items))
        promised = fit_hit_rate(features.take(is_trial), in_visit.take(is_trial))
        if not lists.has_chances:
            return Rates(promised)
        return Rates(promised, fit_hit_rate(features.take(is_sent), observed.take(is_sent)))

    def at_level(self, factor: float) -> "TaskRecord":
        """A copy whose chances have the same correction for demand as those that are served."""
        lists = self.lists
        if factor == 1 or lists is None or not lists.has_chances or math.isnan(self.days):
            return self
        scores = at_level(lists.scores, factor).astype(np.float32)
        return replace(self, lists=replace(lists, scores=scores))


def makes_a_visit(next_visit: Histories, passes: Flags | None) -> Flags:
    """For each user: whether the next visit holds anything, or any item that passes."""
    if passes is None:
        return next_visit.lengths > 0
    is_passing = np.append(passes, False)[np.minimum(next_visit.items, len(passes))]
    return np.bincount(row_of_entries(next_visit.indptr), is_passing, next_visit.size) > 0


def holds_a_hit(next_visit: Histories, lists: Indices) -> Flags:
    """For each user: whether the list holds an item of the next visit."""
    hits = holds(next_visit, np.arange(len(lists))[:, None], lists) & (lists >= 0)
    return hits.sum(axis=1) > 0


@dataclass(frozen=True, kw_only=True, eq=False)
class HitRecord:
    """The calibration of a model of interactions: a `TaskRecord` for each task."""

    source: str  # as for `Calibration`
    tasks: Mapping[str, TaskRecord]
    users: int
    corrections: Corrections = Corrections()  # noqa: RUF009

    @property
    def is_from_file(self) -> bool:
        return self.source in ("file", "stale")

    def without_users(
        self, graph: ItemGraph, offered: ItemFilter, prices: Floats | None
    ) -> "HitRecord":
        """For export: drops the users' lists, and keeps regressions for a few plain requests."""

        def tabulate(record: TaskRecord) -> TaskRecord:
            assert record.lists is not None
            values: dict[bool, Floats | None] = {False: None}
            if prices is not None and record.lists.has_chances:
                values |= {True: np.nan_to_num(prices)}
            rates = {
                ListKind(with_own, by_value, n): record.fit_rates(
                    graph, Request(n=n), replace(offered, include_seen=with_own, values=own)
                )
                for with_own in {False, bool(record.lists.candidates.is_own.any())}
                for by_value, own in values.items()
                for n in _EXPORTED_LENGTHS
            }
            return replace(record, lists=None, rates=rates)

        return replace(self, tasks={task: tabulate(each) for task, each in self.tasks.items()})

    def carried_over(self, users: Indices, items: Indices) -> "HitRecord":
        """For an updated model, given each user's and item's index there, or -1."""

        def move(record: TaskRecord) -> TaskRecord:
            lists = record.lists
            assert lists is not None
            owner, stays = renumbered(lists.owner, users)
            moved = items[lists.candidates.items].astype(np.int32)
            is_kept = moved >= 0
            lists = replace(
                lists,
                owner=owner,
                truth=_renumber_truth(lists.truth, items),
                next_visit=_renumber_truth(lists.next_visit, items),
                candidates=filter_entries(lists.candidates._replace(items=moved), is_kept),
                is_seen=lists.is_seen[is_kept],
                scores=lists.scores[is_kept],
            )
            return replace(
                record, lists=lists if stays.all() else lists.take(np.flatnonzero(stays))
            )

        tasks = {task: move(each) for task, each in self.tasks.items()}
        return replace(self, source="stale" if self.is_from_file else self.source, tasks=tasks)


def _renumber_truth(truth: Histories, items: Indices) -> Histories:
    """An item that the model lacks stays in the truth, as one that no list can hold."""
    unknown = np.iinfo(np.int32).max
    moved = np.append(items, -1)[np.minimum(truth.items, len(items))]
    rows = truth.rows()._replace(item=np.where(moved < 0, unknown, moved))
    return truth_of(*merged(rows, truth.size, add=False)[:2])


def record_backtest(
    source: str, by_task: Mapping[str, RecordedLists], splitter: Splitter, shape: DataShape
) -> HitRecord:
    """Pairs each task's lists with the event that its split measured, which the promise names."""
    records = {task: TaskRecord(task=task, event=task, lists=by_task[task]) for task in by_task}
    if LATER in records and isinstance(splitter, ByHorizon):
        returning = splitter.returning[:PERIODS]
        records[LATER] = replace(records[LATER].over(splitter.days, shape), returning=returning)
    elif LATER in records:
        event = wording.UNDATED_ORDER if splitter.hides_later_rows else wording.HIDDEN_ITEM
        records[LATER] = replace(records[LATER], event=event)
    users = max((len(np.unique(lists.owner)) for lists in by_task.values()), default=0)
    return HitRecord(source=source, tasks=records, users=users)


def record_file(
    pipeline: Pipeline, ratings: Ratings, further: Ratings, offered: ItemFilter
) -> HitRecord:
    """Records lists against a calibration file, in place of the backtest.

    Items that the model lacks stay in the truth, although no list can hold them.
    """
    split = continued(ratings, further)
    seed = pipeline.learner.graph.config.seed
    record = TaskRecord(task=pipeline.task, event=wording.IN_THE_FILE)
    if pipeline.task == NEXT:
        fold = queries.next_items(split, _FILE_USERS, seed)
        is_known = fold.owner < len(ratings.users)
        fold = replace(fold, owner=np.where(is_known, fold.owner, -1 - fold.owner))
        record = replace(record, event=NEXT)
    else:
        fold = queries.known_users(split, _FILE_USERS, seed)
        if not fold.relevant(offered).any():
            raise CfgraphError(
                "The calibration file has no known user with an item that is new to them. "
                "Calibrate on a later period than the training rows."
            )
    if pipeline.task == LATER and ratings.times is not None and further.times is not None:
        now = ratings.times.max()
        if further.times.min() >= now:
            days = max(math.ceil((further.times.max() - now) / DAY), 1)
            record = record.over(days, pipeline.shape)
    lists = record_served(ImplicitRanker(pipeline), fold, replace(offered, include_seen=True))
    tasks = {pipeline.task: replace(record, lists=lists)}
    return HitRecord(source="file", tasks=tasks, users=len(np.unique(lists.owner)))
