"""Lists for explicit feedback: by relevance, by predicted rating, or by its lower end."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from itertools import chain
from typing import NamedTuple, Protocol

import numpy as np

from cfgraph.base.arrays import Flags, Floats, Indices, slices
from cfgraph.data.histories import Histories
from cfgraph.data.query.query import Query
from cfgraph.data.users import UserBatch
from cfgraph.learners.predict.error_scale import ErrorShape
from cfgraph.learners.predict.explanation import declared_contributions, strongest
from cfgraph.learners.predict.user import Predictors, UserPredictor
from cfgraph.ranking.pipeline import Pipeline
from cfgraph.ranking.ranker import Ranked, Ranker
from cfgraph.ranking.ratings.relevance import Pool, as_interests, relevance
from cfgraph.ranking.signals import affinity, affinity_reasons
from cfgraph.ranking.top import best_of_row, in_order, top_n

_MANY_ITEMS = 5000  # from which scoring the catalogue outweighs the Python, and threads help


class _Scored(NamedTuple):
    """Some items of one user."""

    items: Indices
    scores: Floats
    predictions: Floats

    def take(self, places: Indices) -> "_Scored":
        return _Scored(self.items[places], self.scores[places], self.predictions[places])


class RiskLimit(NamedTuple):
    """How to keep the share of dislikes on a list low."""

    pool: int
    shape: ErrorShape
    least_margin: float


class Caution(Protocol):
    """What lists need from the calibration of ratings."""

    def lower_end(
        self, user: UserPredictor, items: Indices, predictions: Floats, query: Query
    ) -> Floats:
        """Of each item's interval."""

    def risk_limit(self, length: int, allowed: Flags | None, query: Query) -> RiskLimit | None:
        """For a history of this length. None where no list is safe enough."""


