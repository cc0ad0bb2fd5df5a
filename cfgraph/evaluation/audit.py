"""`audit`: whether each bound held on hidden ratings, and how tight it was."""

from collections.abc import Iterable
from dataclasses import replace

import numpy as np
import pandas as pd

from cfgraph.base.arrays import row_of_entries, stream
from cfgraph.base.errors import CfgraphError
from cfgraph.data.cases import Cases, holds, unseen_pairs
from cfgraph.data.ratings import Ratings
from cfgraph.data.splits import Split, time_split
from cfgraph.data.times import DAY
from cfgraph.engine import Engine
from cfgraph.evaluation.audit_ratings import RatingsAudit, length_group
from cfgraph.evaluation.setup import Hiding, Trial, make_split
from cfgraph.evaluation.tally import Check, Observed, Tally
from cfgraph.ranking.query import Query
from cfgraph.request import Request
from cfgraph.results.query import resolve
from cfgraph.training.validation import HIDDEN_SHARE
from cfgraph.training.windows import Rehearsal, window_of
from cfgraph.uncertainty.explicit import ExplicitGuarantees
from cfgraph.uncertainty.hit_record import outcomes
from cfgraph.uncertainty.implicit import ImplicitGuarantees

_NEW_USERS = 0.2
_MOST_LISTS = 20_000


def default_splits(ratings: Ratings) -> list[str]:
    """The splits that the promises are about: forward in time, wherever the dates allow it."""
    if not ratings.is_explicit:
        rehearsal = Rehearsal.of(ratings, None)
        return ["time" if rehearsal.is_dated else "last" if rehearsal.by_order else "random"]
    if ratings.times is None:
        return ["random"]
    period = time_split(ratings, HIDDEN_SHARE)
    return ["time", "last"] if len(period.train) and len(period.test) else ["last"]


def audit_split(ratings: Ratings, hiding: Hiding, seed: int, horizon: int | None = None) -> Split:
    """For ratings, some users are hidden whole as well, so that short histories can be checked."""
    if (
        hiding.kind == "time"
        and hiding.cutoff is None
        and ratings.times is not None
        and not ratings.is_explicit
    ):
        days = Rehearsal.of(ratings, horizon).days
        hiding = (
            hiding
            if np.isnan(days)
            else hiding._replace(cutoff=int(ratings.times.max()) + 1 - int(days) * DAY)
        )
    split = make_split(ratings, hiding._replace(share=HIDDEN_SHARE), seed)
    if split.kind not in ("random", "last") or not ratings.is_explicit:
        return split
    new = stream(seed, "audit").random(len(ratings.users)) < _NEW_USERS
    if not (split.train.has_entries & ~new).any():
        return split
    hidden = np.repeat(new, np.diff(ratings.matrix.indptr)) | unseen_pairs(split.train, ratings)
    description = f"{split.description}, and {_NEW_USERS:.0%} of the users hidden whole"
    return replace(
        split,
        train=ratings.with_pairs(~hidden),
        test=ratings.with_pairs(hidden),
        description=description,
    )


def check_promises(trials: Iterable[Trial], request: Request) -> pd.DataFrame:
    """One row per learner, split, bound and group. Several trials of one kind are pooled."""
    tally = Tally()
    for trial in trials:
        for engine in trial.engines():
            filtered = _query(trial, engine, request)
            if isinstance(engine.guarantees, ExplicitGuarantees):
                RatingsAudit(trial, engine, engine.guarantees, tally, filtered).run()
            else:
                _audit_lists(trial, engine, tally, filtered)
    if (frame := tally.frame()).empty:
        raise CfgraphError(
            "No user has hidden rows to check a bound on. The audit needs more data."
        )
    return frame


def _query(trial: Trial, engine: Engine, request: Request) -> Query:
    query = resolve(engine, replace(request, users=[]))
    given = query.filter
    if isinstance(given.allow, dict) or isinstance(given.deny, dict):
        raise CfgraphError("An audit takes one list of items for all users. Drop the user column.")
    unknown = trial.unknown_items
    deny = unknown if given.deny is None else np.union1d(given.deny, unknown)
    return replace(query, filter=replace(given, deny=deny, returned=None))


def failed(audited: pd.DataFrame) -> pd.DataFrame:
    return audited[audited["verdict"] == "violated"]


def _audit_lists(trial: Trial, engine: Engine, tally: Tally, promise: Query) -> None:
    """Every list counts, also those of users who take nothing more."""
    split, guarantees, gates = trial.split, engine.guarantees, True
    assert isinstance(guarantees, ImplicitGuarantees)
    if (record := guarantees.record) is not None and record.is_dated:
        split, gates = within_horizon(split, record.days)
    window = window_of(
        split, None if split.kind in ("random", "last") else split, _MOST_LISTS, trial.seed + 1
    )
    promise = promise.asking(n=min(promise.request.n, engine.model.graph.size), max_risk=None)
    for m in np.unique(window.basket).tolist():
        places = np.flatnonzero(window.basket == m)
        users, wanted, owners = (
            window.users.take(places),
            window.wanted.take(places),
            window.owner[places],
        )
        lists = engine.top_items(promise.about(users))
        takers = row_of_entries(wanted.indptr)
        new = np.bincount(
            takers,
            ~holds(users.histories.at_least(engine.ranker.taken_from), takers, wanted.items),
            users.size,
        )
        found = outcomes(Cases(owners, users.histories, wanted).hits(lists), new, lists[:, 0] >= 0)
        lengths = np.array([length_group(each) for each in users.histories.lengths])
        groups = {f"new, m = {m}" if m else "known users": np.ones(len(lengths), bool)}
        groups |= {} if m else {str(name): lengths == name for name in np.unique(lengths)}
        for bound in guarantees.bounds(max(m, 1), m > 0, promise):
            counted, realised = found[bound.metric]
            for at, (group, among) in enumerate(groups.items()):
                check = Check.of(engine.model, split, bound, group, gates=gates and not at)
                tally.add(
                    check,
                    Observed.against(bound, owners[counted & among], realised[among[counted]]),
                )


def within_horizon(split: Split, days: float) -> tuple[Split, bool]:
    """The test rows of one horizon, and whether they fill it."""
    rows, now = split.test.rows(), split.train.times
    if split.kind not in ("time", "file") or rows.time is None or now is None:
        return split, False
    elapsed = (rows.time - now.max()) / DAY
    test = split.test.with_rows(rows.take(elapsed - max(elapsed.min(), 0) <= days))
    return replace(split, test=test), bool(elapsed.max() >= 0.95 * days)
