"""`Splitter`: which rows a fit hides, so that it can ask each question of its own past."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from cfgraph.base.arrays import stream
from cfgraph.base.errors import CfgraphError, counted
from cfgraph.base.spelling import option
from cfgraph.data.orders.numbering import in_orders
from cfgraph.data.orders.visits import kind_of_visits
from cfgraph.data.ratings import Ratings
from cfgraph.data.times import DAY
from cfgraph.ranking.backtest import queries
from cfgraph.ranking.backtest.fold import Fold
from cfgraph.ranking.backtest.splits import (
    Split,
    end_split,
    last_order_split,
    latest_period,
    period_split,
    random_split,
    user_split,
)
from cfgraph.ranking.tasks import CART, LATER, NEXT

HIDDEN_PAIRS = 0.12
PERIODS = 4
YEAR = 364 * DAY  # whole weeks, so that the days of the week match
_HORIZONS = (30, 60, 90, 180, 365)  # days: the first in which enough users return
_FEWEST_RETURNING = 20
_MOST_NEW_USERS = 600
_MOST_USERS = 15_000  # over all periods
_MOST_CARTS = 6000
_MOST_PREFIXES = 24_000
_LATEST_VISITS = 0.15  # of the rows, where no horizon says which are the latest


class Period(NamedTuple):
    """What was known at some point, and the folds that follow it."""

    train: Ratings
    folds: list[Fold]
    age: int = 0  # in horizons before the latest
    is_last_year: bool = False  # it is the coming horizon, a year earlier


@dataclass(frozen=True)
class Splitter:
    question: str = LATER
    visit_question: str | None = None
    days: float = np.nan  # the horizon, where enough users return to measure one
    ages: tuple[int, ...] = ()  # of the periods of that length in which enough users return
    has_dates: bool = False
    by_order: bool = False  # without dates, but with users who have several orders

    @classmethod
    def of(cls, ratings: Ratings, horizon: int | None) -> "Splitter":
        if ratings.times is None and horizon is not None:
            raise CfgraphError(
                f"{option('horizon')} needs dates. Name their column with {option('time_column')}."
            )
        if ratings.is_ordered:
            return cls(NEXT)
        visit_question = {"orders": CART, "sessions": NEXT, None: None}[kind_of_visits(ratings)]
        if ratings.times is None:
            return cls(LATER, visit_question, by_order=_users_order_again(ratings))
        days = _horizon(ratings, horizon)
        ages = () if np.isnan(days) else range(PERIODS)
        usable = tuple(age for age in ages if _suffices(ratings, int(days), age))
        return cls(LATER, visit_question, days, usable, has_dates=True)

    @property
    def is_dated(self) -> bool:
        return not np.isnan(self.days)

    def has_repeats(self, question: str) -> bool:
        """Whether its truth can hold what a user already has."""
        return question != LATER or self.is_dated or self.by_order

    def has_chances(self, question: str) -> bool:
        """Whether its truth is an event that a reader would call a hit."""
        return question != LATER or self.is_dated

    def looks_forward(self, question: str) -> bool:
        """Whether its truth has later dates than the training rows."""
        return self.is_dated or (self.has_dates and question != LATER)

    def periods(self, ratings: Ratings, seed: int) -> Iterator[Period]:
        """The latest first."""
        if self.question == NEXT:
            split = end_split(ratings, seed)
            yield Period(split.train, [queries.next_items(split, _MOST_PREFIXES, seed)])
        elif self.is_dated:
            yield from self._by_horizon(ratings, seed)
        else:
            yield from self._without_horizon(ratings, seed)

    def _by_horizon(self, ratings: Ratings, seed: int) -> Iterator[Period]:
        length = int(self.days) * DAY
        now = _now(ratings)
        visits = 0
        for age in self.ages:
            start = now - (age + 1) * length
            split = period_split(ratings, start, start + length)
            folds = [queries.known_users(split, _MOST_USERS // PERIODS, seed)]
            if age:
                later = ratings.between(start, start + 2 * length)
                first = queries.first_orders(split.train, later, start + length, self.days)
                order = stream(seed, "first orders").permutation(first.size)
                folds.append(first.take(order[: 2 * _MOST_NEW_USERS]))
            if self.visit_question is not None and visits < _MOST_CARTS // 2:
                folds.append(self.visits(split, seed))
                visits += folds[-1].size
            yield Period(split.train, folds, age)
        if PERIODS * length < YEAR:
            split = period_split(ratings, now - YEAR, now - YEAR + length)
            has_past = split.train.times is not None and len(split.train) > 0
            if has_past and np.ptp(np.asarray(split.train.times)) >= 2 * length:
                known = queries.known_users(split, _MOST_USERS // PERIODS, seed)
                yield Period(split.train, [known], PERIODS, is_last_year=True)

    def _without_horizon(self, ratings: Ratings, seed: int) -> Iterator[Period]:
        new = user_split(ratings, min(0.1, _MOST_NEW_USERS / len(ratings.users)), seed)
        split = last_order_split(new.train) if self.by_order else hidden_pairs(new.train, seed)
        folds = [queries.known_users(split, _MOST_USERS, seed)]
        folds += queries.new_users(new, _MOST_NEW_USERS, seed)
        if self.visit_question is not None and self.by_order:
            folds.append(self.visits(split, seed))
        if len(split.train):
            yield Period(split.train, folds)
        if self.visit_question is not None and not self.by_order:
            latest = latest_period(ratings, _LATEST_VISITS)
            split = latest or user_split(ratings, _LATEST_VISITS, seed)
            if len(split.train):
                yield Period(split.train, [self.visits(split, seed)])

    def visits(self, split: Split, seed: int) -> Fold:
        if self.visit_question == CART:
            return queries.carts(split, _MOST_CARTS, seed)
        return queries.next_items(split, _MOST_PREFIXES // 2, seed)


def hidden_pairs(ratings: Ratings, seed: int, share: float = HIDDEN_PAIRS) -> Split:
    # Not the caller's seed: `evaluate` may have drawn its test rows from that one.
    return random_split(ratings, share, int(stream(seed, "hide pairs").integers(2**31)))


def _now(ratings: Ratings) -> int:
    assert ratings.times is not None
    return int(ratings.times.max()) + 1


def _users_order_again(ratings: Ratings) -> bool:
    if ratings.events is None:
        return False
    orders = in_orders(ratings.events, len(ratings.users))
    last_orders = orders.values[orders.indptr[1:][orders.lengths > 0] - 1]
    return bool((last_orders > 0).sum() >= max(_FEWEST_RETURNING, 0.05 * len(last_orders)))


def _horizon(ratings: Ratings, asked: int | None) -> float:
    """NaN where too few users return, however long one waits."""
    rows = ratings.rows()
    assert rows.time is not None
    now = _now(ratings)
    span = (now - 1 - int(rows.time.min())) // DAY
    longest = max(span // 4, 1)
    for days in [asked] if asked else sorted({min(each, longest) for each in _HORIZONS}):
        if days <= span and _suffices(ratings, days, 0):
            return float(days)
    if asked is not None:
        raise CfgraphError(
            f"{option('horizon', asked)} is more than the data supports. It spans "
            f"{counted(span, 'day')}, and at least {_FEWEST_RETURNING} earlier users must come "
            "back in the last such period. Choose another, or drop it."
        )
    return np.nan


def _suffices(ratings: Ratings, days: int, age: int) -> bool:
    """Whether enough users return in a period, and enough rows come before it."""
    rows = ratings.rows()
    assert rows.time is not None
    end = _now(ratings) - age * days * DAY
    is_earlier = rows.time < end - days * DAY
    is_known = np.bincount(rows.user[is_earlier], minlength=len(ratings.users)) > 0
    returning = is_known[np.unique(rows.user[~is_earlier & (rows.time < end)])].sum()
    return bool(is_earlier.mean() >= 1 / 4 and returning >= _FEWEST_RETURNING)
