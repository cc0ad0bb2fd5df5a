"""From a table in any layout to `Lines`. Where names and values disagree, the values decide."""

import re
from collections import Counter
from dataclasses import replace

import numpy as np

from cfgraph.base.arrays import Array
from cfgraph.base.errors import CfgraphError, quoted
from cfgraph.base.notices import notice
from cfgraph.base.spelling import option
from cfgraph.data.formats import names
from cfgraph.data.formats.baskets import with_a_row_per_item
from cfgraph.data.formats.names import LAST_RESORT, TOTAL, role_name, role_of
from cfgraph.data.formats.options import ReadOptions
from cfgraph.data.formats.table import MARKS, Column, Table, text_cells
from cfgraph.data.ids import Vocabulary
from cfgraph.data.lines import COUNTED_USERS, STAND_INS, Lines
from cfgraph.data.plan import RATING_EVENTS, UNUSED
from cfgraph.data.reading.checks import ENOUGH, check_guesses
from cfgraph.data.reading.columns import Columns, list_names
from cfgraph.data.reading.events import is_a_rating
from cfgraph.data.reading.parsing import parse_lines, refuse_bad
from cfgraph.data.reading.planning import (
    has_customers,
    learn_columns,
    with_planned_columns,
    with_planned_names,
)
from cfgraph.data.reading.profile import Profile
from cfgraph.data.scale import looks_like_counts

_ACTS = ("user", "order", "rating", "event")  # a catalogue has no such column
_OF_AN_ORDER = re.compile(r"total|amount|sum|tax|disc|time|date|day|hour|week|method|payment")
_WIDE_SAMPLE = 49  # columns beside the first, which show what the others hold
_MARGIN = -2  # the row of totals


def lines_of(table: Table, options: ReadOptions) -> Lines:
    if not len(table):
        nobody = Vocabulary.counting(0)
        return Lines(table.source, nobody, nobody, np.zeros(0, np.int32), np.zeros(0, np.int32))
    table = with_planned_names(table, options)
    columns = Columns(table, with_planned_columns(options, table))
    if is_wide(columns):
        return wide_lines(columns)
    table = with_a_row_per_item(table, columns.options)
    table = _with_record_numbers(table, with_planned_columns(options, table))
    columns = Columns(table, with_planned_columns(options, table))
    if columns.export.is_catalogue and not (columns.roles or any(map(columns.candidates, _ACTS))):
        raise CfgraphError(
            f"{table.source} is a catalogue ({columns.export.name}), and has no orders or ratings. "
            f"Give it as {option('items')}, beside a file of those."
        )
    name_columns(columns)
    _keep_the_stand_in(columns)
    if columns.is_first and "item" in columns.roles and "item" not in columns.settled:
        _check_the_item(columns)
    _find_the_item_of_orders(columns)
    _find_the_tills_orders(columns)
    columns.by_position("user", "item")
    if "user" not in columns.roles:
        raise CfgraphError(
            f"{table.source} has no orders that could stand in for users. Name the column of one "
            f"or the other, with {option('order_column')} or {option('user_column')}."
        )
    columns.by_values()
    _find_the_ratings_of_events(columns)
    _note_a_stand_in(columns)
    columns.by_content()
    columns.name_unused()
    if columns.export.name:
        table.facts["export"] = columns.export.name
    if not table.names and not columns.settled >= {"user", "item"} and "layout" not in table.facts:
        taken = ", ".join(f"{own.at + 1} is the {role}" for role, own in columns.roles.items())
        notice(
            f"{table.source} has no header, so its columns were taken by position: {taken} "
            f"({option('user_column')} and the like override it)."
        )
    lines = parse_lines(columns, is_export=True)
    check_guesses(columns, lines)
    learn_columns(columns, lines)
    return lines


def name_columns(columns: Columns) -> None:
    roles = columns.roles
    if columns.listed("order"):  # before a "Name" is taken for the title
        columns.by_name("order")
    _find_the_devices(columns)
    columns.by_name("user", "item", "rating", "quantity", "time", "title", "event")
    is_log = columns.export.name and {"event", "rating"} <= roles.keys() - columns.settled
    if is_log and roles["rating"].filled_share() < 0.5:
        del roles["rating"]  # of the few reviews among a shop's events
    if "item" not in roles and "title" in roles:
        roles["item"] = roles.pop("title")
    if not {"user", "item"} <= roles.keys():
        return
    is_author = "user" not in columns.settled and "author" in roles["user"].name.lower()
    if is_author and roles["user"].follows_from(roles["item"]):
        del roles["user"]  # who wrote the item, and not who wrote the review
        return
    columns.by_name("order")


