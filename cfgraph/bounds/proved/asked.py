"""Questions that cfgraph draws itself, and the bounds that their answers give.

Here the draw is uniform by construction, and the predictions are frozen before it. So these bounds
hold for any learner, and whatever the user chose to rate before.
"""

import hashlib
import json
import math
from collections.abc import Iterator, Sequence
from statistics import fmean
from typing import NamedTuple

import numpy as np
from scipy.special import bdtrc

from cfgraph.base.arrays import Flags, Floats, Indices
from cfgraph.base.errors import counted
from cfgraph.bounds import wording
from cfgraph.bounds.bound import Bound, Value
from cfgraph.bounds.calibrated.hidden_errors import HiddenErrors
from cfgraph.bounds.formulas.betting import asked_limit
from cfgraph.bounds.formulas.losses import METRICS, from_distance, losses, to_metric, trivial
from cfgraph.bounds.formulas.stability import HeldOut, held_out_limit
from cfgraph.bounds.proved import premises
from cfgraph.data.ids import Vocabulary
from cfgraph.data.scale import Scale
from cfgraph.learners.predict.user import UserPredictor

_DIGITS = 7  # of a frozen prediction, after the scale's leading one: what a spreadsheet keeps
_HONEST = (
    "users answer without seeing the prediction; the item alone decides whether a question is "
    "answered, until the user stops"
)
_MOST_DECIMALS = 7  # what a spreadsheet keeps
# Honest errors spread over at least this share of the scale. Real ones spread over half of it.
_LEAST_SPREAD = 0.05
_FEWEST_MISSES = 0.1  # of a whole number, as a share of those in calibration
_FALSE_ALARM = 1e-6  # a refusal has no way around it, so it must be rare


class QuestionPool(NamedTuple):
    """What a bound must know of the items that one user's questions were drawn from."""

    size: int
    scale: Scale
    farthest: float  # the largest error that a rating on the scale could give any prediction
    trivial_mae: float
    trivial_rmse: float
    is_off_scale: bool  # the user had rated outside the inferred scale
    is_top: bool = False  # it holds the user's best items only

    def ceiling(self, metric: str) -> float:
        return 1.0 if metric == "error_rate" else from_distance(metric, self.farthest)

    def trivial(self, metric: str) -> float:
        return {"mae": self.trivial_mae, "rmse": self.trivial_rmse, "error_rate": 1.0}[metric]


class Questions(NamedTuple):
    items: Indices
    predictions: Floats
    pool: QuestionPool


class Answers(NamedTuple):
    """One user's questions in the order asked. A rating is NaN where they gave none."""

    predictions: Floats
    ratings: Floats
    pool: QuestionPool

    @property
    def given(self) -> int:
        return int(np.count_nonzero(~np.isnan(self.ratings)))

    @property
    def is_off_scale(self) -> bool:
        return self.pool.is_off_scale or bool(self.pool.scale.outside(self.ratings).any())

    def losses(self, metric: str) -> Floats:
        scale = self.pool.scale
        found = losses(metric, self.predictions, scale.clip(self.ratings), scale)
        return np.where(np.isnan(self.ratings), np.nan, found)


def draw_questions(
    user: UserPredictor, key: str | None, items: Indices, ids: Vocabulary, count: int
) -> Questions:
    """The first `count` of a pool's items, in a uniform order. The scale must have a width.

    The order follows from the seed, the user's id and the pool's ids. So asking again gives the
    same questions, also after an update, and nobody can pick the best of several draws.

    Visitors without an id have the `key` None. If they shared one order, a model that learns from
    their answers would be at its best on exactly the items that the next one is asked. So their
    history and the predictions stand in for the id: whatever moves a prediction makes a new draw.
    """
    scale = user.task.graph.scale
    items = items[np.argsort(ids.texts[items])]
    decimals = _DIGITS - math.floor(math.log10(scale.width))
    predictions = np.round(user.predict(items), decimals)
    pool = QuestionPool(
        size=len(items),
        scale=scale,
        farthest=round(float(scale.farthest(predictions).max()) + 10.0**-decimals, decimals),
        trivial_mae=round(trivial("mae", predictions, scale), decimals),
        trivial_rmse=round(trivial("rmse", predictions, scale), decimals),
        is_off_scale=bool(premises.off_scale(user)),
    )
    who: object = key
    if key is None:
        rated = zip(ids.texts[user.history.items], user.history.values.tolist(), strict=True)
        who = [sorted(rated), predictions.tolist()]
    digest = hashlib.sha256(json.dumps([user.task.seed, who, ids.texts[items].tolist()]).encode())
    asked = np.random.default_rng(int(digest.hexdigest(), 16)).permutation(len(items))[:count]
    return Questions(items[asked], predictions[asked], pool)


