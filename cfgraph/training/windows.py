"""Rehearsals of serving on the training rows: what was known at some point, and what came next."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from cfgraph.base.arrays import Indices, stream
from cfgraph.base.errors import CfgraphError, counted
from cfgraph.base.spelling import option
from cfgraph.data.histories import Histories, merged
from cfgraph.data.orders import in_orders
from cfgraph.data.ratings import Ratings
from cfgraph.data.rows import Rows
from cfgraph.data.splits import (
    Split,
    arrival_rank,
    last_order_split,
    period_split,
    random_split,
    user_split,
)
from cfgraph.data.times import DAY
from cfgraph.data.users import UserBatch
from cfgraph.uncertainty.hit_record import BASKETS

HIDDEN_PAIRS = 0.12
_USUAL_HORIZON = 30
_PERIODS = 3
_FEWEST_RETURNING = 20
_MOST_BASKETS = 600
_MOST_USERS = 15_000  # over all windows


class Window(NamedTuple):
    train: Ratings
    users: UserBatch  # known users, then new ones with their first few items
    basket: Indices  # how many of those; 0 for a known user
    owner: Indices  # each one's row in the ratings
    wanted: Histories  # all that they went on to take, repeats included


class Rehearsal(NamedTuple):
    """How rows are hidden: by periods of `days`, or else each user's last order, or else pairs."""

    days: float = np.nan
    by_order: bool = False

    @classmethod
    def of(cls, ratings: Ratings, horizon: int | None) -> "Rehearsal":
        if ratings.times is None:
            if horizon is not None:
                raise CfgraphError(
                    f"{option('horizon')} needs dates. Name their column with "
                    f"{option('time_column')}."
                )
            orders = (
                None if ratings.events is None else in_orders(ratings.events, len(ratings.users))
            )
            return cls(
                by_order=orders is not None
                and _return_often(orders.values[orders.indptr[1:][orders.lengths > 0] - 1])
            )
        span = (int(ratings.times.max()) - int(np.min(np.asarray(ratings.rows().time)))) // DAY
        days = horizon or min(_USUAL_HORIZON, max(span // 4, 1))
        if _suffices(_period(ratings, days, 1), ratings):
            return cls(float(days))
        if horizon is not None:
            raise CfgraphError(
                f"{option('horizon', horizon)} is more than the data supports. It spans "
                f"{counted(span, 'day')}, and at least {_FEWEST_RETURNING} earlier users must come "
                "back in the last such period. Choose another, or drop it."
            )
        return cls()

    @property
    def is_dated(self) -> bool:
        return not np.isnan(self.days)

    @property
    def has_repeats(self) -> bool:
        return self.is_dated or self.by_order

    @property
    def hidden(self) -> str:
        """In words, where there is no period to name."""
        if self.by_order:
            return "the user's last order, hidden from the model"
        return f"a random {HIDDEN_PAIRS:.0%} of the user's items, hidden from the model"

    def windows(self, ratings: Ratings, seed: int) -> Iterator[Window]:
        """The latest first."""
        if self.is_dated:
            for back in range(1, _PERIODS + 1):
                if _suffices(split := _period(ratings, int(self.days), back), ratings):
                    yield window_of(split, split, _MOST_USERS // _PERIODS, seed)
            return
        new = user_split(ratings, min(0.1, _MOST_BASKETS / len(ratings.users)), seed)
        # Not the caller's seed: `evaluate` may have drawn its test rows from that one.
        other = int(stream(seed, "hide pairs").integers(2**31))
        split = (
            last_order_split(new.train)
            if self.by_order
            else random_split(new.train, HIDDEN_PAIRS, other)
        )
        if len(split.train):
            yield window_of(split, new, _MOST_USERS, seed)


def _return_often(last_orders: np.ndarray) -> bool:
    return bool((last_orders > 0).sum() >= max(_FEWEST_RETURNING, 0.05 * len(last_orders)))


def _period(ratings: Ratings, days: int, back: int) -> Split:
    assert ratings.times is not None
    end = int(ratings.times.max()) + 1 - (back - 1) * days * DAY
    return period_split(ratings, max(end - days * DAY, -(2**62)), end)


def _suffices(split: Split, ratings: Ratings) -> bool:
    returning = int((split.train.has_entries & split.test.has_entries).sum())
    return len(split.train) >= len(ratings) / 4 and returning >= _FEWEST_RETURNING


def window_of(known: Split, new: Split | None, most: int, seed: int) -> Window:
    """Users who take nothing more are in it too: nobody can tell them apart beforehand."""
    train, random = known.train, stream(seed, "window", len(known.train))
    rows = np.sort(random.permutation(np.flatnonzero(train.has_entries))[:most])
    places = np.full(len(train.users), -1)
    places[rows] = np.arange(len(rows))

    def among(some: Rows, places: Indices) -> Rows:
        return some._replace(user=places[some.user]).take(places[some.user] >= 0)

    given, wanted = [among(train.rows(), places)], [among(known.test.pairs(), places)]
    owners, baskets = [rows], [np.zeros(len(rows), int)]
    if new is not None:
        newcomers = random.permutation(
            np.flatnonzero(new.test.has_entries & ~new.train.has_entries)
        )[:_MOST_BASKETS]
        theirs = new.test.rows()
        theirs = theirs.take(np.isin(theirs.user, newcomers))
        # Rows of one moment go round the catalogue from a point of the user's own, so that the
        # order of a file decides nothing, and related items stay together as they do in a basket.
        starts = random.integers(len(train.items), size=len(places))
        turned = (theirs.item + starts[theirs.user]) % len(train.items)
        theirs, place = arrival_rank(theirs.take(np.lexsort((turned, theirs.user))), seed)
        for length in BASKETS:
            rows, places = np.unique(theirs.user[place == length - 1]), np.full(len(places), -1)
            places[rows] = np.arange(len(rows)) + sum(map(len, owners))
            first = theirs.take(place < length)
            now = None if train.times is None else np.full(len(first.user), train.times.max())
            order = None if given[0].order is None else np.zeros(len(first.user), np.int32)
            given.append(among(first._replace(time=now, order=order), places))
            wanted.append(among(theirs.take(place >= length), places))
            owners.append(rows)
            baskets.append(np.full(len(rows), length))
    owner, basket, shown, hidden = (
        np.concatenate(owners),
        np.concatenate(baskets),
        Rows.joined(*given),
        Rows.joined(*wanted),
    )
    users = UserBatch(
        np.full(len(owner), "", object),
        np.where(basket, -1, owner),
        merged(shown, len(owner), train.meaning.adds_up),
        in_orders(shown, len(owner)),
    )
    hidden = hidden._replace(time=None).take(hidden.value >= train.meaning.taken_from)
    return Window(train, users, basket, owner, merged(hidden, len(owner), False))
