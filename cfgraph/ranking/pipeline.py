"""`Pipeline`: scorers, candidates, features and a re-ranker for each question.

The rules on a list as a whole follow in `ranker.py`.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np

from cfgraph.base.arrays import Flags, Floats, Indices, distinct, pointers, slices
from cfgraph.base.compiled import compiled
from cfgraph.base.memo import Memo
from cfgraph.data.query.filters import ItemFilter
from cfgraph.data.users import UserBatch
from cfgraph.learners.predict.trained import TrainedLearner
from cfgraph.ranking.candidates import Candidates, first_open
from cfgraph.ranking.context import Context
from cfgraph.ranking.features import cart, sequence
from cfgraph.ranking.features.group import Columns, FeatureGroup, Pairs, Tables
from cfgraph.ranking.new_items import by_content, unsold_items
from cfgraph.ranking.reranker.reranker import FIRST_STAGE, TREES, Reranker, Shortlist
from cfgraph.ranking.signals import affinity, rows_at_once
from cfgraph.ranking.tasks import CART, LATER, NEXT
from cfgraph.ranking.top import top_n
from cfgraph.ranking.value import DEAR, times_value

FAVOURITES = "own favourites"
# The scorer that each question starts from. It serves alone where there are no trees.
MAIN_SCORERS = {LATER: FIRST_STAGE, CART: cart.FILTER, NEXT: sequence.FILTER}

_LEADERS = 10  # a user's best new items before any filter, against which signals are measured
_OF_A_FURTHER_LEARNER = 30  # candidates
_MOST_OWN = 100  # candidates among a user's own items
_CACHED_ROWS = 32  # users whose rows of several scorers stay in cache together


class PreparedGroup(NamedTuple):
    group: FeatureGroup
    tables: Tables


class _Block(NamedTuple):
    """Some users' leaders and candidates, each user's leaders first."""

    pairs: Candidates
    is_leader: Flags
    scores: Columns


@dataclass(frozen=True, kw_only=True, eq=False)
class Pipeline:
    learner: TrainedLearner  # the first stage
    further: tuple[TrainedLearner, ...] = ()  # the setting `signals`
    groups: tuple[PreparedGroup, ...] = ()
    rerankers: Mapping[str, Reranker] = field(default_factory=dict)  # by question
    question: str = LATER  # that a user's finished history asks
    visit_question: str | None = None  # that a visit in progress asks, if it is another
    depth: int = 120  # the main scorer's best so many are candidates
    reads_time: bool = False
    _memo: Memo = field(default_factory=Memo, init=False)

    @property
    def support(self) -> Floats:
        return self.learner.graph.moments.support

    @property
    def rows_at_once(self) -> int:
        return self._memo.get(rows_at_once, lambda: rows_at_once(self.learner))

    def context(self, users: UserBatch) -> Context:
        """The users must all have a visit in progress, or none."""
        now = self.learner.graph.now if self.reads_time else None
        if users.visits is None or self.visit_question is None:
            return Context(self.question, users._replace(visits=None), now)
        return Context(self.visit_question, users, now)

    def reranker(self, question: str) -> Reranker:
        return self.rerankers.get(question) or Reranker()

    def at_level(self, factor: float) -> "Pipeline":
        """With a correction to the forecast of the shop's level."""
        if factor == 1 or LATER not in self.rerankers:
            return self
        later = self.rerankers[LATER]
        corrected = {LATER: replace(later, levels=tuple(factor * each for each in later.levels))}
        return replace(self, rerankers={**self.rerankers, **corrected})

    def order(self, question: str, with_own: bool) -> str:
        return self.reranker(question).order(with_own, MAIN_SCORERS[question])

    def scorers(self, question: str) -> dict[str, int]:
        """Each scorer's name, and the number of candidates that it contributes."""
        found = {FIRST_STAGE: self.depth if question == LATER else _OF_A_FURTHER_LEARNER}
        found |= {each.learner.name: _OF_A_FURTHER_LEARNER for each in self.further}
        for group, tables in self._groups(question):
            found |= group.scorers(tables, question)
        return found

    def _groups(self, question: str) -> list[PreparedGroup]:
        return [each for each in self.groups if question in each.group.questions]

    def score(self, name: str, context: Context) -> Floats:
        """users × items by one scorer, or one row for all of them."""
        if name == FAVOURITES:
            return self._favourites(context)
        for group, tables in self._groups(context.question):
            if name in group.scorers(tables, context.question):
                return group.score(name, tables, context)
        named = (each for each in self.further if each.learner.name == name)
        return affinity(next(named, self.learner), context.visit)

    def _favourites(self, context: Context) -> Floats:
        popular = self.learner.graph.popularity[0].astype(np.float32) / 2
        scores = np.tile(popular, (context.users.size, 1))
        scores[context.entry_users, context.users.histories.items] += context.per_entry()
        return scores

    def masked(self, name: str, context: Context, offered: ItemFilter) -> Floats:
        """One scorer's rows, with minus infinity for what cannot be offered."""
        scores = self.score(name, context)
        if scores.ndim == 1:
            scores = np.tile(scores, (context.users.size, 1))
        offered.mask(scores, context.users)
        return scores

    def shortlist(self, context: Context, offered: ItemFilter, n: int) -> Shortlist:
        """The candidates for lists of n, with their scores and features."""
        users = context.users
        blocks = []
        for span in slices(users.size, min(self.rows_at_once, _CACHED_ROWS)):
            part = users.part(span)
            some = context if part is users else Context(context.question, part, context.now)
            blocks.append(self._candidates(some, offered, n)[0])
        return self._with_features(context, blocks)

    def given(self, context: Context, indptr: Indices, items: Indices) -> Shortlist:
        """The same for each user's given items, whatever their scores."""
        blocks = []
        for span in slices(context.users.size, min(self.rows_at_once, _CACHED_ROWS)):
            some = Context(context.question, context.users.part(span), context.now)
            own = indptr[span.start : span.stop + 1]
            users = np.arange(some.users.size).repeat(np.diff(own))
            scores = self._every_score(some)
            leaders = self._leaders(some, scores)
            blocks.append(_block(some, scores, leaders, users, items[own[0] : own[-1]]))
        return self._with_features(context, blocks)

    def _every_score(self, context: Context) -> Columns:
        return {name: self.score(name, context) for name in self.scorers(context.question)}

    def _leaders(self, context: Context, scores: Columns) -> Indices:
        main = scores[MAIN_SCORERS[context.question]]
        entries = context.entry_users, context.users.histories.items
        of_entries = main[entries]
        main[entries] = -np.inf
        leaders = top_n(main, min(_LEADERS, main.shape[1]), self.support)[0]
        main[entries] = of_entries
        return leaders

    def _candidates(self, context: Context, offered: ItemFilter, n: int) -> tuple[_Block, Floats]:
        """Also the main scorer's rows, with minus infinity for what cannot be offered."""
        scores = self._every_score(context)
        leaders = self._leaders(context, scores)
        main_name = MAIN_SCORERS[context.question]
        main = scores[main_name].copy()
        offered.mask(main, context.users)
        entries = context.entry_users, context.users.histories.items
        of_entries = main[entries]
        main[entries] = -np.inf
        is_closed = ~(main > -np.inf)
        served = self.order(context.question, offered.offers_seen)
        tops = []
        for name, count in self.scorers(context.question).items():
            count = min(max(count, n) if name in (main_name, served) else count, main.shape[1])
            if name == main_name:
                tops.append(top_n(main, count, self.support)[0])
            elif scores[name].ndim == 1:
                tops.append(first_open(self._ranking(name, scores[name]), main, count))
            else:
                open_ = scores[name].copy()
                open_[is_closed] = -np.inf
                tops.append(top_n(open_, count, self.support)[0])
        if offered.values is not None:
            dear = times_value(main, offered.values)
            tops.append(top_n(dear, min(max(DEAR, n), main.shape[1]), self.support)[0])
        main[entries] = of_entries
        top = np.hstack(tops)
        own = self._own_entries(context, of_entries, max(n, _MOST_OWN))
        users = np.append(np.nonzero(top >= 0)[0], entries[0][own])
        keys = distinct((users << 32) + np.append(top[top >= 0], entries[1][own]))
        return _block(context, scores, leaders, keys >> 32, keys & 0xFFFFFFFF), main

    def _ranking(self, name: str, scores: Floats) -> Indices:
        return self._memo.get(name, lambda: np.argsort(-scores, kind="stable").astype(np.int32))

    def _own_entries(self, context: Context, scores: Floats, most: int) -> Indices:
        """The entries that the filter leaves: of a long history, those taken most and latest."""
        is_open = scores > -np.inf
        histories = context.users.histories
        if not is_open.any() or histories.lengths.max() <= most:
            return np.flatnonzero(is_open)
        if context.users.orders is not None:
            scores = context.per_entry(1 + 4 * 0.5 ** (context.purchases.orders_ago / 8))
        entries = Candidates(histories.indptr.astype(np.int32), histories.items, is_open)
        places = entries.best(scores, most, self.support, is_open)
        return places[places >= 0]

    def _with_features(self, context: Context, blocks: list[_Block]) -> Shortlist:
        every = Candidates.joined([block.pairs for block in blocks])
        is_leader = np.concatenate([block.is_leader for block in blocks])
        names = blocks[0].scores
        scores = {name: np.concatenate([block.scores[name] for block in blocks]) for name in names}
        candidates = every.keeping(~is_leader)
        with_leaders = Pairs(every.indptr, every.items, every.users)
        pairs = Pairs(candidates.indptr, candidates.items, candidates.users)
        signals = {name: values for name, values in scores.items() if name != FAVOURITES}
        features: Columns = {}
        for group, tables in self._groups(context.question):
            signals |= group.signals(tables, context, with_leaders)
            features |= group.features(tables, context, pairs)
        relative = np.empty((2, len(signals), len(pairs.items)), np.float32)
        raw = np.array(list(signals.values()), np.float32)
        _against_leaders(raw, every.indptr, is_leader, relative)
        features |= dict(zip(signals, relative[0], strict=True))
        features |= dict(zip(map(level_of, signals), relative[1], strict=True))
        scores = {name: values[~is_leader] for name, values in scores.items()}
        popular = self.learner.graph.popularity[0][pairs.items] / 2
        scores[FAVOURITES] = features.get("own_orders", 0) + popular
        return Shortlist(candidates, scores, features)

    def ranked(self, question: str, shortlist: Shortlist, with_own: bool) -> tuple[Floats, Floats]:
        """For each candidate: what its list is sorted by, and its chance or NaN."""
        reranker = self.reranker(question)
        order = self.order(question, with_own)
        chances = np.full(len(shortlist.candidates.items), np.nan)
        if reranker.trees is None:
            return shortlist.scores[order].astype(float), chances
        predicted = reranker.predict(shortlist)
        scores = predicted.astype(np.float32) if order == TREES else shortlist.scores[order]
        return scores.astype(float), predicted if reranker.has_chances else chances

    def list_order(self, shortlist: Shortlist, scores: Floats) -> Floats:
        unsold = unsold_items(self.learner.graph)
        return by_content(shortlist.candidates, scores, shortlist.scores[FIRST_STAGE], unsold)

    def scores(self, users: UserBatch, offered: ItemFilter, n: int) -> Floats:
        """users × items for a few users: the re-ranked candidates first, and then the rest."""
        context = self.context(users)
        order = self.order(context.question, offered.offers_seen)
        if order != TREES:
            return self.masked(order, context, offered)
        block, scores = self._candidates(context, offered, n)
        shortlist = self._with_features(context, [block])
        found = self.ranked(context.question, shortlist, offered.offers_seen)[0]
        found = self.list_order(shortlist, found)
        _put_first(scores, users.histories.lengths > 0, *shortlist.candidates[:2], found)
        return scores


