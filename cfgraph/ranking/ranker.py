"""What the engine asks of a ranker and of its guarantees, and the rules on a list as a whole."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import replace
from itertools import pairwise, starmap
from typing import Any, ClassVar, NamedTuple

import numpy as np

from cfgraph.base.arrays import Flags, Floats, Indices, pointers, slices
from cfgraph.base.checkpoints import checkpoint
from cfgraph.bounds.bound import Bound
from cfgraph.data.query.filters import ItemFilter
from cfgraph.data.query.query import Query
from cfgraph.data.query.variants import Variants
from cfgraph.data.query.variety import Variety
from cfgraph.data.users import UserBatch
from cfgraph.graph.item_graph import ItemGraph
from cfgraph.learners.predict.user import UserPredictor
from cfgraph.ranking.candidates import Scored
from cfgraph.ranking.new_items import unsold_items
from cfgraph.ranking.pipeline import Pipeline

_MOST_ENTRIES = 500_000  # of the longer lists that variety chooses from, at once
_DEEPER = 6  # the factor by which a list that came out short is drawn again


class Ranked(NamedTuple):
    """The lists of a batch of users, concatenated. `lengths` says where each one ends."""

    users: UserBatch
    lengths: Indices
    items: Indices
    scores: Floats
    predictions: Floats  # NaN for interactions
    chances: Floats  # NaN where there are none
    predictor: UserPredictor | None = None  # for ratings, where each list comes on its own

    @property
    def whose(self) -> Indices:
        """For each entry, the position of its user in the batch."""
        return np.arange(len(self.lengths)).repeat(self.lengths)

    def select(self, span: slice, places: Indices) -> "Ranked":
        """The users in `span`, with the entries that `places` (users × n, padded with -1) picks."""
        is_filled = places[span] >= 0
        return self._keep(self.users.part(span), is_filled.sum(axis=1), places[span][is_filled])

    def _keep(self, users: UserBatch, lengths: Indices, at: Indices) -> "Ranked":
        columns = self.items[at], self.scores[at], self.predictions[at], self.chances[at]
        return Ranked(users, lengths, *columns, self.predictor)

    def drop_variants(self, variants: Variants | None, least: Indices | int = 0) -> "Ranked":
        """Keeps only the best variant, such as a size or colour, of each product.

        A list that this would leave shorter than `least` keeps the other variants, at its end.
        """
        if variants is None:
            return self
        whose = self.whose
        is_first = variants.are_first(whose, self.items)
        is_short = np.bincount(whose[is_first], minlength=len(self.lengths)) < least
        order = np.lexsort((~is_first, whose))
        kept = order[(is_first | is_short[whose])[order]]
        return self._keep(self.users, np.bincount(whose[kept], minlength=len(self.lengths)), kept)

    def cut(self, n: int) -> "Ranked":
        return self.select(slice(0, len(self.lengths)), _find_first_places(self, n))

    def merge(self, parts: Sequence["Ranked"], whose: Sequence[Indices]) -> "Ranked":
        """These users with the entries of all `parts`. `whose` gives each entry's user."""
        users = np.concatenate(whose)
        names = "items", "scores", "predictions", "chances"
        columns: Any = {name: np.concatenate([getattr(p, name) for p in parts]) for name in names}
        lengths = np.bincount(users, minlength=self.users.size)
        return self._replace(**columns)._keep(self.users, lengths, np.argsort(users, kind="stable"))


