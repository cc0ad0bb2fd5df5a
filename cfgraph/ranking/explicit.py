"""Lists for explicit feedback. Relevance is an item's affinity times the chance of a like.

The affinity comes from the default learner of interactions, trained on who rated what.
"""

from collections.abc import Callable, Iterable, Iterator
from itertools import chain

import numpy as np
from scipy.special import expit

from cfgraph.base.arrays import Floats, Indices
from cfgraph.data.histories import Histories
from cfgraph.data.scale import Scale
from cfgraph.data.users import UserBatch
from cfgraph.graph.moments import Moments
from cfgraph.prediction.explanation import (
    Part,
    declared_contributions,
    explain_prediction,
    strongest,
)
from cfgraph.prediction.learner import TrainedLearner
from cfgraph.prediction.user import Predictors, UserPredictor
from cfgraph.ranking.ranker import Criteria, Ranked, Ranker, RecommendOptions
from cfgraph.ranking.signals import affinity, affinity_reasons
from cfgraph.ranking.top import in_order, top_n

_DISLIKE = 0.4  # a disliked item still says something about what a user looks at
_MANY_ITEMS = 5000

_Judge = Callable[[Indices], tuple[Floats, Floats]]  # from items to their scores and predictions


class ExplicitRanker(Ranker):
    users_per_job = 64

    def __init__(self, affinity: TrainedLearner, predictors: Predictors) -> None:
        super().__init__(affinity)
        self._predictors, self._moments = predictors, predictors.trained.graph.moments

    def signals(self, histories: Histories, options: RecommendOptions) -> Floats:
        if options.rank_by != "relevance":
            return np.zeros((histories.size, self.affinity.graph.size), np.float32)
        return affinity(self.affinity, self._as_interactions(histories))

    def rank(
        self, users: UserBatch, signals: Iterable[Floats], criteria: Criteria
    ) -> Iterator[Ranked]:
        rows = chain.from_iterable(signals)
        for at, predictor in enumerate(self._predictors.each(users, criteria.filter.candidates)):
            user = users.part(slice(at, at + 1))
            best = self._best(predictor, next(rows), criteria, len(user.histories.items) > 0)
            yield Ranked(user, np.array([len(best[0])]), *best, predictor)

    def reasons(self, ranked: Ranked) -> Indices:
        """From the prediction where the learner can split it, else from the affinity."""
        assert ranked.predictor is not None
        task = ranked.predictor.task.about(ranked.items)
        if len(task.rated):
            contributions = declared_contributions(self._predictors.trained, task)
            if contributions is not None:
                return strongest(task, contributions)
        history = self._as_interactions(ranked.users.histories).history(0)
        return affinity_reasons(self.affinity, history, ranked.items)

    def scores(self, user: UserBatch, items: Indices) -> Floats:
        found = affinity(self.affinity, self._as_interactions(user.histories))[0, items]
        found = np.where(items < 0, 0.0, found.astype(float))
        if not len(user.histories.items):
            return found
        return relevance(found, next(self._predictors.each(user)).predict(items), self._moments)

    def explain(self, user: UserBatch, item: int) -> list[Part]:
        return explain_prediction(next(self._predictors.each(user)), item)

    def gains_from_threads(self, users: UserBatch) -> bool:
        trained = self._predictors.trained
        return trained.graph.size > _MANY_ITEMS or trained.gains_from_threads(
            users.histories.lengths
        )

    def _as_interactions(self, histories: Histories) -> Histories:
        return histories._replace(values=interest(histories.values, self._moments.scale))

    def _best(
        self, user: UserPredictor, signals: Floats, criteria: Criteria, has_history: bool
    ) -> tuple[Indices, Floats, Floats]:
        """One user's items, scores and predictions."""
        order, support = criteria.options.rank_by, self._moments.support
        n = min(criteria.options.n, len(signals))

        def judge(items: Indices) -> tuple[Floats, Floats]:
            predictions = user.predict(items)
            if order == "rating":
                return predictions.copy(), predictions
            if order == "lower":
                assert criteria.lower_end is not None
                return criteria.lower_end(user, items, predictions), predictions
            own = signals[items].astype(float)
            return relevance(own, predictions, self._moments) if has_history else own, predictions

        if order == "relevance" and criteria.is_safe is None:
            items, scores, predictions = _contenders(signals, n, support, judge)
        else:
            items = np.flatnonzero(signals > -np.inf)
            scores, predictions = judge(items)
        best = in_order(items, scores, support)
        if criteria.is_safe is not None:
            best = best[criteria.is_safe(user, items, predictions)[best]]
        return items[best[:n]], scores[best[:n]], predictions[best[:n]]


def interest(ratings: Floats, scale: Scale) -> Floats:
    """Ratings as counts of interactions: 1 for a like or a bare item, less for a dislike."""
    return np.where(ratings < scale.like_threshold, _DISLIKE, 1.0)


def relevance(affinity: Floats, predictions: Floats, moments: Moments) -> Floats:
    """Never above the affinity itself, which `_contenders` relies on."""
    chance = expit((predictions - moments.scale.like_threshold) / (0.7 * moments.std) + 1)
    return affinity * np.where(affinity > 0, chance, 2 - chance)


def _contenders(
    affinity: Floats, n: int, support: Floats, judge: _Judge
) -> tuple[Indices, Floats, Floats]:
    """A few items that surely include the n most relevant, with their scores and predictions.

    After a shortlist by affinity, only items whose affinity alone reaches the n-th relevance can
    still get in.
    """
    shortlist = 4 * n + 60
    items = top_n(affinity[None], min(shortlist, len(affinity)), support)[0][0]
    items = items[items >= 0]
    scores, predictions = judge(items)
    if len(items) == shortlist:
        open_ = affinity >= np.partition(scores, -n)[-n]
        open_[items] = False
        if len(more := open_.nonzero()[0]):
            extra = judge(more)
            items = np.concatenate([items, more])
            scores, predictions = np.append(scores, extra[0]), np.append(predictions, extra[1])
    return items, scores, predictions
