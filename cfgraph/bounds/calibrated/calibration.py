"""`Calibration`: from the errors on hidden ratings to intervals and bounds.

Users are grouped in bands by the length of their history. A band's quantile is the larger of two:
that of the users who really have such a history, and that of longer histories cut short. With
dates it is then raised until it also holds in the latest period.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import partial
from typing import NamedTuple

import numpy as np
from scipy.special import stdtrit

from cfgraph.base.arrays import Flags, Floats, Indices
from cfgraph.base.memo import Memo
from cfgraph.bounds.calibrated.hidden_errors import HiddenErrors
from cfgraph.bounds.calibrated.list_record import ListRecord
from cfgraph.bounds.calibrated.rules import CUT, LATER, OWN, Rules
from cfgraph.bounds.calibrated.track import Corrections
from cfgraph.bounds.formulas.betting import mean_upper_bound
from cfgraph.bounds.formulas.conformal import conformal_quantile
from cfgraph.bounds.formulas.losses import METRICS, loss_range, to_metric
from cfgraph.data.query.request import Levels
from cfgraph.data.scale import Scale
from cfgraph.graph.cooccurrence.backing import FEWEST_USERS

POPULATION_HORIZON = 10
_FEWEST_LATER, _FEWEST_SCORES = 5, 100  # users and scores, for the latest period to have a say
_SIGNIFICANT = 2.0  # standard errors
_USUAL = 0.9  # the coverage at which single ratings show drift
_REACH = 10, 1.25  # bounds reach this far beyond the history that ten users have
_USUAL_LEVELS = (0.5, 0.6, 0.7, 0.75, 0.8, 0.85, 0.9, 0.925, 0.95, 0.975, 0.98, 0.99, 0.995, 0.999)
_ROUNDING = 1e-12  # 1 - 0.1 is the level 0.9


class Quantile(NamedTuple):
    """A band's quantile, and whom it rests on."""

    value: float
    users: int = 0
    is_cut: bool = False  # too few users really have such a history
    horizon: int = 0
    lengths: tuple[int, int] = (0, 0)


class _Scores(NamedTuple):
    values: Floats
    case: Indices  # of each value
    usable: Flags  # by case


