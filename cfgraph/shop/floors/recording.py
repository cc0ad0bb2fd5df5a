"""Keeping the lists of the backtest, or of a calibration file, from which floors are worked out."""

import math
from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from cfgraph.base.errors import CfgraphError
from cfgraph.data.query.filters import ItemFilter
from cfgraph.data.ratings import Ratings
from cfgraph.data.times import DAY
from cfgraph.ranking.backtest import queries
from cfgraph.ranking.backtest.recorded import RecordedLists, record_served
from cfgraph.ranking.backtest.splits import continued
from cfgraph.ranking.backtest.splitter import PERIODS, ByHorizon, Splitter
from cfgraph.ranking.implicit import ImplicitRanker
from cfgraph.ranking.pipeline import Pipeline
from cfgraph.ranking.tasks import LATER, NEXT, DataShape
from cfgraph.shop.floors import wording
from cfgraph.shop.floors.record import HitRecord, TaskRecord

_FILE_USERS = 4000


def record_backtest(
    source: str, by_task: Mapping[str, RecordedLists], splitter: Splitter, shape: DataShape
) -> HitRecord:
    """Pairs each task's lists with the event that its split measured, which the promise names."""
    records = []
    for task, lists in by_task.items():
        if task != LATER:
            records.append(TaskRecord(task=task, event=task, lists=lists))
        elif not isinstance(splitter, ByHorizon):
            event = wording.UNDATED_ORDER if splitter.hides_later_rows else wording.HIDDEN_ITEM
            records.append(TaskRecord(task=task, event=event, lists=lists))
        else:
            record = TaskRecord(
                task=task, event=_dated_event(shape), days=splitter.days, lists=lists
            )
            records.append(replace(record, returning=splitter.returning[:PERIODS]))
    return _hit_record(source, records)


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
            record = replace(record, event=_dated_event(pipeline.shape), days=days)
    lists = record_served(ImplicitRanker(pipeline), fold, replace(offered, include_seen=True))
    return _hit_record("file", [replace(record, lists=lists)])


def _dated_event(shape: DataShape) -> str:
    return wording.ORDER if shape.is_shop else wording.VISIT


def _hit_record(source: str, records: list[TaskRecord]) -> HitRecord:
    users = [len(np.unique(each.lists.owner)) for each in records if each.lists is not None]
    tasks = {each.task: each for each in records}
    return HitRecord(source=source, tasks=tasks, users=max(users, default=0))
