"""Hiding some feedback: at random, after a date, or whole users."""

from dataclasses import dataclass

import numpy as np

from cfgraph.base.arrays import Indices, stream
from cfgraph.base.errors import CfgraphError
from cfgraph.base.spelling import option
from cfgraph.data.orders import order_numbers
from cfgraph.data.ratings import Ratings
from cfgraph.data.rows import Rows
from cfgraph.data.times import UNDATED, show_moment


@dataclass(frozen=True)
class Split:
    """Both sides share their vocabularies, so an id may have no entry on one of them."""

    train: Ratings
    test: Ratings
    kind: str  # "file", "random", "users", "time" or "last"
    description: str


def given_split(train: Ratings, test: Ratings) -> Split:
    users, old_user, new_user = train.users.union(test.users)
    items, old_item, new_item = train.items.union(test.items)
    return Split(
        train.renumbered(users, old_user, items, old_item),
        test.renumbered(users, new_user, items, new_item),
        "file",
        "a test file",
    )


def random_split(ratings: Ratings, share: float, seed: int) -> Split:
    hidden = stream(seed, "random split").random(len(ratings)) < share
    description = f"{share:.0%} of the pairs hidden at random"
    return Split(ratings.with_pairs(~hidden), ratings.with_pairs(hidden), "random", description)


def user_split(ratings: Ratings, share: float, seed: int) -> Split:
    hidden = stream(seed, "user split").random(len(ratings.users)) < share
    description = f"{share:.0%} of the users hidden whole"
    return Split(
        ratings.without_users(hidden), ratings.without_users(~hidden), "users", description
    )


def time_split(ratings: Ratings, share: float, cutoff: int | None = None) -> Split:
    """One cutoff for everyone. Rows at the cutoff itself are test rows."""
    rows = ratings.rows()
    if rows.time is None:
        raise _without_dates()
    if cutoff is None:
        rank = min(int((1 - share) * len(rows.time)), len(rows.time) - 1)
        cutoff = int(np.partition(rows.time, rank)[rank])
    return period_split(ratings, cutoff, UNDATED)


def period_split(ratings: Ratings, start: int, end: int) -> Split:
    """The rows before `start`, and those from then until before `end`."""
    description = f"everything from {show_moment(start)} on hidden"
    return Split(ratings.before(start), ratings.between(start, end), "time", description)


def last_order_split(ratings: Ratings) -> Split:
    """Each user's last order, if they have several."""
    rows = ratings.rows()
    number = order_numbers(rows)
    last = np.zeros(len(ratings.users))
    np.maximum.at(last, rows.user, number)
    hidden = (number == last[rows.user]) & (number > 0)
    train, test = ratings.with_rows(rows.take(~hidden)), ratings.with_rows(rows.take(hidden))
    return Split(train, test, "last", "each user's last order hidden")


def last_split(ratings: Ratings, count: int, seed: int) -> Split:
    """Each user's latest `count` items, and at most half of them. Ties fall at random."""
    if ratings.times is None:
        raise _without_dates()
    users, indptr = ratings.pairs().user, ratings.matrix.indptr
    order = np.lexsort((stream(seed, "last split").random(len(users)), ratings.times, users))
    hidden = np.empty(len(users), bool)
    from_the_end = indptr[1:][users] - np.arange(len(users))
    hidden[order] = from_the_end <= np.minimum(np.diff(indptr) // 2, count)[users]
    description = f"each user's last {count} items hidden, or half of a shorter history"
    return Split(ratings.with_pairs(~hidden), ratings.with_pairs(hidden), "last", description)


def _without_dates() -> CfgraphError:
    return CfgraphError(
        f"A split by time needs dates. Name their column with {option('time_column')}, "
        f"or use {option('split', 'random')}."
    )


def arrival_rank(rows: Rows, seed: int) -> tuple[Rows, Indices]:
    """Each user's distinct items in the order that they came, and each one's place in it.

    Equal times keep the order of the rows; without dates the order is random.
    """
    when = stream(seed, "arrival").random(len(rows.user)) if rows.time is None else rows.time
    rows = rows.take(np.lexsort((when, rows.user)))
    keys = rows.user.astype(np.int64) * (int(rows.item.max(initial=0)) + 1) + rows.item
    rows = rows.take(np.sort(np.unique(keys, return_index=True)[1]))
    return rows, np.arange(len(rows.user)) - np.searchsorted(rows.user, rows.user)
