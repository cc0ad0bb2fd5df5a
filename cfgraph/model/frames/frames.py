"""The engine's answers as frames. Those about many users come in parts, and at least one."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import Any
from weakref import WeakSet

import numpy as np
import pandas as pd

from cfgraph.base.arrays import Floats, Indices, pointers
from cfgraph.base.columns import text_column
from cfgraph.base.errors import CfgraphError, counted, listed
from cfgraph.base.notices import notice
from cfgraph.base.spelling import option
from cfgraph.bounds.bound import Bound
from cfgraph.data.lines import Lines
from cfgraph.data.query.query import Query
from cfgraph.data.query.request import Request
from cfgraph.data.reading.inputs import Id, Ids
from cfgraph.data.times import DAY, UNDATED
from cfgraph.data.users import UserBatch
from cfgraph.model.engine import Engine, RecommendedLists
from cfgraph.model.frames.columns import (
    CATALOGUE_PREFIX,
    ESTIMATES,
    LIST_CHANCES,
    add_titles,
    bound_columns,
    number_ranks,
    user_column,
    with_item_columns,
)
from cfgraph.model.frames.query import find_item, find_items, resolve
from cfgraph.ranking.context import Context
from cfgraph.ranking.tasks import LATER

FALLBACK = "fallback"  # a column of answers in which some user has no history to go on
_BESIDE_A_LIST = ("bound", "metric", "value", "delta", "status", "vacuous", "assumes", "horizon")
_OF_A_LIST = {*Bound._fields, *LIST_CHANCES, FALLBACK}
_noted_by_top_n: WeakSet[Engine] = WeakSet()


def lists(engine: Engine, query: Query) -> Iterator[tuple[slice, RecommendedLists]]:
    """The engine's lists, and then a notice of those that `max_risk` cut short."""
    short: list[int] = []
    if query.request.min_chance is not None and not query.users.histories.lengths.all():
        notice(f"A user without a history has no chances, so {option('min_chance')} lists nothing.")
    for span, found in engine.recommend(query):
        if query.request.max_risk is not None:
            short.extend(span.start + np.flatnonzero(found.lengths < query.request.n))
        yield span, found
    if short:
        notice(
            f"{option('max_risk', query.request.max_risk)} leaves a short or empty list for "
            f"{counted(len(short), 'user')} ({listed(query.users.keys[short], 5)}): past ratings "
            "cannot show that more of their best items are that safe."
        )


def recommendations(engine: Engine, query: Query) -> Iterator[pd.DataFrame]:
    _note_unavailable(engine, query)
    return (pd.DataFrame(columns, copy=False) for columns in list_columns(engine, query))


def one_list(engine: Engine, query: Query) -> RecommendedLists:
    """For `top_n`. It says once for a model what is left out, or it would fill a server's log."""
    if engine not in _noted_by_top_n and not query.request.include_unavailable:
        _noted_by_top_n.add(engine)
        _note_unavailable(engine, query)
    ((_, found),) = lists(engine, query)
    return found


def _note_unavailable(engine: Engine, query: Query) -> None:
    text = engine.unavailable.under(query.filter).in_words(engine.model.catalogue)
    if text and not query.request.include_unavailable:
        notice(text)


def list_columns(engine: Engine, query: Query) -> Iterator[dict[str, Any]]:
    ids = engine.model.catalogue.ids
    has_history = query.users.histories.lengths > 0
    for span, found in lists(engine, query):
        users = np.arange(len(found.lengths)).repeat(found.lengths)
        columns: dict[str, Any] = {
            "user": user_column(query.labels, span.start + users),
            "rank": number_ranks(found.lengths),
            "item": ids.column(found.items),
            "score": found.scores,
            "prediction": found.predictions,
            "lower": found.lower,
            "upper": found.upper,
            **add_titles("title", found.items, ids, query.titles),
        }
        if query.request.because:
            columns["because"] = text_column(
                np.where(found.reasons < 0, "", ids.texts[found.reasons])
            )
            columns |= add_titles("because_title", found.reasons, ids, query.titles)
        if query.request.with_bound:
            filled = found.lengths[found.lengths > 0]
            columns |= bound_columns(found.bounds, filled, _BESIDE_A_LIST, query.request.in_words)
        if engine.has_chance_column:
            columns["chance"] = found.chances
            if query.request.with_bound:
                estimates = found.estimates.repeat(filled, axis=1)
                columns["list_chance"] = estimates[0]
        if query.request.because and query.filter.offers_seen and query.users.orders is not None:
            columns |= _repurchases(query.users.part(span), users, found.items)
        if not has_history.all():
            columns[FALLBACK] = text_column(np.where(has_history[span][users], "", "popular items"))
        if "list_chance" in columns:
            columns["list_chance_lower"] = estimates[1]
            if query.request.in_summary:
                columns["list_chance_upper"] = estimates[2]
        yield with_item_columns(columns, found.items, engine.model.catalogue, query.columns)


def _repurchases(batch: UserBatch, users: Indices, items: Indices) -> dict[str, Any]:
    """In how many orders each user took each item, and the date of the last."""
    context = Context(LATER, batch, None)
    pairs, is_own = context.pair_up(pointers(np.bincount(users, minlength=batch.size)), items)
    entries = np.where(is_own, pairs.entries, -1)
    times = np.full(len(items), UNDATED)
    if batch.histories.times is not None:
        times = np.append(batch.histories.times, UNDATED)[entries]
    days = times.astype("datetime64[ns]").astype("datetime64[D]").astype(str)
    return {
        "times_bought": np.append(context.habits.of_entries("own_orders"), 0)[entries].astype(int),
        "last_bought": text_column(np.where(times > UNDATED - DAY, "", days)),
    }


