"""The engine's answers as frames. Those about many users come in parts, and at least one."""

from collections.abc import Collection, Iterator, Sequence
from typing import Any

import numpy as np
import pandas as pd

from cfgraph.base.arrays import Floats, Indices, pointers
from cfgraph.base.columns import frame_of, repeated_text, text_column
from cfgraph.base.errors import CfgraphError, counted, listed
from cfgraph.base.notices import notice
from cfgraph.base.spelling import option
from cfgraph.engine import Engine, Lists
from cfgraph.io.inputs import Id
from cfgraph.io.lines import Lines
from cfgraph.ranking.ranker import RecommendOptions
from cfgraph.results.columns import ESTIMATES, bound_columns, collected, titled
from cfgraph.results.request import Request, find_item
from cfgraph.uncertainty.bound import COLUMNS

_BESIDE_A_LIST = ("bound", "metric", "value", "delta", "status", "vacuous", "assumes", "horizon")


def lists(
    engine: Engine, request: Request, options: RecommendOptions
) -> Iterator[tuple[slice, Lists]]:
    """The engine's lists, and then a notice of those that `max_risk` cut short."""
    short: list[int] = []
    if options.min_chance is not None and (request.query.users.rows < 0).any():
        notice(
            f"Only known users have chances, so {option('min_chance')} lists nothing for a basket "
            "or a new user."
        )
    for span, found in engine.recommend(request.query, options):
        if options.max_risk is not None:
            short.extend(span.start + np.flatnonzero(found.lengths < options.n))
        yield span, found
    if short:
        notice(
            f"At {option('max_risk', options.max_risk)}, abstaining from some or all of the list "
            f"for {counted(len(short), 'user')} ({listed(request.query.users.keys[short], 5)}): "
            "the calibration data cannot show that more of their most relevant items are that safe."
        )


def recommendations(
    engine: Engine, request: Request, options: RecommendOptions
) -> Iterator[pd.DataFrame]:
    return map(frame_of, list_columns(engine, request, options))


def list_columns(
    engine: Engine, request: Request, options: RecommendOptions
) -> Iterator[dict[str, Any]]:
    ids = engine.model.catalogue.ids
    for span, found in lists(engine, request, options):
        users = np.arange(len(found.lengths)).repeat(found.lengths)
        columns: dict[str, Any] = {
            "user": request.user_column(span.start + users),
            "rank": np.arange(1, len(users) + 1) - pointers(found.lengths)[users],
            "item": ids.column(found.items),
            "score": found.scores,
            **_estimates([found.predictions, found.lower, found.upper]),
            **titled("title", found.items, ids, request.titles),
        }
        if options.because:
            columns["because"] = text_column(
                np.where(found.reasons < 0, "", ids.texts[found.reasons])
            )
            columns |= titled("because_title", found.reasons, ids, request.titles)
        if options.with_bound:
            columns |= bound_columns(
                found.bounds, found.lengths[found.lengths > 0], _BESIDE_A_LIST + _words(options)
            )
        if engine.has_chance_column:
            columns["chance"] = found.chances
        yield columns


def completions(engine: Engine, request: Request) -> Iterator[pd.DataFrame]:
    ids = engine.model.catalogue.ids
    for span, (users, items, estimates) in engine.complete(request.query):
        pairs = {"user": request.user_column(span.start + users), "item": ids.column(items)}
        yield frame_of(pairs | _estimates(estimates) | titled("title", items, ids, request.titles))


