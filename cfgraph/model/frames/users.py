"""Whom a request is about, and what each of them has rated or bought."""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from cfgraph.base.arrays import Array, Flags, Indices, entries_of_rows, pointers, row_of_entries
from cfgraph.base.errors import counted, listed
from cfgraph.base.notices import muted, notice
from cfgraph.data.ids import Vocabulary, id_text
from cfgraph.data.lines import Lines
from cfgraph.data.orders.settling import net_of_returns
from cfgraph.data.reading.feedback import conform
from cfgraph.data.reading.lists import read_events
from cfgraph.data.rows import ID_BITS, STRONGEST, Rows, rising_codes
from cfgraph.data.times import DAY, UNDATED
from cfgraph.data.users import UserBatch
from cfgraph.model.model import Model
from cfgraph.model.recent import Recent

ANONYMOUS = "new"


class Identified(NamedTuple):
    users: UserBatch
    labels: Any  # their ids, as results show them
    logged: Lines | None = None  # what a store adds to their histories


def identify(
    model: Model, recent: Recent, named: list[Any] | None, history: Lines | None
) -> Identified:
    """The named users; else the history's; else everyone.

    A history without a user column is everybody's.
    """
    known = model.users
    if named is None and history is None:
        if not (recent.events or recent.forgotten):
            return Identified(known.batch(), known.ids.labels)
        stay = [user for user in known.ids.texts if user not in recent.forgotten]
        named = [*stay, *recent.events]
    nameless = history is not None and set(history.users.texts) == {""}
    if named is None and history is not None:
        if nameless:
            count = len(history.users.texts)
            new = known.stranger if count == 1 else known.batch(np.full(count, -1))
            labels = np.array([ANONYMOUS] * count, object)
            users = _add_history(model, new._replace(keys=labels), history, np.arange(count))
            return Identified(users, labels)
        named = list(history.users.labels.take(np.unique(history.user)))
    labels, keys, rows = _find(known.ids, named or [])
    if recent.forgotten:
        rows = np.where([key in recent.forgotten for key in keys], -1, rows)
    users = known.batch(rows)._replace(keys=keys)
    strangers = rows < 0
    logged = _read_recent(model, recent, keys)
    if logged is not None:
        places = logged.users.find(keys)
        with muted():  # an item that is new since the last update is no fault of the request
            users = _add_history(model, users, logged, places)
        strangers &= places < 0
    if history is not None:
        places = np.zeros(len(rows), int) if nameless else history.users.find(keys)
        users = _add_history(model, users, history, places)
        strangers &= places < 0
    if strangers.any():
        notice(
            f"{counted(int(strangers.sum()), 'unknown user')} ({listed(keys[strangers], 5)}): "
            "with no history to go on, they get the popular items."
        )
    return Identified(users, labels, logged)


def _read_recent(model: Model, recent: Recent, users: Array) -> Lines | None:
    """These users' events as a history, without those that are no news to the model."""
    events = recent.of_users(users) if recent.events else []
    if not events:
        return None
    with muted():
        lines = conform(read_events(events, model.users.rows), model.feedback)
    lines = net_of_returns(lines, model.feedback)
    return replace(lines.without(_are_held(model, recent, lines), None), guests=None)


