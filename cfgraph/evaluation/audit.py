"""`audit`: whether each bound held on hidden ratings, and how tight it was."""

from collections.abc import Iterable
from dataclasses import replace

import numpy as np
import pandas as pd

from cfgraph.base.arrays import stream
from cfgraph.base.errors import CfgraphError
from cfgraph.data.cases import basket_cases, returning_cases, unseen_pairs
from cfgraph.data.ratings import Ratings
from cfgraph.data.splits import Split, time_split
from cfgraph.engine import Engine
from cfgraph.evaluation.audit_ratings import RatingsAudit, length_group
from cfgraph.evaluation.setup import Hiding, Trial, make_split
from cfgraph.evaluation.tally import Check, Observed, Tally
from cfgraph.ranking.filters import ItemFilter
from cfgraph.ranking.ranker import RecommendOptions
from cfgraph.results.request import Asked, make_request
from cfgraph.training.validation import HIDDEN_SHARE, LATEST_SHARE, validates_by_time
from cfgraph.uncertainty.bound import Levels
from cfgraph.uncertainty.explicit import ExplicitGuarantees
from cfgraph.uncertainty.guarantees import Promise
from cfgraph.uncertainty.hit_record import BASKETS, HIT_METRICS
from cfgraph.uncertainty.implicit import ImplicitGuarantees

_NEW_USERS = 0.2
_PLAIN = Asked(users=[])


def default_splits(ratings: Ratings) -> list[str]:
    """The splits that the promises are about: forward in time, wherever the dates allow it."""
    if not ratings.is_explicit:
        return ["time" if validates_by_time(ratings) else "random"]
    if ratings.times is None:
        return ["random"]
    period = time_split(ratings, HIDDEN_SHARE)
    return ["time", "last"] if len(period.train) and len(period.test) else ["last"]


def audit_split(ratings: Ratings, hiding: Hiding, seed: int) -> Split:
    """For ratings, some users are hidden whole as well, so that short histories can be checked."""
    kind = hiding.kind
    share = LATEST_SHARE if kind == "time" and not ratings.is_explicit else HIDDEN_SHARE
    split = make_split(ratings, hiding._replace(share=share), seed)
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


def check_promises(
    trials: Iterable[Trial], promise: Promise, lists: Asked = _PLAIN
) -> pd.DataFrame:
    """One row per learner, split, bound and group. Several trials of one kind are pooled.

    `lists` holds the filters on the lists that `max_risk` is checked on.
    """
    tally = Tally()
    for trial in trials:
        for engine in trial.engines():
            if isinstance(engine.guarantees, ExplicitGuarantees):
                filtered = promise._replace(filter=_filter(trial, engine, lists))
                RatingsAudit(trial, engine, engine.guarantees, tally, filtered).run()
            else:
                _audit_lists(trial, engine, tally, promise)
    if (frame := tally.frame()).empty:
        raise CfgraphError(
            "No user has hidden rows to check a bound on. The audit needs more data."
        )
    return frame


def _filter(trial: Trial, engine: Engine, lists: Asked) -> ItemFilter:
    given = make_request(engine.model, lists, Levels()).query.filter
    if isinstance(given.allow, dict) or isinstance(given.deny, dict):
        raise CfgraphError("An audit takes one list of items for all users. Drop the user column.")
    unknown = trial.unknown_items
    return ItemFilter(
        given.allow, unknown if given.deny is None else np.union1d(given.deny, unknown)
    )


def failed(audited: pd.DataFrame) -> pd.DataFrame:
    return audited[audited["verdict"] == "violated"]


def _audit_lists(trial: Trial, engine: Engine, tally: Tally, promise: Promise) -> None:
    split, guarantees = trial.split, engine.guarantees
    assert isinstance(guarantees, ImplicitGuarantees)
    options = RecommendOptions(n=min(promise.options.n, engine.model.graph.size))
    baskets = (
        {}
        if split.kind in ("random", "last")
        else basket_cases(split, BASKETS, 0.0, 0, trial.seed + 1)
    )
    for m, cases in ({0: returning_cases(split, 0.0)} | baskets).items():
        found = cases.hits(engine.top_items(trial.query(cases, m > 0), options))
        lengths = np.array([length_group(each) for each in cases.given.lengths])
        groups = {f"new, m = {m}" if m else "known users": np.ones(len(lengths), bool)}
        groups |= {} if m else {str(name): lengths == name for name in np.unique(lengths)}
        for bound in guarantees.bounds(max(m, 1), m > 0, promise):
            realised = HIT_METRICS[bound.metric](found, cases.relevant)
            for at, (group, among) in enumerate(groups.items()):
                check = Check.of(engine.model, split, bound, group, gates=not at)
                tally.add(check, Observed.against(bound, cases.users[among], realised[among]))
