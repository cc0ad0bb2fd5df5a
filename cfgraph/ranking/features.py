"""What the second stage knows of a user and a candidate.

Signals over the graph are divided by their mean on the user's leaders, so they mean the same for
every user, under any filter, and after the graph is rebuilt on more rows. The order of the
features is part of the model format.
"""

from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array

from cfgraph.base.arrays import Array, Csr, Floats, Indices, arrays_of, row_of_entries
from cfgraph.base.compiled import compiled
from cfgraph.data.orders import in_orders
from cfgraph.data.times import DAY
from cfgraph.data.users import UserBatch
from cfgraph.graph.products import select
from cfgraph.ranking.candidates import Candidates

_OF_LINKS, _OF_PEERS, _OF_OWN, _OF_USER = 5, 2, 10, 7
_RECENT_DAYS, _RECENT_ORDERS = 30.0, 3.0  # half-lives of an entry, for the recent step
_PEERS = 100


class Tables(NamedTuple):
    """What the signals read. It holds no user's id."""

    steps: list[csr_array]  # items × items: over users, and over orders where there are any
    basis: Floats  # items × rank: leading eigenvectors
    ranks: Indices  # each of these many is a signal
    tilt: Floats  # buyers to the power of 0.3
    traits: Floats  # traits × items
    trending: Indices  # candidates for everyone
    peers: list[csr_array]  # items × users and users × items, or nothing
    now: int | None  # None where the stage was trained without time
    prices: Floats | None  # logarithms, from a catalogue
    is_graded: bool

    @property
    def rows(self) -> tuple[int, int]:
        """The numbers of signals, but for further learners'; and of the other features."""
        signals = 1 + _OF_LINKS * len(self.steps) + len(self.ranks) + _OF_PEERS
        extras = (self.prices is not None) + self.is_graded
        return signals, _OF_OWN + _OF_USER + len(self.traits) + extras

    def plain_rows(self, further: int) -> Indices:
        """The features that hold the first stage's score and the user's own history."""
        signals = self.rows[0] + further
        return np.append([0, signals], 2 * signals + np.arange(_OF_OWN + _OF_USER))


class Features(NamedTuple):
    values: Floats  # features × candidates
    of_graph: slice  # the rows that come from the user's items, over the graph
    of_own: slice  # the rows that come from their own orders of the candidate


def features_of(
    tables: Tables,
    users: UserBatch,
    leaders: Candidates,
    candidates: Candidates,
    further: list[Floats],
) -> Features:
    """`further` holds other learners' scores: for the leaders, followed by the candidates."""
    histories, size = users.histories, len(tables.tilt)
    orders = users.orders or in_orders(histories.rows(), users.size)
    ages = np.zeros(len(orders.items))
    if tables.now is not None and orders.times is not None:
        ages = np.maximum(float(tables.now) - orders.times, 0) / DAY
    signals = tables.rows[0] + len(further)
    graph = slice(0, 2 * signals)
    own = slice(graph.stop, graph.stop + _OF_OWN)
    values = np.zeros((graph.stop + tables.rows[1], len(candidates.items)), np.float32)
    slots = leaders.indptr, leaders.items, candidates.indptr, candidates.items
    entries = histories.indptr.astype(np.int32), histories.items.astype(np.int32)
    recency = np.empty(len(histories.items), np.float32)
    events = orders.indptr.astype(np.int32), orders.items, orders.values, ages
    _own_history(
        events,
        entries,
        slots[2:],
        tables.tilt,
        tables.now is not None,
        recency,
        values[own.start :],
    )
    raw = np.zeros((signals, len(leaders.items) + len(candidates.items)), np.float32)
    raw[: 1 + len(further)] = [np.append(leaders.scores, candidates.scores), *further]
    row = 1 + len(further)
    for step in tables.steps:
        _over_links(arrays_of(step), entries, recency, slots, size, raw[row : row + _OF_LINKS])
        row += _OF_LINKS
    _over_basis(tables.basis, tables.ranks, tables.tilt, entries, slots, raw[row:])
    if tables.peers:
        _over_peers(
            arrays_of(tables.peers[0]), arrays_of(tables.peers[1]), entries, slots, raw[-_OF_PEERS:]
        )
    _against_leaders(raw, slots, values[graph])
    first = own.stop + _OF_USER
    values[first : first + len(tables.traits)] = tables.traits[:, candidates.items]
    if tables.prices is not None:
        totals = np.bincount(
            row_of_entries(histories.indptr), tables.prices[histories.items], users.size
        )
        usual = totals / np.maximum(histories.lengths, 1)
        values[first + len(tables.traits)] = (
            tables.prices[candidates.items] - usual[candidates.users]
        )
    if tables.is_graded and len(candidates.items):  # how far the user went with this very item
        values[-1] = np.minimum(histories.matrix(size)[candidates.users, candidates.items], 1)
    return Features(values, slice(0, signals), own)


