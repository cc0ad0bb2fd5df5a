"""A table's rows as indices and numbers, with unusable rows refused or counted."""

from collections import Counter
from collections.abc import Callable
from dataclasses import replace
from functools import reduce
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from cfgraph.base.arrays import Array, Flags, Indices, distinct
from cfgraph.base.errors import CfgraphError, quoted
from cfgraph.base.spelling import option
from cfgraph.base.threads import parallel
from cfgraph.data.formats.dates import parse_planned_times
from cfgraph.data.formats.names import names_a_visit
from cfgraph.data.formats.options import ReadOptions
from cfgraph.data.formats.table import ROUNDED_ID, Column, is_filled
from cfgraph.data.ids import Vocabulary
from cfgraph.data.lines import Lines, nobody
from cfgraph.data.orders.settling import HANDED_BACK, LENT, OTHER
from cfgraph.data.reading import order_lines
from cfgraph.data.reading.checks import guest_account, markers
from cfgraph.data.reading.columns import Columns
from cfgraph.data.rows import order_codes
from cfgraph.data.times import DAY, NO_TIME, UNDATED

CANCELLED = "of cancelled or refunded orders"


def parse_lines(
    columns: Columns,
    keeps_bare: bool = False,
    keeps_open: bool = False,
    is_export: bool = False,
    keys: Indices | None = None,
) -> Lines:
    """Without a user column, every row belongs to one user whose id is empty.

    `keeps_bare` keeps the rows that have no rating. `keeps_open` is for a visit in progress: a row
    without a time gets `UNDATED`, and one without an order -1. In an export, NULL may be no id.
    `keys` tell a store's events apart, whose orders therefore keep their numbers.
    """
    table = columns.table
    roles = columns.roles
    options = columns.options
    is_rated = "rating" in roles and options.feedback != "interactions"
    measure = "rating" if is_rated or not roles.keys() & {"quantity", "event"} else "quantity"
    events = order_lines.EventColumn(columns) if "event" in roles else None
    parsed = _parsed(columns, measure)
    (users, user), (items, item) = parsed["user"], parsed["item"]
    time, (order_of, hashes) = parsed.get("time", (None,))[0], parsed.get("order", (None, None))
    titles = roles["title"].parse_titles() if is_export and "title" in roles else None
    logins = None
    if is_export:
        items, item = items.without(markers(columns, "item", items, is_rated), item)
        users, user = users.without(markers(columns, "user", users, is_rated), user)
    if titles is not None and events is None:
        items, item = _named_by_title(items, item, titles)
    if "device" in roles:
        users, user, logins = order_lines.with_devices(columns, users, user, time)
    # A list is an order, unless it is all that its user did, one after another.
    lists = table.records if order_of is None and not is_rated else None
    if lists is not None and not (options.ordered and len(distinct(lists)) == len(distinct(user))):
        order_of, hashes = lists, np.zeros(len(table) + lists.max() + 1, int)
    is_visit = "order" in roles and ("event" in roles or names_a_visit(roles["order"].name))
    if is_visit and time is not None and keys is None:
        hashes = np.zeros_like(hashes)  # it may have an item many times, so times tell lines apart
    columns.statuses = [] if is_rated else order_lines.status_columns(columns)
    heads = None
    has_gaps = columns.statuses or (user < 0).any() or time is not None
    if not is_rated and "user" in roles and has_gaps:
        is_undated = None if time is None else time == NO_TIME
        heads = order_lines.first_lines(user, is_undated, order_of, columns.plan)
    if heads is not None:
        user = np.where(user < 0, user[heads], user)
        time = None if time is None else np.where(time == NO_TIME, time[heads], time)
        order_of = None if order_of is None else np.where(order_of < 0, order_of[heads], order_of)
    is_screened = is_export and (not is_rated or options.guest_id)
    if is_screened and (guest := guest_account(columns, users, user, order_of)):
        table.facts["guest_id"] = columns.plan.guesses["guest_id"] = guest
        users, user = users.without([] if guest == "none" else [guest], user)
    used = {*parsed, "title", "device"} | (set() if is_rated else {"event"})
    names = {role: column.name for role, column in roles.items() if role in used}
    codes = None
    if order_of is not None:
        # Rows without a number are one order a day, and not one for the user's whole history.
        days = 0 if time is None else pd.factorize(time // DAY)[0]
        numbers = np.where(order_of < 0, len(hashes) + days, order_of)
        codes = order_codes(user, numbers, hashes[order_of])
        codes = np.where(order_of < 0, -1, codes) if keeps_open else codes
    values = parsed[measure][0] if measure in parsed else None
    if values is not None and is_rated and events is not None and events.is_rating.any():
        values = np.where(events.is_rating, values, np.nan)  # another event's value is no rating
    lines = Lines(table.source, users, items, user, item, values, time, codes, title=titles)
    lines.key = keys
    lines.uses_every_id = logins is None
    lines.is_quantity = "quantity" in parsed
    if is_export and not is_rated:
        lines.price = order_lines.unit_prices(columns, values if lines.is_quantity else None)
        lines.receipt = None if events is None else order_lines.receipts_of(columns)
    if logins is not None:
        lines = lines.with_aside("logins", _undated_as_latest(logins))
    lines.where = table.where
    lines.facts = dict(sorted(table.facts.items())) | {"columns": names}
    lines.skipped = +Counter(table.skipped)
    is_guest = np.False_ if is_rated or order_of is None else (user < 0) & (order_of >= 0)
    unusable = _unusable_ids(columns, lines, is_guest)
    dropped = reduce(np.logical_or, unusable.values())
    for role in [role for role in ("rating", "quantity", "time") if role in parsed]:
        bad = unusable[f"with an unreadable {role}"] = parsed[role][1] & ~dropped
        refuse_bad(roles[role], role, bad, options)
        dropped = dropped | bad
    refunds = None
    if events is not None:
        is_declined = events.is_declined()
        declined = replace(lines, value=None).only(is_declined & ~dropped & (user >= 0)).bare()
        lines = lines.with_aside("declined", _undated_as_latest(declined))
        if is_rated:  # a rating beside it still counts
            is_declined &= np.isnan(lines.rows.value)
        unusable["that decline an item, which is then never offered to that user"] = is_declined
    if events is not None and not is_rated:
        lines = order_lines.with_refunded_orders(lines, events.is_refund)
        # Among a request's entries, a bare item is one that the user has.
        lines, refunds = events.weigh(lines, ~dropped, None if is_export else 1.0)
        is_idle = ~(lines.rows.value > 0)
        unusable["that show no interest, such as removals, refunds and lists shown"] = is_idle
    if columns.statuses:
        fate = order_lines.fates(columns, heads)
        lines.facts["statuses"] = [column.name for column in columns.statuses]
        lines, unusable[CANCELLED] = _with_fates(lines, fate, dropped)
        # The quantity that each line sends back: 0 for a refunded order's, and NaN for a sale.
        refunds = np.where(fate == order_lines.REFUNDED, 0, np.nan if refunds is None else refunds)
        if lines.value is not None and lines.is_quantity:
            is_credit = (lines.value < 0) & (fate >= order_lines.RETURNED)
            refunds[is_credit] = -lines.value[is_credit]
    if lines.value is not None and not keeps_bare:
        unusable[f"without a {measure}"] = np.isnan(lines.value)
    elif lines.value is not None and not is_rated:  # a bare item is one unit
        lines = replace(lines, value=np.nan_to_num(lines.value, nan=1.0))
    if refunds is not None:
        is_sent_back = ~np.isnan(refunds) & ~dropped & (user >= 0)
        sent_back = replace(lines, value=refunds, status=None).only(is_sent_back)
        lines = lines.with_aside("returns", _undated_as_latest(sent_back))
    lines = lines.without_any(unusable)
    lines = lines if is_export else _fill_times(lines, keeps_open)
    return lines.with_guests_apart(lines.user < 0) if is_guest.any() else lines


def _unusable_ids(columns: Columns, lines: Lines, is_guest: Any) -> dict[str, Flags]:
    """By the reason."""
    roles = columns.roles
    is_blank = (lines.item < 0) & ((lines.user < 0) | ("user" not in roles))
    unusable = {"without a user or an item": is_blank}
    if columns.table.names and columns.table.is_text:  # exports may have been joined end to end
        item = lines.items.find([roles["item"].name])[0]
        user = lines.users.find([roles["user"].name])[0] if "user" in roles else 0
        if item >= 0 and user >= 0:
            unusable["that repeat the header"] = (lines.item == item) & (lines.user == user)
    unusable["without a user"] = (lines.user < 0) & ~is_guest
    unusable["without an item"] = lines.item < 0
    for column in columns.listed("parent") + columns.planned_as("parent"):
        roles["parent"] = column
        is_part = column.test(lambda id_: id_ != "0" and is_filled(id_))
        unusable["that are a variant or a part of another line"] = is_part
    if columns.table.is_text:
        unusable["with an id that a spreadsheet has rounded"] = _rounded_ids(lines, columns.options)
    return unusable


def _with_fates(lines: Lines, fate: Indices, dropped: Flags) -> tuple[Lines, Flags]:
    """With their statuses and with the withdrawn ones aside; and which lines are undone."""
    of_loans = [fate == order_lines.ON_LOAN, fate == order_lines.RETURNED]
    lines.status = np.select(of_loans, [LENT, HANDED_BACK], OTHER).astype(np.int8)
    is_outdated = order_lines.are_outdated(lines, fate)
    is_undone = fate >= order_lines.UNPAID
    if lines.time is not None or lines.order is not None:  # which tell what purchase was cancelled
        quantities = np.nan_to_num(lines.rows.value, nan=1.0)
        is_withdrawn = is_undone & ~dropped & ~is_outdated & (quantities > 0)
        quantities[fate == order_lines.UNPAID] = 0  # a later export may show it as paid
        withdrawn = replace(lines, value=quantities, status=None).only(is_withdrawn)
        lines = order_lines.set_aside(lines, "withdrawn", _undated_as_latest(withdrawn))
    return lines, is_undone | is_outdated


def _named_by_title(items: Vocabulary, item: Indices, titles: Array) -> tuple[Vocabulary, Indices]:
    """A product without a code goes by its name."""
    rows = np.flatnonzero(item < 0)
    rows = rows[[is_filled(title) for title in titles[rows]]]
    if not len(rows):
        return items, item
    names, name = Vocabulary.of(pa.array(titles[rows], pa.string()))
    items, of_code, of_name = items.union(names)
    item = np.append(of_code, np.int32(-1))[item]
    item[rows] = of_name[name]
    return items, item


def _rounded_ids(lines: Lines, options: ReadOptions) -> Flags:
    """Such an id may stand for many customers, or many items."""
    found = np.zeros(len(lines), bool)
    for ids, indices in ((lines.users, lines.user), (lines.items, lines.item)):
        matches = pc.match_substring_regex(pa.array(ids.texts, pa.string()), ROUNDED_ID)
        if not matches.true_count:
            continue
        found |= np.append(matches, False)[indices]
        if not options.skip_bad_rows:
            row = int(found.argmax())
            raise CfgraphError(
                f"{lines.where(row)}: a spreadsheet has rounded the id "
                f"{quoted(ids.texts[indices[row]])}, so distinct ones may have merged. Export ids "
                f"as text, or skip such rows with {option('skip_bad_rows', True)}."
            )
    return found


def _parsed(columns: Columns, measure: str) -> dict[str, Any]:
    """By role, and side by side."""
    parsers: dict[str, Callable[[Column], Any]] = {
        "user": Column.parse_ids,
        "item": Column.parse_ids,
        measure: lambda column: column.parse_values(columns.options),
        "time": lambda column: parse_planned_times(column, columns.options),
        "order": order_lines.parse_orders,
    }
    roles = [role for role in parsers if role in columns.roles]
    is_long = len(columns.table) > 10**5
    results = parallel(lambda role: parsers[role](columns.roles[role]), roles, threaded=is_long)
    nameless = nobody(), np.zeros(len(columns.table), np.int32)
    return {"user": nameless} | dict(zip(roles, results, strict=True))


def _undated_as_latest(lines: Lines) -> Lines:
    if lines.time is None:
        return lines
    return replace(lines, time=np.where(lines.time == NO_TIME, UNDATED, lines.time))


def _fill_times(lines: Lines, keeps_open: bool) -> Lines:
    if lines.time is None or not (undated := lines.time == NO_TIME).any():
        return lines
    if undated.all():
        return replace(lines, time=None)
    if keeps_open:
        return _undated_as_latest(lines)
    facts = lines.facts | {"undated_rows": int(undated.sum())}
    oldest = lines.time[~undated].min()
    return replace(lines, time=np.where(undated, oldest - 1, lines.time), facts=facts)


def refuse_bad(column: Column, role: str, bad: Flags, options: ReadOptions) -> None:
    if bad.any() and not options.skip_bad_rows:
        row = bad.argmax()
        kind, remedy = "a number", "Correct it"
        if role == "time":
            kind = "a date"
            remedy = f"Set {option('date_format')} or {option('time_column', 'none')}"
        others = f" ({bad.sum() - 1:,} more rows are like it)" if bad.sum() > 1 else ""
        raise CfgraphError(
            f"{column.table.where(row)}: the {role} {column.quote(row)} is not {kind}{others}. "
            f"{remedy}, or skip such rows with {option('skip_bad_rows', True)}."
        )
