"""`audit`: whether each bound held on hidden ratings, and how tight it was."""

from collections.abc import Iterable
from dataclasses import replace

import numpy as np
import pandas as pd

from cfgraph.base.arrays import stream
from cfgraph.base.errors import CfgraphError
from cfgraph.data.cases import unseen_pairs
from cfgraph.data.query.request import Request
from cfgraph.data.ratings import Ratings
from cfgraph.data.times import DAY
from cfgraph.evaluation.promises.audit_lists import audit_lists
from cfgraph.evaluation.promises.audit_ratings import RatingsAudit
from cfgraph.evaluation.promises.tally import Tally
from cfgraph.evaluation.setup import Hiding, Trial, default_split, make_split
from cfgraph.ranking.backtest.splits import Split, time_split
from cfgraph.ranking.backtest.splitter import Splitter
from cfgraph.ranking.ratings.guarantees import ExplicitGuarantees
from cfgraph.ranking.reranker.first_stage import HIDDEN_SHARE

_NEW_USERS = 0.2
_HORIZONS_HIDDEN = 1.3  # so that some first orders have a whole horizon after them


def default_splits(ratings: Ratings) -> list[str]:
    """The splits that the promises are about: forward in time, wherever the dates allow it."""
    if not ratings.is_explicit:
        splitter = Splitter.of(ratings, None)
        if splitter.has_dates:
            return [default_split(ratings, HIDDEN_SHARE)]
        return ["last" if splitter.by_order or ratings.is_ordered else "random"]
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
        days = Splitter.of(ratings, horizon).days
        if not np.isnan(days):
            hidden_days = round(_HORIZONS_HIDDEN * days)
            hiding = hiding._replace(cutoff=int(ratings.times.max()) + 1 - hidden_days * DAY)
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
            filtered = trial.query(engine, request)
            if isinstance(engine.guarantees, ExplicitGuarantees):
                RatingsAudit(trial, engine, engine.guarantees, tally, filtered).run()
            else:
                audit_lists(trial, engine, tally, filtered)
    if (frame := tally.frame()).empty:
        raise CfgraphError(
            "No user has hidden rows to check a bound on. The audit needs more data."
        )
    return frame


def failed(audited: pd.DataFrame) -> pd.DataFrame:
    return audited[audited["verdict"] == "violated"]