def widen(lists: pd.DataFrame, length: int, shown: Iterable[str]) -> pd.DataFrame:
    """A row for each user, as a mail tool's merge fields need it.

    Each rank has its item, its title and reason if there are any, and the `shown` columns.
    """
    renamed = {name: f"{CATALOGUE_PREFIX}{name}" for name in shown}
    shown = [other if other in lists else name for name, other in renamed.items()]
    wanted = dict.fromkeys(["item", "title", "because", "because_title", *shown])
    ranks = lists["rank"].to_numpy()
    is_first = ranks == 1
    rows = np.full((is_first.sum(), length), -1)
    rows[np.cumsum(is_first) - 1, ranks - 1] = np.arange(len(lists))
    cells = {name: _with_empty_cell(lists[name]) for name in wanted if name in lists}
    columns = {"user": lists["user"].array[is_first]}
    for rank in range(length):
        for name, own in cells.items():
            columns[f"{name}_{rank + 1}"] = own.take(rows[:, rank])
    for name in lists.columns:
        if name in _OF_A_LIST and name not in shown:
            columns[name] = lists[name].array[is_first]
    return pd.DataFrame(columns)


def _with_empty_cell(column: pd.Series) -> np.ndarray:
    """At its end, for the ranks that a short list lacks. Ids become text, to stay exact."""
    if column.dtype.kind == "f":
        return np.append(column.to_numpy(), np.nan)
    return text_column([*map(str, column), ""])


def completions(engine: Engine, query: Query) -> Iterator[pd.DataFrame]:
    ids = engine.model.catalogue.ids
    for span, (users, items, estimates) in engine.complete(query):
        pairs = {"user": user_column(query.labels, span.start + users), "item": ids.column(items)}
        yield pd.DataFrame(
            pairs | _estimates(estimates) | add_titles("title", items, ids, query.titles),
            copy=False,
        )


def predictions(engine: Engine, request: Request, pairs: Lines) -> pd.DataFrame:
    """One row per pair, in order. The pairs name the users."""
    query = resolve(engine, replace(request, users=list(pairs.users.texts) if len(pairs) else []))
    ids = engine.model.catalogue.ids
    items: Indices = ids.find(pairs.items.texts)[pairs.item]
    estimates = engine.predict(query, pairs.user, items, pairs.time)
    if ((items < 0) & ~np.isnan(estimates[0])).any():
        unknown = pairs.items.texts[np.unique(pairs.item[items < 0])]
        notice(
            f"{counted(len(unknown), 'unknown item')} ({listed(unknown, 5)}): "
            "these are predicted from each user's own mean."
        )
    given = {"user": pairs.users.column(pairs.user), "item": pairs.items.column(pairs.item)}
    columns = given | _estimates(estimates) | add_titles("title", items, ids, query.titles)
    assessed = engine.assess(query.users, pairs.user, items)
    if assessed is not None:
        columns |= {"score": assessed[0], "chance": assessed[1]}
    return pd.DataFrame(columns, copy=False)


def explanation(engine: Engine, query: Query, item: Id) -> pd.DataFrame:
    """Parts that sum to the prediction, or for interactions to the score."""
    if query.users.size != 1:
        raise CfgraphError(
            f"An explanation is for one user. Name one with {option('user')}, or give a history."
        )
    ids = engine.model.catalogue.ids
    target = find_item(engine.model, item)
    names, sources, values, sizes = zip(*engine.explain(query.users, target), strict=True)
    columns = {
        "user": user_column(query.labels, np.zeros(len(names), int)),
        "item": ids.column(np.full(len(names), target)),
        "part": text_column(names),
        "source": ids.column(np.array(sources)),
        "value": np.array(values, float),
        "contribution": np.array(sizes, float),
    }
    return pd.DataFrame(
        columns | add_titles("title", np.array(sources), ids, query.titles), copy=False
    )


def similar_items(engine: Engine, query: Query, named: Ids | None, by: str) -> pd.DataFrame:
    items = find_items(engine.model, named)
    ids = engine.model.catalogue.ids
    _note_unavailable(engine, query)
    lengths, others, similarity = engine.similar(items, by, query.request.n, query.filter)
    own = items.repeat(lengths)
    columns = {
        "item": ids.column(own),
        "rank": number_ranks(lengths),
        "similar": ids.column(others),
        "similarity": similarity,
        **add_titles("title", others, ids, query.titles),
    }
    if len(items) > 1:
        columns |= add_titles("item_title", own, ids, query.titles)
    columns = with_item_columns(columns, others, engine.model.catalogue, query.columns)
    return pd.DataFrame(columns, copy=False)


def audiences(engine: Engine, query: Query, named: Ids) -> pd.DataFrame:
    items = find_items(engine.model, named)
    engine.check(query)
    if not len(items):
        raise CfgraphError(f"An audience is for an item. Name one with {option('item')}.")
    if not engine.gives_chances:
        notice("This model has no chances, and its scores compare only roughly between users.")
    found = list(engine.audiences(query, items))
    lengths = np.array([len(places) for places, _, _ in found])
    places, scores, chances = map(np.concatenate, zip(*found, strict=True))
    min_chance = query.request.min_chance
    kept = slice(None) if min_chance is None else chances >= min_chance
    own = items.repeat(lengths)[kept]
    catalogue = engine.model.catalogue
    columns = {
        "item": catalogue.ids.column(own),
        "rank": number_ranks(lengths)[kept],
        "user": user_column(query.labels, places[kept]),
        "score": scores[kept],
        "chance": chances[kept],
    }
    return pd.DataFrame(with_item_columns(columns, own, catalogue, query.columns), copy=False)


def _estimates(rows: Floats) -> dict[str, Any]:
    return dict(zip(ESTIMATES, rows, strict=True))
