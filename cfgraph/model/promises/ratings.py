"""The checks of a model of ratings: its users, served as requests, beside their hidden ratings."""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from cfgraph.base.arrays import Floats, Indices, stream
from cfgraph.base.threads import once, parallel
from cfgraph.bounds.bound import Bound
from cfgraph.bounds.calibrated import track
from cfgraph.bounds.calibrated.calibration import POPULATION_HORIZON
from cfgraph.bounds.calibrated.holdout import (
    HoldoutUser,
    holdout,
    in_order,
    shuffled,
    with_last_hidden,
)
from cfgraph.bounds.formulas.losses import METRICS, losses, measure
from cfgraph.data.histories import Histories, unseen_pairs
from cfgraph.data.query.filters import ItemFilter
from cfgraph.data.query.query import Query
from cfgraph.data.query.request import Request
from cfgraph.data.scale import Scale
from cfgraph.data.users import UserBatch
from cfgraph.model.engine import RatingsEngine
from cfgraph.model.promises.observations import (
    ALL_USERS,
    Check,
    Depth,
    ModelReplay,
    Observation,
    observe_error,
    observe_losses,
)
from cfgraph.model.promises.proofs import LENGTH_GROUPS, Proofs, length_group

_VERY_SHORT = 8  # ratings, below which calibration has few users of its own
_NEW_USER_LENGTHS = (1, 2, 3, 10)
_NEW_USER_RATINGS = 50  # that are checked of each, as in calibration
_FEWEST_LISTED = 250  # users whose top lists are served, only to check the intervals on them
_MOST_USERS = 2000  # who measure a rate to within about one point
# About how many calibration users stand behind one length of history, at most and at least.
_MOST_PEERS = 300
_FEWEST_PEERS = 100


class ServedUser(NamedTuple):
    """One user served from one history, and asked about their hidden ratings."""

    case: HoldoutUser
    predictions: Floats
    lower: Floats
    upper: Floats
    bounds: list[Bound]

    @property
    def length(self) -> int:
        return self.bounds[0].m


class UserGroup(NamedTuple):
    name: str
    users: list[ServedUser]
    peers: int  # the calibration users behind its bounds

    def allow(self, rate: float) -> float:
        """A calibrated rate is itself an estimate, so it may be two standard errors higher."""
        return rate + 2 * (rate * (1 - rate) / max(self.peers, 1)) ** 0.5


