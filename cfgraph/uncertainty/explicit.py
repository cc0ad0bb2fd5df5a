"""Intervals and bounds for ratings and likes."""

import math
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from functools import partial

import numpy as np

from cfgraph.base.arrays import Flags, Floats, Indices
from cfgraph.base.errors import CfgraphError
from cfgraph.base.spelling import option
from cfgraph.data.users import UserBatch
from cfgraph.prediction.user import Predictors, UserPredictor
from cfgraph.ranking.ranker import Criteria, Ranked
from cfgraph.uncertainty.bound import REFITTED, TOO_FEW, Bound
from cfgraph.uncertainty.calibration import Calibration, Rules, risk_margin
from cfgraph.uncertainty.episodes import typical_error, with_typical
from cfgraph.uncertainty.formulas.losses import METRICS, loss_range, to_metric, trivial
from cfgraph.uncertainty.guarantees import Guarantees, Promise
from cfgraph.uncertainty.proved import PICKED, ProvedBounds, off_scale, omits_rated
from cfgraph.uncertainty.transductive import Evidence, Value


@dataclass(frozen=True, eq=False)
class ExplicitGuarantees(Guarantees):
    predictors: Predictors
    calibration: Calibration | None
    proved: ProvedBounds

    users_per_job = 8

    def criteria(self, promise: Promise) -> Criteria:
        options, levels = promise.options, promise.levels
        if options.rank_by == "lower" and self.calibration is None:
            raise CfgraphError(
                f"{option('rank_by', 'lower')} needs intervals. "
                f"Fit without {option('calibrate', False)}."
            )

        def lower_end(user: UserPredictor, items: Indices, predictions: Floats) -> Floats:
            return self.interval(user, items, predictions, levels.coverage)[0]

        risk = options.max_risk
        is_safe = None if risk is None else partial(self._is_safe, risk, levels.delta)
        return Criteria(options, promise.filter, lower_end, is_safe)

    def _is_safe(
        self, risk: float, delta: float, user: UserPredictor, items: Indices, predictions: Floats
    ) -> Flags:
        if self.calibration is None or not len(items):
            return np.zeros(len(items), bool)
        scales = user.error_scale(items, predictions, self.calibration.rules.shape)
        margins = risk_margin(predictions, scales, self.calibration.scale)
        return margins >= self.calibration.risk_threshold(risk, delta)

    def interval(
        self,
        user: UserPredictor,
        items: Indices,
        predictions: Floats,
        coverage: float,
        times: Indices | None = None,
    ) -> tuple[Floats, Floats]:
        """Without a calibration, the whole scale."""
        calibration, scale = self.calibration, user.task.graph.scale
        if calibration is None or not len(items):
            return np.full(len(items), scale.low), np.full(len(items), scale.high)
        scales = user.error_scale(items, predictions, calibration.rules.shape, times)
        return calibration.intervals(user.length, coverage, predictions, scales)

    def intervals(self, ranked: Ranked, promise: Promise) -> tuple[Floats, Floats]:
        user, calibration, coverage = ranked.predictor, self.calibration, promise.levels.coverage
        assert user is not None
        if calibration is None or not promise.options.with_bound:
            return self.interval(user, ranked.items, ranked.predictions, coverage)
        # The same pass prepares the user's bound.
        scales = with_typical(user, ranked.items, ranked.predictions, calibration.rules)[0]
        return calibration.intervals(user.length, coverage, ranked.predictions, scales)

    def headlines(self, ranked: Ranked, promise: Promise) -> list[Bound]:
        """Calibrated if the data allows, else sequential."""
        user, delta = ranked.predictor, promise.levels.delta
        assert user is not None
        if not len(ranked.items):
            return []
        metric = "error_rate" if user.task.graph.scale.binary else "rmse"
        bound = self.user_bound(user, metric, ranked.predictions, delta)
        if not bound.assumes.startswith(TOO_FEW):
            return [bound]
        sequential = self.bounds(user, delta, ["sequential"])
        return [next((found for found in sequential if found.metric == metric), bound)]

    def certify(
        self, users: UserBatch, promise: Promise, kinds: Collection[str] | None
    ) -> list[list[Bound]]:
        found, risk, delta = [], promise.options.max_risk, promise.levels.delta
        for user in self.predictors.each(users, promise.filter.candidates):
            found.append(list(self.bounds(user, delta, kinds)))
            if risk is not None and found[-1]:
                found[-1].append(self.risk_bound(user, risk, delta))
        return found

    def bounds(
        self, user: UserPredictor, delta: float, kinds: Collection[str] | None = None
    ) -> Iterator[Bound]:
        evidence = Evidence(user)
        if not len(evidence.unrated):
            return
        if kinds is None or set(kinds) - {"calibrated"}:
            yield from self.proved.of(evidence, delta, kinds)
        if kinds is None or "calibrated" in kinds:
            yield from (self.user_bound(user, m, evidence.on_unrated, delta) for m in METRICS)
            yield from (self.population_bound(user, metric, delta) for metric in METRICS)

    def user_bound(
        self, user: UserPredictor, metric: str, predictions: Floats, delta: float
    ) -> Bound:
        """`predictions` stand for the items that the user may rate, and decide vacuity."""
        scale, value, peers, rules = user.task.graph.scale, math.inf, 0, Rules()
        if self.calibration is not None:
            rules = self.calibration.rules
            typical = typical_error(user, rules)
            value, peers = self.calibration.user_bound(metric, user.length, typical, delta)
        about = (
            f"about {rules.horizon(user.length)} further ratings {self._kind}, if this user "
            f"is like the {peers:,} calibration users with about as long a history; it holds on "
            "average over such users, not for each one, and tastes may drift"
        )
        worst = to_metric(metric, loss_range(metric, scale))
        ceiling = trivial(metric, predictions, scale) if math.isfinite(value) else worst
        return self._row(user, "user", Value(metric, value), ceiling, about, delta)

    def population_bound(self, user: UserPredictor, metric: str, delta: float) -> Bound:
        users, value = 0 if self.calibration is None else self.calibration.users, math.inf
        if self.calibration is not None and users:
            value = self.calibration.population_bound(metric, delta)
        about = (
            f"about the average over users of their error on ratings {self._kind}, "
            f"if they are like the {users:,} calibration users"
        )
        ceiling = to_metric(metric, loss_range(metric, user.task.graph.scale))
        return self._row(user, "population", Value(metric, value), ceiling, about, delta)

    def risk_bound(self, user: UserPredictor, risk: float, delta: float) -> Bound:
        about = (
            f"about the share of dislikes among ratings {self._kind} that pass the "
            "risk filter, averaged over users like the calibration users; the top of a list is a "
            "further selection"
        )
        passes = self.calibration and self.calibration.risk_threshold(risk, delta) < math.inf
        found = Value("error_rate", risk if passes else math.inf)
        return self._row(user, "list", found, 1.0, about, delta)

    @property
    def _kind(self) -> str:
        if self.calibration is not None and self.calibration.source in ("file", "stale"):
            return "like the calibration file's"
        return "like those users chose to give so far"

    def _row(
        self,
        user: UserPredictor,
        scope: str,
        found: Value,
        ceiling: float,
        about: str,
        delta: float,
    ) -> Bound:
        task, leak = user.task, user.trained.leak
        source = "held out" if self.calibration is None else self.calibration.source
        caveats = [REFITTED[source]] if source in REFITTED else []
        if task.graph._user and leak and source != "file" and not caveats:
            caveats = [f"{leak} saw this user's ratings, but no calibration user's"]
        status, assumes = "approximate" if caveats else "calibrated", "; ".join([about, *caveats])
        if faults := off_scale(user) + [PICKED] * (scope != "population" and omits_rated(user)):
            status, assumes = "heuristic", f"not a guarantee: {'; '.join(faults)}. It is {assumes}"
        value = found.value
        if not math.isfinite(value):
            value, assumes = ceiling, f"{TOO_FEW}; {assumes}"
        size = (
            np.count_nonzero(task.graph._in_catalogue)
            if task.universe is None
            else len(task.universe)
        )
        what = "calibrated", scope, found.metric, "upper", value, 0.0, delta, status
        return Bound(*what, bool(value >= ceiling), user.length, int(size) - user.length, assumes)
