"""The calibrated bounds on ratings, each with its population, its horizon and its status."""

import math
from dataclasses import dataclass
from itertools import compress
from typing import NamedTuple

import numpy as np

from cfgraph.base.arrays import Floats
from cfgraph.base.errors import counted
from cfgraph.bounds import wording
from cfgraph.bounds.bound import REFITTED, TOO_FEW, Bound, Value
from cfgraph.bounds.calibrated.calibration import POPULATION_HORIZON, Calibration, Quantile
from cfgraph.bounds.calibrated.hidden_errors import typical_error
from cfgraph.bounds.calibrated.list_record import Threshold
from cfgraph.bounds.formulas.losses import loss_range, to_metric, trivial
from cfgraph.bounds.proved.premises import off_scale, omits_rated
from cfgraph.data.query.query import Query
from cfgraph.learners.predict.user import UserPredictor

_PICKED = "it is about the items that users choose themselves, and another system chose these"
_NOT_THE_LIST = "that is no promise about the items listed above"
_CORRECTED = (
    "it was measured on items that users choose, and answers have since moved the predictions "
    "toward the other items"
)


def _ratings_between(low: int, high: int) -> str:
    return counted(low, "rating") if low == high else f"{low:,} to {high:,} ratings"


def _ratings(calibration: Calibration, count: int) -> str:
    if calibration.is_from_file:
        return f"{counted(count, 'further rating')} like the calibration file's"
    return wording.next_ratings(count, calibration.rules.is_dated)


def _items(calibration: Calibration) -> str:
    if calibration.is_from_file:
        return "the items must be chosen as that file's were"
    time = "without dates it says nothing about the future"
    if calibration.rules.is_dated:
        time = "users behave as in the latest period"
    return f"it is about items that users choose to rate, not items shown at random; {time}"


def _too_long(calibration: Calibration, user: UserPredictor) -> tuple[str, ...]:
    if user.length <= calibration.longest:
        return ()
    return (
        f"this user has {user.length:,} ratings, and too few calibration users had more than "
        f"{calibration.longest:,}",
    )


class _Claim(NamedTuple):
    """With the defaults, the trivial one."""

    scope: str
    metric: str
    value: float = math.inf
    horizon: float = math.nan
    about: str = TOO_FEW  # for `assumes`
    sentence: str = ""
    notes: tuple[str, ...] = ()
    faults: tuple[str, ...] = ()


