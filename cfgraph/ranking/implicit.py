"""Lists for purchases and clicks: the pipeline's candidates, in the re-ranker's order."""

from collections import defaultdict
from collections.abc import Iterator

import numpy as np
from scipy.sparse import csr_array

from cfgraph.base.arrays import Flags, Floats, Indices, entries_of_rows, row_of_entries, slices
from cfgraph.base.errors import CfgraphError, quoted
from cfgraph.base.spelling import option
from cfgraph.data.histories import holds
from cfgraph.data.query.query import Query
from cfgraph.data.users import UserBatch
from cfgraph.learners.predict.explanation import Part, explain_score
from cfgraph.ranking.candidates import FeatureRows
from cfgraph.ranking.context import Context
from cfgraph.ranking.features.own_items import OWN_PREFIXES
from cfgraph.ranking.features.same_order import LINK_FEATURES
from cfgraph.ranking.new_items import content_parts
from cfgraph.ranking.pipeline import Pipeline
from cfgraph.ranking.plan import Shortlist, level_of, lift_of
from cfgraph.ranking.ranker import Ranked, Ranker
from cfgraph.ranking.reasons import reasons_by_lift
from cfgraph.ranking.signals import affinity_reasons
from cfgraph.ranking.tasks import LATER
from cfgraph.ranking.top import top_n


