"""How often and how lately users took or looked at each item of their histories."""

from typing import NamedTuple

import numpy as np

from cfgraph.base.arrays import Array, Flags, Floats, Indices
from cfgraph.base.compiled import compiled

# A name that ends in a number is a sum whose terms halve in so many days, or orders.
BY_ENTRY = (
    "own_share_7",  # these seven add up to less than 1 for each user
    "own_share_120",
    "own_share_of_8_orders",
    "seen_share_3",
    "seen_share_10",
    "seen_share_30",
    "wished_share_10",
    "own_orders",
    "own_days_since",
    "own_orders_since",
    "own_days_since_first",
    "own_orders_since_first",
    "seen_30",
    "interest_60",
    "in_cart",
)
BY_USER = ("orders", "orders_60", "idle_days", "lines", "items", "views_30")
# The same rows, for the compiled loops.
OWN_7, OWN_120, OWN_8_ORDERS, SEEN_3, SEEN_10, SEEN_30, WISHED = range(7)
BOUGHT, DAYS_SINCE, ORDERS_SINCE, DAYS_SINCE_FIRST, ORDERS_SINCE_FIRST = range(7, 12)
SEEN, INTEREST, IN_CART = range(12, 15)
ORDERS, RECENT_ORDERS, IDLE_DAYS, LINES, ITEMS, VIEWS = range(6)
_SHARES = BOUGHT
_OF_ENTRIES = len(BY_ENTRY)
_OF_USERS = len(BY_USER)
_WISH = 0.3  # an event of this weight is a cart or a wish list, and more than a view
_LEAST_INTEREST = 0.1  # that an item keeps, however long ago it was


class Habits(NamedTuple):
    by_entry: Floats  # BY_ENTRY × the histories' entries, and a last column of zeros
    by_user: Floats  # BY_USER × users

    def of_entries(self, name: str) -> Floats:
        return self.by_entry[BY_ENTRY.index(name), :-1]

    def of_users(self, name: str) -> Floats:
        return self.by_user[BY_USER.index(name)]


@compiled
def sum_habits(
    rows: tuple[Array, Array, Array, Array, Array],
    entries: tuple[Array, Array],
    taken_from: float,
    is_last_open: bool,
) -> tuple[Floats, Floats]:
    """The two parts of `Habits`. Each user's orders are read from the latest back.

    `rows` are those of `Orders`, with ages in days. An open order is a cart, and no purchase yet.
    """
    row_ptr, row_item, value, number, age = rows
    entry_ptr, entry_item = entries
    by_entry = np.zeros((_OF_ENTRIES, len(entry_item) + 1), np.float32)
    by_user = np.zeros((_OF_USERS, len(entry_ptr) - 1), np.float32)
    for user in range(len(row_ptr) - 1):
        first = entry_ptr[user]
        last = entry_ptr[user + 1]
        of_user = by_user[:, user]
        stop = row_ptr[user + 1]
        while stop > row_ptr[user]:
            start = stop - 1
            while start > row_ptr[user] and number[start - 1] == number[start]:
                start -= 1
            if is_last_open and stop == row_ptr[user + 1]:
                for item in row_item[start:stop]:
                    entry = _find(entry_item[first:last], item)
                    if entry >= 0:
                        by_entry[IN_CART, first + entry] = 1
            else:
                order = row_item[start:stop], value[start:stop], age[stop - 1]
                _add_order(order, taken_from, entry_item[first:last], by_entry[:, first:], of_user)
            stop = start
        if row_ptr[user + 1] > row_ptr[user]:
            of_user[IDLE_DAYS] = age[row_ptr[user + 1] - 1]
        for share in range(_SHARES):
            total = np.float32(1)
            for entry in range(first, last):
                total += by_entry[share, entry]
            for entry in range(first, last):
                by_entry[share, entry] /= total
        for entry in range(first, last):
            by_entry[INTEREST, entry] = min(by_entry[INTEREST, entry], 1) + _LEAST_INTEREST
            of_user[ITEMS] += by_entry[BOUGHT, entry] > 0
    return by_entry, by_user


@compiled
def _add_order(
    order: tuple[Array, Array, float],
    taken_from: float,
    history: Array,
    by_entry: Array,
    of_user: Array,
) -> None:
    items, values, days = order
    lines = 0
    for value in values:
        lines += value >= taken_from
    in_3 = 0.5 ** (days / 3)
    in_7 = 0.5 ** (days / 7)
    in_10 = 0.5 ** (days / 10)
    in_30 = 0.5 ** (days / 30)
    in_60 = 0.5 ** (days / 60)
    in_120 = 0.5 ** (days / 120)
    later_orders = of_user[ORDERS]
    in_8_orders = 0.5 ** (later_orders / 8)
    for row in range(len(items)):
        entry = _find(history, items[row])
        if entry < 0:
            continue
        sums = by_entry[:, entry]
        if values[row] < taken_from:
            sums[SEEN_3] += in_3
            sums[SEEN_10] += in_10
            sums[SEEN_30] += in_30
            sums[WISHED] += in_10 * (values[row] >= _WISH)
            sums[SEEN] += in_30
            sums[INTEREST] += in_60 * values[row]
            of_user[VIEWS] += in_30
        elif sums[BOUGHT] == 0 or sums[ORDERS_SINCE_FIRST] < later_orders:  # once for an order
            if sums[BOUGHT] == 0:
                sums[DAYS_SINCE] = days
                sums[ORDERS_SINCE] = later_orders
            sums[OWN_7] += in_7
            sums[OWN_120] += in_120 / np.sqrt(lines)
            sums[OWN_8_ORDERS] += in_8_orders
            sums[BOUGHT] += 1
            sums[DAYS_SINCE_FIRST] = days
            sums[ORDERS_SINCE_FIRST] = later_orders
            sums[INTEREST] += in_60
            of_user[LINES] += 1
    if lines:
        of_user[ORDERS] += 1
        of_user[RECENT_ORDERS] += in_60


@compiled
def _find(rising: Array, item: int) -> int:
    """The item's place, or -1."""
    low = 0
    high = len(rising)
    while low < high:
        middle = (low + high) // 2
        if rising[middle] < item:
            low = middle + 1
        else:
            high = middle
    return low if low < len(rising) and rising[low] == item else -1


@compiled
def find_entries(
    entries: tuple[Array, Array], is_taken: Flags, indptr: Indices, items: Indices
) -> tuple[Indices, Indices, Flags]:
    """For each user's items: the user, the place among the entries or -1, and if it is taken."""
    entry_ptr, entry_item = entries
    users = np.empty(len(items), np.int32)
    found = np.empty(len(items), np.int32)
    is_own = np.empty(len(items), np.bool_)
    for user in range(len(indptr) - 1):
        first = entry_ptr[user]
        history = entry_item[first : entry_ptr[user + 1]]
        for pair in range(indptr[user], indptr[user + 1]):
            place = _find(history, items[pair])
            users[pair] = user
            found[pair] = first + place if place >= 0 else -1
            is_own[pair] = place >= 0 and is_taken[first + place]
    return users, found, is_own