def _find_the_devices(columns: Columns) -> None:
    """A log of events may know a visitor by their device, and by their account once they log in."""
    if not columns.table.names or not ("event" in columns.roles or columns.candidates("event")):
        return
    known = columns.planned_as("device")
    devices = known + [column for column in columns.free() if names.names_a_device(column.name)]
    devices = [column for column in devices if column not in columns.roles.values()]
    accounts = [columns.roles["user"]] if "user" in columns.roles else []
    if columns.is_open("user"):
        accounts = columns.candidates("user") + columns.empty_users()
    accounts = [c for c in accounts if not (c.is_named("order") or names.names_a_device(c.name))]
    if devices and accounts:
        columns.roles |= {"user": accounts[0], "device": devices[0]}
    elif known and columns.is_open("user"):  # nobody logged in, and the export left out the column
        columns.roles["user"] = known[0]


def _find_the_ratings_of_events(columns: Columns) -> None:
    """An event that is a rating has its size in the event's value."""
    roles = columns.roles
    known = columns.planned_as("event value")
    values = known + columns.listed("value", "eventvalue value")
    if "event" not in roles or "rating" in roles or not values:
        return
    is_rating = roles["event"].sample.test(is_a_rating)
    may_be_rated = columns.is_open("rating") and columns.options.feedback != "interactions"
    if may_be_rated and is_rating.mean() >= 0.5 and columns.is_first:
        roles["rating"] = values[0]
        if columns.options.feedback == "auto":
            columns.plan.guesses[RATING_EVENTS] = values[0].name
    elif is_rating.any() or known:
        roles["event value"] = values[0]


def _find_the_item_of_orders(columns: Columns) -> None:
    """Where only the order is named, the item is the one id that differs between its lines."""
    order = columns.find_order()
    if order is None or {"item", "rating"} & columns.roles.keys() or not columns.table.names:
        return
    ids = [own for own in columns.free() if columns.is_id(own) and not own.numbers_lines()]
    varying = [own for own in ids if names.could_be_user(own.name) and not own.follows_from(order)]
    if len(varying) == 1 and columns.is_open("user"):
        columns.take(varying[0], "item")


def _note_a_stand_in(columns: Columns) -> None:
    """A file of guests alone is known by its orders, or by the addresses that guests leave.

    Those stand in for users only until the shop's files have customers.
    """
    user = columns.roles["user"]
    if "user" in columns.settled or columns.table.facts.keys() & {"layout", "users"}:
        return
    is_second = any(own.tier("user") < user.tier("user") for own in columns.empty_users())
    if (is_second and user.is_named("user")) or user.is_named("order"):
        columns.table.facts[STAND_INS] = user.name


def _keep_the_stand_in(columns: Columns) -> None:
    """A few accounts do not make guests of everybody who was known by their address."""
    name = columns.plan.usual(STAND_INS)
    found = [own for own in columns.free() if own.name == name and not own.is_named("order")]
    user = columns.roles.get("user")
    if found and user and user.filled_share() < 0.5 and not has_customers(columns.plan):
        columns.roles["user"] = found[0]
        columns.table.facts[STAND_INS] = name


def _find_the_tills_orders(columns: Columns) -> None:
    """Where orders have no customers, each is a user of its own."""
    roles = columns.roles
    table = columns.table
    if "item" not in roles or "rating" in roles or not table.names or "layout" in table.facts:
        return
    if "user" not in roles:
        columns.by_name("order")
        if "order" not in roles:
            return
        is_told = "user" in columns.settled
        others = columns.free()
        if has_customers(columns.plan):  # a column that was passed over may be all that is left
            others += columns.planned_as(UNUSED)
        if not is_told and any(_could_be_customers(own, roles["order"]) for own in others):
            del roles["order"]
            return
        roles["user"] = roles["order"]
        if not has_customers(columns.plan):
            _say_each_is_a_user(table, "order")
    name = "" if "users" in table.facts else roles["user"].name
    is_order = names.names_an_order(name) and not names.names_a_visit(name)
    if is_order and "order" not in columns.settled:
        roles.setdefault("order", roles["user"])


