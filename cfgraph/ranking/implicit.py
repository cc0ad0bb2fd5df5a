"""Lists for implicit feedback: the items with the highest affinity."""

from collections.abc import Iterable, Iterator

import numpy as np

from cfgraph.base.arrays import Floats, Indices, slices
from cfgraph.base.threads import parallel
from cfgraph.data.histories import Histories
from cfgraph.data.users import UserBatch
from cfgraph.prediction.explanation import Part, explain_score
from cfgraph.prediction.learner import TrainedLearner
from cfgraph.ranking.filters import ItemFilter
from cfgraph.ranking.ranker import Criteria, Ranked, Ranker, RecommendOptions
from cfgraph.ranking.signals import affinity, affinity_reasons, rows_at_once
from cfgraph.ranking.top import top_n


class ImplicitRanker(Ranker):
    users_per_job = 512

    def signals(self, histories: Histories, options: RecommendOptions) -> Floats:
        return affinity(self.affinity, histories)

    def rank(
        self, users: UserBatch, signals: Iterable[Floats], criteria: Criteria
    ) -> Iterator[Ranked]:
        graph = self.affinity.graph
        n, support = min(criteria.options.n, graph.size), graph.moments.support
        tops = [top_n(block, n, support) for block in signals]
        items, scores = tops[0] if len(tops) == 1 else map(np.vstack, zip(*tops, strict=True))
        filled = items >= 0
        scores = scores[filled].astype(float)
        yield Ranked(users, filled.sum(axis=1), items[filled], scores, np.full(len(scores), np.nan))

    def reasons(self, ranked: Ranked) -> Indices:
        lists, history = (
            np.split(ranked.items, ranked.lengths.cumsum()[:-1]),
            ranked.users.histories.history,
        )
        return np.concatenate(
            [affinity_reasons(self.affinity, history(at), items) for at, items in enumerate(lists)]
        )

    def scores(self, user: UserBatch, items: Indices) -> Floats:
        found = affinity(self.affinity, user.histories)[0, items]
        return np.where(items < 0, 0.0, found.astype(float))

    def explain(self, user: UserBatch, item: int) -> list[Part]:
        trained, target = self.affinity, np.array([item])
        task = trained.task(trained.view(), user.histories.history(0)).about(target)
        return explain_score(trained, task, float(self.scores(user, target)[0]))


def top_unseen(trained: TrainedLearner, histories: Histories, n: int) -> Indices:
    """users × n: the unfiltered lists that tuning and calibration look at."""
    users, support = UserBatch.of_new(histories), trained.graph.moments.support

    def lists(span: slice) -> Indices:
        some = users.part(span)
        signals = affinity(trained, some.histories)
        ItemFilter().mask(signals, some)
        return top_n(signals, n, support)[0]

    spans = list(slices(users.size, rows_at_once(trained)))
    return np.vstack([np.zeros((0, n), np.int32), *parallel(lists, spans)])