def predictions(engine: Engine, request: Request, pairs: Lines) -> pd.DataFrame:
    """One row per pair, in order. The request's users are those of the pairs."""
    ids = engine.model.catalogue.ids
    items: Indices = ids.find(pairs.items.texts)[pairs.item]
    estimates = engine.predict(request.query, pairs.user, items, pairs.time)
    if ((items < 0) & ~np.isnan(estimates[0])).any():
        unknown = pairs.items.texts[np.unique(pairs.item[items < 0])]
        notice(
            f"{counted(len(unknown), 'unknown item')} ({listed(unknown, 5)}): "
            "these are predicted from each user's own mean."
        )
    given = {"user": pairs.users.column(pairs.user), "item": pairs.items.column(pairs.item)}
    columns = given | _estimates(estimates) | titled("title", items, ids, request.titles)
    if (assessed := engine.assess(request.query.users, pairs.user, items)) is not None:
        columns |= {"score": assessed[0], "chance": assessed[1]}
    return frame_of(columns)


def certificates(
    engine: Engine,
    request: Request,
    options: RecommendOptions,
    kinds: Collection[str] | None = None,
) -> Iterator[pd.DataFrame]:
    for span, found in engine.certify(request.query, options, kinds):
        users = np.arange(span.start, span.stop).repeat(list(map(len, found)))
        who = {
            "user": request.user_column(users),
            "learner": repeated_text(engine.model.learner.name, len(users)),
        }
        bounds = [bound for own in found for bound in own]
        yield frame_of(
            who | bound_columns(bounds, np.ones(len(users), int), COLUMNS + _words(options))
        )


def explanation(engine: Engine, request: Request, item: Id) -> pd.DataFrame:
    """Parts that sum to the prediction, or for interactions to the score."""
    if request.query.users.size != 1:
        raise CfgraphError(
            f"An explanation is for one user. Name one with {option('user')}, or give a history."
        )
    ids, target = engine.model.catalogue.ids, find_item(engine.model, item)
    names, sources, values, sizes = zip(*engine.explain(request.query.users, target), strict=True)
    columns = {
        "user": request.user_column(np.zeros(len(names), int)),
        "item": ids.column(np.full(len(names), target)),
        "part": text_column(names),
        "source": ids.column(np.array(sources)),
        "value": np.array(values, float),
        "contribution": np.array(sizes, float),
    }
    return frame_of(columns | titled("title", np.array(sources), ids, request.titles))


def similar_items(
    engine: Engine, request: Request, items: Indices, by: str, n: int
) -> pd.DataFrame:
    ids = engine.model.catalogue.ids
    lengths, others, similarity = engine.similar(items, by, n, request.query.filter)
    own = items.repeat(lengths)
    columns = {
        "item": ids.column(own),
        "rank": np.arange(1, len(own) + 1) - pointers(lengths)[:-1].repeat(lengths),
        "similar": ids.column(others),
        "similarity": similarity,
        **titled("title", others, ids, request.titles),
    }
    return frame_of(
        columns | (titled("item_title", own, ids, request.titles) if len(items) > 1 else {})
    )


def audiences(
    engine: Engine, request: Request, items: Indices, n: int, min_chance: float | None
) -> pd.DataFrame:
    if min_chance is not None:
        engine.check(RecommendOptions(min_chance=min_chance))
    if not engine.ranker.gives_chances:
        notice("This model has no chances, and its scores compare only roughly between users.")

    def of(item: int) -> pd.DataFrame:
        places, (scores, chances) = engine.audience(request.query, item, n)
        count = len(places) if min_chance is None else int((chances >= min_chance).sum())
        return frame_of(
            {
                "item": engine.model.catalogue.ids.column(np.full(count, item)),
                "rank": np.arange(1, count + 1),
                "user": request.user_column(places[:count]),
                "score": scores[:count],
                "chance": chances[:count],
            }
        )

    if not len(items):
        raise CfgraphError(f"An audience is for an item. Name one with {option('item')}.")
    return collected(map(of, items.tolist()))


def _words(options: RecommendOptions) -> tuple[str, ...]:
    return ("sentence",) if options.in_words else ()


def _estimates(rows: Floats | Sequence[Floats]) -> dict[str, Any]:
    return dict(zip(ESTIMATES, rows, strict=True))
