"""Choosing the settings of a learner of ratings, on users whom its graph does not hold."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from cfgraph.base.arrays import slices, stream
from cfgraph.base.blas import limit_blas
from cfgraph.base.threads import parallel
from cfgraph.bounds.calibrated.holdout import HoldoutUser, holdout
from cfgraph.bounds.proved.refitting import Reference
from cfgraph.bounds.proved.transductive import Evidence
from cfgraph.learners.predict.leave_out import LeaveUserOut
from cfgraph.learners.predict.search import Loss, descend, grid_size, open_grid
from cfgraph.learners.predict.user import UserPredictor, solved_together
from cfgraph.model.model import FitConfig
from cfgraph.plugin import Learner, Task

_MOST_USERS = 1000
_TUNING_CELLS = 1_500_000  # the sum over users of their ratings squared
_LONGEST_TUNED = 300
_FEWEST_TUNED = 100  # ratings
_SLOW_USERS = 80
_BOUND_ITEMS = 1000
_BOUND_DELTA = 0.05


def tuned(others: LeaveUserOut, config: FitConfig) -> tuple[Learner, int]:
    """The chosen learner, and the size of the grid. Only ratings that calibration shows count."""
    start = others.start.learner
    if not (grid := open_grid(start, others.start.view(), config.fixed)):
        return start, 1
    users, choices = (
        _tuning_users(others, _TUNING_CELLS // (3 if config.is_fast else 1)),
        grid_size(start, grid),
    )

    def mean_over(some: list[HoldoutUser], measure: Callable[[list[UserPredictor]], float]) -> Loss:
        def loss(learner: Learner) -> float:
            def total(span: slice) -> float:
                return measure([others.predictor(learner, u.row, u.history) for u in some[span]])

            return sum(parallel(total, list(slices(len(some), 8)))) / max(len(some), 1)

        return loss

    if config.select == "bound":
        loss = mean_over(users[: _SLOW_USERS // 2], partial(_bounds, delta=_BOUND_DELTA / choices))
        return descend(start, lambda _: grid, loss, 1e-4), choices
    if sum(len(each.history.items) for each in users) < _FEWEST_TUNED:
        return start, choices
    with limit_blas(1), start.blamed("choosing its settings"):
        tasks = _LazyTasks(users, lambda u: others.predictor(start, u.row, u.history).task)
        if (fast := start.tuning_loss(tasks)) is not None:
            best = descend(start, lambda _: grid, lambda one: float(fast(one.settings)), 3e-4, 2)
            return best, choices
    loss = mean_over(users[:_SLOW_USERS], _hidden_error)
    return descend(start, lambda _: grid, loss, 1e-3), choices


class _LazyTasks(Sequence[Task]):
    """Each task holds arrays as long as the catalogue, so they are made one at a time."""

    def __init__(self, users: list[HoldoutUser], make: Callable[[HoldoutUser], Task]) -> None:
        self._users, self._make = users, make

    def __len__(self) -> int:
        return len(self._users)

    def __getitem__(self, at: Any) -> Any:
        if isinstance(at, slice):
            return _LazyTasks(self._users[at], self._make)
        return self._make(self._users[at])


def _tuning_users(others: LeaveUserOut, most: int) -> list[HoldoutUser]:
    users, cells = [], 0
    for row in others.users(_MOST_USERS):
        if cells >= most:
            break
        each = holdout(others.sample, row, others.graph.config.seed)
        if len(each.history.items) > 1:
            users.append(
                each._replace(history=each.history.take(slice(-1, -_LONGEST_TUNED - 1, -1)))
            )
            cells += len(users[-1].history.items) ** 2
    return users


def _hidden_error(users: list[UserPredictor]) -> float:
    tasks, total = [user.task for user in users], 0.0
    hidden = [stream(t.seed, "tune", t.rated).random(len(t.rated)) < 0.3 for t in tasks]
    shown = solved_together(user.keeping(~own) for user, own in zip(users, hidden, strict=True))
    for user, task, own in zip(shown, tasks, hidden, strict=True):
        total += np.square(user.predict(task.rated[own]) - task.ratings[own]).sum()
    return total


def _bounds(users: list[UserPredictor], delta: float) -> float:
    return sum(_bound(user, delta) for user in users)


def _bound(user: UserPredictor, delta: float) -> float:
    """The counting bound where there is one; else the better of two, on a sample of X."""
    task, counts = user.task, user.trained.offers("log_prior")
    if not counts:
        some = stream(task.seed, "tuned items").permutation(task.items)[:_BOUND_ITEMS]
        user = replace(user, task=replace(task, universe=np.union1d(some, task.rated)))
    evidence = Evidence(user)
    if not all(evidence.sizes):
        return 0.0
    if counts:
        return min((found.value for found in evidence.counting(delta)), default=0.0)
    if not task.graph.scale.width:
        return 0.0
    sequential = evidence.sequential(Reference(user.trained, task.graph), delta / 2, orders=1)
    metric = "error_rate" if task.graph.scale.binary else "rmse"
    values = *evidence.uniform_stability(delta / 2), *sequential
    return min(found.value for found in values if found.metric == metric)
