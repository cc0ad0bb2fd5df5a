"""Simple methods that a learner has to beat."""

from collections.abc import Callable
from functools import partial

import numpy as np
from scipy.sparse import csr_matrix

from cfgraph.base.arrays import Floats, Indices, row_of_entries, slices, with_values
from cfgraph.base.blas import limit_blas
from cfgraph.base.threads import parallel, thread_count
from cfgraph.data.query.query import Query
from cfgraph.data.ratings import Ratings
from cfgraph.data.times import DAY
from cfgraph.ranking.backtest.fold import Fold
from cfgraph.ranking.rules import RULES, Scorer, SimpleRules
from cfgraph.ranking.tasks import LATER
from cfgraph.ranking.top import top_n

BASELINES = ("bias", "mean", "ALS", "seasonal ALS", *RULES)
_RECENT_DAYS = 30
Lister = Callable[[Fold], Indices]
_Scorer = Callable[[Fold], Floats]


def rating_baselines(train: Ratings) -> dict[str, Callable[[Fold], Floats]]:
    """The global mean, and the mean plus regularised user and item biases (Koren, 2010)."""
    rows, mean = train.pairs(), float(train.matrix.data.mean())
    users, items = train.matrix.shape

    def shrunken(groups: Indices, values: Floats, size: int, strength: float) -> Floats:
        return np.bincount(groups, values, size) / (np.bincount(groups, minlength=size) + strength)

    by_user: Floats = np.zeros(users)
    for _ in range(10):
        by_item = shrunken(rows.item, rows.value - mean - by_user[rows.user], items, 10)
        by_user = shrunken(rows.user, rows.value - mean - by_item[rows.item], users, 15)

    def biases(fold: Fold) -> Floats:
        given, wanted = fold.users.histories, fold.truth
        residuals = given.values - mean - by_item[given.items]
        own = shrunken(row_of_entries(given.indptr), residuals, given.size, 15)
        return train.scale.clip(mean + own[row_of_entries(wanted.indptr)] + by_item[wanted.items])

    return {"bias": biases, "mean": lambda fold: np.full(len(fold.truth.items), mean)}


def als_baselines(train: Ratings, query: Query, seed: int) -> dict[str, Lister]:
    """What a shop with a data scientist would try."""
    items = train.matrix.indices
    overall = np.bincount(items, minlength=len(train.items)).astype(float)
    als = _als(train, seed)
    scorers: dict[str, _Scorer] = {"ALS": als}
    if train.times is not None and not train.is_explicit:
        is_recent = train.times > train.times.max() - _RECENT_DAYS * DAY
        recent = np.bincount(items[is_recent], minlength=len(overall))
        season = np.sqrt((recent + 1) / recent.sum() / ((overall + 1) / overall.sum()))
        scorers["seasonal ALS"] = lambda fold: als(fold) * season
    return {name: partial(_lists, scorer, overall, query) for name, scorer in scorers.items()}


def simple_rules(rules: SimpleRules, task: str, query: Query) -> dict[str, Lister]:
    def lists(rule: Scorer, fold: Fold) -> Indices:
        return rules.lists(rule, task, fold.users, query.filter, query.request.n)

    offered = rules.offered(task, query.filter.include_seen)
    return {name: partial(lists, rule) for name, rule in offered.items()}


def _lists(scorer: _Scorer, support: Floats, query: Query, fold: Fold) -> Indices:
    def of(span: slice) -> Indices:
        some = fold.take(np.arange(span.start, span.stop))
        scores = np.where(support > 0, scorer(some), -np.inf).astype(np.float32)
        query.filter.mask(scores, some.users)
        if query.filter.variants is not None:
            query.filter.variants.keep_best(scores)
        return top_n(scores, query.request.n, support)[0]

    return np.vstack(list(parallel(of, list(slices(len(fold.owner), 4_000_000 // len(support))))))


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

    def scores(fold: Fold) -> Floats:
        given = fold.users.histories
        rows = csr_matrix(
            (np.ones(len(given.items), np.float32), given.items, given.indptr),
            (given.size, matrix.shape[1]),
        )
        users, is_new = (
            model.user_factors[fold.owner],
            (fold.users.rows < 0) | (fold.task != LATER),
        )
        if is_new.any():
            users[is_new] = model.recalculate_user(np.arange(is_new.sum()), rows[is_new])
        return users @ model.item_factors.T

    return scores
