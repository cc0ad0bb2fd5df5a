"""From what a caller sends to the log's entries. Whatever passes here, an update can take in."""

import hashlib
import json
import math
import time
from bisect import bisect_left
from collections.abc import Callable, Iterable, Mapping
from decimal import Decimal
from numbers import Real
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from cfgraph.base.errors import CfgraphError, listed, quoted
from cfgraph.base.spelling import option
from cfgraph.data.catalogue.table import ItemTable
from cfgraph.data.feedback import Feedback
from cfgraph.data.formats.dates import parse_moment
from cfgraph.data.ids import id_text
from cfgraph.data.ratings import Ratings
from cfgraph.data.reading.events import REFUND
from cfgraph.data.reading.item_changes import check_changes
from cfgraph.data.reading.lists import Event, find_kind
from cfgraph.data.times import DAY
from cfgraph.model.recent import Bookmark, Logged, Recent

EVENT = "event"
ITEM = "item"
FORGET = "forget"
MAX_BATCH = 10_000  # entries
MAX_ID = 500  # characters, whose bytes fit into an entry of PostgreSQL's index
_LARGEST = 1e15  # of a quantity or a rating, as in a history
_FIELDS = ("user", "item", "event", "rating", "time", "order", "quantity", "id")

Records = Iterable[Mapping[str, Any]] | pd.DataFrame


class Entry(NamedTuple):
    kind: str
    key: int  # entries with one key are the same event, or change the same fields of an item
    body: Any  # an `Event`, an `ItemChange`, or the user to forget
    position: int = 0  # once it is in the log


def make_events(rows: Records, like: Ratings) -> list[Entry]:
    now = time.time_ns()
    return _make_each(rows, "events", lambda row: _make_event(row, like, now))


def make_item_changes(rows: Records, table: ItemTable | None) -> list[Entry]:
    entries = _make_each(rows, "items", _make_item_change)
    changes = [entry.body for entry in entries]

    def find_fault(last: int) -> CfgraphError | None:
        try:
            check_changes(table, changes[: last + 1])
        except CfgraphError as error:
            return error
        return None

    if find_fault(len(changes)) is None:
        return entries
    # The shortest start of the batch that fails ends with the entry at fault.
    at = bisect_left(range(len(changes) - 1), True, key=lambda last: find_fault(last) is not None)
    raise _at_fault("items", at, find_fault(at))


def make_forgettings(users: Iterable[Any]) -> list[Entry]:
    def make(row: Mapping[str, Any]) -> Entry:
        user = _read_id(row, "user")
        return Entry(FORGET, _hash(FORGET, user), user)

    return _make_each([{"user": user} for user in users], "users", make)


def replay(entries: Iterable[Entry], bookmark: Bookmark, recent: Recent) -> Logged:
    """Adds to `recent`. Only the changes that came after the model's catalogue count."""
    events = []
    changes = []
    for entry in entries:
        if entry.kind == EVENT:
            events.append(entry.body)
        elif entry.kind == FORGET:
            recent.add(events)
            events.clear()
            recent.forget(entry.body, entry.position)
        elif entry.position > bookmark.catalogue:
            changes.append(entry.body)
    recent.add(events)
    return Logged(recent, changes)


def _make_each(rows: Records, name: str, make: Callable[[Mapping[str, Any]], Entry]) -> list[Entry]:
    every: Any = rows.to_dict("records") if isinstance(rows, pd.DataFrame) else rows
    if isinstance(every, str | Mapping) or not isinstance(every, Iterable):
        raise CfgraphError(f"Give the {name} as a list of dicts, or as a DataFrame.")
    every = list(every)
    if len(every) > MAX_BATCH:
        raise CfgraphError(f"A batch holds at most {MAX_BATCH:,} {name}. Split it.")
    entries = []
    for at, row in enumerate(every):
        try:
            entries.append(make(_filled_cells(row)))
        except CfgraphError as error:
            raise _at_fault(name, at, error) from None
    return entries


def _at_fault(name: str, at: int, error: CfgraphError | None) -> CfgraphError:
    return CfgraphError(f"{name}[{at}]: {error} Nothing was stored.")


