"""Hiding some feedback: at random, after a date, or whole users."""

from dataclasses import dataclass

import numpy as np

from cfgraph.base.arrays import Indices, stream
from cfgraph.base.errors import CfgraphError
from cfgraph.base.spelling import option
from cfgraph.data.ids import Vocabulary
from cfgraph.data.orders.numbering import order_numbers
from cfgraph.data.ratings import Ratings
from cfgraph.data.rows import Rows
from cfgraph.data.times import UNDATED, show_moment

_LATEST_USERS = 0.08
_MOST_CUT = 40_000  # histories; cutting more would only thin the graph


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
        raise _without_dates(ratings)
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
    train = ratings.with_rows(rows.take(~hidden))
    test = ratings.with_rows(rows.take(hidden))
    return Split(train, test, "last", "each user's last order hidden")


def last_split(ratings: Ratings, count: int, seed: int) -> Split:
    """Each user's latest `count` items, and at most half of them. Ties fall at random."""
    if ratings.times is None:
        raise _without_dates(ratings)
    users = ratings.pairs().user
    indptr = ratings.matrix.indptr
    order = np.lexsort((stream(seed, "last split").random(len(users)), ratings.times, users))
    hidden = np.empty(len(users), bool)
    from_the_end = indptr[1:][users] - np.arange(len(users))
    hidden[order] = from_the_end <= np.minimum(np.diff(indptr) // 2, count)[users]
    description = f"each user's last {count} items hidden, or half of a shorter history"
    return Split(ratings.with_pairs(~hidden), ratings.with_pairs(hidden), "last", description)


def _without_dates(ratings: Ratings) -> CfgraphError:
    if ratings.is_ordered:
        return CfgraphError(
            f"A split by time does not go with {option('ordered', True)}. Drop one."
        )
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


def latest_period(ratings: Ratings, share: float) -> Split | None:
    """None without dates, or where most rows share the latest one."""
    split = None if ratings.times is None else time_split(ratings, share)
    return split if split and len(split.train) >= len(ratings) / 2 else None


def end_split(ratings: Ratings, seed: int, new_share: float = _LATEST_USERS) -> Split:
    """Of ordered rows: the latest users whole, and the last tenth of the others' histories.

    A log of sessions is asked about new sessions, and a file of users about their next rows.
    """
    rows = ratings.rows()
    users = len(ratings.users)
    lengths = np.bincount(rows.user, minlength=users)
    by_user = np.argsort(rows.user, kind="stable")
    from_end = np.empty(len(by_user), int)
    from_end[by_user] = lengths.cumsum()[rows.user[by_user]] - np.arange(len(by_user))
    first_row = np.full(users, len(by_user))
    np.minimum.at(first_row, rows.user, np.arange(len(by_user)))
    is_new = first_row > np.quantile(first_row[lengths > 0], 1 - new_share)
    is_cut = (lengths > 1) & (stream(seed, "ends").random(users) < _MOST_CUT / users)
    tail = np.where(is_cut, np.maximum(lengths // 10, 1), 0)
    hidden = is_new[rows.user] | (from_end <= tail[rows.user])
    train = ratings.with_rows(rows.take(~hidden))
    return Split(
        train, ratings.with_rows(rows.take(hidden)), "last", "the ends of histories hidden"
    )


def continued(train: Ratings, test: Ratings) -> Split:
    """A model's rows and later ones. Its ids keep their indices, and new ids follow them."""
    users, user = _extended(train.users, test.users)
    items, item = _extended(train.items, test.items)
    train = train.renumbered(users, np.arange(len(train.users)), items, np.arange(len(train.items)))
    test = test.renumbered(users, user, items, item)
    return Split(train, test, "file", "a test file")


def _extended(known: Vocabulary, further: Vocabulary) -> tuple[Vocabulary, Indices]:
    at = known.find(further.texts)
    texts = np.append(known.texts, further.texts[at < 0])
    at[at < 0] = np.arange(len(known), len(texts))
    return Vocabulary(texts), at
