"""The calibrated bounds on ratings, each with its population, its horizon and its status."""

import math
from dataclasses import dataclass
from itertools import compress
from typing import NamedTuple

import numpy as np

from cfgraph.base.arrays import Floats
from cfgraph.base.errors import counted
from cfgraph.bounds import wording
from cfgraph.bounds.bound import REFITTED, TOO_FEW, Bound
from cfgraph.bounds.calibrated.calibration import POPULATION_HORIZON, Calibration, Quantile
from cfgraph.bounds.calibrated.hidden_errors import typical_error
from cfgraph.bounds.calibrated.list_record import Threshold
from cfgraph.bounds.formulas.losses import loss_range, to_metric, trivial
from cfgraph.bounds.proved.premises import off_scale, omits_rated
from cfgraph.data.query.query import Query
from cfgraph.learners.predict.user import UserPredictor

_PICKED = "it is about the items that users choose themselves, and another system chose these"
_CORRECTED = (
    "it was measured on items that users choose, and answers have since moved the predictions "
    "toward the other items"
)


def _ratings_between(low: int, high: int) -> str:
    return counted(low, "rating") if low == high else f"{low:,} to {high:,} ratings"


def _intervals_in_words(query: Query) -> str:
    return f"of such ratings, {100 * query.levels.coverage:.10g}% lie between lower and upper"


class _Claim(NamedTuple):
    scope: str
    metric: str
    value: float  # infinite where the data is too little
    ceiling: float  # what the scale alone allows
    horizon: float
    about: str  # for `assumes`
    sentence: str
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
        calibration, scale, delta = self.calibration, user.task.graph.scale, query.levels.delta
        found = Quantile(math.inf)
        if calibration is not None:
            found, rules = calibration.user_factor(metric, user.length, delta), calibration.rules
            if metric != "error_rate" and found.value < math.inf:
                typical = typical_error(user, rules.shape, rules.typical_items)
                found = found._replace(value=found.value * typical)
        ceiling = to_metric(metric, loss_range(metric, scale))
        if found.value == math.inf:
            return self._row(
                user, _Claim("user", metric, math.inf, ceiling, math.nan, "", ""), delta
            )
        ratings, had = self._ratings(found.horizon), _ratings_between(*found.lengths)
        peers = f"{found.users:,} calibration users " + (
            f"who had {had} and went on to rate more" if found.is_cut else f"with {had}"
        )
        like = f"users like this one{' who go on to rate more' * found.is_cut}"
        error = wording.predicted(metric, found.value, ratings, found.horizon > 1)
        picked = query.filter.is_picked or omits_rated(user)
        claim = _Claim(
            "user",
            metric,
            found.value,
            trivial(metric, predictions, scale),
            found.horizon,
            f"about {ratings}, if this user is like the {peers}; it holds for "
            f"{wording.confidence(delta)} of such users, not for each one; {self._items}",
            f"for {wording.confidence(delta)} of {like}, {error}",
            (self._not_the_list, _intervals_in_words(query)) if beside_list else (),
            self._too_long(user) + (_PICKED,) * picked,
        )
        return self._row(user, claim, delta)

    def of_everyone(self, user: UserPredictor, metric: str, delta: float) -> Bound:
        users = 0 if self.calibration is None else self.calibration.drawn
        ceiling, value = to_metric(metric, loss_range(metric, user.task.graph.scale)), math.inf
        if self.calibration is not None and users:
            value = self.calibration.population_bound(metric, delta)
        ratings = f"{self._ratings(POPULATION_HORIZON)} (or as many as they give)"
        claim = _Claim(
            "population",
            metric,
            value,
            ceiling,
            POPULATION_HORIZON,
            f"about the average over users of the error on {ratings}, if they are like the "
            f"{users:,} calibration users; {self._items}",
            f"with {wording.confidence(delta)} confidence, and on average over all users, "
            + wording.predicted(metric, min(value, ceiling), ratings),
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
        if found.margin == math.inf:
            nothing = _Claim("list", "error_rate", math.inf, 1.0, math.nan, "", "")
            return self._row(user, nothing._replace(faults=self.list_faults(query)), delta)
        dislikes = (
            "dislikes" if scale.binary else f"dislikes (ratings below {scale.like_threshold:g})"
        )
        who = f"users with {_ratings_between(*found.lengths)}"
        who += " who go on to rate more" * found.is_cut
        claim = _Claim(
            "list",
            "error_rate",
            risk,
            1.0,
            found.horizon,
            f"about the share of dislikes among the items of this list (the top {options.n} by "
            f"{options.rank_by}{', with its filters' * is_filtered}) that a user goes "
            f"on to rate, on average over {who}, if they are like the {found.users:,} calibration "
            f"users; {self._items}",
            f"with {wording.confidence(delta)} confidence, at most {100 * risk:.10g}% of the "
            f"listed items that a user goes on to rate are {dislikes}",
            (
                f"that is an average over {who}, within about {self._ratings(found.horizon)}",
                "it says nothing of the listed items that they never rate",
            ),
            self._too_long(user) + self.list_faults(query),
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

    def _ratings(self, count: int) -> str:
        if self._from_file:
            return f"{counted(count, 'further rating')} like the calibration file's"
        return wording.next_ratings(
            count, self.calibration is not None and self.calibration.rules.is_dated
        )

    @property
    def _from_file(self) -> bool:
        return self.calibration is not None and self.calibration.is_from_file

    @property
    def _items(self) -> str:
        if self._from_file:
            return "the items must be chosen as that file's were"
        dated = self.calibration is not None and self.calibration.rules.is_dated
        time = (
            "users behave as in the latest period"
            if dated
            else "without dates it says nothing about the future"
        )
        return f"it is about items that users choose to rate, not items shown at random; {time}"

    @property
    def _not_the_list(self) -> str:
        return (
            "that is no promise about the items listed above"
            if self._from_file
            else wording.NOT_THE_LIST
        )

    def _too_long(self, user: UserPredictor) -> tuple[str, ...]:
        if self.calibration is None or user.length <= self.calibration.longest:
            return ()
        return (
            f"this user has {user.length:,} ratings, and too few calibration users had more than "
            f"{self.calibration.longest:,}",
        )

    def _row(self, user: UserPredictor, claim: _Claim, delta: float) -> Bound:
        task, leak = user.task, user.trained.leak
        source = "held out" if self.calibration is None else self.calibration.source
        caveats = [REFITTED[source]] if source in REFITTED else []
        if task.graph._user and leak and source != "file" and not caveats:
            caveats = [f"{leak} saw this user's ratings, but no calibration user's"]
        value, about = (
            (claim.ceiling, TOO_FEW) if claim.value == math.inf else (claim.value, claim.about)
        )
        status, assumes = "approximate" if caveats else "calibrated", "; ".join([about, *caveats])
        faults = [*off_scale(user), *claim.faults]
        if self.is_corrected and claim.scope != "list":  # lists are chosen before the correction
            faults.append(_CORRECTED)
        if faults:
            status, assumes = "heuristic", f"not a guarantee: {'; '.join(faults)}. It is {assumes}"
        size = (
            np.count_nonzero(task.graph._in_catalogue)
            if task.universe is None
            else len(task.universe)
        )
        what = "calibrated", claim.scope, claim.metric, "upper", value, 0.0, delta, status
        sizes = user.length, int(size) - user.length
        bound = Bound(*what, bool(value >= claim.ceiling), *sizes, assumes, claim.horizon)
        return wording.in_words(bound, claim.sentence, faults, claim.notes)
