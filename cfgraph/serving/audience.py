"""Whom to serve, and what is known about each of them."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from cfgraph.base.arrays import Array, Floats, Indices, entries_of_rows, pointers, row_of_entries
from cfgraph.base.columns import repeated_text
from cfgraph.base.errors import counted, listed
from cfgraph.base.notices import notice
from cfgraph.ratings.data import Ratings
from cfgraph.ratings.ids import id_text
from cfgraph.ratings.lines import Lines

ANONYMOUS = "new"
_NOW = 2**63 - 1  # the time of an entry without a date


class Histories(NamedTuple):
    """Several users' entries, each user's sorted by item. A bare item's rating is NaN."""

    indptr: Indices
    items: Indices
    values: Floats
    times: Indices | None

    @classmethod
    def of(cls, ratings: Ratings) -> "Histories":
        matrix = ratings.matrix
        return cls(matrix.indptr, matrix.indices, matrix.data, ratings.times)

    @property
    def size(self) -> int:
        return len(self.indptr) - 1

    def take(self, rows: Indices) -> "Histories":
        """The chosen users; -1 stands for one without entries."""
        if len(rows) == 1 and rows[0] >= 0:
            return self.part(slice(rows[0], rows[0] + 1))
        indptr, at = entries_of_rows(self.indptr, rows[rows >= 0])
        indptr = indptr[pointers(rows >= 0)]
        times = None if self.times is None else self.times[at]
        return Histories(indptr, self.items[at], self.values[at], times)

    def part(self, users: slice) -> "Histories":
        indptr = self.indptr[users.start : users.stop + 1]
        at = slice(indptr[0], indptr[-1])
        times = None if self.times is None else self.times[at]
        return Histories(indptr - indptr[0], self.items[at], self.values[at], times)

    def span(self, user: int) -> slice:
        return slice(self.indptr[user], self.indptr[user + 1])

    def rated(self, user: int) -> tuple[Indices, Floats]:
        items, values = self.items[self.span(user)], self.values[self.span(user)]
        rated = ~np.isnan(values)
        return items[rated], values[rated]


def merged(
    size: int, user: Indices, items: Indices, values: Floats, times: Indices | None, add: bool
) -> Histories:
    """Entries as histories. Repeats add up, or else the last one that has a rating wins."""
    order = np.lexsort((~np.isnan(values), items, user))
    user, items, values = user[order], items[order], values[order]
    times = None if times is None else times[order]
    last = np.ones(len(user), bool)
    last[:-1] = (user[1:] != user[:-1]) | (items[1:] != items[:-1])
    if not last.all():
        starts = np.flatnonzero(np.append(True, last[:-1]))
        times = None if times is None else np.maximum.reduceat(times, starts)
        values = np.add.reduceat(values, starts) if add else values[last]
    indptr = user[last].searchsorted(np.arange(size + 1)).astype(np.int32)
    return Histories(indptr, items[last].astype(np.int32), values, times)


