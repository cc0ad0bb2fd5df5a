"""Training the second stage on rehearsals, and keeping it where it wins on other users."""

from collections.abc import Iterable, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from cfgraph.base.arrays import Flags, Floats, Indices, stream
from cfgraph.base.blas import limit_blas
from cfgraph.base.errors import CfgraphError, listed
from cfgraph.data.ratings import Ratings
from cfgraph.graph.config import GraphConfig
from cfgraph.graph.item_graph import ItemGraph
from cfgraph.plugin import Learner
from cfgraph.prediction.learner import TrainedLearner
from cfgraph.ranking.second_stage import SHORT, SecondStage, SignalSources
from cfgraph.ranking.trees import Ensemble, Trees
from cfgraph.registry import default_learner, registry
from cfgraph.training.boosting import Examples, boost
from cfgraph.training.odds import line_for_new_items
from cfgraph.training.rehearsing import Served, Serving
from cfgraph.training.tables import Shape, build_tables
from cfgraph.training.windows import Rehearsal, Window
from cfgraph.uncertainty.formulas.hits import ndcg
from cfgraph.uncertainty.leave_out import user_hash

_SIZES = {"auto": (120, 150, 250_000), "thorough": (300, 500, 1_500_000)}  # candidates, trees, rows
_HELD_OUT = 0.2
_RECORDED = 4000  # lists of a window, where no trees need the other users
_FEWEST_POSITIVE = 30
_FEWEST_APART = 1000  # positive examples of each kind, for repurchases to get trees of their own
_FEWEST_USERS = 1500  # for a stage that gives no chances and knows no repeats
_DEPTH = 20
_MISSES_PER_HIT = 12
_PLENTY = 40_000  # positive examples, beyond which the held-out users add nothing without dates
# Trees that learn chances order a list noisily. Plain trees, which keep the first stage's order,
# get this share. They give chances too, so the mean still does.
_STEADYING = 0.25
_AT_RANDOM = 8  # further candidates, so that chances also hold far down a filtered list


class Learned(NamedTuple):
    """A second stage, but for the signals that the final graph gives it."""

    trees: Ensemble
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
            learner,
            config,
            rehearsal,
            Shape.of(ratings, rehearsal.is_dated, config.may_hold_users) if wanted else None,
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
        """The held-out users' lists in each window, and what the other users taught."""
        served, taught, held_in, plain = [], [], [], None
        for at, (window, graph) in enumerate(windows):
            sources = None if self.shape is None else self.sources(graph)
            if sources is not None and self.rehearsal.has_repeats:
                plain = sources.tables.plain_rows(len(sources.learners))
            own, examples = self._in_window(window, graph, sources)
            del sources  # or two windows' tables are held at once
            served.append(own._replace(window=at))
            taught += examples[:1]
            held_in += examples[1:]
        sets = [Examples.joined(taught)] if taught else []
        if not sets or not _teaches(sets[0].labels, _FEWEST_POSITIVE):
            return served, None
        if self.refits and (sets[0].labels.sum() < _PLENTY or self.rehearsal.is_dated):
            sets.append(Examples.joined(taught + held_in))
        for_new, for_own = self._by_kind(sets, plain)
        if self.rehearsal.is_dated:
            line = line_for_new_items(served, for_new[0])
            for_new = [each.through_line(*line) for each in for_new]
        trees, final = (Ensemble(for_new[at], for_own[at] if for_own else None) for at in (0, -1))
        # Lists are calibrated with the trees that have not seen their users.
        served = [each.with_chances(trees) for each in served]
        return served, Learned(
            final,
            ranks_new=_wins(served, with_own=False),
            ranks_seen=self.rehearsal.has_repeats and _wins(served, with_own=True),
            ranks_short=_wins(served, with_own=False, baskets=True),
        )

    def _by_kind(
        self, sets: list[Examples], plain: Indices | None
    ) -> tuple[list[Trees], list[Trees]]:
        """Trees for new items, and for own ones. Shared trees go mostly to the repurchases."""
        labels, is_own = sets[0].labels, sets[0].is_own
        if not all(_teaches(labels[is_own == kind], _FEWEST_APART) for kind in (False, True)):
            shared = self._boosted(sets, plain)
            # Only the line of dated data, which is for new items alone, sets the two apart.
            return shared, shared if self.rehearsal.is_dated else []
        for_new, for_own = (
            self._boosted([each.of_kind(own) for each in sets], plain) for own in (False, True)
        )
        return for_new, for_own

    def _boosted(self, sets: list[Examples], plain: Indices | None) -> list[Trees]:
        """Those of the first set; then, with a second, the mean of both."""
        found = boost(sets, self._sizes[1], self.config.seed, plain)
        means = [found[0], *(found[0].averaged_with(other) for other in found[1 : len(sets)])]
        if plain is None:
            return means
        return [each.averaged_with(found[-1], _STEADYING) for each in means]

    def _in_window(
        self, window: Window, graph: ItemGraph, sources: SignalSources | None
    ) -> tuple[Served, list[Examples]]:
        """The held-out users' lists; and the examples of the other users, then of these."""
        first = TrainedLearner.of(graph, self.learner)
        serving = Serving(first, sources, self._sizes[0], self.rehearsal.has_repeats)
        share = _HELD_OUT if sources else _RECORDED / max(len(window.owner), 1)
        held = held_out(window, self.config.seed, share)
        parts, examples = [serving.serve(window, np.flatnonzero(held))], []
        if sources is not None and not held.all():
            parts.append(teaching := serving.serve(window, np.flatnonzero(~held), _AT_RANDOM))
            room = self._sizes[2] / (3 if self.rehearsal.is_dated else 1)
            room = min(room, _MISSES_PER_HIT * max(int(teaching.hits.sum()), 100))
            rate = min(room / max(int(np.count_nonzero(self._weights(teaching))), 1), 1.0)
            examples = [self._thinned(p, rate) for p in parts[::-1] if p.features is not None]
        found, users = np.sum([part.hit_rate() for part in parts], axis=0)
        return parts[0]._replace(level=found / max(users, 1)), examples

    def _weights(self, served: Served) -> Floats:
        """Without chances only the order within a list matters, and each user's about as much."""
        if self.rehearsal.is_dated:
            return np.ones(len(served.hits))
        users = served.candidates.users
        found = np.bincount(users, served.hits, len(served.owner))
        return np.where(found, np.maximum(served.relevant.sum(axis=0), 1) ** -0.5, 0)[users]

    def _thinned(self, served: Served, rate: float) -> Examples:
        """A share of the misses stands for them all."""
        assert served.features is not None
        hits, weights = served.hits, self._weights(served)
        kept = (weights > 0) & (
            hits | (stream(self.config.seed, "misses").random(len(hits)) < rate)
        )
        weights = np.where(hits, weights, weights / rate)
        is_own = served.candidates.is_own
        return Examples(served.features[:, kept], hits[kept], weights[kept], is_own[kept])


