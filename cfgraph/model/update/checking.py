"""Checking a model's promises on rows that it has not seen."""

import math
from collections.abc import Iterator
from dataclasses import replace
from itertools import islice

import numpy as np

from cfgraph.base.arrays import Floats, stream
from cfgraph.base.errors import counted
from cfgraph.base.threads import parallel
from cfgraph.bounds.bound import Bound
from cfgraph.bounds.calibrated import track
from cfgraph.bounds.calibrated.calibration import POPULATION_HORIZON
from cfgraph.bounds.calibrated.holdout import in_order
from cfgraph.bounds.calibrated.track import Finding, against
from cfgraph.bounds.formulas.losses import loss_range, losses, measure, to_metric
from cfgraph.data.histories import holds
from cfgraph.data.query.filters import ItemFilter
from cfgraph.data.query.query import Query
from cfgraph.data.ratings import Ratings
from cfgraph.data.times import DAY, UNDATED
from cfgraph.model.engine import Engine
from cfgraph.model.update.list_checks import CheckedLists, check_lists
from cfgraph.ranking.backtest import queries
from cfgraph.ranking.backtest.splits import Split, continued
from cfgraph.ranking.backtest.splitter import ByLastOrder
from cfgraph.ranking.ratings.guarantees import ExplicitGuarantees
from cfgraph.ranking.tasks import CART, NEXT
from cfgraph.shop.floors.guarantees import METRIC

_MOST_RATERS, _MOST_LISTS = 3000, 20_000
_MOST_RATINGS = 50  # of one user, as in calibration
_BAND_USERS = 300  # about the most that one band is calibrated on


def check(engine: Engine, new: Ratings, query: Query, with_visits: bool = True) -> list[Finding]:
    """`query` says which lists the floors are checked on. Visits are first orders and carts."""
    if isinstance(engine.guarantees, ExplicitGuarantees):
        return list(
            _of_ratings(engine, engine.guarantees, new, replace(query, filter=ItemFilter()))
        )
    return list(_of_lists(engine, new, query, with_visits))


def _of_ratings(
    engine: Engine, guarantees: ExplicitGuarantees, new: Ratings, promise: Query
) -> Iterator[Finding]:
    model, levels, calibration = engine.model, promise.levels, guarantees.calibration
    if calibration is None:
        return
    rows, items = model.users.ids.find(new.users.texts), model.catalogue.ids.find(new.items.texts)
    pairs, scale = new.pairs(), model.graph.scale
    # The promises are about items that the user has not rated yet.
    new = new.with_pairs(
        ~holds(model.users.histories, rows[pairs.user], items[pairs.item]) | (items[pairs.item] < 0)
    )
    metric = "error_rate" if scale.binary else "rmse"

    def serve(at: int) -> tuple[float, float, float, Bound]:
        own = in_order(new, at, 0).take(slice(_MOST_RATINGS))
        user, asked = (
            next(guarantees.predictors.each(model.users.batch(rows[[at]]))),
            items[own.items],
        )
        found = user.predict(asked)
        lower, upper = guarantees.interval(user, asked, found, levels.coverage)
        bound, failed = guarantees.calibrated.of_user(user, metric, found, promise), math.nan
        if bound.status != "heuristic" and bound.horizon <= len(found):
            first = slice(int(bound.horizon))
            failed = measure(metric, found[first], own.values[first], scale) > bound.value + 1e-9
        loss = losses(metric, found, own.values, scale)[:POPULATION_HORIZON].mean()
        return float(np.mean((own.values < lower) | (own.values > upper))), failed, loss, bound

    raters = stream(0, "raters").permutation(np.flatnonzero(new.has_entries))[:_MOST_RATERS]
    if not (served := list(parallel(serve, raters.tolist(), "Checking", threaded=False))):
        return
    missed, failed, loss = np.array([each[:3] for each in served], float).T
    anyone = next(guarantees.predictors.each(model.users.batch(np.array([-1]))))
    overall = guarantees.calibrated.of_everyone(anyone, metric, levels.delta)
    peers = max(min(calibration.users, _BAND_USERS), 1)

    def rate(name: str, metric: str, values: Floats, allowed: float, about: str) -> Finding:
        held = "at least", 1 - allowed, 1 - float(values.mean()), len(values)
        return Finding(name, metric, *held, about, overall.status, against(values, allowed, peers))

    yield rate(
        track.INTERVALS,
        "coverage",
        missed,
        1 - levels.coverage,
        "the share of a user's new ratings that lay in their interval, averaged over users",
    )
    if len(failed := failed[~np.isnan(failed)]):
        yield rate(
            track.USER_BOUND,
            "share_held",
            failed,
            levels.delta,
            f"the share of users whose {metric} stayed within their own bound",
        )
    ceiling = loss_range(metric, scale) or 1.0
    yield Finding(
        track.POPULATION,
        metric,
        "at most",
        overall.value,
        to_metric(metric, loss.mean()),
        len(loss),
        f"the error on each user's first {POPULATION_HORIZON} new ratings, averaged over users",
        overall.status,
        against(np.minimum(loss / ceiling, 1), overall.value ** (1 + (metric == "rmse")) / ceiling),
    )


