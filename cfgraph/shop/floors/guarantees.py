"""The floors under lists of interactions, with the status that their premises earn."""

from collections.abc import Callable, Collection, Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from cfgraph.base.arrays import Flags, Floats, Indices
from cfgraph.base.errors import CfgraphError
from cfgraph.base.spelling import option
from cfgraph.base.threads import once
from cfgraph.bounds.bound import REFITTED, TOO_FEW, Bound
from cfgraph.data.query.query import Query
from cfgraph.data.ratings import Ratings
from cfgraph.data.users import UserBatch
from cfgraph.ranking.backtest.splitter import PERIODS
from cfgraph.ranking.context import Context
from cfgraph.ranking.guarantees import Guarantees
from cfgraph.ranking.implicit import ImplicitRanker
from cfgraph.ranking.new_items import unsold_items
from cfgraph.ranking.ranker import Ranked
from cfgraph.ranking.tasks import CART
from cfgraph.ranking.value import by_value
from cfgraph.shop.floors import floor_wording
from cfgraph.shop.floors.bands import FIRST_ORDER, bands_of, is_by_recency
from cfgraph.shop.floors.changes import LatestSales
from cfgraph.shop.floors.floors import METRICS, Floors
from cfgraph.shop.floors.hit_record import HitRecord, WantedHits

_MOST_REMEMBERED = 64  # sets of rules
_FADED = "the items that these rules leave have just lost most of their sales"


class Promised(NamedTuple):
    """What stands under the lists of users who ask the same question."""

    places: Indices  # of those users
    question: str
    bands: Indices
    chances: Floats  # that each list holds a hit; NaN where the model has no chances
    values: Floats  # each list's floor
    bound: Bound  # what all their rows share
    words: floor_wording.Claim | None


