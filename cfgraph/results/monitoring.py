"""`monitor`: a model's promises beside what happened in rows that it has not seen."""

import pandas as pd

from cfgraph.base.errors import CfgraphError
from cfgraph.base.spelling import option
from cfgraph.data.ratings import Ratings
from cfgraph.engine import Engine
from cfgraph.io.inputs import RatingsSource
from cfgraph.io.options import ReadOptions
from cfgraph.model import Model
from cfgraph.request import Levels
from cfgraph.training.adding import with_more
from cfgraph.training.checking import check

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
)


def unseen_rows(model: Model, source: RatingsSource, reading: ReadOptions) -> Ratings:
    if model.is_exported:
        raise CfgraphError("This model was exported without users. Test the original instead.")
    if source is None or (fresh := with_more(model, source, reading).fresh) is None:
        raise CfgraphError(
            "There is no user's row here that the model has not seen. Test it on new rows before "
            "they are applied."
        )
    return fresh


def monitored(
    engine: Engine, source: RatingsSource, reading: ReadOptions, levels: Levels, n: int
) -> pd.DataFrame:
    model = engine.model
    if model.learned.calibration is None:
        raise CfgraphError(
            f"This model promises nothing. Fit it without {option('calibrate', False)}."
        )
    if not (findings := check(engine, unseen_rows(model, source, reading), levels, n)):
        raise CfgraphError(
            "No promise is about these rows: they are older than the model, or repeat its ratings. "
            "Give it later ones."
        )
    rows = [each._asdict() | {"verdict": model.track.verdict(each)} for each in findings]
    return pd.DataFrame(rows, columns=list(COLUMNS))