def _filled_cells(row: Any) -> dict[str, Any]:
    if not isinstance(row, Mapping):
        raise CfgraphError(f"An entry is an object of fields, not {quoted(row)}.")
    filled: dict[str, Any] = {}
    for name, cell in row.items():
        if isinstance(cell, list | tuple | Mapping | np.ndarray):
            raise CfgraphError(f"{quoted(name)} takes one text or number. Join tags with a |.")
        if not pd.isna(cell) and id_text(cell):
            filled[id_text(name)] = cell
    return filled


def _make_event(row: Mapping[str, Any], like: Ratings, now: int) -> Entry:
    if row.keys() - _FIELDS:
        raise CfgraphError(
            f"There is no field {listed(row.keys() - _FIELDS, 3)}. Use {listed(_FIELDS)}."
        )
    rating = _read_number(row, "rating")
    quantity = _read_number(row, "quantity")
    if quantity == 0:
        raise CfgraphError(
            "The quantity is 0. Give a positive one, or a negative one for a return."
        )
    event = Event(
        key=0,
        user=_read_id(row, "user"),
        item=_read_id(row, "item"),
        event=_read_id(row, "event") if "event" in row else "purchase",
        rating=rating if rating is None else _check_rating(rating, like.meaning),
        time=parse_moment(row["time"], "time") if "time" in row else now,
        order=_read_id(row, "order") if "order" in row else "",
        quantity=quantity or 1.0,
    )
    key = _hash("id", _read_id(row, "id")) if "id" in row else _hash_contents(event, like)
    return Entry(EVENT, key, event._replace(key=key))


def _hash_contents(event: Event, like: Ratings) -> int:
    kind = find_kind(event.event, like.plan)
    if like.is_explicit and event.rating is not None:
        kind = "rating"
    elif event.quantity < 0:
        kind = REFUND
    return _hash(EVENT, event.user, event.item, kind, event.order or event.time // DAY)


def _check_rating(rating: float, meaning: Feedback) -> float:
    """The scale is the model's until an update: predictions and bounds rest on it."""
    scale = meaning.given_scale
    if not meaning.is_explicit:
        return rating
    if scale.binary and rating in (-1, 0, 1):
        return scale.high if rating > 0 else scale.low
    if scale.binary or not scale.low <= rating <= scale.high:
        raise CfgraphError(
            f"The rating {rating:g} is not on the model's scale, {scale}. Correct it, or update "
            f"the model with a wider {option('scale')}."
        )
    return rating


def _make_item_change(row: Mapping[str, Any]) -> Entry:
    item = _read_id(row, "item")
    if len(row) == 1 or "" in row:
        raise CfgraphError("Beside the item, name a field that changes, such as stock.")
    if any(isinstance(cell, float) and math.isinf(cell) for cell in row.values()):
        raise CfgraphError("A number must be finite.")
    change = {name: id_text(cell) for name, cell in row.items()}
    return Entry(ITEM, _hash(ITEM, item, sorted(change)), change)


def _read_id(row: Mapping[str, Any], name: str) -> str:
    if name not in row:
        raise CfgraphError(f"The field {quoted(name)} is missing or empty. Every entry needs it.")
    text = id_text(row[name])
    if isinstance(row[name], bool) or len(text) > MAX_ID or "\0" in text:
        raise CfgraphError(
            f"{quoted(name)} takes a number or a text of at most {MAX_ID} characters, not "
            f"{quoted(text)}."
        )
    return text


def _read_number(row: Mapping[str, Any], name: str) -> float | None:
    if name not in row:
        return None
    value = row[name]
    is_number = isinstance(value, Real | Decimal) and not isinstance(value, bool)
    if not (is_number and abs(value) < _LARGEST):
        raise CfgraphError(f"{quoted(name)} takes a number, not {quoted(value)}.")
    return float(value)


def _hash(*parts: Any) -> int:
    digest = hashlib.blake2b(json.dumps(parts).encode(), digest_size=8).digest()
    return int.from_bytes(digest) >> 1 or 1
