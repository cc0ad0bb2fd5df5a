"""`Pipeline`: two-stage ranking. Retrieve candidates, compute their features, and re-rank them.

A *source* scores every item cheaply, and its best items become candidates. The learner is one
source, and best-sellers are another. Raw scores differ in scale between users, so they are
normalised before the re-ranker reads them:

    - In a task about orders, a score becomes the item's *share* of a distribution over items.
    - Otherwise it is divided by its mean over the *leaders*, the user's best new items before
      any filter. A filter therefore does not change an item's features.

The rules on a list as a whole follow in `ranker.py`.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from typing import NamedTuple

import numpy as np

from cfgraph.base.arrays import Flags, Floats, Indices, pointers, row_of_entries, slices
from cfgraph.base.compiled import compiled
from cfgraph.base.memo import Memo
from cfgraph.data.query.filters import ItemFilter
from cfgraph.data.users import UserBatch
from cfgraph.learners.predict.trained import TrainedLearner
from cfgraph.ranking.candidates import Candidates, Columns, Pairs, Scored, find_first_allowed, unite
from cfgraph.ranking.context import Context
from cfgraph.ranking.features import same_order, sequence
from cfgraph.ranking.features.group import (
    CLUE,
    SHARE,
    TILT,
    BlendTerm,
    FeatureGroup,
    Source,
    Tables,
)
from cfgraph.ranking.features.sales import BEST_SELLERS
from cfgraph.ranking.new_items import unsold_items
from cfgraph.ranking.reranker.reranker import Reranker
from cfgraph.ranking.signals import (
    affinity,
    against_leaders,
    learner_scores,
    rows_at_once,
    shares_at,
)
from cfgraph.ranking.tasks import CART, LATER, NEXT, DataShape
from cfgraph.ranking.top import top_n
from cfgraph.ranking.value import DEAR, times_value

LEARNER = "first stage"
# The source that each task starts from. It serves alone where there is no re-ranker.
MAIN_SOURCES = {LATER: LEARNER, CART: same_order.CONFIDENCE, NEXT: sequence.FILTER}

_LEADERS = 10  # a user's best new items before any filter, against which signals are measured
_LEARNER_ALONE = Source(120)  # where it supplies nearly all the candidates
_LEARNER_IN_A_BLEND = Source(70, prior=1.0)
_FURTHER_LEARNER = Source(30, prior=0.0)
_MOST_OWN = 80  # candidates among a user's own items
_CACHED_ROWS = 32  # users whose rows of several sources stay in cache together
_KNEE = 0.1  # of the leaders' score. Above it, the main source's tilt grows as its logarithm


class PreparedGroup(NamedTuple):
    """A group of features, with the tables that it computed from the training rows."""

    group: FeatureGroup
    tables: Tables


class Shortlist(NamedTuple):
    """The re-ranker's input: each user's candidates, and a column for each feature."""

    candidates: Candidates
    features: Columns


class ScorecardLine(NamedTuple):
    """NDCG@10 of the pipeline and of the best simple rule, on the backtest's held-out lists."""

    about: str  # what the lists had to find, in words
    lists: int
    ours: float
    rule: str  # the best simple rule
    of_rule: float


class _Stage(NamedTuple):
    """The sources of candidates and the groups of features that one task uses."""

    groups: list[PreparedGroup]
    sources: dict[str, Source]
    scorers: dict[str, Callable[[Context], Floats]]  # users × items, or one row for all users
    shares: list[str]  # the sources that the blend mixes
    is_about_orders: bool


class _Block(NamedTuple):
    """Some users' candidates. Any leaders come first among each user's."""

    indptr: Indices
    items: Indices
    is_leader: Flags
    scores: Columns  # by each source


