"""Which of a user's entries moved a prediction or a score, and by how much."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from cfgraph.answers.frames import titled
from cfgraph.answers.person import Person, people
from cfgraph.answers.request import Request
from cfgraph.base.arrays import Floats, Indices
from cfgraph.base.columns import frame_of, text_column
from cfgraph.base.errors import CfgraphError, quoted
from cfgraph.plugin import Task
from cfgraph.serving.audience import Histories
from cfgraph.serving.fitted import Fitted, all_ratings, is_novel
from cfgraph.serving.novelty import novel_parts
from cfgraph.serving.relevance import histories_of_ties
from cfgraph.training.model import Model

_ROUNDING = 1e-9


def _declared(fitted: Fitted, task: Task) -> Floats | None:
    shape = len(task.targets), len(task.rated)
    return fitted.ask("contributions", task, shape) if all(shape) else np.zeros(shape)


def _by_removal(fitted: Fitted, task: Task) -> Floats:
    """For any learner: how far the result falls when each entry is taken away."""
    places = np.arange(len(task.rated))
    without = [fitted.ask("complete", task.keeping(places != at), (1,))[0] for at in places]
    return fitted.ask("complete", task, (1,))[0] - np.array(without)


def _strongest(task: Task, parts: Floats | None) -> Indices:
    """For each target the entry that raised it most, or -1."""
    if parts is None or not parts.size:
        return np.full(len(task.targets), -1)
    return np.where(parts.max(axis=1) > 0, task.rated[parts.argmax(axis=1)], -1)


def basket_reasons(model: Model, histories: Histories, user: int, items: Indices) -> Indices:
    ranker = model.ranker
    task = ranker.basket_task(ranker.batch(histories.part(slice(user, user + 1))), 0, items)
    return _strongest(task, _declared(ranker, task))


def strongest_reasons(person: Person, histories: Histories, user: int, items: Indices) -> Indices:
    """From the prediction where the learner can split it, else from the tie."""
    model, task = person.model, person.task.about(items)
    if len(task.rated) and (parts := _declared(model.fitted, task)) is not None:
        return _strongest(task, parts)
    ties = histories_of_ties(histories, model.ratings.scale)
    return basket_reasons(model, ties, user, items)


def find_item(model: Model, item: Any) -> int:
    if (found := int(model.ratings.items.find([item])[0])) < 0:
        raise CfgraphError(f"The model has no item {quoted(item)}. Check its id.")
    return found


class _Split(NamedTuple):
    items: Indices
    values: Floats
    parts: Floats
    prior: float
    raw: float  # before clipping
    total: float
    rest: str = "remainder"  # the name of what the parts leave unexplained


def _parts(fitted: Fitted, task: Task) -> Floats:
    declared = _declared(fitted, task)
    return _by_removal(fitted, task) if declared is None else declared[0].astype(float)


def _split_prediction(fitted: Fitted, task: Task) -> _Split:
    moments, total = task.graph._moments, float(fitted.predict(task, task.targets)[0])
    if is_novel(task, task.targets)[0]:
        parts = novel_parts(moments, *all_ratings(task))
        return _Split(*all_ratings(task), parts, moments.mean, moments.mean + parts.sum(), total)
    prior = float(moments.prior(task.targets)[0])
    raw = prior + fitted.ask("complete", task, (1,))[0]
    return _Split(task.rated, task.ratings, _parts(fitted, task), prior, raw, total)


def _split_score(fitted: Fitted, histories: Histories, target: Indices) -> _Split:
    task = fitted.basket_task(fitted.batch(histories), 0, target)
    score = float(fitted.scores(histories)[0, target[0]])
    rest = "popularity" if fitted.is_built_in or not len(task.rated) else "remainder"
    return _Split(task.rated, task.ratings, _parts(fitted, task), 0.0, score, score, rest)


def explanation(model: Model, request: Request, item: Any) -> pd.DataFrame:
    """Parts that sum to the prediction, or for interactions to the score."""
    if len(request.audience) != 1:
        raise CfgraphError(
            "An explanation is for one user. Name one with --user, or give a history."
        )
    target, span = np.array([find_item(model, item)]), slice(0, 1)
    histories, rated = request.audience.histories(span), model.ratings.is_rated
    if rated:
        split = _split_prediction(
            model.fitted, next(people(model, request, span, histories)).task.about(target)
        )
    else:
        split = _split_score(model.fitted, histories, target)
    items, values, parts, prior, raw, total, rest = split
    order = np.argsort(-np.abs(parts), kind="stable")
    entry = "rating" if rated else "interaction"
    rows = [("prior", target[0], prior, prior)] * rated
    rows += [(entry, items[at], values[at], parts[at]) for at in order]
    for name, size in ((rest, raw - prior - parts.sum()), ("clipping", total - raw)):
        if abs(size) > _ROUNDING or not rows:
            rows.append((name, target[0], total, size))
    names, sources, shown, sizes = zip(*rows, strict=True)
    vocabulary, same = model.ratings.items, np.zeros(len(rows), int)
    return frame_of(
        {
            "user": request.audience.column(same),
            "item": vocabulary.column(target[same]),
            "part": text_column(names),
            "source": vocabulary.column(np.array(sources)),
            "value": np.array(shown, float),
            "contribution": np.array(sizes, float),
        }
        | titled("title", np.array(sources), vocabulary, request.titles)
    )
