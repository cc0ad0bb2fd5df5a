"""What each customer of a record bought after the mailing, and before it."""

import re
from collections import Counter
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from cfgraph.base.arrays import Flags, Floats, Indices
from cfgraph.base.errors import CfgraphError, counted, listed, quoted
from cfgraph.base.notices import notice
from cfgraph.base.spelling import option
from cfgraph.data.assembly import report_skipped
from cfgraph.data.feedback import INTERACTIONS
from cfgraph.data.formats.options import ReadOptions
from cfgraph.data.ids import Vocabulary
from cfgraph.data.lines import Lines
from cfgraph.data.orders.merging import not_positive
from cfgraph.data.orders.settling import net_of_returns, with_accounts, with_refunds_itemised
from cfgraph.data.orders.usual import usual_prices
from cfgraph.data.reading.feedback import as_interactions
from cfgraph.data.reading.inputs import RatingsSource
from cfgraph.data.reading.read import read_lines, with_ignored_ids
from cfgraph.data.rows import pair_keys
from cfgraph.data.times import DAY, NO_TIME, UNDATED
from cfgraph.shop.lift.record import Record
from cfgraph.shop.lift.terms import PAST

_PADDING = re.compile(r"^0+(?=\d+$)")


@dataclass(frozen=True, eq=False)
class MailingOutcomes:
    """Each array has an entry for each customer of the record."""

    outcomes: dict[str, Floats]  # by metric
    clues: list[Floats]  # from before the mailing
    period: tuple[int, int] | None  # of the orders that count
    is_empty: bool  # there is no such order, of anybody
    has_control: bool  # the export has an order of the control group, at any date


def count_purchases(record: Record, orders: Lines) -> MailingOutcomes:
    later = orders
    clues = list(record.clues)
    if record.moment is not None and orders.time is not None:
        start = record.moment
        has_clock = (orders.time[orders.time != NO_TIME] % DAY).any()
        if not has_clock:  # the whole day of the mailing counts
            start -= start % DAY
        later = _select_period(orders, start, UNDATED)
        earlier = _select_period(orders, start - PAST, start - 1)
    else:
        earlier = orders.only(np.zeros(len(orders), bool))
    owners = _Owners(record, orders)
    kept = net_of_returns(later, INTERACTIONS)
    outcomes = {}
    if record.offers is not None:
        outcomes["listed_items"] = _count_listed_items(record, kept, owners)
        is_whole = outcomes["listed_items"] == np.bincount(
            record.offers["user"], minlength=len(record.users)
        )
        if orders.price is None and orders.time is None and is_whole[~record.is_control].all():
            raise CfgraphError(
                f"{orders.source} holds every item that was mailed, and no date or price, so "
                "it looks like the mailing itself. Give the export of orders."
            )
    outcomes["buyers"] = (owners.total(kept, np.ones(len(kept))) > 0).astype(float)
    clues.append(owners.total(earlier, np.ones(len(earlier))))
    if orders.price is not None:
        outcomes["revenue"] = _sum_revenue(later, owners)
        clues.append(_sum_revenue(earlier, owners))
    period = None
    if later.time is not None and len(later):
        period = int(later.time.min()), int(later.time.max())
    # A few customers spend most of the money, and the chance to buy at all levels off.
    clues += [np.sqrt(np.maximum(clue, 0)) for clue in clues]
    has_control = owners.total(orders, np.ones(len(orders)))[record.is_control].any()
    return MailingOutcomes(outcomes, clues, period, not len(later), bool(has_control))


def read_orders(source: RatingsSource, options: ReadOptions) -> Lines:
    """MailingOutcomes with their quantities and prices, and the returns beside them."""
    lines = read_lines(source, with_ignored_ids(replace(options, feedback="interactions")))
    names = lines.facts.get("columns", {})
    if "order" in names and names["order"] == names.get("user"):
        raise CfgraphError(
            f"{lines.source} names no customer, so its orders belong to neither group. Name the "
            f"customers' column with {option('user_column')}, or export it too."
        )
    skipped = Counter(lines.skipped)
    del skipped[not_positive("quantity")]  # returns are not skipped here
    report_skipped(replace(lines, skipped=skipped, guests=None))
    if lines.guests:
        notice(
            f"{lines.source}: {counted(len(lines.guests), 'row')} without a customer, which count "
            "for neither group."
        )
    quantities: Floats = np.ones(len(lines))
    if lines.is_quantity and lines.value is not None:
        quantities = lines.value
    price = lines.price
    if price is not None:  # a refund or a voucher may have its minus sign in either column
        quantities = np.where(price < 0, -np.abs(quantities), quantities)
    lines = as_interactions(replace(lines, value=quantities, is_quantity=True, price=price))
    if lines.is_graded:
        lines = lines.without(np.asarray(lines.value) < 1, None)
    lines = with_refunds_itemised(with_accounts(replace(lines, guests=None)))
    if lines.time is not None and not (lines.time != NO_TIME).any():
        lines = replace(lines, time=None)
    return _fill_prices(_drop_second_refunds(lines))