class ExplicitRanker(Ranker):
    users_per_job = 64

    def __init__(self, pipeline: Pipeline, predictors: Predictors, caution: Caution) -> None:
        super().__init__(pipeline)
        self._predictors = predictors
        self._caution = caution
        self._moments = predictors.trained.graph.moments

    def _affinities(self, users: UserBatch, query: Query, count: int) -> Floats:
        """users × items, with minus infinity for what cannot be offered."""
        request = query.request
        offered = query.filter
        if request.max_risk is not None:  # the other rules then apply to the pool
            offered = replace(offered, allow=None, deny=None, barred=None)
        interests = users._replace(histories=self._as_interactions(users.histories))
        if request.rank_by == "relevance" and request.max_risk is None:
            return self.pipeline.scores(interests, offered, count)
        if request.max_risk is None:
            scores = np.zeros((users.size, len(self.support)), np.float32)
        else:
            scores = affinity(self.pipeline.learner, interests.histories)
        offered.mask(scores, users)
        return scores

    def rank(self, users: UserBatch, query: Query) -> Iterator[Ranked]:
        request = query.request
        spans = slices(users.size, self.pipeline.rows_at_once)
        rows = chain.from_iterable(self._offerable(users.part(span), query) for span in spans)
        for at, predictor in enumerate(self._predictors.each(users, query.filter.candidates)):
            user = users.part(slice(at, at + 1))
            if request.max_risk is None:
                best = self._best(predictor, next(rows), query, len(user.histories.items) > 0)
            else:
                best = self._safest(predictor, next(rows), query, user.keys[0])
            chances = np.full(len(best.items), np.nan)
            yield Ranked(user, np.array([len(best.items)]), *best, chances, predictor)

    def _offerable(self, users: UserBatch, query: Query) -> Floats:
        """What a user rated in the lower half of the scale is not offered to them again."""
        scores = self._affinities(users, query, 4 * query.request.n)
        if query.filter.offers_seen:
            scale = self._moments.scale
            rows = users.histories.rows()
            rows = rows.take((rows.value < scale.low + scale.width / 2) & ~scale.likes(rows.value))
            scores[rows.user, rows.item] = -np.inf
        return scores

    def reasons(self, ranked: Ranked, nameable: Flags) -> Indices:
        """An item that the user liked: by the prediction if the learner can split it."""
        assert ranked.predictor is not None
        task = ranked.predictor.task.about(ranked.items)
        likes = self._moments.scale.likes
        if len(task.rated):
            contributions = declared_contributions(self._predictors.trained, task)
            if contributions is not None:
                return strongest(task, contributions * (likes(task.ratings) & nameable[task.rated]))
        history = self._as_interactions(ranked.users.histories).history(0)
        return affinity_reasons(
            self.pipeline.learner,
            history,
            ranked.items,
            (history.values >= 1) & nameable[history.items],
        )

    def scores(self, users: UserBatch, items: Indices) -> Floats:
        interests = users._replace(histories=self._as_interactions(users.histories))
        found = super().scores(interests, items)
        each = zip(found, self._predictors.each(users), users.histories.lengths, strict=True)
        for row, predictor, length in each:
            if length:
                row[:] = relevance(row, predictor.predict(items), self._moments)
        return found

    def gains_from_threads(self, users: UserBatch) -> bool:
        trained = self._predictors.trained
        return trained.graph.size > _MANY_ITEMS or trained.gains_from_threads(
            users.histories.lengths
        )

    def _as_interactions(self, histories: Histories) -> Histories:
        return as_interests(histories, self._moments.scale)

    def _best(
        self, user: UserPredictor, signals: Floats, query: Query, has_history: bool
    ) -> _Scored:
        """One user's items, scores and predictions."""
        rank_by = query.request.rank_by
        support = self._moments.support
        n = min(query.request.n, len(signals))

        def score(items: Indices) -> _Scored:
            predictions = user.predict(items)
            if rank_by == "rating":
                scores = predictions
            elif rank_by == "lower":
                scores = self._caution.lower_end(user, items, predictions, query)
            else:
                scores = signals[items].astype(float)
                if has_history:
                    scores = relevance(scores, predictions, self._moments)
            return _Scored(items, scores, predictions)

        if rank_by == "relevance":
            found = _contenders(signals, n, support, score)
        else:
            found = score(np.flatnonzero(signals > -np.inf))
        return found.take(in_order(found.items, found.scores, support)[:n])

    def _safest(self, user: UserPredictor, signals: Floats, query: Query, key: str) -> _Scored:
        """The same for a list with a limit on its risk."""
        request = query.request
        allowed = query.filter.allowed(key, len(signals))
        risk = self._caution.risk_limit(user.length, allowed, query)
        if risk is None:
            return _Scored(np.zeros(0, np.int32), np.zeros(0), np.zeros(0))
        if allowed is None or query.filter.offers_seen:
            allowed = np.ones(len(signals), bool) if allowed is None else allowed
            allowed[user.history.items[~self._moments.scale.likes(user.history.values)]] = False
        items = best_of_row(signals, risk.pool, self._moments.support)
        pool = Pool.of(user, signals, items, risk.shape)
        order = pool.order(request.rank_by)
        is_safe = (pool.margins >= risk.least_margin) & allowed[pool.items]
        chosen = order[is_safe[order]][: request.n]
        found = _Scored(pool.items, pool.relevance, pool.predictions).take(chosen)
        if request.rank_by == "relevance":
            return found
        if request.rank_by == "rating":
            return found._replace(scores=found.predictions.copy())
        scores = self._caution.lower_end(user, found.items, found.predictions, query)
        best = in_order(found.items, scores, self._moments.support)
        return found._replace(scores=scores).take(best)


def _contenders(
    affinity: Floats, n: int, support: Floats, score: Callable[[Indices], _Scored]
) -> _Scored:
    """A few items that surely include the n most relevant.

    After a shortlist by affinity, only items whose affinity alone reaches the n-th relevance can
    still get in. The shortlist is long enough that there seldom are any.
    """
    shortlist = 2 * n + 30
    items = top_n(affinity[None], min(shortlist, len(affinity)), support)[0][0]
    found = score(items[items >= 0])
    if len(found.items) < shortlist:
        return found
    is_open = affinity >= np.partition(found.scores, -n)[-n]
    is_open[found.items] = False
    if not is_open.any():
        return found
    more = score(np.flatnonzero(is_open))
    return _Scored._make(np.concatenate(both) for both in zip(found, more, strict=True))
