"""Folds for each task, made from a split. Histories are assembled as for a live request."""

from dataclasses import replace

import numpy as np
from scipy.sparse import csr_array, vstack

from cfgraph.base.arrays import Flags, Indices, compact, entries_of_rows, stream
from cfgraph.data.histories import Histories, merged
from cfgraph.data.orders.numbering import Visits, order_numbers
from cfgraph.data.ratings import Ratings
from cfgraph.data.rows import Rows
from cfgraph.data.times import DAY
from cfgraph.data.users import UserBatch, Users
from cfgraph.graph.rows import guest_shards
from cfgraph.ranking.backtest.fold import GUESTS, Fold
from cfgraph.ranking.backtest.splits import Split, arrival_rank
from cfgraph.ranking.tasks import CART, LATER, NEXT

BASKETS = (1, 3, 10)  # the lengths of history that new users are tried with
CART_SIZES = (1, 1, 1, 2, 2, 3, 3, 5, 8, 14)  # drawn evenly, since most open carts are small
_SIGNED_IN = 0.25  # the share of visits that are replayed with the customer's past
_LONGEST_VISIT = 100  # rows of a session that are shown


def _users(train: Ratings, rows: Indices) -> UserBatch:
    """As the training rows know them. -1, or a user whom they lack, is new."""
    rows = np.where(np.append(train.has_entries, False)[rows], rows, -1)
    return Users(train, by_order=train.events is not None).batch(rows)


def _truth(rows: Rows, size: int, least: float) -> Histories:
    return merged(rows._replace(time=None).take(rows.value >= least), size, add=False)


def _for_users(rows: Rows, chosen: Indices, users: int) -> Rows:
    """The rows of the chosen users, with their places among those as `user`."""
    places = np.full(users, -1)
    places[chosen] = np.arange(len(chosen))
    return rows._replace(user=places[rows.user]).take(places[rows.user] >= 0)


def _is_sold(train: Ratings, later: Ratings) -> Flags:
    """Whether the graph has each item of the later rows. A request's history skips new ones."""
    sold = [train.matrix.indices, *(guests.matrix.indices for guests in guest_shards(train))]
    return np.bincount(np.concatenate(sold), minlength=len(later.items)) > 0


def _sample(rows: Indices, most: int, seed: int, *purpose: object) -> Indices:
    return stream(seed, *purpose).permutation(rows)[:most]


def of_users(split: Split, chosen: Indices, least: float, task: str = LATER) -> Fold:
    """Their training rows as history, and their test rows of at least this value as truth."""
    later = _for_users(split.test.pairs(), chosen, len(split.test.users))
    return Fold(task, _users(split.train, chosen), _truth(later, len(chosen), least), chosen)


def known_users(split: Split, most: int, seed: int) -> Fold:
    """Users who take nothing more are in it too: nobody can tell them apart beforehand."""
    train = split.train
    chosen = _sample(np.flatnonzero(train.has_entries), most, seed, "known", len(train))
    fold = of_users(split, chosen, train.meaning.taken_from)
    if split.test.events is None:
        return fold
    later = _for_users(split.test.events, chosen, len(split.test.users))
    return replace(fold, first_visit=_first_visit(later, fold.size, train.meaning.taken_from))


def _first_visit(rows: Rows, size: int, least: float) -> Histories:
    """Each user's first order among these rows. Looking is no order."""
    rows = rows.take(rows.value >= least)
    return _truth(rows.take(order_numbers(rows) == 0), size, least)


def next_orders(split: Split) -> Fold:
    """Users on both sides, whose truth is their first order of the test rows."""
    least = split.test.meaning.taken_from
    rows = split.test.rows()
    rows = rows.take(rows.value >= least)
    first = Split(split.train, split.test.with_rows(rows.take(order_numbers(rows) == 0)), "", "")
    return of_users(first, np.flatnonzero(split.train.has_entries & first.test.has_entries), least)


def baskets(split: Split, length: int, chosen: Indices, least: float, seed: int) -> Fold:
    """New users with their first few items as a visit in progress, and the rest as truth."""
    rows, place = arrival_rank(_for_users(split.test.rows(), chosen, len(split.test.users)), seed)
    shown = rows.take((place < length) & _is_sold(split.train, split.test)[rows.item])._replace(
        time=None, order=None
    )
    users = _extended(split.train, np.full(len(chosen), -1), shown)
    return Fold(LATER, users, _truth(rows.take(place >= length), len(chosen), least), chosen)


def new_users(split: Split, most: int, seed: int) -> list[Fold]:
    """`baskets` of each length, as finished histories, for a sample of the new users."""
    lengths = np.diff(split.test.matrix.indptr)
    chosen = _sample(np.flatnonzero((lengths > 0) & ~split.train.has_entries), most, seed, "new")
    # Rows of one moment go round the catalogue from a point of the user's own, so that the order
    # of a file decides nothing, and related items stay together as they do in a basket.
    rows = split.test.rows()
    items = len(split.test.items)
    starts = stream(seed, "first item").integers(items, size=len(lengths))
    turned = rows.take(np.lexsort(((rows.item + starts[rows.user]) % items, rows.user)))
    split = Split(split.train, split.test.with_rows(turned), split.kind, split.description)
    least = split.train.meaning.taken_from
    folds = [baskets(split, m, chosen[lengths[chosen] >= m], least, seed) for m in BASKETS]
    return [fold.finished() for fold in folds if fold.size]


