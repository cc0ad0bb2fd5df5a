"""Training the second stage on rehearsals, and keeping it where it wins on other users."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.special import expit

from cfgraph.base.arrays import Flags, Floats, stream
from cfgraph.base.errors import CfgraphError, listed
from cfgraph.data.ratings import Ratings
from cfgraph.graph.config import GraphConfig
from cfgraph.graph.item_graph import ItemGraph
from cfgraph.plugin import Learner
from cfgraph.prediction.learner import TrainedLearner
from cfgraph.ranking.second_stage import SHORT, SecondStage, SignalSources
from cfgraph.ranking.trees import Trees
from cfgraph.registry import default_learner, registry
from cfgraph.training.boosting import boost
from cfgraph.training.rehearsing import Served, Serving
from cfgraph.training.tables import Shape, build_tables
from cfgraph.training.windows import Rehearsal, Window
from cfgraph.uncertainty.formulas.hits import ndcg
from cfgraph.uncertainty.leave_out import user_hash

_SIZES = {"auto": (120, 150, 250_000), "thorough": (300, 500, 1_500_000)}  # candidates, trees, rows
_HELD_OUT = 0.2
_RECORDED = 4000  # lists of a window, where no trees need the other users
_FEWEST_POSITIVE = 30
_FEWEST_USERS = 1500  # for a stage that gives no chances and knows no repeats
_DEPTH = 20
_MISSES_PER_HIT = 12
_PLENTY = 40_000  # positive examples, beyond which the held-out users add nothing
_AT_RANDOM = 8  # further candidates, so that chances also hold far down a filtered list


class Learned(NamedTuple):
    """A second stage, but for the signals that the final graph gives it."""

    trees: Trees
    ranks_new: bool
    ranks_seen: bool
    ranks_short: bool


@dataclass(frozen=True, eq=False)
class StageTrainer:
    learner: Learner  # the first stage
    config: GraphConfig
    rehearsal: Rehearsal
    shape: Shape | None  # None where there is to be no second stage
    refits: bool = False  # the held-out users teach the final trees too

    @classmethod
    def of(
        cls,
        learner: Learner,
        config: GraphConfig,
        ratings: Ratings,
        rehearsal: Rehearsal,
        tunes: bool,
    ) -> "StageTrainer":
        """Chances and repurchases need a second stage. Otherwise it is one more thing to tune."""
        if (preset := preset_of(learner)) == "fast":
            return cls(learner, config, rehearsal, None)
        asked = preset == "thorough" or bool(further_signals(learner))
        wanted = (
            asked or rehearsal.has_repeats or (tunes and ratings.has_entries.sum() >= _FEWEST_USERS)
        )
        return cls(
            learner, config, rehearsal, Shape.of(ratings, rehearsal.is_dated) if wanted else None
        )

    @property
    def _sizes(self) -> tuple[int, int, int]:
        return _SIZES.get(preset_of(self.learner), _SIZES["auto"])

    def sources(self, graph: ItemGraph) -> SignalSources:
        assert self.shape is not None
        others = (TrainedLearner.of(graph, kind()) for kind in further_signals(self.learner))
        return SignalSources(build_tables(graph, self.shape), tuple(others))

    def stage(self, graph: ItemGraph, learned: Learned | None) -> SecondStage | None:
        if learned is None or not (
            learned.ranks_new or learned.ranks_seen or self.rehearsal.is_dated
        ):
            return None
        return SecondStage(
            sources=self.sources(graph),
            trees=learned.trees,
            candidates=self._sizes[0],
            ranks_new=learned.ranks_new,
            ranks_seen=learned.ranks_seen,
            ranks_short=learned.ranks_short,
            horizon=self.rehearsal.days,
        )

    def rehearse(
        self, windows: Iterable[tuple[Window, ItemGraph]]
    ) -> tuple[list[Served], Learned | None]:
        served, examples, rates = [], [], {}
        for at, (window, graph) in enumerate(windows):
            first = TrainedLearner.of(graph, self.learner)
            sources = None if self.shape is None else self.sources(graph)
            serving = Serving(first, sources, self._sizes[0], self.rehearsal.has_repeats)
            share = _HELD_OUT if sources else _RECORDED / max(len(window.owner), 1)
            held = held_out(window, self.config.seed, share)
            parts = [serving.serve(window, np.flatnonzero(held))]
            if sources is not None and not held.all():
                parts.append(serving.serve(window, np.flatnonzero(~held), _AT_RANDOM))
                room = self._sizes[2] / (3 if self.rehearsal.is_dated else 1)
                room = min(room, _MISSES_PER_HIT * max(int(parts[1].hits.sum()), 100))
                rates[at] = min(room / max(int(np.count_nonzero(self._weights(parts[1]))), 1), 1.0)
                examples.append(self._thinned(parts[1], rates[at]))
            found, users = np.sum([part.hit_rate() for part in parts], axis=0)
            served.append(parts[0]._replace(window=at, level=found / max(users, 1)))
        if not examples or sum(int(each[1].sum()) for each in examples) < _FEWEST_POSITIVE:
            return served, None
        if all(each[1].all() for each in examples):
            return served, None
        trees = self._boost(examples)
        scores = [trees.log_odds(each.features) for each in served if each.features is not None]
        ranks_seen = self.rehearsal.has_repeats and _wins(served, scores, with_own=True)
        ranks_new = _wins(served, scores, with_own=False)
        ranks_short = _wins(served, scores, with_own=False, baskets=True)
        # Lists are calibrated with these trees, which have not seen their users.
        served = [
            each._replace(
                chances=None if each.features is None else expit(trees.log_odds(each.features))
            )
            for each in served
        ]
        if self.refits and sum(int(each[1].sum()) for each in examples) < _PLENTY:
            held_in = (each for each in served if each.features is not None)
            examples += [self._thinned(each, rates.get(each.window, 1.0)) for each in held_in]
            trees = trees.averaged_with(self._boost(examples, seed=1))
        return served, Learned(trees, ranks_new, ranks_seen, ranks_short)

    def _boost(self, examples: list[tuple[Floats, Flags, Floats]], seed: int = 0) -> Trees:
        features, labels, weights = map(np.hstack, zip(*examples, strict=True))
        return boost(features, labels, weights, self._sizes[1], self.config.seed + seed)

    def _weights(self, served: Served) -> Floats:
        """Without chances only the order within a list matters, and each user's about as much."""
        if self.rehearsal.is_dated:
            return np.ones(len(served.hits))
        users = served.candidates.users
        found = np.bincount(users, served.hits, len(served.owner))
        return np.where(found, np.maximum(served.relevant.sum(axis=0), 1) ** -0.5, 0)[users]

    def _thinned(self, served: Served, rate: float) -> tuple[Floats, Flags, Floats]:
        """Features × examples, labels and weights. A share of the misses stands for them all."""
        assert served.features is not None
        hits, weights = served.hits, self._weights(served)
        kept = (weights > 0) & (
            hits | (stream(self.config.seed, "misses").random(len(hits)) < rate)
        )
        return served.features[:, kept], hits[kept], np.where(hits, weights, weights / rate)[kept]


