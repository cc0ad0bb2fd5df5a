"""From a table in any layout to `Lines`. Where names and values disagree, the values decide."""

import re
from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from cfgraph.base.errors import CfgraphError, listed, quoted
from cfgraph.base.notices import notice
from cfgraph.base.spelling import option
from cfgraph.data.ids import Vocabulary
from cfgraph.data.lines import Lines
from cfgraph.io.baskets import with_a_row_per_item
from cfgraph.io.columns import Columns
from cfgraph.io.names import (
    LAST_RESORT,
    could_be_user,
    names_a_visit,
    names_an_order,
    role_of,
    simplified,
)
from cfgraph.io.options import ReadOptions
from cfgraph.io.parsing import parse_lines
from cfgraph.io.table import COUNTED_USERS, Table, text_cells
from cfgraph.io.wide import wide_lines

_TELLING = 20  # rows
_OF_AN_ORDER = re.compile(r"total|amount|sum|tax|disc|time|date|day|hour|week|method|payment")


def lines_of(table: Table, options: ReadOptions, known: Mapping[str, str] | None = None) -> Lines:
    """`known` holds the columns of an earlier file of the same kind."""
    if not len(table):
        nobody = Vocabulary.counting(0)
        return Lines(table.source, nobody, nobody, np.zeros(0, np.int32), np.zeros(0, np.int32))
    if Columns(table, options, known).is_wide():
        return wide_lines(Columns(table, options, known))
    table = _with_record_numbers(with_a_row_per_item(table, options), options)
    columns = Columns(table, options, known)
    name_columns(columns)
    if columns.is_first and "item" in columns.roles and "item" not in columns.settled:
        _check_the_item(columns)
    _find_the_tills_orders(columns)
    columns.by_position("user", "item")
    columns.by_content()
    if not table.names and not columns.settled >= {"user", "item"} and "layout" not in table.facts:
        taken = ", ".join(f"{at + 1} is the {role}" for role, at in columns.roles.items())
        notice(
            f"{table.source} has no header, so its columns were taken by position: {taken} "
            f"({option('user_column')} and the like override it)."
        )
    return parse_lines(columns)


def name_columns(columns: Columns) -> None:
    roles, table = columns.roles, columns.table
    columns.by_name("user", "item", "rating", "quantity", "time", "title", "event")
    if "item" not in roles and "title" in roles:
        roles["item"] = roles.pop("title")
    if not {"user", "item"} <= roles.keys():
        return
    is_author = "user" not in columns.settled and "author" in simplified(
        table.name_of(roles["user"])
    )
    if is_author and columns.follows_from(roles["user"], roles["item"]):
        del roles["user"]  # who wrote the item, and not who wrote the review
        return
    columns.by_name("order")
    if "order" not in roles.keys() | columns.settled and table.names:
        for at in columns.free():  # a shop's "Name" is its order's, as in #1001
            texts = columns.texts(at) if simplified(table.names[at]) in ("name", "number") else []
            if texts and all(re.fullmatch(r"(#?[A-Za-z-]*\d[\w-]*)?", text) for text in texts):
                roles["order"] = at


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
        if not is_told and any(_could_be_customers(columns, at) for at in columns.free()):
            del roles["order"]
            return
        roles["user"] = roles["order"]
        notice(
            f"{table.source} names no customer, so each order is one "
            f"({option('user_column')} overrides it)."
        )
    name = "" if "users" in table.facts else table.name_of(roles["user"])
    if names_an_order(name) and not names_a_visit(name) and "order" not in columns.settled:
        roles.setdefault("order", roles["user"])


def _could_be_customers(columns: Columns, at: int) -> bool:
    """One value for each order, and far more of them than a shop has tills or branches."""
    name = columns.table.name_of(at)
    order = columns.roles["order"]
    is_varied = len(columns.texts(at)) > max(1, min(len(columns.texts(order)) / 10, 50))
    is_named_so = could_be_user(name) and not _OF_AN_ORDER.search(simplified(name))
    return is_named_so and is_varied and columns.follows_from(at, order)


def _with_record_numbers(table: Table, options: ReadOptions) -> Table:
    """Where records hold lists of items and name nobody, each one is a user."""
    names = table.names or []
    if table.records is None or options.user_column is not None:
        return table
    if any((role_of(name) or "-")[0] == "user" for name in names):
        return table
    notice(
        f"{table.source} names no user, so each basket is one "
        f"({option('user_column')} overrides it)."
    )
    orders = [at for at, name in enumerate(names) if names_an_order(name)]
    users = table.columns[orders[0]] if orders else text_cells((table.records + 1).tolist())
    facts = table.facts if orders else table.facts | COUNTED_USERS
    return replace(table, names=[*names, "basket"], columns=[*table.columns, users], facts=facts)


def _check_the_item(columns: Columns) -> None:
    """An item must repeat, and differ. An id that never repeats only numbers the lines."""
    at, table = columns.roles["item"], columns.table
    if len(table) < _TELLING or "user" not in columns.roles:
        return
    named = [each for _, tier in sorted(columns.candidates("item").items()) for each in tier]
    named += [columns.roles["title"]] if "title" in columns.roles else []
    is_last_resort, kinds = (
        role_of(table.name_of(at)) == ("item", LAST_RESORT),
        len(columns.texts(at)),
    )
    if columns.distinct_share(at) == 1:
        fault, better = (
            "never repeats",
            [each for each in named if 0 < columns.distinct_share(each) < 0.9],
        )
    elif columns.filled_share(at) < 0.7:
        fault, better = (
            "is mostly empty",
            [
                each
                for each in named
                if columns.filled_share(each) > 0.95 and "event" not in columns.roles
            ],
        )
    else:
        fault = "does not tell the items apart"
        better = [
            each
            for each in named
            if (is_last_resort or kinds == 1) and len(columns.texts(each)) > 2 * kinds
        ]
    if better:
        notice(
            f"{quoted(table.name_of(at))} {fault}, so {quoted(table.name_of(better[0]))} is "
            f"taken as the item ({option('item_column')} overrides it)."
        )
        if columns.roles.get("title") == better[0]:
            del columns.roles["title"]
        columns.roles["item"] = better[0]
    elif columns.counts_up(at) and columns.distinct_share(columns.roles["user"]) < 1:
        others = [
            table.name_of(each) for each in columns.free() if 0 < columns.distinct_share(each) < 1
        ]
        if others:
            raise CfgraphError(
                f"{quoted(table.name_of(at))} in {table.source} counts the lines, so it cannot be "
                f"the item. Name the item's column with {option('item_column')}: {listed(others)}."
            )
