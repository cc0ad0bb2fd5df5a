"""Running episodes: predicting hidden ratings, and replaying lists, as they would be served."""

from collections.abc import Callable, Iterator, Sequence
from itertools import groupby
from operator import attrgetter
from typing import Any, NamedTuple, TypeVar

import numpy as np

from cfgraph.base.arrays import Array, Floats, Indices, pointers, row_of_entries
from cfgraph.base.threads import beside
from cfgraph.bounds.calibrated.hidden_errors import HiddenErrors
from cfgraph.bounds.calibrated.holdout import HoldoutUser
from cfgraph.bounds.calibrated.list_record import DISLIKED, LIKED, ListRecord
from cfgraph.bounds.calibrated.rules import ListRules, Rules
from cfgraph.bounds.calibrated.typical import unrated_typical, with_typical
from cfgraph.data.histories import Histories
from cfgraph.graph.kernel.backend import LeftOut
from cfgraph.learners.predict.short_histories import ShortHistories
from cfgraph.learners.predict.trained import TrainedLearner
from cfgraph.learners.predict.user import UserPredictor, solved_together
from cfgraph.ranking.ratings.pool import Pool
from cfgraph.ranking.ratings.relevance import interest
from cfgraph.ranking.signals import affinity, rows_at_once
from cfgraph.ranking.top import best_of_row

T = TypeVar("T")
_MOST_HIDDEN = 50


Source = Callable[[int], tuple[TrainedLearner, LeftOut | None]]


class _Errors(NamedTuple):
    """Of one episode."""

    length: int  # of the histories that it speaks for
    typical: float
    predictions: Floats
    scales: Floats


class Episodes(NamedTuple):
    """Users, and a model that knows nothing of their hidden ratings."""

    users: Sequence[HoldoutUser]  # those of one user stand together
    source: Source  # for a user's row: the learner, and what its graph holds of them
    drawn: int = 0  # so many of the first were drawn at random
    affinity: TrainedLearner | None = None  # for lists

    def errors(self, places: Indices, rules: Rules) -> Iterator[_Errors]:
        episodes = [self.users[at] for at in places]
        hidden = [each.hidden.items[:_MOST_HIDDEN] for each in episodes]
        if (batch := self._batch(episodes)) is None:
            for (user, length), items in zip(self._served(episodes), hidden, strict=True):
                predictions = user.predict(items)
                scales, typical = with_typical(
                    user, items, predictions, rules.shape, rules.typical_items
                )
                yield _Errors(length, typical, predictions, scales)
            return
        graph = batch.graph
        asked = []
        for each, items in zip(episodes, hidden, strict=True):
            asked += [items, unrated_typical(graph, each.history.items, rules.typical_items)]
        parts, items = _end_to_end(asked)
        users = parts // 2
        predictions, variances = batch.predict(users, items, with_variances=True)
        predictions = np.where(parts % 2, graph.moments.prior(np.maximum(items, 0)), predictions)
        scales = batch.error_scale(users, items, predictions, variances, rules.shape)
        ends = pointers(np.array([len(each) for each in asked])).tolist()
        for at, length in enumerate(_lengths(batch, episodes)):
            own = slice(ends[2 * at], ends[2 * at + 1])
            usual = scales[own.stop : ends[2 * at + 2]]
            typical = float(usual @ usual / len(usual)) ** 0.5
            yield _Errors(length, typical, predictions[own], scales[own])

    def pools(
        self, places: Indices, signals: list[Floats], items: list[Indices], rules: Rules
    ) -> Iterator[tuple[Pool, int]]:
        """Also the length of the histories that each one speaks for."""
        episodes = [self.users[at] for at in places]
        if (batch := self._batch(episodes)) is None:
            for at, (user, length) in enumerate(self._served(episodes)):
                yield Pool.of(user, signals[at], items[at], rules.shape), length
            return
        users, every = _end_to_end(items)
        predictions = batch.predict(users, every, with_variances=False).ratings
        variances = batch.plain_variances(rules.shape)[users]
        scales = batch.error_scale(users, every, predictions, variances, rules.shape)
        ends = pointers(np.array([len(each) for each in items])).tolist()
        for at, length in enumerate(_lengths(batch, episodes)):
            own = slice(ends[at], ends[at + 1])
            about = predictions[own], scales[own], batch.graph.moments
            has_history = len(episodes[at].history.items) > 0
            yield Pool.ranked(items[at], signals[at], *about, has_history), length

    def _batch(self, episodes: list[HoldoutUser]) -> ShortHistories | None:
        longest = max((len(each.history.items) for each in episodes), default=None)
        if longest is None or not ShortHistories.suit(self.source(episodes[0].row)[0], longest):
            return None
        trained, held = zip(*(self.source(each.row) for each in episodes), strict=True)
        rows = np.array([-1 if own is None else own.row for own in held])
        return ShortHistories(trained, rows, Histories.together([e.history for e in episodes]))

    def _served(self, episodes: list[HoldoutUser]) -> Iterator[tuple[UserPredictor, int]]:
        for each, user in zip(episodes, solved_together(self._predictors(episodes)), strict=True):
            taken = 0 if each.is_whole else int((~user.is_cold(each.hidden.items)).sum())
            yield user, user.length + taken

    def _predictors(self, episodes: list[HoldoutUser]) -> Iterator[UserPredictor]:
        for row, own in groupby(episodes, attrgetter("row")):
            trained, held = self.source(row)
            view = trained.view(held)
            yield from (UserPredictor.of(trained, view, each.history) for each in own)


