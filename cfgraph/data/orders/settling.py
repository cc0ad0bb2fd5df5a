"""Which of a shop's lines count, for whom, when, and how much.

This reads all the lines together, so it cannot matter in which files or nights they came.
"""

from collections import Counter
from collections.abc import Callable
from dataclasses import replace

import numpy as np
import pandas as pd

from cfgraph.base.arrays import Flags, Floats, Indices
from cfgraph.data.feedback import Feedback
from cfgraph.data.lines import DETAILS, Lines
from cfgraph.data.orders.period import find_span, within
from cfgraph.data.rows import NamedRows, Rows, pair_keys
from cfgraph.data.times import NO_TIME

# A line's `status`: 0 where its file had none, and UNKNOWN where an old model did not keep it.
UNKNOWN, OTHER, LENT, HANDED_BACK = -1, 1, 2, 3
SENT_BACK = "of returned orders"
_MOSTLY_RETURNED = 0.6  # of the lines; no shop gets that much back, but a library does
_FEWEST_LINES = 20  # before a share of them is no accident
RETURNED = "whose items were returned in full"
DISLIKED = "that a later dislike cancels"
SHARED = "without a user, on a device that several accounts use"
REASONS = (RETURNED, DISLIKED, SHARED, SENT_BACK)  # for which settling leaves out a held line
_ROUNDING = 1e-9  # quantities may be fractions
WEIGHT_DIGITS = 9  # so that a weight is the same number after it was divided and multiplied


def count_statuses(lines: Lines) -> Counter[int]:
    counts = Counter({OTHER: len(lines.withdrawn or ())})
    for own in filter(None, (lines, lines.guests)):
        if own.status is None:
            counts[int(DETAILS["status"])] += len(own)
            continue
        statuses, sizes = np.unique(own.status, return_counts=True)
        counts.update(dict(zip(statuses.tolist(), sizes.tolist(), strict=True)))
    return counts


def are_loans(counts: Counter[int], status_column: str | int | None = None) -> bool:
    """Whether the status "returned" only ends a loan, and undoes no sale. All lines decide.

    A caller who names the column says that its statuses undo sales, and "none" that none do.
    """
    if status_column is not None:
        return str(status_column).lower() == "none"
    judged = max(counts.total() - counts[UNKNOWN], _FEWEST_LINES)
    return counts[LENT] > 0 or counts[HANDED_BACK] > _MOSTLY_RETURNED * judged


def without_sent_back(lines: Lines, lends: bool) -> Lines:
    """Unless they are loans, returned lines go where those of a refunded order do."""
    if lends:
        return lines
    if lines.guests and lines.guests.status is not None:
        lines = lines.without_guests(lines.guests.status == HANDED_BACK, SENT_BACK)
    if lines.status is None:
        return lines
    is_back = lines.status == HANDED_BACK
    returns = replace(lines, value=np.zeros(len(lines))).only(is_back).bare()
    return lines.with_aside("returns", returns).without(is_back, SENT_BACK)


def settle(lines: Lines, meaning: Feedback, beside: Lines | None = None) -> Lines:
    """`beside` are other lines of the same shop, which help to tell when the present is."""
    lines = with_accounts(without_sent_back(lines, meaning.lends))
    span = find_span([lines] if beside is None else [lines, beside])
    return net_of_returns(with_refunds_itemised(within(lines, span)), meaning)


def with_accounts(lines: Lines) -> Lines:
    """A device's rows belong to the one account that logs in on it. If several do, to none."""
    logins = lines.logins
    if logins is None:
        return lines
    accounts = pd.Series(logins.user).groupby(logins.item).agg(["first", "nunique"])
    accounts = accounts[logins.users.find(logins.items.texts)[accounts.index] < 0]
    devices = logins.items.take(accounts.index.to_numpy())
    owner = accounts["first"].to_numpy()
    is_shared = np.append(accounts["nunique"] > 1, False)

    def moved(own: Lines) -> Lines:
        device = devices.find(own.users.texts)[own.user]
        is_anonymous = device >= 0
        if not is_anonymous.any():
            return own
        users, place, place_of_account = own.users.union(logins.users)
        user = place[own.user]
        user[is_anonymous] = place_of_account[owner[device[is_anonymous]]]
        own = replace(own, users=users, user=user, uses_every_id=False)
        return own.without(is_shared[device], SHARED).trimmed()

    return moved(replace(lines, logins=None)).with_sides(moved)


def with_refunds_itemised(lines: Lines) -> Lines:
    """A refund that names only an order returns every purchase of it."""
    refunds = lines.refunds
    if refunds is None:
        return lines
    lines = replace(lines, refunds=None)
    if lines.guests:
        lines = lines.without_guests(_refund_of(lines.guests, refunds) >= 0, RETURNED)
    refund = _refund_of(lines, refunds)
    returns = lines.only(refund >= 0)
    if refunds.time is not None and returns.time is not None:
        returns = replace(returns, time=np.maximum(refunds.time[refund[refund >= 0]], returns.time))
    return lines.with_aside("returns", returns)


