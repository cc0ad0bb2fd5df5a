"""Which rows are hidden: by the options `test`, `split` and `split_at`, and by the feedback."""

from abc import ABC, abstractmethod
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd

from cfgraph.base.arrays import Flags, Indices, stream
from cfgraph.base.errors import CfgraphError, counted, require_choice, require_share
from cfgraph.base.notices import notice
from cfgraph.base.spelling import option
from cfgraph.data.histories import unseen_pairs
from cfgraph.data.orders.fees import fees_among
from cfgraph.data.ratings import Ratings
from cfgraph.data.rows import ID_BITS
from cfgraph.data.times import DAY
from cfgraph.ranking.backtest.splits import (
    Split,
    end_split,
    given_split,
    last_order_split,
    last_split,
    latest_period,
    random_split,
    time_split,
    user_split,
)
from cfgraph.ranking.backtest.splitter import choose_splitter

SPLITS = ("random", "time", "users", "last")
TEST_SHARE = 0.2  # the usual share of published evaluations
_LAST_RATINGS = 10  # of each user, which is as far ahead as a calibrated bound looks
# A few rows are on both sides wherever users rate an item twice. More is a mistake in the files.
_TOLERATED = 0.1
_BARE_TOLERATED = 0.9  # without a date or an order, a repeat may well be a new purchase
_NEW_USERS = 0.2  # of all: enough to check short histories, and the graph is still nearly whole
_HORIZONS_HIDDEN = 1.3  # so that some first orders have a whole horizon after them


class Hiding(NamedTuple):
    """Which rows to test on. With none of the first three, the caller's default."""

    kind: str | None = None
    test: Ratings | None = None
    cutoff: int | None = None
    share: float = TEST_SHARE

    @property
    def is_given(self) -> bool:
        """Whether the caller said which very rows are hidden."""
        return self.test is not None or self.cutoff is not None


def choose_kind(ratings: Ratings, share: float) -> str:
    """Forward in time wherever the rows allow it, since that is how a model is used."""
    if ratings.is_ordered:
        return "last"
    latest = latest_period(ratings, share)
    if latest is not None and len(latest.test):
        return "time"
    return "random"


def make_split(ratings: Ratings, hiding: Hiding, seed: int) -> Split:
    require_share("test_share", hiding.share)
    is_by_date = hiding.cutoff is not None
    if (hiding.test is not None and (hiding.kind or is_by_date)) or (
        is_by_date and hiding.kind not in (None, "time")
    ):
        raise CfgraphError(
            f"Give only one of {option('test')}, {option('split')} and {option('split_at')}."
        )
    split = _hide(ratings, hiding, seed)
    if len(split.train) and len(split.test):
        return split
    remedy = "It needs more rows."
    period = ratings.summary().get("period")
    if split.kind == "time" and period:
        remedy = f"The data runs from {period[0]} to {period[1]}."
    side = "test" if len(split.train) else "training"
    raise CfgraphError(f"With {split.description}, no {side} rows are left. {remedy}")


def _hide(ratings: Ratings, hiding: Hiding, seed: int) -> Split:
    if hiding.test is not None:
        return _drop_leaks(given_split(ratings, hiding.test))
    kind = "time"
    if hiding.cutoff is None:
        kind = hiding.kind or choose_kind(ratings, hiding.share)
    require_choice("split", kind, SPLITS)
    if kind == "time":
        return time_split(ratings.with_returned(), hiding.share, hiding.cutoff)
    if kind == "random":
        return random_split(ratings, hiding.share, seed)
    if kind == "users":
        return user_split(ratings, hiding.share, seed)
    if ratings.is_ordered:
        return end_split(ratings, seed)
    if ratings.events is None:
        return last_split(ratings, _LAST_RATINGS, seed)
    return last_order_split(ratings)


def _drop_leaks(split: Split) -> Split:
    """Test rows that are also training rows would flatter any model."""
    train, test = _identify_rows(split.train, split.test)
    is_leaked = np.asarray(pd.MultiIndex.from_frame(test).isin(pd.MultiIndex.from_frame(train)))
    is_bare = len(test.columns) == 2 and not split.train.is_explicit
    if is_leaked.mean() > (_BARE_TOLERATED if is_bare else _TOLERATED):
        raise CfgraphError(
            f"{is_leaked.sum():,} of the {counted(len(test), 'row')} of {option('test')} are "
            "already among the training rows, so the figures would be far too good. Take them "
            f"out of the training rows, or drop {option('test')} to have rows hidden for you."
        )
    if is_bare or not is_leaked.any():
        return split
    notice(f"Left out {counted(int(is_leaked.sum()), 'test row')} that the training rows hold too.")
    return replace(split, test=split.test.with_rows(split.test.rows().take(~is_leaked)))


