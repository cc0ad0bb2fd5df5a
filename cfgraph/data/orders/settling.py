"""Which of a shop's lines count, for whom and when.

This reads all the lines together, so it cannot matter in which files or nights they came.
"""

from collections import Counter
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd

from cfgraph.base.arrays import Flags, Indices
from cfgraph.data.feedback import Feedback
from cfgraph.data.lines import Lines
from cfgraph.data.orders.loans import SENT_BACK, without_sent_back
from cfgraph.data.orders.period import Period, plausible_period, visits_of
from cfgraph.data.orders.returns import cancelled_by
from cfgraph.data.rows import ID_BITS
from cfgraph.data.times import NO_TIME

RETURNED = "whose items were returned in full"
DISLIKED = "that a later dislike cancels"
SHARED = "without a user, on a device that several accounts use"
REASONS = (RETURNED, DISLIKED, SHARED, SENT_BACK)  # for which settling leaves out a held line
DATE_FACTS = ("undated_rows", "far_dated_rows")


class Span(NamedTuple):
    """The first and the last moment of the rows whose dates are plausible."""

    first: int
    last: int

    @classmethod
    def covering(cls, spans: "list[Span | None]") -> "Span | None":
        found = [span for span in spans if span is not None]
        if not found:
            return None
        return cls(min(span.first for span in found), max(span.last for span in found))


def settle(lines: Lines, meaning: Feedback, beside: Lines | None = None) -> Lines:
    """`beside` are other lines of the same shop, which help to tell when the present is."""
    lines = with_accounts(without_sent_back(lines, meaning.lends))
    every = [lines] if beside is None else [lines, beside]
    period = plausible_period(np.concatenate([visits_in(each) for each in every]))
    span = Span.covering([span_in(each, period) for each in every])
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


def visits_in(lines: Lines) -> Indices:
    visits: list[Indices] = [np.zeros(0, np.int64)]
    if lines.time is not None:
        visitors = lines.users.hashes.astype(np.uint8)
        visits.append(visits_of(lines.time, visitors[lines.user]))
    guests = lines.guests
    if guests and guests.time is not None and guests.order is not None:
        numbers = guests.order % 2**ID_BITS
        visitors = np.where(numbers > 0, numbers, pd.util.hash_array(guests.time).view(np.int64))
        visits.append(visits_of(guests.time, visitors))
    return np.concatenate(visits)


def span_in(lines: Lines, period: Period) -> Span | None:
    spans: list[Span | None] = []
    for own in (lines, lines.guests):
        if own and own.time is not None:
            times = own.time[period.holds(own.time)]
            spans.append(Span(int(times.min()), int(times.max())) if len(times) else None)
    return Span.covering(spans)


def within(lines: Lines, span: Span | None) -> Lines:
    """A row with a far date, or with none, counts as the latest or as the oldest."""
    facts = {key: value for key, value in lines.facts.items() if key not in DATE_FACTS}

    def placed(own: Lines) -> Lines:
        if own.time is None:
            return own
        if span is None:
            return replace(own, time=None)
        outside = own.time[(own.time < span.first) | (own.time > span.last)]
        undated = int((outside == NO_TIME).sum())
        for key, count in zip(DATE_FACTS, (undated, len(outside) - undated), strict=True):
            if count:
                facts[key] = facts.get(key, 0) + count
        if not len(outside):
            return own
        return replace(own, time=np.clip(own.time, span.first - 1, span.last))

    guests = lines.guests and placed(lines.guests)
    return replace(placed(lines), guests=guests, facts=facts)


def with_refunds_itemised(lines: Lines) -> Lines:
    """A refund that names only an order returns every purchase of it."""
    refunds = lines.refunds
    if refunds is None:
        return lines
    lines = replace(lines, refunds=None)
    if lines.guests:
        is_kept = _refund_of(lines.guests, refunds) < 0
        skipped = lines.skipped + Counter({RETURNED: int((~is_kept).sum())})
        lines = replace(lines, guests=lines.guests.only(is_kept) or None, skipped=skipped)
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
    rows = lines.named_rows().rows
    returns = lines.returns and lines.returns.named_rows().over(lines.users, lines.items)
    declined = lines.declined and lines.declined.named_rows().over(lines.users, lines.items)
    is_returned = cancelled_by(rows, returns or None, None, meaning)
    return is_returned, cancelled_by(rows, None, declined or None, meaning)


def without_cancelled(lines: Lines, cancelled: tuple[Flags, Flags]) -> Lines:
    is_returned, is_disliked = cancelled
    if not (is_returned.any() or is_disliked.any()):
        return lines
    lines = lines.with_aside("returned", lines.only(is_returned | is_disliked).bare())
    return lines.without_any({RETURNED: is_returned, DISLIKED: is_disliked})
