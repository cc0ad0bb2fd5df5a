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
from cfgraph.guarantees.certify import hit_bounds
from cfgraph.guarantees.hit_record import HIT_METRICS
from cfgraph.ratings.data import Ratings
from cfgraph.ratings.splits import Split
from cfgraph.serving.cases import has_entries, returning_cases, unseen_pairs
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
    cases = returning_cases(trial.split, 0.0)
    found = cases.hits(top_items(model, trial.request(cases, False), min(n, model.graph.size)))
    groups = np.array(list(map(length_group, np.diff(cases.given.indptr))))
    for bound in hit_bounds(model.hits, n, delta):
        check = Check(
            model.fitted.learner.name, trial.split.kind, bound.bound, bound.scope, bound.metric,
            bound.side, f"top {n}", bound.status, delta, True,
        )  # fmt: skip
        realised = HIT_METRICS[bound.metric](found, cases.relevant)
        tally.add(check, cases.users, False, bound.value, realised, bound.vacuous)
        for group in np.unique(groups):
            among, part = groups == group, check._replace(group=str(group), gates=False)
            tally.add(part, cases.users[among], False, bound.value, realised[among], bound.vacuous)
