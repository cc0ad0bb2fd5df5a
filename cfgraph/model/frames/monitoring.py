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
from cfgraph.model.update.adding import with_more
from cfgraph.model.update.checking import check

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


def _new_rows(model: Model, source: RatingsSource, reading: ReadOptions) -> Ratings | None:
    if model.is_exported:
        raise CfgraphError("This model was exported without users. Test the original instead.")
    return with_more(model, source, reading).fresh


def unseen_rows(model: Model, source: RatingsSource, reading: ReadOptions) -> Ratings:
    if (fresh := _new_rows(model, source, reading)) is None:
        raise CfgraphError(
            "There is no user's row here that the model has not seen. Test it on new rows before "
            "they are applied."
        )
    return fresh


def monitored(
    engine: Engine, source: RatingsSource, reading: ReadOptions, request: Request
) -> pd.DataFrame:
    model = engine.model
    if model.learned.calibration is None:
        raise CfgraphError(
            f"This model promises nothing. Fit it without {option('calibrate', False)}."
        )
    if (fresh := _new_rows(model, source, reading)) is None:
        notice("There are no new rows of users, so there is nothing to check.")
        return pd.DataFrame(columns=list(COLUMNS))
    if not (findings := check(engine, fresh, resolve(engine, replace(request, users=[])))):
        raise CfgraphError(
            "No promise is about these rows: they are older than the model, or repeat its ratings. "
            "Give it later ones."
        )
    rows = [each._asdict() | {"verdict": model.track.verdict(each)} for each in findings]
    return pd.DataFrame(rows, columns=list(COLUMNS))
