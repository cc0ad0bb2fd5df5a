"""From a caller's ids and files to the engine's `Query`."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from cfgraph.base.arrays import Array, Indices
from cfgraph.base.columns import repeated_text
from cfgraph.base.errors import CfgraphError, counted, listed, quoted
from cfgraph.base.notices import notice
from cfgraph.base.spelling import option
from cfgraph.data.returns import Returns
from cfgraph.data.rows import Rows
from cfgraph.engine import Engine, Query
from cfgraph.io.inputs import HistorySource, Id, Ids, ItemLists, Titles
from cfgraph.io.lines import Lines
from cfgraph.io.lists import read_history, read_ids, read_item_lists, read_titles
from cfgraph.io.options import ReadOptions
from cfgraph.model import Model
from cfgraph.ranking.filters import ItemFilter, ItemIndices
from cfgraph.results.rules import MaxPer, Where, barred_by, variety_of
from cfgraph.results.users import identify
from cfgraph.uncertainty.bound import Levels


class Asked(NamedTuple):
    """A question's arguments, as the caller gave them."""

    users: Ids | None = None
    history: HistorySource | None = None
    candidates: ItemLists | None = None
    exclude: ItemLists | None = None
    include_seen: bool = False
    titles: Titles | None = None
    reading: ReadOptions = ReadOptions()  # for those that are files
    is_picked: bool = False  # the candidates are another recommender's
    only_seen: bool = False
    where: Where = None
    max_per: MaxPer = None
    diversity: float | None = None


class Request(NamedTuple):
    """A query, and what it takes to show its answer."""

    query: Query
    labels: Any  # the users' ids, as results show them
    titles: Mapping[str, str]

    def user_column(self, places: Indices) -> Any:
        if len(self.labels) == 1 and isinstance(only := self.labels[0], str):
            return repeated_text(only, len(places))
        return self.labels.take(places)

    def for_rows(self, model: Model, rows: Indices) -> "Request":
        """The same question about these users of the model."""
        query = Query(model.users.batch(rows), self.query.filter, self.query.levels)
        return Request(query, model.users.ids.column(rows), self.titles)


def make_request(engine: Engine, asked: Asked, levels: Levels) -> Request:
    model, reading, history = engine.model, asked.reading, None
    catalogue = model.catalogue
    if model.is_exported and asked.users is None and asked.history is None:
        raise CfgraphError(f"This model was exported without users. Give a {option('history')}.")
    named = None if asked.users is None else read_ids(asked.users, "user", reading)
    if asked.history is not None:
        weights = model.users.rows.reading.get("event_weights")
        reading = (
            replace(reading, event_weight=reading.event_weight or weights) if weights else reading
        )
        history = read_history(asked.history, catalogue, model.feedback, reading)
    allow, unknown = _item_indices(asked.candidates, model, reading, True)
    if unknown:
        notice(f"Skipped {counted(unknown, 'unknown item')} among those allowed.")
    if isinstance(allow, dict) and named is None and history is None:
        named = list(allow)  # lists by user say whom to serve
    users, labels = identify(model, named, history)
    if isinstance(allow, dict) and (omitted := [key for key in users.keys if key not in allow]):
        notice(f"The allow list has nothing for {listed(omitted, 5)}, who get no rows.")
    deny = _item_indices(asked.exclude, model, reading)[0]
    offered = ItemFilter(
        allow,
        deny,
        asked.include_seen,
        asked.is_picked,
        asked.only_seen,
        barred_by(asked.where, catalogue),
        variety_of(asked.max_per, asked.diversity, engine),
        _returned(engine, history, users.keys),
    )
    titles = catalogue.titles
    if asked.titles is not None:
        titles = {**titles, **read_titles(asked.titles, reading)}
    return Request(Query(users, offered, levels), labels, titles)


def _returned(engine: Engine, history: Lines | None, keys: Array) -> Mapping[str, Indices]:
    if history is None or (own := history.returns) is None:
        return engine.returned
    found = Returns(own.users, own.items, Rows(own.user, own.item, np.zeros(0), None)).by_user(
        engine.model.catalogue.ids
    )
    none = np.zeros(0, int)
    return {
        k: np.append(engine.returned.get(k, none), found.get(k, found.get("", none))) for k in keys
    }


def request_for_pairs(engine: Engine, pairs: Lines, asked: Asked, levels: Levels) -> Request:
    """The pairs name the users."""
    users = list(pairs.users.texts) if len(pairs) else []
    return make_request(engine, asked._replace(users=users), levels)


def find_item(model: Model, item: Id) -> int:
    if (found := int(model.catalogue.ids.find([item])[0])) < 0:
        raise CfgraphError(f"The model has no item {quoted(item)}. Check its id.")
    return found


def find_items(model: Model, items: Ids | None, reading: ReadOptions) -> Indices:
    """None stands for all of them."""
    ids = model.catalogue.ids
    if items is None:
        return np.arange(len(ids), dtype=np.int32)
    is_one = isinstance(items, tuple | bytes) and ids.find([items])[0] >= 0
    named: list[Any] = [items] if is_one else read_ids(items, "item", reading)
    return np.array(list(dict.fromkeys(find_item(model, item) for item in named)), np.int32)


def _item_indices(
    source: ItemLists | None, model: Model, reading: ReadOptions, is_allowed: bool = False
) -> tuple[ItemIndices, int]:
    """The known items, and the number of unknown ones."""
    if source is None:
        return None, 0
    found = read_item_lists(source, model.catalogue.ids, reading, is_allowed)

    def known(items: Indices) -> Indices:
        return np.unique(items[items >= 0])

    if isinstance(found, dict):
        unknown = sum(int((items < 0).sum()) for items in found.values())
        return {user: known(items) for user, items in found.items()}, unknown
    return known(found), int((found < 0).sum())