def _teaches(labels: Flags, fewest: int) -> bool:
    return bool(labels.sum() >= fewest and not labels.all())


def held_out(window: Window, seed: int, share: float = _HELD_OUT) -> Flags:
    """The same users in every window."""
    return user_hash(window.train.users.texts[window.owner], seed, "second stage") < share


def preset_of(learner: Learner) -> str:
    """A plugin's lists are its own, so only the default learner has a second stage."""
    return learner.settings.preset if type(learner) is default_learner("interactions") else "fast"


def same_rounding(learner: Learner) -> AbstractContextManager[None]:
    """BLAS rounds by its number of threads, and the last bit can move a tree's split."""
    return nullcontext() if preset_of(learner) == "fast" else limit_blas(1)


def further_signals(learner: Learner) -> list[type[Learner]]:
    names = [name.strip() for name in learner.settings.signals.split(",") if name.strip()]
    kinds = [registry.find(Learner, name) for name in names]
    if unfit := [kind.name for kind in kinds if "interactions" not in kind.feedback]:
        raise CfgraphError(
            f"The setting 'signals' takes learners of interactions, not {listed(unfit)}."
        )
    return kinds


def _wins(served: Sequence[Served], with_own: bool, baskets: bool = False) -> bool:
    """Whether NDCG gains more than a standard error, with users as the independent units."""
    gains, owners = [np.zeros(0)], [np.zeros(0, int)]
    for each in served:
        if each.chances is None:
            continue
        relevant = each.relevant[0] + with_own * each.relevant[1]
        counts = (relevant > 0) & ((each.basket == 0) | (not with_own))
        if baskets:
            counts &= (each.basket > 0) & (each.basket <= SHORT)
        second, first = (
            ndcg(
                np.append(each.hits, False)[each.ranked(by, True, with_own, _DEPTH)][counts],
                relevant[counts],
            )
            for by in (each.chances, each.candidates.scores)
        )
        gains.append(second - first)
        owners.append(each.owner[counts])
    by_user = np.bincount(
        np.unique(np.concatenate(owners), return_inverse=True)[1], np.concatenate(gains)
    )
    return len(by_user) >= 10 and bool(by_user.mean() > by_user.std(ddof=1) / len(by_user) ** 0.5)
