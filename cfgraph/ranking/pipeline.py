"""`Pipeline`: two-stage ranking. Retrieve candidates, compute their features, and re-rank them.

`plan.py` does the first two for one task. The rules on a list as a whole follow in `ranker.py`.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Literal, NamedTuple

import numpy as np

from cfgraph.base.arrays import Flags, Floats, Indices
from cfgraph.base.compiled import compiled
from cfgraph.base.memo import Memo
from cfgraph.base.settings import setting
from cfgraph.base.threads import once
from cfgraph.data.query.filters import ItemFilter
from cfgraph.data.users import UserBatch
from cfgraph.learners.predict.trained import TrainedLearner
from cfgraph.ranking.candidates import Scored
from cfgraph.ranking.context import Context
from cfgraph.ranking.features.group import PreparedGroup
from cfgraph.ranking.plan import MAIN_SOURCES, ServingPlan, Shortlist
from cfgraph.ranking.reranker.reranker import Reranker
from cfgraph.ranking.signals import affinity, rows_at_once
from cfgraph.ranking.tasks import LATER, DataShape


@dataclass(frozen=True)
class PipelineSettings:
    """Every learner of interactions takes these."""

    preset: Literal["auto", "fast", "thorough"] = setting(
        "auto", "auto adds a re-ranker, fast never does, and thorough makes it larger"
    )
    signals: str = setting("", "Further learners for the re-ranker, separated by commas")


class ScorecardLine(NamedTuple):
    """NDCG@10 of the pipeline and of the best simple rule, on the backtest's held-out lists."""

    about: str  # what the lists had to find, in words
    lists: int
    ours: float
    rule: str  # the best simple rule
    of_rule: float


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
    _plans: Memo = field(default_factory=Memo, init=False)

    @property
    def support(self) -> Floats:
        return self.learner.graph.moments.support

    @once
    def rows_at_once(self) -> int:
        return rows_at_once(self.learner)

    def plan(self, task: str) -> ServingPlan:
        learners = self.learner, *self.further
        return self._plans.get(
            task, lambda: ServingPlan(task, learners, self.groups, self.shape, self.depth)
        )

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

    def plain_scores(self, context: Context) -> Floats:
        """users × items without a re-ranker. A user without a history gets the popular items."""
        if context.task == LATER or not len(context.users.histories.items):
            return affinity(self.learner, context.visit)
        return self.plan(context.task).scorers[MAIN_SOURCES[context.task]](context)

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
        plan = self.plan(context.task)
        retrieved, scores, mask = plan.retrieve(context, offered, n)
        scores += mask
        candidates, found, _ = self.rerank(context.task, plan.add_features(context, retrieved))
        _put_first(scores, users.histories.lengths > 0, candidates.indptr, candidates.items, found)
        return scores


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
