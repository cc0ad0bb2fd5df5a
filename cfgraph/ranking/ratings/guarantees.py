"""Intervals and bounds for ratings and likes."""

import math
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass, field
from functools import cache, partial
from weakref import WeakKeyDictionary

import numpy as np

from cfgraph.base.arrays import Flags, Floats, Indices
from cfgraph.base.errors import CfgraphError
from cfgraph.base.notices import notice
from cfgraph.base.spelling import option
from cfgraph.bounds.bound import Bound
from cfgraph.bounds.calibrated.calibrated import CalibratedBounds
from cfgraph.bounds.calibrated.calibration import Calibration
from cfgraph.bounds.calibrated.hidden_errors import intervals, with_typical
from cfgraph.bounds.calibrated.list_record import ListRecord, Threshold, WantedList
from cfgraph.bounds.formulas.conformal import conformal_quantile
from cfgraph.bounds.formulas.losses import METRICS
from cfgraph.bounds.proved import selection
from cfgraph.bounds.proved.population import Call
from cfgraph.bounds.proved.selection import SelectionBounds
from cfgraph.bounds.proved.transductive import Evidence, ProvedBounds, is_wanted
from cfgraph.data.query.query import Query
from cfgraph.data.users import UserBatch
from cfgraph.learners.predict.user import Predictors, UserPredictor
from cfgraph.ranking.ranker import Guarantees, Ranked
from cfgraph.ranking.ratings.ranker import RiskLimit


