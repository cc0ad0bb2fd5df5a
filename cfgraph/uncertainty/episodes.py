"""Running episodes: predicting hidden ratings, and replaying lists, as they would be served."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple, TypeVar

import numpy as np

from cfgraph.base.arrays import Array, Indices, row_of_entries
from cfgraph.base.threads import beside
from cfgraph.data.histories import Histories, History
from cfgraph.prediction.learner import TrainedLearner
from cfgraph.prediction.user import UserPredictor, solved_together
from cfgraph.ranking.pool import Pool
from cfgraph.ranking.relevance import interest
from cfgraph.ranking.signals import affinity, rows_at_once
from cfgraph.ranking.top import best_of_row
from cfgraph.uncertainty.hidden_errors import HiddenErrors
from cfgraph.uncertainty.holdout import HoldoutUser
from cfgraph.uncertainty.list_record import DISLIKED, LIKED, ListRecord
from cfgraph.uncertainty.rules import ListRules, Rules
from cfgraph.uncertainty.typical import with_typical

T = TypeVar("T")
_MOST_HIDDEN = 50


class Episodes(NamedTuple):
    """Users, and a model that knows nothing of their hidden ratings."""

    users: Sequence[HoldoutUser]  # those of one user stand together
    predictor: Callable[[int, History], UserPredictor]
    drawn: int = 0  # so many of the first were drawn at random
    affinity: TrainedLearner | None = None  # for lists

    def served(self, places: Indices) -> Iterator[tuple[HoldoutUser, UserPredictor, int]]:
        """Also the length of the histories that each one speaks for."""
        episodes = [self.users[at] for at in places]
        for each, user in zip(episodes, solved_together(self._predictors(episodes)), strict=True):
            taken = 0 if each.is_whole else int((~user.is_cold(each.hidden.items)).sum())
            yield each, user, user.length + taken

    def _predictors(self, episodes: list[HoldoutUser]) -> Iterator[UserPredictor]:
        row, user = None, None
        for each in episodes:
            if user is None or each.row != row:
                row, user = each.row, self.predictor(each.row, each.history)
            else:
                user = UserPredictor.of(user.trained, user.task.graph, each.history)
            yield user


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
        for at, (each, user, length) in zip(places, group.served(places), strict=True):
            items, ratings, _ = each.hidden.take(slice(_MOST_HIDDEN))
            predictions = user.predict(items)
            scales, typical = with_typical(
                user, items, predictions, rules.shape, rules.typical_items
            )
            found.append(
                (
                    each.row,
                    length,
                    each.kind,
                    at < group.drawn,
                    typical,
                    predictions,
                    ratings,
                    scales,
                )
            )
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
        for k, (each, user, length) in zip(telling, group.served(places[telling]), strict=True):
            pool = Pool.of(user, signals[k], pools[k], rules.shape)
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
