"""The `Bound` record: one row of `certify`."""

from typing import NamedTuple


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
