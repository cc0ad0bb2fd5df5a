"""`Bound`, one row of `certify`, and the levels that bounds and intervals are asked at."""

import math
from dataclasses import dataclass
from typing import NamedTuple

from cfgraph.base.errors import require_share

REFITTED = {
    "refit": "the model was refitted after calibration",
    "stale": "the model was updated after calibration",
}
LEGACY = (
    "an earlier cfgraph calibrated this model in a way that proved too hopeful (update it or fit "
    "again)"
)
TOO_FEW = "too little data to calibrate, so this is the trivial bound"


@dataclass(frozen=True)
class Levels:
    delta: float = 0.05  # the chance that a bound fails
    coverage: float = 0.9  # the share of ratings that intervals hold

    def __post_init__(self) -> None:
        require_share("delta", self.delta)
        require_share("coverage", self.coverage)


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
