"""Simple methods that a learner has to beat."""

from collections.abc import Callable

import numpy as np

from cfgraph.base.arrays import Floats, Indices, row_of_entries, slices
from cfgraph.data.cases import Cases
from cfgraph.data.ratings import Ratings
from cfgraph.data.times import DAY

RECENT_DAYS = 30


def rating_baselines(train: Ratings) -> dict[str, Callable[[Cases], Floats]]:
    """The global mean, and the mean plus regularised user and item biases (Koren, 2010)."""
    rows, mean = train.pairs(), float(train.matrix.data.mean())
    users, items = train.matrix.shape

    def shrunken(groups: Indices, values: Floats, size: int, strength: float) -> Floats:
        return np.bincount(groups, values, size) / (np.bincount(groups, minlength=size) + strength)

    by_user: Floats = np.zeros(users)
    for _ in range(10):
        by_item = shrunken(rows.item, rows.value - mean - by_user[rows.user], items, 10)
        by_user = shrunken(rows.user, rows.value - mean - by_item[rows.item], users, 15)

    def biases(cases: Cases) -> Floats:
        given, wanted = cases.given, cases.wanted
        residuals = given.values - mean - by_item[given.items]
        own = shrunken(row_of_entries(given.indptr), residuals, given.size, 15)
        return train.scale.clip(mean + own[row_of_entries(wanted.indptr)] + by_item[wanted.items])

    return {"bias": biases, "mean": lambda cases: np.full(len(cases.wanted.items), mean)}


def ranking_baselines(train: Ratings, n: int) -> dict[str, Callable[[Cases], Indices]]:
    """The items with the most users, overall and in the last 30 days."""
    items, size = train.matrix.indices, len(train.items)
    counts = {"popularity": np.bincount(items, minlength=size)}
    if train.times is not None:
        recent = train.times > train.times.max() - RECENT_DAYS * DAY
        counts["recent popularity"] = np.bincount(items[recent], minlength=size)
    overall = counts["popularity"]
    orders = {
        name: np.lexsort((-overall, -count))[: np.count_nonzero(overall)]
        for name, count in counts.items()
    }
    return {name: _lister(order, size, n) for name, order in orders.items()}


def _lister(order: Indices, size: int, n: int) -> Callable[[Cases], Indices]:
    def lists(cases: Cases) -> Indices:
        top = np.full((cases.given.size, n), -1)
        for span in slices(len(top), 4_000_000 // size):
            given = cases.given.part(span)
            seen = np.zeros((given.size, size), bool)
            seen[row_of_entries(given.indptr), given.items] = True
            head = order[: n + int(np.diff(given.indptr).max())]
            open_ = ~seen[:, head]
            place = np.cumsum(open_, axis=1) - 1
            users, at = np.nonzero(open_ & (place < n))
            top[span.start + users, place[users, at]] = head[at]
        return top

    return lists