def level_of(signal: str) -> str:
    """The name of the feature that holds a signal's mean over the leaders."""
    return f"{signal} level"


def _block(
    context: Context, scores: Columns, leaders: Indices, users: Indices, items: Indices
) -> _Block:
    """`users` and `items` are the candidates, by user."""
    is_leader = np.arange(len(users) + (leaders >= 0).sum()) >= len(users)
    users = np.append(users, np.nonzero(leaders >= 0)[0])
    items = np.append(items, leaders[leaders >= 0]).astype(np.int32)
    order = np.lexsort((~is_leader, users))
    users = users[order]
    items = items[order]
    histories = context.users.histories
    is_taken = ~(histories.values < context.users.taken_from)
    is_own = np.append(is_taken, False)[context.entry_of(users, items)]
    indptr = pointers(np.bincount(users, minlength=histories.size))
    values = {
        name: rows[items] if rows.ndim == 1 else rows[users, items] for name, rows in scores.items()
    }
    return _Block(Candidates(indptr, items, is_own), is_leader[order], values)


@compiled
def _against_leaders(raw: Floats, indptr: Indices, is_leader: Flags, relative: Floats) -> None:
    """Each signal over its mean on the user's leaders, and that mean.

    So a signal means the same for every user, under any filter, and on a graph of more rows.
    """
    for row in range(len(raw)):
        column = 0
        for user in range(len(indptr) - 1):
            first = indptr[user]
            total = np.float32(0)
            while first < indptr[user + 1] and is_leader[first]:
                total += abs(raw[row, first])
                first += 1
            level = np.float32(max(total / max(first - indptr[user], 1), 1e-12))
            for pair in range(first, indptr[user + 1]):
                relative[0, row, column] = raw[row, pair] / level
                relative[1, row, column] = level
                column += 1


@compiled
def _put_first(
    scores: Floats, has_history: Flags, indptr: Indices, items: Indices, chances: Floats
) -> None:
    """The other items keep their order, below the least of the candidates' chances."""
    for row in range(len(scores)):
        if has_history[row] and indptr[row] < indptr[row + 1]:
            line = scores[row]
            quarter = np.float32(chances[indptr[row] : indptr[row + 1]].min() / 4)
            for item in range(len(line)):
                rest = quarter * (np.float32(2) + line[item] / (np.float32(1) + abs(line[item])))
                line[item] = rest if line[item] > -np.inf else line[item]
            for at in range(indptr[row], indptr[row + 1]):
                line[items[at]] = chances[at]
