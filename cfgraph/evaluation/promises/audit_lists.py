"""The audit of a model of interactions: each task's floors, by segment."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from cfgraph.data.query.query import Query
from cfgraph.data.times import DAY
from cfgraph.evaluation.promises.tally import Check, Observed, Tally
from cfgraph.evaluation.setup import Trial
from cfgraph.model.engine import Engine
from cfgraph.model.update.list_checks import check_lists
from cfgraph.ranking.backtest import queries
from cfgraph.ranking.backtest.fold import Fold
from cfgraph.ranking.backtest.splits import Split
from cfgraph.ranking.tasks import CART, NEXT
from cfgraph.shop.floors.wording import LEAST_FLOOR

KNOWN = "known users"
_MOST_LISTS = 20_000
_MOST_VISITS = 3000
_MOST_NEW_USERS = 600


def audit_lists(trial: Trial, engine: Engine, tally: Tally, query: Query) -> None:
    """A trial is a list whose user made a next visit."""
    query = query.asking(n=min(query.request.n, engine.model.graph.size), max_risk=None)
    for name, fold, gates in _folds(trial.split, engine, trial.seed + 1):
        checked = check_lists(engine, fold, query)
        if checked is None:
            continue
        groups = {name: checked.is_trial}
        segments = checked.segments()
        if len(segments) > 1 and name != "first orders":
            prefix = "" if name == KNOWN else f"{name}: "
            groups |= {prefix + own: among & checked.is_trial for own, among in segments.items()}
        floors = checked.floors.values
        for group, among in groups.items():
            seen = Observed(
                user=checked.fold.owner[among],
                violated=checked.is_hit[among] < floors[among],
                value=floors[among],
                realised=checked.is_hit[among].astype(float),
                vacuous=floors[among] < LEAST_FLOOR,
            )
            tally.add(Check.of(engine.model, trial.split, checked.floors.bound, group, gates), seen)


def _folds(split: Split, engine: Engine, seed: int) -> Iterator[tuple[str, Fold, bool]]:
    """Each with its name, and whether its rows are of the kind that the floors are about."""
    pipeline = engine.ranker.pipeline
    if pipeline.task == NEXT:
        yield "next items", queries.next_items(split, _MOST_LISTS, seed), split.kind != "random"
        return
    days = engine.horizon
    horizon, is_whole = split, True
    if not np.isnan(days):
        horizon, is_whole = within_horizon(split, days)
    yield KNOWN, queries.known_users(horizon, _MOST_LISTS, seed), is_whole
    is_forward = split.kind in ("time", "file") and split.test.times is not None
    if is_forward and not np.isnan(days):
        until = int(np.min(np.asarray(split.test.rows().time)) + days * DAY)
        yield "first orders", queries.first_orders(split.train, split.test, until, days), True
    elif split.kind in ("users", "file") and np.isnan(days):
        for fold in queries.new_users(split, _MOST_NEW_USERS, seed):
            yield f"new, m = {fold.users.histories.lengths.max()}", fold, True
    if pipeline.visit_task is not None and split.test.events is not None:
        gates = is_forward or split.test.times is None
        if pipeline.visit_task == CART:
            yield "carts", queries.carts(horizon, _MOST_VISITS, seed), gates
        else:
            yield "next clicks", queries.next_items(horizon, _MOST_VISITS, seed), gates


def within_horizon(split: Split, days: float) -> tuple[Split, bool]:
    """The test rows of one horizon, and whether they fill it."""
    rows = split.test.rows()
    if split.kind not in ("time", "file") or rows.time is None or split.train.times is None:
        return split, False
    elapsed = (rows.time - split.train.times.max()) / DAY
    test = split.test.with_rows(rows.take(elapsed - max(elapsed.min(), 0) <= days))
    return replace(split, test=test), bool(elapsed.max() >= 0.95 * days)
