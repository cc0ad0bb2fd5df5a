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

from cfgraph.base.arrays import Flags, Floats, Indices
from cfgraph.base.errors import CfgraphError, quoted
from cfgraph.base.spelling import option
from cfgraph.base.threads import parallel
from cfgraph.data.ids import Vocabulary, undefuse
from cfgraph.data.lines import Lines, nobody
from cfgraph.data.period import plausible_period, visits_of
from cfgraph.data.rows import order_codes
from cfgraph.data.times import DAY, UNDATED
from cfgraph.io import cells, order_lines
from cfgraph.io.checks import guest_account, markers
from cfgraph.io.columns import Columns, Roles
from cfgraph.io.dates import NO_TIME, parse_times
from cfgraph.io.events import DECLINE, REFUND, kind_of, weights_of
from cfgraph.io.names import names_a_visit
from cfgraph.io.options import ReadOptions
from cfgraph.io.prices import unit_prices
from cfgraph.io.table import Table


def parse_lines(
    columns: Columns, keeps_bare: bool = False, keeps_open: bool = False, is_export: bool = False
) -> Lines:
    """Without a user column, every row belongs to one user whose id is empty.

    `keeps_bare` keeps the rows that have no rating. `keeps_open` is for a visit in progress: a row
    without a time gets `UNDATED`, and one without an order -1. In an export, NULL may be no id.
    """
    table, roles, options = columns.table, dict(columns.roles), columns.options
    order = ("quantity", "rating") if options.feedback == "interactions" else ("rating", "quantity")
    measure = next((role for role in order if role in roles), None)
    is_rated = measure == "rating" and options.feedback != "interactions"
    events = table.columns[roles["event"]] if "event" in roles else None
    if is_rated or "event" in roles:
        roles.pop("event" if is_rated else "rating", None)
        measure = measure if measure in roles else None
    parsed = _parsed(table, roles, measure, options)
    (users, user), (items, item) = parsed["user"], parsed["item"]
    if is_export:
        items, item = items.without(markers(items, is_rated), item)
        users, user = users.without(markers(users, is_rated, "order" in roles), user)
    time, (order_of, hashes) = parsed.get("time", (None,))[0], parsed.get("order", (None, None))
    is_unnumbered = order_of is None and not is_rated
    if is_unnumbered and table.records is not None and not _are_sequences(columns, user):
        order_of, hashes = table.records, np.zeros(len(table) + table.records.max() + 1, int)
    if "order" in roles and _is_log_of_visits(table, roles):
        hashes = np.zeros_like(hashes)
    statuses, heads = [] if is_rated else order_lines.status_columns(columns), None
    if not is_rated and "user" in roles and (statuses or (user < 0).any() or time is not None):
        heads = order_lines.first_lines(user, None if time is None else time == NO_TIME, order_of)
    if heads is not None:
        user = np.where(user < 0, user[heads], user)
        time = None if time is None else np.where(time == NO_TIME, time[heads], time)
        order_of = None if order_of is None else np.where(order_of < 0, order_of[heads], order_of)
    is_screened = is_export and (not is_rated or options.guest_id)
    if is_screened and (guest := guest_account(columns, users, user, order_of)):
        table.facts["guest_id"] = guest
        users, user = users.without([] if guest == "none" else [guest], user)
    used = {*parsed, "title", "event"}
    names = {role: table.name_of(at) for role, at in roles.items() if role in used}
    codes = None
    if order_of is not None:
        # Rows without a number are one order a day, and not one for the user's whole history.
        days = 0 if time is None else pd.factorize(time // DAY)[0]
        numbers = np.where(order_of < 0, len(hashes) + days, order_of)
        codes = order_codes(user, numbers, hashes[order_of])
        codes = np.where(order_of < 0, -1, codes) if keeps_open else codes
    values = parsed[measure][0] if measure else None
    lines = Lines(table.source, users, items, user, item, values, time, codes, uses_every_id=True)
    lines.is_quantity = measure == "quantity"
    if is_export and not is_rated:
        lines.price = unit_prices(columns, values if lines.is_quantity else None)
    lines.titles = titles_of(table, roles["title"], items, item) if "title" in roles else {}
    lines.where = table.where
    lines.facts = dict(sorted(table.facts.items())) | {"columns": names}
    lines.skipped = +Counter(table.skipped)
    blank = (item < 0) & ((user < 0) | ("user" not in roles))
    is_guest = np.False_ if is_rated or order_of is None else (user < 0) & (order_of >= 0)
    unusable: dict[str, Flags] = {
        "without a user or an item": blank,
        "that repeat the header": _repeats_header(table, roles, lines),
        "without a user": (user < 0) & ~is_guest,
        "without an item": item < 0,
    }
    for at in columns.listed("parent"):
        is_part = cells.per_row(table.columns[at], lambda id_: id_ != "0" and cells.is_filled(id_))
        unusable["that are a variant or a part of another line"] = is_part
    if table.is_text:
        unusable["with an id that a spreadsheet has rounded"] = _rounded_ids(lines, options)
    dropped = reduce(np.logical_or, unusable.values())
    for role in [role for role in ("rating", "quantity", "time") if role in parsed]:
        bad = unusable[f"with an unreadable {role}"] = parsed[role][1] & ~dropped
        refuse_bad(table, roles[role], role, bad, options)
        dropped = dropped | bad
    refunds = None
    if events is not None:
        texts = cells.distinct_texts(events)[1]
        words = columns.words("events", texts)
        kinds = {text: kind_of(text, words) for text in texts}
        is_declined = cells.per_row(events, lambda text: kinds[text] == DECLINE)
        declined = replace(lines, value=None).only(is_declined & ~dropped & (user >= 0))
        lines = lines.with_aside("declined", _undated_as_latest(declined))
        if is_rated:  # a rating beside it still counts
            is_declined &= np.isnan(lines.named_rows().rows.value)
        unusable["that decline an item, which is then never offered to that user"] = is_declined
    if "event" in roles:
        lines, refunds = _weighted(lines, events, kinds, ~dropped, options)
        is_idle = ~(lines.named_rows().rows.value > 0)
        unusable["that show no interest, such as removals and refunds"] = is_idle
    if statuses:
        fate = order_lines.fates(columns, statuses, heads)
        lines.facts["statuses"] = list(map(table.name_of, statuses))
        unusable["of cancelled or refunded orders"] = fate > 0
        lines = _with_withdrawn(lines, np.where(dropped, 0, fate))
        if refunds is None:
            refunds = np.full(len(lines), np.nan)
        is_negative = lines.named_rows().rows.value < 0
        refunds[fate == order_lines.REFUNDED] = 0
        if lines.value is not None and lines.is_quantity:
            refunds[is_negative & (fate > 0)] = -lines.value[is_negative & (fate > 0)]
    if lines.value is not None and not keeps_bare:
        unusable[f"without a {measure}"] = np.isnan(lines.value)
    if refunds is not None:
        sent_back = replace(lines, value=refunds).only(~np.isnan(refunds) & ~dropped & (user >= 0))
        lines = lines.with_aside("returns", _undated_as_latest(sent_back))
    lines = lines.without_any(unusable)
    lines = _fill_times(lines, keeps_open)
    return lines.with_guests_apart() if is_guest.any() else lines


def _are_sequences(columns: Columns, user: Indices) -> bool:
    """Whether each list of items is all that its user did, one after another, and so no order."""
    records = np.asarray(columns.table.records)
    return columns.options.ordered and len(np.unique(records)) == len(np.unique(user))


def _rounded_ids(lines: Lines, options: ReadOptions) -> Flags:
    """Such an id may stand for many customers, or many items."""
    found = np.zeros(len(lines), bool)
    for ids, indices in ((lines.users, lines.user), (lines.items, lines.item)):
        matches = pc.match_substring_regex(pa.array(ids.texts, pa.string()), cells.ROUNDED_ID)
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


def _is_log_of_visits(table: Table, roles: Roles) -> bool:
    """A visit may have an item many times, so there the time tells lines apart, not the number."""
    return "time" in roles and ("event" in roles or names_a_visit(table.name_of(roles["order"])))


def _with_withdrawn(lines: Lines, fate: Indices) -> Lines:
    """The value of an unpaid line is 0, since a later export may show it as paid."""
    if lines.time is None and lines.order is None:
        return lines  # nothing tells which purchase was cancelled
    quantities = np.nan_to_num(lines.named_rows().rows.value, nan=1.0)
    marked = replace(lines, value=np.where(fate == order_lines.UNPAID, 0, quantities))
    withdrawn = _undated_as_latest(marked.only((fate > 0) & (quantities > 0))).with_guests_apart()
    for each in filter(None, (replace(withdrawn, guests=None), withdrawn.guests)):
        lines = lines.with_aside("withdrawn", each)
    return lines


def _parsed(table: Table, roles: Roles, measure: str | None, options: ReadOptions) -> dict:
    nameless = nobody(), np.zeros(len(table), np.int32)
    parsers: dict[str, Callable[[], Any]] = {
        "user": lambda: cells.parse_ids(table, roles["user"]) if "user" in roles else nameless,
        "item": lambda: cells.parse_ids(table, roles["item"]),
    }
    if measure:
        parsers[measure] = lambda: cells.parse_values(table, roles[measure], options)
    if "time" in roles:
        formats = options.date_format, options.usual_date_order
        parsers["time"] = lambda: parse_times(table, roles["time"], *formats)
    if "order" in roles:
        parsers["order"] = lambda: order_lines.parse_orders(table.columns[roles["order"]])
    results = parallel(lambda job: job(), list(parsers.values()), threaded=len(table) > 10**5)
    return dict(zip(parsers, results, strict=True))


def _weighted(
    lines: Lines, column: Any, kinds: dict[str, str | None], usable: Flags, options: ReadOptions
) -> tuple[Lines, Floats]:
    """With each event's weight as its value; and the quantity of each refund, or NaN."""
    codes, names = cells.distinct_texts(column)
    counts = np.bincount(codes[usable] + 1, minlength=len(names) + 1)[1:].tolist()
    seen = [(name, count) for name, count in zip(names, counts, strict=True) if name and count]
    by_name = weights_of({n: kinds[n] for n, _ in seen}, options.event_weight or {}, lines.source)
    weights = np.array([*(by_name.get(name, 1.0) for name in names), 1.0])[codes]
    given = np.ones(len(lines)) if lines.value is None else np.nan_to_num(lines.value, nan=1.0)
    is_refund = np.array([*(kinds[name] == REFUND for name in names), False])[codes]
    is_refund |= (weights >= 1) & (given < 0)
    totals = sum((Counter({kinds[name] or name: count}) for name, count in seen), Counter[str]())
    quantities = np.maximum(np.abs(given), 1)
    values = np.where(is_refund, 0, np.where(weights >= 1, quantities, weights))
    weighted = replace(lines, value=values, is_quantity=True, events=totals)
    return weighted, np.where(is_refund, quantities, np.nan)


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
    times = lines.time[~undated]
    period = plausible_period(visits_of(times, lines.user[~undated]))
    oldest = times[times >= period.start].min()  # and not a mistyped one
    return replace(lines, time=np.where(undated, oldest - 1, lines.time), facts=facts)


def _repeats_header(table: Table, roles: Roles, lines: Lines) -> Flags:
    """Exports that were joined end to end have their header again in the middle."""
    item = lines.items.find([table.name_of(roles["item"])])[0]
    if item < 0 or not (table.names and table.is_text):
        return np.zeros(len(table), bool)
    user = lines.users.find([table.name_of(roles["user"])])[0] if "user" in roles else 0
    return (lines.item == item) & (lines.user == user) & (user >= 0)


def refuse_bad(table: Table, at: int, role: str, bad: Flags, options: ReadOptions) -> None:
    if bad.any() and not options.skip_bad_rows:
        row = int(np.argmax(bad))
        kind, remedy = "a number", "Correct it"
        if role == "time":
            kind = "a date"
            remedy = f"Set {option('date_format')} or {option('time_column', 'none')}"
        others = f" ({bad.sum() - 1:,} more rows are like it)" if bad.sum() > 1 else ""
        text = quoted(cells.cell_text(table.columns[at], row))
        raise CfgraphError(
            f"{table.where(row)}: the {role} {text} is not {kind}{others}. {remedy}, or skip such "
            f"rows with {option('skip_bad_rows', True)}."
        )


def titles_of(table: Table, at: int, items: Vocabulary, item: Indices) -> dict[str, str]:
    """Each item's most frequent title: exports also put remarks such as "damaged" there."""
    codes, texts = cells.distinct_texts(table.columns[at])
    if table.is_text:
        texts = undefuse(pa.array(texts, pa.string())).to_pylist()
    usable = (item >= 0) & np.array([*map(bool, texts), False])[codes]
    keys = item[usable].astype(np.int64) * len(texts) + codes[usable]
    pairs, counts = np.unique(keys, return_counts=True)
    by_frequency = pairs[np.argsort(counts, kind="stable")].tolist()
    return {items.texts[pair // len(texts)]: texts[pair % len(texts)] for pair in by_frequency}