_Slots = tuple[Array, Array, Array, Array]  # pointers and items: the leaders', the candidates'
_Entries = tuple[Array, Array]


@compiled
def _columns(slots: _Slots, user: int) -> tuple[Array, Array]:
    """A user's columns among the raw signals, and the item of each."""
    leader_ptr, leader_items, indptr, items = slots
    first, count = leader_ptr[user], leader_ptr[user + 1] - leader_ptr[user]
    columns = np.empty(count + indptr[user + 1] - indptr[user], np.int32)
    found = np.empty_like(columns)
    for at in range(len(columns)):
        entry = indptr[user] + at - count
        columns[at] = first + at if at < count else len(leader_items) + entry
        found[at] = leader_items[first + at] if at < count else items[entry]
    return columns, found


@compiled
def _over_links(
    links: Csr, entries: _Entries, recency: Array, slots: _Slots, size: int, raw: Array
) -> None:
    """The sum of the links, the same for recent items, the strongest, their number and roots."""
    (link_ptr, link_item, link_weight), (indptr, history) = links, entries
    place = np.full(size, -1, np.int32)
    for user in range(len(indptr) - 1):
        columns, items = _columns(slots, user)
        sums = np.zeros((len(items), _OF_LINKS), np.float32)
        for at in range(len(items)):
            place[items[at]] = at
        for entry in range(indptr[user], indptr[user + 1]):
            source = history[entry]
            for link in range(np.uint32(link_ptr[source]), np.uint32(link_ptr[source + 1])):
                slot = place[np.uint32(link_item[link])]
                if slot >= 0:
                    weight = link_weight[link]
                    sums[slot, 0] += weight
                    sums[slot, 1] += weight * recency[entry]
                    sums[slot, 2] = max(sums[slot, 2], weight)
                    sums[slot, 3] += 1
                    sums[slot, 4] += np.sqrt(weight)
        for at in range(len(items)):
            for row in range(_OF_LINKS):
                raw[row, columns[at]] = sums[place[items[at]], row]
        for at in range(len(items)):
            place[items[at]] = -1


@compiled
def _over_basis(
    basis: Array, ranks: Array, tilt: Array, entries: _Entries, slots: _Slots, raw: Array
) -> None:
    indptr, history = entries
    mixed = np.empty(basis.shape[1], np.float32)
    for user in range(len(indptr) - 1):
        mixed[:] = 0
        for item in history[indptr[user] : indptr[user + 1]]:
            line, weight = basis[item], np.float32(1 / tilt[item])
            for at in range(len(mixed)):
                mixed[at] += weight * line[at]
        columns, items = _columns(slots, user)
        for slot in range(len(items)):
            total, start = np.float32(0), 0
            for row in range(len(ranks)):
                line, part = basis[items[slot], start : ranks[row]], mixed[start : ranks[row]]
                for at in range(len(line)):
                    total += line[at] * part[at]
                raw[row, columns[slot]], start = total * tilt[items[slot]], ranks[row]


