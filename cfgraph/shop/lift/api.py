"""`lift`: what a mailing's customers bought after it and before it, beside its control group."""

import re
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Unpack

import numpy as np
import pandas as pd

from cfgraph.base.arrays import Floats, Indices
from cfgraph.base.errors import CfgraphError, counted, listed, quoted
from cfgraph.base.notices import notice
from cfgraph.base.options import taking
from cfgraph.base.spelling import option
from cfgraph.data.assembly import report_skipped
from cfgraph.data.feedback import INTERACTIONS
from cfgraph.data.formats.options import ReadOptions, read_options
from cfgraph.data.ids import Vocabulary
from cfgraph.data.keywords import FileKeywords
from cfgraph.data.lines import Lines
from cfgraph.data.orders.merging import not_positive
from cfgraph.data.orders.settling import net_of_returns, with_accounts, with_refunds_itemised
from cfgraph.data.orders.usual import usual_prices
from cfgraph.data.reading.feedback import as_interactions
from cfgraph.data.reading.inputs import RatingsSource, TableSource
from cfgraph.data.reading.read import read_lines, with_ignored_ids
from cfgraph.data.rows import pair_keys
from cfgraph.data.times import DAY, NO_TIME, UNDATED, show_moment
from cfgraph.shop.lift.estimate import estimate
from cfgraph.shop.lift.record import Record, read_record
from cfgraph.shop.lift.wording import PAST, describe_result

_PADDING = re.compile(r"^0+(?=\d+$)")


@dataclass(frozen=True, eq=False)
class MailingOutcomes:
    """Each array has an entry for each customer of the record."""

    outcomes: dict[str, Floats]  # by metric
    clues: list[Floats]  # from before the mailing
    period: tuple[int, int] | None  # of the orders that count
    is_empty: bool  # there is no such order, of anybody
    has_control: bool  # the export has an order of the control group, at any date


@taking(ReadOptions)
def lift(
    record: TableSource,
    orders: RatingsSource,
    *,
    sent: object = None,
    control: float | None = None,
    **options: Unpack[FileKeywords],
) -> pd.DataFrame:
    """Measure what a mailing changed, against the control group that was held back from it.

    Args:
        record: The result of `recommend(control=...)`, as a frame or a path. Another system's needs
            the columns `user` and `group`, and for `listed_items` also `item`.
        orders: The orders since the mailing, in any form that `read_ratings` takes. Earlier rows
            do not count, and narrow the intervals.
        sent: The date of the mailing, in place of the record's.
        control: The share that another system drew, to check the groups' sizes against.
        **options: How to read the orders, as in `read_ratings`.

    Returns:
        A row per metric, with `metric, send, control, difference, lower, upper, head_start,
        sentence`, all per customer. `difference` is `send` less `control`, less the `head_start`
        that the customers' past foretold. `lower` and `upper` are its 95% interval, or NaN where
        too few have bought.
    """
    reading = read_options(options)
    mailing = read_record(record, sent, control, reading.date_format)
    lines = read_orders(orders, reading)
    purchases = count_purchases(mailing, lines)
    _say_what_counts(mailing, lines, purchases)
    rows = []
    for metric, outcomes in purchases.outcomes.items():
        found = estimate(outcomes, mailing.is_control, purchases.clues)
        if metric == "buyers":
            found = found._replace(
                lower=np.maximum(found.lower, -1), upper=np.minimum(found.upper, 1)
            )
        sentence = describe_result(metric, found, purchases.has_control)
        rows.append({"metric": metric, **found._asdict(), "sentence": sentence})
    return pd.DataFrame(rows)