def _drop_second_refunds(lines: Lines) -> Lines:
    """An order marked as refunded is gone already, so its credit note takes off no more."""
    if not (lines.returns and lines.withdrawn):
        return lines
    returns = lines.returns
    gone = lines.withdrawn.named_rows().over(returns.users, returns.items)
    is_second = np.isin(pair_keys(returns.rows), pair_keys(gone))
    return replace(lines, returns=returns.only(~is_second))


def _fill_prices(lines: Lines) -> Lines:
    """A line without a price gets its item's usual one."""
    if lines.price is None:
        return lines
    usual = usual_prices(lines)

    def filled(some: Lines) -> Lines:
        prices = np.array([usual.get(text, np.nan) for text in some.items.texts])[some.item]
        if some.price is not None:
            prices = np.where(np.isnan(some.price), prices, np.abs(some.price))
        return replace(some, price=prices)

    lacking = int(np.isnan(lines.price).sum())
    if lacking:
        notice(
            f"{lines.source}: {counted(lacking, 'row')} without a price, counted at the item's "
            "usual one, or else at 0."
        )
    return replace(filled(lines), returns=lines.returns and filled(lines.returns))


def _select_period(lines: Lines, first: int, last: int) -> Lines:
    def inside(some: Lines) -> Lines:
        times = np.asarray(some.time)
        return some.only((times >= first) & (times <= last))

    return replace(inside(lines), returns=lines.returns and inside(lines.returns))


class _Owners:
    """Finds the record's customers and items among those of the orders."""

    def __init__(self, record: Record, orders: Lines) -> None:
        self._size = len(record.users)
        self.users = _Matching(record.users, orders.users)
        self.items = _Matching(record.items, orders.items)
        if len(orders) and (self.users.places(orders.users) < 0).all():
            raise CfgraphError(
                f"No customer of {record.source} ({listed(record.users.texts, 2)}) is in "
                f"{orders.source} ({listed(orders.users.texts, 2)}). If their ids are in another "
                f"column, name it with {option('user_column')}. If not, nobody has ordered yet, "
                "and it is too early to tell."
            )
        if (
            record.offers is not None
            and len(orders)
            and (self.items.places(orders.items) < 0).all()
        ):
            notice(
                f"No listed item, such as {quoted(record.items.texts[0])}, is in {orders.source}. "
                f"If their ids are in another column, name it with {option('item_column')}."
            )

    def total(self, lines: Lines, values: Floats) -> Floats:
        owner = self.users.places(lines.users)[lines.user]
        return np.bincount(owner + 1, values, self._size + 1)[1:].astype(float)


class _Matching:
    """A spreadsheet turns 007 into 7. Where only one file has such zeros, they do not count."""

    def __init__(self, own: Vocabulary, other: Vocabulary) -> None:
        self._own = own
        self._is_loose = _are_padded(own.texts).any() != _are_padded(other.texts).any()
        if self._is_loose:
            self._own = Vocabulary(_strip_zeros(own.texts))
            for ids in (own, other):
                is_twin = pd.Index(_strip_zeros(ids.texts)).duplicated(keep=False)
                if is_twin.any():
                    raise CfgraphError(
                        f"Only one of the files has ids with leading zeros, and without them "
                        f"{listed(ids.texts[is_twin], 2)} cannot be told apart. Give both files "
                        "as they were first written."
                    )

    def places(self, ids: Vocabulary) -> Indices:
        return self._own.find(_strip_zeros(ids.texts) if self._is_loose else ids.texts)


def _strip_zeros(texts: np.ndarray) -> np.ndarray:
    return np.array([_PADDING.sub("", text) for text in texts], object)


def _are_padded(texts: np.ndarray) -> Flags:
    return _strip_zeros(texts) != texts


def _count_listed_items(record: Record, kept: Lines, owners: _Owners) -> Floats:
    assert record.offers is not None
    user = owners.users.places(kept.users)[kept.user]
    item = owners.items.places(kept.items)[kept.item]
    taken = pd.DataFrame({"user": user, "item": item}).drop_duplicates()
    hits = taken.merge(record.offers)
    return np.bincount(hits["user"], minlength=len(record.users)).astype(float)


def _sum_revenue(lines: Lines, owners: _Owners) -> Floats:
    def amounts(some: Lines) -> Floats:
        return owners.total(some, np.nan_to_num(np.asarray(some.value) * np.asarray(some.price)))

    refunds = amounts(lines.returns) if lines.returns else 0
    return (amounts(lines) - refunds).round(6)  # so that a full return leaves exactly nothing
