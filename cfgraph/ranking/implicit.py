"""Lists for interactions, straight from the pipeline."""

from collections.abc import Iterator

import numpy as np
from scipy.sparse import csr_array

from cfgraph.base.arrays import Flags, Floats, Indices, entries_of_rows, slices
from cfgraph.base.errors import CfgraphError, quoted
from cfgraph.base.spelling import option
from cfgraph.data.histories import holds
from cfgraph.data.query.query import Query
from cfgraph.data.users import UserBatch
from cfgraph.learners.predict.explanation import Part, explain_score
from cfgraph.ranking.context import Context
from cfgraph.ranking.features.own_orders import OWN_PREFIX
from cfgraph.ranking.new_items import content_parts
from cfgraph.ranking.pipeline import Pipeline, level_of
from cfgraph.ranking.ranker import Ranked, Ranker
from cfgraph.ranking.reasons import reasons_by_lift
from cfgraph.ranking.reranker.reranker import FIRST_STAGE, TREES, Shortlist
from cfgraph.ranking.signals import affinity_reasons
from cfgraph.ranking.top import top_n


class ImplicitRanker(Ranker):
    users_per_job = 256

    def __init__(self, pipeline: Pipeline, lifts: csr_array | None = None) -> None:
        super().__init__(pipeline)
        self._lifts = lifts

    def contexts(self, users: UserBatch) -> Iterator[tuple[Indices, Context]]:
        """The users in groups that ask the same question, with their places in the batch."""
        has_history = users.histories.lengths > 0
        is_visiting = np.zeros(users.size, bool)
        if users.visits is not None and self.pipeline.visit_question is not None:
            is_visiting = users.visits.lengths > 0
        for among in (is_visiting, has_history & ~is_visiting, ~has_history):
            if len(places := np.flatnonzero(among)):
                some = users if among.all() else users.take(places)
                if among is not is_visiting:
                    some = some._replace(visits=None)
                yield places, self.pipeline.context(some)

    def rank(self, users: UserBatch, query: Query) -> Iterator[Ranked]:
        groups = list(self.contexts(users))
        parts = [self._rank(context, query) for _, context in groups]
        whole = parts[0]._replace(users=users)
        if len(parts) > 1:
            whose = [places[part.whose] for (places, _), part in zip(groups, parts, strict=True)]
            whole = whole.merged(parts, whose)
        yield whole

    def _uses_trees(self, context: Context, with_own: bool) -> bool:
        """A user without a history gets the popular items."""
        reranker = self.pipeline.reranker(context.question)
        is_ordered_by_trees = self.pipeline.order(context.question, with_own) == TREES
        has_history = len(context.users.histories.items) > 0
        return has_history and (reranker.has_chances or is_ordered_by_trees)

    def _scorer(self, context: Context, with_own: bool) -> str:
        if not len(context.users.histories.items):
            return FIRST_STAGE
        return self.pipeline.order(context.question, with_own)

    def _rank(self, context: Context, query: Query) -> Ranked:
        n = min(query.request.n, len(self.support))
        has_chances = self.pipeline.reranker(context.question).has_chances
        if (
            query.filter.values is not None
            and context.users.histories.items.size
            and not has_chances
        ):
            raise CfgraphError(
                f"{option('rank_by', 'value')} needs chances, and this model has none for the "
                f"question {quoted(context.question)}. Drop it."
            )
        if self._uses_trees(context, query.filter.offers_seen):
            shortlist = self.pipeline.shortlist(context, query.filter, n)
            return self.from_shortlist(context, shortlist, query)
        users = context.users
        scorer = self._scorer(context, query.filter.offers_seen)
        items = np.full((users.size, n), -1, np.int32)
        scores = np.zeros(items.shape)
        if query.request.min_chance is None:  # without a chance, nothing reaches one
            for span in slices(users.size, self.pipeline.rows_at_once):
                some = Context(context.question, users.part(span), context.now)
                rows = self.pipeline.masked(scorer, some, query.filter)
                items[span], scores[span] = top_n(rows, n, self.support)
        filled = items >= 0
        nothing = np.full(filled.sum(), np.nan)
        lengths = filled.sum(axis=1)
        return Ranked(users, lengths, items[filled], scores[filled], nothing, chances=nothing)

    def from_shortlist(
        self, context: Context, shortlist: Shortlist, query: Query, among: Flags | None = None
    ) -> Ranked:
        """The lists, from all the candidates or from some."""
        candidates = shortlist.candidates
        with_own = query.filter.offers_seen
        scores, chances = self.pipeline.ranked(context.question, shortlist, with_own)
        if query.filter.values is None:
            scores = self.pipeline.list_order(shortlist, scores)
        else:
            scores = chances * query.filter.values[candidates.items]
        if query.request.min_chance is not None:
            is_likely = chances >= query.request.min_chance
            among = is_likely if among is None else among & is_likely
        n = min(query.request.n, len(self.support))
        places = candidates.best(scores, n, self.support, among)
        at = places[places >= 0]
        return Ranked(
            users=context.users,
            lengths=(places >= 0).sum(axis=1),
            items=candidates.items[at],
            scores=scores[at],
            predictions=np.full(len(at), np.nan),
            chances=chances[at],
        )

    def assess(self, users: UserBatch, indptr: Indices, items: Indices) -> Floats:
        found = np.full((2, len(items)), np.nan)
        for places, context in self.contexts(users):
            own_ptr, at = entries_of_rows(indptr, places)
            found[:, at] = self._assess(context, own_ptr, items[at])
        return found

    def _assess(self, context: Context, indptr: Indices, items: Indices) -> Floats:
        """Each item's score is that of the list that it would be on."""
        users = context.users
        whose = np.arange(users.size).repeat(np.diff(indptr))
        is_own = holds(users.taken, whose, items)
        found = np.full((2, len(items)), np.nan)
        shortlist = None
        for with_own in np.unique(is_own).tolist():
            among = is_own == with_own
            if self._uses_trees(context, with_own):
                shortlist = shortlist or self.pipeline.given(context, indptr, items)
                both = self.pipeline.ranked(context.question, shortlist, with_own)
                found[:, among] = np.array(both)[:, among]
                continue
            for span in slices(users.size, self.pipeline.rows_at_once):
                some = Context(context.question, users.part(span), context.now)
                rows = self.pipeline.score(self._scorer(context, with_own), some)
                rows = np.broadcast_to(rows, (some.users.size, len(self.support)))
                at = np.arange(indptr[span.start], indptr[span.stop])
                at = at[among[at]]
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
                [self._strongest(users, at, items, nameable) for at, items in enumerate(lists)]
            )
        return np.where(holds(users.histories, ranked.whose, ranked.items), ranked.items, found)

    def _strongest(self, users: UserBatch, at: int, items: Indices, nameable: Flags) -> Indices:
        history = users.histories.history(at)
        return affinity_reasons(self.pipeline.learner, history, items, nameable[history.items])

    def scores(self, user: UserBatch, items: Indices) -> Floats:
        return self._among(user, items)

    def explain(self, user: UserBatch, item: int) -> list[Part]:
        """The trees are asked again without the user's own orders, and then without the graph.

        What the graph added is shared among the entries as the first stage shares its score.
        """
        ((_, context),) = self.contexts(user)
        learner = self.pipeline.learner
        target = np.array([item])
        alone = np.array([0, 1])
        history = context.visit.history(0)
        task = learner.task(learner.view(), history).about(target)
        score = float(self._assess(context, alone, target)[0, 0])
        first = explain_score(learner, task, score)
        if described := float(content_parts(learner.graph, history.items, target).sum()):
            first = [Part("catalogue", item, described, described)]
        is_own = bool(holds(user.taken, alone[:1], target)[0])
        order = self._scorer(context, is_own)
        if order == FIRST_STAGE and not described:
            return first
        parts = [part for part in first if part.name in ("interaction", "catalogue")]
        of_own = 0.0
        of_graph = 0.0 if is_own else score
        orders = 0.0
        if order == TREES:
            shortlist = self.pipeline.given(context, alone, target)
            of_own, of_graph = self._ablated(context, shortlist, score)
            orders = float(shortlist.features.get("own_orders", [1])[0])
        total = sum(abs(part.contribution) for part in parts)
        factor = max(of_graph, 0) / total if total else 0.0
        parts = [part._replace(contribution=factor * part.contribution) for part in parts]
        if item in user.histories.items:
            parts.insert(0, Part("own orders", item, orders, of_own if order == TREES else score))
        rest = score - sum(part.contribution for part in parts)
        return [*parts, Part("popularity", item, score, rest)]

    def _ablated(self, context: Context, shortlist: Shortlist, score: float) -> tuple[float, float]:
        """What the user's own orders of the item add to its score, and what the graph adds."""
        reranker = self.pipeline.reranker(context.question)
        features = dict(shortlist.features)
        as_new = shortlist.candidates._replace(is_own=np.zeros(1, bool))
        features |= {name: np.zeros(1) for name in features if name.startswith(OWN_PREFIX)}
        without_own = float(reranker.predict(Shortlist(as_new, {}, features))[0])
        features |= {name: np.zeros(1) for name in features if level_of(name) in features}
        without_graph = float(reranker.predict(Shortlist(as_new, {}, features))[0])
        return score - without_own, without_own - without_graph
