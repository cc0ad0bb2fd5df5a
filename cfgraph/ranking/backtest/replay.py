"""`replay`: serving a fold's users with the code that serves requests, and scoring their lists."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from cfgraph.base.arrays import Flags, Floats, Indices, slices
from cfgraph.base.threads import parallel
from cfgraph.data.histories import holds
from cfgraph.data.query.filters import ItemFilter
from cfgraph.data.query.query import Query
from cfgraph.data.query.variants import Variants
from cfgraph.ranking.backtest.fold import Fold
from cfgraph.ranking.backtest.metrics import ndcg
from cfgraph.ranking.context import Context
from cfgraph.ranking.implicit import ImplicitRanker
from cfgraph.ranking.pipeline import Pipeline
from cfgraph.ranking.ranker import Ranked, Ranker
from cfgraph.ranking.reranker.reranker import Shortlist


class Outcomes(NamedTuple):
    """Each array has a row for each list. A short list ends in -1, misses and NaN."""

    items: Indices
    hits: Flags
    chances: Floats
    relevant: Indices  # how many items of the truth such a list could have held

    @classmethod
    def of(cls, fold: Fold, lists: Sequence[Ranked], query: Query) -> "Outcomes":
        n = query.request.n
        items = np.full((fold.size, n), -1, np.int32)
        chances = np.full(items.shape, np.nan)
        first = 0
        for each in lists:
            span = slice(first, first + len(each.lengths))
            filled = np.arange(n) < each.lengths[:, None]
            items[span][filled] = each.items
            chances[span][filled] = np.nan if each.chances is None else each.chances
            first = span.stop
        return cls(items, fold.hits(items), chances, fold.relevant(query.filter))

    @classmethod
    def joined(cls, parts: Sequence["Outcomes"]) -> "Outcomes":
        return cls(*map(np.concatenate, zip(*parts, strict=True)))

    def ndcg(self) -> Floats:
        """0 for a list that had nothing to find."""
        return ndcg(self.hits, np.maximum(self.relevant, 1))


def replay(ranker: Ranker, fold: Fold, query: Query) -> Outcomes:
    """`query` says which lists are wanted. Its own users play no part."""

    def serve(span: slice) -> list[Ranked]:
        return list(ranker.lists(fold.users.part(span), query))

    spans = list(slices(fold.size, ranker.users_per_job))
    jobs = parallel(serve, spans, threaded=ranker.gains_from_threads(fold.users))
    return Outcomes.of(fold, [each for job in jobs for each in job], query)


class Shortlisted(NamedTuple):
    """A replay that stops before the re-ranker, so that one can be trained on it."""

    fold: Fold
    context: Context
    shortlist: Shortlist
    variants: Variants | None = None

    @property
    def hits(self) -> Flags:
        candidates = self.shortlist.candidates
        return holds(self.fold.truth, candidates.users, candidates.items)

    def finished(self, pipeline: Pipeline, query: Query) -> Outcomes:
        """The rest of the replay."""
        candidates = self.shortlist.candidates
        is_seen = candidates.is_own
        deeper = query
        if self.variants is not None:
            taken = self.fold.users.taken
            is_seen = self.variants.are_had(taken, candidates.users, candidates.items)
            deeper = query.asking(n=int(np.diff(candidates.indptr).max(initial=1)))
        among = None if query.filter.include_seen else ~is_seen
        ranker = ImplicitRanker(pipeline)
        ranked = ranker.from_shortlist(self.context, self.shortlist, deeper, among)
        if self.variants is not None:
            ranked = ranked.one_variant_each(self.variants).cut(query.request.n)
        return Outcomes.of(self.fold, [ranked], query)


def shortlists(pipeline: Pipeline, fold: Fold, offered: ItemFilter) -> list[Shortlisted]:
    def serve(span: slice) -> Shortlisted:
        some = fold.take(np.arange(span.start, span.stop))
        shortlist = pipeline.shortlist(pipeline.context(some.users), offered, 0)
        features = {name: row.astype(np.float32) for name, row in shortlist.features.items()}
        # A new context, without what the first has cached.
        context = pipeline.context(some.users)
        return Shortlisted(some, context, shortlist._replace(features=features), offered.variants)

    return list(parallel(serve, list(slices(fold.size, ImplicitRanker.users_per_job)), "Replaying"))