def _end_to_end(parts: list[Indices]) -> tuple[Indices, Indices]:
    """Each item's part, and the items."""
    return np.arange(len(parts)).repeat([len(each) for each in parts]), np.concatenate(parts)


def _lengths(batch: ShortHistories, episodes: list[HoldoutUser]) -> list[int]:
    taken = [each.hidden.items[: 0 if each.is_whole else None] for each in episodes]
    users, items = _end_to_end(taken)
    known = np.bincount(users[~batch.is_cold(users, items)], minlength=len(episodes))
    return (batch.lengths + known).tolist()


def _run(
    work: Callable[[Episodes, Indices], list[T | None]],
    groups: Sequence[Episodes],
    served: TrainedLearner,
    size: int,
) -> list[T]:
    """What `work` finds for each episode, in their order."""
    light: list[tuple[int, Indices]] = []
    heavy: list[tuple[int, Indices]] = []
    for at, group in enumerate(groups):
        lengths = np.array([len(each.history.items) for each in group.users])
        for jobs, own in zip((light, heavy), served.jobs(lengths, size), strict=True):
            jobs += [(at, places) for places in own]
    parts = beside(lambda job: work(groups[job[0]], job[1]), light, heavy, "Calibrating")
    found = {
        (at, place): each
        for (at, places), part in zip(light + heavy, parts, strict=True)
        for place, each in zip(places.tolist(), part, strict=True)
    }
    return [each for _, each in sorted(found.items()) if each is not None]


def hidden_errors(groups: Sequence[Episodes], served: TrainedLearner, rules: Rules) -> HiddenErrors:
    def predict(group: Episodes, places: Indices) -> list[tuple[Any, ...] | None]:
        found: list[tuple[Any, ...] | None] = []
        for at, errors in zip(places, group.errors(places, rules), strict=True):
            each = group.users[at]
            about = each.row, errors.length, each.kind, at < group.drawn, errors.typical
            ratings = each.hidden.values[:_MOST_HIDDEN]
            found.append((*about, errors.predictions, ratings, errors.scales))
        return found

    found = _run(predict, groups, served, 32)

    def by_episode(at: int, kind: type) -> Array:
        return np.array([each[at] for each in found], kind)

    def by_rating(at: int) -> Array:
        return np.concatenate([np.zeros(0), *(each[at] for each in found)])

    return HiddenErrors(
        user=by_episode(0, np.int32),
        length=by_episode(1, np.int32),
        kind=by_episode(2, np.int8),
        is_drawn=by_episode(3, bool),
        typical=by_episode(4, float),
        episode=np.arange(len(found), dtype=np.int32).repeat([len(each[5]) for each in found]),
        prediction=by_rating(5),
        rating=by_rating(6),
        error_scale=by_rating(7),
    )


def replayed_lists(groups: Sequence[Episodes], served: TrainedLearner, rules: Rules) -> ListRecord:
    of_lists, scale = ListRules(), served.graph.scale
    width, thresholds = min(of_lists.pool, served.graph.size), np.array(of_lists.thresholds)

    def replay(group: Episodes, places: Indices) -> list[tuple[Any, ...] | None]:
        assert group.affinity is not None
        histories = Histories.together([group.users[at].history for at in places])
        histories = histories._replace(values=interest(histories.values, scale))
        signals, support = affinity(group.affinity, histories), served.graph.moments.support
        signals[row_of_entries(histories.indptr), histories.items] = -np.inf
        pools = [best_of_row(line, width, support) for line in signals]
        outcome = np.zeros(served.graph.size + 1, np.int8)  # the last is for unknown items

        def outcomes(each: HoldoutUser, items: Indices) -> Array:
            outcome[each.hidden.items] = np.where(scale.likes(each.hidden.values), LIKED, DISLIKED)
            own, outcome[each.hidden.items] = outcome[items], 0
            return own

        # A pool that holds none of the hidden items says nothing, and needs no predictions.
        telling = [k for k, at in enumerate(places) if outcomes(group.users[at], pools[k]).any()]
        found: list[tuple[Any, ...] | None] = [None] * len(places)
        asked = [signals[k] for k in telling], [pools[k] for k in telling]
        ranked = group.pools(places[telling], *asked, rules)
        for k, (pool, length) in zip(telling, ranked, strict=True):
            each = group.users[places[k]]
            about = each.row, length, each.kind, len(each.hidden.items), pool.items
            levels = thresholds.searchsorted(pool.margins, "right")
            orders = pool.order("rating"), pool.order("lower")
            found[k] = (*about, levels, outcomes(each, pool.items), *orders)
        return found

    size = min(rows_at_once(group.affinity) for group in groups if group.affinity is not None)
    found = _run(replay, groups, served, min(size, 64))

    def table(at: int, blank: Any, kind: type) -> Array:
        rows: Array = np.full((len(found), width), blank, kind)
        for row, each in zip(rows, found, strict=True):
            row[: len(each[at])] = each[at]
        return rows

    user, length, kind, hidden = (
        np.array([each[:4] for each in found], np.int32).reshape(-1, 4).T.copy()
    )
    return ListRecord(
        rules=of_lists,
        user=user,
        length=length,
        kind=kind,
        hidden=hidden,
        items=table(4, -1, np.int32),
        levels=table(5, 0, np.int8),
        outcomes=table(6, 0, np.int8),
        by_rating=table(7, np.arange(width), np.uint8),
        by_margin=table(8, np.arange(width), np.uint8),
    )
