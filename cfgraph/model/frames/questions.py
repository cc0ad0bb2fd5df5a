"""`ask` and `certify` with answers, as frames."""

from collections.abc import Collection, Iterator
from typing import Any

import numpy as np
import pandas as pd

from cfgraph.base.arrays import Indices
from cfgraph.base.columns import text_column
from cfgraph.base.errors import CfgraphError, counted, listed, require_count
from cfgraph.base.notices import notice, progress
from cfgraph.base.options import options_of
from cfgraph.base.spelling import either, option
from cfgraph.bounds.bound import Bound
from cfgraph.bounds.proved.asked import Questions, draw_questions, population_bounds, user_bounds
from cfgraph.data.query.query import Query
from cfgraph.data.query.request import Request
from cfgraph.model.engine import Engine
from cfgraph.model.frames.bounds import check_kinds, tabulate_bounds
from cfgraph.model.frames.columns import add_titles, number_ranks, user_column
from cfgraph.model.frames.sheet import Row, Terms, read_answers, seals, write_terms
from cfgraph.model.frames.users import ANONYMOUS


def questions(engine: Engine, query: Query, top: int | None = None) -> pd.DataFrame:
    """`n` questions for each user, from all that the filter leaves, or from their `top` best."""
    model = engine.model
    ids = model.catalogue.ids
    users = query.users
    if top is not None:
        require_count("top", top)
    each = zip(
        users.keys,
        engine.predictors_to_ask_about().each(users),
        _make_pools(engine, query, top),
        strict=True,
    )
    asked: dict[int, Questions] = {}
    for place, (key, user, pool) in enumerate(progress(each, "Drawing", users.size)):
        if len(pool):
            who = None if key == ANONYMOUS else key
            asked[place] = draw_questions(user, who, pool, ids, query.request.n)
    if len(asked) < users.size:
        left_out = np.delete(users.keys, list(asked))
        notice(f"No item is left to ask {counted(len(left_out), 'user')} ({listed(left_out, 5)}).")

    lengths = np.array([len(own.items) for own in asked.values()], int)
    places = np.array(list(asked), int).repeat(lengths)
    ranks = number_ranks(lengths)
    items = np.concatenate([np.zeros(0, int), *(own.items for own in asked.values())])
    predictions = np.concatenate([np.zeros(0), *(own.predictions for own in asked.values())])
    source = model.learner.name, model.lineage
    is_top = top is not None
    texts = [
        write_terms(Terms(*source, own.pool._replace(is_top=is_top))) for own in asked.values()
    ]
    terms = np.array(texts, object).repeat(lengths)
    sealed = users.keys[places], ranks.tolist(), ids.texts[items], predictions.tolist(), terms
    return pd.DataFrame(
        {
            "user": user_column(query.labels, places),
            "rank": ranks,
            "item": ids.column(items),
            "prediction": predictions,
            **add_titles("title", items, ids, query.titles),
            "terms": text_column(terms),
            "seal": text_column(seals(list(map(Row._make, zip(*sealed, strict=True))))),
        },
        copy=False,
    )


def _make_pools(engine: Engine, query: Query, top: int | None) -> Iterator[Indices]:
    size = engine.model.graph.size
    if top is not None:
        for _, lists in engine.recommend(query.asking(n=min(top, size))):
            yield from np.split(lists.items, lists.lengths.cumsum())[:-1]
        return
    for place in range(query.users.size):
        scores = np.zeros((1, size), np.float32)
        query.filter.of_single_items.mask(scores, query.users.part(slice(place, place + 1)))
        yield np.flatnonzero(scores[0] == 0)


def certify_answers(
    engine: Engine,
    answers: Any,
    request: Request,
    kinds: Collection[str] | None = None,
    scope: str | None = None,
) -> pd.DataFrame:
    """`certify`'s rows for a sheet with ratings. Each user repeats the population's."""
    _require_nothing_else(request, check_kinds(kinds, scope))
    engine.predictors_to_ask_about()
    delta = request.levels.delta
    labels, everyone = read_answers(answers, engine.model, request.reading)
    shared = list(population_bounds(everyone, delta)) if scope in (None, "population") else []
    found: list[list[Bound]] = []
    for own in progress(everyone, "Certifying", len(everyone)):
        found.append(list(user_bounds(own, delta)) if scope in (None, "user") else [])
        found[-1] += [bound._replace(m=own.given, u=own.pool.size) for bound in shared]
    return tabulate_bounds(engine, request, labels, found)


def _require_nothing_else(request: Request, kinds: Collection[str] | None) -> None:
    others = []
    if request.users is not None:
        others.append(either(python="`users`", command="--user or --users"))
    if kinds is not None and set(kinds) != {"asked"}:
        others.append(option("bounds"))
    for name, (field, _) in options_of(Request).items():
        value = getattr(request, name)
        if type(value) is not type(field.default) or value != field.default:
            others.append(option(name))
    if others:
        raise CfgraphError(
            f"With {option('answers')}, the file says who and what the bounds are about. "
            f"Drop {others[0]}."
        )