@dataclass(frozen=True, eq=False)
class Audience:
    """Users in the order that they are served."""

    labels: Any  # as results show them
    keys: Array  # the text of each id
    rows: Indices  # in the model's ratings, or -1
    known: Histories
    adds_up: bool
    extra: Histories | None = None  # from a history that the model has not seen
    extra_rows: Indices | None = None

    def __len__(self) -> int:
        return len(self.rows)

    @classmethod
    def of(cls, ratings: Ratings, rows: Indices) -> "Audience":
        users = ratings.users
        known = Histories.of(ratings)
        return cls(users.column(rows), users.texts[rows], rows, known, not ratings.is_rated)

    @classmethod
    def of_strangers(cls, ratings: Ratings, histories: Histories) -> "Audience":
        places, nobody = np.arange(histories.size), np.full(histories.size, -1)
        known = Histories.of(ratings)
        return cls(
            places, places.astype(str), nobody, known, not ratings.is_rated, histories, places
        )

    def column(self, places: Indices) -> Any:
        """These users as a column of results."""
        if len(self) == 1 and isinstance(only := self.labels[0], str):
            return repeated_text(only, len(places))
        return self.labels.take(places)

    @property
    def lengths(self) -> Indices:
        """About how many entries each user has."""
        lengths = np.append(np.diff(self.known.indptr), 0)[self.rows]
        if self.extra is None or self.extra_rows is None:
            return lengths
        return lengths + np.append(np.diff(self.extra.indptr), 0)[self.extra_rows]

    def histories(self, span: slice) -> Histories:
        rows = self.rows[span]
        if self.extra is None or self.extra_rows is None:
            return self.known.take(rows)
        new = self.extra.take(self.extra_rows[span])
        if (rows < 0).all():
            return new
        old = self.known.take(rows)
        user = np.append(row_of_entries(old.indptr), row_of_entries(new.indptr))
        times = None if old.times is None or new.times is None else np.append(old.times, new.times)
        items, values = np.append(old.items, new.items), np.append(old.values, new.values)
        return merged(len(rows), user, items, values, times, self.adds_up)


def audience_for(ratings: Ratings, users: list[Any] | None, history: Lines | None) -> Audience:
    """The named users; else the history's; else everyone. A nameless history is everybody's."""
    nameless = history is not None and history.users.texts.tolist() == [""]
    if users is None and history is None:
        return Audience.of(ratings, np.arange(len(ratings.users)))
    if users is None and nameless:
        labels: Any = np.array([ANONYMOUS], object)
        keys, rows = labels, np.array([-1])
    else:
        if users is None and history is not None:
            users = list(history.users.labels.take(np.unique(history.user)))
        labels, keys, rows = _identify(ratings, users or [])
    extra = extra_rows = None
    if history is not None:
        extra = _known_entries(ratings, history)
        extra_rows = np.zeros(len(rows), int) if nameless else history.users.find(keys)
    strangers = (rows < 0) & (True if extra_rows is None else extra_rows < 0)
    if strangers.any():
        notice(
            f"{counted(int(strangers.sum()), 'unknown user')} ({listed(keys[strangers], 5)}): "
            "with no history to go on, they get the popular items and the items' own means."
        )
    known = Histories.of(ratings)
    return Audience(labels, keys, rows, known, not ratings.is_rated, extra, extra_rows)


def _identify(ratings: Ratings, users: list[Any]) -> tuple[Any, Array, Indices]:
    given = {id_text(user): user for user in users}
    keys = np.array(list(given), object)
    rows = ratings.users.find(keys)
    if (rows >= 0).all():
        return ratings.users.column(rows), keys, rows
    labels = np.empty(len(rows), object)
    for at, (row, (key, user)) in enumerate(zip(rows, given.items(), strict=True)):
        as_given = key if ratings.users.kind == "text" else user
        labels[at] = ratings.users.labels[row] if row >= 0 else as_given
    return labels, keys, rows


def _known_entries(ratings: Ratings, history: Lines) -> Histories:
    items = ratings.items.find(history.items.texts.tolist())[history.item]
    keep = (items >= 0).nonzero()[0]
    if len(keep) < len(items):
        unknown = history.items.texts[np.unique(history.item[items < 0])]
        cold = "" if len(keep) else " None is left, so the popular items are served."
        notice(
            f"Skipped {counted(len(unknown), 'unknown item')} in the history "
            f"({listed(unknown, 5)}).{cold}"
        )
    if history.time is not None:
        keep = keep[np.argsort(history.time[keep], kind="stable")]
    bare = np.nan if ratings.is_rated else 1.0
    values = np.full(len(keep), bare) if history.value is None else history.value[keep]
    times = None
    if ratings.times is not None:
        times = np.full(len(keep), _NOW) if history.time is None else history.time[keep]
    size = len(history.users)
    return merged(size, history.user[keep], items[keep], values, times, not ratings.is_rated)
