"""The small inputs beside the ratings: histories, live events, pairs, titles and lists of ids."""

from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
from scipy import sparse

from cfgraph.base.arrays import Floats, Indices
from cfgraph.base.errors import CfgraphError, listed, quoted
from cfgraph.base.notices import notice
from cfgraph.data.assembly import report_skipped, rows_in_memory
from cfgraph.data.catalogue.table import Catalogue
from cfgraph.data.feedback import Feedback
from cfgraph.data.formats.baskets import with_a_row_per_item
from cfgraph.data.formats.dates import parse_times
from cfgraph.data.formats.names import simplified
from cfgraph.data.formats.options import ReadOptions
from cfgraph.data.formats.recognition import is_table, side_table
from cfgraph.data.formats.table import EMPTY, Table, text_cells
from cfgraph.data.ids import Vocabulary, id_text
from cfgraph.data.lines import Lines, nobody
from cfgraph.data.orders.forgotten import without_items
from cfgraph.data.orders.settling import (
    are_loans,
    count_statuses,
    net_of_returns,
    without_sent_back,
)
from cfgraph.data.plan import Plan
from cfgraph.data.ratings import Ratings
from cfgraph.data.reading.columns import ROLES, Columns, hinted
from cfgraph.data.reading.events import DECLINE, kind_of
from cfgraph.data.reading.feedback import conform
from cfgraph.data.reading.item_table import available_rows, read_title_table
from cfgraph.data.reading.layout import is_wide, name_columns, wide_lines
from cfgraph.data.reading.parsing import parse_lines
from cfgraph.data.reading.planning import planned
from cfgraph.data.times import NO_TIME, UNDATED

_ENTRY_KEYS = ("item", "event", "time", "order", "quantity", "rating")
_EVENT_TYPES = {"key": "int64", "rating": "float64", "time": "timestamp[ns]", "quantity": "float64"}


class Baskets(NamedTuple):
    """The bare items of several people, none of whom has an id."""

    each: Sequence[Collection[Any]]

    def lines(self) -> Lines:
        lines, size = _history_values([item for own in self.each for item in own]), len(self.each)
        whose = np.arange(size, dtype=np.int32).repeat(list(map(len, self.each)))
        return replace(lines, users=Vocabulary(np.full(size, "", object)), user=whose)


def read_history(
    source: Any,
    catalogue: Catalogue,
    like: Feedback,
    options: ReadOptions,
    plan: Plan | None = None,
) -> Lines:
    """A list of entries, a mapping from items to ratings, or a table with or without users.

    Its statuses, events and dates mean what they do in `plan`, which stays as it is.
    """
    if isinstance(source, Iterator) and not is_table(source):
        source = list(source)
    if isinstance(source, Baskets):
        lines = source.lines()
    elif isinstance(source, Ratings) or sparse.issparse(source):
        lines = rows_in_memory(source)
        if isinstance(source, Ratings) and source.meaning.stars is not None:
            like = like._replace(stars=None)
    elif is_table(source):
        options = planned(replace(options, feedback=like.kind), plan and plan.of_values())
        lines = _history_table(side_table(source, options, 1), catalogue, like, options)
    elif isinstance(source, list | tuple) and any(isinstance(each, Mapping) for each in source):
        lines = _history_entries(source, like, planned(options, plan and plan.of_values()))
    else:
        return conform(_history_values(source), like)  # plain items have no status and no return
    lines = without_sent_back(lines, like.lends or are_loans(count_statuses(lines)))
    lines = net_of_returns(replace(conform(lines, like), guests=None), like)
    report_skipped(lines)
    return lines


def _history_entries(source: Sequence[Any], like: Feedback, options: ReadOptions) -> Lines:
    """Bare items, and mappings that say more about theirs."""
    entries = [each if isinstance(each, Mapping) else {"item": each} for each in source]
    for entry in entries:
        if entry.get("item") is None or entry.keys() - _ENTRY_KEYS:
            raise CfgraphError(
                f"The history has the entry {quoted(dict(entry))}. An entry needs an item, and "
                f"may have {listed(_ENTRY_KEYS[1:])}."
            )
    keys = [key for key in _ENTRY_KEYS if any(entry.get(key) is not None for entry in entries)]
    cells = [text_cells(entry.get(key) for entry in entries) for key in keys]
    table = Table("the history", keys, cells, lambda row: f"entry {row + 1}")
    told = ReadOptions(feedback=like.kind, event_weight=options.event_weight, plan=options.plan)
    columns = Columns(table, told)
    columns.roles = {role: columns.named(role, role) for role in ROLES if role in keys}
    return parse_lines(columns, keeps_bare=True, keeps_open=True)


def _history_values(source: Any) -> Lines:
    if isinstance(source, pd.Series) and pd.api.types.is_float_dtype(source):
        source = source.to_dict()
    if not isinstance(source, Iterable):
        raise CfgraphError("history takes a list of items, a mapping to ratings, or a frame.")
    texts = np.array([str(item) if type(item) is int else id_text(item) for item in source], object)
    values = _read_ratings(source) if isinstance(source, Mapping) else None
    return Lines(
        "the history",
        nobody(),
        Vocabulary(texts),
        np.zeros(len(texts), np.int32),
        np.arange(len(texts), dtype=np.int32),
        values,
        where=lambda row: f"the history, item {quoted(texts[row])}",
    )


