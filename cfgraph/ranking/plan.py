"""`ServingPlan`: how one task retrieves candidates and computes their features.

It holds all that depends on the model alone, so a request only runs compiled loops over arrays.
One answer, a batch, the server and the backtest all run it.

A *source* scores every item cheaply, and its best items become candidates. The learner is one
source, and best-sellers are another. Raw scores differ in scale between users, so they are
normalised before the re-ranker reads them:

    - In a task about orders, a score becomes the item's *share* of a distribution over items.
    - Otherwise it is divided by its mean over the *leaders*, the user's best new items before
      any filter. A filter therefore does not change an item's features.
"""

from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from cfgraph.base.arrays import Floats, Indices, pointers, slices
from cfgraph.base.memo import Memo
from cfgraph.data.query.filters import ItemFilter
from cfgraph.learners.predict.trained import TrainedLearner
from cfgraph.ranking.candidates import Candidates, FeatureRows, Pairs, find_first_allowed, unite
from cfgraph.ranking.context import Context
from cfgraph.ranking.features import same_order, sequence
from cfgraph.ranking.features.group import CLUE, SHARE, TILT, BlendTerm, PreparedGroup, Source
from cfgraph.ranking.features.sales import BEST_SELLERS
from cfgraph.ranking.new_items import unsold_items
from cfgraph.ranking.signals import (
    affinity,
    against_leaders,
    learner_scores,
    look_up,
    rows_at_once,
    with_leaders,
)
from cfgraph.ranking.tasks import CART, LATER, NEXT, DataShape
from cfgraph.ranking.top import top_n

LEARNER = "first stage"
# The source that each task starts from. It serves alone where there is no re-ranker.
MAIN_SOURCES = {LATER: LEARNER, CART: same_order.CONFIDENCE, NEXT: sequence.FILTER}

_LEADERS = 10  # a user's best new items before any filter, against which signals are measured
_LEARNER_ALONE = Source(120)  # where it supplies nearly all the candidates
_LEARNER_IN_A_BLEND = Source(70, prior=1.0)
_FURTHER_LEARNER = Source(30, prior=0.0)
_MOST_OWN = 80  # candidates among a user's own items
_DEAR = 40  # further candidates of a list by value, whose main score times their value is highest
_CACHED_ROWS = 32  # users whose rows of several sources stay in cache together
_KNEE = 0.1  # of the leaders' score. Above it, the main source's tilt grows as its logarithm


class Shortlist(NamedTuple):
    """The re-ranker's input."""

    candidates: Candidates
    features: FeatureRows


class Retrieved(NamedTuple):
    """Some users' candidates, before they have features."""

    indptr: Indices
    items: Indices
    leaders: Indices  # users × leaders, padded with -1
    scores: Floats  # sources × each user's leaders and then candidates


