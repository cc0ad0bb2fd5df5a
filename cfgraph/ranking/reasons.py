"""Reasons: the entry of a history that makes an item likelier for this user than for others.

An item that everybody buys goes with everything, and so explains nothing. What counts is how
much more often two items meet than their popularity alone would make them.
"""

import numpy as np
from scipy.sparse import csr_array

from cfgraph.base.arrays import (
    Array,
    Csr,
    Flags,
    Indices,
    arrays_of,
    compact,
    keep_entries,
    pointers,
    row_of_entries,
    with_values,
)
from cfgraph.base.compiled import compiled
from cfgraph.data.users import UserBatch
from cfgraph.graph.cooccurrence.backing import backed_by_users
from cfgraph.graph.cooccurrence.together import latest_entries, together
from cfgraph.graph.kernel.similarity import strongest_entries
from cfgraph.ranking.new_items import content_matches, unsold_items
from cfgraph.ranking.training_data import TrainingData

_KEPT = 80  # reasons per item, from each kind of evidence
_LEAST_LIFT = 1.5
_LEAST_Z = 3.0  # standard deviations of a Poisson count above the expected one
_FEWEST_MEETINGS = 3
_OF_USERS = 0.25  # sharing customers says less than sharing orders


def lift_table(data: TrainingData) -> csr_array:
    """items × items: in each item's row, the strength of each possible reason for it."""
    graph = data.graph
    latest = latest_entries(data.ratings.matrix, data.ratings.times)
    backed = None if graph.config.may_hold_users else backed_by_users(latest)
    table = _OF_USERS * _excess(latest, backed)
    if data.shape.has_events and not data.ratings.is_ordered:
        table = table.maximum(_excess(data.orders.matrix, data.orders.backed))
    if graph.config.content is not None:
        links = content_matches(graph)
        of_unsold = keep_entries(links, unsold_items(graph)[row_of_entries(links.indptr)])
        table = table.maximum(strongest_entries(of_unsold, _KEPT))
    return compact(table, np.float32)


def _excess(held: csr_array, backed: csr_array | None) -> csr_array:
    """(meetings - expected) / √(n_i n_j), where the meetings are clearly more than expected.

    The rows of `held` are baskets. The expectation keeps their sizes and the items' counts.
    """
    counts = np.maximum(held.sum(axis=0), 1).astype(float)
    sizes = np.diff(held.indptr).astype(float)
    met = together(held, np.ones(len(sizes)), _KEPT, counts**-0.5, backed)
    products = counts[row_of_entries(met.indptr)] * counts[met.indices]
    expected = products * (sizes @ (sizes - 1)) / max(sizes.sum(), 1) ** 2
    excess = met.data - expected
    is_clear = (
        (met.data > _FEWEST_MEETINGS - 0.5)
        & (met.data >= _LEAST_LIFT * expected)
        & (excess >= _LEAST_Z * np.sqrt(expected))
    )
    return compact(keep_entries(with_values(met, excess / np.sqrt(products)), is_clear))


def reasons_by_lift(
    lifts: csr_array, users: UserBatch, lengths: Indices, items: Indices, nameable: Flags
) -> Indices:
    """For each listed item an entry of its user's history, or -1. An open visit comes first."""
    found = np.full(len(items), -1, np.int32)
    lists = pointers(lengths), items.astype(np.int32)
    for histories in (users.visits, users.histories):
        if histories is not None:
            entries = histories.indptr.astype(np.int32), histories.items.astype(np.int32)
            _strongest(arrays_of(lifts), entries, lists, nameable, found)
    return found


@compiled
def _strongest(
    lifts: Csr,
    entries: tuple[Array, Array],
    lists: tuple[Array, Array],
    nameable: Array,
    found: Array,
) -> None:
    reason_ptr, reason, strength = lifts
    indptr, history = entries
    list_ptr, items = lists
    holder = np.full(len(nameable), -1, np.int32)
    for user in range(len(indptr) - 1):
        for item in history[indptr[user] : indptr[user + 1]]:
            if nameable[item]:
                holder[item] = user
        for at in range(list_ptr[user], list_ptr[user + 1]):
            if found[at] >= 0:
                continue
            best = np.float32(0)
            for link in range(reason_ptr[items[at]], reason_ptr[items[at] + 1]):
                if holder[reason[link]] == user and strength[link] > best:
                    best = strength[link]
                    found[at] = reason[link]