def user_bounds(answers: Answers, delta: float) -> Iterator[Bound]:
    pool = answers.pool
    about = f"those of the {pool.size:,} items in this user's pool that they would answer"
    for metric in METRICS:
        limit = asked_limit(metric, answers.losses(metric), pool.size, pool.ceiling(metric), delta)
        found = Value(metric, to_metric(metric, limit))
        bound = found.as_bound("asked", "user", "proved", delta, pool.trivial(metric))
        bound = bound._replace(m=answers.given, u=pool.size)
        yield _judge_premises(bound, about, [answers], wording.NOT_THE_BEST)


def population_bounds(everyone: Sequence[Answers], delta: float) -> Iterator[Bound]:
    """From each user's first answer, which is a uniform draw from what they would answer.

    That stays true given who answered at all, so the bound is about those users. It is the
    stability bound with one held-out rating and nothing to subtract: k = 1 and f = 0.
    """
    users = [answers for answers in everyone if answers.given]
    if not users:
        return
    who = counted(len(users), "responding user")
    about = f"the items that the {who} would answer from their pools"
    for metric in METRICS:
        each = (answers.losses(metric) for answers in users)
        firsts = [HeldOut(own[~np.isnan(own)][:1], 0.0) for own in each]
        ceiling = max(answers.pool.ceiling(metric) for answers in users)
        found = Value(metric, to_metric(metric, held_out_limit(metric, firsts, 1, ceiling, delta)))
        worst = fmean(from_distance(metric, answers.pool.trivial(metric)) for answers in users)
        bound = found.as_bound("asked", "population", "proved", delta, to_metric(metric, worst))
        yield _judge_premises(bound, about, users, wording.NOT_EACH_USER)


def _judge_premises(bound: Bound, about: str, users: Sequence[Answers], note: str) -> Bound:
    faults = []
    if any(answers.is_off_scale for answers in users):
        faults.append(premises.outside_the_scale("a user"))
    needs = (
        f"it is about {about}, as predicted when they were asked; {_HONEST}; "
        f"{premises.on_the_scale(users[0].pool.scale)}"
    )
    if bound.scope == "population":
        needs += (
            "; neither the users nor the time to stop collecting were chosen by their answers; "
            "nobody gave up because of the first item that they were shown"
        )
    bound = wording.judge_premises(bound, needs, faults)
    error = wording.predicted(bound.metric, bound.value, about)
    claim = f"with {wording.confidence(bound.delta)} confidence, {error}"
    skips = "it says nothing of items that a user would skip"
    return wording.in_words(bound, claim, faults, [skips, note])


def count_copies(
    predictions: Floats, answers: Floats, scale: Scale, hidden: HiddenErrors | None
) -> int:
    """How many answers repeat their prediction, or 0 where chance explains those that do.

    Such copies, as from a form that was filled in advance, would prove an error of nearly zero.
    Whole numbers are what honest users give too. They are judged by how often the `hidden` ratings
    of calibration were predicted that well.
    """
    is_given = ~np.isnan(answers)
    predictions = predictions[is_given]
    answers = answers[is_given]
    # A prediction that is clipped to the scale, or is one of its stars, may well be exactly right.
    is_star = 2 * answers == np.round(2 * answers)
    is_round = predictions == np.round(predictions, 2)
    copies = 0
    for decimals in range(1, _MOST_DECIMALS + 1):
        is_copy = _count_repeats(predictions, answers, decimals) & ~is_star & ~is_round
        chance = 10.0**-decimals / (_LEAST_SPREAD * scale.width)
        copies = max(copies, _beyond_chance(is_copy, chance))
    if hidden is not None and len(hidden.rating):
        usual = _count_repeats(hidden.prediction, hidden.rating, 0).mean()
        # Unrated items may be easier to predict than chosen ones, so allow for far fewer misses.
        chance = 1 - _FEWEST_MISSES * (1 - usual)
        copies = max(copies, _beyond_chance(_count_repeats(predictions, answers, 0), chance))
    return copies


def _count_repeats(predictions: Floats, answers: Floats, decimals: int) -> Flags:
    return np.isclose(answers, np.round(predictions, decimals), rtol=1e-7, atol=0)


def _beyond_chance(is_copy: Flags, chance: float) -> int:
    count = int(is_copy.sum())
    if count and bdtrc(count - 1, len(is_copy), min(chance, 1.0)) < _FALSE_ALARM:
        return count
    return 0
