"""Training one question's re-ranker on the backtest, and judging it beside the simple rules.

Two sets of trees each learn from one half of the backtest, and are judged on the other half. The
model serves their mean. With several periods the halves are alternate periods, so that no tree
is judged on a month whose best-sellers it has seen.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np
from scipy.special import expit

from cfgraph.base.arrays import Flags, Floats, stream
from cfgraph.base.threads import parallel
from cfgraph.data.query.filters import ItemFilter
from cfgraph.data.query.query import Query
from cfgraph.data.query.request import Request
from cfgraph.ranking.backtest.replay import Outcomes, Shortlisted
from cfgraph.ranking.pipeline import Pipeline
from cfgraph.ranking.reranker.boosting import Examples, boost
from cfgraph.ranking.reranker.reranker import Reranker
from cfgraph.ranking.reranker.trees import Ensemble, Trees

_MISSES_PER_HIT = 12
_FEWEST_HITS = 15  # in each half
_FEWEST_APART = 500  # hits of each kind in each half, for repurchases to get trees of their own


class Size(NamedTuple):
    candidates: int
    trees: int
    misses: int  # that the trees see, over all periods


SIZES = {"auto": Size(120, 150, 250_000), "thorough": Size(300, 500, 1_500_000)}


class Judged(NamedTuple):
    """Lists that one half's trees will be judged on."""

    part: Shortlisted
    pipeline: Pipeline  # of its period, without its tables
    half: int
    age: int

    def with_predictions(self, predicted: Floats) -> "Judged":
        """The features are then no longer needed."""
        shortlist = self.part.shortlist._replace(features={}, predicted=predicted)
        return self._replace(part=self.part._replace(shortlist=shortlist))

    def outcomes(
        self, reranker: Reranker, n: int, with_own: bool, values: Floats | None = None
    ) -> Outcomes:
        pipeline = replace(self.pipeline, rerankers={self.part.fold.question: reranker})
        offered = ItemFilter(include_seen=with_own, values=values)
        query = Query(self.part.fold.users, Request(n=n), offered)
        return self.part.finished(pipeline, query)


@dataclass(eq=False)
class RerankerTraining:
    has_chances: bool
    has_repeats: bool
    size: Size
    seed: int
    names: tuple[str, ...] = ()
    examples: tuple[list[Examples], list[Examples]] = field(default_factory=lambda: ([], []))
    judged: list[Judged] = field(default_factory=list)

    def learn_from(self, parts: Sequence[Shortlisted], half: int, share: float) -> None:
        """These lists make up about this share of all that will be learned from."""
        hits = [part.hits for part in parts]
        weights = [self._weights(part, own) for part, own in zip(parts, hits, strict=True)]
        room = min(share * self.size.misses, _MISSES_PER_HIT * max(sum(map(np.sum, hits)), 50))
        rate = min(room / max(sum(map(np.count_nonzero, weights)), 1), 1.0)
        random = stream(self.seed, "misses", len(self.examples[half]))
        for part, is_hit, weight in zip(parts, hits, weights, strict=True):
            candidates, _, features, _ = part.shortlist
            self.names = self.names or tuple(features)
            kept = np.flatnonzero((weight > 0) & (is_hit | (random.random(len(weight)) < rate)))
            columns = np.array([features[name][kept] for name in self.names], np.float32)
            weight = np.where(is_hit, weight, weight / rate)  # the kept misses stand for them all
            self.examples[half].append(
                Examples(columns, is_hit[kept], weight[kept], candidates.is_own[kept])
            )

    def _weights(self, part: Shortlisted, hits: Flags) -> Floats:
        """Without chances only the order within a list matters, and each user's about as much."""
        if self.has_chances:
            return np.ones(len(hits))
        users = part.shortlist.candidates.users
        found = np.bincount(users, hits, part.fold.size)
        return np.where(found, np.maximum(part.fold.truth.lengths, 1) ** -0.5, 0)[users]

    def trained(self) -> Reranker:
        """It also gives each judged list the predictions of the trees that have not seen it."""
        if not all(self.examples):
            return Reranker()
        halves = [Examples.joined(each) for each in self.examples]
        self.examples = ([], [])
        if not all(_teaches(each.labels, _FEWEST_HITS) for each in halves):
            return Reranker()
        ensembles, gains = self._boosted(halves)
        if self.has_chances:
            every = Examples.joined(halves)
            ensembles = [_at_common_level(each, every) for each in ensembles]
        reranker = Reranker(
            names=self.names,
            trees=ensembles[0].averaged_with(ensembles[1]),
            importance=tuple((gains / max(gains.sum(), 1e-30)).tolist()),
            has_chances=self.has_chances,
        )

        def predicted(each: Judged) -> Judged:
            unseen = replace(reranker, trees=ensembles[1 - each.half])
            return each.with_predictions(unseen.predict(each.part.shortlist))

        self.judged = list(parallel(predicted, self.judged))
        return reranker

    def _boosted(self, halves: list[Examples]) -> tuple[list[Ensemble], Floats]:
        """Trees that are shared between new and own items go mostly to the repurchases."""
        kinds = [each.of_kind(is_own) for each in halves for is_own in (False, True)]
        is_apart = all(_teaches(each.labels, _FEWEST_APART) for each in kinds)
        sets = kinds if is_apart else halves

        def train(at: int) -> tuple[Trees, Floats]:
            return boost(sets[at], self.size.trees, self.seed + at)

        jobs = [0, 2, 1, 3] if is_apart else [0, 1]  # jobs of about the same length side by side
        trees, gains = zip(*parallel(train, jobs, "Training"), strict=True)
        shares = np.sum([each / max(each.sum(), 1e-30) for each in gains], axis=0)
        return [Ensemble(*trees[half::2]) for half in (0, 1)], shares


def _teaches(labels: Flags, fewest: int) -> bool:
    return bool(labels.sum() >= fewest and not labels.all())


def _at_common_level(ensemble: Ensemble, every: Examples) -> Ensemble:
    """Shifted to expect as many hits as all periods had, and not only its own."""
    shifted = []
    for is_own, trees in enumerate(ensemble.parts):
        examples = every if ensemble.for_own is None else every.of_kind(bool(is_own))
        log_odds = trees.log_odds(examples.features)
        offset = 0.0
        for _ in range(5):  # of Newton's method
            chances = expit(log_odds + offset)
            slope = examples.weights @ (chances * (1 - chances))
            offset += float(np.clip(examples.weights @ (examples.labels - chances) / slope, -1, 1))
        shifted.append(trees._replace(baseline=trees.baseline + offset))
    return Ensemble(*shifted)
