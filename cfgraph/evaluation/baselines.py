"""Simple methods that a learner has to beat."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np
from scipy.sparse import csr_array, csr_matrix

from cfgraph.base.arrays import Floats, Indices, row_of_entries, slices, with_values
from cfgraph.base.blas import limit_blas
from cfgraph.base.threads import parallel, thread_count
from cfgraph.data.orders.numbering import order_numbers
from cfgraph.data.query.query import Query
from cfgraph.data.ratings import Ratings
from cfgraph.data.times import DAY
from cfgraph.model.engine import Engine
from cfgraph.ranking.backtest.fold import Fold
from cfgraph.ranking.backtest.replay import replay
from cfgraph.ranking.features import cart, sequence
from cfgraph.ranking.implicit import ImplicitRanker
from cfgraph.ranking.reranker.reranker import Reranker, Score
from cfgraph.ranking.tasks import LATER
from cfgraph.ranking.top import top_n

RECENT_DAYS = 30
SIMPLE_RULES = (cart.CONFIDENCE, cart.COSINE, sequence.FOLLOWERS)
BASELINES = (
    "bias",
    "mean",
    "popularity",
    "recent popularity",
    "ALS",
    "seasonal ALS",
    "own favourites",
    *SIMPLE_RULES,
)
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


def ranking_baselines(train: Ratings, query: Query, seed: int) -> dict[str, Lister]:
    """The items with the most users, and what else a shop would try."""
    items, size = train.matrix.indices, len(train.items)
    overall = np.bincount(items, minlength=size).astype(float)
    scorers: dict[str, _Scorer] = {
        "popularity": lambda fold: np.tile(overall, (len(fold.owner), 1))
    }
    recent = None
    if train.times is not None:
        recent = np.bincount(
            items[train.times > train.times.max() - RECENT_DAYS * DAY], minlength=size
        )
        scorers["recent popularity"] = lambda fold: np.tile(recent, (len(fold.owner), 1))
    scorers["ALS"] = als = _als(train, seed)
    if recent is not None and not train.is_explicit:
        season = np.sqrt((recent + 1) / recent.sum() / ((overall + 1) / overall.sum()))
        scorers["seasonal ALS"] = lambda fold: als(fold) * season
    if query.filter.include_seen and train.events is not None:
        scorers["own favourites"] = _favourites(train)
    return {name: partial(_lists, scorer, overall, query) for name, scorer in scorers.items()}


def simple_rules(engine: Engine, question: str, query: Query) -> dict[str, Lister]:
    """The pipeline's own rules for carts and sessions, each serving alone."""
    pipeline = engine.ranker.pipeline
    if question == LATER or question not in (pipeline.question, pipeline.visit_question):
        return {}

    def lister(name: str) -> Lister:
        alone = Reranker(scorecard=(Score.serving(name, query.filter.offers_seen),))
        ranker = ImplicitRanker(replace(pipeline, rerankers={question: alone}))
        return lambda fold: replay(ranker, fold, query).items

    return {name: lister(name) for name in pipeline.scorers(question) if name in SIMPLE_RULES}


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
            (fold.users.rows < 0) | (fold.question != LATER),
        )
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
    return lambda fold: np.where(fold.users.rows[:, None] < 0, 0, counts[fold.owner].toarray())
