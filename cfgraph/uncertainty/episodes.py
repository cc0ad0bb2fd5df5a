"""Running episodes: predicting hidden ratings, and replaying lists, as they would be served."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple, TypeVar

import numpy as np

from cfgraph.base.arrays import Array, slices
from cfgraph.base.threads import parallel
from cfgraph.data.histories import Histories, History
from cfgraph.prediction.learner import TrainedLearner
from cfgraph.prediction.user import UserPredictor
from cfgraph.ranking.pool import Pool
from cfgraph.ranking.relevance import interest
from cfgraph.ranking.signals import affinity, rows_at_once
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

    def served(self, span: slice) -> Iterator[tuple[HoldoutUser, UserPredictor, int]]:
        """Also the length of the histories that each one speaks for."""
        row, user = None, None
        for each in self.users[span]:
            if user is None or each.row != row:
                row, user = each.row, self.predictor(each.row, each.history)
            else:
                user = UserPredictor.of(user.trained, user.task.graph, each.history)
            taken = 0 if each.is_whole else int((~user.is_cold(each.hidden.items)).sum())
            yield each, user, user.length + taken


def _run(
    work: Callable[[Episodes, slice], list[T]],
    groups: Sequence[Episodes],
    served: TrainedLearner,
    size: int,
) -> list[T]:
    jobs = [(group, span) for group in groups for span in slices(len(group.users), size)]
    lengths = np.array([len(each.history.items) for group in groups for each in group.users])
    parts = parallel(
        lambda job: work(*job), jobs, "Calibrating", served.gains_from_threads(lengths)
    )
    return [each for part in parts for each in part]


def hidden_errors(groups: Sequence[Episodes], served: TrainedLearner, rules: Rules) -> HiddenErrors:
    def predict(group: Episodes, span: slice) -> list[tuple[Any, ...]]:
        found = []
        for at, (each, user, length) in enumerate(group.served(span), span.start):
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

    def replay(group: Episodes, span: slice) -> list[tuple[Any, ...]]:
        assert group.affinity is not None
        histories = Histories.together([each.history for each in group.users[span]])
        signals = affinity(
            group.affinity, histories._replace(values=interest(histories.values, scale))
        )
        found, outcome = (
            [],
            np.zeros(served.graph.size + 1, np.int8),
        )  # the last is for unknown items
        for (each, user, length), line in zip(group.served(span), signals, strict=True):
            line[each.history.items] = -np.inf
            pool = Pool.of(user, line, width, rules.shape)
            outcome[each.hidden.items] = np.where(scale.likes(each.hidden.values), LIKED, DISLIKED)
            if (outcomes := outcome[pool.items]).any():
                levels = thresholds.searchsorted(pool.margins, "right")
                about = each.row, length, each.kind, len(each.hidden.items)
                found.append(
                    (
                        *about,
                        pool.items,
                        levels,
                        outcomes,
                        pool.order("rating"),
                        pool.order("lower"),
                    )
                )
            outcome[each.hidden.items] = 0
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