def _say_each_is_a_user(table: Table, unit: str) -> None:
    remedy = f"{option('user_column')} overrides it"
    notice(f"{table.source} names no customer, so each {unit} is one ({remedy}).")


def _could_be_customers(column: Profile, order: Profile) -> bool:
    """One value for each order, and far more of them than a shop has tills or branches."""
    is_varied = len(column.texts) > max(1, min(len(order.texts) / 10, 50))
    is_named_so = names.could_be_user(column.name) and not _OF_AN_ORDER.search(column.key)
    return is_named_so and is_varied and column.follows_from(order)


def _with_record_numbers(table: Table, options: ReadOptions) -> Table:
    """Where records hold lists of items and name nobody, each one is a user."""
    heads = table.names or []
    has_user = options.user_column is not None or "user" in map(names.role_name, heads)
    if table.records is None or has_user:
        return table
    _say_each_is_a_user(table, "basket")
    orders = [at for at, name in enumerate(heads) if names.names_an_order(name)]
    users = table.columns[orders[0]] if orders else text_cells((table.records + 1).tolist())
    facts = table.facts | ({STAND_INS: "basket"} if orders else COUNTED_USERS)
    return replace(table, names=[*heads, "basket"], columns=[*table.columns, users], facts=facts)


def _check_the_item(columns: Columns) -> None:
    """An item must repeat, and differ. An id that never repeats only numbers the lines."""
    roles = columns.roles
    item = roles["item"]
    if len(columns.table) < ENOUGH or "user" not in roles:
        return
    named = columns.candidates("item") + ([roles["title"]] if "title" in roles else [])
    better = []
    is_position = columns.restarts_in_orders(item)
    if is_position:
        fault = "counts each order's lines"
        named += [column for column in columns.free() if column.is_named("title")]
        better = [column for column in named if not columns.restarts_in_orders(column)]
    elif item.distinct_share() == 1:
        fault = "never repeats"
        better = [column for column in named if 0 < column.distinct_share() < 0.9]
    elif item.filled_share() < 0.7 and "event" not in roles:
        fault = "is mostly empty"
        better = [column for column in named if column.filled_share() > 0.95]
    elif item.tier("item") == LAST_RESORT or len(item.texts) == 1:
        fault = "does not tell the items apart"
        better = [column for column in named if len(column.texts) > 2 * len(item.texts)]
    if better:
        notice(
            f"{quoted(item.name)} {fault}, so {quoted(better[0].name)} is taken as the item "
            f"({option('item_column')} overrides it)."
        )
        if roles.get("title") is better[0]:
            del roles["title"]
        roles["item"] = better[0]
    elif is_position or (item.counts_up() and roles["user"].distinct_share() < 1):
        others = [column for column in columns.free() if 0 < column.distinct_share() < 1]
        if others:
            raise CfgraphError(
                f"{quoted(item.name)} in {columns.table.source} counts the lines, so it cannot be "
                f"the item. Name the item's column with {option('item_column')}: "
                f"{list_names(others)}."
            )


def is_wide(columns: Columns) -> bool:
    """One row per user and one column per item."""
    names = columns.table.names
    layout = columns.options.layout
    first, *others = columns.all
    if layout is None and columns.plan.usual("layout") == "wide":
        has_items = "item" in columns.roles or any(own.is_named("item") for own in others)
        if columns.plan.usual("corner") == first.name and not has_items:
            return True
    if layout or len(others) < 2 or columns.roles.keys() - {"user"}:
        return layout == "wide"
    tried = others[:_WIDE_SAMPLE]
    if not names:
        return len(others) > 2 and _are_marks([first, *tried])
    named = sum(role_of(name) is not None for name in names[1:])
    if len(others) > 2 and named <= len(names) / 3 and _are_marks(tried):
        # "beer" can be an item's name.
        return first.distinct_share() == 1 or _are_marks([first])
    if named > len(names) / 20 or role_name(first.name) not in (None, "user"):
        return False
    if _are_marks([first, *tried]):
        return True
    if first.distinct_share() < 1 or (len(others) == 2 and not first.is_named("user")):
        return False
    used = [column for column in tried if any(column.texts)]
    return len(used) > 1 and (_are_marks(tried) or all(own.numbers is not None for own in used))


