"""Checking a model's promises on rows that it has not seen."""

import math
from collections.abc import Iterator

import numpy as np

from cfgraph.base.arrays import Floats, stream
from cfgraph.base.errors import counted
from cfgraph.base.threads import parallel
from cfgraph.data.cases import holds
from cfgraph.data.histories import Histories, merged
from cfgraph.data.ratings import Ratings
from cfgraph.data.times import DAY
from cfgraph.engine import Engine
from cfgraph.ranking.query import Query
from cfgraph.request import Levels, Request
from cfgraph.uncertainty import track
from cfgraph.uncertainty.bound import Bound
from cfgraph.uncertainty.calibration import POPULATION_HORIZON
from cfgraph.uncertainty.explicit import ExplicitGuarantees
from cfgraph.uncertainty.formulas.losses import loss_range, losses, measure, to_metric
from cfgraph.uncertainty.holdout import in_order
from cfgraph.uncertainty.implicit import ImplicitGuarantees
from cfgraph.uncertainty.track import Finding, against

_MOST_RATERS, _MOST_LISTS = 3000, 20_000
_MOST_RATINGS = 50  # of one user, as in calibration
_BAND_USERS = 300  # about the most that one band is calibrated on


def check(engine: Engine, new: Ratings, levels: Levels, n: int = 10) -> list[Finding]:
    promise = Query(engine.model.users.batch(np.zeros(0, int)), Request(n=n, levels=levels))
    if isinstance(engine.guarantees, ExplicitGuarantees):
        return list(_of_ratings(engine, engine.guarantees, new, promise))
    assert isinstance(engine.guarantees, ImplicitGuarantees)
    return list(_of_lists(engine, engine.guarantees, new, promise))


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


def _of_lists(
    engine: Engine, guarantees: ImplicitGuarantees, new: Ratings, promise: Query
) -> Iterator[Finding]:
    """Every known user is sent a list, and those who take nothing count as misses."""
    model, rows, n = engine.model, new.rows(), promise.request.n
    bound, now = guarantees.bounds(1, False, promise)[0], model.graph.now
    horizon, share, days, period = bound.horizon, 1.0, 0, "in the new rows"
    is_dated = rows.time is not None and now is not None and not math.isnan(horizon)
    if rows.time is not None and now is not None:
        rows = rows.take(rows.time >= now)
    known = np.flatnonzero(model.users.histories.lengths)
    if not len(rows.user) or not len(known):
        return
    if is_dated and rows.time is not None:
        elapsed = (rows.time - rows.time.min()) // DAY
        rows, days = rows.take(elapsed < horizon), int(min(elapsed.max() + 1, horizon))
        share, period = days / horizon, f"within {counted(days, 'day')}"
    user = model.users.ids.find(new.users.texts)[rows.user]
    item = model.catalogue.ids.find(new.items.texts)[rows.item]
    counts = (user >= 0) & (item >= 0) & (rows.value >= engine.ranker.taken_from)
    taken: Histories = merged(
        rows._replace(user=user, item=item, time=None).take(counts), len(model.users), 0
    )
    known = np.sort(stream(0, "lists").permutation(known)[:_MOST_LISTS])
    hits, expected = np.zeros(len(known)), 0.0
    for span, lists in engine.recommend(promise.about(model.users.batch(known))):
        whose = np.arange(span.start, span.stop).repeat(lists.lengths)
        hits += np.bincount(whose, holds(taken, known[whose], lists.items), len(known))
        expected += float(np.sum(1 - (1 - lists.chances) ** share))
    about = f"the share of all top-{n} lists with an item that the user took {period}"
    floor = bound.value
    if share < 1:  # a hit within the horizon falls in one of its parts
        floor *= share * track.quiet_allowance(days)
        about += f"; the floor of {bound.value:.1%} for {horizon:g} days is scaled down to that"
    status = bound.status if is_dated else "heuristic"
    found = floor, float(np.mean(hits > 0)), len(known), about, status
    evidence = against(1.0 * (hits == 0), 1 - floor)
    finding = Finding(track.FLOOR, "hit_rate", "at least", *found, evidence)
    yield finding._replace(days=days) if share < 1 else finding
    if is_dated and not math.isnan(expected):
        about = f"the listed items that were taken {period}, beside the sum of their chances"
        yield Finding(
            track.CHANCES,
            "hits",
            "about",
            expected,
            float(hits.sum()),
            len(known),
            about,
            "estimate",
        )
