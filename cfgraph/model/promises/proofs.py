"""The proved bounds beside the true errors. X is each user's own items, whose ratings are known."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np

from cfgraph.base.arrays import stream
from cfgraph.base.threads import parallel
from cfgraph.bounds.calibrated.holdout import HoldoutUser
from cfgraph.bounds.formulas.losses import METRICS, losses, to_metric
from cfgraph.bounds.proved import asked, premises
from cfgraph.bounds.proved.population import Member, PopulationBounds
from cfgraph.bounds.proved.premises import refute_draw
from cfgraph.bounds.proved.transductive import Evidence
from cfgraph.learners.predict.user import UserPredictor
from cfgraph.model.promises.observations import (
    ALL_USERS,
    Check,
    ModelReplay,
    Observation,
    observe_error,
    observe_losses,
)
from cfgraph.ranking.ratings.guarantees import ExplicitGuarantees

LENGTH_GROUPS = ("m 0 to 19", "m 20 to 49", "m 50 to 149", "m ≥ 150")
_LENGTH_LIMITS = (20, 50, 150)
# Each draw takes dozens of refits, so these limit the time.
_MOST_DRAWS = 400
_FIRST_DRAWS = 80  # the others follow if a bound failed too often in these
_SLOW_DRAWS = 60  # for learners without closed forms, on more than `_FEW_ITEMS`
_FEW_ITEMS = 1000
_LONGEST_DRAW = 200
_QUESTIONS = 20  # as many as a user may be willing to answer


def length_group(m: int) -> str:
    return LENGTH_GROUPS[int(np.searchsorted(_LENGTH_LIMITS, m, side="right"))]


class _ProvedUser(NamedTuple):
    row: int
    mean_losses: dict[str, float]  # on the hidden ratings, by metric
    seen: list[Observation]  # of their own bounds
    member: Member | None
    answers: asked.Answers


@dataclass(frozen=True, eq=False)
class Proofs:
    replay: ModelReplay
    guarantees: ExplicitGuarantees
    held_out: list[HoldoutUser]

    def observe(self) -> Iterator[Observation]:
        replay = self.replay
        trained = self.guarantees.predictors.trained
        draws, faults = self._draw_histories()
        population = PopulationBounds(trained, self.guarantees.proved.references, None, faults)
        is_threaded = trained.gains_from_threads(np.array([len(d.history.items) for d in draws]))
        first = replay.size_sample(_FIRST_DRAWS)
        users: list[_ProvedUser] = []
        for some in (draws[:first], draws[first:]):
            found = parallel(partial(self._prove, population), some, "Auditing bounds", is_threaded)
            users += filter(None, found)
            if not _fail_too_often(users):
                break
        for user in users:
            yield from user.seen

        delta = replay.query.levels.delta
        rows = np.array([user.row for user in users])
        members = [user.member for user in users if user.member]
        answers = [user.answers for user in users]
        for bound in (*population.bounds(members, delta), *asked.population_bounds(answers, delta)):
            means = np.array([user.mean_losses[bound.metric] for user in users])
            check = replay.make_check(bound, ALL_USERS)
            yield observe_losses(check, bound, rows, means, trained.graph.scale)

    def _draw_histories(self) -> tuple[list[HoldoutUser], list[str]]:
        """The histories to prove bounds from, and why they are no random draw, if they are none."""
        trained = self.guarantees.predictors.trained
        random = stream(self.replay.seed, "draws")
        is_fast = trained.offers("refits") or trained.graph.size < _FEW_ITEMS
        places = random.permutation(len(self.held_out))[: _MOST_DRAWS if is_fast else _SLOW_DRAWS]
        chosen = [self.held_out[at] for at in places]
        if self.replay.split.kind in ("random", "users", "last"):
            return [_redraw(case, random) for case in chosen], []
        how = refute_draw(map(self._make_predictor, chosen), self.guarantees.proved.references)
        return chosen, [premises.no_random_draw("the audited users", how)] if how else []

    def _make_predictor(self, case: HoldoutUser) -> UserPredictor:
        own_items = np.append(case.history.items, case.hidden.items)
        return self.guarantees.predictors.of(case.row, case.history, own_items)

    def _prove(self, population: PopulationBounds, case: HoldoutUser) -> _ProvedUser | None:
        user = self._make_predictor(case)
        hidden = case.hidden.take(np.isin(case.hidden.items, user.task.items))
        if not (len(hidden.items) and user.length):
            return None
        predictions = user.predict(hidden.items)
        scale = user.task.graph.scale
        means = {m: float(losses(m, predictions, hidden.values, scale).mean()) for m in METRICS}
        ids = self.replay.engine.model.catalogue.ids
        questions = asked.draw_questions(user, str(case.row), hidden.items, ids, _QUESTIONS)
        order = hidden.items.argsort()
        places = order[np.searchsorted(hidden.items, questions.items, sorter=order)]
        answers = asked.Answers(questions.predictions, hidden.values[places], questions.pool)
        delta = self.replay.query.levels.delta
        proved = self.guarantees.proved.compute(Evidence(user), delta, None, population.faults)
        seen = []
        for bound in (*proved, *asked.user_bounds(answers, delta)):
            error = to_metric(bound.metric, means[bound.metric])
            checks = [self.replay.make_check(bound, ALL_USERS)]
            if bound.bound == "sequential" and bound.metric == "rmse":
                checks.append(self.replay.make_check(bound, length_group(bound.m), gates=False))
            seen += [observe_error(check, bound, case.row, error, bound.delta) for check in checks]
        return _ProvedUser(case.row, means, seen, population.member(user, str(case.row)), answers)


def _fail_too_often(users: list[_ProvedUser]) -> bool:
    """Whether some guarantee failed for more of them than it allows, so that more may refute it."""
    excess: dict[Check, float] = defaultdict(float)
    for user in users:
        for each in user.seen:
            excess[each.check] += each.loss - each.limit
    return any(check.gates and excess[check] > 0 for check in excess)


def _redraw(case: HoldoutUser, random: np.random.Generator) -> HoldoutUser:
    """A third of their ratings become the history."""
    every = case.ratings
    size = len(every.items)
    drawn, rest = np.split(random.permutation(size), [min(-(-size // 3), _LONGEST_DRAW)])
    return HoldoutUser(case.row, every.take(drawn), every.take(rest))
