"""Taking users out of the rows that a model holds, and keeping them out."""

import time
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from cfgraph.base.errors import CfgraphError, listed
from cfgraph.data.ids import id_text
from cfgraph.data.lines import Lines
from cfgraph.data.orders.forgotten import Forgotten
from cfgraph.data.ratings import Ratings
from cfgraph.data.times import UNDATED
from cfgraph.model.update.held import held_lines, reassemble


def without(ratings: Ratings, forget: Sequence[Any]) -> Ratings:
    """Without these users, and the items, titles and prices that only they brought."""
    if not forget:
        return ratings
    users = list(map(id_text, forget))
    _require_known(held_lines(ratings), ratings, users)
    return forget_since(ratings, dict.fromkeys(users, time.time_ns()))


def forget_since(ratings: Ratings, moments: Mapping[str, int]) -> Ratings:
    """All that is held of each user goes, and their rows stay out up to their moment."""
    if not moments:
        return ratings
    whole = held_lines(ratings)
    if whole.logins:  # what they did before they logged in is theirs too
        logins = whole.logins.only(whole.logins.is_of(moments))
        pairs = zip(logins.items.texts[logins.item], logins.users.texts[logins.user], strict=True)
        moments = {device: moments[account] for device, account in pairs} | dict(moments)
    users = list(moments)
    lines = whole.without(whole.is_of(users), None)
    lines = lines.with_sides(lambda side: side.only(~side.is_of(users)))
    kept = reassemble(lines, ratings)
    if (kept.users.find(users) >= 0).any():
        kept = _without_ids(kept, users)
    return replace(kept, forgotten=_with_record_of(moments, whole, kept))


def without_traces(lines: Lines, forgotten: Forgotten | None) -> Lines:
    """A late return does not bring a forgotten user back. A new purchase does."""
    if forgotten is None:
        return lines
    present = lines.trimmed().users

    def of_the_others(side: Lines) -> Lines:
        is_gone = forgotten.has(side.users.texts) & (present.find(side.users.texts) < 0)
        return side.only(~is_gone[side.user])

    return lines.with_sides(of_the_others)


def _require_known(held: Lines, ratings: Ratings, users: list[str]) -> None:
    is_known = _is_among(held, users) | (ratings.users.find(users) >= 0)
    if ratings.forgotten is not None:
        is_known |= ratings.forgotten.has(users)
    is_known &= np.array(users, object) != ""  # that stands for all guests
    if not is_known.all():
        unknown = [user for user, flag in zip(users, is_known, strict=True) if not flag]
        raise CfgraphError(f"The model has no user {listed(unknown)}. Nothing was changed.")


def _is_among(held: Lines, users: list[str]) -> np.ndarray:
    return np.any([own.users.find(users) >= 0 for own in (held, *held.sides().values())], axis=0)


def _without_ids(ratings: Ratings, users: Sequence[Any]) -> Ratings:
    """For the empty rows of a matrix."""
    stays = ~np.isin(np.arange(len(ratings.users)), ratings.users.find(users))
    same_items = np.arange(len(ratings.items))
    return ratings.renumbered(
        ratings.users.take(stays), np.cumsum(stays) - 1, ratings.items, same_items
    )


def _with_record_of(moments: Mapping[str, int], held: Lines, kept: Ratings) -> Forgotten:
    users = list(moments)
    record = kept.forgotten or Forgotten.nobody(kept.items)
    # A list of users to forget may be sent every night.
    is_due = ~record.has(users) | _is_among(held, users)
    due = np.array(users, object)[is_due].tolist()
    until = [UNDATED if held.time is None else moments[user] for user in due]
    withdrawn = held.withdrawn and held.withdrawn.only(held.withdrawn.is_of(due))
    return record.with_users(due, until, replace(held.only(held.is_of(due)), withdrawn=withdrawn))
