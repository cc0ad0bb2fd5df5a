"""`Engine`: every question to a model, with arrays in and arrays out.

Items and users are indices here. `frames/` turns ids into them, and answers into frames.
"""

from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple, TypeVar, cast

import numpy as np

from cfgraph.base.arrays import Flags, Floats, Indices, slices
from cfgraph.base.errors import CfgraphError, require_count
from cfgraph.base.spelling import option
from cfgraph.base.threads import beside, once, parallel
from cfgraph.bounds.bound import Bound
from cfgraph.bounds.proved.selection import SelectionBounds
from cfgraph.bounds.proved.transductive import ProvedBounds
from cfgraph.data.catalogue.table import ItemTable
from cfgraph.data.query.filters import ItemFilter
from cfgraph.data.query.query import Query
from cfgraph.data.query.request import Request
from cfgraph.data.query.variants import Variants
from cfgraph.data.users import UserBatch
from cfgraph.learners.predict.explanation import Part, explain_prediction
from cfgraph.learners.predict.user import Predictors
from cfgraph.model.fit.calibrating import list_record
from cfgraph.model.model import Explicit, Implicit, Model
from cfgraph.model.recent import Recent
from cfgraph.ranking.audience import ITEMS_AT_ONCE, Audiences
from cfgraph.ranking.implicit import ImplicitRanker
from cfgraph.ranking.ranker import Guarantees, Ranked, Ranker
from cfgraph.ranking.ratings.guarantees import ExplicitGuarantees
from cfgraph.ranking.ratings.ranker import ExplicitRanker
from cfgraph.ranking.similar import SimilarItems
from cfgraph.ranking.tasks import LATER
from cfgraph.ranking.unavailable import Unavailable
from cfgraph.shop.floors.guarantees import ImplicitGuarantees

T = TypeVar("T")

_ROWS_PER_JOB = 200_000  # of `complete`: a few megabytes, so that its output can stream
_PREDICTED_PER_JOB = 32  # users, each of whom takes a solve
_NO_BOUND = (
    "There is no bound on unrated items here: that needs a model with all its users' ratings on "
    "one machine, a scale, and something unrated. Answers to `cfgraph ask` give one for any model."
)


class RecommendedLists(NamedTuple):
    """Some users' lists, end to end. Interactions have NaN for predictions and intervals."""

    lengths: Indices
    items: Indices
    scores: Floats
    predictions: Floats
    lower: Floats
    upper: Floats
    chances: Floats  # NaN where there is none
    reasons: Indices  # with `because`: an item of the history, or -1
    estimates: Floats  # with `with_bound`: 3 × the lists that are not empty, as in `Estimates`
    bounds: list[Bound]  # with `with_bound`: one for each list that is not empty


_NONE = np.zeros(0, np.int32)
_NO_ESTIMATES = np.zeros((3, 0))


