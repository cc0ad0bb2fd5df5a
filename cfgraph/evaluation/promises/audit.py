"""`audit`: whether each bound held on hidden ratings, and how tight it was."""

from collections.abc import Iterable

import pandas as pd

from cfgraph.base.errors import CfgraphError
from cfgraph.data.query.request import Request
from cfgraph.evaluation.promises.audit_lists import audit_lists
from cfgraph.evaluation.promises.audit_ratings import RatingsAudit
from cfgraph.evaluation.promises.tally import Tally
from cfgraph.evaluation.setup import Trial
from cfgraph.ranking.ratings.guarantees import ExplicitGuarantees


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
