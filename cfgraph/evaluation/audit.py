"""`audit`: whether each promise held on hidden rows, and how tight it was."""

from collections.abc import Iterable, Iterator

import pandas as pd

from cfgraph.base.errors import CfgraphError
from cfgraph.data.query.request import Request
from cfgraph.evaluation.setup import Trial
from cfgraph.model.promises.checking import observe
from cfgraph.model.promises.observations import ESTIMATE, Depth, ModelReplay, Observation
from cfgraph.model.promises.verdicts import VIOLATED, judge

_DESCRIBED = ("learner", "split", "bound", "scope", "metric", "side", "group", "status", "allowed")


def observe_trial(trial: Trial, request: Request, depth: Depth) -> Iterator[Observation]:
    seed = trial.seed + 1  # not the order that calibration used
    for engine in trial.engines():
        yield from observe(
            ModelReplay(engine, trial.split, trial.query(engine, request), depth, seed)
        )


def tabulate(observations: Iterable[Observation]) -> pd.DataFrame:
    """One row per learner, split, bound and group. Several trials of one kind are pooled."""
    rows = [
        {name: getattr(finding.check, name) for name in (*_DESCRIBED, "gates")}
        | finding.figures._asdict()
        | {"verdict": finding.verdict}
        for finding in judge(observations)
        if finding.check.status != ESTIMATE
    ]
    if not rows:
        raise CfgraphError(
            "No user has hidden rows to check a bound on. The audit needs more data."
        )
    return pd.DataFrame(rows)


def count_violated(audited: pd.DataFrame) -> int:
    return int((audited["verdict"] == VIOLATED).sum())
