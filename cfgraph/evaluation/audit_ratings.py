"""The audit of a model of ratings: intervals, calibrated bounds, and the bounds on U."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from cfgraph.base.arrays import Flags, Floats, stream
from cfgraph.base.threads import once, parallel
from cfgraph.data.cases import Cases, unseen_pairs
from cfgraph.data.histories import Histories
from cfgraph.data.splits import arrival_rank
from cfgraph.engine import Engine
from cfgraph.evaluation.setup import Trial
from cfgraph.evaluation.tally import Check, Observed, Tally
from cfgraph.plugin import BoundMethod
from cfgraph.ranking.ranker import RecommendOptions
from cfgraph.registry import CORE_BOUNDS, registry
from cfgraph.uncertainty.bound import Bound
from cfgraph.uncertainty.calibration import Rules
from cfgraph.uncertainty.episodes import HoldoutUser, holdout, shuffled
from cfgraph.uncertainty.explicit import ExplicitGuarantees
from cfgraph.uncertainty.formulas.losses import METRICS, losses, measure
from cfgraph.uncertainty.guarantees import Promise

SHORT_HISTORIES = (1, 3, 10)
LENGTH_GROUPS = ((0, 20), (20, 50), (50, 150), (150, None))
_MOST_USERS = 2000
_MOST_DRAWS = 400
_SLOW_DRAWS = 60  # for learners that refit for every prefix
_BAND_USERS = 100  # the fewest that a short band is calibrated on, if there are as many


def length_group(m: int) -> str:
    low, high = next(group for group in LENGTH_GROUPS if group[1] is None or m < group[1])
    return f"m ≥ {low}" if high is None else f"m {low} to {high - 1}"


class _Outcome(NamedTuple):
    """One user served from one history, and asked about their hidden ratings."""

    each: HoldoutUser
    predictions: Floats
    lower: Floats
    upper: Floats
    safe: Flags
    bounds: list[Bound]

    @property
    def length(self) -> int:
        return self.bounds[0].m


@dataclass(frozen=True, eq=False)
class RatingsAudit:
    trial: Trial
    engine: Engine
    guarantees: ExplicitGuarantees
    tally: Tally
    promise: Promise

    def run(self) -> None:
        if self.guarantees.calibration is not None:
            self._calibrated(self.guarantees.calibration.users)
        self._transductive()

    def _check(self, bound: Bound, group: str, gates: bool = True) -> Check:
        return Check.of(self.engine.model, self.trial.split, bound, group, gates)

    @property
    def _seed(self) -> int:
        return self.trial.seed + 1  # not the order that calibration used

    @once
    def _users(self) -> tuple[list[HoldoutUser], list[HoldoutUser]]:
        """Returning users and new ones. In a split by time, a new user's history comes first."""
        train, test, seed = self.trial.split.train, self.trial.split.test, self._seed
        test = test.with_pairs(unseen_pairs(train, test))
        rows = stream(seed, "audited").permutation(np.flatnonzero(test.has_entries))[:_MOST_USERS]
        known = train.has_entries[rows]
        returning = [
            HoldoutUser(row, shuffled(train, row, seed), shuffled(test, row, seed))
            for row in rows[known]
        ]
        new = [holdout(test, row, seed) for row in rows[~known]]
        if self.trial.split.kind == "time":
            ordered = Histories(test.matrix.indptr, *arrival_rank(test.pairs(), seed)[0][1:])
            for at, each in enumerate(new):
                every, m = ordered.history(each.row), len(each.history.items)
                new[at] = HoldoutUser(each.row, every.take(slice(m)), every.take(slice(m, None)))
        return returning, new

    def _serve(self, each: HoldoutUser) -> _Outcome:
        guarantees, levels, items = self.guarantees, self.promise.levels, each.hidden.items
        user, is_safe = (
            guarantees.predictors.of(*each[:2]),
            guarantees.criteria(self.promise).is_safe,
        )
        assert is_safe is not None
        predictions = user.predict(items)
        ends = guarantees.interval(user, items, predictions, levels.coverage)
        bounds = [guarantees.user_bound(user, m, predictions, levels.delta) for m in METRICS]
        return _Outcome(each, predictions, *ends, is_safe(user, items, predictions), bounds)

    def _calibrated(self, users: int) -> None:
        returning, new = self._users
        whole = list(parallel(self._serve, returning + new, "Auditing"))
        if not whole:
            return
        self._user_bounds(whole, lambda _: "all users", users)
        self._user_bounds(whole, length_group, min(users, _BAND_USERS), gates=False)
        self._intervals(whole, "all users", users, gates=True)
        self._subgroups(whole, returning, users)
        self._means(whole)
        for m in SHORT_HISTORIES:
            cut = [_cut(each, m) for each in new if len(each.history.items) >= m]
            short = list(parallel(self._serve, cut))
            self._user_bounds(short, lambda _, m=m: f"new, m = {m}", min(users, _BAND_USERS))
            self._intervals(short, f"new, m = {m}", min(users, _BAND_USERS), gates=True)

    def _user_bounds(
        self, outcomes: list[_Outcome], group: Any, users: int, gates: bool = True
    ) -> None:
        scale = self.engine.model.graph.scale
        for outcome in outcomes:
            count, truth = Rules().horizon(outcome.length), outcome.each.hidden.values
            for bound in outcome.bounds if len(truth) >= count else ():
                error = measure(bound.metric, outcome.predictions[:count], truth[:count], scale)
                observed = Observed.against(bound, outcome.each.row, error)
                self.tally.add(self._check(bound, group(bound.m), gates), observed, users)

    def _intervals(
        self,
        outcomes: list[_Outcome],
        group: str,
        users: int,
        gates: bool = False,
        among: Any = None,
    ) -> None:
        """The promise is for a random user, so the rows that gate weigh every user alike."""
        width, miss = (
            self.engine.model.graph.scale.width,
            round(1 - self.promise.levels.coverage, 12),
        )
        for each, predictions, lower, upper, _, bounds in outcomes:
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
                1 / len(truth) if gates else 1.0,
            )
            self.tally.add(self._check(like, group, gates), observed, users)

    def _subgroups(self, whole: list[_Outcome], returning: list[HoldoutUser], users: int) -> None:
        self._intervals(whole, "all ratings", users)
        for name in dict.fromkeys(length_group(low) for low, _ in LENGTH_GROUPS):
            self._intervals([o for o in whole if length_group(o.length) == name], name, users)
        support, n = self.engine.model.graph.moments.support, self.promise.options.n
        rated = np.concatenate([support[o.each.hidden.items] for o in whole])
        quartile = np.searchsorted(np.quantile(rated, [0.25, 0.5, 0.75]), support)
        for at in range(4):
            name = f"item popularity, quartile {at + 1}"
            self._intervals(
                whole, name, users, among=lambda each, at=at: quartile[each.hidden.items] == at
            )
        rows = np.array([each.row for each in returning], int)
        given = Histories.of(self.trial.split.train).take(rows)
        query = self.trial.query(Cases(rows, given, given), False)
        top = self.engine.top_items(query, RecommendOptions(n=min(n, len(support))))
        lists = dict(zip(rows.tolist(), top, strict=True))
        self._intervals(
            whole[: len(rows)],
            f"top {n}",
            users,
            among=lambda each: np.isin(each.hidden.items, lists[each.row]),
        )

    def _means(self, whole: list[_Outcome]) -> None:
        guarantees, scale = self.guarantees, self.engine.model.graph.scale
        anyone, delta = (
            guarantees.predictors.of(-1, whole[0].each.history),
            self.promise.levels.delta,
        )
        users, risk = np.array([o.each.row for o in whole]), self.promise.options.max_risk or 0.0
        for metric in METRICS:
            bound = guarantees.population_bound(anyone, metric, delta)
            means = [
                losses(metric, o.predictions, o.each.hidden.values, scale).mean() for o in whole
            ]
            self.tally.add(
                self._check(bound, "all users"), Observed.against(bound, users, np.array(means))
            )
        passed = [o.each.hidden.values[o.safe] for o in whole]
        shares = np.array([1 - scale.likes(ratings).mean() for ratings in passed if len(ratings)])
        bound, served = (
            guarantees.risk_bound(anyone, risk, delta),
            users[[len(r) > 0 for r in passed]],
        )
        self.tally.add(
            self._check(bound, f"--max-risk {risk:g}"), Observed.against(bound, served, shares)
        )

    def _draws(self) -> Iterator[HoldoutUser]:
        """X is each user's own items. In a random split S is redrawn from it: a third, or less."""
        returning, new = self._users
        random, users = stream(self._seed, "draws"), returning + new
        for at in random.permutation(len(users)):
            each = users[at]
            if self.trial.split.kind in ("random", "users"):
                every = each.history.followed_by(each.hidden)
                size = len(every.items)
                drawn, rest = np.split(random.permutation(size), [min(-(-size // 3), 200)])
                each = HoldoutUser(each.row, every.take(drawn), every.take(rest))
            yield each

    def _certify(self, each: HoldoutUser) -> list[tuple[Bound, float]]:
        user = self.guarantees.predictors.of(
            *each[:2], np.append(each.history.items, each.hidden.items)
        )
        hidden = each.hidden.take(np.isin(each.hidden.items, user.task.items))
        if not (len(hidden.items) and user.length):
            return []
        predictions, scale = user.predict(hidden.items), user.task.graph.scale
        kinds = {*CORE_BOUNDS, *registry.all(BoundMethod)} - {"calibrated"}
        bounds = self.guarantees.bounds(user, self.promise.levels.delta, kinds)
        return [(b, measure(b.metric, predictions, hidden.values, scale)) for b in bounds]

    def _transductive(self) -> None:
        trained = self.guarantees.predictors.trained
        fast = trained.offers("prefixes") or trained.graph.size < 1000
        draws = list(self._draws())[: _MOST_DRAWS if fast else _SLOW_DRAWS]
        for each, found in zip(
            draws, parallel(self._certify, draws, "Auditing bounds"), strict=True
        ):
            for bound, error in found:
                observed = Observed.against(bound, each.row, error)
                self.tally.add(self._check(bound, "all users"), observed)
                if bound.bound == "sequential" and bound.metric == "rmse":
                    self.tally.add(self._check(bound, length_group(bound.m), gates=False), observed)


def _cut(each: HoldoutUser, m: int) -> HoldoutUser:
    """The first m as the history, and the next ten hidden."""
    every = each.history.followed_by(each.hidden)
    return HoldoutUser(each.row, every.take(slice(m)), every.take(slice(m, m + Rules().horizon(m))))