def _say_what_counts(record: Record, orders: Lines, purchases: MailingOutcomes) -> None:
    control = int(record.is_control.sum())
    send = len(record.users) - control
    text = f"{counted(send, 'customer')} mailed, and {control:,} held back."
    if purchases.is_empty:
        since = "" if record.moment is None else f" since {show_moment(record.moment)}"
        notice(f"{text} {orders.source} has no customer's order{since}.")
        return
    if purchases.period is not None:
        first, last = map(show_moment, purchases.period)
        text += f" The orders that count run from {first} to {last}."
    notice(text)
    if orders.time is None:
        notice(f"{orders.source} has no dates, so all its rows are taken to follow the mailing.")
    elif record.moment is None:
        notice(
            f"{record.source} has no date, so all the orders are taken to follow the mailing. "
            f"If some came before it, give its date with {option('sent')}."
        )
    if record.offers is None:
        notice("There is no row for listed items, which needs the lists of both groups.")
    if orders.price is None:
        notice(f"There is no row for revenue, which needs prices ({option('price_column')}).")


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
    find_users = _match_ids(record.users, orders.users)
    find_items = _match_ids(record.items, orders.items)
    if len(orders) and (find_users(orders.users) < 0).all():
        raise CfgraphError(
            f"No customer of {record.source} ({listed(record.users.texts, 2)}) is in "
            f"{orders.source} ({listed(orders.users.texts, 2)}). If their ids are in another "
            f"column, name it with {option('user_column')}. If not, nobody has ordered yet, and "
            "it is too early to tell."
        )
    size = len(record.users)

    def total(lines: Lines, values: Floats | None = None) -> Floats:
        owner = find_users(lines.users)[lines.user]
        return np.bincount(owner + 1, values, size + 1)[1:].astype(float)

    def spend(lines: Lines) -> Floats:
        return total(lines, np.nan_to_num(np.asarray(lines.value) * np.asarray(lines.price)))

    def sum_revenue(lines: Lines) -> Floats:
        refunds = spend(lines.returns) if lines.returns else 0
        return (spend(lines) - refunds).round(6)  # so that a full return leaves exactly nothing

    kept = net_of_returns(later, INTERACTIONS)
    outcomes = {}
    if record.offers is not None:
        if len(orders) and (find_items(orders.items) < 0).all():
            notice(
                f"No listed item, such as {quoted(record.items.texts[0])}, is in {orders.source}. "
                f"If their ids are in another column, name it with {option('item_column')}."
            )
        taken = {
            "user": find_users(kept.users)[kept.user],
            "item": find_items(kept.items)[kept.item],
        }
        hits = pd.DataFrame(taken).drop_duplicates().merge(record.offers)
        outcomes["listed_items"] = np.bincount(hits["user"], minlength=size).astype(float)
        is_whole = outcomes["listed_items"] == np.bincount(record.offers["user"], minlength=size)
        if orders.price is None and orders.time is None and is_whole[~record.is_control].all():
            raise CfgraphError(
                f"{orders.source} holds every item that was mailed, and no date or price, so "
                "it looks like the mailing itself. Give the export of orders."
            )
    outcomes["buyers"] = (total(kept) > 0).astype(float)
    clues.append(total(earlier))
    if orders.price is not None:
        outcomes["revenue"] = sum_revenue(later)
        clues.append(sum_revenue(earlier))
    period = None
    if later.time is not None and len(later):
        period = int(later.time.min()), int(later.time.max())
    # A few customers spend most of the money, and the chance to buy at all levels off.
    clues += [np.sqrt(np.maximum(clue, 0)) for clue in clues]
    has_control = total(orders)[record.is_control].any()
    return MailingOutcomes(outcomes, clues, period, not len(later), bool(has_control))


def read_orders(source: RatingsSource, options: ReadOptions) -> Lines:
    """The purchases with their quantities and prices, and the returns beside them."""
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


def _match_ids(own: Vocabulary, other: Vocabulary) -> Callable[[Vocabulary], Indices]:
    """What finds the orders' ids among the record's `own`.

    A spreadsheet turns 007 into 7. Where only one file has such zeros, they do not count.
    """
    stripped = [_strip_zeros(ids) for ids in (own, other)]
    if (stripped[0] != own.texts).any() == (stripped[1] != other.texts).any():
        return lambda ids: own.find(ids.texts)
    for ids, texts in zip((own, other), stripped, strict=True):
        is_twin = pd.Index(texts).duplicated(keep=False)
        if is_twin.any():
            raise CfgraphError(
                f"Only one of the files has ids with leading zeros, and without them "
                f"{listed(ids.texts[is_twin], 2)} cannot be told apart. Give both files as they "
                "were first written."
            )
    loose = Vocabulary(stripped[0])
    return lambda ids: loose.find(_strip_zeros(ids))


def _strip_zeros(ids: Vocabulary) -> np.ndarray:
    return np.array([_PADDING.sub("", text) for text in ids.texts], object)