@dataclass(frozen=True, eq=False)
class ExplicitGuarantees(Guarantees):
    predictors: Predictors  # as they were calibrated: without a correction for selection
    calibration: Calibration | None
    proved: ProvedBounds
    selection: SelectionBounds
    list_record: Callable[[], ListRecord | None]  # slow at first, and only `max_risk` reads it
    _calls: WeakKeyDictionary[Query, Call] = field(default_factory=WeakKeyDictionary, init=False)

    users_per_job = 8

    @property
    def served(self) -> Predictors:
        return self.selection.served

    @property
    def _of_served(self) -> CalibratedBounds:
        return CalibratedBounds(self.calibration, self.served.correction is not None)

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
        margin = self._threshold(length, allowed, query).margin
        record = self.list_record()
        if self.calibration is None or record is None or margin == math.inf:
            return None
        return RiskLimit(record.rules.pool, self.calibration.rules.shape, margin)

    def _threshold(self, length: int, allowed: Flags | None, query: Query) -> Threshold:
        request = query.request
        record = self.list_record()
        if record is None or request.max_risk is None:
            return Threshold()
        risk = float(request.max_risk)
        wanted = WantedList(int(request.n), request.rank_by, risk, query.levels.delta)
        return record.threshold(length, wanted, allowed)

    def _of_list(self, user: UserPredictor, key: str, query: Query) -> Bound:
        allowed = query.filter.allowed(key, user.task.graph.size)
        threshold = self._threshold(user.length, allowed, query)
        return self.calibrated.of_list(user, threshold, allowed is not None, query)

    def interval(
        self,
        user: UserPredictor,
        items: Indices,
        predictions: Floats,
        coverage: float,
        times: Indices | None = None,
        is_listed: bool = False,
    ) -> tuple[Floats, Floats]:
        """From the answers if there are enough; else from calibration; else the whole scale."""
        calibration, scale = self.calibration, user.task.graph.scale
        if user.shift is not None and (reach := self.reach(coverage, is_listed)) < math.inf:
            return scale.clip(predictions - reach), scale.clip(predictions + reach)
        if calibration is None or not len(items):
            return np.full(len(items), scale.low), np.full(len(items), scale.high)
        scales = user.error_scale(items, predictions, calibration.rules.shape, times)
        return _around(predictions, scales, calibration, user.length, coverage)

    def reach(self, coverage: float, is_listed: bool = False) -> float:
        """Half the width of an interval, from the answers. Infinite where they are too few.

        Answers about users' best items speak for listed items alone.
        """
        if (correction := self.served.correction) is None:
            return math.inf
        errors = np.abs(correction.answers.errors)
        is_top = correction.answers.is_top
        if is_listed and (reach := conformal_quantile(errors[is_top], coverage)) < math.inf:
            return reach
        return conformal_quantile(errors[~is_top], coverage)

    def intervals(self, ranked: Ranked, query: Query) -> tuple[Floats, Floats]:
        user = ranked.predictor
        assert user is not None
        calibration = self.calibration
        coverage = query.levels.coverage
        if calibration is None or not query.request.with_bound:
            return self.interval(user, ranked.items, ranked.predictions, coverage)
        rules = calibration.rules  # the same pass prepares the user's bound
        scales = with_typical(
            user, ranked.items, ranked.predictions, rules.shape, rules.typical_items
        )[0]
        return _around(ranked.predictions, scales, calibration, user.length, coverage)

    def headlines(self, ranked: Ranked, query: Query) -> list[Bound]:
        """The limit on the list's risk; else the calibrated bound; else the sequential one."""
        user = ranked.predictor
        assert user is not None
        if not len(ranked.items):
            return []
        if query.request.max_risk is not None:
            return [self._of_list(user, ranked.users.keys[0], query)]
        metric = "error_rate" if user.task.graph.scale.binary else "rmse"
        bound = self._of_served.of_user(user, metric, ranked.predictions, query, beside_list=True)
        if not math.isnan(bound.horizon):
            return [bound]
        if self.served.correction is not None:
            user = next(self.served.each(ranked.users, query.filter.candidates))
        evidence = Evidence(user)
        if not len(evidence.unrated):
            return [bound]
        faults = self._call(query).faults(is_known=ranked.users.rows[0] >= 0)
        sequential = self.proved.compute(evidence, query.levels.delta, ["sequential"], faults)
        return [next(found for found in sequential if found.metric == metric)]

    def _call(self, query: Query) -> Call:
        """One for each query, so that all its jobs share the test of the draw."""
        return self._calls.setdefault(
            query, Call(self.served, self.proved, query.users, query.filter)
        )

    def certifier(
        self, query: Query, kinds: Collection[str] | None, scope: str | None
    ) -> Callable[[UserBatch], list[list[Bound]]]:
        call = self._call(query)
        delta = query.levels.delta
        is_shared = scope in (None, "population")
        population = call.population(kinds, delta) if is_shared else []
        own_kinds = kinds is None or set(kinds) - {"calibrated", selection.NAME}
        wants_proofs = scope in (None, "user") and own_kinds
        under_selection = cache(partial(self._under_selection, query))

        def of_user(user: UserPredictor, key: str, row: int) -> Iterator[Bound]:
            evidence = Evidence(user)
            m, u = evidence.sizes
            if not u:
                return
            if wants_proofs:
                yield from self.proved.compute(
                    evidence, delta, kinds, call.faults(is_known=row >= 0)
                )
            if m:
                yield from (bound._replace(m=m, u=u) for bound in population)
            if is_shared and is_wanted(selection.NAME, kinds):
                yield from (bound._replace(m=m, u=u) for bound in under_selection(row >= 0))
            if is_wanted("calibrated", kinds):
                for metric in METRICS:
                    yield self._of_served.of_user(user, metric, evidence.on_unrated, query)
                for metric in METRICS:
                    yield self._of_served.of_everyone(user, metric, delta)

        def of_users(users: UserBatch) -> list[list[Bound]]:
            found = []
            predictors = self.served.each(users, query.filter.candidates)
            for user, key, row in zip(predictors, users.keys, users.rows.tolist(), strict=True):
                found.append(list(of_user(user, key, row)))
                if query.request.max_risk is not None and len(user.task.unrated):
                    found[-1].append(self._of_list(user, key, query))
            return found

        return of_users

    def _under_selection(self, query: Query, is_known: bool) -> list[Bound]:
        faults = [] if is_known else [selection.NEW_USER]
        if query.filter.allow is not None:
            faults.append(selection.SOME_ITEMS)
        return self.selection.bounds(query.request.selection_odds, query.levels.delta, faults)

    def on_unrated(self, query: Query) -> Bound | None:
        """The one bound that stands after a completion. It is always about the MAE.

        A proved one is about these very users, where the data allow that they rated at random.
        The smaller of the two is not taken: that would give the sentence two chances to be false.
        """
        users = query.users
        own = None
        if not self._call(query).faults(is_known=bool((users.rows >= 0).any())):
            own = self._if_drawn(query)
        if own is not None and own.status != "heuristic" and not own.vacuous:
            return own
        shared = self._under_selection(query, is_known=bool((users.rows >= 0).all()))
        return _about_mae(shared) or own

    def _if_drawn(self, query: Query) -> Bound | None:
        if query.users.size == 1:
            return _about_mae(self.certifier(query, ["sequential"], "user")(query.users)[0])
        return _about_mae(self._call(query).population(["stability"], query.levels.delta))

    def intervals_in_words(self, coverage: float) -> str:
        share = f"{100 * coverage:.10g}%"
        if self.reach(coverage) < math.inf:
            return (
                f"Lower and upper hold {share} of the ratings of items like those that users were "
                "asked about at random."
            )
        if self.calibration is None:
            return "Lower and upper span the scale, because the model was not calibrated."
        if self.calibration.is_from_file:
            return f"Lower and upper hold {share} of ratings like the calibration file's."
        return (
            f"Lower and upper hold {share} of the ratings that users choose to give, and may hold "
            "fewer of the others; `cfgraph update --answers` corrects for that."
        )


def _about_mae(bounds: list[Bound]) -> Bound | None:
    return next((bound for bound in bounds if bound.metric == "mae"), None)


def _around(
    predictions: Floats, scales: Floats, calibration: Calibration, m: int, coverage: float
) -> tuple[Floats, Floats]:
    reach = calibration.interval_factor(m, coverage) * scales
    return intervals(predictions, reach, calibration.scale, calibration.rules.lean)