def _of_lists(engine: Engine, new: Ratings, query: Query, with_visits: bool) -> Iterator[Finding]:
    """Each known user's first order is one trial, and so is each visit that goes on."""
    model = engine.model
    if new.times is not None and model.graph.now is not None:
        new = new.between(model.graph.now, UNDATED)
    if not len(new):
        return
    split = continued(model.ratings, new)
    if engine.ranker.pipeline.task == NEXT:
        fold = queries.next_items(split, _MOST_LISTS, 0)
        yield from _floors(check_lists(engine, fold, query), "next click", is_promised=False)
        return
    horizon = engine.horizon
    if new.times is None or math.isnan(horizon):
        checked = check_lists(engine, queries.known_users(split, _MOST_LISTS, 0), query)
        yield from _floors(checked, "new rows", is_promised=False)
        return
    start = int(np.min(np.asarray(new.rows().time)))
    end = start + int(horizon) * DAY
    known = queries.known_users(replace(split, test=split.test.between(start, end)), _MOST_LISTS, 0)
    checked = check_lists(engine, known, query)
    yield from _floors(checked, "next order")
    if with_visits:
        first = queries.first_orders(split.train, split.test, end, horizon)
        of_first = _floors(check_lists(engine, first, query), "second order")
        yield from (each._replace(group="first orders") for each in islice(of_first, 1))
        yield from _of_visits(engine, split, query)
    if checked is None:
        return
    days = int(min((int(new.times.max()) - start) // DAY + 1, horizon))
    chances = checked.outcomes.chances[checked.outcomes.items >= 0]
    if not np.isnan(chances).any():
        period = f"within {counted(days, 'day')}"
        yield Finding(
            promise=track.CHANCES,
            metric="hits",
            side="about",
            promised=float(np.sum(1 - (1 - chances) ** (days / horizon))),
            observed=float(checked.outcomes.hits.sum()),
            users=checked.fold.size,
            about=f"the listed items that were taken {period}, beside the sum of their chances",
            status="estimate",
        )


def _of_visits(engine: Engine, split: Split, query: Query) -> Iterator[Finding]:
    task = engine.ranker.pipeline.visit_task
    if task is None or split.test.events is None:
        return
    group = "carts" if task == CART else "next clicks"
    (fold,) = ByLastOrder(task).visits(split, 0)
    found = _floors(check_lists(engine, fold, query), "visit")
    yield from (each._replace(group=group) for each in islice(found, 1))


def _floors(
    checked: CheckedLists | None, visit: str, is_promised: bool = True
) -> Iterator[Finding]:
    """Everyone's, and then each segment's."""
    if checked is None:
        return
    groups = {track.EVERYONE: checked.is_trial}
    segments = checked.segments()
    if len(segments) > 1:
        groups |= {name: among & checked.is_trial for name, among in segments.items()}
    for group, among in groups.items():
        if not among.any():
            continue
        floor = float(checked.floors.values[among].mean())
        is_hit = checked.is_hit[among]
        yield Finding(
            promise=track.FLOOR,
            metric=METRIC,
            side="at least",
            promised=floor,
            observed=float(is_hit.mean()),
            users=len(is_hit),
            about=f"of the users who came, the share whose {visit} held a listed item",
            status=checked.floors.bound.status if is_promised else "heuristic",
            evidence=against(1.0 - is_hit, 1 - floor),
            group=group,
        )
