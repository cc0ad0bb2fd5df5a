"""Taking users or items out of the rows that a model holds."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from cfgraph.base.arrays import Flags
from cfgraph.base.errors import CfgraphError, listed
from cfgraph.base.notices import muted
from cfgraph.data.assembly import assemble
from cfgraph.data.forgotten import Forgotten
from cfgraph.data.ids import id_text
from cfgraph.data.ignored import without_items, without_lost_titles
from cfgraph.data.in_memory import lines_in_memory
from cfgraph.data.lines import Lines
from cfgraph.data.ratings import Ratings
from cfgraph.data.settling import unsettled
from cfgraph.data.times import DAY, UNDATED
from cfgraph.io.options import ReadOptions
from cfgraph.io.read import remembering


def held_lines(ratings: Ratings) -> Lines:
    return replace(lines_in_memory(ratings), skipped=Counter(ratings.reading.get("skipped", {})))


def reassembled(lines: Lines, like: Ratings) -> Ratings:
    """Without the ids that have lost their rows. The empty rows and columns of a matrix stay.

    The catalogue's unsold items go too. Fitting adds those of the catalogue that then applies.
    """
    if not len(lines):
        raise CfgraphError("That would leave no ratings. Delete the model instead.")
    used = lines.trimmed()
    if like.reading.get("read_as", {}).get("format") == "matrix":
        users, user, _ = used.users.union(like.users.take(~like.has_entries))
        used = replace(used, users=users, user=user[used.user])
        if like.table is None:
            is_empty = np.bincount(like.matrix.indices, minlength=len(like.items)) == 0
            items, item, _ = used.items.union(like.items.take(is_empty))
            used = replace(used, items=items, item=item[used.item])
    with muted():  # a rating that replaces an older one is what an update is for
        ratings = assemble(used, like.meaning, like.is_ordered)
    reading = like.reading | ratings.reading
    return replace(ratings, table=like.table, forgotten=like.forgotten, reading=reading)


def without(ratings: Ratings, forget: Sequence[Any], reading: ReadOptions) -> Ratings:
    """Without the forgotten users and the ignored items, and the ids that only they brought."""
    ignored = reading.ignore_items or ()
    whole = held_lines(ratings)
    _require_known(whole, forget, ratings.forgotten)

    def is_theirs(lines: Lines) -> Flags:
        return np.isin(lines.user, lines.users.find(forget))

    lines = without_items(whole, ignored)
    lines = lines.without(is_theirs(lines), None)
    lines = lines.with_sides(lambda side: side.only(~is_theirs(side)))
    listed_items = set(ratings.table.items.texts if ratings.table else ())
    titles = {item: title for item, title in lines.titles.items() if item in listed_items}
    lines = replace(lines, titles=without_lost_titles(lines, whole).titles | titles)
    kept = reassembled(lines, ratings)
    if (kept.users.find(forget) >= 0).any():
        kept = _without_ids(kept, forget)
    if forget:
        kept = replace(kept, forgotten=_with_record_of(forget, whole, kept))
    table = ratings.table and ratings.table.without(ignored)
    return remembering(replace(kept, table=table), reading)


def without_traces(lines: Lines, forgotten: Forgotten | None) -> Lines:
    """A late return or a misdated row does not bring a forgotten user back. A new purchase does."""
    if forgotten is None:
        return lines
    present = lines.trimmed().users

    def of_the_others(side: Lines) -> Lines:
        is_gone = (forgotten.find(side.users.texts) >= 0) & (present.find(side.users.texts) < 0)
        return side.only(~is_gone[side.user])

    return without_lost_titles(lines.with_sides(of_the_others), lines)


def _require_known(held: Lines, users: Sequence[Any], forgotten: Forgotten | None) -> None:
    texts = list(map(id_text, users))
    is_known = np.zeros(len(users), bool) if forgotten is None else forgotten.find(texts) >= 0
    for lines in (held, *held.sides().values()):
        is_known |= lines.users.find(users) >= 0
    is_known &= np.array(texts, object) != ""  # that stands for all guests
    if not is_known.all():
        unknown = [user for user, flag in zip(users, is_known, strict=True) if not flag]
        raise CfgraphError(f"The model has no user {listed(unknown)}. Nothing was changed.")


def _without_ids(ratings: Ratings, users: Sequence[Any]) -> Ratings:
    """For the empty rows of a matrix."""
    stays = ~np.isin(np.arange(len(ratings.users)), ratings.users.find(users))
    same_items = np.arange(len(ratings.items))
    return ratings.renumbered(
        ratings.users.take(stays), np.cumsum(stays) - 1, ratings.items, same_items
    )


def _with_record_of(users: Sequence[Any], held: Lines, kept: Ratings) -> Forgotten:
    """Rows are old up to the model's present, and a day past the user's last one.

    Another export may give the same row in another time zone.
    """
    texts = list(map(id_text, users))
    until = np.full(len(users), UNDATED)
    if kept.times is not None:
        bought = unsettled(replace(held, misdated=None))
        last = np.full(len(bought.users) + 1, np.iinfo(np.int64).min)  # -1 is a user without rows
        np.maximum.at(last, bought.user, np.asarray(bought.time))
        until = np.maximum(last[bought.users.find(users)] + DAY, kept.times.max())
    record = kept.forgotten or Forgotten.nobody(kept.items)
    # A list of users to forget may be sent every night.
    is_due = (record.find(texts) < 0) | (held.users.find(users) >= 0)
    return record.with_users(np.array(texts, object)[is_due], until[is_due])