@dataclass(frozen=True, kw_only=True, eq=False)
class Calibration:
    scale: Scale
    rules: Rules
    source: str  # "refit", "held out", "file", or "stale": a file's, from before an update
    errors: HiddenErrors
    lists: ListRecord | None  # a file's. Users of the model are replayed when `max_risk` asks
    corrections: Corrections = Corrections()  # noqa: RUF009
    _memo: Memo = field(default_factory=Memo, init=False)

    def carried_over(self, users: Indices, items: Indices) -> "Calibration":
        """To an updated model, given each user's and item's index there."""
        errors = self.errors.for_users(users)
        if not self.is_from_file:
            return replace(self, errors=errors, lists=None)
        lists = self.lists and self.lists.carried_over(users, items)
        return replace(self, source="stale", errors=errors, lists=lists)

    @property
    def is_from_file(self) -> bool:
        return self.source in ("file", "stale")

    @property
    def users(self) -> int:
        return int((self.errors.kind == OWN).sum())

    @property
    def drawn(self) -> int:
        """The users behind `population_bound`."""
        return int(((self.errors.kind == OWN) & self.errors.is_drawn).sum())

    @property
    def longest(self) -> int:
        """The longest history that the calibration speaks for."""

        def compute() -> int:
            lengths = np.sort(self.errors.length[self.errors.kind == OWN])[-_REACH[0] :]
            return int(lengths[0] * _REACH[1]) + 1 if len(lengths) else 0

        return self._memo.get("longest", compute)

    def interval_factor(self, m: int, coverage: float) -> float:
        """Half an interval's width, in error scales."""
        misses = self.corrections.misses
        return self._factor(m, coverage if misses == 1 else 1 - (1 - coverage) * misses)

    def interval_users(self, m: int, coverage: float) -> int:
        """How many users `interval_factor` rests on."""
        return self._of_ratings(coverage)[0][self.rules.band_of(m)].users

    def _factor(self, m: int, coverage: float) -> float:
        quantiles, drift = self._of_ratings(coverage)
        return quantiles[self.rules.band_of(m)].value * drift[m >= self.rules.long]

    def _widening(self, m: int) -> float:
        """How much wider the track record has made the intervals."""
        if self.corrections.misses == 1 or not 0 < (usual := self._factor(m, _USUAL)) < math.inf:
            return 1.0
        return self.interval_factor(m, _USUAL) / usual

    def _of_ratings(self, coverage: float) -> tuple[list[Quantile], list[float]]:
        def compute() -> tuple[list[Quantile], list[float]]:
            errors = self.errors
            values = errors.rating_scores(self.scale, self.rules.lean)
            scores = _Scores(values, errors.case, errors.hidden > 0)
            return self._quantiles(lambda _: scores, coverage)

        return self._memo.get(("ratings", coverage), compute)

    def user_factor(self, metric: str, m: int, delta: float) -> Quantile:
        """A bound on the error of the user's next ratings, over their typical error scale."""

        def scores(horizon: int) -> _Scores:
            errors = self.errors
            counts = np.full(len(errors.user), horizon)
            compute = partial(errors.user_scores, metric, self.scale, counts)
            values = self._memo.get(("scores", metric, horizon), compute)  # the same at every level
            return _Scores(values, np.arange(len(values)), errors.hidden >= horizon)

        delta *= self.corrections.failures
        found, drift = self._memo.get((metric, delta), lambda: self._quantiles(scores, 1 - delta))
        # Few users rate a whole horizon in the latest period, so single ratings show drift sooner.
        raised = max(each[m >= self.rules.long] for each in (drift, self._of_ratings(_USUAL)[1]))
        raised = max(raised, self._widening(m) * self._of_ratings(_USUAL)[1][m >= self.rules.long])
        quantile = found[self.rules.band_of(m)]
        return quantile._replace(value=quantile.value * raised)

    def _quantiles(
        self, scores_at: Callable[[int], _Scores], level: float
    ) -> tuple[list[Quantile], list[float]]:
        """For each band; and the factors that the latest period needs, short histories first."""
        errors, rules = self.errors, self.rules
        bands, top = rules.band_of(errors.length), self._top_band()
        found: list[Quantile] = []
        later: list[tuple[Floats, Indices]] = [(np.zeros(0), np.zeros(0, int))]
        for band in range(len(rules.bands)):
            horizon = self._horizon(min(band, top))
            scores = scores_at(horizon)
            found.append(self._of_band(scores, band, top, level)._replace(horizon=horizon))
            chosen = (scores.usable & (errors.kind >= LATER) & (bands == band))[scores.case]
            if 0 < found[-1].value < math.inf:
                later.append((scores.values[chosen] / found[-1].value, scores.case[chosen]))
        ratios, cases = map(np.concatenate, zip(*later, strict=True))
        is_long = errors.length[cases] >= rules.long
        groups = [group[cases] for group in self._later_groups()]
        return found, [
            max([1.0, *(_drift(ratios[side & g], cases[side & g], level) for g in groups)])
            for side in (~is_long, is_long)
        ]

    def _later_groups(self) -> list[Flags]:
        """For each latest period: everyone, and those who came back, after a break."""
        kind, periods = self.errors.kind, range(LATER, int(self.errors.kind.max(initial=0)) + 1, 2)
        return [
            group for at in periods for group in ((kind == at) | (kind == at + 1), kind == at + 1)
        ]

    def _top_band(self) -> int:
        """The longest histories are too few for bands of their own, so they share this one."""
        bands = self.rules.band_of(self.errors.length[self.errors.kind == OWN])
        from_here = np.bincount(bands, minlength=len(self.rules.bands))[::-1].cumsum()[::-1]
        enough = np.flatnonzero(from_here >= min(self.rules.enough, max(from_here[0], 1)))
        top = int(enough[-1]) if len(enough) else 0
        first_long = int(self.rules.band_of(self.rules.long))
        # Long histories keep their horizon, if there are any to speak of.
        return max(top, first_long) if from_here[first_long] >= self.rules.enough / 4 else top

    def _horizon(self, band: int) -> int:
        """The rule's, unless a calibration file gives most of the band's users fewer ratings."""
        errors = self.errors
        hidden = errors.hidden[(errors.kind < LATER) & (self.rules.band_of(errors.length) == band)]
        supported = int(np.median(hidden)) if len(hidden) else math.inf
        return int(max(min(self.rules.horizons[band], supported), 1))

    def _of_band(self, scores: _Scores, band: int, top: int, level: float) -> Quantile:
        errors, bands = self.errors, self.rules.band_of(self.errors.length)
        own, cut = (scores.usable & (errors.kind == kind) for kind in (OWN, CUT))
        real = own & (bands >= top if band >= top else bands == band)
        shorter = cut & (bands == min(band, top))
        value, of_cut = (_quantile(scores, group, level) for group in (real, shorter))
        is_cut, several = value == math.inf, self.rules.enough / 4
        # A group that is too small for a promise of its own can still raise the other's.
        if is_cut:
            value, hints = of_cut, [real, own & (bands == band - 1)]
        else:
            hints = [group for group in (shorter, own & (bands == band)) if group.sum() >= several]
            value = max(value, of_cut) if shorter.sum() >= several and of_cut < math.inf else value
        if value == math.inf:
            return Quantile(math.inf)
        if len(scores.values) == len(bands) and self.rules.bands[band] >= self.rules.long:
            # With one score a user, a band can be lucky. Pool adjacent bands to reduce variance.
            hints.append(
                (own | cut) & (abs(bands - band) <= 1) & (errors.length >= self.rules.long)
            )
        floors = (_quantile(scores, group, level, exact=False) for group in hints if group.any())
        lengths = errors.length[shorter if is_cut else real]
        return Quantile(
            max([value, *floors]), len(lengths), is_cut, 0, (int(lengths.min()), int(lengths.max()))
        )

    def population_bound(self, metric: str, delta: float) -> float:
        """A bound on the mean over users of each one's mean loss, in the metric's units."""

        def compute() -> float:
            errors, ceiling = self.errors, loss_range(metric, self.scale)
            counts = np.full(len(errors.user), POPULATION_HORIZON)
            shares = np.minimum(
                errors.mean_losses(metric, self.scale, counts) / (ceiling or 1.0), 1
            )
            bound = mean_upper_bound(shares[errors.is_drawn & (errors.kind == OWN)], delta)
            for later in (shares[errors.is_drawn & group] for group in self._later_groups()):
                if len(later) >= _FEWEST_LATER:  # too few to bet on, so by Student's t
                    error = later.std(ddof=1) / len(later) ** 0.5
                    bound = max(bound, later.mean() + stdtrit(len(later) - 1, 1 - delta) * error)
            wider = self._widening(int(np.median(errors.length))) ** (1 + (metric == "rmse"))
            return to_metric(metric, ceiling * min(float(bound) * wider, 1.0))

        return self._memo.get(("population", metric, delta), compute)


def _quantile(scores: _Scores, cases: Flags, level: float, exact: bool = True) -> float:
    """Conformal, and so infinite for too few users; or else their plain quantile."""
    chosen, users = cases[scores.case], int(cases.sum())
    level *= 1 if exact else users / (users + 1)
    return conformal_quantile(scores.values[chosen], level, scores.case[chosen])


def _drift(ratios: Floats, cases: Indices, level: float) -> float:
    """How much wider than the others the latest period's quantile is.

    It has few users, so it counts only if the others' quantile misses significantly often there.
    """
    if (users := len(np.unique(cases))) < _FEWEST_LATER or len(ratios) < _FEWEST_SCORES:
        return 1.0
    owner = np.unique(cases, return_inverse=True)[1]
    misses = np.bincount(owner, ratios > 1) / np.bincount(owner)
    error = (min(misses.var(), level * (1 - level)) / users) ** 0.5
    if misses.mean() - (1 - level) <= _SIGNIFICANT * error:
        return 1.0
    return max(conformal_quantile(ratios, min(level, users / (users + 1)), cases), 1.0)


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
    """An exported model's: quantiles, with the track record's corrections, and nobody's errors."""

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
