"""The audit of a model of ratings: intervals, calibrated bounds, and the bounds on U."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from cfgraph.answers.lists import top_items
from cfgraph.base.arrays import Floats, Indices, stream
from cfgraph.base.threads import once, parallel
from cfgraph.bounds.losses import METRICS, losses, measure
from cfgraph.bounds.record import Bound
from cfgraph.evaluation.setup import Trial
from cfgraph.evaluation.tally import Check, Tally
from cfgraph.guarantees.calibration import further_ratings, intervals, risk_margin
from cfgraph.guarantees.certify import Question
from cfgraph.guarantees.episodes import Subject, shuffled, subject
from cfgraph.plugin import BoundMethod, Task
from cfgraph.ratings.data import Ratings
from cfgraph.ratings.splits import arrival_rank
from cfgraph.registry import CORE_BOUNDS, registry
from cfgraph.serving.audience import Histories
from cfgraph.serving.cases import Cases, has_entries, unseen_pairs
from cfgraph.training.model import Model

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
    """One user served from one history."""

    each: Subject
    task: Task
    predictions: Floats
    spread: Floats
    bounds: list[Bound]


@dataclass(frozen=True, eq=False)
class RatingsAudit:
    trial: Trial
    model: Model
    tally: Tally
    n: int
    delta: float
    coverage: float
    max_risk: float

    def run(self) -> None:
        if self.model.calibration is not None:
            self._calibrated()
        self._transductive()

    def _check(self, bound: Bound, group: str, gates: bool = True) -> Check:
        return Check.of(self.model, self.trial.split, bound, group, gates)

    @property
    def _seed(self) -> int:
        return self.model.plan.blueprint.seed + 1  # not the order that calibration used

    @once
    def _test(self) -> Ratings:
        split = self.trial.split
        return split.test.with_pairs(unseen_pairs(split.train, split.test))

    @once
    def _subjects(self) -> tuple[list[Subject], list[Subject]]:
        """Returning users and new ones. In a split by time, a new user's history comes first."""
        train, test, seed = self.trial.split.train, self._test, self._seed
        rows = stream(seed, "audited").permutation(np.flatnonzero(has_entries(test)))[:_MOST_USERS]
        known = has_entries(train)[rows]
        returning = [
            Subject(row, *shuffled(train, row, seed), *shuffled(test, row, seed))
            for row in rows[known]
        ]
        new = [subject(test, row, seed) for row in rows[~known]]
        if self.trial.split.kind == "time":
            ordered = arrival_rank(test.pairs(), seed)[0]
            for at, each in enumerate(new):
                start, stop = test.matrix.indptr[each.user : each.user + 2]
                first, later = (
                    ordered.take(part)
                    for part in np.split(np.arange(start, stop), [len(each.items)])
                )
                new[at] = Subject(each.user, first.item, first.value, later.item, later.value)
        return returning, new

    def _task(self, each: Subject, universe: Indices | None = None) -> Task:
        fitted = self.model.fitted
        return fitted.task(
            fitted.view(self.model.own(each.user)), each.items, each.ratings, universe
        )

    def _serve(self, each: Subject) -> _Outcome:
        fitted, task = self.model.fitted, self._task(each)
        predictions = fitted.predict(task, each.hidden_items)
        spread = fitted.spread(task, each.hidden_items, predictions)
        question = Question.of(task, None, self.delta)
        bounds = [self.model.certifier.user_bound(question, m, predictions) for m in METRICS]
        return _Outcome(each, replace(task, graph=fitted.view()), predictions, spread, bounds)

    def _calibrated(self) -> None:
        returning, new = self._subjects
        whole = list(parallel(self._serve, returning + new, "Auditing"))
        if not whole:
            return
        users = self.model.calibration.users  # type: ignore[union-attr]
        self._user_bounds(whole, lambda _: "all users", users)
        self._user_bounds(whole, length_group, min(users, _BAND_USERS), gates=False)
        self._intervals(whole, "all users", users, gates=True)
        self._subgroups(whole, returning, users)
        self._means(whole)
        for m in SHORT_HISTORIES:
            short = list(
                parallel(self._serve, [_cut(each, m) for each in new if len(each.items) >= m])
            )
            self._user_bounds(short, lambda _, m=m: f"new, m = {m}", min(users, _BAND_USERS))
            self._intervals(short, f"new, m = {m}", min(users, _BAND_USERS), gates=True)

    def _user_bounds(
        self, outcomes: list[_Outcome], group: Any, users: int, gates: bool = True
    ) -> None:
        scale = self.model.ratings.scale
        for each, task, predictions, _, bounds in outcomes:
            count = further_ratings(len(task.rated))
            for bound in bounds if len(predictions) >= count else ():
                error = measure(
                    bound.metric, predictions[:count], each.hidden_ratings[:count], scale
                )
                check = self._check(bound, group(bound.m), gates)
                self.tally.add(
                    check,
                    each.user,
                    error > bound.value + 1e-9,
                    bound.value,
                    error,
                    bound.vacuous,
                    1.0,
                    users,
                )

    def _intervals(
        self,
        outcomes: list[_Outcome],
        group: str,
        users: int,
        gates: bool = False,
        among: Any = None,
    ) -> None:
        """The promise is for a random user, so the rows that gate weigh every user alike."""
        scale, calibration = self.model.ratings.scale, self.model.calibration
        for each, task, predictions, spread, bounds in outcomes:
            lower, upper = intervals(
                calibration, len(task.rated), self.coverage, predictions, spread, scale
            )
            at, truth = slice(None) if among is None else among(each), each.hidden_ratings
            like = bounds[0]._replace(
                bound="interval",
                scope="rating",
                metric="mae",
                side="both",
                delta=round(1 - self.coverage, 12),
            )
            self.tally.add(
                self._check(like, group, gates), each.user, ((truth < lower) | (truth > upper))[at],
                (upper - lower)[at], 2 * np.abs(truth - predictions)[at],
                (upper - lower >= scale.width)[at],
                1 / len(truth) if gates else 1.0, users,
            )  # fmt: skip

    def _subgroups(self, whole: list[_Outcome], returning: list[Subject], users: int) -> None:
        self._intervals(whole, "all ratings", users)
        for name in dict.fromkeys(length_group(low) for low, _ in LENGTH_GROUPS):
            self._intervals(
                [o for o in whole if length_group(len(o.task.rated)) == name], name, users
            )
        support = self.model.graph.moments.support
        cuts = np.quantile(
            np.concatenate([support[o.each.hidden_items] for o in whole]), [0.25, 0.5, 0.75]
        )
        quartile = np.searchsorted(cuts, support)
        for at in range(4):
            name = f"item popularity, quartile {at + 1}"
            self._intervals(
                whole, name, users, among=lambda each, at=at: quartile[each.hidden_items] == at
            )
        rows = np.array([each.user for each in returning], int)
        given = Histories.of(self.trial.split.train).take(rows)
        top = top_items(
            self.model,
            self.trial.request(Cases(rows, given, given), False),
            min(self.n, len(support)),
        )
        lists = dict(zip(rows.tolist(), top, strict=True))
        self._intervals(
            whole[: len(rows)],
            f"top {self.n}",
            users,
            among=lambda each: np.isin(each.hidden_items, lists[each.user]),
        )

    def _means(self, whole: list[_Outcome]) -> None:
        certifier, scale = self.model.certifier, self.model.ratings.scale
        question = Question.of(whole[0].task, None, self.delta)
        users = np.array([outcome.each.user for outcome in whole])
        for metric in METRICS:
            bound = certifier.population_bound(question, metric)
            means = [
                losses(metric, o.predictions, o.each.hidden_ratings, scale).mean() for o in whole
            ]
            self.tally.add(
                self._check(bound, "all users"), users, False, bound.value, means, bound.vacuous
            )
        least = self.model.calibration.risk_threshold(self.max_risk, self.delta)  # type: ignore[union-attr]
        passed = [
            o.each.hidden_ratings[risk_margin(o.predictions, o.spread, scale) >= least]
            for o in whole
        ]
        shares = [1 - scale.likes(ratings).mean() for ratings in passed if len(ratings)]
        bound, served = (
            certifier.risk_bound(question, self.max_risk),
            users[[len(r) > 0 for r in passed]],
        )
        self.tally.add(
            self._check(bound, f"--max-risk {self.max_risk:g}"),
            served,
            False,
            bound.value,
            np.array(shares),
            bound.vacuous,
        )

    def _draws(self) -> Iterator[Subject]:
        """X is each user's own items. In a random split S is redrawn from it: a third, or less."""
        returning, new = self._subjects
        random, subjects = stream(self._seed, "draws"), returning + new
        for at in random.permutation(len(subjects)):
            each = subjects[at]
            if self.trial.split.kind in ("random", "users"):
                items, ratings = (
                    np.append(each.items, each.hidden_items),
                    np.append(each.ratings, each.hidden_ratings),
                )
                drawn, rest = np.split(
                    random.permutation(len(items)), [min(-(-len(items) // 3), 200)]
                )
                each = Subject(each.user, items[drawn], ratings[drawn], items[rest], ratings[rest])
            yield each

    def _certify(self, each: Subject) -> list[tuple[Bound, float]]:
        items = np.append(each.items, each.hidden_items)
        task = self._task(each, items)
        hidden = np.isin(each.hidden_items, task.items)
        if not (hidden.any() and len(task.rated)):
            return []
        predictions, truth = (
            self.model.fitted.predict(task, each.hidden_items[hidden]),
            each.hidden_ratings[hidden],
        )
        kinds = {*CORE_BOUNDS, *registry.all(BoundMethod)} - {"calibrated"}
        bounds = self.model.certifier.bounds(Question.of(task, items, self.delta), kinds)
        return [
            (bound, measure(bound.metric, predictions, truth, task.graph.scale)) for bound in bounds
        ]

    def _transductive(self) -> None:
        fitted = self.model.fitted
        fast = fitted.offers("prefixes") or fitted.graph.size < 1000
        draws = list(self._draws())[: _MOST_DRAWS if fast else _SLOW_DRAWS]
        for each, found in zip(
            draws, parallel(self._certify, draws, "Auditing bounds"), strict=True
        ):
            for bound, error in found:
                observed = each.user, error > bound.value + 1e-9, bound.value, error, bound.vacuous
                self.tally.add(self._check(bound, "all users"), *observed)
                if bound.bound == "sequential" and bound.metric == "rmse":
                    self.tally.add(
                        self._check(bound, length_group(bound.m), gates=False), *observed
                    )


def _cut(each: Subject, m: int) -> Subject:
    """The first m as the history, and the next ten hidden."""
    items, ratings = (
        np.append(each.items, each.hidden_items),
        np.append(each.ratings, each.hidden_ratings),
    )
    hidden = slice(m, m + further_ratings(m))
    return Subject(each.user, items[:m], ratings[:m], items[hidden], ratings[hidden])
