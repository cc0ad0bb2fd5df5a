"""The floor under each served list, and whether the backtest can vouch for it."""

from collections.abc import Callable, Collection, Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from cfgraph.base.arrays import Flags, Floats, Indices, pointers
from cfgraph.base.errors import CfgraphError
from cfgraph.base.spelling import option
from cfgraph.bounds.bound import REFITTED, TOO_FEW, Bound
from cfgraph.bounds.wording import in_words
from cfgraph.data.query.query import Query
from cfgraph.data.query.request import Request
from cfgraph.data.users import UserBatch
from cfgraph.ranking.backtest.recorded import UserFacts
from cfgraph.ranking.context import Context
from cfgraph.ranking.implicit import ImplicitRanker
from cfgraph.ranking.new_items import unsold_items
from cfgraph.ranking.ranker import Guarantees, Ranked
from cfgraph.shop.floors.record import HitRecord, ListKind, Rates, TaskRecord
from cfgraph.shop.floors.wording import LEAST_FLOOR, RANGE, Estimates, Promise

METRIC = "next_visit_hit_rate"
_MOST_CACHED = 64  # sets of rules


class Floors(NamedTuple):
    """The floors and estimates for those users of a batch who have the same task."""

    places: Indices  # of those users in the batch
    task: str
    segments: Indices
    expected: Floats  # the sum of each list's chances
    values: Floats  # each list's floor
    estimates: Estimates  # NaN where the model has no chances
    bound: Bound  # what all their rows share
    promise: Promise | None  # without one, the bound's sentence says why


