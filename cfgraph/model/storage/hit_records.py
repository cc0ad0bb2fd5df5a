"""The backtest's lists in the current format version."""

import math

from cfgraph.model.storage.values import Tree
from cfgraph.shop.floors.hit_record import HitRecord, ReplayedLists

# From the key of each part in a file to the field that holds it.
_LISTS = {
    "event": "hidden",
    "forward": "is_forward",
    "seasons": "seasons",
    "users": "user",
    "bands": "band",
    "ages": "age",
    "new_taken": "new_taken",
    "own_taken": "own_taken",
    "items": "items",
    "hits": "hits",
    "chances": "chances",
    "own": "is_own",
}


def record_tree(record: HitRecord) -> Tree:
    return {
        "source": record.source,
        "doubt": record.doubt,
        "newcomers": record.newcomers,
        "surge": record.surge,
        "going_on": record.going_on,
        "has_items": record.has_items,
        "lists": {question: _lists_tree(each) for question, each in record.lists.items()},
    }


def _lists_tree(lists: ReplayedLists) -> Tree:
    tree = {key: getattr(lists, name) for key, name in _LISTS.items()}
    return tree | {"days": None if math.isnan(lists.days) else lists.days}


def read_record(tree: Tree) -> HitRecord:
    return HitRecord(
        source=tree["source"],
        doubt=tree["doubt"],
        newcomers=tree["newcomers"],
        surge=tree["surge"],
        going_on=tree["going_on"],
        has_items=tree["has_items"],
        lists={question: _lists(each) for question, each in tree["lists"].items()},
    )


def _lists(tree: Tree) -> ReplayedLists:
    days = math.nan if tree["days"] is None else tree["days"]
    return ReplayedLists(days=days, **{name: tree[key] for key, name in _LISTS.items()})
