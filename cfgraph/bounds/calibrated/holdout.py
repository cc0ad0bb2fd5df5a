"""Hiding some of one user's ratings: the latest where there are dates, else random ones."""

from typing import NamedTuple

import numpy as np

from cfgraph.base.arrays import stream
from cfgraph.bounds.calibrated.rules import OWN, Rules
from cfgraph.data.histories import Histories, History
from cfgraph.data.ratings import Ratings

MOST_USERS = 2000


class HoldoutUser(NamedTuple):
    row: int  # in the training rows; below 0 for anyone else
    history: History
    hidden: History  # in the order of `in_order`
    kind: int = OWN
    is_whole: bool = False  # the history is all that the user had: nothing of it was hidden

    @property
    def length(self) -> int:
        """Of the histories that this one speaks for."""
        return len(self.history.items) + (0 if self.is_whole else len(self.hidden.items))

    @property
    def ratings(self) -> History:
        return self.history.followed_by(self.hidden)


def shuffled(ratings: Ratings, row: int, seed: int) -> History:
    history = Histories.of(ratings).history(row)
    order = stream(seed, "hide", ratings.users.texts[row]).permutation(len(history.items))
    return history.take(order)


def in_order(ratings: Ratings, row: int, seed: int) -> History:
    """Oldest first. Ratings without dates, or of the same moment, are in a random order."""
    history = shuffled(ratings, row, seed)
    if history.times is None:
        return history.take(slice(None, None, -1))
    return history.take(np.argsort(history.times, kind="stable"))


def with_last_hidden(row: int, ratings: History, count: int) -> HoldoutUser:
    shown = len(ratings.items) - count
    return HoldoutUser(row, ratings.take(slice(shown)), ratings.take(slice(shown, None)))


def holdout(ratings: Ratings, row: int, seed: int) -> HoldoutUser:
    """As many as the user's horizon; without dates, up to a fifth of a long history."""
    every, rules = in_order(ratings, row, seed), Rules.of(ratings.times is not None)
    size = len(every.items)
    count = rules.horizons[rules.band_of(size)]
    if not rules.is_dated and size >= rules.long:
        count = max(count, min(-(-size // 5), 50))
    return with_last_hidden(row, every, count)