class ImplicitGuarantees(Guarantees):
    users_per_job = 256

    def __init__(self, record: HitRecord | None, ranker: ImplicitRanker, calibrates: bool) -> None:
        self.record = record
        self._calibrates = calibrates  # whether its fit was asked to
        self._ranker = ranker
        self._graph = ranker.pipeline.learner.graph
        self._cached_rates: dict[tuple[object, ...], Rates] = {}

    def check(self, query: Query) -> None:
        request = query.request
        if request.max_risk is not None:
            raise CfgraphError(
                f"{option('max_risk')} needs ratings or likes: interactions hold no dislikes."
            )
        if request.rank_by not in ("relevance", "value"):
            raise CfgraphError(
                f"{option('rank_by', request.rank_by)} needs ratings or likes, not interactions. "
                "Drop it."
            )

    def headlines(self, ranked: Ranked, query: Query) -> list[Bound]:
        bounds = self._make_bounds(ranked, query)
        return [bound for bound, length in zip(bounds, ranked.lengths, strict=True) if length]

    def estimates(self, ranked: Ranked, query: Query) -> Floats:
        """3 × the lists that are not empty: the rows of `Estimates`."""
        found = np.full((3, ranked.users.size), np.nan)
        for each in self.floors(ranked, query):
            found[:, each.places] = each.estimates
        return found[:, ranked.lengths > 0]

    def certifier(
        self, query: Query, kinds: Collection[str] | None, scope: str | None
    ) -> Callable[[UserBatch], list[list[Bound]]]:
        def certify(users: UserBatch) -> list[list[Bound]]:
            if not users.size or (kinds is not None and "calibrated" not in kinds):
                return [[] for _ in range(users.size)]
            own = query.about(users)
            bounds = (self._make_bounds(part, own) for part in self._ranker.lists(users, own))
            return [[each] if each.u else [] for part in bounds for each in part]

        return certify

    def _make_bounds(self, ranked: Ranked, query: Query) -> list[Bound]:
        lengths = ranked.users.histories.lengths.tolist()
        found: dict[int, Bound] = {}
        for each in self.floors(ranked, query):
            shared = each.bound
            promise = each.promise if query.request.in_words else None
            if promise and query.request.in_summary:
                shared = shared._replace(sentence=promise.describe_many(shared))
            for at, value in enumerate(each.values.tolist()):
                m = lengths[each.places[at]]
                bound = shared._replace(
                    value=value, vacuous=value < LEAST_FLOOR, m=m, u=self._graph.size - m
                )
                if promise and not query.request.in_summary:
                    estimate = [row[at] for row in each.estimates]
                    bound = bound._replace(sentence=promise.describe_one(bound, estimate))
                found[each.places[at]] = bound
        return [found[place] for place in range(len(lengths))]

    def floors(self, ranked: Ranked, query: Query) -> Iterator[Floors]:
        for places, context in self._ranker.contexts(ranked.users):
            yield self._compute_floors(ranked, places, context, query)

    def _compute_floors(
        self, ranked: Ranked, places: Indices, context: Context, query: Query
    ) -> Floors:
        """Reads each list's floor off the regression that was fitted under the request's rules."""
        bound = Bound(
            bound="calibrated",
            scope="list",
            metric=METRIC,
            side="lower",
            value=0.0,
            complexity=0.0,
            delta=query.levels.delta,
            status="calibrated",
            vacuous=True,
            m=0,
            u=0,
            assumes=TOO_FEW,
        )
        values: Floats = np.zeros(len(places))
        unknown = np.full(len(places), np.nan)
        estimates = Estimates(unknown, unknown, unknown)
        if lack := self._say_why_none(context):
            bound = in_words(_mark_heuristic(bound, [lack]), "", [lack])
            segments = values.astype(int)
            return Floors(places, context.task, segments, unknown, values, estimates, bound, None)

        assert self.record is not None
        record = self.record.tasks[context.task]
        rates, n = self._find_rates(record, query)
        expected, likeliest = self._sum_chances(ranked, n)
        expected = expected[places]
        features = record.features(UserFacts.read(context), expected)
        faults = _find_faults(record, query)
        promise = Promise(
            record.event, record.days, query.request.narrows_items, faults, record.returning
        )
        if rates.promised is not None:
            values = rates.promised.quantile(features, bound.delta) * (ranked.lengths[places] > 0)
            bound = bound._replace(vacuous=False, assumes=promise.assumes)
        if rates.estimated is not None:
            middle, lower, upper = (rates.estimated.quantile(features, q) for q in (0.5, *RANGE))
            middle = np.maximum(middle, likeliest[places])
            estimates = Estimates(middle, lower, np.maximum(upper, middle))
        if self.record.source in REFITTED:
            bound = bound._replace(status="approximate")
        bound = _mark_heuristic(bound._replace(horizon=record.days), faults)
        segments = features.segment
        return Floors(places, context.task, segments, expected, values, estimates, bound, promise)

    def _say_why_none(self, context: Context) -> str:
        """Why no recorded list is like these. Empty where some are."""
        if self.record is None and not self._calibrates:
            return f"this model was fitted with {option('calibrate', False)}"
        if self.record is None:
            return "an earlier cfgraph exported this model without today's floors"
        if not len(context.users.histories.items):
            return "this user has no history"
        if context.task in self.record.tasks:
            return ""
        if self.record.is_from_file:
            return "the calibration file does not measure lists of this kind"
        return "there was too little data to backtest lists of this kind"

    def _sum_chances(self, ranked: Ranked, n: int) -> tuple[Floats, Floats]:
        """Each list's summed chances over its first n places, and its largest chance.

        Items that never sold are left out of the sum, since the backtest listed none.
        """
        assert ranked.chances is not None
        whose = ranked.whose
        places = np.arange(len(whose)) - pointers(ranked.lengths)[whose]
        counts = (places < n) & ~unsold_items(self._graph)[ranked.items]
        sums = np.bincount(whose, ranked.chances * counts, ranked.users.size).astype(float)
        largest = np.zeros(ranked.users.size)
        np.fmax.at(largest, whose, ranked.chances)
        return sums, largest

    def _find_rates(self, record: TaskRecord, query: Query) -> tuple[Rates, int]:
        """The regressions under the request's rules, and the length of list that they are for.

        They are fitted on first use and cached. An exported model has no recorded lists, so it
        looks up the longest saved length that does not exceed the request's.
        """
        assert self.record is not None
        request = query.request
        offered = query.filter
        n = min(int(request.n) - request.new_items, self._graph.size)
        if record.lists is None:
            wanted = ListKind(offered.offers_seen, offered.values is not None, n)
            kinds = [kind for kind in record.rates if kind[:2] == wanted[:2] and kind.n <= n]
            return (record.rates[max(kinds)], max(kinds).n) if kinds else (Rates(), n)
        if n < 1:
            return Rates(), n
        # Each period of the backtest left out what had stopped selling by then.
        replayed = replace(offered, stopped=None, returned=None, declined=None)
        if offered.is_by_user or offered.is_picked:
            replayed = replace(replayed, allow=None, deny=None)
        allowed = replayed.allowed("", self._graph.size)
        arrays = (None if each is None else each.tobytes() for each in (allowed, offered.values))
        modes = offered.include_seen, offered.only_seen, request.narrows_items
        key = record.task, n, request.min_chance, offered.variety, *modes, *arrays
        rates = self._cached_rates.get(key)
        if rates is None:
            lists = Request(n=n, min_chance=request.min_chance)
            passes = passing_items(query, self._graph.size)
            corrected = record.at_level(self.record.corrections.odds)
            rates = corrected.fit_rates(self._graph, lists, replayed, passes)
            if len(self._cached_rates) >= _MOST_CACHED:
                self._cached_rates = {}
            self._cached_rates[key] = rates
        return rates, n


def passing_items(query: Query, size: int) -> Flags | None:
    """The items that a narrowing filter allows, or None where no one set applies.

    The floor is then conditional: it counts only visits that hold one of these items.
    """
    if not query.request.narrows_items or query.filter.is_by_user:
        return None
    return replace(query.filter, stopped=None).allowed("", size)


def _find_faults(record: TaskRecord, query: Query) -> list[str]:
    """Why the backtest cannot stand for lists under these rules."""
    request = query.request
    offered = query.filter
    faults = []
    if offered.offers_stopped:
        faults.append("some of the allowed items have stopped selling")
    if offered.is_by_user or offered.is_picked:
        faults.append("each user has their own candidates, which calibration cannot replay")
    if request.include_unavailable:
        faults.append("floors are measured on lists of what can be sold")
    lists = record.lists
    if lists is None:
        if request.value_column is not None:
            faults.append("an exported model has floors for lists by price, and by no other value")
        has_rules = request.narrows_items or offered.variety or offered.only_seen
        if has_rules or request.min_chance:
            faults.append("an exported model cannot replay filters and rules")
    elif offered.offers_seen and not (lists.has_chances or lists.candidates.is_own.any()):
        faults.append("the data has no repurchases to calibrate such lists on")
    return faults


def _mark_heuristic(bound: Bound, faults: list[str]) -> Bound:
    if not faults:
        return bound
    return bound._replace(status="heuristic", assumes=f"not a guarantee: {'; '.join(faults)}")
