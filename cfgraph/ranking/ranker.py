"""What the engine asks of a ranker. There is one for explicit feedback and one for implicit."""

import math
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator
from itertools import pairwise, starmap
from typing import ClassVar, NamedTuple

import numpy as np

from cfgraph.base.arrays import Flags, Floats, Indices, slices
from cfgraph.base.compiled import compiled
from cfgraph.data.histories import Histories
from cfgraph.data.users import UserBatch
from cfgraph.prediction.batch import BatchPredictor
from cfgraph.prediction.explanation import Part
from cfgraph.prediction.learner import TrainedLearner
from cfgraph.prediction.user import UserPredictor
from cfgraph.ranking.candidates import Candidates, choose, leaders
from cfgraph.ranking.filters import ItemFilter
from cfgraph.ranking.query import Query
from cfgraph.ranking.second_stage import SecondStage, Shortlist
from cfgraph.ranking.signals import rows_at_once
from cfgraph.ranking.variety import Variety
from cfgraph.request import Request


class Ranked(NamedTuple):
    """Some users' lists, end to end."""

    users: UserBatch
    lengths: Indices
    items: Indices
    scores: Floats
    predictions: Floats  # NaN for interactions
    predictor: UserPredictor | None = None  # for ratings, where each list comes on its own
    chances: Floats | None = None
    batch: BatchPredictor | None = None  # for ratings, in place of `predictor`

    def keeping(self, span: slice, places: Indices) -> "Ranked":
        """Some of the users, given users × n places of the entries that each one keeps, or -1."""
        at = places[span][places[span] >= 0]
        return self._replace(
            users=self.users.part(span),
            lengths=(places[span] >= 0).sum(axis=1),
            items=self.items[at],
            scores=self.scores[at],
            predictions=self.predictions[at],
            chances=None if self.chances is None else self.chances[at],
        )


class Signals(NamedTuple):
    """The first stage's scores for a few users, after the filters."""

    users: UserBatch
    scores: Floats  # users × items, with minus infinity for no candidate
    leaders: Candidates | None  # for a second stage


