"""The proved bounds beside the true errors. X is each user's own items, whose ratings are known."""

from collections.abc import Iterator
from functools import partial
from typing import NamedTuple

import numpy as np

from cfgraph.base.arrays import stream
from cfgraph.base.threads import parallel
from cfgraph.bounds.bound import Bound
from cfgraph.bounds.calibrated.holdout import HoldoutUser
from cfgraph.bounds.formulas.losses import METRICS, losses, to_metric
from cfgraph.bounds.proved import asked, premises
from cfgraph.bounds.proved.population import Member, PopulationBounds
from cfgraph.bounds.proved.premises import refute_draw
from cfgraph.bounds.proved.transductive import Evidence
from cfgraph.learners.predict.user import UserPredictor
from cfgraph.model.promises.observations import (
    ALL_USERS,
    Observation,
    observe_error,
    observe_losses,
)
from cfgraph.model.promises.rating_cases import RatingCases, length_group

# Each draw takes dozens of refits, so these limit the time.
_MOST_DRAWS = 400
_SLOW_DRAWS = 60  # for learners without closed forms, on more than `_FEW_ITEMS`
_FEW_ITEMS = 1000
_LONGEST_DRAW = 200
_QUESTIONS = 20  # as many as a user may be willing to answer


class _ProvedUser(NamedTuple):
    row: int
    mean_losses: dict[str, float]  # on the hidden ratings, by metric
    bounds: list[Bound]
    member: Member | None
    answers: asked.Answers


def check_proofs(cases: RatingCases) -> Iterator[Observation]:
    if not cases.scale.width:
        return
    replay = cases.replay
    delta = replay.query.levels.delta
    trained = cases.guarantees.predictors.trained
    draws, faults = _draw_histories(cases)
    population = PopulationBounds(trained, cases.guarantees.proved.references, None, faults)
    is_threaded = trained.gains_from_threads(np.array([len(each.history.items) for each in draws]))
    found = parallel(partial(_prove, cases, population), draws, "Auditing bounds", is_threaded)
    users = [user for user in found if user is not None]
    for user in users:
        for bound in user.bounds:
            error = to_metric(bound.metric, user.mean_losses[bound.metric])
            checks = [replay.make_check(bound, ALL_USERS)]
            if bound.bound == "sequential" and bound.metric == "rmse":
                checks.append(replay.make_check(bound, length_group(bound.m), gates=False))
            for check in checks:
                yield observe_error(check, bound, user.row, error, bound.delta)

    rows = np.array([user.row for user in users])
    members = [user.member for user in users if user.member]
    answers = [user.answers for user in users]
    for bound in (*population.bounds(members, delta), *asked.population_bounds(answers, delta)):
        means = np.array([user.mean_losses[bound.metric] for user in users])
        yield observe_losses(replay.make_check(bound, ALL_USERS), bound, rows, means, cases.scale)


def _draw_histories(cases: RatingCases) -> tuple[list[HoldoutUser], list[str]]:
    """The histories to prove bounds from, and why they are no random draw, if they are none."""
    trained = cases.guarantees.predictors.trained
    random = stream(cases.replay.seed, "draws")
    is_fast = trained.offers("refits") or trained.graph.size < _FEW_ITEMS
    places = random.permutation(len(cases.held_out))[: _MOST_DRAWS if is_fast else _SLOW_DRAWS]
    chosen = [cases.held_out[at] for at in places]
    if cases.replay.split.kind in ("random", "users", "last"):
        return [_redraw(case, random) for case in chosen], []
    users = (_make_predictor(cases, case) for case in chosen)
    how = refute_draw(users, cases.guarantees.proved.references)
    return chosen, [premises.no_random_draw("the audited users", how)] if how else []


def _redraw(case: HoldoutUser, random: np.random.Generator) -> HoldoutUser:
    """A third of their ratings become the history."""
    every = case.ratings
    size = len(every.items)
    drawn, rest = np.split(random.permutation(size), [min(-(-size // 3), _LONGEST_DRAW)])
    return HoldoutUser(case.row, every.take(drawn), every.take(rest))


def _make_predictor(cases: RatingCases, case: HoldoutUser) -> UserPredictor:
    own_items = np.append(case.history.items, case.hidden.items)
    return cases.guarantees.predictors.of(case.row, case.history, own_items)


def _prove(
    cases: RatingCases, population: PopulationBounds, case: HoldoutUser
) -> _ProvedUser | None:
    user = _make_predictor(cases, case)
    hidden = case.hidden.take(np.isin(case.hidden.items, user.task.items))
    if not (len(hidden.items) and user.length):
        return None
    predictions = user.predict(hidden.items)
    mean_losses = {
        metric: float(losses(metric, predictions, hidden.values, cases.scale).mean())
        for metric in METRICS
    }
    ids = cases.replay.engine.model.catalogue.ids
    questions = asked.draw_questions(user, str(case.row), hidden.items, ids, _QUESTIONS)
    order = hidden.items.argsort()
    places = order[np.searchsorted(hidden.items, questions.items, sorter=order)]
    answers = asked.Answers(questions.predictions, hidden.values[places], questions.pool)
    delta = cases.replay.query.levels.delta
    bounds = [
        *cases.guarantees.proved.compute(Evidence(user), delta, None, population.faults),
        *asked.user_bounds(answers, delta),
    ]
    member = population.member(user, str(case.row))
    return _ProvedUser(case.row, mean_losses, bounds, member, answers)
