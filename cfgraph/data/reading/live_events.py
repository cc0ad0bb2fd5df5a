"""The events that a site sends one by one, read as the lines of a file of events would be."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from cfgraph.data.formats.options import ReadOptions
from cfgraph.data.formats.table import Table
from cfgraph.data.lines import Lines
from cfgraph.data.orders.ignored import without_items
from cfgraph.data.plan import Plan
from cfgraph.data.ratings import Ratings
from cfgraph.data.reading.columns import Columns
from cfgraph.data.reading.events import DECLINE, kind_of
from cfgraph.data.reading.parsing import parse_lines
from cfgraph.data.reading.planning import planned

SOURCE = "the store"


class Event(NamedTuple):
    key: int  # a positive hash of what the event is known by
    user: str
    item: str
    event: str
    rating: float | None
    time: int
    order: str  # or empty
    quantity: float


def find_kind(event: str, plan: Plan) -> str:
    """A word that the model's files had means what it did there."""
    return plan.guesses.get("events", {}).get(event) or kind_of(event) or event


def read_events(events: Sequence[Event], like: Ratings) -> Lines:
    """With their keys, and without the ignored items or what forgotten users did before."""
    table = _tabulate(events, like)
    roles = ["user", "item", "event", "time", "rating" if like.is_explicit else "quantity"]
    if any(event.order for event in events) and not like.is_explicit:
        roles.append("order")
    named: dict[str, Any] = {f"{role}_column": role for role in roles}
    options = ReadOptions(feedback=like.feedback, status_column="none", **named)
    columns = Columns(table, planned(options, like.plan.of_values()))
    if not like.is_explicit:
        columns.roles["event value"] = Event._fields.index("rating")
    lines = parse_lines(columns, keys=np.array([event.key for event in events], np.int64))
    if not like.reading.get("events") and (np.asarray(lines.value) >= 1).all():
        lines = replace(lines, events=Counter())  # purchases leave orders as orders
    lines = without_items(lines, like.ignored_items)
    forgotten = like.forgotten
    if forgotten is None:
        return lines
    lines = lines.without(forgotten.precede(lines), "of forgotten users")
    return lines.with_sides(lambda side: side.only(~forgotten.precede(side)))


def _tabulate(events: Sequence[Event], like: Ratings) -> Table:
    cells = dict(zip(Event._fields, zip(*events, strict=True), strict=True))
    if like.is_explicit:  # any event may bring a rating, so only a dislike needs its name
        declines = {name for name in set(cells["event"]) if find_kind(name, like.plan) == DECLINE}
        cells["event"] = tuple(name if name in declines else "" for name in cells["event"])
    numbers = dict.fromkeys(["rating", "quantity"], pa.float64())
    kinds = numbers | {"key": pa.int64(), "time": pa.timestamp("ns")}
    columns = [pa.chunked_array([own], kinds.get(name, pa.string())) for name, own in cells.items()]
    return Table(SOURCE, list(cells), columns, lambda row: f"event {row + 1}")