def held_out(window: Window, seed: int, share: float = _HELD_OUT) -> Flags:
    """The same users in every window."""
    return user_hash(window.train.users.texts[window.owner], seed, "second stage") < share


def preset_of(learner: Learner) -> str:
    """A plugin's lists are its own, so only the default learner has a second stage."""
    return learner.settings.preset if type(learner) is default_learner("interactions") else "fast"


def further_signals(learner: Learner) -> list[type[Learner]]:
    names = [name.strip() for name in learner.settings.signals.split(",") if name.strip()]
    kinds = [registry.find(Learner, name) for name in names]
    if unfit := [kind.name for kind in kinds if "interactions" not in kind.feedback]:
        raise CfgraphError(
            f"The setting 'signals' takes learners of interactions, not {listed(unfit)}."
        )
    return kinds


def _wins(
    served: Sequence[Served], scores: Sequence[Floats], with_own: bool, baskets: bool = False
) -> bool:
    """Whether NDCG gains more than a standard error, with users as the independent units."""
    gains, owners = [np.zeros(0)], [np.zeros(0, int)]
    for each, own in zip(
        [each for each in served if each.features is not None], scores, strict=True
    ):
        relevant = each.relevant[0] + with_own * each.relevant[1]
        counts = (relevant > 0) & ((each.basket == 0) | (not with_own))
        if baskets:
            counts &= (each.basket > 0) & (each.basket <= SHORT)
        second, first = (
            ndcg(
                np.append(each.hits, False)[each.ranked(by, True, with_own, _DEPTH)][counts],
                relevant[counts],
            )
            for by in (own, each.candidates.scores)
        )
        gains.append(second - first)
        owners.append(each.owner[counts])
    by_user = np.bincount(
        np.unique(np.concatenate(owners), return_inverse=True)[1], np.concatenate(gains)
    )
    return len(by_user) >= 10 and bool(by_user.mean() > by_user.std(ddof=1) / len(by_user) ** 0.5)
