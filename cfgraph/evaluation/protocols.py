"""How each kind of feedback is evaluated. An experiment chooses its protocol once."""

from abc import ABC, abstractmethod
from dataclasses import replace

import numpy as np

from cfgraph.base.arrays import Indices, stream
from cfgraph.data.histories import unseen_pairs
from cfgraph.data.orders.fees import fees_among
from cfgraph.data.ratings import Ratings
from cfgraph.data.times import DAY
from cfgraph.evaluation.splits import TEST_SHARE, Hiding, choose_kind, make_split
from cfgraph.ranking.backtest.splits import Split, time_split
from cfgraph.ranking.backtest.splitter import choose_splitter

_NEW_USERS = 0.2  # of all: enough to check short histories, and the graph is still nearly whole
_HORIZONS_HIDDEN = 1.3  # so that some first orders have a whole horizon after them


class Protocol(ABC):
    predicts_ratings: bool

    @abstractmethod
    def choose_audits(self, ratings: Ratings) -> list[str]:
        """The kinds of split that the promises are about. The main one comes last."""

    @abstractmethod
    def split_for_audit(
        self, ratings: Ratings, hiding: Hiding, seed: int, horizon: int | None
    ) -> Split:
        """With all the cases that some promise is about."""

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

    def choose_audits(self, ratings: Ratings) -> list[str]:
        if ratings.times is None:
            return ["random"]
        period = time_split(ratings, TEST_SHARE)
        if len(period.train) and len(period.test):
            return ["time", "last"]
        return ["last"]

    def split_for_audit(
        self, ratings: Ratings, hiding: Hiding, seed: int, horizon: int | None
    ) -> Split:
        """Some users are hidden whole as well, so that short histories can be checked."""
        split = make_split(ratings, hiding, seed)
        is_new = stream(seed, "audit").random(len(ratings.users)) < _NEW_USERS
        if split.kind not in ("random", "last") or not (split.train.has_entries & ~is_new).any():
            return split
        is_hidden = np.repeat(is_new, np.diff(ratings.matrix.indptr))
        is_hidden |= unseen_pairs(split.train, ratings)
        return replace(
            split,
            train=ratings.with_pairs(~is_hidden),
            test=ratings.with_pairs(is_hidden),
            description=f"{split.description}, and {_NEW_USERS:.0%} of the users hidden whole",
        )

    def restrict_for_accuracy(self, split: Split) -> Split:
        if split.kind not in ("random", "last"):
            return split
        return replace(split, test=split.test.without_users(~split.train.has_entries))

    def relevant_from(self, train: Ratings) -> float:
        return train.scale.like_threshold


class _OfInteractions(Protocol):
    predicts_ratings = False

    def choose_audits(self, ratings: Ratings) -> list[str]:
        if ratings.times is not None:
            return [choose_kind(ratings, TEST_SHARE)]
        if choose_splitter(ratings, None).hides_later_rows:
            return ["last"]
        return ["random"]

    def split_for_audit(
        self, ratings: Ratings, hiding: Hiding, seed: int, horizon: int | None
    ) -> Split:
        """A split by time hides the days that the promises are about, and no share of the rows."""
        if hiding.kind == "time" and hiding.cutoff is None and ratings.times is not None:
            days = choose_splitter(ratings, horizon).days
            if not np.isnan(days):
                hidden = round(_HORIZONS_HIDDEN * days) * DAY
                hiding = hiding._replace(cutoff=int(ratings.times.max()) + 1 - hidden)
        return make_split(ratings, hiding, seed)

    def relevant_from(self, train: Ratings) -> float:
        return train.meaning.taken_from

    def find_fees(self, train: Ratings) -> Indices:
        return np.flatnonzero(fees_among(train.items, train.titles, train.matrix))


def choose_protocol(ratings: Ratings) -> Protocol:
    return _OfRatings() if ratings.is_explicit else _OfInteractions()
