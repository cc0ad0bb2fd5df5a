"""The backtest's lists in the current format version."""

import math

from cfgraph.model.storage.values import Tree
from cfgraph.ranking.backtest.recorded import RecordedLists, UserFacts, truth_of
from cfgraph.ranking.candidates import Candidates
from cfgraph.shop.floors.record import HitRecord, ListKind, Rates, TaskRecord
from cfgraph.shop.floors.regression import HitRate

_PLAIN = ("owner", "age", "stands_for", "is_seen", "scores", "has_chances")


def record_tree(record: HitRecord) -> Tree:
    tasks = {task: _task_tree(each) for task, each in record.tasks.items()}
    return {"source": record.source, "users": record.users, "tasks": tasks}


def _task_tree(record: TaskRecord) -> Tree:
    return {
        "event": record.event,
        "days": None if math.isnan(record.days) else record.days,
        "returning": record.returning,
        "lists": record.lists and _lists_tree(record.lists),
        "rates": [
            [kind._asdict(), [rate and rate._asdict() for rate in rates]]
            for kind, rates in record.rates.items()
        ],
    }


def _lists_tree(lists: RecordedLists) -> Tree:
    return {name: getattr(lists, name) for name in _PLAIN} | {
        "facts": lists.facts._asdict(),
        "truth": [lists.truth.indptr, lists.truth.items],
        "next_visit": [lists.next_visit.indptr, lists.next_visit.items],
        "candidates": lists.candidates._asdict(),
    }


def read_record(tree: Tree) -> HitRecord:
    tasks = {task: _read_task(task, each) for task, each in tree["tasks"].items()}
    return HitRecord(source=tree["source"], users=tree["users"], tasks=tasks)


def _read_task(task: str, tree: Tree) -> TaskRecord:
    return TaskRecord(
        task=task,
        event=tree["event"],
        days=math.nan if tree["days"] is None else tree["days"],
        returning=tuple(tree["returning"]),
        lists=tree["lists"] and _read_lists(tree["lists"]),
        rates={
            ListKind(**kind): Rates._make(rate and HitRate(**rate) for rate in rates)
            for kind, rates in tree["rates"]
        },
    )


def _read_lists(tree: Tree) -> RecordedLists:
    return RecordedLists(
        facts=UserFacts(**tree["facts"]),
        truth=truth_of(*tree["truth"]),
        next_visit=truth_of(*tree["next_visit"]),
        candidates=Candidates(**tree["candidates"]),
        **{name: tree[name] for name in _PLAIN},
    )