def _read_ratings(history: Mapping[Any, Any]) -> Floats:
    ratings = []
    for item, value in history.items():
        try:  # `suppress` would take longer than the rest of reading a history
            number = float(value)
        except (TypeError, ValueError):
            number = np.nan
        if not -1e15 < number < 1e15:
            raise CfgraphError(
                f"The history rates {quoted(item)} {quoted(value)}, which is not a number."
            )
        ratings.append(number)
    return np.array(ratings, float)


def _history_table(
    table: Table, catalogue: Catalogue, like: Feedback, options: ReadOptions
) -> Lines:
    if not len(table):
        return _history_values([])
    columns = hinted(table, options, ("user", *_ENTRY_KEYS))
    if is_wide(columns):
        return wide_lines(columns)
    longer = with_a_row_per_item(table, replace(options, layout=None)) if table.names else table
    if longer is not table:
        return _history_table(longer, catalogue, like, options)
    _choose_the_item(columns, catalogue)
    name_columns(columns)
    columns.by_name("order")
    width = 0 if table.names else len(table.columns)
    if width > 2 or (width == 2 and _second_is_item(table, catalogue.ids, like, options)):
        columns.by_position("user", "item")
    columns.by_position("item")
    columns.by_content()
    is_one_persons = "user" not in columns.roles
    keeps_bare = is_one_persons and like.kind == "ratings"
    lines = parse_lines(columns, keeps_bare, keeps_open=not like.is_explicit)
    may_be_unrated = is_one_persons and like.given_scale.low > 0
    if may_be_unrated and lines.value is not None and (zeros := lines.value == 0).any():
        notice(f"{table.source}: a rating of 0 is below the scale, so it means 'not rated'.")
        lines = replace(lines, value=np.where(zeros, np.nan, lines.value))
        lines = lines if keeps_bare else lines.without(zeros, None)
    return _by_title(lines, catalogue)


def _choose_the_item(columns: Columns, catalogue: Catalogue) -> None:
    """Of several columns that name the item, the one that holds the model's ids."""
    named = columns.candidates("item") + columns.candidates("title")
    if "item" in columns.settled or len(named) < 2:
        return
    ids = {column: column.sample.parse_ids()[0].texts for column in named}
    known = {column: int((catalogue.ids.find(ids[column]) >= 0).sum()) for column in named}
    if not any(known.values()):
        titles = set(map(_title_key, catalogue.titles.values()))
        known = {column: len(titles & set(map(_title_key, ids[column]))) for column in named}
    columns.roles["item"] = max(named, key=known.__getitem__)
    columns.settled.add("item")


def _title_key(title: str) -> str:
    return simplified(title) or title  # which drops a year in brackets


def _by_title(lines: Lines, catalogue: Catalogue) -> Lines:
    """Where no id is known, the items may be named by their titles. One that two share is no id."""
    if not catalogue.titles or (catalogue.ids.find(lines.items.texts) >= 0).any():
        return lines
    ids: dict[str, str | None] = {}
    for item, title in catalogue.titles.items():
        ids[_title_key(title)] = None if _title_key(title) in ids else item
    texts = [ids.get(_title_key(text)) or text for text in lines.items.texts]
    return replace(lines, items=Vocabulary(np.array(texts, object)))


def _second_is_item(table: Table, items: Vocabulary, like: Feedback, options: ReadOptions) -> bool:
    """Two unnamed columns are a user and an item, or an item and its rating."""
    values, bad = table.column(1).parse_numbers(options)
    if bad.any():
        return True
    if like.is_explicit and not like.given_scale.outside(values).any():
        return False
    known = [np.mean(items.find(column.parse_ids()[0].texts) >= 0) for column in table.each()]
    return bool(known[1] >= known[0])


