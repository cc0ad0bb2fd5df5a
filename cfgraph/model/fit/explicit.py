"""Learning from ratings or likes: the predictor and its settings, calibration and the affinity."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from cfgraph.base.arrays import slices, stream
from cfgraph.base.blas import limit_blas
from cfgraph.base.threads import parallel
from cfgraph.bounds.calibrated.holdout import HoldoutUser, holdout
from cfgraph.bounds.proved.references import Reference, References
from cfgraph.bounds.proved.transductive import Evidence
from cfgraph.data.ratings import Ratings
from cfgraph.graph.building import build_graph
from cfgraph.graph.item_graph import ItemGraph
from cfgraph.learners.predict.choice_training import ChoiceExamples
from cfgraph.learners.predict.leave_out import LeaveUserOut, user_hash
from cfgraph.learners.predict.search import Loss, descend, grid_size, open_grid
from cfgraph.learners.predict.trained import TrainedLearner
from cfgraph.learners.predict.user import UserPredictor, solved_together
from cfgraph.model.fit.affinity import learn_affinity
from cfgraph.model.fit.calibrating import Calibrator, held_out_users
from cfgraph.model.fit.job import FitJob
from cfgraph.model.model import Explicit, FitConfig
from cfgraph.plugin import Learner, Task

_SCREENED_RATINGS = 200_000  # enough to show a gain from the choice term, where there is one
_MOST_USERS = 1000
_TUNING_CELLS = 1_500_000  # the sum over users of their ratings squared, which the work follows
_LONGEST_TUNED = 300  # a user's latest ratings, so that a few long histories do not decide
_FEWEST_TUNED = 100  # ratings; on fewer, the defaults beat a choice
_SLOW_USERS = 80  # for a learner without a closed form, which is solved again for every setting
_HIDDEN_SHARE = 0.3  # of those users' ratings
_USERS_PER_JOB = 8
_BOUND_ITEMS = 1000  # a sample of the catalogue, on which a bound ranks settings as on all of it
_BOUND_DELTA = 0.05
# The share by which a setting must lower the loss. A noisier loss needs more.
_LEAST_BOUND_GAIN = 1e-4
_LEAST_CLOSED_FORM_GAIN = 3e-4
_LEAST_HIDDEN_GAIN = 1e-3


def learn_explicit(graph: ItemGraph, job: FitJob) -> Explicit:
    config = job.config
    ratings = graph.rows.ratings
    if job.holds_out:
        held = held_out_users(ratings, config.graph.seed)
        graph = build_graph(ratings.without_users(held), config.graph)
    learner = job.chosen.learner or config.untuned
    choices = job.chosen.choices
    others = LeaveUserOut(TrainedLearner.of(graph, learner))
    if job.tunes and job.chosen.learner is None:
        learner, choices = tune(others, config)
    served, examples = _add_choice_term(others.trained(learner), others, job)
    pipeline = learn_affinity(served.graph, job)
    calibration = None
    if job.calibrates:
        calibrator = Calibrator(served, others, examples, config.is_fast)
        if job.calibrate_on is not None:
            affinity = pipeline.learner if job.purpose.lists else None
            calibration = calibrator.on_file(job.calibrate_on, affinity)
        elif job.holds_out:
            calibration = calibrator.on_held_out(ratings)
        else:
            calibration = calibrator.on_training_users()
    untuned = config.untuned if choices > 1 else served.learner
    return Explicit(served, pipeline, calibration, References(untuned), choices)


def _add_choice_term(
    trained: TrainedLearner, others: LeaveUserOut, job: FitJob
) -> tuple[TrainedLearner, ChoiceExamples | None]:
    """For a learner that has the setting `choice`."""
    config = job.config
    weight = getattr(trained.learner.settings, "choice", None)
    # The term's directions can be single users' rows, which an export must not hold.
    if weight is None or not (trained.offers("leave_one_out") and config.graph.may_hold_users):
        return trained, None
    tunes = job.tunes and job.chosen.learner is None and "choice" not in config.fixed
    tunes = tunes and config.select == "error" and not config.is_fast
    if not (weight or (tunes and _may_gain_from_choice(trained, others.sample))):
        return trained, None
    examples = ChoiceExamples.of(trained, others.sample)
    if examples is None:
        return trained, None
    if tunes:
        weight = examples.best_weight()
    if not weight:
        return trained, None
    learner = trained.learner.with_settings(choice=weight)
    return replace(trained, learner=learner, choice=examples.term(weight)), examples


def _may_gain_from_choice(trained: TrainedLearner, ratings: Ratings) -> bool:
    """Whether the term helps a sample of the users. Learning it solves for every one of them."""
    share = _SCREENED_RATINGS / len(ratings)
    if share > 0.5:  # the sample would cost nearly as much
        return True
    is_skipped = user_hash(ratings.users.texts, trained.graph.config.seed, "choice") >= share
    examples = ChoiceExamples.of(trained, ratings, is_skipped)
    return examples is None or examples.gains_clearly()


def tune(others: LeaveUserOut, config: FitConfig) -> tuple[Learner, int]:
    """The chosen learner, and the size of the grid. Only ratings that calibration shows count."""
    start = others.start.learner
    grid = open_grid(start, others.start.view(), config.fixed)
    if not grid:
        return start, 1
    users = _tuning_users(others, _TUNING_CELLS // (3 if config.is_fast else 1))
    choices = grid_size(start, grid)

    def mean_over(some: list[HoldoutUser], measure: Callable[[list[UserPredictor]], float]) -> Loss:
        def loss(learner: Learner) -> float:
            def total(span: slice) -> float:
                return measure([others.predictor(learner, u.row, u.history) for u in some[span]])

            return sum(parallel(total, list(slices(len(some), _USERS_PER_JOB)))) / max(len(some), 1)

        return loss

    if config.select == "bound":
        loss = mean_over(users[: _SLOW_USERS // 2], partial(_bounds, delta=_BOUND_DELTA / choices))
        return descend(start, lambda _: grid, loss, _LEAST_BOUND_GAIN), choices
    if sum(len(each.history.items) for each in users) < _FEWEST_TUNED:
        return start, choices
    with limit_blas(1), start.blamed("choosing its settings"):
        tasks = _LazyTasks(users, lambda u: others.predictor(start, u.row, u.history).task)
        closed_form = start.tuning_loss(tasks)
        if closed_form is not None:

            def left_out_error(learner: Learner) -> float:
                return float(closed_form(learner.settings))

            best = descend(start, lambda _: grid, left_out_error, _LEAST_CLOSED_FORM_GAIN, rounds=2)
            return best, choices
    loss = mean_over(users[:_SLOW_USERS], _hidden_error)
    return descend(start, lambda _: grid, loss, _LEAST_HIDDEN_GAIN), choices


class _LazyTasks(Sequence[Task]):
    """Each task holds arrays as long as the catalogue, so they are made one at a time."""

    def __init__(self, users: list[HoldoutUser], make: Callable[[HoldoutUser], Task]) -> None:
        self._users = users
        self._make = make

    def __len__(self) -> int:
        return len(self._users)

    def __getitem__(self, at: Any) -> Any:
        if isinstance(at, slice):
            return _LazyTasks(self._users[at], self._make)
        return self._make(self._users[at])


def _tuning_users(others: LeaveUserOut, most: int) -> list[HoldoutUser]:
    users = []
    cells = 0
    for row in others.users(_MOST_USERS):
        if cells >= most:
            break
        each = holdout(others.sample, row, others.graph.config.seed)
        if len(each.history.items) > 1:
            latest = each.history.take(slice(-1, -_LONGEST_TUNED - 1, -1))
            users.append(each._replace(history=latest))
            cells += len(latest.items) ** 2
    return users


def _hidden_error(users: list[UserPredictor]) -> float:
    tasks = [user.task for user in users]
    total = 0.0
    hidden = [stream(t.seed, "tune", t.rated).random(len(t.rated)) < _HIDDEN_SHARE for t in tasks]
    shown = solved_together(user.keeping(~own) for user, own in zip(users, hidden, strict=True))
    for user, task, own in zip(shown, tasks, hidden, strict=True):
        total += np.square(user.predict(task.rated[own]) - task.ratings[own]).sum()
    return total


def _bounds(users: list[UserPredictor], delta: float) -> float:
    return sum(_bound(user, delta) for user in users)


def _bound(user: UserPredictor, delta: float) -> float:
    """The counting bound where there is one; else the better of two, on a sample of X."""
    task = user.task
    counts = user.trained.offers("log_prior")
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
