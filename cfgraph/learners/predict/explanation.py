"""Which of a user's entries moved a prediction or a score, and by how much."""

from typing import NamedTuple

import numpy as np

from cfgraph.base.arrays import Floats, Indices
from cfgraph.learners.predict.trained import TrainedLearner
from cfgraph.learners.predict.user import UserPredictor, cold_start_parts
from cfgraph.plugin import Task

_ROUNDING = 1e-9


class Part(NamedTuple):
    """The contributions of an explanation's parts sum to the prediction or the score."""

    name: str
    source: int  # an item
    value: float
    contribution: float


def declared_contributions(trained: TrainedLearner, task: Task) -> Floats | None:
    """targets × rated, where the learner can split its results."""
    shape = len(task.targets), len(task.rated)
    return trained.ask("contributions", task, shape) if all(shape) else np.zeros(shape)


def strongest(task: Task, contributions: Floats | None) -> Indices:
    """For each target the entry that raised it most, or -1."""
    if contributions is None or not contributions.size:
        return np.full(len(task.targets), -1)
    return np.where(contributions.max(axis=1) > 0, task.rated[contributions.argmax(axis=1)], -1)


def explain_prediction(user: UserPredictor, item: int) -> list[Part]:
    task = user.task.about(np.array([item]))
    moments, total = task.graph._moments, float(user.predict(task.targets)[0])
    uncorrected = float(user.predict_uncorrected(task.targets)[0])
    chosen = 0.0
    if user.is_cold(task.targets)[0]:
        prior, entries = moments.mean, user.history[:2]
        shares = cold_start_parts(moments, user.history)
        unclipped = prior + shares.sum()
    else:
        prior, entries = float(moments.prior(task.targets)[0]), (task.rated, task.ratings)
        shares = _shares(user.trained, task)
        unclipped = prior + user.trained.ask("complete", task, (1,))[0]
        chosen = float(np.sum(user.choice_shift(task.targets)))
    rests = {
        "choice of items": chosen,
        "remainder": unclipped - prior - shares.sum(),
        "clipping": uncorrected - unclipped - chosen,
        "correction from answers": total - uncorrected,
    }
    return [
        Part("prior", item, prior, prior),
        *_by_size("rating", *entries, shares),
        *(Part(name, item, total, size) for name, size in rests.items() if abs(size) > _ROUNDING),
    ]


def explain_score(trained: TrainedLearner, task: Task, score: float) -> list[Part]:
    """`task` has the one target."""
    shares = _shares(trained, task)
    parts = _by_size("interaction", task.rated, task.ratings, shares)
    if abs(rest := score - shares.sum()) > _ROUNDING or not parts:
        name = "popularity" if trained.is_built_in or not parts else "remainder"
        parts.append(Part(name, task.targets[0], score, rest))
    return parts


def _shares(trained: TrainedLearner, task: Task) -> Floats:
    """Where the learner declares none: how far the result falls when each entry is taken away."""
    if (declared := declared_contributions(trained, task)) is not None:
        return declared[0].astype(float)
    places = np.arange(len(task.rated))
    without = [trained.ask("complete", task.keeping(places != at), (1,))[0] for at in places]
    return trained.ask("complete", task, (1,))[0] - np.array(without)


def _by_size(name: str, items: Indices, values: Floats, shares: Floats) -> list[Part]:
    order = np.argsort(-np.abs(shares), kind="stable")
    return [Part(name, items[at], values[at], shares[at]) for at in order]