class ImplicitRanker(Ranker):
    users_per_job = 256

    def __init__(self, pipeline: Pipeline, lifts: csr_array | None = None) -> None:
        super().__init__(pipeline)
        self._lifts = lifts

    def contexts(self, users: UserBatch) -> Iterator[tuple[Indices, Context]]:
        """Splits a batch into users with a visit in progress, with only a history, and with none.

        Each group has one task, and comes with its users' positions in the batch.
        """
        visiting = [0] * users.size
        if users.visits is not None and self.pipeline.visit_task is not None:
            visiting = users.visits.lengths.tolist()
        groups = defaultdict(list)
        for at, length in enumerate(users.histories.lengths.tolist()):
            groups[visiting[at] > 0, length > 0].append(at)
        for (is_visiting, _), members in groups.items():
            places = np.array(members)
            some = users if len(groups) == 1 else users.take(places)
            yield places, self.pipeline.context(some if is_visiting else some._replace(visits=None))

    def rank(self, users: UserBatch, query: Query) -> Iterator[Ranked]:
        parts = [(places, self._rank(context, query)) for places, context in self.contexts(users)]
        whole = parts[0][1]._replace(users=users)
        if len(parts) > 1:
            whose = [places[part.whose] for places, part in parts]
            whole = whole.merge([part for _, part in parts], whose)
        yield whole

    def _is_reranked(self, context: Context) -> bool:
        """A user without a history gets the popular items."""
        return context.task in self.pipeline.rerankers and len(context.users.histories.items) > 0

    def _rank(self, context: Context, query: Query) -> Ranked:
        """Re-ranks the candidates. Without a re-ranker, sorts all items by the main source."""
        users = context.users
        n = min(query.request.n, len(self.support))
        is_by_value = query.filter.values is not None and users.histories.items.size
        if is_by_value and not self.pipeline.has_chances(context.task):
            raise CfgraphError(
                f"{option('rank_by', 'value')} needs chances, and this model has none for the "
                f"task {quoted(context.task)}. Drop it."
            )
        if self._is_reranked(context):
            shortlist = self.pipeline.plan(context.task).shortlist(context, query.filter, n)
            return self.choose(users, self.pipeline.rerank(context.task, shortlist), query, None)
        items = np.full((users.size, n), -1, np.int32)
        scores = np.zeros(items.shape)
        if query.request.min_chance is None:  # without a chance, nothing reaches one
            for span in slices(users.size, self.pipeline.rows_at_once):
                rows = self.pipeline.plain_scores(context.part(span))
                query.filter.mask(rows, users.part(span))
                items[span], scores[span] = top_n(rows, n, self.support)
        filled = items >= 0
        nothing = np.full(filled.sum(), np.nan)
        lengths = filled.sum(axis=1)
        return Ranked(users, lengths, items[filled], scores[filled], nothing, chances=nothing)

    def assess_all(self, users: UserBatch, items: Indices) -> tuple[Floats, Floats]:
        found = self.assess(
            users, np.arange(users.size + 1) * len(items), np.tile(items, users.size)
        )
        scores, chances = found.reshape(2, users.size, len(items))
        return scores, chances

    def assess(self, users: UserBatch, indptr: Indices, items: Indices) -> Floats:
        """2 × pairs: the score and the chance of each user's given items."""
        found = np.full((2, len(items)), np.nan)
        for places, context in self.contexts(users):
            own_ptr, at = entries_of_rows(indptr, places)
            found[:, at] = self._assess(context, own_ptr, items[at])
        return found

    def _assess(self, context: Context, indptr: Indices, items: Indices) -> Floats:
        if self._is_reranked(context):
            shortlist = self.pipeline.plan(context.task).shortlist_items(context, indptr, items)
            return np.array(self.pipeline.rerank(context.task, shortlist)[1:])
        found = np.full((2, len(items)), np.nan)
        whose = row_of_entries(indptr)
        for span in slices(context.users.size, self.pipeline.rows_at_once):
            rows = self.pipeline.plain_scores(context.part(span))
            at = slice(indptr[span.start], indptr[span.stop])
            found[0, at] = rows[whose[at] - span.start, items[at]]
        return found

    def reasons(self, ranked: Ranked, nameable: Flags) -> Indices:
        """An item that the user has had or looked at is its own reason."""
        users = ranked.users
        if self._lifts is not None:
            found = reasons_by_lift(self._lifts, users, ranked.lengths, ranked.items, nameable)
        else:
            lists = np.split(ranked.items, ranked.lengths.cumsum()[:-1])
            found = np.concatenate(
                [
                    self._find_strongest_entries(users, at, items, nameable)
                    for at, items in enumerate(lists)
                ]
            )
        return np.where(holds(users.histories, ranked.whose, ranked.items), ranked.items, found)

    def _find_strongest_entries(
        self, users: UserBatch, at: int, items: Indices, nameable: Flags
    ) -> Indices:
        history = users.histories.history(at)
        return affinity_reasons(self.pipeline.learner, history, items, nameable[history.items])

    def explain(self, user: UserBatch, item: int) -> list[Part]:
        """Splits a score by ablation into the user's own orders, the graph, and popularity.

        The item is scored again without the features of the user's own orders, and then also
        without those of the graph. The graph's part is divided among the items of the history, in
        proportion to what each adds to the first-stage score.
        """
        ((_, context),) = self.contexts(user)
        learner = self.pipeline.learner
        target = np.array([item])
        alone = np.array([0, 1])
        history = context.visit.history(0)
        task = learner.task(learner.view(), history).about(target)
        score = float(self._assess(context, alone, target)[0, 0])
        first = explain_score(learner, task, score)
        described = float(content_parts(learner.graph, history.items, target).sum())
        if described:
            first = [Part("catalogue", item, described, described)]
        is_reranked = self._is_reranked(context)
        if not (is_reranked or described) and context.task == LATER:
            return first
        parts = [part for part in first if part.name in ("interaction", "catalogue")]
        of_own = score * bool(holds(user.taken, alone[:1], target)[0])
        of_graph = score - of_own
        orders = 0.0
        if is_reranked:
            shortlist = self.pipeline.plan(context.task).shortlist_items(context, alone, target)
            of_own, of_graph = self._ablate(context, shortlist, score)
            orders = float(dict(zip(*shortlist.features, strict=True)).get("own_orders", [1])[0])
        total = sum(abs(part.contribution) for part in parts)
        factor = max(of_graph, 0) / total if total else 0.0
        parts = [part._replace(contribution=factor * part.contribution) for part in parts]
        if item in user.histories.items:
            parts.insert(0, Part("own orders", item, orders, of_own))
        rest = score - sum(part.contribution for part in parts)
        return [*parts, Part("popularity", item, score, rest)]

    def _ablate(self, context: Context, shortlist: Shortlist, score: float) -> tuple[float, float]:
        """What the user's own orders of the item add to its score, and what the graph adds."""
        names = shortlist.features.names

        def predict_without(removed: set[str]) -> float:
            is_kept = np.array([[name not in removed] for name in names])
            features = FeatureRows(names, np.where(is_kept, shortlist.features.values, 0))
            return float(
                self.pipeline.rerankers[context.task].predict(features, np.zeros(1, bool))[0]
            )

        of_own = {name for name in names if name.startswith(OWN_PREFIXES)}
        linked = [name for name in names if {level_of(name), lift_of(name)} & {*names}]
        without_own = predict_without(of_own)
        without_graph = predict_without({*of_own, *linked, *map(lift_of, linked), *LINK_FEATURES})
        return score - without_own, without_own - without_graph
