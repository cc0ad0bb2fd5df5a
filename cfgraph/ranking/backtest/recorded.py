"""The backtest's users with their scored candidates, so that any rules can be replayed on them."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from cfgraph.base.arrays import Array, Flags, Floats, Indices, entries_of_rows, pointers
from cfgraph.base.ragged import join_rows
from cfgraph.data.histories import Histories, holds
from cfgraph.data.query.filters import ItemFilter
from cfgraph.data.query.query import Query
from cfgraph.data.query.request import Request
from cfgraph.data.users import UserBatch
from cfgraph.graph.item_graph import ItemGraph
from cfgraph.ranking.backtest.fold import Fold
from cfgraph.ranking.backtest.replay import Outcomes, replay
from cfgraph.ranking.candidates import Candidates, Scored
from cfgraph.ranking.context import Context
from cfgraph.ranking.implicit import ImplicitRanker
from cfgraph.ranking.ranker import ListMaker, Ranked
from cfgraph.ranking.tasks import LATER

_NEW_ITEMS = 100  # kept for each user where the lists come from a finished ranker
_OWN_ITEMS = 40


class UserFacts(NamedTuple):
    """What is known of each user before their list is made."""

    is_known: Flags
    orders: Floats
    idle_days: Floats
    items: Indices  # in the visit, or else in the history

    @classmethod
    def read(cls, context: Context) -> "UserFacts":
        users = context.users
        orders = np.ones(users.size, np.float32)
        idle_days = np.zeros(users.size, np.float32)
        if users.orders is not None or context.now is not None:
            orders = context.habits.of_users("orders")
            idle_days = context.habits.of_users("idle_days")
        return cls(users.rows >= 0, orders, idle_days, context.visit.lengths)

    def take(self, places: Indices) -> "UserFacts":
        return UserFacts._make(column[places] for column in self)


@dataclass(frozen=True, kw_only=True, eq=False)
class RecordedLists:
    """The scored candidates and the truth of one task's test users.

    A model keeps them, so that floors can be measured under the rules of any later request. A user
    may appear several times, in different periods.
    """

    owner: Indices
    age: Indices  # of the period
    stands_for: Floats
    facts: UserFacts
    truth: Histories
    next_visit: Histories
    candidates: Candidates
    is_seen: Flags  # of each candidate: the user has it, or another variant of it
    scores: Floats
    has_chances: bool  # whether the scores are

    @classmethod
    def start(
        cls, fold: Fold, context: Context, candidates: Candidates, offered: ItemFilter, age: int
    ) -> "RecordedLists":
        """Without scores so far."""
        is_seen = candidates.is_own
        if offered.variants is not None:
            is_seen = offered.variants.are_had(fold.users.taken, candidates.users, candidates.items)
        return cls(
            owner=fold.owner,
            age=np.full(fold.size, age, np.int8),
            stands_for=fold.weights,
            facts=UserFacts.read(context),
            truth=fold.truth,
            next_visit=fold.next_visit,
            candidates=candidates,
            is_seen=is_seen,
            scores=np.zeros(len(is_seen), np.float32),
            has_chances=False,
        )

    @classmethod
    def join(cls, parts: Sequence["RecordedLists"]) -> "RecordedLists":
        def column(name: str) -> Array:
            return np.concatenate([getattr(part, name) for part in parts])

        return cls(
            owner=column("owner"),
            age=column("age"),
            stands_for=column("stands_for"),
            facts=UserFacts._make(map(np.concatenate, zip(*(p.facts for p in parts), strict=True))),
            truth=join_rows([part.truth for part in parts]),
            next_visit=join_rows([part.next_visit for part in parts]),
            candidates=join_rows([part.candidates for part in parts]),
            is_seen=column("is_seen"),
            scores=column("scores"),
            has_chances=parts[0].has_chances,
        )

    @property
    def size(self) -> int:
        return len(self.owner)

    def take(self, places: Indices) -> "RecordedLists":
        indptr, at = entries_of_rows(self.candidates.indptr, places)
        return replace(
            self,
            owner=self.owner[places],
            age=self.age[places],
            stands_for=self.stands_for[places],
            facts=self.facts.take(places),
            truth=self.truth.take(places),
            next_visit=self.next_visit.take(places),
            candidates=Candidates(indptr, self.candidates.items[at], self.candidates.is_own[at]),
            is_seen=self.is_seen[at],
            scores=self.scores[at],
        )

    def replay(self, graph: ItemGraph, request: Request, offered: ItemFilter) -> Outcomes:
        """The lists that these rules would have given. `relevant` counts the whole truth."""
        nobody = self.truth.take(np.full(self.size, -1))
        users = UserBatch.of_new(nobody)._replace(rows=np.arange(self.size))
        fold = Fold(LATER, users, self.truth, self.owner)
        return replay(_Replayer(graph, self), fold, Query(users, request, offered))


class _Replayer(ListMaker):
    """A user's row is the place of their recorded list."""

    users_per_job = 100_000

    def __init__(self, graph: ItemGraph, lists: RecordedLists) -> None:
        super().__init__(graph)
        self._lists = lists

    def rank(self, users: UserBatch, query: Query) -> Iterator[Ranked]:
        lists = self._lists if users.size == self._lists.size else self._lists.take(users.rows)
        offered = query.filter
        is_open = (
            lists.candidates.is_own if offered.only_seen else ~lists.is_seen | offered.include_seen
        )
        allowed = offered.allowed("", len(self.support))
        if allowed is not None:
            is_open = is_open & allowed[lists.candidates.items]
        chances = lists.scores if lists.has_chances else np.full(len(is_open), np.nan, np.float32)
        yield self.choose(users, Scored(lists.candidates, lists.scores, chances), query, is_open)


def record_served(
    ranker: ImplicitRanker, fold: Fold, offered: ItemFilter, age: int = 0
) -> RecordedLists:
    """The best new items of a finished ranker, and if the filter offers them the user's own."""
    context = ranker.pipeline.context(fold.users)
    single = replace(offered.of_single_items, include_seen=False)
    queries = [Query(fold.users, Request(n=_NEW_ITEMS), single)]
    if offered.include_seen:
        queries.append(Query(fold.users, Request(n=_OWN_ITEMS), replace(single, only_seen=True)))
    parts = [part for query in queries for part in ranker.rank(fold.users, query)]
    ranked = parts[0].merge(parts, [part.whose for part in parts])
    is_own = holds(fold.users.taken, ranked.whose, ranked.items)
    candidates = Candidates(pointers(ranked.lengths), ranked.items, is_own)
    return replace(
        RecordedLists.start(fold, context, candidates, offered, age),
        scores=ranked.scores.astype(np.float32),
        has_chances=ranker.pipeline.has_chances(fold.task),
    )


def truth_of(indptr: Indices, items: Indices) -> Histories:
    return Histories(indptr, items, np.ones(len(items), np.float32), None)