@compiled
def _over_peers(raters: Csr, rows: Csr, entries: _Entries, slots: _Slots, raw: Array) -> None:
    """The items of the most similar users, weighted by the similarity and by its cube."""
    (rater_ptr, rater, weight), (row_ptr, row_item, _), (indptr, history) = raters, rows, entries
    similarity, touched = np.zeros(len(row_ptr) - 1, np.float32), np.empty(len(row_ptr), np.int32)
    place, keys = np.full(len(rater_ptr) - 1, -1, np.int32), np.empty(len(row_ptr), np.float32)
    for user in range(len(indptr) - 1):
        count = 0
        for item in history[indptr[user] : indptr[user + 1]]:
            for entry in range(np.uint32(rater_ptr[item]), np.uint32(rater_ptr[item + 1])):
                peer = np.uint32(rater[entry])
                touched[count] = peer
                count += similarity[peer] == 0
                similarity[peer] += weight[entry]
        for at in range(count):
            keys[at] = similarity[touched[at]]
        least = select(keys, count, count - _PEERS) if count > _PEERS else 0.0
        columns, items = _columns(slots, user)
        sums = np.zeros((len(items), _OF_PEERS), np.float32)
        for at in range(len(items)):
            place[items[at]] = at
        for other in touched[:count]:
            own, similarity[other] = similarity[other], 0
            for entry in range(row_ptr[other], row_ptr[other + 1] if own >= least else 0):
                slot = place[np.uint32(row_item[entry])]
                if slot >= 0:
                    sums[slot, 0] += own
                    sums[slot, 1] += own**3
        for at in range(len(items)):
            for row in range(_OF_PEERS):
                raw[row, columns[at]] = sums[place[items[at]], row]
        for at in range(len(items)):
            place[items[at]] = -1


@compiled
def _against_leaders(raw: Array, slots: _Slots, values: Array) -> None:
    """Each signal over its mean on the leaders, and then that mean."""
    leader_ptr, leader_items, indptr, _ = slots
    for row in range(len(raw)):
        for user in range(len(indptr) - 1):
            level = np.float32(0)
            for at in range(leader_ptr[user], leader_ptr[user + 1]):
                level += abs(raw[row, at])
            level = max(level / max(leader_ptr[user + 1] - leader_ptr[user], 1), np.float32(1e-12))
            for at in range(indptr[user], indptr[user + 1]):
                values[row, at] = raw[row, len(leader_items) + at] / level
                values[len(raw) + row, at] = level


@compiled
def _own_history(
    events: tuple[Array, ...],
    entries: _Entries,
    candidates: _Entries,
    tilt: Array,
    is_dated: bool,
    recency: Array,
    values: Array,
) -> None:
    """Fills in how recent each entry is, the candidates' own orders, and the user's traits."""
    (event_ptr, event_item, order, age), (indptr, history), (item_ptr, items) = (
        events,
        entries,
        candidates,
    )
    place = np.full(len(tilt), -1, np.int32)
    for user in range(len(indptr) - 1):
        own, first, last = (
            history[indptr[user] : indptr[user + 1]],
            event_ptr[user],
            event_ptr[user + 1] - 1,
        )
        if last < first:
            continue
        # Per item: orders, the same halving in 14 and 60 days and in 2 and 8 orders; its last
        # order; the days since that, and since its first.
        sums, orders, active, fame = np.zeros((len(own), 8), np.float32), order[last] + 1, 0.0, 0.0
        for at in range(len(own)):
            place[own[at]] = at
            fame += np.log(tilt[own[at]]) / len(own)
        for event in range(first, last + 1):
            if event == first or order[event] != order[event - 1]:
                active += 0.5 ** (age[event] / 60)
            if place[event_item[event]] < 0:
                continue
            line, since = sums[place[event_item[event]]], orders - 1 - order[event]
            if line[0] and line[5] == since:
                continue
            line[7] = max(line[7], age[event])
            line[0] += 1
            line[1] += 0.5 ** (age[event] / 14)
            line[2] += 0.5 ** (age[event] / 60)
            line[3] += 0.5 ** (since / 2)
            line[4] += 0.5 ** (since / 8)
            line[5], line[6] = since, age[event]
        for at in range(len(own)):
            past = (
                (sums[at, 6] - age[last]) / _RECENT_DAYS
                if is_dated
                else sums[at, 5] / _RECENT_ORDERS
            )
            recency[indptr[user] + at] = 0.5**past
        lines = sums[:, 0].sum()
        traits = (
            float(len(own)),
            orders,
            age[last],
            1 - len(own) / lines,
            active,
            fame,
            lines / orders,
        )
        for column in range(item_ptr[user], item_ptr[user + 1]):
            for row in range(_OF_USER):
                values[_OF_OWN + row, column] = traits[row]
            if place[items[column]] >= 0:
                line = sums[place[items[column]]]
                for row in range(7):
                    values[row, column] = line[row]
                gap = (line[7] - line[6]) / (line[0] - 1) if line[0] > 1 else 0.0
                values[7, column], values[8, column] = line[0] / orders, line[2] / max(active, 1e-9)
                values[9, column] = line[6] / gap if gap else 0.0
        for item in own:
            place[item] = -1
