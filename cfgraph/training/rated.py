"""Tuning and calibrating a learner of ratings, on users whom its graph does not hold."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import replace

import numpy as np

from cfgraph.base.arrays import Flags, stream
from cfgraph.base.errors import CfgraphError, counted
from cfgraph.base.notices import notice
from cfgraph.base.threads import limit_blas, parallel
from cfgraph.graph.view import GraphView
from cfgraph.guarantees.calibration import Calibration
from cfgraph.guarantees.episodes import MOST_USERS, Subject, calibrate, shuffled, subject
from cfgraph.guarantees.outside import Outside, lots, own_row
from cfgraph.guarantees.transductive import Evidence
from cfgraph.plugin import Learner, Task
from cfgraph.ratings.data import Ratings
from cfgraph.serving.cases import has_entries, unseen_pairs
from cfgraph.serving.fitted import Fitted
from cfgraph.training.search import descend, grid_size, open_grid

_HELD_OUT = 0.2
_TUNING_CELLS = 1_500_000  # the sum over users of their ratings squared
_LONGEST_TUNED = 300
_FEWEST_TUNED = 100  # ratings
_SLOW_USERS = 80
_BOUND_ITEMS = 1000
_BOUND_DELTA = 0.05


def tuned(
    served: Fitted, outside: Outside, fixed: Collection[str], select: str
) -> tuple[Learner, int]:
    """The chosen learner, and the size of the grid. Only ratings that calibration shows count."""
    start, seed = served.learner, served.graph.blueprint.seed
    grid = {} if select == "none" else open_grid(start, served.view(), fixed)
    if not grid:
        return start, 1
    subjects = _tuning_subjects(outside, served)
    choices = grid_size(start, grid)

    def task_of(each: Subject, learner: Learner | None) -> tuple[Fitted, Task]:
        fitted, view = outside.free_of(own_row(served.graph.ratings, each.user), served, learner)
        return fitted, fitted.task(view, each.items, each.ratings)

    if select == "bound":
        loss = _mean_over(subjects[: _SLOW_USERS // 2], task_of, _bound, _BOUND_DELTA / choices)
        return descend(start, lambda _: grid, loss, 1e-4), choices
    if sum(len(each.items) for each in subjects) < _FEWEST_TUNED:
        return start, choices
    with limit_blas(1), start.blamed("choosing its settings"):
        tasks = _LazyTasks(subjects, lambda each: task_of(each, None)[1])
        if (fast := start.tuning_loss(tasks)) is not None:
            best = descend(start, lambda _: grid, lambda one: float(fast(one.settings)), 3e-4, 2)
            return best, choices
    loss = _mean_over(subjects[:_SLOW_USERS], task_of, _hidden_error, seed)
    return descend(start, lambda _: grid, loss, 1e-3), choices


class _LazyTasks(Sequence[Task]):
    """Each task holds arrays as long as the catalogue, so they are made one at a time."""

    def __init__(self, subjects: list[Subject], make: Callable[[Subject], Task]) -> None:
        self._subjects, self._make = subjects, make

    def __len__(self) -> int:
        return len(self._subjects)

    def __getitem__(self, at):  # type: ignore[no-untyped-def]
        if isinstance(at, slice):
            return _LazyTasks(self._subjects[at], self._make)
        return self._make(self._subjects[at])


def _tuning_subjects(outside: Outside, served: Fitted) -> list[Subject]:
    subjects, cells = [], 0
    for row in outside.users(served, MOST_USERS // 4):
        each = subject(outside.sample, row, served.graph.blueprint.seed)
        if len(each.items) > 1 and cells < _TUNING_CELLS:
            kept = slice(_LONGEST_TUNED)
            subjects.append(each._replace(items=each.items[kept], ratings=each.ratings[kept]))
            cells += len(subjects[-1].items) ** 2
    return subjects


def _mean_over(
    subjects: list[Subject], task_of: Callable[[Subject, Learner], tuple[Fitted, Task]],
    measure: Callable[..., float], *arguments: object,
) -> Callable[[Learner], float]:  # fmt: skip
    def loss(learner: Learner) -> float:
        values = parallel(lambda each: measure(*task_of(each, learner), *arguments), subjects)
        return sum(values) / max(len(subjects), 1)

    return loss


def _hidden_error(fitted: Fitted, task: Task, seed: int) -> float:
    hidden = stream(seed, "tune", task.rated).random(len(task.rated)) < 0.3
    errors = fitted.predict(task.keeping(~hidden), task.rated[hidden]) - task.ratings[hidden]
    return float(errors @ errors)


def _bound(fitted: Fitted, task: Task, delta: float) -> float:
    """The counting bound where there is one; else the better of two, on a sample of X."""
    if fitted.offers("log_prior"):
        evidence = Evidence(fitted, task)
        return (
            min((v.value for v in evidence.counting(delta)), default=0.0)
            if all(evidence.sizes)
            else 0.0
        )
    some = stream(task.seed, "tuned items").permutation(task.items)[:_BOUND_ITEMS]
    evidence = Evidence(fitted, replace(task, universe=np.union1d(some, task.rated)))
    if not all(evidence.sizes) or not task.graph.scale.width:
        return 0.0
    found = [*evidence.stability(delta / 2), *evidence.sequential(fitted, task.graph, delta / 2)]
    metric = "error_rate" if task.graph.scale.binary else "rmse"
    return min(each.value for each in found if each.metric == metric)


def held_out_users(ratings: Ratings, seed: int) -> Flags:
    share = min(_HELD_OUT, MOST_USERS / len(ratings.users))
    held = lots(ratings.users.texts, seed, "held out") < share
    return held & (~held & has_entries(ratings)).any()


def calibrate_inside(served: Fitted, outside: Outside) -> Calibration:
    """On training users, each predicted from a graph without them."""
    ratings, seed = outside.sample, served.graph.blueprint.seed
    subjects = [subject(ratings, row, seed) for row in outside.users(served, MOST_USERS)]

    def free_of(row: int) -> tuple[Fitted, GraphView]:
        return outside.free_of(own_row(ratings, row), served)

    return calibrate(subjects, "refit", served, free_of)


def calibrate_held_out(served: Fitted, ratings: Ratings, held: Flags) -> Calibration:
    seed = served.graph.blueprint.seed
    rows = stream(seed, "users").permutation(np.flatnonzero(held & has_entries(ratings)))
    subjects = [subject(ratings, row, seed) for row in rows]
    return calibrate(subjects, "held out", served, lambda _: (served, served.view()))


def calibrate_on_file(served: Fitted, further: Ratings) -> Calibration:
    """Known users are predicted from their training ratings; new ones from some of the file's."""
    graph, seed, given = served.graph, served.graph.blueprint.seed, len(further)
    ratings = graph.ratings
    rows = ratings.users.find(further.users.texts)
    items = ratings.items.find(further.items.texts)
    further = further.renumbered(further.users, np.arange(len(rows)), ratings.items, items)
    known = np.repeat(rows >= 0, np.diff(further.matrix.indptr))
    fresh = ~known
    fresh[known] = unseen_pairs(
        ratings, further.renumbered(ratings.users, rows, ratings.items, np.arange(graph.size))
    )
    further = further.with_pairs(fresh)
    if not len(further):
        raise CfgraphError(
            "The calibration file has no rating of a known item that the training rows lack. "
            "Calibrate on ratings that were kept out of training."
        )
    if len(further) < given:
        notice(
            f"Calibration skips {counted(given - len(further), 'rating')} of the file: "
            "pairs that the training rows hold, and unknown items."
        )
    usable = has_entries(further) & ((rows < 0) | has_entries(ratings)[rows] | graph.is_whole)
    subjects = [
        subject(further, at, seed)._replace(user=-1 - at)
        if rows[at] < 0
        else Subject(
            int(rows[at]), *shuffled(ratings, int(rows[at]), seed), *shuffled(further, at, seed + 1)
        )
        for at in stream(seed, "users").permutation(np.flatnonzero(usable))[:MOST_USERS]
    ]
    return calibrate(
        subjects, "file", served, lambda row: (served, served.view(own_row(ratings, row)))
    )