def read_pairs(source: Any, options: ReadOptions) -> Lines:
    """Users and items, one row for each row given, with their times if they have readable ones."""
    if isinstance(source, Ratings):
        return rows_in_memory(source)
    if not is_table(source):
        pairs = list(source) if isinstance(source, Iterable) else [source]
        is_pair = [isinstance(p, Iterable) and not isinstance(p, str | bytes) for p in pairs]
        if isinstance(source, tuple) and len(source) == 2 and not any(is_pair):
            pairs, is_pair = [source], [True]
        rows = [tuple(pair) if flag else () for pair, flag in zip(pairs, is_pair, strict=True)]
        if any(len(row) < 2 for row in rows):
            raise CfgraphError("pairs takes (user, item) tuples, a frame or a file.")
        if len(rows) == 1 and all(map(_is_plain_id, rows[0][:2])):  # a web request's
            first = np.zeros(1, np.int32)
            return Lines("the pairs", _one_id(rows[0][0]), _one_id(rows[0][1]), first, first)
        source = pd.DataFrame([row[:2] for row in rows], columns=["user", "item"])
    table = side_table(source, options, 2)
    if not len(table):
        return _history_values([])
    columns = hinted(table, replace(options, status_column="none"), ("user", "item"))
    columns.by_name("user", "item")
    columns.by_position("user", "item")
    lines = parse_lines(columns)
    if {"without a user", "without an item"} & lines.skipped.keys():
        has_user = columns.roles["user"].test(bool)
        row = np.argmax(has_user != columns.roles["item"].test(bool))
        role = "item" if has_user[row] else "user"
        raise CfgraphError(f"{table.where(row)} has no {role}. Every pair needs both.")
    with suppress(CfgraphError):  # a pair needs no time, so one that cannot be read counts as none
        dated = hinted(table, options, ("time",))
        dated.by_name("time")
        if "time" in dated.roles and len(lines) == len(table):
            times = parse_times(dated.roles["time"], options.date_format)[0]
            lines.time = np.where(times == NO_TIME, UNDATED, times)
    return lines


def _is_plain_id(value: Any) -> bool:
    """Whether reading it from a table would leave it as it is."""
    if type(value) is str:
        return value == id_text(value) and value.lower() not in EMPTY and not value.endswith(".0")
    return type(value) in (int, np.int64) and abs(value) < 2**63


def _one_id(value: int | str) -> Vocabulary:
    return Vocabulary(np.array([str(value)], object), "text" if type(value) is str else "int64")


def read_titles(source: Any, options: ReadOptions, ids: Vocabulary | None = None) -> dict[str, str]:
    if isinstance(source, Mapping | pd.Series):
        return {id_text(item): str(title) for item, title in source.items()}
    return read_title_table(source, ids, options)


def read_ids(source: Any, role: str, options: ReadOptions) -> list[Any]:
    """A list of users or items, in order. In the library a single string is one id."""
    if isinstance(source, str) or not (is_table(source) or isinstance(source, Iterable)):
        return [source]
    if not is_table(source):
        return list(source)
    table = side_table(source, options, 1)
    if not len(table):
        return []
    columns = hinted(table, options, (role,))
    columns.by_name(role)
    vocabulary, indices = columns.roles.get(role, columns.all[0]).parse_ids()
    return list(vocabulary.labels.take(indices[indices >= 0]))


def read_item_lists(
    source: Any, items: Vocabulary, options: ReadOptions, if_available: bool = False
) -> Indices | dict[str, Indices]:
    """Item indices (-1 where unknown) for everyone, or for each user by the text of their id."""
    if isinstance(source, Mapping):
        return {id_text(u): items.find(read_ids(ids, "item", options)) for u, ids in source.items()}
    if isinstance(source, str) or not is_table(source):
        return items.find(read_ids(source, "item", options))
    table = side_table(source, options, 1)
    if not len(table):
        return np.zeros(0, np.int32)
    columns = hinted(table, replace(options, status_column="none"), ("user", "item"))
    columns.by_name("user", "item")
    if not table.names and len(table.columns) > 1:
        columns.by_position("user", "item")
    if "item" not in columns.roles and not columns.free():
        raise CfgraphError(f"{table.source} has no item column, only {listed(table.names or [])}.")
    columns.roles["item"] = columns.roles.get("item") or columns.free()[0]
    if if_available:
        columns.use(available_rows(columns))
    lines = parse_lines(columns)
    found = items.find(lines.items.texts)[lines.item]
    if "user" not in columns.roles:
        return found
    groups: Any = pd.Series(found).groupby(lines.user).indices
    return {lines.users.texts[user]: found[rows] for user, rows in groups.items()}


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
    cells = dict(zip(Event._fields, zip(*events, strict=True), strict=True))
    roles = {role: role for role in ("user", "item", "event", "time")}
    if like.is_explicit:  # any event may bring a rating, so only a dislike needs its name
        declines = {name for name in set(cells["event"]) if find_kind(name, like.plan) == DECLINE}
        cells["event"] = tuple(name if name in declines else "" for name in cells["event"])
        roles["rating"] = "rating"
    else:
        roles |= {"quantity": "quantity", "event value": "rating"}
        roles |= {"order": "order"} if any(cells["order"]) else {}
    typed = [pa.chunked_array([own], _EVENT_TYPES.get(name, "str")) for name, own in cells.items()]
    table = Table("the store", list(cells), typed, lambda row: f"event {row + 1}")
    options = ReadOptions(feedback=like.feedback, status_column="none")
    columns = Columns(table, planned(options, like.plan.of_values()))
    columns.roles = {role: columns.named(name, role) for role, name in roles.items()}
    lines = parse_lines(columns, keys=np.array([event.key for event in events], np.int64))
    if not like.reading.get("events") and (np.asarray(lines.value) >= 1).all():
        lines = replace(lines, events=Counter())  # purchases leave orders as orders
    lines = without_items(lines, like.ignored_items)
    if like.forgotten is None:
        return lines
    return lines.without_anywhere(like.forgotten.precede, "of forgotten users")