def _are_held(model: Model, recent: Recent, lines: Lines) -> Flags:
    """An export may have brought the same purchase, or a later rating, before the log was read."""
    users = lines.users.texts
    is_forgotten = [user in recent.forgotten for user in users]
    held = model.users.histories.take(np.where(is_forgotten, -1, model.users.ids.find(users)))
    if held.times is None or lines.time is None or not len(held.items):
        return np.zeros(len(lines), bool)
    pairs = (row_of_entries(held.indptr).astype(np.int64) << 32) + held.items
    items = model.catalogue.ids.find(lines.items.texts)[lines.item]
    asked = (lines.user.astype(np.int64) << 32) + items
    at = np.minimum(pairs.searchsorted(asked), len(pairs) - 1)
    if model.feedback.is_explicit:
        return (pairs[at] == asked) & (held.times[at] > lines.time)
    weights = held.values[at] if model.feedback.is_graded else 1.0
    is_as_strong = weights >= np.minimum(np.asarray(lines.value), 1)
    return (pairs[at] == asked) & is_as_strong & (held.times[at] // DAY >= lines.time // DAY)


def _find(ids: Vocabulary, users: list[Any]) -> tuple[Any, Array, Indices]:
    given = {id_text(user): user for user in users}
    keys = np.array(list(given), object)
    rows = ids.find(keys)
    if (rows >= 0).all():
        return ids.column(rows), keys, rows
    labels = np.empty(len(rows), object)
    for at, (row, (key, user)) in enumerate(zip(rows, given.items(), strict=True)):
        as_given = key if ids.kind == "text" or isinstance(user, str) else user
        labels[at] = ids.labels[row] if row >= 0 else as_given
    return labels, keys, rows


def _add_history(model: Model, users: UserBatch, history: Lines, places: Indices) -> UserBatch:
    """`places` holds each user's place among the history's users, or -1."""
    rows, is_open = _select_known_rows(model, history)
    if len(history.users.texts) > 1 or places.tolist() != [0]:
        by_user = np.argsort(rows.user, kind="stable")
        indptr = pointers(np.bincount(rows.user, minlength=len(history.users) + 1))
        # A user whom the history lacks gets the empty row at its end.
        own_ptr, at = entries_of_rows(indptr, np.where(places < 0, len(history.users), places))
        rows = rows.take(by_user[at])._replace(user=row_of_entries(own_ptr))
        is_open = is_open[by_user[at]]
    feedback = model.feedback
    if history.is_graded and users.taken_from < 1 and not feedback.is_explicit:
        # So that a view is not taken for a purchase, nor a purchase of half a kilo for a view.
        bought = users.histories._replace(values=np.maximum(users.histories.values, 1))
        users = users._replace(histories=bought, taken_from=1.0)
    add = STRONGEST if users.taken_from == 1 else feedback.adds_up
    kinds = set(is_open.tolist())
    finished = rows if False in kinds else None
    visit = rows._replace(order=None) if True in kinds else None
    if finished is not None and visit is not None:
        finished = finished.take(~is_open)
        visit = visit.take(is_open)
    return users.extended(finished, visit, add, model.graph.now is not None)


def _select_known_rows(model: Model, history: Lines) -> tuple[Rows, Flags]:
    """The history's rows of known items, and which of them are a visit in progress."""
    items = model.catalogue.ids.find(history.items.texts.tolist())[history.item]
    kept = (items >= 0).nonzero()[0]
    if len(kept) < len(items):
        unknown = history.items.texts[np.unique(history.item[items < 0])]
        cold = "" if len(kept) else " None is left, so the popular items are served."
        notice(
            f"Skipped {counted(len(unknown), 'unknown item')} in the history "
            f"({listed(unknown, 5)}).{cold}"
        )
    if history.time is not None:
        kept = kept[np.argsort(history.time[kept], kind="stable")]
    is_explicit = model.feedback.is_explicit
    bare = np.nan if is_explicit else 1.0
    values = np.full(len(kept), bare) if history.value is None else history.value[kept]
    times = np.full(len(kept), UNDATED) if history.time is None else history.time[kept]
    order = None if history.order is None else history.order[kept]
    is_open = (times == UNDATED) & (not is_explicit)
    if order is not None:
        is_numbered = is_open & (order >= 0)
        sequence = order >> ID_BITS
        # They come after all dated rows, in the sequence of their numbers, and before the visit.
        times = np.where(is_numbered, UNDATED - 1 - (sequence.max(initial=0) - sequence), times)
        is_open &= ~is_numbered
    dates = None if model.graph.now is None else times
    if dates is None and history.time is not None:
        order = rising_codes(order)
    return Rows(history.user[kept], items[kept], values, dates, order), is_open