def first_orders(train: Ratings, later: Ratings, until: int, days: float) -> Fold:
    """New customers whose first order ends before `until`. The truth is the days after its end.

    `later` holds the rows after the training rows.
    """
    visits = Visits.of(later.rows())
    times = np.asarray(visits.rows.time)
    ends = times[visits.indptr[1:] - 1]
    owners = visits.owners
    is_first = np.diff(owners, prepend=-1) != 0
    has_horizon = ends + days * DAY <= times.max(initial=0) + 1
    chosen = np.flatnonzero(is_first & ~train.has_entries[owners] & (ends < until) & has_horizon)
    rows = _for_users(visits.rows, owners[chosen], len(later.users))
    since = np.asarray(rows.time) - ends[chosen][rows.user]
    shown = rows.take((since <= 0) & _is_sold(train, later)[rows.item])
    hidden = rows.take((since > 0) & (since <= days * DAY))
    users = _users(train, np.full(len(chosen), -1)).extended(shown, None, train.meaning.adds_up)
    least = train.meaning.taken_from
    truth = _truth(hidden, len(chosen), least)
    fold = Fold(LATER, users, truth, owners[chosen], _first_visit(hidden, len(chosen), least))
    return fold.where(users.histories.lengths > 0)


def carts(
    split: Split,
    most: int,
    seed: int,
    sizes: tuple[int, ...] = CART_SIZES,
    signed_in: float = _SIGNED_IN,
    with_guests: bool = True,
) -> Fold:
    """Some random items of a later order as the cart, and the rest of that order as truth.

    An order that ends with its cart counts too: nobody can tell beforehand. So does a guest's.
    """
    train = split.train
    random = stream(seed, "carts", len(train), *sizes)
    bought = split.test.rows()
    visits = Visits.of(bought.take(bought.value >= train.meaning.taken_from))
    held = visits.matrix(len(split.test.items))
    owners = visits.owners
    guests = _later_guests(split) if with_guests else None
    if guests is not None:
        held = compact(vstack([held, guests], format="csr"), np.float32)
        owners = np.append(owners, GUESTS - 1 - np.arange(guests.shape[0]))
    is_known = _is_sold(train, split.test)
    known_lines = held @ is_known.astype(np.float32)
    orders = []
    shown = []
    for size in sizes:
        orders.append(random.permutation(np.flatnonzero(known_lines >= size))[: most // len(sizes)])
        shown.append(np.full(len(orders[-1]), size))
    shuffled = random.permutation(sum(map(len, orders)))
    order = np.concatenate(orders)[shuffled]
    indptr, at = entries_of_rows(held.indptr, order)
    cart = np.arange(len(order)).repeat(np.diff(indptr))
    items = held.indices[at]
    items = items[np.lexsort((random.random(len(items)), ~is_known[items], cart))]
    is_shown = np.arange(len(items)) - indptr[cart] < np.concatenate(shown)[shuffled][cart]
    rows = Rows(cart, items, np.ones(len(items)), None)
    owner = owners[order]
    past = np.where((random.random(len(order)) < signed_in) & (owner >= 0), owner, -1)
    users = _extended(train, past, rows.take(is_shown))
    return Fold(CART, users, _truth(rows.take(~is_shown), len(order), 0), owner)


def _later_guests(split: Split) -> csr_array | None:
    """orders × items: the guests' orders from the days of the test rows."""
    guests = split.test.guests
    known = split.train.times
    if guests is None or guests.time is None or known is None or split.test.times is None:
        return None
    if split.train.guests is not None and split.train.guests.time is not None:
        known = np.append(known, split.train.guests.time)
    last = split.test.times.max(initial=0)
    is_later = (guests.time > known.max(initial=0)) & (guests.time <= last)
    is_later &= guests.value >= split.train.meaning.taken_from
    if not is_later.any():
        return None
    return guest_shards(replace(split.test, guests=guests.take(is_later)))[0].matrix.sign()


def next_items(split: Split, most: int, seed: int, signed_in: float = _SIGNED_IN) -> Fold:
    """Prefixes of the test rows' sessions, each with the row that follows it as truth.

    In an ordered file the user's training rows always come first, and no prefix is needed.
    """
    train = split.train
    random = stream(seed, "next items", len(train))
    visits = Visits.of(split.test.rows())
    rows = visits.rows
    position = np.arange(len(rows.user)) - visits.indptr[visits.numbers]
    is_known = train.has_entries[rows.user]
    if train.is_ordered:
        parts = np.flatnonzero(is_known), np.flatnonzero(~is_known & (position > 0))
        targets = np.concatenate([random.permutation(part)[: most // 2] for part in parts])
        targets = random.permutation(targets)
        past = rows.user[targets]
    else:
        targets = random.permutation(np.flatnonzero(position > 0))[:most]
        past = np.where(random.random(len(targets)) < signed_in, rows.user[targets], -1)
    lengths = np.minimum(position[targets], _LONGEST_VISIT)
    query = np.arange(len(targets)).repeat(lengths)
    at = np.arange(len(query)) - lengths.cumsum()[query] + targets[query]
    shown = Rows(query, rows.item[at], rows.value[at], None)
    users = _extended(train, past, shown.take(_is_sold(train, split.test)[shown.item]))
    following = Rows(np.arange(len(targets)), rows.item[targets], np.ones(len(targets)), None)
    fold = Fold(NEXT, users, _truth(following, len(targets), 0), rows.user[targets])
    has_start = users.histories if train.is_ordered else users.visits
    assert has_start is not None
    return fold.where(has_start.lengths > 0)


def _extended(train: Ratings, past: Indices, visit: Rows) -> UserBatch:
    is_dated = train.times is not None
    return _users(train, past).extended(None, visit, train.meaning.adds_up, is_dated)