class ImplicitGuarantees(Guarantees):
    users_per_job = 256

    def __init__(
        self, record: HitRecord | None, ranker: ImplicitRanker, rows: Callable[[], Ratings]
    ) -> None:
        self.record = record
        self._ranker = ranker
        self._rows = rows
        self._is_dated = ranker.pipeline.learner.graph.now is not None
        self._items = len(ranker.support)
        self._remembered: dict[tuple[object, ...], Floors] = {}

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

    def intervals(self, ranked: Ranked, query: Query) -> tuple[Floats, Floats]:
        return np.full(len(ranked.items), np.nan), np.full(len(ranked.items), np.nan)

    def headlines(self, ranked: Ranked, query: Query) -> list[Bound]:
        bounds = self._bounds(ranked, query, METRICS[0])
        return [bound for bound, length in zip(bounds, ranked.lengths, strict=True) if length]

    def list_chances(self, ranked: Ranked, query: Query) -> Floats:
        """For each list that is not empty, the chance that it holds a hit."""
        chances = np.full(ranked.users.size, np.nan)
        for each in self.promised(ranked.users, self._expected(ranked), query):
            chances[each.places] = each.chances
        return chances[ranked.lengths > 0]

    def certify(self, query: Query, kinds: Collection[str] | None) -> list[list[Bound]]:
        if not query.users.size or (kinds is not None and "calibrated" not in kinds):
            return [[] for _ in range(query.users.size)]
        found: list[list[Bound]] = []
        for ranked in self._ranker.lists(query.users, query):
            by_metric = (self._bounds(ranked, query, metric) for metric in METRICS)
            found += [list(own) if own[0].u else [] for own in zip(*by_metric, strict=True)]
        return found

    def _expected(self, ranked: Ranked) -> Floats:
        """Each list's summed chances. The backtest had no places for new items, so those add 0."""
        assert ranked.chances is not None
        is_unsold = unsold_items(self._ranker.pipeline.learner.graph)[ranked.items]
        chances = np.where(is_unsold & ~np.isnan(ranked.chances), 0, ranked.chances)
        return np.bincount(ranked.whose, chances, ranked.users.size).astype(float)

    def _bounds(self, ranked: Ranked, query: Query, metric: str) -> list[Bound]:
        lengths = ranked.users.histories.lengths.tolist()
        found: dict[int, Bound] = {}
        for each in self.promised(ranked.users, self._expected(ranked), query, metric):
            rows = zip(each.places.tolist(), each.values.tolist(), each.chances, strict=True)
            for place, value, chance in rows:
                m = lengths[place]
                value = value if ranked.lengths[place] else 0.0
                bound = each.bound._replace(
                    value=value, vacuous=value < 1e-6, m=m, u=self._items - m
                )
                if query.request.in_words:
                    bound = floor_wording.in_words(bound, each.words, chance, query.request)
                found[place] = bound
        return [found[place] for place in range(len(lengths))]

    def promised(
        self, users: UserBatch, expected: Floats, query: Query, metric: str = METRICS[0]
    ) -> Iterator[Promised]:
        """`expected` is the sum of the chances on each user's list."""
        for places, context in self._ranker.contexts(users):
            yield self._promised(places, context, expected[places], query, metric)

    def _promised(
        self, places: Indices, context: Context, expected: Floats, query: Query, metric: str
    ) -> Promised:
        record = self.record
        question = context.question
        lists = None if record is None else record.lists.get(question)
        bound = Bound(
            bound="calibrated",
            scope="list",
            metric=metric,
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
        zeros = np.zeros(len(places))
        unknown = np.full(len(places), np.nan)
        faults = [] if len(context.users.histories.items) else ["this user has no history"]
        # On dated data, pairs that were hidden at random say nothing about what comes next.
        if record is None or lists is None or faults or (self._is_dated and not lists.is_forward):
            bound = _doubted(bound, faults)
            return Promised(places, question, zeros.astype(int), unknown, zeros, bound, None)
        wanted, allowed, faults = self._rules(record, question, query)
        floors = self._floors(record, question, wanted, allowed, query)
        bands = bands_of(context, lists.days)
        is_cart = question == CART
        going_on = record.going_on.take(context.visit.lengths, mode="clip") if is_cart else 1.0
        if metric == METRICS[0]:
            values = going_on * floors.hit_rate(expected, bands)
            if is_by_recency(question, lists.days):
                # First orders are yet to come, so the fall may happen once more before them.
                falls = np.where(bands == FIRST_ORDER, 2, context.order_counts <= 1)
                values *= record.newcomers**falls
        else:
            values = floors.among_returning(metric, expected, bands)
        correction = 1.0 if np.isnan(lists.days) else record.corrections.floor / record.surge
        if self._have_faded(record, query):
            values = zeros
            faults.append(_FADED)
        words = floor_wording.Claim(
            metric, lists, query.request.n, floors.allowance * correction, faults, is_cart
        )
        caveats = [REFITTED[record.source]] if record.source in REFITTED else []
        bound = bound._replace(
            status="approximate" if caveats else "calibrated",
            assumes="; ".join([words.assumes, *caveats]),
            horizon=lists.days,
        )
        is_measured = ~np.isnan(expected) & np.isin(bands, lists.band[floors.sent.places])
        chances = np.where(is_measured, going_on * floors.chances(expected, bands), np.nan)
        bound = _doubted(bound, faults)
        return Promised(places, question, bands, chances, correction * values, bound, words)

    def _have_faded(self, record: HitRecord, query: Query) -> bool:
        """The backtest is no guide to rules whose items sold then and hardly sell now."""
        if not (query.request.narrows_items and record.has_items) or query.filter.is_by_user:
            return False
        allowed = query.filter.allowed("", self._items)
        sales = self._latest_sales
        return allowed is not None and sales is not None and sales.have_faded(allowed)

    @once
    def _latest_sales(self) -> LatestSales | None:
        assert self.record is not None
        days = [each.days for each in self.record.lists.values() if not np.isnan(each.days)]
        return LatestSales.of(self._rows(), days[0]) if days else None

    def _rules(
        self, record: HitRecord, question: str, query: Query
    ) -> tuple[WantedHits, Flags | None, list[str]]:
        """The rules to replay, and why the result is no guarantee."""
        offered = query.filter
        request = query.request
        lists = record.lists[question]
        faults = [record.doubt] if record.doubt else []
        n = max(int(request.n) - request.new_items, 0)
        wanted = WantedHits(
            n, offered.include_seen, offered.only_seen, request.min_chance, offered.variety
        )
        wanted = wanted._replace(variants=offered.variants)
        if offered.offers_stopped:
            faults.append("some of the allowed items have stopped selling")
        allowed = None
        if offered.is_by_user or offered.is_picked:
            faults.append("each user has their own candidates, which calibration cannot replay")
        else:  # each period of the backtest left out what had stopped selling by then
            allowed = replace(offered, stopped=None).allowed("", self._items)
        if request.include_unavailable:
            faults.append("floors are measured on lists of what can be sold")
        if not lists.has(wanted):
            wanted = wanted._replace(include_seen=False, only_seen=False)
            faults.append("the data has no repurchases to calibrate such lists on")
        if offered.values is not None and by_value(question) not in record.lists:
            faults.append("calibration had no prices, and so tried no dear items")
        if not record.has_items:
            if request.value_column is not None:
                faults.append("an exported model replays lists by price, and by no other value")
            if request.narrows_items or offered.variety or wanted.only_seen:
                faults.append("an exported model cannot replay filters and rules")
            plain = wanted._replace(variety=None, include_seen=wanted.with_own, only_seen=False)
            return plain, None, faults
        if offered.variety and offered.variety.diversity and not lists.holds_pools(wanted, allowed):
            faults.append("calibration keeps too few items to replay diversity on such lists")
        return wanted, allowed, faults

    def _floors(
        self,
        record: HitRecord,
        question: str,
        wanted: WantedHits,
        allowed: Flags | None,
        query: Query,
    ) -> Floors:
        delta = query.levels.delta
        values = query.filter.values
        arrays = (None if each is None else each.tobytes() for each in (allowed, values))
        key = question, wanted, *arrays, delta
        if (floors := self._remembered.get(key)) is None:
            lists = record.lists[question]
            if values is not None:
                by_price = record.lists.get(by_value(question), lists)
                lists = by_price.by_value(lists, values) if record.has_items else by_price
            odds = 1.0 if np.isnan(lists.days) else record.corrections.odds
            # A calibration file measures the served model itself, so its one period is enough.
            periods = 1 if record.source in ("file", "stale") else PERIODS
            floors = Floors.of(lists, lists.sent(wanted, allowed, odds), delta, periods)
            if len(self._remembered) >= _MOST_REMEMBERED:
                self._remembered = {}
            self._remembered[key] = floors
        return floors


def _doubted(bound: Bound, faults: list[str]) -> Bound:
    if not faults:
        return bound
    assumes = f"not a guarantee: {'; '.join(faults)}. It is {bound.assumes}"
    return bound._replace(status="heuristic", assumes=assumes)