@dataclass(frozen=True, eq=False)
class CalibratedBounds:
    calibration: Calibration | None
    is_corrected: bool = False  # answers have moved the served predictions since

    def of_user(
        self,
        user: UserPredictor,
        metric: str,
        predictions: Floats,
        query: Query,
        beside_list: bool = False,
    ) -> Bound:
        """`predictions` stand for the items that the user may rate, and decide vacuity."""
        calibration = self.calibration
        delta = query.levels.delta
        found = Quantile(math.inf)
        if calibration is not None:
            found = calibration.user_factor(metric, user.length, delta)
        if calibration is None or found.value == math.inf:
            return self._row(user, _Claim("user", metric), delta)
        value = found.value
        if metric != "error_rate":
            value *= typical_error(user, calibration.rules.shape, calibration.rules.typical_items)
        ratings = _ratings(calibration, found.horizon)
        had = _ratings_between(*found.lengths)
        peers = f"who had {had} and went on to rate more" if found.is_cut else f"with {had}"
        like = f"users like this one{' who go on to rate more' * found.is_cut}"
        error = wording.predicted(metric, value, ratings, found.horizon > 1)
        picked = query.filter.is_picked or omits_rated(user)
        notes = (
            _NOT_THE_LIST if calibration.is_from_file else wording.NOT_THE_LIST,
            f"of such ratings, {100 * query.levels.coverage:.10g}% lie between lower and upper",
        )
        claim = _Claim(
            "user",
            metric,
            value,
            found.horizon,
            f"about {ratings}, if this user is like the {found.users:,} calibration users {peers}; "
            f"it holds for {wording.confidence(delta)} of such users, not for each one; "
            f"{_items(calibration)}",
            f"for {wording.confidence(delta)} of {like}, {error}",
            notes if beside_list else (),
            _too_long(calibration, user) + (_PICKED,) * picked,
        )
        return self._row(user, claim, delta, trivial(metric, predictions, user.task.graph.scale))

    def of_everyone(self, user: UserPredictor, metric: str, delta: float) -> Bound:
        calibration = self.calibration
        if calibration is None or not calibration.drawn:
            return self._row(user, _Claim("population", metric, horizon=POPULATION_HORIZON), delta)
        value = calibration.population_bound(metric, delta)
        ratings = f"{_ratings(calibration, POPULATION_HORIZON)} (or as many as they give)"
        claim = _Claim(
            "population",
            metric,
            value,
            POPULATION_HORIZON,
            f"about the average over users of the error on {ratings}, if they are like the "
            f"{calibration.drawn:,} calibration users; {_items(calibration)}",
            f"with {wording.confidence(delta)} confidence, and on average over all users, "
            + wording.predicted(metric, value, ratings),
        )
        return self._row(user, claim, delta)

    def of_list(
        self, user: UserPredictor, found: Threshold, is_filtered: bool, query: Query
    ) -> Bound:
        """The bound behind `max_risk`."""
        options = query.request
        delta = query.levels.delta
        scale = user.task.graph.scale
        risk = options.max_risk or 0.0
        calibration = self.calibration
        if calibration is None or found.margin == math.inf:
            nothing = _Claim("list", "error_rate", faults=self.list_faults(query))
            return self._row(user, nothing, delta)
        dislikes = "dislikes"
        if not scale.binary:
            dislikes += f" (ratings below {scale.like_threshold:g})"
        ratings = _ratings(calibration, found.horizon)
        who = f"users with {_ratings_between(*found.lengths)}"
        who += " who go on to rate more" * found.is_cut
        claim = _Claim(
            "list",
            "error_rate",
            risk,
            found.horizon,
            f"about the share of dislikes among the items of this list (the top {options.n} by "
            f"{options.rank_by}{', with its filters' * is_filtered}) that a user goes "
            f"on to rate, on average over {who}, if they are like the {found.users:,} calibration "
            f"users; {_items(calibration)}",
            f"with {wording.confidence(delta)} confidence, at most {100 * risk:.10g}% of the "
            f"listed items that a user goes on to rate are {dislikes}",
            (
                f"that is an average over {who}, within about {ratings}",
                "it says nothing of the listed items that they never rate",
            ),
            _too_long(calibration, user) + self.list_faults(query),
        )
        return self._row(user, claim, delta)

    def list_faults(self, query: Query) -> tuple[str, ...]:
        """Why `max_risk` is no guarantee for anyone in this request."""
        by_user = "each user has their own filter, which calibration cannot replay"
        seen = "calibration cannot replay lists of items that are rated already"
        varied = "calibration cannot replay categories, variants or diversity under a limit on risk"
        drifted = "the intervals have lately missed far more often than calibration expected"
        has_drifted = self.calibration is not None and self.calibration.corrections.misses < 0.5
        filter = query.filter
        flags = filter.is_by_user, filter.offers_seen, filter.shapes_lists, has_drifted
        return tuple(compress((by_user, seen, varied, drifted), flags))

    def _row(
        self, user: UserPredictor, claim: _Claim, delta: float, worst: float | None = None
    ) -> Bound:
        """`worst` is the error that the scale allows, by default for any predictions."""
        task = user.task
        leak = user.trained.leak
        if worst is None:
            worst = to_metric(claim.metric, loss_range(claim.metric, task.graph.scale))
        source = "held out" if self.calibration is None else self.calibration.source
        caveats = [REFITTED[source]] if source in REFITTED else []
        if task.graph._user and leak and source != "file" and not caveats:
            caveats = [f"{leak} saw this user's ratings, but no calibration user's"]
        faults = [*off_scale(user), *claim.faults]
        if self.is_corrected and claim.scope != "list":  # lists are chosen before the correction
            faults.append(_CORRECTED)
        found = Value(claim.metric, worst if claim.value == math.inf else claim.value)
        status = "approximate" if caveats else "calibrated"
        bound = found.as_bound("calibrated", claim.scope, status, delta, worst)
        size = int(np.count_nonzero(task.graph._in_catalogue))
        if task.universe is not None:
            size = len(task.universe)
        bound = bound._replace(m=user.length, u=size - user.length, horizon=claim.horizon)
        bound = wording.judge_premises(bound, "; ".join([claim.about, *caveats]), faults)
        return wording.in_words(bound, claim.sentence, faults, claim.notes)
