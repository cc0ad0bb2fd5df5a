"""Simple methods that a learner has to beat."""

from collections.abc import Callable
from functools import partial

import numpy as np
from scipy.sparse import csr_array, csr_matrix

from cfgraph.base.arrays import Floats, Indices, row_of_entries, slices, with_values
from cfgraph.base.blas import limit_blas
from cfgraph.base.threads import parallel, thread_count
from cfgraph.data.cases import Cases
from cfgraph.data.orders import order_numbers
from cfgraph.data.ratings import Ratings
from cfgraph.data.times import DAY
from cfgraph.data.users import UserBatch
from cfgraph.ranking.filters import ItemFilter
from cfgraph.ranking.top import top_n

RECENT_DAYS = 30
BASELINES = (
    "bias",
    "mean",
    "popularity",
    "recent popularity",
    "ALS",
    "seasonal ALS",
    "own favourites",
)
Lister = Callable[[Cases], Indices]
_Scorer = Callable[[Cases], Floats]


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


def ranking_baselines(train: Ratings, n: int, include_seen: bool, seed: int) -> dict[str, Lister]:
    """The items with the most users, and what else a shop would try."""
    items, size = train.matrix.indices, len(train.items)
    overall = np.bincount(items, minlength=size).astype(float)
    scorers: dict[str, _Scorer] = {
        "popularity": lambda cases: np.tile(overall, (len(cases.users), 1))
    }
    recent = None
    if train.times is not None:
        recent = np.bincount(
            items[train.times > train.times.max() - RECENT_DAYS * DAY], minlength=size
        )
        scorers["recent popularity"] = lambda cases: np.tile(recent, (len(cases.users), 1))
    scorers["ALS"] = als = _als(train, seed)
    if recent is not None and not train.is_explicit:
        season = np.sqrt((recent + 1) / recent.sum() / ((overall + 1) / overall.sum()))
        scorers["seasonal ALS"] = lambda cases: als(cases) * season
    if include_seen:
        scorers["own favourites"] = _favourites(train)
    mask = partial(ItemFilter(include_seen=include_seen).mask, taken_from=train.meaning.taken_from)
    return {name: partial(_lists, scorer, overall, n, mask) for name, scorer in scorers.items()}


def _lists(
    scorer: _Scorer, support: Floats, n: int, mask: Callable[..., None], cases: Cases
) -> Indices:
    def of(span: slice) -> Indices:
        some = cases.take(np.arange(span.start, span.stop))
        scores = np.where(support > 0, scorer(some), -np.inf).astype(np.float32)
        mask(scores, UserBatch.of_new(some.given))
        return top_n(scores, n, support)[0]

    return np.vstack(list(parallel(of, list(slices(len(cases.users), 4_000_000 // len(support))))))


def _als(train: Ratings, seed: int) -> _Scorer:
    """implicit's ALS. The sparser the data, the more a purchase counts against the blanks."""
    from implicit.cpu.als import AlternatingLeastSquares

    matrix = csr_matrix(with_values(train.matrix, np.ones(len(train), np.float32)))
    density = len(train) / train.has_entries.sum() / len(np.unique(matrix.indices))
    factors = min(128 if len(train) > 500_000 else 64, max(min(matrix.shape) // 8, 2))
    ridge, alpha = 30.0 if factors >= 64 else 3.0, float(np.clip(0.5 * density**-0.5, 1, 20))
    with limit_blas(1):
        model = AlternatingLeastSquares(
            factors, ridge, alpha, random_state=seed, num_threads=thread_count()
        )
        model.fit(matrix, show_progress=False)

    def scores(cases: Cases) -> Floats:
        given = cases.given
        rows = csr_matrix(
            (np.ones(len(given.items), np.float32), given.items, given.indptr),
            (given.size, matrix.shape[1]),
        )
        users, is_new = model.user_factors[cases.users], ~train.has_entries[cases.users]
        if is_new.any():
            users[is_new] = model.recalculate_user(np.arange(is_new.sum()), rows[is_new])
        return users @ model.item_factors.T

    return scores


def _favourites(train: Ratings) -> _Scorer:
    """The user's own items by their number of orders. Ties, and the rest, go by popularity."""
    rows = train.rows()
    once = np.unique(
        np.column_stack([rows.user, rows.item, order_numbers(rows).astype(int)]), axis=0
    )
    counts = csr_array((np.ones(len(once)), (once[:, 0], once[:, 1])), train.matrix.shape)
    return lambda cases: counts[cases.users].toarray()
