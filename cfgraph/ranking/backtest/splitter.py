"""Splitters: which rows a fit hides in order to train and test on its own past."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from cfgraph.base.arrays import Indices, distinct, stream
from cfgraph.base.errors import CfgraphError, counted
from cfgraph.base.spelling import option
from cfgraph.data.orders.numbering import kind_of_visits, order_numbers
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
PERIODS = 4  # that every dated backtest has. Two lost 5% to 12% on first purchases
LAST_YEAR = -1  # as an age: the coming horizon, a year earlier
_MOST_PERIODS = 10  # that a small shop goes back for labels
_YEAR = 364 * DAY  # whole weeks, so that the days of the week match
_HORIZONS = (30, 60, 90, 180, 365)  # days: the first in which enough users return
_FEWEST_RETURNING = 20  # in the latest period, for chances
_LEAST_KNOWN = 0.25  # of the rows come before a period, or it tests a much poorer model
_RETURNING = 700  # replayed in each period; more add time, and little accuracy
_NOT_RETURNING = 250
_FIRST_ORDERS = 150  # of each of those two kinds
_CARTS = 1800
_SCORED_LISTS = 500  # the scorecard goes back until it has so many
_MOST_NEW_USERS = 600
_MOST_USERS = 15_000  # where there is only one period
_MOST_PREFIXES = 24_000
_LATEST_VISITS = 0.15  # of the rows, where no horizon says which are the latest


class BacktestPeriod(NamedTuple):
    """One train-test split: the rows known at some point, and the folds that follow it."""

    train: Ratings
    folds: list[Fold]
    age: int = 0  # in horizons before the latest
    is_scored: bool = True  # beside the simple rules


@dataclass(frozen=True)
class Splitter(ABC):
    visit_task: str | None = None

    task = LATER
    days = np.nan  # the horizon
    hides_later_rows = True  # and not random ones, so that a truth can hold what a user has

    @property
    def count(self) -> int:
        """The number of periods."""
        return 1

    @abstractmethod
    def period(self, ratings: Ratings, index: int, seed: int) -> BacktestPeriod:
        """Makes one period. The latest has the index 0."""

    def has_chances(self, task: str) -> bool:
        """Whether the hidden rows are real later outcomes, and enough to fit probabilities to."""
        return task != LATER

    def visits(self, split: Split, seed: int, periods: int = PERIODS) -> list[Fold]:
        """The fold of carts or sessions in progress, if any, sized for this many periods."""
        if self.visit_task == CART:
            return [queries.carts(split, _CARTS * periods, seed)]
        if self.visit_task == NEXT:
            return [queries.next_items(split, _MOST_PREFIXES // 2 // PERIODS * periods, seed)]
        return []


@dataclass(frozen=True)
class ByHorizon(Splitter):
    """For dated rows: consecutive periods of one length, and the coming one a year earlier."""

    days: float = _HORIZONS[0]
    ages: tuple[int, ...] = ()
    returning: tuple[int, ...] = ()  # the known users who come back in each of those periods

    @classmethod
    def plan(cls, ratings: Ratings, visit_task: str | None, asked: int | None) -> "ByHorizon":
        calendar = _Calendar.read(ratings)
        days = calendar.choose_horizon(asked)
        ages: list[int] = []
        returning: list[int] = []
        for age in range(_MOST_PERIODS):
            is_before_last_year = (age + 2) * days * DAY <= _YEAR
            is_wanted = is_before_last_year and sum(returning) < PERIODS * _RETURNING // 2
            start = calendar.now - (age + 1) * days * DAY
            if not (calendar.has_past(start) and (age < PERIODS or is_wanted)):
                break
            ages.append(age)
            returning.append(calendar.count_returning(start, days))
        has_last_year = calendar.first + 2 * days * DAY <= calendar.now - _YEAR
        if ages and has_last_year and PERIODS * days * DAY < _YEAR:
            ages.append(LAST_YEAR)
        return cls(visit_task, days, tuple(ages), tuple(returning))

    @property
    def count(self) -> int:
        return len(self.ages)

    def has_chances(self, task: str) -> bool:
        return task != LATER or sum(self.returning[:1]) >= _FEWEST_RETURNING

    def period(self, ratings: Ratings, index: int, seed: int) -> BacktestPeriod:
        assert ratings.times is not None
        age = self.ages[index]
        length = int(self.days) * DAY
        before_now = _YEAR if age == LAST_YEAR else (age + 1) * length
        start = int(ratings.times.max()) + 1 - before_now
        split = period_split(ratings, start, start + length)
        random = stream(seed, "replayed users", age)
        known = queries.known_users(split, len(ratings.users), seed)
        folds = [known.sample(_RETURNING, _NOT_RETURNING, random)]
        if age > 0:
            later = ratings.between(start, start + 2 * length)
            first = queries.first_orders(split.train, later, start + length, self.days)
            folds.append(first.sample(_FIRST_ORDERS, _FIRST_ORDERS, random))
        if age != LAST_YEAR and (age < PERIODS or self.visit_task == CART):
            folds += self.visits(split, seed, 1)
        is_scored = age != LAST_YEAR and age < PERIODS and sum(self.returning[:age]) < _SCORED_LISTS
        return BacktestPeriod(split.train, folds, age, is_scored)


class ByLastOrder(Splitter):
    """For undated orders: each user's last order is hidden, and some users whole."""

    def period(self, ratings: Ratings, index: int, seed: int) -> BacktestPeriod:
        new = _hide_new_users(ratings, seed)
        split = last_order_split(new.train)
        return BacktestPeriod(split.train, _user_folds(split, new, seed) + self.visits(split, seed))