def _are_marks(columns: list[Profile]) -> bool:
    """Whether their cells only say yes or no. A first column of users or labels does not."""
    if not columns[0].at and (columns[0].is_named("user") or columns[0].is_index()):
        return False
    return all(text.lower() in MARKS for column in columns for text in column.texts)


def wide_lines(columns: Columns) -> Lines:
    table = columns.table
    options = replace(columns.options, plan=None)  # or it would hold a decimal mark for each item
    options = replace(options, decimal=options.decimal or columns.options.usual("decimal"))
    first = columns.all[0]
    has_users = "user" in columns.roles or not _are_marks(columns.all[: _WIDE_SAMPLE + 1])
    ids: Column = columns.roles.get("user", first)
    ids = ids if has_users else first.holding(text_cells(range(1, len(table) + 1)))
    users, user = ids.parse_ids()
    others = [column for column in columns.all if column is not ids]
    if others and TOTAL.fullmatch(others[-1].name):
        others.pop()
        totals = [at for at, text in enumerate(users.texts) if TOTAL.fullmatch(text)]
        user = np.where(np.isin(user, totals), _MARGIN, user)
    heads = [table.names[column.at] if table.names else str(column.at) for column in others]
    for name in table.objects:  # the keys of an object such as {"ratings": {"wok": 3}} are items
        if all(head.startswith(f"{name}.") for head in heads):
            heads = [head.removeprefix(f"{name}.") for head in heads]
    items, item = first.holding(text_cells(heads)).parse_ids()
    rows: list[Array] = []
    values: list[Array] = []
    skipped = +Counter(table.skipped)
    for column in others:
        numbers, bad = column.parse_values(options)
        refuse_bad(column, "rating", bad, options)
        skipped += Counter({"with an unreadable rating": int(bad.sum())})
        rows.append(np.flatnonzero(~np.isnan(numbers)))
        values.append(numbers[rows[-1]])
    row = np.concatenate([np.zeros(0, int), *rows])
    lines = Lines(table.source, users, items, user[row], np.repeat(item, list(map(len, rows))))
    lines.value = np.concatenate([np.zeros(0), *values])
    lines.where = lambda entry: table.where(row[entry])
    lines.facts = table.facts | {"layout": "wide"} | ({} if has_users else COUNTED_USERS)
    lines.skipped = skipped
    is_full = len(row) >= 0.98 * len(table) * len(others) or not has_users
    lines = lines.without(lines.user == _MARGIN, None)
    zeros = _meaning_of_zeros(lines, options) if is_full else "ratings"
    is_zero = np.asarray(lines.value) == 0
    if is_zero.any():
        zeros = columns.plan.settle("zeros", zeros)
    if zeros != "ratings":
        lines = replace(lines.without(is_zero, None), is_quantity=zeros == "not bought")
    columns.plan.settle("corner", first.name)
    unusable = {"without a user": lines.user < 0, "without an item": lines.item < 0}
    lines = lines.without_any(unusable)
    if has_users and "user" not in columns.roles and first.is_named("item"):
        return replace(lines, users=items, user=lines.item, items=users, item=lines.user)
    return lines


def _meaning_of_zeros(lines: Lines, options: ReadOptions) -> str:
    """In a table without an empty cell, 0 may be what stands in for one."""
    values = lines.value
    assert values is not None
    if options.feedback == "likes" or (options.scale and options.scale[0] <= 0):
        return "ratings"
    levels, counts = np.unique(values, return_counts=True)
    is_marks = set(levels) <= {0, 1}
    if not len(levels) or levels[0] != 0 or not (is_marks or counts[0] >= 0.4 * len(values)):
        return "ratings"
    if options.feedback == "ratings" and is_marks:
        return "ratings"
    # Ratings gather toward the top of their scale, and counts at 1.
    are_counts = is_marks or counts[1:].argmax() == 0 or looks_like_counts(values[values > 0])
    are_counts = are_counts and options.feedback != "ratings" and options.scale is None
    meaning = "not bought" if are_counts else "not rated"
    if options.feedback != "interactions":
        other = "likes" if is_marks else "ratings"
        other = other if are_counts else "interactions"
        notice(
            f"{lines.source}: the zeros that fill the table are read as {meaning} "
            f"({option('feedback', other)} reads the table as {other})."
        )
    return meaning
