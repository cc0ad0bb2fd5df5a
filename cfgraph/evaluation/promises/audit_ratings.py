"""The audit of a model of ratings: intervals, calibrated bounds, lists, and the proved bounds."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple, TypeVar

import numpy as np

from cfgraph.base.arrays import Flags, Floats, Indices, stream
from cfgraph.base.threads import once, parallel
from cfgraph.bounds.bound import Bound
from cfgraph.bounds.calibrated.calibration import POPULATION_HORIZON, Calibration
from cfgraph.bounds.calibrated.holdout import (
    HoldoutUser,
    holdout,
    in_order,
    shuffled,
    with_last_hidden,
)
from cfgraph.bounds.formulas.losses import METRICS, losses, measure
from cfgraph.data.cases import unseen_pairs
from cfgraph.data.histories import Histories
from cfgraph.data.query.filters import ItemFilter
from cfgraph.data.query.query import Query
from cfgraph.data.query.request import Request
from cfgraph.data.users import UserBatch
from cfgraph.evaluation.promises.audit_proved import ProvedAudit
from cfgraph.evaluation.promises.tally import Check, Observed, Tally
from cfgraph.evaluation.setup import Trial
from cfgraph.model.engine import Engine
from cfgraph.ranking.ratings.guarantees import ExplicitGuarantees

T = TypeVar("T")
SHORT_HISTORIES = (1, 2, 3, 10)
LENGTH_GROUPS = ((0, 20), (20, 50), (50, 150), (150, None))
_VERY_SHORT = 8
_MOST_USERS = 2000
_BAND_USERS = 100  # about the fewest that a band is calibrated on, if there are as many


def length_group(m: int) -> str:
    low, high = next(group for group in LENGTH_GROUPS if group[1] is None or m < group[1])
    return f"m ≥ {low}" if high is None else f"m {low} to {high - 1}"


class _Outcome(NamedTuple):
    """One user served from one history, and asked about their hidden ratings."""

    each: HoldoutUser
    predictions: Floats
    lower: Floats
    upper: Floats
    bounds: list[Bound]

    @property
    def length(self) -> int:
        return self.bounds[0].m


class _Group(NamedTuple):
    name: str
    outcomes: list[_Outcome]
    peers: int  # the calibration users behind its bounds
    gates: bool = True  # whether it has a promise of its own


@dataclass(frozen=True, eq=False)
class RatingsAudit:
    trial: Trial
    engine: Engine
    guarantees: ExplicitGuarantees
    tally: Tally
    query: Query  # the lists that `max_risk` is checked on

    def run(self) -> None:
        if self.guarantees.calibration is not None:
            self._calibrated(self.guarantees.calibration)
        returning, new = self._users
        proved = ProvedAudit(self.engine.model, self.guarantees, self.query.levels.delta)
        is_redrawn = self.trial.split.kind in ("random", "users", "last")
        for bound, observed in proved.run(returning + new, is_redrawn, self._seed):
            self.tally.add(self._check(bound, "all users"), observed)
            if bound.bound == "sequential" and bound.metric == "rmse":
                self.tally.add(self._check(bound, length_group(bound.m), gates=False), observed)

    def _check(self, bound: Bound, group: str, gates: bool = True) -> Check:
        return Check.of(self.engine.model, self.trial.split, bound, group, gates)

    @property
    def _seed(self) -> int:
        return self.trial.seed + 1  # not the order that calibration used

    @property
    def _unfiltered(self) -> Query:
        return replace(self.query, filter=ItemFilter())

    @once
    def _users(self) -> tuple[list[HoldoutUser], list[HoldoutUser]]:
        """Returning users and new ones. Hidden ratings are in the order that they came."""
        train, test, seed = self.trial.split.train, self.trial.split.test, self._seed
        test = test.with_pairs(unseen_pairs(train, test))
        if self.trial.split.kind == "random":
            test = replace(test, times=None)
        rows = stream(seed, "audited").permutation(np.flatnonzero(test.has_entries))[:_MOST_USERS]
        known = train.has_entries[rows]
        returning = [
            HoldoutUser(r, shuffled(train, r, seed), in_order(test, r, seed)) for r in rows[known]
        ]
        return returning, [holdout(test, row, seed) for row in rows[~known]]

    def _each(
        self, work: Callable[[HoldoutUser], T], users: list[HoldoutUser], label: str = ""
    ) -> list[T]:
        lengths = np.array([len(each.history.items) for each in users])
        threaded = self.guarantees.predictors.trained.gains_from_threads(lengths)
        return list(parallel(work, users, label, threaded))

    def _serve(self, each: HoldoutUser) -> _Outcome:
        guarantees, items = self.guarantees, each.hidden.items
        user = guarantees.predictors.of(each.row, each.history)
        predictions = user.predict(items)
        ends = guarantees.interval(user, items, predictions, self.query.levels.coverage)
        bounds = [
            guarantees.calibrated.of_user(user, m, predictions, self._unfiltered) for m in METRICS
        ]
        return _Outcome(each, predictions, *ends, bounds)

    def _calibrated(self, calibration: Calibration) -> None:
        returning, new = self._users
        if not (whole := self._each(self._serve, returning + new, "Auditing")):
            return
        everyone, peers = (
            _Group("all users", whole, calibration.users),
            min(calibration.users, _BAND_USERS),
        )
        names = dict.fromkeys(length_group(low) for low, _ in LENGTH_GROUPS)
        by_length = [
            _Group(name, [o for o in whole if length_group(o.length) == name], peers)
            for name in names
        ]
        by_length.append(
            _Group(f"m 0 to {_VERY_SHORT - 1}", [o for o in whole if o.length < _VERY_SHORT], peers)
        )
        short = []
        for m in SHORT_HISTORIES:
            cut = [
                with_last_hidden(u.row, u.ratings, len(u.ratings.items) - m)
                for u in new
                if len(u.ratings.items) > m
            ]
            cut = [each._replace(hidden=each.hidden.take(slice(50))) for each in cut]
            short.append(_Group(f"new, m = {m}", self._each(self._serve, cut), peers))
        for group in (everyone, *by_length, *short):
            self._user_bounds(group)
            self._intervals(group)
        self._subgroups(everyone._replace(gates=False))
        self._means(whole)
        self._risk([everyone, *by_length], whole)
        for group in short:
            self._risk([group], group.outcomes)

    def _user_bounds(self, group: _Group) -> None:
        scale = self.engine.model.graph.scale
        for outcome in group.outcomes:
            truth = outcome.each.hidden.values
            for bound in outcome.bounds:
                if (count := 1 if math.isnan(bound.horizon) else int(bound.horizon)) <= len(truth):
                    error = measure(bound.metric, outcome.predictions[:count], truth[:count], scale)
                    observed = Observed.against(bound, outcome.each.row, error)
                    self.tally.add(self._check(bound, group.name), observed, group.peers)

    def _intervals(
        self, group: _Group, among: Callable[[HoldoutUser], Flags] | None = None
    ) -> None:
        """The promise is for a random user, so the rows that gate weigh every user alike."""
        width, miss = (
            self.engine.model.graph.scale.width,
            round(1 - self.query.levels.coverage, 12),
        )
        for each, predictions, lower, upper, bounds in group.outcomes:
            at, truth = slice(None) if among is None else among(each), each.hidden.values
            like = bounds[0]._replace(
                bound="interval", scope="rating", metric="mae", side="both", delta=miss
            )
            observed = Observed(
                each.row,
                ((truth < lower) | (truth > upper))[at],
                (upper - lower)[at],
                2 * np.abs(truth - predictions)[at],
                (upper - lower >= width)[at],
                1 / len(truth) if group.gates else 1.0,
            )
            self.tally.add(self._check(like, group.name, group.gates), observed, group.peers)

    def _subgroups(self, everyone: _Group) -> None:
        self._intervals(everyone._replace(name="all ratings"))
        support, options = self.engine.model.graph.moments.support, self.query.request
        rated = np.concatenate([support[o.each.hidden.items] for o in everyone.outcomes])
        quartile = np.searchsorted(np.quantile(rated, [0.25, 0.5, 0.75]), support)
        for at in range(4):
            group = everyone._replace(name=f"item popularity, quartile {at + 1}")
            self._intervals(group, partial(_is_among, quartile == at))
        lists = self._lists(everyone.outcomes, replace(options, max_risk=None))
        group = everyone._replace(name=f"top {options.n}")
        self._intervals(group, lambda each: np.isin(each.hidden.items, lists[each.row][0]))

    def _means(self, whole: list[_Outcome]) -> None:
        guarantees, scale, first = (
            self.guarantees,
            self.engine.model.graph.scale,
            slice(POPULATION_HORIZON),
        )
        anyone = guarantees.predictors.of(-1, whole[0].each.history.take(slice(0)))
        users = np.array([o.each.row for o in whole])
        for metric in METRICS:
            bound = guarantees.calibrated.of_everyone(anyone, metric, self.query.levels.delta)
            means = [
                losses(metric, o.predictions[first], o.each.hidden.values[first], scale).mean()
                for o in whole
            ]
            self.tally.add(
                self._check(bound, "all users"), Observed.against(bound, users, np.array(means))
            )

    def _lists(
        self, outcomes: Sequence[_Outcome], options: Request
    ) -> dict[int, tuple[Indices, Bound | None]]:
        """By user: the list that `recommend` shows them, and the bound under it if asked for."""
        rows = np.array([o.each.row for o in outcomes], int)
        users = UserBatch.of_new(Histories.together([o.each.history for o in outcomes]))
        query = Query(users._replace(rows=rows), options, self.query.filter)
        found = {}
        for span, lists in self.engine.recommend(query):
            bounds = iter(lists.bounds)
            for row, items in zip(
                rows[span], np.split(lists.items, lists.lengths.cumsum()), strict=False
            ):
                found[int(row)] = items, next(bounds, None) if len(items) else None
        return found

    def _risk(self, groups: list[_Group], served: list[_Outcome]) -> None:
        """The dislikes among the listed items that users went on to rate."""
        options, scale = self.query.request, self.engine.model.graph.scale
        lists = self._lists(served, replace(options, with_bound=True)) if served else {}
        for group in groups:
            name = f"--max-risk {options.max_risk:g}" + f", {group.name}" * (
                group.name != "all users"
            )
            seen: dict[str, list[tuple[Bound, int, float]]] = {}
            for each, *_ in group.outcomes:
                items, bound = lists[each.row]
                if bound and len(ratings := each.hidden.values[np.isin(each.hidden.items, items)]):
                    seen.setdefault(bound.status, []).append(
                        (bound, each.row, 1 - scale.likes(ratings).mean())
                    )
            for bounds, users, shares in (zip(*rows, strict=True) for rows in seen.values()):
                observed = Observed.against(bounds[0], np.array(users), np.array(shares))
                self.tally.add(self._check(bounds[0], name), observed)


def _is_among(items: Flags, each: HoldoutUser) -> Flags:
    return items[each.hidden.items]