class ByHiddenPairs(Splitter):
    """Where nothing says what came later. Visits are then the latest, or those of hidden users."""

    hides_later_rows = False

    @property
    def count(self) -> int:
        return 1 + (self.visit_task is not None)

    def period(self, ratings: Ratings, index: int, seed: int) -> BacktestPeriod:
        if index:
            latest = latest_period(ratings, _LATEST_VISITS)
            split = latest or user_split(ratings, _LATEST_VISITS, seed)
            return BacktestPeriod(split.train, self.visits(split, seed))
        new = _hide_new_users(ratings, seed)
        split = hide_pairs(new.train, seed)
        return BacktestPeriod(split.train, _user_folds(split, new, seed))


class BySequenceEnd(Splitter):
    """For ordered rows: the ends of the histories are hidden, and the latest users whole."""

    task = NEXT

    def period(self, ratings: Ratings, index: int, seed: int) -> BacktestPeriod:
        split = end_split(ratings, seed)
        return BacktestPeriod(split.train, [queries.next_items(split, _MOST_PREFIXES, seed)])


def choose_splitter(ratings: Ratings, horizon: int | None) -> Splitter:
    """By time where there are dates. Else by sequence, by last order, or at random."""
    if ratings.is_ordered and horizon is not None:
        raise CfgraphError(
            f"{option('horizon')} does not go with {option('ordered', True)}. Drop one."
        )
    if ratings.times is None and horizon is not None:
        raise CfgraphError(
            f"{option('horizon')} needs dates. Name their column with {option('time_column')}."
        )
    if ratings.is_ordered:
        return BySequenceEnd()
    visit_task = {"orders": CART, "sessions": NEXT, None: None}[kind_of_visits(ratings)]
    if ratings.times is not None:
        by_horizon = ByHorizon.plan(ratings, visit_task, horizon)
        # A shop's blend needs no labels. A stream has only the graph, and learns from hidden pairs.
        if by_horizon.ages and is_stream(ratings, visit_task) and not by_horizon.has_chances(LATER):
            return ByHiddenPairs(visit_task)
        if by_horizon.ages:
            return by_horizon
    return ByLastOrder(visit_task) if _users_order_again(ratings) else ByHiddenPairs(visit_task)


def has_repeats(ratings: Ratings) -> bool:
    return len(ratings.rows().item) > len(ratings)


def is_stream(ratings: Ratings, visit_task: str | None) -> bool:
    """Single items that come one after another and never again, such as films."""
    return visit_task == NEXT and not has_repeats(ratings)


def hide_pairs(ratings: Ratings, seed: int, share: float = HIDDEN_PAIRS) -> Split:
    # Not the caller's seed: `evaluate` may have drawn its test rows from that one.
    return random_split(ratings, share, int(stream(seed, "hide pairs").integers(2**31)))


def _hide_new_users(ratings: Ratings, seed: int) -> Split:
    return user_split(ratings, min(0.1, _MOST_NEW_USERS / len(ratings.users)), seed)


def _user_folds(split: Split, new: Split, seed: int) -> list[Fold]:
    """Without chances, a user who has nothing to find teaches nothing."""
    known = queries.known_users(split, _MOST_USERS, seed)
    folds = [known, *queries.new_users(new, _MOST_NEW_USERS, seed)]
    return [fold.where(fold.truth.lengths > 0) for fold in folds]


def _users_order_again(ratings: Ratings) -> bool:
    if ratings.events is None:
        return False
    again = len(distinct(ratings.events.user[order_numbers(ratings.events) > 0]))
    return again >= max(_FEWEST_RETURNING, 0.05 * ratings.has_entries.sum())


class _Calendar(NamedTuple):
    """When users came. A row that only looks at an item brings nobody back."""

    times: Indices  # of all rows
    arrivals: Indices  # when each row's user first came, or never if the row only looks
    users: Indices

    @classmethod
    def read(cls, ratings: Ratings) -> "_Calendar":
        rows = ratings.rows()
        assert rows.time is not None
        never = np.iinfo(np.int64).max
        firsts = np.full(len(ratings.users), never)
        np.minimum.at(firsts, rows.user, rows.time)
        arrived = np.where(rows.value >= ratings.meaning.taken_from, firsts[rows.user], never)
        return cls(rows.time, arrived, rows.user)

    @property
    def first(self) -> int:
        return int(self.times.min())

    @property
    def now(self) -> int:
        return int(self.times.max()) + 1

    def has_past(self, start: int) -> bool:
        return bool((self.times < start).mean() >= _LEAST_KNOWN)

    def count_returning(self, start: int, days: int) -> int:
        is_inside = (self.times >= start) & (self.times < start + days * DAY)
        return len(distinct(self.users[is_inside & (self.arrivals < start)]))

    def choose_horizon(self, asked: int | None) -> int:
        """The shortest in which enough users return, or else the shortest."""
        span = (self.now - 1 - self.first) // DAY
        choices = sorted({min(each, max(span // PERIODS, 1)) for each in _HORIZONS})
        for days in [asked] if asked else choices:
            start = self.now - days * DAY
            if self.has_past(start) and self.count_returning(start, days) >= _FEWEST_RETURNING:
                return days
        if asked is not None:
            raise CfgraphError(
                f"{option('horizon', asked)} is more than the data supports. It spans "
                f"{counted(span, 'day')}, and at least {_FEWEST_RETURNING} earlier users must come "
                "back in the last such period. Choose another, or drop it."
            )
        return choices[0]