def _identify_rows(train: Ratings, test: Ratings) -> list[pd.DataFrame]:
    """What makes two rows the same one. A rating that the model has seen is no test of it."""
    sides = train.rows(), test.rows()
    frames = [pd.DataFrame({"user": rows.user, "item": rows.item}) for rows in sides]
    if train.is_explicit:
        return frames
    orders = [None if rows.order is None else rows.order % 2**ID_BITS for rows in sides]
    if all(codes is not None and codes.all() for codes in orders):
        return [frame.assign(order=codes) for frame, codes in zip(frames, orders, strict=True)]
    if all(rows.time is not None for rows in sides):
        return [frame.assign(time=rows.time) for frame, rows in zip(frames, sides, strict=True)]
    return frames


class Protocol(ABC):
    """How a kind of feedback is evaluated."""

    predicts_ratings: bool

    @abstractmethod
    def split_for_audit(
        self, ratings: Ratings, hiding: Hiding, seed: int, horizon: int | None
    ) -> list[Split]:
        """With all the cases that some promise is about.

        The first one's training rows hold no test row of any, so that one fit serves them all.
        """

    def restrict_for_accuracy(self, split: Split) -> Split:
        """An audit's split, without the test rows that only the audit needs."""
        return split

    @abstractmethod
    def relevant_from(self, train: Ratings) -> float:
        """The least value of a test row that a list should have held."""

    def find_fees(self, train: Ratings) -> Indices:
        """They count for nobody: neither as hits, nor on a baseline's list."""
        return np.zeros(0, np.int32)


class _OfRatings(Protocol):
    predicts_ratings = True

    def split_for_audit(
        self, ratings: Ratings, hiding: Hiding, seed: int, horizon: int | None
    ) -> list[Split]:
        """Some users are hidden whole as well, so that short histories can be checked.

        By default, dated ratings are tested on each user's last ones and on the latest period.
        """
        latest = None
        if hiding.kind is None and not hiding.is_given:
            hiding = Hiding("random" if ratings.times is None else "last")
            latest = latest_period(ratings, TEST_SHARE)
        split = make_split(ratings, hiding, seed)
        if split.kind not in ("random", "last"):
            return [split]

        def hide_too(split: Split, is_hidden: Flags, what: str) -> Split:
            is_hidden = is_hidden | unseen_pairs(split.train, ratings)
            if is_hidden.all():
                return split
            sides = ratings.with_pairs(~is_hidden), ratings.with_pairs(is_hidden)
            return Split(*sides, split.kind, f"{split.description}, and {what}")

        further = []
        if latest is not None:
            without = hide_too(split, unseen_pairs(latest.train, ratings), latest.description)
            further = [] if without is split else [latest]
            split = without
        is_new = stream(seed, "audit").random(len(ratings.users)) < _NEW_USERS
        is_hidden = np.repeat(is_new, np.diff(ratings.matrix.indptr))
        return [hide_too(split, is_hidden, f"{_NEW_USERS:.0%} of the users hidden whole"), *further]

    def restrict_for_accuracy(self, split: Split) -> Split:
        if split.kind not in ("random", "last"):
            return split
        return replace(split, test=split.test.without_users(~split.train.has_entries))

    def relevant_from(self, train: Ratings) -> float:
        return train.scale.like_threshold


class _OfInteractions(Protocol):
    predicts_ratings = False

    def split_for_audit(
        self, ratings: Ratings, hiding: Hiding, seed: int, horizon: int | None
    ) -> list[Split]:
        """A split by time hides the days that the promises are about, and no share of the rows."""
        if hiding.kind is None and not hiding.is_given:
            hiding = Hiding(choose_kind(ratings, TEST_SHARE))
            if ratings.times is None:
                is_in_order = choose_splitter(ratings, None).hides_later_rows
                hiding = Hiding("last" if is_in_order else "random")
        if hiding.kind == "time" and hiding.cutoff is None and ratings.times is not None:
            days = choose_splitter(ratings, horizon).days
            if not np.isnan(days):
                hidden = round(_HORIZONS_HIDDEN * days) * DAY
                hiding = hiding._replace(cutoff=int(ratings.times.max()) + 1 - hidden)
        return [make_split(ratings, hiding, seed)]

    def relevant_from(self, train: Ratings) -> float:
        return train.meaning.taken_from

    def find_fees(self, train: Ratings) -> Indices:
        return np.flatnonzero(fees_among(train.items, train.titles, train.matrix))


def choose_protocol(ratings: Ratings) -> Protocol:
    return _OfRatings() if ratings.is_explicit else _OfInteractions()