@dataclass(frozen=True, kw_only=True, eq=False)
class Pipeline:
    learner: TrainedLearner  # the first stage
    further: tuple[TrainedLearner, ...] = ()  # more learners as sources, from the setting `signals`
    groups: tuple[PreparedGroup, ...] = ()
    rerankers: Mapping[str, Reranker] = field(default_factory=dict)  # by task
    task: str = LATER  # of a user's finished history
    visit_task: str | None = None  # of a visit in progress, if it is another
    depth: float = 1.0  # a factor on each source's number of candidates
    shape: DataShape = DataShape()  # noqa: RUF009
    scorecard: tuple[ScorecardLine, ...] = ()
    _memo: Memo = field(default_factory=Memo, init=False)

    @property
    def support(self) -> Floats:
        return self.learner.graph.moments.support

    @property
    def rows_at_once(self) -> int:
        return self._memo.get(rows_at_once, lambda: rows_at_once(self.learner))

    def context(self, users: UserBatch) -> Context:
        """Chooses the task for these users. All must have a visit in progress, or none."""
        now = self.learner.graph.now if self.shape.is_dated else None
        if users.visits is None or self.visit_task is None:
            return Context(self.task, users._replace(visits=None), now)
        return Context(self.visit_task, users, now)

    def has_chances(self, task: str) -> bool:
        return task in self.rerankers and self.rerankers[task].has_chances

    def at_level(self, factor: float) -> "Pipeline":
        """A copy whose forecast of overall demand is multiplied by `factor`."""
        if factor == 1 or LATER not in self.rerankers:
            return self
        later = self.rerankers[LATER]
        corrected = {LATER: replace(later, levels=tuple(factor * each for each in later.levels))}
        return replace(self, rerankers={**self.rerankers, **corrected})

    def stage(self, task: str) -> _Stage:
        return self._memo.get(("stage", task), lambda: self._plan_stage(task))

    def _plan_stage(self, task: str) -> _Stage:
        is_about_orders = self.shape.is_about_orders(task)
        learners = {each.learner.name: (each, _FURTHER_LEARNER) for each in self.further}
        if task == LATER:
            learners[LEARNER] = (
                self.learner,
                _LEARNER_IN_A_BLEND if is_about_orders else _LEARNER_ALONE,
            )
        elif task == NEXT or self.shape.has_plugin_learner:
            # The built-in learner costs a cart more than all the rest, and adds nothing to it.
            learners[LEARNER] = self.learner, _FURTHER_LEARNER
        score = _score_sold_items if is_about_orders else _score_all_items
        sources = {name: source for name, (_, source) in learners.items()}
        scorers: dict[str, Callable[[Context], Floats]] = {
            name: partial(score, trained) for name, (trained, _) in learners.items()
        }
        groups = [each for each in self.groups if each.group.suits(self.shape, task)]
        for group, tables in groups:
            for name, source in group.sources(tables, self.shape, task).items():
                sources[name] = source
                scorers[name] = partial(group.score, name, tables)
        shares = []
        if is_about_orders:
            shares = [name for name, source in sources.items() if source.prior is not None]
        return _Stage(groups, sources, scorers, shares, is_about_orders)

    def terms(self, task: str) -> dict[str, BlendTerm]:
        """The features that the task's blend reads."""
        stage = self.stage(task)
        terms: dict[str, BlendTerm] = {}
        for group, tables in stage.groups:
            terms |= group.terms(tables, task)
        if not stage.is_about_orders:
            clues = {name: term for name, term in terms.items() if term.role == CLUE}
            return clues | {lift_of(MAIN_SOURCES[task]): BlendTerm(TILT, 1.0)}
        for name in stage.shares:
            terms[name] = BlendTerm(
                SHARE, stage.sources[name].prior or 0.0, same_order.EVIDENCE_GATE
            )
            terms[lift_of(name)] = BlendTerm(TILT)
        return terms

    def plain_scores(self, context: Context) -> Floats:
        """users × items without a re-ranker. A user without a history gets the popular items."""
        if context.task == LATER or not len(context.users.histories.items):
            return _score_all_items(self.learner, context)
        return self.stage(context.task).scorers[MAIN_SOURCES[context.task]](context)

    def shortlist(
        self, context: Context, offered: ItemFilter, n: int, further: Indices | None = None
    ) -> Shortlist:
        """The candidates for lists of n, with their features.

        `further` is users × k items to add to the candidates. Training adds random ones.
        """
        blocks = [
            self._choose_candidates(part, offered, n, None if further is None else further[span])[0]
            for span, part in self._split_users(context)
        ]
        return self._add_features(context, blocks)

    def shortlist_items(self, context: Context, indptr: Indices, items: Indices) -> Shortlist:
        """A shortlist of exactly these items for each user, whatever their scores."""
        blocks = []
        for span, part in self._split_users(context):
            own = indptr[span.start : span.stop + 1].astype(np.int32)
            chosen = items[own[0] : own[-1]].astype(np.int32)
            blocks.append(self._gather(part, self._score_sources(part), own - own[0], chosen))
        return self._add_features(context, blocks)

    def _split_users(self, context: Context) -> list[tuple[slice, Context]]:
        spans = slices(context.users.size, min(self.rows_at_once, _CACHED_ROWS))
        return [(span, context.part(span)) for span in spans]

    def _score_sources(self, context: Context) -> Columns:
        return {name: score(context) for name, score in self.stage(context.task).scorers.items()}

    def _choose_candidates(
        self, context: Context, offered: ItemFilter, n: int, further: Indices | None = None
    ) -> tuple[_Block, Floats, Floats]:
        """The union of each source's best allowed items, and the user's own if they are allowed.

        Also returns two users × items arrays: the main source's scores, and a mask that is 0 for an
        allowed item and minus infinity for any other.
        """
        rows = self._score_sources(context)
        main = rows[MAIN_SOURCES[context.task]]
        mask = np.zeros(main.shape, np.float32)
        offered.mask(mask, context.users)
        entries = context.entry_users, context.users.histories.items
        of_entries = mask[entries]
        tops = [self._choose_own_items(context, of_entries == 0, main, max(n, _MOST_OWN))]
        mask[entries] = -np.inf
        size = len(self.support)
        for name, source in self.stage(context.task).sources.items():
            count = min(max(round(self.depth * source.candidates), n), size)
            if rows[name].ndim == 1:
                tops.append(find_first_allowed(self._rank_items(name, rows[name]), mask, count))
            else:
                tops.append(top_n(rows[name] + mask, count, self.support)[0])
        if offered.values is not None:
            dear = times_value(main + mask, offered.values)
            tops.append(top_n(dear, min(max(DEAR, n), size), self.support)[0])
        if further is not None:
            is_allowed = np.take_along_axis(mask, further, axis=1) == 0
            tops.append(np.where(is_allowed, further, np.int32(-1)))
        mask[entries] = of_entries
        return self._gather(context, rows, *unite(np.concatenate(tops, 1), size)), main, mask

    def _rank_items(self, name: str, scores: Floats) -> Indices:
        return self._memo.get(name, lambda: np.argsort(-scores, kind="stable").astype(np.int32))

    def _choose_own_items(
        self, context: Context, is_allowed: Flags, main: Floats, most: int
    ) -> Indices:
        """Up to `most` allowed items of each history, preferring frequent and recent ones."""
        histories = context.users.histories
        if not is_allowed.any():
            return np.zeros((histories.size, 0), np.int32)
        scores = main[context.entry_users, histories.items]
        if context.users.orders is not None:
            habits = context.habits
            shares = "own_share_120", "own_share_of_8_orders", "seen_share_10"
            scores = np.sum([habits.of_entries(name) for name in shares], axis=0)
        entries = Candidates(histories.indptr.astype(np.int32), histories.items, is_allowed)
        places = entries.best(scores, min(most, histories.lengths.max()), self.support, is_allowed)
        return np.append(histories.items, -1).astype(np.int32)[places]

    def _gather(self, context: Context, rows: Columns, indptr: Indices, items: Indices) -> _Block:
        """Looks up each source's score for the candidates, and for any leaders put before them."""
        stage = self.stage(context.task)
        is_leader = np.zeros(len(items), bool)
        if not stage.is_about_orders:
            leaders = self._find_leaders(context, rows[MAIN_SOURCES[context.task]])
            whose = np.nonzero(leaders >= 0)[0]
            items = np.insert(items, indptr[whose], leaders[leaders >= 0])
            is_leader = np.insert(is_leader, indptr[whose], True)
            indptr = indptr + pointers((leaders >= 0).sum(axis=1))
        users = row_of_entries(indptr)
        scores = {}
        for name, own in rows.items():
            if name in stage.shares:
                scores[name] = shares_at(own, indptr, items)
            else:
                scores[name] = own[items] if own.ndim == 1 else own[users, items]
        return _Block(indptr, items, is_leader, scores)

    def _find_leaders(self, context: Context, main: Floats) -> Indices:
        entries = context.entry_users, context.users.histories.items
        of_entries = main[entries]
        main[entries] = -np.inf
        leaders = top_n(main, min(_LEADERS, main.shape[1]), self.support)[0]
        main[entries] = of_entries
        return leaders

    def _add_features(self, context: Context, blocks: list[_Block]) -> Shortlist:
        stage = self.stage(context.task)
        block = blocks[0] if len(blocks) == 1 else _join(blocks)
        users = row_of_entries(block.indptr)
        pairs = Pairs(block.indptr, block.items, users, context.entry_of(users, block.items))
        if stage.is_about_orders:
            features = {name: block.scores[name] for name in stage.shares}
            for name in stage.shares:
                features[lift_of(name)] = np.log1p(features[name] / block.scores[BEST_SELLERS])
        else:
            features = self._normalise_signals(context, pairs, block)
            kept = ~block.is_leader
            pairs = Pairs(pointers(kept)[pairs.indptr], *(column[kept] for column in pairs[1:]))
        for group, tables in stage.groups:
            features |= group.features(tables, context, pairs)
        is_taken = ~(context.users.histories.values < context.users.taken_from)
        is_own = np.append(is_taken, False)[pairs.entries]
        return Shortlist(Candidates(pairs.indptr, pairs.items, is_own), features)

    def _normalise_signals(self, context: Context, pairs: Pairs, block: _Block) -> Columns:
        """Each signal relative to its mean over the user's leaders, and that mean itself."""
        signals = dict(block.scores)
        for group, tables in self.stage(context.task).groups:
            signals |= group.signals(tables, context, pairs)
        raw = np.array(list(signals.values()), np.float32)
        relative, levels = against_leaders(raw, pairs.indptr, block.is_leader)
        features = dict(zip(signals, relative, strict=True))
        features |= dict(zip(map(level_of, signals), levels, strict=True))
        main = MAIN_SOURCES[context.task]
        features[lift_of(main)] = np.arcsinh(features[main] / _KNEE)
        return features

    def rerank(self, task: str, shortlist: Shortlist) -> Scored:
        """Scores the candidates. Their chances are NaN unless the scores are probabilities."""
        candidates, features = shortlist
        reranker = self.rerankers[task]
        chances = reranker.predict(features, candidates.is_own)
        scores = chances.astype(np.float32).astype(float)
        return Scored(candidates, scores, chances if reranker.has_chances else chances * np.nan)

    def scores(self, users: UserBatch, offered: ItemFilter, n: int) -> Floats:
        """users × items for a few users: the re-ranked candidates first, and then the rest."""
        context = self.context(users)
        if context.task not in self.rerankers:
            scores = self.plain_scores(context)
            offered.mask(scores, users)
            return scores
        block, scores, mask = self._choose_candidates(context, offered, n)
        scores += mask
        candidates, found, _ = self.rerank(context.task, self._add_features(context, [block]))
        _put_first(scores, users.histories.lengths > 0, candidates.indptr, candidates.items, found)
        return scores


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


def _join(blocks: list[_Block]) -> _Block:
    return _Block(
        pointers(np.concatenate([np.diff(block.indptr) for block in blocks])),
        np.concatenate([block.items for block in blocks]),
        np.concatenate([block.is_leader for block in blocks]),
        {name: np.concatenate([b.scores[name] for b in blocks]) for name in blocks[0].scores},
    )


@compiled
def _put_first(
    scores: Floats, has_history: Flags, indptr: Indices, items: Indices, chances: Floats
) -> None:
    """In place: candidates get their chances, and all other items keep their order below them."""
    for row in range(len(scores)):
        if has_history[row] and indptr[row] < indptr[row + 1]:
            line = scores[row]
            quarter = np.float32(chances[indptr[row] : indptr[row + 1]].min() / 4)
            for item in range(len(line)):
                rest = quarter * (np.float32(2) + line[item] / (np.float32(1) + abs(line[item])))
                line[item] = rest if line[item] > -np.inf else line[item]
            for at in range(indptr[row], indptr[row + 1]):
                line[items[at]] = chances[at]
