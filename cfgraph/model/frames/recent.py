"""Laying a store's events over the histories that a model holds."""

from dataclasses import replace

import numpy as np

from cfgraph.base.arrays import Array, Flags, row_of_entries
from cfgraph.base.notices import muted
from cfgraph.data.lines import Lines
from cfgraph.data.orders.settling import net_of_returns
from cfgraph.data.reading.feedback import conform
from cfgraph.data.reading.lists import read_events
from cfgraph.data.times import DAY
from cfgraph.model.model import Model
from cfgraph.model.recent import Recent


def read_recent(model: Model, recent: Recent, users: Array) -> Lines | None:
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
