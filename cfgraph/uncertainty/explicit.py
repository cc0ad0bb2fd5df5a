"""Intervals and bounds for ratings and likes."""

import math
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass, field
from weakref import WeakKeyDictionary

import numpy as np

from cfgraph.base.arrays import Flags, Floats, Indices
from cfgraph.base.errors import CfgraphError
from cfgraph.base.notices import notice
from cfgraph.base.spelling import option
from cfgraph.data.users import UserBatch
from cfgraph.prediction.user import Predictors, UserPredictor
from cfgraph.ranking.explicit import RiskLimit
from cfgraph.ranking.query import Query
from cfgraph.ranking.ranker import Ranked
from cfgraph.uncertainty.bound import Bound
from cfgraph.uncertainty.calibrated import CalibratedBounds
from cfgraph.uncertainty.calibration import Calibration
from cfgraph.uncertainty.call import Call
from cfgraph.uncertainty.formulas.losses import METRICS
from cfgraph.uncertainty.guarantees import Guarantees
from cfgraph.uncertainty.hidden_errors import intervals
from cfgraph.uncertainty.proved import ProvedBounds, is_wanted
from cfgraph.uncertainty.transductive import Evidence
from cfgraph.uncertainty.typical import with_typical


@dataclass(frozen=True, eq=False)
class ExplicitGuarantees(Guarantees):
    predictors: Predictors
    calibration: Calibration | None
    proved: ProvedBounds
    _calls: WeakKeyDictionary[Query, Call] = field(default_factory=WeakKeyDictionary, init=False)

    users_per_job = 8

    @property
    def calibrated(self) -> CalibratedBounds:
        return CalibratedBounds(self.calibration)

    def check(self, query: Query) -> None:
        request = query.request
        if request.rank_by == "lower" and self.calibration is None:
            raise CfgraphError(
                f"{option('rank_by', 'lower')} needs intervals. "
                f"Fit without {option('calibrate', False)}."
            )
        if request.max_risk is not None and (faults := self.calibrated.list_faults(query)):
            notice(
                f"{option('max_risk', request.max_risk)} is no guarantee here: {'; '.join(faults)}."
            )

    def lower_end(
        self, user: UserPredictor, items: Indices, predictions: Floats, query: Query
    ) -> Floats:
        return self.interval(user, items, predictions, query.levels.coverage)[0]

    def risk_limit(self, length: int, allowed: Flags | None, query: Query) -> RiskLimit | None:
        calibration = self.calibration
        if calibration is None or calibration.lists is None:
            return None
        margin = self.calibrated.threshold(length, allowed, query).margin
        if margin == math.inf:
            return None
        return RiskLimit(calibration.lists.rules.pool, calibration.rules.shape, margin)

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
        return _around(predictions, scales, calibration, user.length, coverage)

    def intervals(self, ranked: Ranked, query: Query) -> tuple[Floats, Floats]:
        user, calibration, coverage = ranked.predictor, self.calibration, query.levels.coverage
        if user is None:
            return self._of_batch(ranked, coverage)
        if calibration is None or not query.request.with_bound:
            return self.interval(user, ranked.items, ranked.predictions, coverage)
        rules = calibration.rules  # the same pass prepares the user's bound
        scales = with_typical(
            user, ranked.items, ranked.predictions, rules.shape, rules.typical_items
        )[0]
        return _around(ranked.predictions, scales, calibration, user.length, coverage)

    def _of_batch(self, ranked: Ranked, coverage: float) -> tuple[Floats, Floats]:
        calibration, scale, batch = (
            self.calibration,
            self.predictors.trained.graph.scale,
            ranked.batch,
        )
        assert batch is not None
        if calibration is None:
            return np.full(len(ranked.items), scale.low), np.full(len(ranked.items), scale.high)
        users, rules = np.arange(len(ranked.lengths)).repeat(ranked.lengths), calibration.rules
        scales = batch.error_scale(users, ranked.items, ranked.predictions, rules.shape)
        factors = np.array(
            [calibration.interval_factor(m, coverage) for m in batch.lengths.tolist()]
        )
        return intervals(ranked.predictions, factors[users] * scales, scale, rules.lean)

    def headlines(self, ranked: Ranked, query: Query) -> list[Bound]:
        """The limit on the list's risk; else the calibrated bound; else the sequential one."""
        user = ranked.predictor
        assert user is not None
        if not len(ranked.items):
            return []
        if query.request.max_risk is not None:
            return [self.calibrated.of_list(user, ranked.users.keys[0], query)]
        metric = "error_rate" if user.task.graph.scale.binary else "rmse"
        bound = self.calibrated.of_user(user, metric, ranked.predictions, query, beside_list=True)
        if not math.isnan(bound.horizon):
            return [bound]
        evidence = Evidence(user)
        if not len(evidence.unrated):
            return [bound]
        faults = self._call(query).faults(is_known=ranked.users.rows[0] >= 0)
        sequential = self.proved.of(evidence, query.levels.delta, ["sequential"], faults)
        return [next(found for found in sequential if found.metric == metric)]

    def _call(self, query: Query) -> Call:
        """One for each query, so that all its jobs share the test of the draw."""
        return self._calls.setdefault(
            query, Call(self.predictors, self.proved, query.users, query.filter)
        )

    def certify(self, query: Query, kinds: Collection[str] | None) -> list[list[Bound]]:
        return self.certifier(query, kinds, None)(query.users)

    def certifier(
        self, query: Query, kinds: Collection[str] | None, scope: str | None
    ) -> Callable[[UserBatch], list[list[Bound]]]:
        call = self._call(query)
        delta = query.levels.delta
        population = call.population(kinds, delta) if scope in (None, "population") else []
        wants_proofs = scope in (None, "user") and (kinds is None or set(kinds) - {"calibrated"})

        def of_user(user: UserPredictor, key: str, row: int) -> Iterator[Bound]:
            evidence = Evidence(user)
            m, u = evidence.sizes
            if not u:
                return
            if wants_proofs:
                yield from self.proved.of(evidence, delta, kinds, call.faults(is_known=row >= 0))
            if m:
                yield from (bound._replace(m=m, u=u) for bound in population)
            if is_wanted("calibrated", kinds):
                for metric in METRICS:
                    yield self.calibrated.of_user(user, metric, evidence.on_unrated, query)
                for metric in METRICS:
                    yield self.calibrated.of_everyone(user, metric, delta)

        def of_users(users: UserBatch) -> list[list[Bound]]:
            found = []
            predictors = self.predictors.each(users, query.filter.candidates)
            for user, key, row in zip(predictors, users.keys, users.rows.tolist(), strict=True):
                found.append(list(of_user(user, key, row)))
                if query.request.max_risk is not None and len(user.task.unrated):
                    found[-1].append(self.calibrated.of_list(user, key, query))
            return found

        return of_users


def _around(
    predictions: Floats, scales: Floats, calibration: Calibration, m: int, coverage: float
) -> tuple[Floats, Floats]:
    reach = calibration.interval_factor(m, coverage) * scales
    return intervals(predictions, reach, calibration.scale, calibration.rules.lean)
