"""Counting an audit's observations, and judging them."""

from collections import defaultdict
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy.special import stdtrit

from cfgraph.base.arrays import Floats
from cfgraph.bounds.bound import Bound
from cfgraph.bounds.formulas.losses import to_metric
from cfgraph.evaluation.statistics import rate_limits
from cfgraph.model.model import Model
from cfgraph.ranking.backtest.metrics import clustered_mean
from cfgraph.ranking.backtest.splits import Split

# The chance that an audit of sound bounds fails, shared among the checks that can fail it.
FALSE_ALARM = 0.01
_RATE = ("violation_rate", "ci_low", "ci_high")
_SIZE = ("value", "realised", "realised_se", "tightness")
FIGURES = (*_RATE, *_SIZE, "vacuous", "trials", "users", "verdict")


class Check(NamedTuple):
    learner: str
    split: str
    bound: str  # or "interval"
    scope: str
    metric: str
    side: str
    group: str
    status: str
    allowed: float  # the violation rate that was promised
    gates: bool  # whether anything was promised for this very group

    @classmethod
    def of(cls, model: Model, split: Split, bound: Bound, group: str, gates: bool) -> "Check":
        gates = gates and bound.status != "heuristic"
        return cls(
            model.learner.name,
            split.kind,
            *bound[:4],
            group,
            bound.status,
            bound.delta,
            gates,
        )


class Observed(NamedTuple):
    """One observation, or arrays of them. For a bound on a mean, each user's share of it."""

    user: Any
    violated: Any
    value: Any
    realised: Any
    vacuous: Any
    weight: Any = 1.0

    @classmethod
    def against(cls, bound: Bound, user: Any, realised: Any) -> "Observed":
        return cls(user, realised > bound.value + 1e-9, bound.value, realised, bound.vacuous)


class Tally:
    def __init__(self) -> None:
        self._observed: dict[Check, list[Any]] = defaultdict(list)
        self._calibration_users: dict[Check, int] = {}

    def add(self, check: Check, observed: Observed, calibration_users: int = 0) -> None:
        columns = np.broadcast_arrays(*map(np.atleast_1d, observed))
        if len(columns[0]):
            self._observed[check].append(columns)
            self._calibration_users[check] = calibration_users

    def frame(self) -> pd.DataFrame:
        tail = FALSE_ALARM / max(sum(check.gates for check in self._observed), 1)
        return pd.DataFrame(list(self._rows(tail)), columns=[*Check._fields, *FIGURES])

    def _rows(self, tail: float) -> Iterator[tuple[Any, ...]]:
        for check, parts in self._observed.items():
            seen = Observed(*map(np.concatenate, zip(*parts, strict=True)))
            users = len(np.unique(seen.user))
            if check.scope in ("population", "list"):
                figures, doubted, refuted = _of_mean(check, seen, parts, tail)
            else:
                figures, doubted, refuted = _of_rate(
                    check, seen, users, self._calibration_users[check], tail
                )
            verdict = "holds"
            if doubted:
                verdict = "strained" if not check.gates else "violated" if refuted else "suspect"
            value, realised = figures[3:5]
            trials = len(parts) if check.scope in ("population", "list") else len(seen.user)
            tightness = value / realised if realised else 0.0
            yield (*check, *figures, tightness, float(seen.vacuous.mean()), trials, users, verdict)


def _of_rate(
    check: Check, seen: Observed, users: int, calibration_users: int, tail: float
) -> tuple[tuple[float, ...], bool, bool]:
    rate, error = clustered_mean(seen.violated.astype(float), seen.user, seen.weight)
    size = float(users)
    if error > 1e-9:
        size = float(np.clip(rate * (1 - rate) / error**2, users, len(seen.user)))
    if calibration_users:
        # A calibrated rate is only promised on average over calibration sets.
        size /= 1 + users / calibration_users
    low, high = rate_limits(rate, size, 0.025)
    middle = np.mean if check.bound == "interval" else np.median
    realised_error = clustered_mean(seen.realised, seen.user)[1]
    figures = (
        rate,
        low,
        high,
        float(middle(seen.value)),
        float(middle(seen.realised)),
        realised_error,
    )
    return figures, low > check.allowed, rate_limits(rate, size, tail)[0] > check.allowed


def _of_mean(
    check: Check, seen: Observed, parts: list[Any], tail: float
) -> tuple[tuple[float, ...], bool, bool]:
    """Each split gives one number, and what was realised is itself an estimate."""
    sign = 1 if check.side == "upper" else -1

    def realised_of(losses: Floats) -> float:
        return to_metric(check.metric, losses.mean())

    beyond = [sign * (realised_of(part[3]) - part[2].mean()) > 0 for part in parts]
    value, realised = float(seen.value.mean()), realised_of(seen.realised)
    error = clustered_mean(seen.realised, seen.user)[1]
    error /= 2 * realised if check.metric == "rmse" and realised else 1
    if check.metric.endswith("hit_rate"):
        # Lists without any hit do not vary, but lists that just met their floor would.
        error = max(error, (max(value * (1 - value), 0) / len(seen.user)) ** 0.5)
    users = len(np.unique(seen.user))
    excess = sign * (realised - value)
    # With few users a standard error of zero proves nothing.
    floor = abs(value - realised) / users**0.5
    doubted, refuted = (
        users > 1 and excess > stdtrit(users - 1, 1 - level) * max(error, floor)
        for level in (0.025, tail)
    )
    rate = float(np.mean(beyond))
    return (
        (rate, *rate_limits(rate, len(beyond), 0.025), value, realised, error),
        bool(doubted),
        bool(refuted),
    )
