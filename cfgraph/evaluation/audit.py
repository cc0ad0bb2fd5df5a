"""`audit`: whether each bound held on hidden ratings, and how tight it was."""

from collections.abc import Iterable
from dataclasses import replace

import numpy as np
import pandas as pd

from cfgraph.answers.lists import top_items
from cfgraph.base.arrays import stream
from cfgraph.base.errors import CfgraphError, require_count, require_share
from cfgraph.evaluation.audit_ratings import RatingsAudit, length_group
from cfgraph.evaluation.setup import Trial, make_split
from cfgraph.evaluation.tally import Check, Tally
from cfgraph.guarantees.certify_lists import ListCertifier
from cfgraph.guarantees.hit_record import BASKETS, HIT_METRICS
from cfgraph.ratings.data import Ratings
from cfgraph.ratings.splits import Split
from cfgraph.serving.cases import basket_cases, has_entries, returning_cases, unseen_pairs
from cfgraph.training.model import Model
from cfgraph.training.ranked import HIDDEN_SHARE, LATEST_SHARE, validates_by_time

_NEW_USERS = 0.2


def audit_split(ratings: Ratings, kind: str | None, seed: int, **given: object) -> Split:
    """By default, the split that the promises are about.

    For ratings, some users are hidden whole as well, so that short histories can be checked.
    """
    if kind is None and all(value is None for value in given.values()):
        kind = "time" if not ratings.is_rated and validates_by_time(ratings) else "random"
    share = LATEST_SHARE if kind == "time" and not ratings.is_rated else HIDDEN_SHARE
    split = make_split(ratings, kind, share=share, seed=seed, **given)  # type: ignore[arg-type]
    if split.kind != "random" or not ratings.is_rated:
        return split
    new = stream(seed, "audit").random(len(ratings.users)) < _NEW_USERS
    if not (has_entries(split.train) & ~new).any():
        return split
    hidden = np.repeat(new, np.diff(ratings.matrix.indptr)) | unseen_pairs(split.train, ratings)
    description = f"{split.description}, and {_NEW_USERS:.0%} of the users hidden whole"
    return replace(
        split,
        train=ratings.with_pairs(~hidden),
        test=ratings.with_pairs(hidden),
        description=description,
    )


def audit(
    trials: Iterable[Trial], n: int, delta: float, coverage: float, max_risk: float
) -> pd.DataFrame:
    """One row per learner, split, bound and group. Several trials of one kind are pooled."""
    require_count("-n", n)
    require_share("--max-risk", max_risk)
    tally = Tally()
    for trial in trials:
        for model in trial.models():
            if model.ratings.is_rated:
                RatingsAudit(trial, model, tally, n, delta, coverage, max_risk).run()
            else:
                _audit_lists(trial, model, tally, n, delta)
    if (frame := tally.frame()).empty:
        raise CfgraphError(
            "No user has hidden rows to check a bound on. The audit needs more data."
        )
    return frame


def failed(audited: pd.DataFrame) -> pd.DataFrame:
    return audited[audited["verdict"] == "violated"]


def _audit_lists(trial: Trial, model: Model, tally: Tally, n: int, delta: float) -> None:
    split, certifier = trial.split, ListCertifier(model.hits, n, delta)
    baskets = basket_cases(split, BASKETS, 0.0, 0, model.plan.blueprint.seed + 1)
    for m, cases in (
        {0: returning_cases(split, 0.0)} | (baskets if split.kind != "random" else {})
    ).items():
        found = cases.hits(top_items(model, trial.request(cases, m > 0), min(n, model.graph.size)))
        lengths = np.array([length_group(each) for each in np.diff(cases.given.indptr)])
        groups = {f"new, m = {m}" if m else "known users": np.ones(len(lengths), bool)}
        groups |= {} if m else {str(name): lengths == name for name in np.unique(lengths)}
        for bound in certifier.bounds(max(m, 1), 0, is_new=m > 0):
            realised = HIT_METRICS[bound.metric](found, cases.relevant)
            for at, (group, among) in enumerate(groups.items()):
                check = Check.of(model, split, bound, group, gates=not at)
                tally.add(
                    check, cases.users[among], False, bound.value, realised[among], bound.vacuous
                )