class ListMaker(ABC):
    """Applies the rules on a list as a whole, to lists that are served and to those replayed."""

    users_per_job: ClassVar[int]

    def __init__(self, graph: ItemGraph) -> None:
        self._graph = graph
        self.support = graph.moments.support

    @abstractmethod
    def rank(self, users: UserBatch, query: Query) -> Iterator[Ranked]:
        """Each user's best n among the items that the filter allows, before any other rule."""

    def gains_from_threads(self, users: UserBatch) -> bool:
        return True

    def choose(self, users: UserBatch, scored: Scored, query: Query, among: Flags | None) -> Ranked:
        """The best n of each user's candidates, or of some of them."""
        candidates, scores, chances = scored
        if query.filter.values is not None:
            scores = chances * query.filter.values[candidates.items]
        if query.request.min_chance is not None:
            is_likely = chances >= query.request.min_chance
            among = is_likely if among is None else among & is_likely
        n = min(query.request.n, len(self.support))
        lengths, at = candidates.best(scores, n, self.support, among)
        nothing = np.full(len(at), np.nan)
        return Ranked(users, lengths, candidates.items[at], scores[at], nothing, chances[at])

    def lists(self, users: UserBatch, query: Query) -> Iterator[Ranked]:
        """The finished lists, in the order of the users. Every request comes through here.

        It calls `rank`, and then applies the rules on variants, variety and new items.
        """
        n = min(query.request.n, len(self.support))
        if query.filter.shapes_lists:
            return self._diversify(users, query, Variety.pool(n))
        if not query.request.new_items:
            return self.rank(users, query)
        return (
            self._select_new_last(each, _find_first_places(each, n))
            for each in self._draw(users, query, n)
        )

    def _draw(self, users: UserBatch, query: Query, depth: int) -> Iterator[Ranked]:
        """Lists of `depth` items to choose from.

        New items, which have never sold, are ranked apart. They are put first so that cutting the
        list keeps them, and `_move_new_last` then moves them to its end.
        """
        places = min(query.request.new_items, query.request.n)
        if not places:
            yield from self.rank(users, query.asking(n=depth))
            return
        unsold = unsold_items(self._graph)
        by_match = replace(query.filter, values=None)
        new_query = replace(query, filter=by_match.barring(np.flatnonzero(~unsold)))
        sold_query = replace(query, filter=query.filter.barring(np.flatnonzero(unsold)))
        variants = query.filter.variants
        new_query = new_query.asking(n=places if variants is None else depth)
        both = self.rank(users, new_query), self.rank(users, sold_query.asking(n=depth))
        for drawn, sold in zip(*both, strict=True):
            new = drawn.drop_variants(variants).cut(places)
            yield sold.merge([new, sold], [new.whose, sold.whose])

    def _select_new_last(self, ranked: Ranked, places: Indices) -> Ranked:
        return ranked.select(slice(0, len(places)), self._move_new_last(ranked, places))

    def _move_new_last(self, ranked: Ranked, places: Indices) -> Indices:
        is_new = np.append(unsold_items(self._graph)[ranked.items], True)[places]
        return np.take_along_axis(places, np.argsort(is_new, axis=1, kind="stable"), axis=1)

    def _diversify(self, users: UserBatch, query: Query, depth: int) -> Iterator[Ranked]:
        """A list that the limits leave short is drawn again from further down.

        The best variant of each product is chosen first, as it is in the backtest's lists. The
        others count as seen, so they follow where seen items are wanted and no product is left.
        """
        size = len(self.support)
        n = min(query.request.n, size)
        variety = query.filter.variety
        full = query.filter.attainable(size, n)
        pool = Variety.pool(n) if variety is not None and variety.diversity else 0
        for some in slices(users.size, _MOST_ENTRIES // min(depth, size)):
            for drawn in self._draw(users.part(some), query, depth):
                checkpoint()
                is_exhausted = drawn.lengths < depth
                least = n * (is_exhausted & query.filter.offers_seen)
                ranked = drawn.drop_variants(query.filter.variants, least)
                if variety is None:
                    places = _find_first_places(ranked, n)
                else:
                    places = variety.choose(ranked.lengths, ranked.items, n)
                if query.request.new_items:
                    places = self._move_new_last(ranked, places)
                is_short = ((places >= 0).sum(axis=1) < full) | (ranked.lengths < pool)
                is_short &= ~is_exhausted
                cuts = [0, *np.flatnonzero(np.diff(is_short)) + 1, len(is_short)]
                for span in starmap(slice, pairwise(cuts)):
                    if is_short[span.start]:
                        again = ranked.users.part(span)
                        yield from self._diversify(again, query, _DEEPER * depth)
                    else:
                        yield ranked.select(span, places)


class Ranker(ListMaker):
    """A `ListMaker` with a trained pipeline, which can also score single items."""

    def __init__(self, pipeline: Pipeline) -> None:
        super().__init__(pipeline.learner.graph)
        self.pipeline = pipeline

    def scores(self, users: UserBatch, items: Indices) -> Floats:
        """users × items: what lists are ranked by, if only these were allowed. -1 scores 0."""
        offered = ItemFilter(allow=np.unique(items[items >= 0]), include_seen=True)
        spans = slices(users.size, self.pipeline.rows_at_once)
        rows = [self.pipeline.scores(users.part(span), offered, 0)[:, items] for span in spans]
        return np.where(items < 0, 0.0, np.vstack(rows).astype(float))

    def assess_all(self, users: UserBatch, items: Indices) -> tuple[Floats, Floats]:
        """users × items: the scores, and the chances or NaN."""
        scores = self.scores(users, items)
        return scores, np.full(scores.shape, np.nan)

    @abstractmethod
    def reasons(self, ranked: Ranked, nameable: Flags) -> Indices:
        """For each listed item, the item of the user's history that best explains it, or -1.

        Only items that are `nameable` may be given as a reason.
        """


def _find_first_places(ranked: Ranked, n: int) -> Indices:
    """users × n: the positions of each list's first n entries, padded with -1."""
    steps = np.arange(n)
    places = pointers(ranked.lengths)[:-1, None] + steps
    return np.where(steps < ranked.lengths[:, None], places, -1)


class Guarantees(ABC):
    """The bounds on lists. Explicit and implicit feedback each have their own."""

    users_per_job: ClassVar[int]  # when certifying

    @abstractmethod
    def check(self, query: Query) -> None:
        """Refuses options that the data cannot support."""

    @abstractmethod
    def headlines(self, ranked: Ranked, query: Query) -> list[Bound]:
        """The one bound that stands beside each list that is not empty."""

    @abstractmethod
    def certifier(
        self, query: Query, kinds: Collection[str] | None, scope: str | None
    ) -> Callable[[UserBatch], list[list[Bound]]]:
        """For any of the query's users: each one's bounds of the named kinds, or of all.

        Bounds of other scopes may be left out.
        """
