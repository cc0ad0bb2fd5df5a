"""The users of a split of ratings, served as a request would be, and the groups that they form."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from cfgraph.base.arrays import Floats, Indices, stream
from cfgraph.base.threads import once, parallel
from cfgraph.bounds.bound import Bound
from cfgraph.bounds.calibrated.holdout import (
    HoldoutUser,
    holdout,
    in_order,
    shuffled,
    with_last_hidden,
)
from cfgraph.bounds.formulas.losses import METRICS
from cfgraph.data.histories import Histories, unseen_pairs
from cfgraph.data.query.filters import ItemFilter
from cfgraph.data.query.query import Query
from cfgraph.data.query.request import Request
from cfgraph.data.scale import Scale
from cfgraph.data.users import UserBatch
from cfgraph.model.promises.observations import ALL_USERS, Depth, ModelReplay
from cfgraph.ranking.ratings.guarantees import ExplicitGuarantees

LENGTH_GROUPS = ("m 0 to 19", "m 20 to 49", "m 50 to 149", "m ≥ 150")
_LENGTH_LIMITS = (20, 50, 150)
_VERY_SHORT = 8  # ratings, below which calibration has few users of its own
_NEW_USER_LENGTHS = (1, 2, 3, 10)
_NEW_USER_RATINGS = 50  # that are checked of each, as in calibration
_MOST_USERS = 2000  # who measure a rate to within about one point
# About how many calibration users stand behind one length of history, at most and at least.
_MOST_PEERS = 300
_FEWEST_PEERS = 100


def length_group(m: int) -> str:
    return LENGTH_GROUPS[int(np.searchsorted(_LENGTH_LIMITS, m, side="right"))]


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
class RatingCases:
    replay: ModelReplay
    guarantees: ExplicitGuarantees

    @property
    def scale(self) -> Scale:
        return self.replay.engine.model.graph.scale

    @property
    def metrics(self) -> Sequence[str]:
        if self.replay.depth >= Depth.AUDIT:
            return METRICS
        return ["error_rate" if self.scale.binary else "rmse"]

    @once
    def held_out(self) -> list[HoldoutUser]:
        """The promises are about items that a user has not rated yet, in the order they came."""
        split = self.replay.split
        seed = self.replay.seed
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
        """Without a calibration nothing was promised to anyone."""
        calibration = self.guarantees.calibration
        if calibration is None:
            return UserGroup(ALL_USERS, [], 0)
        served = self._serve_all(self.held_out)
        return UserGroup(ALL_USERS, served, min(calibration.users, _MOST_PEERS))

    @once
    def groups(self) -> list[UserGroup]:
        """Those with promises of their own. Each length of history is calibrated by itself."""
        everyone = self.everyone
        if self.replay.depth < Depth.AUDIT or not everyone.users:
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

    def bound_everyone(self, metric: str) -> Bound:
        anyone = next(self.guarantees.predictors.each(self._nobody()))
        return self.guarantees.calibrated.of_everyone(
            anyone, metric, self.replay.query.levels.delta
        )

    def recommend(
        self, users: Sequence[ServedUser], request: Request
    ) -> Iterator[tuple[Indices, Bound | None]]:
        """The list that each user is shown, and the bound under it if the request asks for one."""
        batch = UserBatch.of_new(Histories.together([user.case.history for user in users]))
        batch = batch._replace(rows=np.array([self._find_row(user.case) for user in users], int))
        for _, lists in self.replay.engine.recommend(
            Query(batch, request, self.replay.query.filter)
        ):
            bounds = iter(lists.bounds)
            for items in np.split(lists.items, lists.lengths.cumsum())[:-1]:
                yield items, next(bounds, None) if len(items) else None

    def _nobody(self) -> UserBatch:
        return self.replay.engine.model.users.batch(np.array([-1]))

    def _find_row(self, case: HoldoutUser) -> int:
        return case.row if case.row < len(self.replay.engine.model.users) else -1

    def _cut_new_users(self, m: int) -> Iterator[HoldoutUser]:
        is_known = self.replay.split.train.has_entries
        for case in self.held_out:
            further = len(case.history.items) + len(case.hidden.items) - m
            if further > 0 and not is_known[case.row]:
                cut = with_last_hidden(case.row, case.ratings, further)
                yield cut._replace(hidden=cut.hidden.take(slice(_NEW_USER_RATINGS)))

    def _serve_all(self, cases: list[HoldoutUser]) -> list[ServedUser]:
        lengths = np.array([len(case.history.items) for case in cases])
        is_threaded = self.guarantees.predictors.trained.gains_from_threads(lengths)
        return list(parallel(self._serve, cases, "Checking", is_threaded))

    def _serve(self, case: HoldoutUser) -> ServedUser:
        """Items beyond a saved model's own are skipped in a history, and unknown when asked."""
        size = self.replay.engine.model.graph.size
        case = case._replace(history=case.history.take(case.history.items < size))
        items = np.where(case.hidden.items < size, case.hidden.items, -1)
        query = replace(self.replay.query, filter=ItemFilter())
        user = self.guarantees.predictors.of(self._find_row(case), case.history)
        predictions = user.predict(items)
        lower, upper = self.guarantees.interval(user, items, predictions, query.levels.coverage)
        bounds = [
            self.guarantees.calibrated.of_user(user, metric, predictions, query)
            for metric in self.metrics
        ]
        return ServedUser(case, predictions, lower, upper, bounds)
