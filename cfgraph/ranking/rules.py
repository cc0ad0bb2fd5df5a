"""The simple rules that a shop would try, for the scorecard, `evaluate` and the benchmarks."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import TypeAlias

import numpy as np
from scipy.sparse import csr_array

from cfgraph.base.arrays import Floats, Indices, compact, row_of_entries, slices
from cfgraph.base.threads import once, parallel
from cfgraph.data.histories import Histories
from cfgraph.data.orders.numbering import in_orders
from cfgraph.data.query.filters import ItemFilter
from cfgraph.data.ratings import Ratings
from cfgraph.data.times import DAY
from cfgraph.data.users import UserBatch
from cfgraph.graph.cooccurrence.together import OrderTable, latest_entries, together
from cfgraph.ranking.context import Context
from cfgraph.ranking.features.same_order import CONFIDENCE, PRIOR_ORDERS, confidence
from cfgraph.ranking.links import LINKS, Starts, spread
from cfgraph.ranking.tasks import CART, NEXT
from cfgraph.ranking.top import top_n

Scorer: TypeAlias = Callable[[Context], Floats]  # users × items
RULES = (
    "popularity",
    "recent popularity",
    "last week's popularity",
    "neighbours",
    CONFIDENCE,
    "same-order cosine",
    "usual next items",
    "recently viewed",
    "own favourites",
    "recent favourites",
)
_MONTH = 30
_WEEK = 7
_TIE_BREAK = 1e-7  # so that what a rule cannot tell apart goes by recent sales
_CELLS_AT_ONCE = 1_000_000


@dataclass(frozen=True, eq=False)
class SimpleRules:
    ratings: Ratings

    def offered(self, task: str, with_own: bool) -> dict[str, Scorer]:
        """Those that suit the rows and the task. Ratings have only the kinds of popularity."""
        ratings = self.ratings
        rules: dict[str, Scorer] = {"popularity": partial(_for_all, self.buyers)}
        if ratings.times is not None:
            rules["recent popularity"] = partial(_for_all, self._recent_buyers(_MONTH))
        if ratings.is_explicit:
            return rules
        if ratings.times is not None:
            last_week = self._recent_buyers(_WEEK) + self._best_sellers
            rules["last week's popularity"] = partial(_for_all, last_week)
        rules["neighbours"] = self._neighbours
        if ratings.events is None:
            return rules
        if task == NEXT:
            rules["usual next items"] = self._next_items
        elif not ratings.is_ordered:
            rules[CONFIDENCE] = self._confidence
        if task == CART:
            rules["same-order cosine"] = self._same_order_cosine
        if ratings.is_graded:
            rules["recently viewed"] = partial(self._by_habit, "seen_share_10")
        if with_own and task != CART:
            rules["own favourites"] = partial(self._by_habit, "own_orders")
            rules["recent favourites"] = partial(self._by_habit, "own_share_120")
        return rules

    def lists(
        self, score: Scorer, task: str, users: UserBatch, offered: ItemFilter, n: int
    ) -> Indices:
        """users × n; a short list ends in -1."""
        times = self.ratings.times
        context = Context(task, users, None if times is None else int(times.max()))

        def best(span: slice) -> Indices:
            scores = np.where(self.buyers > 0, score(context.part(span)), -np.inf).astype(
                np.float32
            )
            offered.mask(scores, users.part(span))
            if offered.variants is not None:
                offered.variants.keep_best(scores)
            return top_n(scores, n, self.buyers)[0]

        spans = list(slices(users.size, _CELLS_AT_ONCE // len(self.buyers)))
        return np.vstack([np.zeros((0, n), np.int32), *parallel(best, spans)])

    @once
    def buyers(self) -> Floats:
        return np.bincount(self.ratings.matrix.indices, minlength=len(self.ratings.items)) * 1.0

    def _recent_buyers(self, days: int) -> Floats:
        matrix = self.ratings.matrix
        times = self.ratings.times
        assert times is not None
        is_recent = times > times.max() - days * DAY
        is_recent &= matrix.data >= self.ratings.meaning.taken_from
        return np.bincount(matrix.indices, is_recent, len(self.buyers)).astype(float)

    @once
    def _best_sellers(self) -> Floats:
        """Each item's share of the last month's buyers, and a little of all time's."""
        counts = self.buyers / self.buyers.max()
        if self.ratings.times is not None:
            counts += self._recent_buyers(_MONTH)
        return (counts / counts.sum()).astype(np.float32)

    def _by_habit(self, name: str, context: Context) -> Floats:
        scores = _for_all(_TIE_BREAK * self._best_sellers, context)
        scores[context.entry_users, context.users.histories.items] += context.habits.of_entries(
            name
        )
        return scores

    def _neighbours(self, context: Context) -> Floats:
        """The cosine of two items' buyers, times the root of the second's recent sales."""
        scores = spread(self._cosines, context.starts, _TIE_BREAK * self._best_sellers)
        return scores if self.ratings.times is None else scores * np.sqrt(self._best_sellers)

    @once
    def _cosines(self) -> csr_array:
        return _cosines(latest_entries(self.ratings.matrix, self.ratings.times))

    @once
    def _orders(self) -> OrderTable:
        return OrderTable.of(self.ratings, self.ratings.meaning.taken_from)

    @once
    def _confidences(self) -> tuple[csr_array, Floats]:
        return confidence(self._orders)

    def _confidence(self, context: Context) -> Floats:
        """Smoothed toward the best-sellers, the more so the fewer orders an item is in."""
        links, totals = self._confidences
        starts = context.starts
        smoothing = starts.weights[:, 0] * PRIOR_ORDERS / totals[starts.items]
        of_users = np.bincount(row_of_entries(starts.indptr), smoothing, context.users.size)
        scores = spread(links, starts, _TIE_BREAK * self._best_sellers)
        return scores + np.outer(of_users.astype(np.float32), self._best_sellers)

    @once
    def _order_cosines(self) -> csr_array:
        return _cosines(self._orders.matrix)

    def _same_order_cosine(self, context: Context) -> Floats:
        return spread(self._order_cosines, context.starts, _TIE_BREAK * self._best_sellers)

    @once
    def _followers(self) -> csr_array:
        rows = in_orders(self.ratings.rows(), len(self.ratings.users))
        follows = np.diff(row_of_entries(rows.indptr)) == 0
        pairs = rows.items[:-1][follows], rows.items[1:][follows]
        size = len(self.buyers)
        return compact(csr_array((np.ones(follows.sum()), pairs), (size, size)), np.float32)

    def _next_items(self, context: Context) -> Floats:
        rows = context.orders
        has_rows = rows.lengths > 0
        last = rows.items[rows.indptr[1:][has_rows] - 1]
        latest = Histories(np.append(0, has_rows.cumsum()), last, np.ones(len(last)), None)
        return spread(self._followers, Starts.weighted(latest), self._best_sellers)


def _for_all(scores: Floats, context: Context) -> Floats:
    return np.tile(scores.astype(np.float32), (context.users.size, 1))


def _cosines(held: csr_array) -> csr_array:
    """Between the columns of a matrix of ones."""
    counts = np.maximum(held.sum(axis=0), 1)
    links = together(held, np.ones(held.shape[0]), LINKS, counts**-0.5, None)
    links.data /= np.sqrt(counts[row_of_entries(links.indptr)] * counts[links.indices])
    return links