class ServingPlan:
    def __init__(
        self,
        task: str,
        learners: Sequence[TrainedLearner],
        groups: Sequence[PreparedGroup],
        shape: DataShape,
        depth: float,
    ) -> None:
        """`learners` are the first stage and any further ones. `depth` scales every source."""
        first, *further = learners
        self._is_about_orders = shape.is_about_orders(task)
        self._main = MAIN_SOURCES[task]
        self._support = first.graph.moments.support
        self._users_at_once = min(rows_at_once(first), _CACHED_ROWS)
        self._groups = [each for each in groups if each.group.suits(shape, task)]
        self._rankings = Memo()  # of the sources that are the same for every user
        self._counts: dict[str, int] = {}
        self._priors: dict[str, float] = {}  # of the sources that the blend mixes
        self.scorers: dict[str, Callable[[Context], Floats]] = {}  # as `FeatureGroup.score`

        def add(name: str, source: Source, score: Callable[[Context], Floats]) -> None:
            self.scorers[name] = score
            self._counts[name] = round(depth * source.candidates)
            if self._is_about_orders and source.prior is not None:
                self._priors[name] = source.prior

        score = _score_sold_items if self._is_about_orders else _score_all_items
        for each in further:
            add(each.learner.name, _FURTHER_LEARNER, partial(score, each))
        if task == LATER:
            source = _LEARNER_IN_A_BLEND if self._is_about_orders else _LEARNER_ALONE
            add(LEARNER, source, partial(score, first))
        elif task == NEXT or shape.has_plugin_learner:
            # The built-in learner costs a cart more than all the rest, and adds nothing to it.
            add(LEARNER, _FURTHER_LEARNER, partial(score, first))
        self.terms: dict[str, BlendTerm] = {}  # the features that the blend reads
        for group, tables in self._groups:
            self.terms |= group.terms(tables, task)
            for name, source in group.sources(tables, shape, task).items():
                add(name, source, partial(group.score, name, tables))
        for name, prior in self._priors.items():
            self.terms[name] = BlendTerm(SHARE, prior, same_order.EVIDENCE_GATE)
            self.terms[lift_of(name)] = BlendTerm(TILT)
        if not self._is_about_orders:
            self.terms = {name: term for name, term in self.terms.items() if term.role == CLUE}
            self.terms[lift_of(self._main)] = BlendTerm(TILT, 1.0)
        self._share_names = (*self._priors, *map(lift_of, self._priors))
        self._share_rows = np.flatnonzero([name in self._priors for name in self.scorers])
        self._row_of = {name: row for row, name in enumerate(self.scorers)}

    def shortlist(
        self, context: Context, offered: ItemFilter, n: int, further: Indices | None = None
    ) -> Shortlist:
        """The candidates for lists of n, with their features.

        `further` is users × k items to add to the candidates. Training adds random ones.
        """
        parts = []
        for span in slices(context.users.size, self._users_at_once):
            more = None if further is None else further[span]
            parts.append(self.retrieve(context.part(span), offered, n, more)[0])
        return self.add_features(context, _join(parts))

    def shortlist_items(self, context: Context, indptr: Indices, items: Indices) -> Shortlist:
        """A shortlist of exactly these items for each user, whatever their scores."""
        parts = []
        for span in slices(context.users.size, self._users_at_once):
            part = context.part(span)
            own = indptr[span.start : span.stop + 1].astype(np.int32)
            chosen = items[own[0] : own[-1]].astype(np.int32)
            rows = {name: score(part) for name, score in self.scorers.items()}
            parts.append(self._gather(part, rows, own - own[0], chosen))
        return self.add_features(context, _join(parts))

    def retrieve(
        self, context: Context, offered: ItemFilter, n: int, further: Indices | None = None
    ) -> tuple[Retrieved, Floats, Floats]:
        """The union of each source's best allowed items, and the user's own if they are allowed.

        Also returns two users × items arrays: the main source's scores, and a mask that is 0 for an
        allowed item and minus infinity for any other.
        """
        users = context.users
        size = len(self._support)
        rows = {name: score(context) for name, score in self.scorers.items()}
        main = rows[self._main]
        mask = np.zeros(main.shape, np.float32)
        offered.mask(mask, users)
        tops = []
        of_new = mask
        if offered.offers_seen or users.taken is not users.histories:
            tops.append(self._choose_own_items(context, mask, main, max(n, _MOST_OWN)))
            of_new = mask.copy()
            of_new[context.entry_users, users.histories.items] = -np.inf
        for name, scores in rows.items():
            count = min(max(self._counts[name], n), size)
            if scores.ndim == 1:
                ranking = self._rankings.get(name, partial(_rank_items, scores))
                tops.append(find_first_allowed(ranking, of_new, count))
            else:
                tops.append(top_n(scores + of_new, count, self._support)[0])
        if offered.values is not None:
            dear = np.maximum(main, 0) * offered.values.astype(np.float32)
            dear[main + of_new == -np.inf] = -np.inf
            tops.append(top_n(dear, min(max(_DEAR, n), size), self._support)[0])
        if further is not None:
            is_allowed = np.take_along_axis(of_new, further, axis=1) == 0
            tops.append(np.where(is_allowed, further, np.int32(-1)))
        return self._gather(context, rows, *unite(np.concatenate(tops, 1), size)), main, mask

    def _choose_own_items(self, context: Context, mask: Floats, main: Floats, most: int) -> Indices:
        """Up to `most` allowed items of each history, preferring frequent and recent ones."""
        histories = context.users.histories
        entries = context.entry_users, histories.items
        is_allowed = mask[entries] == 0
        scores = main[entries]
        if context.users.orders is not None:
            shares = "own_share_120", "own_share_of_8_orders", "seen_share_10"
            scores = np.sum([context.habits.of_entries(name) for name in shares], axis=0)
        own = Candidates(*context.entries, is_allowed)
        lengths, at = own.best(scores, most, self._support, is_allowed)
        chosen = np.full((histories.size, lengths.max()), -1, np.int32)
        chosen[np.arange(chosen.shape[1]) < lengths[:, None]] = own.items[at]
        return chosen

    def _gather(
        self, context: Context, rows: dict[str, Floats], indptr: Indices, items: Indices
    ) -> Retrieved:
        """Looks up each source's score for the candidates, and for any leaders."""
        leaders: Indices = np.empty((context.users.size, 0), np.int32)
        wanted = indptr, items
        if not self._is_about_orders:
            leaders = self._find_leaders(context, rows[self._main])
            wanted = with_leaders(indptr, items, leaders)
        scores = np.empty((len(rows), len(wanted[1])), np.float32)
        for at, (name, own) in enumerate(rows.items()):
            look_up(own.reshape(-1, own.shape[-1]), *wanted, name in self._priors, scores[at])
        return Retrieved(indptr, items, leaders, scores)

    def _find_leaders(self, context: Context, main: Floats) -> Indices:
        entries = context.entry_users, context.users.histories.items
        of_entries = main[entries]
        main[entries] = -np.inf
        leaders = top_n(main, min(_LEADERS, main.shape[1]), self._support)[0]
        main[entries] = of_entries
        return leaders

    def add_features(self, context: Context, retrieved: Retrieved) -> Shortlist:
        pairs, is_own = context.pair_up(retrieved.indptr, retrieved.items)
        if self._is_about_orders:
            shares = retrieved.scores.take(self._share_rows, axis=0)
            usual = retrieved.scores[self._row_of[BEST_SELLERS]]
            first = np.concatenate([shares, np.log1p(shares / usual)])
            parts = [FeatureRows(self._share_names, first)]
        else:
            parts = self._normalise_signals(context, pairs, retrieved)
        parts += [group.features(tables, context, pairs) for group, tables in self._groups]
        return Shortlist(Candidates(pairs.indptr, pairs.items, is_own), FeatureRows.join(parts))

    def _normalise_signals(
        self, context: Context, pairs: Pairs, retrieved: Retrieved
    ) -> list[FeatureRows]:
        """Each signal relative to its mean over the user's leaders, and that mean itself."""
        led = context.pair_up(*with_leaders(pairs.indptr, pairs.items, retrieved.leaders))[0]
        signals = [group.signals(tables, context, led) for group, tables in self._groups]
        names, raw = FeatureRows.join([FeatureRows((*self.scorers,), retrieved.scores), *signals])
        relative, levels = against_leaders(raw, led.indptr, pairs.indptr)
        lift = np.arcsinh(relative[names.index(self._main), None] / _KNEE)
        return [
            FeatureRows(names, relative),
            FeatureRows(tuple(map(level_of, names)), levels),
            FeatureRows((lift_of(self._main),), lift),
        ]


def level_of(signal: str) -> str:
    """The name of the feature that holds a signal's mean over the leaders."""
    return f"{signal} level"


def lift_of(source: str) -> str:
    """The name of the feature that holds a source's score on the scale of logarithms."""
    return f"{source} lift"


def _score_all_items(trained: TrainedLearner, context: Context) -> Floats:
    return affinity(trained, context.visit)


def _score_sold_items(trained: TrainedLearner, context: Context) -> Floats:
    scores = learner_scores(trained, context.visit)
    if trained.graph.config.content is not None:
        np.copyto(scores, -np.inf, where=unsold_items(trained.graph))
    return scores


def _rank_items(scores: Floats) -> Indices:
    return np.argsort(-scores, kind="stable").astype(np.int32)


def _join(parts: list[Retrieved]) -> Retrieved:
    if len(parts) == 1:
        return parts[0]
    indptrs, items, leaders, scores = zip(*parts, strict=True)
    lengths = np.concatenate([np.diff(indptr) for indptr in indptrs])
    return Retrieved(pointers(lengths), np.hstack(items), np.vstack(leaders), np.hstack(scores))
