"""The calibration of an exported model: quantiles at some levels, and nobody's errors."""

import math
from dataclasses import dataclass

import numpy as np

from cfgraph.base.arrays import Floats
from cfgraph.bounds.calibrated.calibration import Calibration, Quantile
from cfgraph.bounds.calibrated.hidden_errors import HiddenErrors
from cfgraph.bounds.formulas.losses import METRICS, loss_range, to_metric
from cfgraph.data.query.request import Levels
from cfgraph.graph.cooccurrence.backing import FEWEST_USERS

_USUAL_LEVELS = (0.5, 0.6, 0.7, 0.75, 0.8, 0.85, 0.9, 0.925, 0.95, 0.975, 0.98, 0.99, 0.995, 0.999)
_ROUNDING = 1e-12  # 1 - 0.1 is the level 0.9


@dataclass(frozen=True, kw_only=True, eq=False)
class CalibrationTable:
    """Each array has a row for each level, and a last one for whatever lies above them all."""

    levels: Floats  # rising: a coverage, or 1 - δ
    intervals: Floats  # × bands
    by_user: Floats  # × METRICS × bands × a `Quantile`'s six numbers
    population: Floats  # × METRICS
    users: int
    drawn: int
    longest: int

    def row_of(self, level: float) -> int:
        """A level that the table lacks gets the next higher one."""
        return int(self.levels.searchsorted(level - _ROUNDING))


@dataclass(frozen=True, kw_only=True, eq=False)
class TabulatedCalibration(Calibration):
    """The table has the corrections of the track record in it."""

    table: CalibrationTable

    @property
    def users(self) -> int:
        return self.table.users

    @property
    def drawn(self) -> int:
        return self.table.drawn

    @property
    def longest(self) -> int:
        return self.table.longest

    def interval_factor(self, m: int, coverage: float) -> float:
        return float(self.table.intervals[self.table.row_of(coverage), self.rules.band_of(m)])

    def user_factor(self, metric: str, m: int, delta: float) -> Quantile:
        place = self.table.row_of(1 - delta), METRICS.index(metric), self.rules.band_of(m)
        value, users, is_cut, horizon, shortest, longest = self.table.by_user[place].tolist()
        return Quantile(
            value, int(users), bool(is_cut), int(horizon), (int(shortest), int(longest))
        )

    def population_bound(self, metric: str, delta: float) -> float:
        return float(self.table.population[self.table.row_of(1 - delta), METRICS.index(metric)])


def tabulated(calibration: Calibration, own: Levels) -> TabulatedCalibration | None:
    """`own` are the model's default levels. None where too few users stand behind it."""
    if calibration.drawn < FEWEST_USERS:
        return None
    levels = np.unique([*_USUAL_LEVELS, own.coverage, 1 - own.delta])
    bands = calibration.rules.bands
    intervals = np.full((len(levels) + 1, len(bands)), math.inf)
    by_user = np.zeros((len(levels) + 1, len(METRICS), len(bands), 6))
    by_user[..., 0] = math.inf
    ceilings = [to_metric(metric, loss_range(metric, calibration.scale)) for metric in METRICS]
    population = np.tile(ceilings, (len(levels) + 1, 1))
    for row, level in enumerate(levels.tolist()):
        for band, m in enumerate(bands):
            if calibration.interval_users(m, level) >= FEWEST_USERS:
                intervals[row, band] = calibration.interval_factor(m, level)
        for column, metric in enumerate(METRICS):
            population[row, column] = calibration.population_bound(metric, 1 - level)
            for band, m in enumerate(bands):
                quantile = calibration.user_factor(metric, m, 1 - level)
                if quantile.users >= FEWEST_USERS:
                    by_user[row, column, band] = *quantile[:4], *_whole_bands(calibration, quantile)
    table = CalibrationTable(
        levels=levels,
        intervals=intervals,
        by_user=by_user,
        population=population,
        users=calibration.users,
        drawn=calibration.drawn,
        longest=calibration.longest,
    )
    return TabulatedCalibration(
        scale=calibration.scale,
        rules=calibration.rules,
        source=calibration.source,
        errors=HiddenErrors.collect([]),
        lists=None,
        table=table,
    )


def _whole_bands(calibration: Calibration, quantile: Quantile) -> tuple[int, int]:
    """The shortest and the longest history are each one user's."""
    starts = calibration.rules.bands
    first, last = calibration.rules.band_of(quantile.lengths)
    ends = [*(start - 1 for start in starts[1:]), max(calibration.longest, starts[-1])]
    return starts[first], ends[last]
