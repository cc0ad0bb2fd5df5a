"""From a caller's ids and files to the engine's `Query`."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from cfgraph.base.arrays import Array, Indices
from cfgraph.base.errors import CfgraphError, counted, listed, quoted
from cfgraph.base.notices import notice
from cfgraph.base.options import pick
from cfgraph.base.spelling import option
from cfgraph.data.formats.options import ReadOptions
from cfgraph.data.lines import Lines
from cfgraph.data.query.filters import ItemFilter, ItemIndices
from cfgraph.data.query.query import Query
from cfgraph.data.query.request import Request
from cfgraph.data.reading.inputs import Id, Ids, ItemLists
from cfgraph.data.reading.lists import read_history, read_ids, read_item_lists, read_titles
from cfgraph.model.engine import Engine
from cfgraph.model.frames.rules import find_barred, find_columns, item_values, make_variety
from cfgraph.model.frames.users import identify
from cfgraph.model.model import Model
from cfgraph.ranking.new_items import unsold_items


def resolve(engine: Engine, request: Request) -> Query:
    """An option that was not given costs nothing here, since a web request gives few."""
    model = engine.model
    catalogue = model.catalogue
    reading = request.reading
    if request.users is None and request.history is None and model.is_exported:
        raise CfgraphError(f"This model was exported without users. Give a {option('history')}.")
    named = None if request.users is None else read_ids(request.users, "user", reading)
    history = None
    if request.history is not None:
        plan = model.users.rows.plan
        history = read_history(request.history, catalogue, model.feedback, reading, plan)
    offered = _make_filter(engine, request)
    allow = offered.allow
    if isinstance(allow, dict) and named is None and history is None:
        named = list(allow)  # lists by user say whom to serve
    users, labels, logged = identify(model, engine.recent, named, history)
    if isinstance(allow, dict) and (omitted := [key for key in users.keys if key not in allow]):
        notice(f"The allow list has nothing for {listed(omitted, 5)}, who get no rows.")
    if engine.recent.forgotten:
        kept = set(users.keys).difference(engine.recent.forgotten)
        offered = replace(
            offered,
            returned=pick(offered.returned or {}, kept),
            declined=pick(offered.declined or {}, kept),
        )
    for lines in (logged, history):
        if lines is not None and (lines.returns or lines.declined):
            offered = replace(
                offered,
                returned=_add_items_by_user(offered.returned, lines.returns, model, users.keys),
                declined=_add_items_by_user(offered.declined, lines.declined, model, users.keys),
            )
    if request.new_items and not unsold_items(model.graph).any():
        notice(
            f"{option('new_items')} has nothing to offer: no item of a catalogue is still unsold."
        )
    titles = catalogue.titles
    if request.titles is not None:
        titles = {**titles, **read_titles(request.titles, reading)}
    columns = () if request.columns is None else find_columns(request.columns, catalogue)
    return Query(users, request, offered, labels, titles, columns)


def _make_filter(engine: Engine, request: Request) -> ItemFilter:
    """The model's default filter, with each rule that the request gives."""
    model = engine.model
    offered = engine.default_filter
    if request.include_unavailable:
        offered = replace(offered, barred=None, stopped=None)
    if request.include_seen or request.only_seen:
        offered = replace(offered, include_seen=request.include_seen, only_seen=request.only_seen)
    if request.candidates is not None:
        if_available = not request.include_unavailable
        allow, unknown = _find_item_lists(request.candidates, model, request.reading, if_available)
        if unknown:
            notice(f"Skipped {counted(unknown, 'unknown item')} among those allowed.")
        offered = replace(offered, allow=allow, is_picked=request.is_picked)
        if offered.named is not None and offered.stopped is not None:  # the caller beats that guess
            offers_stopped = bool(np.isin(offered.stopped, offered.named).any())
            offered = replace(offered, stopped=None, offers_stopped=offers_stopped)
    if request.exclude is not None:
        deny = _find_item_lists(request.exclude, model, request.reading)[0]
        offered = replace(offered, deny=deny)
    if request.max_per is not None or request.diversity:
        offered = replace(offered, variety=make_variety(request.max_per, request.diversity, engine))
    if request.rank_by == "value":
        offered = replace(offered, values=item_values(engine, request.value_column))
    failing = None if request.where is None else find_barred(request.where, model.catalogue)
    return offered if failing is None else offered.barring(failing)


def _add_items_by_user(
    held: Mapping[str, Indices] | None, lines: Lines | None, model: Model, keys: Array
) -> Mapping[str, Indices] | None:
    """With those of a store or a history. A row without a user is everyone's."""
    if not lines:
        return held
    before = held or {}
    found = lines.named_rows().by_user(model.catalogue.ids)
    anyone = found.get("", np.zeros(0, int))
    return {key: np.append(before.get(key, anyone[:0]), found.get(key, anyone)) for key in keys}


def about_rows(query: Query, model: Model, rows: Indices) -> Query:
    """The same question about these users of the model."""
    return query.about(model.users.batch(rows), model.users.ids.column(rows))


def find_item(model: Model, item: Id) -> int:
    found = int(model.catalogue.ids.find([item])[0])
    if found < 0:
        raise CfgraphError(f"The model has no item {quoted(item)}. Check its id.")
    return found


def find_items(model: Model, items: Ids | None) -> Indices:
    """None stands for all of them."""
    ids = model.catalogue.ids
    if items is None:
        return np.arange(len(ids), dtype=np.int32)
    is_one = isinstance(items, tuple | bytes) and ids.find([items])[0] >= 0
    named: list[Any] = [items] if is_one else read_ids(items, "item", ReadOptions())
    return np.array(list(dict.fromkeys(find_item(model, item) for item in named)), np.int32)


def _find_item_lists(
    source: ItemLists, model: Model, reading: ReadOptions, if_available: bool = False
) -> tuple[ItemIndices, int]:
    """The known items, and the number of unknown ones."""
    found = read_item_lists(source, model.catalogue.ids, reading, if_available)

    def known(items: Indices) -> Indices:
        return np.unique(items[items >= 0])

    if isinstance(found, dict):
        unknown = sum(int((items < 0).sum()) for items in found.values())
        return {user: known(items) for user, items in found.items()}, unknown
    return known(found), int((found < 0).sum())