class Ranker(ABC):
    users_per_job: ClassVar[int]

    def __init__(self, affinity: TrainedLearner, stage: SecondStage | None) -> None:
        self.affinity, self.stage = affinity, stage
        self.support = affinity.graph.moments.support
        self.taken_from = affinity.graph.feedback.taken_from
        self.rows_at_once = rows_at_once(affinity)

    @property
    def gives_chances(self) -> bool:
        return self.stage is not None and not math.isnan(self.stage.horizon)

    def signals(self, users: UserBatch, query: Query) -> Signals:
        signals = self.unfiltered(users, self.first_stage(users.histories, query.request))
        self.first_filter(query).mask(signals.scores, users, self.taken_from)
        return signals

    def first_filter(self, query: Query) -> ItemFilter:
        """What applies to the first stage's scores."""
        return query.filter

    def lists(self, users: UserBatch, query: Query) -> Iterator[Ranked]:
        """In the order of the users."""
        n, variety = query.request.n, query.filter.variety
        if variety is None:
            return self._lists_of(users, query, n)
        return self._varied(users, query, variety, variety.pool(n))

    def _lists_of(self, users: UserBatch, query: Query, n: int) -> Iterator[Ranked]:
        if n != query.request.n:
            query = query.asking(n=n)
        blocks = slices(users.size, self.rows_at_once)  # so that their scores stay in cache
        return self.rank(users, (self.signals(users.part(b), query) for b in blocks), query)

    def _varied(
        self, users: UserBatch, query: Query, variety: Variety, depth: int
    ) -> Iterator[Ranked]:
        """A list that the limits leave short is drawn again from further down."""
        size, filter = len(self.support), query.filter
        n = min(query.request.n, size)
        full = variety.attainable(None if filter.is_by_user else filter.allowed("", size), n)
        for some in slices(users.size, 500_000 // min(depth, size)):
            for ranked in self._lists_of(users.part(some), query, depth):
                places = variety.choose(ranked.lengths, ranked.items, n)
                is_short = ((places >= 0).sum(axis=1) < full) & (ranked.lengths >= depth)
                cuts = [0, *np.flatnonzero(np.diff(is_short)) + 1, len(is_short)]
                for span in starmap(slice, pairwise(cuts)):
                    if is_short[span.start]:
                        yield from self._varied(ranked.users.part(span), query, variety, 6 * depth)
                    else:
                        yield ranked.keeping(span, places)

    def unfiltered(self, users: UserBatch, scores: Floats) -> Signals:
        best = None if self.stage is None else leaders(users.histories, scores, self.support)
        return Signals(users, scores, best)

    @abstractmethod
    def first_stage(self, histories: Histories, request: Request) -> Floats:
        """users × items: a score for every item, before any filter."""

    def shortlist(self, signals: Signals, n: int) -> Shortlist:
        """The candidates of the second stage, for lists of n."""
        assert self.stage is not None and signals.leaders is not None
        count, more = max(self.stage.candidates, n), self.stage.sources.tables.trending
        return Shortlist(
            signals.leaders,
            choose(
                signals.users.histories,
                signals.scores,
                count,
                self.support,
                True,
                more,
                self.taken_from,
            ),
        )

    def refined(self, signals: Signals, n: int, with_own: bool = False) -> Floats:
        """The scores, changed in place: the second stage's candidates first, and then the rest."""
        users, scores, stage = *signals[:2], self.stage
        if stage is None or not stage.ranks(with_own):
            return scores
        shortlist = self.shortlist(signals, n)
        covered = stage.covers(users.histories.lengths, with_own)
        found = stage.order_by(shortlist.candidates, stage.scores(users, shortlist), self.support)
        _put_first(scores, covered, *shortlist.candidates[:2], found)
        return scores

    def _among(self, user: UserBatch, items: Indices) -> Floats:
        """One user's `refined` scores, as if only these items were allowed. -1 scores 0."""
        query = Query(user, filter=ItemFilter(np.unique(items[items >= 0]), None, True))
        scores = self.refined(self.signals(user, query), 0)[0]
        return np.where(items < 0, 0.0, scores[items].astype(float))

    @abstractmethod
    def rank(self, users: UserBatch, signals: Iterable[Signals], query: Query) -> Iterator[Ranked]:
        """The lists."""

    @abstractmethod
    def reasons(self, ranked: Ranked) -> Indices:
        """For each listed item, the entry of the user's history that did most for it, or -1."""

    @abstractmethod
    def scores(self, user: UserBatch, items: Indices) -> Floats:
        """What lists are ranked by, for one user and the given items. An unknown item is -1."""

    @abstractmethod
    def explain(self, user: UserBatch, item: int) -> list[Part]:
        """The parts of one user's prediction, or else of their score."""

    def assess(self, users: UserBatch, indptr: Indices, items: Indices) -> Floats | None:
        """2 × pairs: the score and the chance of each user's given items, for interactions."""
        return None

    def gains_from_threads(self, users: UserBatch) -> bool:
        return True


@compiled
def _put_first(
    scores: Floats, covered: Flags, indptr: Indices, items: Indices, chances: Floats
) -> None:
    """The other items keep their order, below the least of the candidates' chances."""
    for row in range(len(scores)):
        if covered[row] and indptr[row] < indptr[row + 1]:
            line, quarter = (
                scores[row],
                np.float32(chances[indptr[row] : indptr[row + 1]].min() / 4),
            )
            for item in range(len(line)):
                rest = quarter * (np.float32(2) + line[item] / (np.float32(1) + abs(line[item])))
                line[item] = rest if line[item] > -np.inf else line[item]
            for at in range(indptr[row], indptr[row + 1]):
                line[items[at]] = chances[at]