class Engine:
    """`Engine(model)` is the subclass for the model's kind of feedback, which is chosen here alone.

    Methods that answer many users yield a part for each slice of them, and at least one.
    """

    ranker: Ranker
    guarantees: Guarantees
    takes_baskets = False  # whether a history is bare items, so that several can share a request
    has_quick_reasons = False  # from a table, and not from a solve for each
    _completed_per_job = 8 * _PREDICTED_PER_JOB  # users

    def __new__(cls, model: Model) -> "Engine":
        kinds = {Explicit: RatingsEngine, Implicit: InteractionsEngine}
        return object.__new__(kinds[type(model.learned)])

    def __init__(self, model: Model) -> None:
        self.model = model
        self.recent = Recent()  # what a store has logged about users since

    def _correct_calibration(self) -> Any:
        """The model's, with the corrections that its track record asks for."""
        corrections = self.model.track.corrections.applied
        calibration = self.model.learned.calibration
        if calibration is None or corrections == calibration.corrections:
            return calibration
        return replace(calibration, corrections=corrections)

    def with_recent(self, recent: Recent) -> "Engine":
        """This and `with_table` share the ranker, so that neither has to warm up again."""
        other = self._copy()
        other.recent = recent
        return other

    def with_table(self, table: ItemTable | None) -> "Engine":
        other = self._copy()
        titles = replace(self.model.ratings, table=table).titles
        catalogue = replace(self.model.catalogue, table=table, titles=titles)
        other.model = replace(self.model, catalogue=catalogue)
        for name in ("unavailable", "default_filter", "_available"):
            vars(other).pop(name, None)
        return other

    def _copy(self) -> "Engine":
        other = object.__new__(type(self))
        vars(other).update(vars(self))
        return other

    @once
    def unavailable(self) -> Unavailable:
        return Unavailable.find(self.model.catalogue, _NONE, _NONE)

    @property
    def gives_chances(self) -> bool:
        return any(each.has_chances for each in self.ranker.pipeline.rerankers.values())

    @property
    def has_chance_column(self) -> bool:
        return self.gives_chances

    @property
    def horizon(self) -> float:
        """The days that chances and floors are about, or NaN."""
        return np.nan

    @once
    def default_filter(self) -> ItemFilter:
        """What every list obeys unless it is asked not to."""
        rows = self.model.users.rows
        ids = self.model.catalogue.ids
        barred = self.unavailable.barred
        stopped = self.unavailable.stopped
        return ItemFilter(
            barred=barred if len(barred) else None,
            stopped=stopped if len(stopped) else None,
            returned=rows.returns and rows.returns.by_user(ids),
            declined=rows.declined and rows.declined.by_user(ids),
            variants=Variants.of(self.model.catalogue.table, ids),
        )

    @once
    def _available(self) -> Flags:
        return self.unavailable.others(self.model.graph.size)

    @once
    def similar_items(self) -> SimilarItems:
        return SimilarItems(self.model.graph, self.model.ratings, self.model.links or {})

    def __reduce__(self) -> tuple[Any, ...]:
        return Engine, (self.model,)

    def recommend(self, query: Query) -> Iterator[tuple[slice, RecommendedLists]]:
        self.check(query)

        def answer(batch: UserBatch) -> RecommendedLists:
            ranked = self._choose_ranker(query).lists(batch, query) if batch.size else ()
            return _concatenate([self._add_uncertainty(each, query) for each in ranked])

        return self._in_jobs(answer, query.users, self.ranker.users_per_job, "Recommending")

    def _choose_ranker(self, query: Query) -> Ranker:
        return self.ranker

    def check(self, query: Query) -> None:
        """Refuses what this model cannot give."""
        options = query.request
        if options.min_chance is not None and not self.gives_chances:
            raise CfgraphError(
                f"{option('min_chance')} needs chances, and this model has none. They come from "
                "dated interactions with enough returning users, and a preset other than fast."
            )
        if options.max_risk is not None and self.model.is_exported:
            raise CfgraphError(
                f"{option('max_risk')} rests on users' ratings, which an exported model lacks. "
                "Drop it, or ask the original."
            )
        self.guarantees.check(query)

    def _add_uncertainty(self, ranked: Ranked, query: Query) -> RecommendedLists:
        request = query.request
        predictions, lower, upper = self._predict_listed(ranked, query)
        reasons: Indices = _NONE
        if request.because:
            reasons = self.ranker.reasons(ranked, self._available | request.include_unavailable)
        return RecommendedLists(
            lengths=ranked.lengths,
            items=ranked.items,
            scores=ranked.scores,
            predictions=predictions,
            lower=lower,
            upper=upper,
            chances=ranked.chances,
            reasons=reasons,
            estimates=self._estimate_hits(ranked, query) if request.with_bound else _NO_ESTIMATES,
            bounds=self.guarantees.headlines(ranked, query) if request.with_bound else [],
        )

    def _predict_listed(self, ranked: Ranked, query: Query) -> Sequence[Floats]:
        """The prediction, lower and upper end of each listed item, or NaN."""
        return ranked.predictions, ranked.predictions.copy(), ranked.predictions.copy()

    def _estimate_hits(self, ranked: Ranked, query: Query) -> Floats:
        return _NO_ESTIMATES

    def top_items(self, query: Query) -> Indices:
        """users × n; a short list ends in -1."""
        n = query.request.n
        top = np.full((query.users.size, n), -1, np.int32)
        for span, lists in self.recommend(query):
            top[span][np.arange(n) < lists.lengths[:, None]] = lists.items
        return top

    def predict(
        self,
        query: Query,
        users: Indices,
        items: Indices,
        times: Indices | None = None,
        is_listed: bool = False,
    ) -> Floats:
        """3 × pairs: prediction, lower and upper. Users are places in the query; -1 is no item."""
        return np.full((3, len(items)), np.nan)

    def assess(self, users: UserBatch, places: Indices, items: Indices) -> Floats | None:
        """2 × pairs, for interactions: the score and the chance. No item has 0 and NaN."""
        return None

    def complete(self, query: Query) -> Iterator[tuple[slice, tuple[Indices, Indices, Floats]]]:
        """All that the filter leaves: users within the slice, items, and `predict`'s rows."""
        size = self.model.graph.size

        def answer(batch: UserBatch) -> tuple[Indices, Indices, Floats]:
            open_ = np.zeros((batch.size, size), np.float32)
            query.filter.of_single_items.mask(open_, batch)
            users, items = np.nonzero(open_ == 0)
            return users, items, self.predict(query.about(batch), users, items)

        per_job = min(_ROWS_PER_JOB // size, self._completed_per_job)
        return self._in_jobs(answer, query.users, per_job, "Completing")

    def certify(
        self, query: Query, kinds: Collection[str] | None = None, scope: str | None = None
    ) -> Iterator[tuple[slice, list[list[Bound]]]]:
        """Each user's bounds. Those on a list are about the one that `recommend` would give."""
        self.check(query)
        certifier = self.guarantees.certifier(query, kinds, scope)

        def answer(users: UserBatch) -> list[list[Bound]]:
            return [[b for b in own if scope in (None, b.scope)] for own in certifier(users)]

        return self._in_jobs(answer, query.users, self.guarantees.users_per_job, "Certifying")

    def under_selection(self, request: Request) -> list[Bound]:
        """The selection-stability bounds of the whole model. Interactions have none."""
        return []

    def completion_in_words(self, query: Query) -> list[str]:
        """What the intervals of `complete` are about, and then its bound on the unrated items."""
        return []

    def ratings(self, user: UserBatch, items: Indices) -> Floats:
        """One user's predictions without intervals, as host libraries ask for them."""
        raise CfgraphError("Interactions have no ratings to predict.")

    def predictors_to_ask_about(self) -> Predictors:
        raise CfgraphError(
            "Questions check predicted ratings, and this model is of purchases or clicks. Fit one "
            "on ratings or likes, or use `certify` alone for its floors."
        )

    def scores(self, user: UserBatch, items: Indices) -> Floats:
        """What one user's list is ranked by, for the given items."""
        return self.ranker.scores(user, items)[0]

    def explain(self, user: UserBatch, item: int) -> list[Part]:
        """The parts of one user's prediction, or else of their score."""
        raise NotImplementedError

    def similar(
        self, items: Indices, by: str, n: int, filter: ItemFilter
    ) -> tuple[Indices, Indices, Floats]:
        """Each item's number of neighbours; and those and their similarities, end to end."""
        require_count("n", n)
        if filter.is_by_user:
            raise CfgraphError(
                "Similar items have no user. Give the allow and deny lists without one."
            )
        return self.similar_items.best(items, by, n, filter)

    def audiences(self, query: Query, items: Indices) -> Iterator[tuple[Indices, Floats, Floats]]:
        """For each item: the best places in the query, their scores and their chances."""
        for span in slices(len(items), ITEMS_AT_ONCE):
            for row in zip(*self._audiences(query, items[span]), strict=True):
                places, scores, chances = (column[row[1] > -np.inf] for column in row)
                yield places, scores, chances

    def _audiences(self, query: Query, items: Indices) -> Audiences:
        n = query.request.n

        def answer(span: slice) -> Audiences:
            users = query.users.part(span)
            return Audiences.score(self.ranker, users, span.start, items, query.filter)

        best = Audiences(np.zeros((len(items), 0), int), *np.zeros((2, len(items), 0)))
        spans = list(slices(query.users.size, self.ranker.users_per_job))
        threaded = self.ranker.gains_from_threads(query.users)
        for part in parallel(answer, spans, "Predicting", threaded):
            best = best.join(part)
            if best.places.shape[1] > 2 * n:
                best = best.best(n)
        return best.best(n)

    def _in_jobs(
        self, answer: Callable[[UserBatch], T], users: UserBatch, size: int, label: str
    ) -> Iterator[tuple[slice, T]]:
        spans = list(slices(users.size, size)) or [slice(0, 0)]
        threaded = len(spans) > 1 and self.ranker.gains_from_threads(users)
        return parallel(lambda span: (span, answer(users.part(span))), spans, label, threaded)


class RatingsEngine(Engine):
    """It predicts ratings, with intervals and bounds."""

    guarantees: ExplicitGuarantees
    _completed_per_job = _PREDICTED_PER_JOB

    def __init__(self, model: Model) -> None:
        super().__init__(model)
        learned = cast(Explicit, model.learned)
        rows = model.users.rows
        predictors = Predictors(learned.trained, model.in_graph)
        served = replace(predictors, correction=model.correction)
        self.guarantees = ExplicitGuarantees(
            predictors,
            self._correct_calibration(),
            ProvedBounds(learned.references, learned.choices),
            SelectionBounds(served, rows, model.config.untuned, is_tuned=learned.choices > 1),
            partial(list_record, learned, rows, model.config),
        )
        self.ranker = ExplicitRanker(learned.pipeline, predictors, self.guarantees)

    def _choose_ranker(self, query: Query) -> Ranker:
        """A correction for selection changes a list only where the caller ranks by predictions.

        Other orders, and the limit on risk, stay as the backtest and calibration measured them.
        """
        request = query.request
        is_by_prediction = request.rank_by in ("rating", "lower") and request.max_risk is None
        if self.model.correction is None or not is_by_prediction:
            return self.ranker
        return ExplicitRanker(self.ranker.pipeline, self.guarantees.served, self.guarantees)

    def _predict_listed(self, ranked: Ranked, query: Query) -> Sequence[Floats]:
        if self.model.correction is None:
            return ranked.predictions, *self.guarantees.intervals(ranked, query)
        is_top = query.request.rank_by == "relevance"
        about = query.about(ranked.users)
        return list(self.predict(about, ranked.whose, ranked.items, is_listed=is_top))

    def predict(
        self,
        query: Query,
        users: Indices,
        items: Indices,
        times: Indices | None = None,
        is_listed: bool = False,
    ) -> Floats:
        estimates = np.full((3, len(items)), np.nan)
        order = np.argsort(users, kind="stable")
        starts = np.searchsorted(users[order], np.arange(query.users.size + 1))

        def fill(places: Indices) -> None:
            each = self.guarantees.served.each(query.users.take(places), query.filter.candidates)
            for at, user in zip(places.tolist(), each, strict=True):
                rows = order[starts[at] : starts[at + 1]]
                own = items[rows]
                when = None if times is None else times[rows]
                predictions = user.predict(own, when)
                coverage = query.levels.coverage
                ends = self.guarantees.interval(user, own, predictions, coverage, when, is_listed)
                estimates[:, rows] = predictions, *ends

        jobs = self.guarantees.predictors.trained.jobs(
            query.users.histories.lengths, _PREDICTED_PER_JOB
        )
        beside(fill, *jobs, "Predicting")
        return estimates

    def under_selection(self, request: Request) -> list[Bound]:
        return self.guarantees.selection.bounds(request.selection_odds, request.levels.delta)

    def completion_in_words(self, query: Query) -> list[str]:
        if not query.users.size:
            return []
        bound = self.guarantees.on_unrated(query)
        return [
            self.guarantees.intervals_in_words(query.levels.coverage),
            _NO_BOUND if bound is None else bound.sentence,
        ]

    def ratings(self, user: UserBatch, items: Indices) -> Floats:
        return next(self.guarantees.served.each(user)).predict(items)

    def predictors_to_ask_about(self) -> Predictors:
        if not self.model.graph.scale.width:
            raise CfgraphError(
                f"All the ratings are equal, so their scale is unknown. Fit with {option('scale')}."
            )
        return self.guarantees.served

    def explain(self, user: UserBatch, item: int) -> list[Part]:
        return explain_prediction(next(self.guarantees.served.each(user)), item)


class InteractionsEngine(Engine):
    """It gives scores and chances, with floors."""

    ranker: ImplicitRanker
    guarantees: ImplicitGuarantees
    takes_baskets = True
    has_quick_reasons = True

    def __init__(self, model: Model) -> None:
        super().__init__(model)
        self._learned = cast(Implicit, model.learned)
        pipeline = self._learned.pipeline.at_level(model.track.corrections.applied.odds)
        self.ranker = ImplicitRanker(pipeline, self._learned.lifts)
        self.guarantees = ImplicitGuarantees(
            self._correct_calibration(), self.ranker, model.config.calibrate
        )

    @once
    def unavailable(self) -> Unavailable:
        return Unavailable.find(self.model.catalogue, self._learned.fees, self._learned.stopped)

    @property
    def has_chance_column(self) -> bool:
        """Dated interactions have one, which is empty where the model cannot fill it."""
        return self.gives_chances or self.model.graph.now is not None

    @property
    def horizon(self) -> float:
        record = self._learned.calibration
        if record is None or LATER not in record.tasks:
            return np.nan
        return record.tasks[LATER].days

    def explain(self, user: UserBatch, item: int) -> list[Part]:
        return self.ranker.explain(user, item)

    def _estimate_hits(self, ranked: Ranked, query: Query) -> Floats:
        return self.guarantees.estimates(ranked, query)

    def assess(self, users: UserBatch, places: Indices, items: Indices) -> Floats:
        order = np.argsort(places, kind="stable")
        order = order[items[order] >= 0]
        found = np.full((2, len(items)), np.nan)
        found[0] = 0
        starts = np.searchsorted(places[order], np.arange(users.size + 1))

        def fill(span: slice) -> None:
            own = starts[span.start : span.stop + 1]
            rows = order[own[0] : own[-1]]
            found[:, rows] = self.ranker.assess(users.part(span), own - own[0], items[rows])

        list(parallel(fill, list(slices(users.size, self.ranker.users_per_job)), "Predicting"))
        return found


def _concatenate(parts: list[RecommendedLists]) -> RecommendedLists:
    if len(parts) == 1:
        return parts[0]
    nothing = _NONE, _NONE, *[np.zeros(0)] * 5, _NONE, _NO_ESTIMATES
    columns = zip(nothing, *(part[:-1] for part in parts), strict=True)
    return RecommendedLists._make(
        [*map(np.hstack, columns), [b for part in parts for b in part.bounds]]
    )