@dataclass(frozen=True, eq=False)
class RatingReplay(ModelReplay):
    engine: RatingsEngine

    def observe(self) -> Iterator[Observation]:
        if self.engine.guarantees.calibration is not None and self.held_out:
            yield from (self._check_intervals(group) for group in self.groups if group.users)
            yield from self._check_user_bounds()
            yield from map(self._check_population_bound, self.metrics)
            if self.depth >= Depth.MONITOR and self.query.request.max_risk is not None:
                yield from self._check_risk()
            if self.depth >= Depth.AUDIT:
                yield from self._check_intervals_by_item()
        if self.depth >= Depth.PROOFS and self.scale.width:
            yield from Proofs(self, self.engine.guarantees, self.held_out).observe()

    @property
    def scale(self) -> Scale:
        return self.engine.model.graph.scale

    @property
    def metrics(self) -> Sequence[str]:
        if self.depth >= Depth.AUDIT:
            return METRICS
        return ["error_rate" if self.scale.binary else "rmse"]

    @once
    def held_out(self) -> list[HoldoutUser]:
        """The promises are about items that a user has not rated yet, in the order they came."""
        split = self.split
        seed = self.seed
        test = split.test.with_pairs(unseen_pairs(split.train, split.test))
        if split.kind == "random":
            test = replace(test, times=None)
        rows = stream(seed, "audited").permutation(np.flatnonzero(test.has_entries))[:_MOST_USERS]
        is_known = split.train.has_entries[rows]
        returning = [
            HoldoutUser(row, shuffled(split.train, row, seed), in_order(test, row, seed))
            for row in rows[is_known]
        ]
        return returning + [holdout(test, row, seed) for row in rows[~is_known]]

    @once
    def everyone(self) -> UserGroup:
        calibration = self.engine.guarantees.calibration
        assert calibration is not None
        peers = min(calibration.users, _MOST_PEERS)
        return UserGroup(ALL_USERS, self._serve_all(self.held_out), peers)

    @once
    def groups(self) -> list[UserGroup]:
        """Those with promises of their own. Each length of history is calibrated by itself."""
        everyone = self.everyone
        if self.depth < Depth.AUDIT:
            return [everyone]
        members = {
            name: [user for user in everyone.users if length_group(user.length) == name]
            for name in LENGTH_GROUPS
        }
        members[f"m 0 to {_VERY_SHORT - 1}"] = [u for u in everyone.users if u.length < _VERY_SHORT]
        for m in _NEW_USER_LENGTHS:
            members[f"new, m = {m}"] = self._serve_all(list(self._cut_new_users(m)))
        peers = min(everyone.peers, _FEWEST_PEERS)
        return [everyone, *(UserGroup(name, users, peers) for name, users in members.items())]

    def _check_intervals(self, group: UserGroup) -> Observation:
        """The promise is for a random user, so every user weighs the same."""
        misses = round(1 - self.query.levels.coverage, 12)
        bound = self._bound_everyone("mae")
        bound = bound._replace(bound="interval", scope="rating", side="both", delta=misses)
        about = "the share of a user's new ratings that lay in their interval, averaged over users"
        check = self.make_check(bound, group.name, promise=track.INTERVALS, about=about)
        counts = np.array([len(user.predictions) for user in group.users])
        ratings, predictions, lower, upper = np.hstack(
            [(u.case.hidden.values, u.predictions, u.lower, u.upper) for u in group.users]
        )
        return Observation(
            check._replace(is_main=group is self.everyone),
            np.repeat([user.case.row for user in group.users], counts),
            loss=(ratings < lower) | (ratings > upper),
            limit=group.allow(misses),
            value=upper - lower,
            realised=2 * np.abs(ratings - predictions),
            vacuous=upper - lower >= self.scale.width,
            weight=np.repeat(1 / counts, counts),
        )

    def _check_intervals_by_item(self) -> Iterator[Observation]:
        """Nothing is promised for a group of items, but a reader may assume it."""
        users = self.everyone.users
        hidden = [user.case.hidden.items for user in users]
        support = self.engine.model.graph.moments.support[np.concatenate(hidden)]
        quartile = np.searchsorted(np.quantile(support, [0.25, 0.5, 0.75]), support)
        groups = {"all ratings": quartile >= 0}
        groups |= {f"item popularity, quartile {at + 1}": quartile == at for at in range(4)}
        request = replace(self.query.request, max_risk=None)
        step = math.ceil(len(users) / self.size_sample(_FEWEST_LISTED))
        is_listed = [np.zeros(len(items), bool) for items in hidden]
        for at, (items, _) in enumerate(self._recommend(users[::step], request)):
            is_listed[at * step] = np.isin(hidden[at * step], items)
        groups[f"top {request.n}"] = np.concatenate(is_listed)
        check, *columns = Observation.join([self._check_intervals(self.everyone)])
        for name, among in groups.items():
            own = check._replace(group=name, gates=False, is_main=False)
            yield Observation(own, *(column[among] for column in columns))._replace(weight=1.0)

    def _check_user_bounds(self) -> Iterator[Observation]:
        """Each is about a user's next so many ratings, so only users who gave that many count."""
        for group in self.groups:
            for user in group.users:
                for bound in user.bounds:
                    count = 1 if math.isnan(bound.horizon) else int(bound.horizon)
                    is_shown = bound.status != "heuristic" or self.depth >= Depth.AUDIT
                    if count > len(user.predictions) or not is_shown:
                        continue
                    about = f"the share of users whose {bound.metric} stayed within their own bound"
                    check = self.make_check(
                        bound, group.name, promise=track.USER_BOUND, about=about
                    )
                    check = check._replace(is_main=group is self.everyone)
                    ratings = user.case.hidden.values[:count]
                    error = measure(bound.metric, user.predictions[:count], ratings, self.scale)
                    yield observe_error(
                        check, bound, user.case.row, error, group.allow(bound.delta)
                    )

    def _check_population_bound(self, metric: str) -> Observation:
        users = self.everyone.users
        first = POPULATION_HORIZON
        about = f"the error on each user's first {first} new ratings, averaged over users"
        bound = self._bound_everyone(metric)
        check = self.make_check(
            bound, ALL_USERS, promise=track.POPULATION, about=about, is_main=True
        )
        each = (losses(metric, u.predictions, u.case.hidden.values, self.scale) for u in users)
        means = np.array([own[:first].mean() for own in each])
        return observe_losses(check, bound, [user.case.row for user in users], means, self.scale)

    def _check_risk(self) -> Iterator[Observation]:
        """The dislikes among the listed items that users went on to rate."""
        request = replace(self.query.request, with_bound=True)
        # A user is in several groups, and needs one list.
        users = {id(user): user for group in self.groups for user in group.users}
        lists = dict(zip(users, self._recommend(list(users.values()), request), strict=True))
        about = (
            "the share of dislikes among the listed items that a user rated, averaged over users"
        )
        for group in self.groups:
            name = f"--max-risk {request.max_risk:g}"
            if group is not self.everyone:
                name += f", {group.name}"
            bounds: dict[Check, Bound] = {}
            shares: dict[Check, dict[int, float]] = defaultdict(dict)
            for user in group.users:
                items, bound = lists[id(user)]
                ratings = user.case.hidden.values[np.isin(user.case.hidden.items, items)]
                if bound and len(ratings):
                    check = self.make_check(bound, name, promise="max_risk", about=about)
                    bounds.setdefault(check, bound)
                    shares[check][user.case.row] = 1 - self.scale.likes(ratings).mean()
            for check, by_user in shares.items():
                dislikes = np.array(list(by_user.values()))
                yield observe_losses(check, bounds[check], list(by_user), dislikes, self.scale)

    def _bound_everyone(self, metric: str) -> Bound:
        nobody = self.engine.model.users.batch(np.array([-1]))
        anyone = next(self.engine.guarantees.predictors.each(nobody))
        return self.engine.guarantees.calibrated.of_everyone(
            anyone, metric, self.query.levels.delta
        )

    def _recommend(
        self, users: Sequence[ServedUser], request: Request
    ) -> Iterator[tuple[Indices, Bound | None]]:
        """The list that each user is shown, and the bound under it if the request asks for one."""
        batch = UserBatch.of_new(Histories.together([user.case.history for user in users]))
        batch = batch._replace(rows=np.array([self._find_row(user.case) for user in users], int))
        for _, lists in self.engine.recommend(Query(batch, request, self.query.filter)):
            bounds = iter(lists.bounds)
            for items in np.split(lists.items, lists.lengths.cumsum())[:-1]:
                yield items, next(bounds, None) if len(items) else None

    def _find_row(self, case: HoldoutUser) -> int:
        return case.row if case.row < len(self.engine.model.users) else -1

    def _cut_new_users(self, m: int) -> Iterator[HoldoutUser]:
        is_known = self.split.train.has_entries
        for case in self.held_out:
            further = len(case.history.items) + len(case.hidden.items) - m
            if further > 0 and not is_known[case.row]:
                cut = with_last_hidden(case.row, case.ratings, further)
                yield cut._replace(hidden=cut.hidden.take(slice(_NEW_USER_RATINGS)))

    def _serve_all(self, cases: list[HoldoutUser]) -> list[ServedUser]:
        lengths = np.array([len(case.history.items) for case in cases])
        is_threaded = self.engine.guarantees.predictors.trained.gains_from_threads(lengths)
        return list(parallel(self._serve, cases, "Checking", is_threaded))

    def _serve(self, case: HoldoutUser) -> ServedUser:
        """Items beyond a saved model's own are skipped in a history, and unknown when asked."""
        size = self.engine.model.graph.size
        case = case._replace(history=case.history.take(case.history.items < size))
        items = np.where(case.hidden.items < size, case.hidden.items, -1)
        query = replace(self.query, filter=ItemFilter())
        user = self.engine.guarantees.predictors.of(self._find_row(case), case.history)
        predictions = user.predict(items)
        lower, upper = self.engine.guarantees.interval(
            user, items, predictions, query.levels.coverage
        )
        bounds = [
            self.engine.guarantees.calibrated.of_user(user, metric, predictions, query)
            for metric in self.metrics
        ]
        return ServedUser(case, predictions, lower, upper, bounds)
