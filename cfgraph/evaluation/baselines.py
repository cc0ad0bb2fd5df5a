"""Simple methods that a learner has to beat."""

from collections.abc import Callable

import numpy as np
from scipy.sparse import csr_matrix

from cfgraph.base.arrays import Floats, Indices, row_of_entries, with_values
from cfgraph.base.blas import limit_blas
from cfgraph.base.threads import thread_count
from cfgraph.data.ratings import Ratings
from cfgraph.data.times import DAY
from cfgraph.ranking.backtest.fold import Fold
from cfgraph.ranking.context import Context
from cfgraph.ranking.rules import RULES, Scorer
from cfgraph.ranking.tasks import LATER

BASELINES = ("bias", "mean", "ALS", "seasonal ALS", *RULES)
_RECENT_DAYS = 30


def rating_baselines(train: Ratings) -> dict[str, Callable[[Fold], Floats]]:
    """The global mean, and the mean plus regularised user and item biases (Koren, 2010)."""
    rows = train.pairs()
    mean = float(train.matrix.data.mean())
    users, items = train.matrix.shape

    def shrunken(groups: Indices, values: Floats, size: int, strength: float) -> Floats:
        return np.bincount(groups, values, size) / (np.bincount(groups, minlength=size) + strength)

    by_user: Floats = np.zeros(users)
    for _ in range(10):
        by_item = shrunken(rows.item, rows.value - mean - by_user[rows.user], items, 10)
        by_user = shrunken(rows.user, rows.value - mean - by_item[rows.item], users, 15)

    def biases(fold: Fold) -> Floats:
        given = fold.users.histories
        wanted = fold.truth
        residuals = given.values - mean - by_item[given.items]
        own = shrunken(row_of_entries(given.indptr), residuals, given.size, 15)
        return train.scale.clip(mean + own[row_of_entries(wanted.indptr)] + by_item[wanted.items])

    return {"bias": biases, "mean": lambda fold: np.full(len(fold.truth.items), mean)}


def als_baselines(train: Ratings, seed: int) -> dict[str, Scorer]:
    """What a shop with a data scientist would try."""
    items = train.matrix.indices
    overall = np.bincount(items, minlength=len(train.items)).astype(float)
    als = _als(train, seed)
    scorers: dict[str, Scorer] = {"ALS": als}
    if train.times is not None and not train.is_explicit:
        is_recent = train.times > train.times.max() - _RECENT_DAYS * DAY
        recent = np.bincount(items[is_recent], minlength=len(overall))
        season = np.sqrt((recent + 1) / recent.sum() / ((overall + 1) / overall.sum()))
        scorers["seasonal ALS"] = lambda context: als(context) * season
    return scorers


def _als(train: Ratings, seed: int) -> Scorer:
    """implicit's ALS. The sparser the data, the more a purchase counts against the blanks."""
    from implicit.cpu.als import AlternatingLeastSquares

    matrix = csr_matrix(with_values(train.matrix, np.ones(len(train), np.float32)))
    density = len(train) / train.has_entries.sum() / len(np.unique(matrix.indices))
    factors = min(128 if len(train) > 500_000 else 64, max(min(matrix.shape) // 8, 2))
    ridge = 30.0 if factors >= 64 else 3.0
    alpha = float(np.clip(0.5 * density**-0.5, 1, 20))
    with limit_blas(1):
        model = AlternatingLeastSquares(
            factors, ridge, alpha, random_state=seed, num_threads=thread_count()
        )
        model.fit(matrix, show_progress=False)

    def score(context: Context) -> Floats:
        given = context.users.histories
        entries = np.ones(len(given.items), np.float32), given.items, given.indptr
        rows = csr_matrix(entries, (given.size, matrix.shape[1]))
        users = model.user_factors[context.users.rows]
        is_new = (context.users.rows < 0) | (context.task != LATER)
        if is_new.any():
            users[is_new] = model.recalculate_user(np.arange(is_new.sum()), rows[is_new])
        return users @ model.item_factors.T

    return score
