"""`replay`: serving a fold's users with the code that serves requests, and scoring their lists."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from cfgraph.base.arrays import Flags, Floats, Indices, slices
from cfgraph.base.threads import parallel
from cfgraph.data.query.query import Query
from cfgraph.ranking.backtest.fold import Fold
from cfgraph.ranking.ranker import ListMaker, Ranked


class Outcomes(NamedTuple):
    """Each array has a row for each list. A short list ends in -1, misses and NaN."""

    items: Indices
    hits: Flags
    chances: Floats
    relevant: Indices  # how many items of the truth such a list could have held

    @classmethod
    def collect(cls, fold: Fold, lists: Sequence[Ranked], query: Query) -> "Outcomes":
        """Lays the lists out in rows, and marks their hits by the fold's truth."""
        n = query.request.n
        items = np.full((fold.size, n), -1, np.int32)
        chances = np.full(items.shape, np.nan)
        first = 0
        for each in lists:
            span = slice(first, first + len(each.lengths))
            filled = np.arange(n) < each.lengths[:, None]
            items[span][filled] = each.items
            chances[span][filled] = each.chances
            first = span.stop
        return cls(items, fold.hits(items), chances, fold.relevant(query.filter))

    def ndcg(self) -> Floats:
        """0 for a list that had nothing to find."""
        return ndcg(self.hits, np.maximum(self.relevant, 1))


def replay(ranker: ListMaker, fold: Fold, query: Query) -> Outcomes:
    """`query` says which lists are wanted. Its own users play no part."""

    def serve(span: slice) -> list[Ranked]:
        return list(ranker.lists(fold.users.part(span), query))

    spans = list(slices(fold.size, ranker.users_per_job))
    jobs = parallel(serve, spans, threaded=ranker.gains_from_threads(fold.users))
    return Outcomes.collect(fold, [each for job in jobs for each in job], query)


def recall(hits: Flags, relevant: Indices) -> Floats:
    return hits.sum(axis=1) / relevant


def ndcg(hits: Flags, relevant: Indices) -> Floats:
    discount = 1 / np.log2(np.arange(hits.shape[1]) + 2)
    return hits @ discount / np.cumsum(discount)[np.minimum(relevant, hits.shape[1]) - 1]


def average_precision(hits: Flags, relevant: Indices) -> Floats:
    precision = np.cumsum(hits, axis=1) / np.arange(1, hits.shape[1] + 1)
    return (precision * hits).sum(axis=1) / np.minimum(relevant, hits.shape[1])


def clustered_mean(
    values: Floats, users: Indices, weights: Floats | None = None
) -> tuple[float, float]:
    """The mean, and its standard error with users as the independent units."""
    weights = np.ones(len(values)) if weights is None else weights
    mean = float(values @ weights / weights.sum())
    totals = np.bincount(np.unique(users, return_inverse=True)[1], weights * (values - mean))
    variance = totals @ totals / weights.sum() ** 2 * len(totals) / max(len(totals) - 1, 1)
    return mean, float(variance) ** 0.5
