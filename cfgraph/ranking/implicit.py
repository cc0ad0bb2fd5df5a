"""Lists for implicit feedback: the items with the highest affinity."""

from collections.abc import Iterable, Iterator

import numpy as np

from cfgraph.base.arrays import Flags, Floats, Indices, row_of_entries, slices
from cfgraph.base.threads import parallel
from cfgraph.data.cases import holds
from cfgraph.data.histories import Histories
from cfgraph.data.users import UserBatch
from cfgraph.prediction.explanation import Part, explain_score
from cfgraph.prediction.learner import TrainedLearner
from cfgraph.ranking.candidates import Candidates, leaders
from cfgraph.ranking.filters import ItemFilter
from cfgraph.ranking.new_items import at_their_rank
from cfgraph.ranking.query import Query
from cfgraph.ranking.ranker import Ranked, Ranker, Signals
from cfgraph.ranking.second_stage import Shortlist
from cfgraph.ranking.signals import affinity, affinity_reasons, from_content, rows_at_once
from cfgraph.ranking.top import top_n
from cfgraph.request import Request


class ImplicitRanker(Ranker):
    users_per_job = 512

    def first_stage(self, histories: Histories, request: Request) -> Floats:
        return affinity(self.affinity, histories)

    def rank(self, users: UserBatch, signals: Iterable[Signals], query: Query) -> Iterator[Ranked]:
        stage, least, n = (
            self.stage,
            query.request.min_chance,
            min(query.request.n, len(self.support)),
        )
        if stage is None or not (self.gives_chances or stage.ranks(query.filter.offers_seen)):
            tops = [top_n(each.scores, n, self.support) for each in signals]
            items, scores = tops[0] if len(tops) == 1 else map(np.vstack, zip(*tops, strict=True))
            filled = items >= 0
            scores = scores[filled].astype(float)
            yield Ranked(
                users, filled.sum(axis=1), items[filled], scores, np.full(len(scores), np.nan)
            )
            return
        shortlist = Shortlist.joined([self.shortlist(each, n) for each in signals])
        candidates = shortlist.candidates
        scores, chances = self._second_stage(
            users,
            shortlist,
            stage.covers(users.histories.lengths, query.filter.offers_seen)[candidates.users],
            is_list=True,
        )
        if least is not None:
            kept = chances >= least
            candidates, scores, chances = candidates.keeping(kept), scores[kept], chances[kept]
        places = candidates.best(scores, n, self.support)
        at, lengths = places[places >= 0], (places >= 0).sum(axis=1)
        yield Ranked(
            users,
            lengths,
            candidates.items[at],
            scores[at],
            np.full(len(at), np.nan),
            None,
            chances[at],
        )

    def _second_stage(
        self, users: UserBatch, shortlist: Shortlist, ranks: Flags, is_list: bool = False
    ) -> tuple[Floats, Floats]:
        """Scores and chances. A user without a history keeps the popular items."""
        assert self.stage is not None
        candidates, found = shortlist.candidates, self.stage.scores(users, shortlist)
        has_history, is_known = (
            (users.histories.lengths > 0)[candidates.users],
            (users.rows >= 0)[candidates.users],
        )
        by = (
            self.stage.order_by(candidates, found, self.support)
            if is_list
            else self._as_listed(users, candidates, found)
        )
        scores = np.where(ranks, by.astype(np.float32), candidates.scores).astype(float)
        return scores, np.where(has_history & is_known & self.gives_chances, found, np.nan)

    def _as_listed(self, users: UserBatch, asked: Candidates, chances: Floats) -> Floats:
        """The scores that given items would have on a list without filters."""
        stage, is_unsold = self.stage, self.support[asked.items] == 0
        if stage is None or stage.sources.tables.prices is None or not is_unsold.any():
            return chances
        plain, blocks = (
            Query(users),
            slices(users.size, self.rows_at_once),
        )
        others = Shortlist.joined(
            [self.shortlist(self.signals(users.part(b), plain), 0) for b in blocks]
        )
        placed = at_their_rank(asked, others.candidates, stage.scores(users, others), self.support)
        return np.where(is_unsold, placed, chances)

    def _given(self, users: UserBatch, indptr: Indices, items: Indices) -> Shortlist:
        parts = []
        for span in slices(users.size, self.rows_at_once):
            histories, own = users.histories.part(span), indptr[span.start : span.stop + 1]
            scores, asked = (
                affinity(self.affinity, histories),
                items[own[0] : own[-1]].astype(np.int32),
            )
            whose = row_of_entries(own)
            given = Candidates(
                (own - own[0]).astype(np.int32),
                asked,
                scores[whose, asked],
                holds(histories.at_least(self.taken_from), whose, asked),
            )
            parts.append(Shortlist(leaders(histories, scores, self.support), given))
        return Shortlist.joined(parts)

    def _is_ranked(self, users: UserBatch, candidates: Candidates) -> Flags:
        """By the second stage, on the list that each would be on."""
        assert self.stage is not None
        new, own = (self.stage.covers(users.histories.lengths, seen) for seen in (False, True))
        return np.where(candidates.is_own, own[candidates.users], new[candidates.users])

    def assess(self, users: UserBatch, indptr: Indices, items: Indices) -> Floats:
        shortlist = self._given(users, indptr, items)
        if self.stage is None:
            return np.array([shortlist.candidates.scores, np.full(len(items), np.nan)])
        return np.array(
            self._second_stage(users, shortlist, self._is_ranked(users, shortlist.candidates))
        )

    def reasons(self, ranked: Ranked) -> Indices:
        """The entry that points to an item most. A repurchase is its own reason."""
        histories, repeats = (
            ranked.users.histories,
            self.stage is not None and self.stage.ranks_seen,
        )
        lists = np.split(ranked.items, ranked.lengths.cumsum()[:-1])
        found = np.concatenate(
            [
                affinity_reasons(self.affinity, histories.history(at), own)
                for at, own in enumerate(lists)
            ]
        )
        is_own = holds(histories, np.arange(histories.size).repeat(ranked.lengths), ranked.items)
        return np.where(is_own & (repeats or self.taken_from > 0), ranked.items, found)

    def scores(self, user: UserBatch, items: Indices) -> Floats:
        return self._among(user, items)

    def explain(self, user: UserBatch, item: int) -> list[Part]:
        """The trees are asked again without the user's own orders, and then without the graph.

        What the graph added is shared among the entries as the first stage shares its score.
        """
        trained, target, stage = self.affinity, np.array([item]), self.stage
        task = trained.task(trained.view(), user.histories.history(0)).about(target)
        shortlist = self._given(user, np.array([0, 1]), target)
        described = float(from_content(trained, user.histories.history(0), target).sum())
        first = explain_score(trained, task, float(shortlist.candidates.scores[0]) - described)
        first += [Part("catalogue", item, described, described)] if described else []
        if stage is None or not (self._is_ranked(user, shortlist.candidates)[0]):
            return first
        features = stage.sources.features(user, shortlist)
        variants = features.values.repeat(3, axis=1)
        variants[features.of_own, 1:] = variants[features.of_graph, 2] = 0
        is_own = np.append(shortlist.candidates.is_own, [False, False])
        score, without_own, without_graph = (
            stage.trees.chances(variants, is_own).astype(np.float32).tolist()
        )
        if not self.support[item] and stage.sources.tables.prices is not None:
            score = without_own = float(self.assess(user, np.array([0, 1]), target)[0, 0])
            without_graph = 0.0  # nothing but the catalogue speaks for it
        entries = [part for part in first if part.name in ("interaction", "catalogue")]
        total = sum(abs(part.contribution) for part in entries)
        factor = max(without_own - without_graph, 0) / total if total else 0.0
        parts = [part._replace(contribution=factor * part.contribution) for part in entries]
        if item in task.rated:
            parts.insert(
                0,
                Part(
                    "own orders",
                    item,
                    float(features.values[features.of_own.start, 0]),
                    score - without_own,
                ),
            )
        return [
            *parts,
            Part("popularity", item, score, score - sum(part.contribution for part in parts)),
        ]


def top_unseen(trained: TrainedLearner, histories: Histories, n: int) -> Indices:
    """users × n: the unfiltered lists that tuning and calibration look at."""
    users, support = UserBatch.of_new(histories), trained.graph.moments.support

    def lists(span: slice) -> Indices:
        some = users.part(span)
        signals = affinity(trained, some.histories)
        ItemFilter().mask(signals, some, trained.graph.feedback.taken_from)
        return top_n(signals, n, support)[0]

    spans = list(slices(users.size, rows_at_once(trained)))
    return np.vstack([np.zeros((0, n), np.int32), *parallel(lists, spans)])
