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


class Value(NamedTuple):
    """What a formula gives, in the metric's units."""

    metric: str
    value: float
    complexity: float = 0.0

    def as_bound(self, name: str, scope: str, status: str, delta: float, worst: float) -> Bound:
        """`worst` is what the scale alone allows. The sizes and premises are left to the caller."""
        return Bound(
            bound=name,
            scope=scope,
            side="upper",
            **self._asdict(),
            delta=delta,
            status=status,
            vacuous=bool(self.value >= worst),
            m=0,
            u=0,
            assumes="",
        )
