"""Serving a window's users, and recording where their lists had hits."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from cfgraph.base.arrays import Array, Flags, Floats, Indices, row_of_entries, slices, stream
from cfgraph.base.threads import parallel
from cfgraph.data.cases import holds
from cfgraph.prediction.learner import TrainedLearner
from cfgraph.ranking.candidates import NO_CANDIDATES, Candidates, choose, leaders
from cfgraph.ranking.second_stage import SecondStage, Shortlist, SignalSources
from cfgraph.ranking.signals import affinity, rows_at_once
from cfgraph.ranking.trees import Ensemble
from cfgraph.training.windows import Window
from cfgraph.uncertainty.hit_record import DEPTH, MODES, HitRecord


class Served(NamedTuple):
    """A window's held-out users, with their candidates."""

    window: int
    owner: Indices
    basket: Indices
    relevant: Indices  # 2 × users: how many items they took that were new to them, and their own
    candidates: Candidates
    hits: Flags
    support: Floats
    features: Floats | None
    lengths: Indices  # of their histories
    level: float = 1.0  # the window's `hit_rate`, among all its users
    chances: Floats | None = None  # the second stage's

    def with_chances(self, trees: Ensemble) -> "Served":
        if self.features is None:
            return self
        return self._replace(chances=trees.chances(self.features, self.candidates.is_own))

    def hit_rate(self) -> tuple[int, int]:
        """How many known users had a hit in the first stage's top 10, and how many there are."""
        found = np.append(self.hits, False)[self.ranked(self.candidates.scores, True, False, 10)]
        return int(found[self.basket == 0].any(axis=1).sum()), int((self.basket == 0).sum())

    def ranked(self, scores: Floats, new: bool, own: bool, n: int) -> Indices:
        """users × n places among the candidates, for lists of new items, own items or both."""
        is_own = self.candidates.is_own
        open_ = np.flatnonzero(np.where(is_own, own, new))
        places = self.candidates.keeping(np.where(is_own, own, new)).best(
            scores[open_], n, self.support
        )
        return np.append(open_, -1)[places]


class Serving(NamedTuple):
    first: TrainedLearner
    sources: SignalSources | None
    shortlist: int  # the first stage's best so many are candidates
    with_own: bool

    def serve(self, window: Window, places: Indices, at_random: int = 0) -> Served:
        first, sources, count, with_own = self
        users, wanted, support = (
            window.users.take(places),
            window.wanted.take(places),
            first.graph.moments.support,
        )

        taken_from = first.graph.feedback.taken_from

        def one_job(span: slice) -> tuple[Candidates, Floats | None]:
            some, parts = users.part(span), []
            for block in slices(some.size, min(rows_at_once(first), 32)):
                histories, more = some.histories.part(block), None
                if sources is not None:
                    drawn = stream(0, span.start, block.start).choice(
                        np.flatnonzero(support), at_random
                    )
                    more = np.union1d(sources.tables.trending, drawn).astype(np.int32)
                scores = affinity(first, histories)
                chosen = choose(histories, scores, count, support, with_own, more, taken_from)
                parts.append(
                    Shortlist(
                        chosen if sources is None else leaders(histories, scores, support), chosen
                    )
                )
            shortlist = Shortlist.joined(parts)
            return shortlist.candidates, None if sources is None else sources.features(
                some, shortlist
            ).values

        jobs = list(parallel(one_job, list(slices(users.size, 256)), "Rehearsing"))
        candidates = Candidates.joined([NO_CANDIDATES, *(job[0] for job in jobs)])
        features = (
            None if sources is None or not jobs else np.hstack([np.asarray(job[1]) for job in jobs])
        )
        takers = row_of_entries(wanted.indptr)
        again = np.bincount(
            takers, holds(users.histories.at_least(taken_from), takers, wanted.items), users.size
        ).astype(int)
        relevant, hits = (
            np.array([wanted.lengths - again, again]),
            holds(wanted, candidates.users, candidates.items),
        )
        return Served(
            0,
            window.owner[places],
            window.basket[places],
            relevant,
            candidates,
            hits,
            support,
            features,
            users.histories.lengths,
        )


def hit_record(
    served: Sequence[Served], stage: SecondStage | None, about: HitRecord, with_own: bool
) -> HitRecord:
    """`about` says what was hidden. The lists are those that `stage` would have served."""
    modes, parts = MODES if with_own else MODES[:1], []
    for each in served:
        first, chances = each.candidates.scores, np.full(len(each.hits), np.nan)
        if stage is not None and each.chances is not None:
            chances = each.chances
        lists = []
        for new, own in modes:
            by = first
            if stage is not None:
                second = stage.order_by(each.candidates, chances, each.support)
                by = np.where(stage.covers(each.lengths, own)[each.candidates.users], second, first)
            places = each.ranked(by, new, own, DEPTH)
            columns: list[tuple[Array, float]] = [
                (each.candidates.items, -1),
                (each.hits, 0),
                (chances, np.nan),
            ]
            found = [
                np.append(column, blank).astype(column.dtype)[places] for column, blank in columns
            ]
            lists.append((*found, new * each.relevant[0] + own * each.relevant[1]))
        parts.append([np.array(column) for column in zip(*lists, strict=True)])
    if not parts:
        return about
    items, hits, chances, relevant = (
        np.concatenate(column, axis=1) for column in zip(*parts, strict=True)
    )
    return replace(
        about,
        worst=min(levels) / np.mean(levels)
        if any(levels := [each.level for each in served])
        else 1.0,
        user=np.concatenate([each.owner for each in served]),
        basket=np.concatenate([each.basket for each in served]),
        window=np.concatenate([np.full(len(each.owner), each.window) for each in served]),
        items=items,
        hits=hits,
        chances=chances.astype(np.float16),
        relevant=relevant,
    )
