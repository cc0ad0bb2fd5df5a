"""From a caller's ids and files to the engine's `Query`."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from cfgraph.base.arrays import Array, Indices
from cfgraph.base.errors import CfgraphError, counted, listed, quoted
from cfgraph.base.notices import notice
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
    model = engine.model
    reading = request.reading or ReadOptions()
    history = None
    catalogue = model.catalogue
    if model.is_exported and request.users is None and request.history is None:
        raise CfgraphError(f"This model was exported without users. Give a {option('history')}.")
    named = None if request.users is None else read_ids(request.users, "user", reading)
    if request.history is not None:
        plan = model.users.rows.plan
        history = read_history(request.history, catalogue, model.feedback, reading, plan)
    if_available = not request.include_unavailable
    allow, unknown = _find_item_lists(request.candidates, model, reading, if_available)
    if unknown:
        notice(f"Skipped {counted(unknown, 'unknown item')} among those allowed.")
    if isinstance(allow, dict) and named is None and history is None:
        named = list(allow)  # lists by user say whom to serve
    users, labels, logged = identify(model, engine.recent, named, history)
    if isinstance(allow, dict) and (omitted := [key for key in users.keys if key not in allow]):
        notice(f"The allow list has nothing for {listed(omitted, 5)}, who get no rows.")
    deny = _find_item_lists(request.exclude, model, reading)[0]
    usual = engine.default_filter
    if request.include_unavailable:
        usual = replace(usual, barred=None, stopped=None)
    more = [own for own in (logged, history) if own is not None]
    offered = ItemFilter(
        allow=allow,
        deny=deny,
        include_seen=request.include_seen,
        is_picked=request.is_picked,
        only_seen=request.only_seen,
        barred=usual.barred,
        variety=make_variety(request.max_per, request.diversity, engine),
        returned=_add_items_by_user(
            usual.returned, [own.returns for own in more], engine, users.keys
        ),
        declined=_add_items_by_user(
            usual.declined, [own.declined for own in more], engine, users.keys
        ),
        stopped=usual.stopped,
        values=item_values(engine, request),
        variants=usual.variants,
    )
    if offered.named is not None and usual.stopped is not None:  # the caller beats that guess
        offers_stopped = bool(np.isin(usual.stopped, offered.named).any())
        offered = replace(offered, stopped=None, offers_stopped=offers_stopped)
    failing = find_barred(request.where, catalogue)
    if failing is not None:
        offered = offered.barring(failing)
    if request.new_items and not unsold_items(model.graph).any():
        notice(
            f"{option('new_items')} has nothing to offer: no item of a catalogue is still unsold."
        )
    titles = catalogue.titles
    if request.titles is not None:
        titles = {**titles, **read_titles(request.titles, reading)}
    return Query(users, request, offered, labels, titles, find_columns(request.columns, catalogue))


def _add_items_by_user(
    held: Mapping[str, Indices] | None, more: list[Lines | None], engine: Engine, keys: Array
) -> Mapping[str, Indices] | None:
    """Items by user: the model's, a store's and a history's. A row without a user is everyone's."""
    forgotten = engine.recent.forgotten
    if held and forgotten:
        held = {key: held[key] for key in keys if key in held and key not in forgotten}
    for lines in filter(None, more):
        before = held or {}
        found = lines.named_rows().by_user(engine.model.catalogue.ids)
        anyone = found.get("", np.zeros(0, int))
        held = {key: np.append(before.get(key, anyone[:0]), found.get(key, anyone)) for key in keys}
    return held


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
    source: ItemLists | None, model: Model, reading: ReadOptions, if_available: bool = False
) -> tuple[ItemIndices, int]:
    """The known items, and the number of unknown ones."""
    if source is None:
        return None, 0
    found = read_item_lists(source, model.catalogue.ids, reading, if_available)

    def known(items: Indices) -> Indices:
        return np.unique(items[items >= 0])

    if isinstance(found, dict):
        unknown = sum(int((items < 0).sum()) for items in found.values())
        return {user: known(items) for user, items in found.items()}, unknown
    return known(found), int((found < 0).sum())
