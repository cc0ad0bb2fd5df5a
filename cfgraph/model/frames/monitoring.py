"""`monitor`: a model's promises beside what happened in rows that it has not seen."""

from dataclasses import replace

import pandas as pd

from cfgraph.base.errors import CfgraphError
from cfgraph.base.notices import notice
from cfgraph.base.spelling import option
from cfgraph.data.formats.options import ReadOptions
from cfgraph.data.query.request import Request
from cfgraph.data.ratings import Ratings
from cfgraph.data.reading.inputs import RatingsSource
from cfgraph.model.engine import Engine
from cfgraph.model.frames.query import resolve
from cfgraph.model.model import Model
from cfgraph.model.promises.observations import ESTIMATE, Depth
from cfgraph.model.promises.verdicts import Finding, check_new_rows
from cfgraph.model.update.adding import with_more

EVERYONE = "all"
_SHARES = {"rating": "coverage", "user": "share_held"}  # by the scope of what is to hold
COLUMNS = (
    "promise",
    "metric",
    "side",
    "promised",
    "observed",
    "users",
    "status",
    "verdict",
    "about",
    "group",
)


def _read_new_rows(model: Model, source: RatingsSource, reading: ReadOptions) -> Ratings | None:
    if model.is_exported:
        raise CfgraphError("This model was exported without users. Test the original instead.")
    return with_more(model, source, reading).fresh


def read_unseen_rows(model: Model, source: RatingsSource, reading: ReadOptions) -> Ratings:
    fresh = _read_new_rows(model, source, reading)
    if fresh is None:
        raise CfgraphError(
            "There is no user's row here that the model has not seen. Test it on new rows before "
            "they are applied."
        )
    return fresh


def monitor_model(
    engine: Engine, source: RatingsSource, reading: ReadOptions, request: Request
) -> pd.DataFrame:
    model = engine.model
    if model.learned.calibration is None:
        raise CfgraphError(
            f"This model promises nothing. Fit it without {option('calibrate', False)}."
        )
    fresh = _read_new_rows(model, source, reading)
    if fresh is None:
        notice("There are no new rows of users, so there is nothing to check.")
        return pd.DataFrame(columns=list(COLUMNS))
    query = resolve(engine, replace(request, users=[]))
    findings = check_new_rows(engine, fresh, query, Depth.MONITOR)
    if not findings:
        raise CfgraphError(
            "No promise is about these rows: they are older than the model, or repeat its ratings. "
            "Give it later ones."
        )
    return pd.DataFrame(map(_make_row, findings), columns=list(COLUMNS))


def _make_row(finding: Finding) -> dict[str, object]:
    check = finding.check
    return {
        "promise": check.promise,
        "metric": _SHARES.get(check.scope, check.metric),
        "side": finding.side,
        "promised": finding.promised,
        "observed": finding.observed,
        "users": finding.figures.users,
        "status": check.status if check.gates or check.status == ESTIMATE else "heuristic",
        "verdict": finding.verdict,
        "about": check.about,
        "group": EVERYONE if check.is_main else check.group,
    }
