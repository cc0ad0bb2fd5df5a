"""`Bound`, one row of `certify`."""

import math
from typing import NamedTuple

REFITTED = {
    "refit": "the model was refitted after calibration",
    "stale": "the model was updated after calibration",
}
TOO_FEW = "too little data to calibrate, so this is the trivial bound"


class Bound(NamedTuple):
    bound: str
    scope: str
    metric: str
    side: str
    value: float
    complexity: float  # 0 for a bound that uses none
    delta: float
    status: str
    vacuous: bool
    m: int
    u: int
    assumes: str
    horizon: float = math.nan  # the number of next ratings, or of days, that it is about
    sentence: str = ""  # all of it in plain words; not a column


COLUMNS = Bound._fields[:-1]
