"""The second stage: boosted trees that weigh several signals for each candidate."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from cfgraph.base.arrays import Flags, Floats, Indices, slices
from cfgraph.data.users import UserBatch
from cfgraph.prediction.learner import TrainedLearner
from cfgraph.ranking.candidates import Candidates
from cfgraph.ranking.features import Features, Tables, features_of
from cfgraph.ranking.new_items import at_their_rank
from cfgraph.ranking.signals import affinity, rows_at_once
from cfgraph.ranking.trees import Ensemble

SHORT = 3


class Shortlist(NamedTuple):
    """Some users' candidates, and the leaders that their signals are measured against."""

    leaders: Candidates
    candidates: Candidates

    @classmethod
    def joined(cls, parts: list["Shortlist"]) -> "Shortlist":
        if len(parts) == 1:
            return parts[0]
        return cls(*(Candidates.joined(list(each)) for each in zip(*parts, strict=True)))


@dataclass(frozen=True, eq=False)
class SignalSources:
    tables: Tables
    learners: tuple[TrainedLearner, ...]  # further ones, beside the first stage's

    def features(self, users: UserBatch, shortlist: Shortlist) -> Features:
        further = [_scores_of(learner, users, shortlist) for learner in self.learners]
        return features_of(self.tables, users, *shortlist, further)


def _scores_of(learner: TrainedLearner, users: UserBatch, shortlist: Shortlist) -> Floats:
    found: list[list[Floats]] = [[], []]
    for span in slices(users.size, rows_at_once(learner)):
        scores = affinity(learner, users.histories.part(span))
        for parts, (indptr, items, *_) in zip(found, shortlist, strict=True):
            own = indptr[span.start : span.stop + 1]
            parts.append(
                scores[np.arange(len(scores)).repeat(np.diff(own)), items[own[0] : own[-1]]]
            )
    return np.concatenate(found[0] + found[1])


@dataclass(frozen=True, kw_only=True, eq=False)
class SecondStage:
    sources: SignalSources
    trees: Ensemble
    candidates: int  # the first stage's best so many
    ranks_new: bool  # on held-out rows it beat the first stage on lists of new items,
    ranks_seen: bool  # and on lists that may hold the user's own
    ranks_short: bool  # and on baskets of up to SHORT items, which stand for short histories
    horizon: float  # in days, if its output is the chance of taking an item within them; else NaN

    def ranks(self, with_own: bool) -> bool:
        return self.ranks_seen if with_own else self.ranks_new

    def covers(self, lengths: Indices, with_own: bool) -> Flags:
        """Whose lists it orders, by the length of their history."""
        return (lengths > (0 if with_own or self.ranks_short else SHORT)) & self.ranks(with_own)

    def order_by(self, candidates: Candidates, chances: Floats, support: Floats) -> Floats:
        """What lists are sorted by: the chances, but for the places of unsold items."""
        if self.sources.tables.prices is None or (is_sold := support[candidates.items] > 0).all():
            return chances
        return np.where(is_sold, chances, at_their_rank(candidates, candidates, chances, support))

    def with_odds(self, factor: float) -> "SecondStage":
        return replace(self, trees=self.trees.with_odds(factor))

    def scores(self, users: UserBatch, shortlist: Shortlist) -> Floats:
        features = self.sources.features(users, shortlist).values
        return self.trees.chances(features, shortlist.candidates.is_own)