def _refund_of(lines: Lines, refunds: Lines) -> Indices:
    """Each line's refund, or -1. Where both name a user, it must be the same."""
    found = np.full(len(lines), -1)
    receipts = np.asarray(refunds.value).astype(np.int64)
    rows = np.flatnonzero(np.isin(lines.detail("receipt"), receipts))
    buyers = lines.users.hashes[lines.user[rows]]
    bought = {"receipt": lines.detail("receipt")[rows], "row": rows, "buyer": buyers}
    claimants = refunds.users.hashes[refunds.user]
    claimed = {"receipt": receipts, "refund": np.arange(len(refunds)), "claimant": claimants}
    both = pd.DataFrame(bought).merge(pd.DataFrame(claimed))
    both = both.query("buyer == claimant or buyer == 0 or claimant == 0")
    found[both["row"]] = both["refund"]
    return found


def net_of_returns(lines: Lines, meaning: Feedback) -> Lines:
    return without_cancelled(lines, cancelled_in(lines, meaning))


def cancelled_in(lines: Lines, meaning: Feedback) -> tuple[Flags, Flags]:
    """The rows that returns cancel, and those that dislikes do."""
    meaning = meaning._replace(is_graded=meaning.is_graded or lines.is_graded)
    aside = {name: side.named_rows() for name, side in lines.sides().items()}
    return cancelled_by(lines.named_rows(), aside.get("returns"), aside.get("declined"), meaning)


def without_cancelled(lines: Lines, cancelled: tuple[Flags, Flags]) -> Lines:
    is_returned, is_disliked = cancelled
    if not (is_returned.any() or is_disliked.any()):
        return lines
    lines = lines.with_aside("returned", lines.only(is_returned | is_disliked).bare())
    return lines.without_any({RETURNED: is_returned, DISLIKED: is_disliked})


def cancelled_by(
    bought: NamedRows, returns: NamedRows | None, declined: NamedRows | None, meaning: Feedback
) -> tuple[Flags, Flags]:
    """A purchase that was sent back in full shows no interest, nor does a view before a dislike."""
    users, items, rows = bought
    is_returned, is_disliked = np.zeros((2, len(rows.user)), bool)
    if returns is not None:
        back = returns.over(users, items)
        earlier, pair, pair_of_return = _rows_before(rows, back.take(back.value > 0))
        quantities = np.where(rows.value[earlier] >= meaning.taken_from, rows.value[earlier], 0)
        sent_back = np.bincount(pair_of_return, back.value[back.value > 0])
        in_full = sent_back >= np.bincount(pair, quantities, len(sent_back)) - _ROUNDING
        is_returned[earlier] = in_full[pair]
    if declined is not None and not meaning.is_explicit:
        earlier, _, _ = _rows_before(rows, declined.over(users, items))
        # In a log without purchases, even the strongest event is only a look.
        is_disliked[earlier] = (rows.value[earlier] < meaning.taken_from) | (meaning.goal < 1)
    return is_returned, is_disliked


def _rows_before(rows: Rows, events: Rows) -> tuple[Indices, Indices, Indices]:
    """The rows that a later event has the user and item of. Without dates, any event is later.

    Also a number for the pair of each of those rows, and of each event.
    """
    pairs, pair_of_event = np.unique(pair_keys(events), return_inverse=True)
    suspects = np.flatnonzero(np.isin(rows.user, events.user))
    keys = pair_keys(rows.take(suspects))
    pair = np.minimum(pairs.searchsorted(keys), len(pairs) - 1)
    is_affected = pairs[pair] == keys
    if rows.time is not None and events.time is not None:
        latest = np.full(len(pairs), NO_TIME)
        np.maximum.at(latest, pair_of_event, events.time)
        is_affected &= rows.time[suspects] <= latest[pair]
    return suspects[is_affected], pair[is_affected], pair_of_event


def goal_of(lines: Lines) -> float:
    """The weight from which a user has an item. Without purchases, it is the strongest event's."""
    if not lines.events or lines.value is None:
        return 1.0
    return min(float(lines.value.max(initial=0)), 1.0) or 1.0


def against_goal(lines: Lines, goal: float) -> Lines:
    """From each event's own weight to its share of the goal."""
    if not lines.events or lines.value is None:
        return lines
    lines = _reweighed(lines, lambda own: np.where(own >= goal, np.maximum(own, 1), own / goal))
    values = lines.rows.value
    return replace(lines, is_graded=bool(((values > 0) & (values < 1)).any()))


def with_own_weights(lines: Lines, goal: float) -> Lines:
    """The way back, since a later file may bring a stronger kind."""
    if not lines.events or goal == 1:
        return lines
    lines = _reweighed(lines, lambda own: np.where(own > 1, own, (own * goal).round(WEIGHT_DIGITS)))
    return replace(lines, is_graded=False)


def _reweighed(lines: Lines, change: Callable[[Floats], Floats]) -> Lines:
    guests = lines.guests and _reweighed(lines.guests, change)
    return replace(lines, value=change(lines.rows.value), guests=guests)
