"""Ranking cases from a split: histories to serve, and the items that their lists should hold."""

from typing import NamedTuple

import numpy as np

from cfgraph.base.arrays import Flags, Indices, row_of_entries
from cfgraph.data.histories import Histories, merged
from cfgraph.data.ids import Vocabulary
from cfgraph.data.orders import order_numbers
from cfgraph.data.ratings import Ratings
from cfgraph.data.rows import Rows
from cfgraph.data.splits import Split, arrival_rank


class Cases(NamedTuple):
    users: Indices
    given: Histories
    wanted: Histories

    @property
    def relevant(self) -> Indices:
        return np.diff(self.wanted.indptr)

    def take(self, which: Indices) -> "Cases":
        return Cases(self.users[which], self.given.take(which), self.wanted.take(which))

    def hits(self, lists: Indices) -> Flags:
        """Which places of each list hold a wanted item. An empty place, -1, is a miss."""
        return holds(self.wanted, np.arange(len(lists))[:, None], lists) & (lists >= 0)


def holds(histories: Histories, users: Indices, items: Indices) -> Flags:
    """Whether each user's history has each item."""
    known = (row_of_entries(histories.indptr).astype(np.int64) << 32) + histories.items
    asked = (users.astype(np.int64) << 32) + items
    return np.append(known, -1)[np.searchsorted(known, asked)] == asked


def _histories(rows: Rows, size: int) -> Histories:
    return merged(rows._replace(time=None), size, add=False)


def _with_something_wanted(given: Histories, wanted: Rows, among: Flags) -> Cases:
    histories = _histories(wanted, given.size)
    users = np.flatnonzero(among & (np.diff(histories.indptr) > 0))
    return Cases(users, given.take(users), histories.take(users))


def unseen_pairs(train: Ratings, test: Ratings) -> Flags:
    """Which entries of the test matrix the training one lacks."""
    asked = test.pairs()
    return ~holds(Histories.of(train).at_least(train.meaning.taken_from), asked.user, asked.item)


def extended_items(known: Vocabulary, further: Vocabulary) -> tuple[Vocabulary, Indices]:
    """Room for both, and each further item's index in it. Unknown items follow the known ones."""
    items = known.find(further.texts)
    items[items < 0] = len(known) + np.arange((items < 0).sum())
    return Vocabulary.counting(len(known) + len(items)), items


def returning_cases(split: Split, relevant_from: float) -> Cases:
    """Users on both sides, who should get the items that they meet for the first time."""
    return _new_to_them(split, relevant_from, split.train.has_entries)


def all_cases(split: Split, relevant_from: float) -> Cases:
    """`returning_cases`, and the users whom the training rows lack."""
    return _new_to_them(split, relevant_from, split.test.has_entries)


def next_order_cases(split: Split) -> Cases:
    """Users on both sides, who should get their first order of the test rows, repeats included."""
    rows = split.test.rows()
    rows = rows.take(rows.value >= split.test.meaning.taken_from)
    wanted = rows.take(order_numbers(rows) == 0)
    return _with_something_wanted(Histories.of(split.train), wanted, split.train.has_entries)


def _new_to_them(split: Split, relevant_from: float, among: Flags) -> Cases:
    test = split.test.pairs()
    wanted = test.take(unseen_pairs(split.train, split.test) & (test.value >= relevant_from))
    return _with_something_wanted(Histories.of(split.train), wanted, among)


def basket_cases(
    split: Split, lengths: tuple[int, ...], relevant_from: float, least: int, seed: int
) -> dict[int, Cases]:
    """New users with at least `least` items: their first few are the basket, the rest wanted."""
    new = ~split.train.has_entries & (np.diff(split.test.matrix.indptr) >= least)
    rows = split.test.rows()
    rows, place = arrival_rank(rows.take(new[rows.user]), seed)
    return {
        length: _with_something_wanted(
            _histories(rows.take(place < length), len(new)),
            rows.take((place >= length) & (rows.value >= relevant_from)),
            new,
        )
        for length in lengths
    }
