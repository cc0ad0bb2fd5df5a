"""Whom a request is about, and what each of them has rated or bought."""

from typing import Any

import numpy as np

from cfgraph.base.arrays import Array, Indices
from cfgraph.base.errors import counted, listed
from cfgraph.base.notices import notice
from cfgraph.data.histories import Histories, merged
from cfgraph.data.ids import Vocabulary, id_text
from cfgraph.data.orders import followed_by, in_orders
from cfgraph.data.rows import ID_BITS, Rows
from cfgraph.data.times import UNDATED
from cfgraph.data.users import UserBatch
from cfgraph.io.lines import Lines
from cfgraph.model import Model

ANONYMOUS = "new"


def identify(model: Model, named: list[Any] | None, history: Lines | None) -> tuple[UserBatch, Any]:
    """The named users; else the history's; else everyone. Also their ids as results show them.

    A history without a user column is everybody's.
    """
    known = model.users
    if named is None and history is None:
        return known.batch(), known.ids.labels
    nameless = history is not None and set(history.users.texts) == {""}
    if named is None and history is not None:
        if nameless:
            labels = np.array([ANONYMOUS] * len(history.users), object)
            return UserBatch(labels, np.full(len(labels), -1), *_entries(model, history)), labels
        named = list(history.users.labels.take(np.unique(history.user)))
    labels, keys, rows = _find(known.ids, named or [])
    users, strangers = known.batch(rows)._replace(keys=keys), rows < 0
    if history is not None:
        places = np.zeros(len(rows), int) if nameless else history.users.find(keys)
        more, orders = (each and each.take(places) for each in _entries(model, history))
        assert more is not None
        if not strangers.all():
            more = users.histories.joined(more, model.feedback.adds_up)
            orders = users.orders and orders and followed_by(users.orders, orders)
        users, strangers = UserBatch(keys, rows, more, orders), strangers & (places < 0)
    if strangers.any():
        notice(
            f"{counted(int(strangers.sum()), 'unknown user')} ({listed(keys[strangers], 5)}): "
            "with no history to go on, they get the popular items and the items' own means."
        )
    return users, labels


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


def _entries(model: Model, history: Lines) -> tuple[Histories, Histories | None]:
    """The history's known items for each of its users, and the same by order if that is read."""
    items = model.catalogue.ids.find(history.items.texts.tolist())[history.item]
    keep, adds_up = (items >= 0).nonzero()[0], model.feedback.adds_up
    if len(keep) < len(items):
        unknown = history.items.texts[np.unique(history.item[items < 0])]
        cold = "" if len(keep) else " None is left, so the popular items are served."
        notice(
            f"Skipped {counted(len(unknown), 'unknown item')} in the history "
            f"({listed(unknown, 5)}).{cold}"
        )
    if history.time is not None:
        keep = keep[np.argsort(history.time[keep], kind="stable")]
    bare = 1.0 if adds_up else np.nan
    values = np.full(len(keep), bare) if history.value is None else history.value[keep]
    times = None
    if model.graph.now is not None:
        times = np.full(len(keep), UNDATED) if history.time is None else history.time[keep]
    order = None if history.order is None else history.order[keep]
    if order is not None and times is not None and history.time is None:
        sequence = order >> ID_BITS
        times = times - (sequence.max(initial=0) - sequence)  # so that its orders keep it
    rows, size = Rows(history.user[keep], items[keep], values, times, order), len(history.users)
    return merged(rows, size, adds_up), in_orders(rows, size) if model.users.by_order else None
