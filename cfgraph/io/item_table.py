"""Reading a catalogue: a row for each item, with any columns."""

import re
from dataclasses import replace
from itertools import chain
from typing import Any

import numpy as np
import pandas as pd

from cfgraph.base.arrays import Array, Indices
from cfgraph.base.errors import CfgraphError, counted, listed
from cfgraph.base.notices import notice
from cfgraph.base.spelling import option
from cfgraph.data.availability import stock_in
from cfgraph.data.catalogue import ItemTable
from cfgraph.data.ids import Vocabulary
from cfgraph.io.cells import cell_texts, distinct_texts, parse_ids
from cfgraph.io.columns import Columns, hinted
from cfgraph.io.formats import side_table
from cfgraph.io.header import count_up
from cfgraph.io.names import TOTAL, role_name, simplified
from cfgraph.io.options import ReadOptions
from cfgraph.io.parsing import titles_of
from cfgraph.io.prices import parse_amounts
from cfgraph.io.table import Table, text_cells

_ITEMS_MEMBER = r"movies\b|items?\b|products?\b|titles\b|books\b|articles\b|u\.item"
_UNNAMED = ("title", "category")  # the usual second and third column of a file without a header
_ID = re.compile(r"(g|url|post|entity)?(id|handle)|code|key|slug|ref(erence)?")
_PRICE = re.compile(r"price|preis|prix|precio|prezzo|preco|prijs|pris|cena|cost|msrp|amount")
_OF_A_VARIANT = re.compile(r"^variant|^option\d|sku|barcode|price|cost|inventory|stock|qty|quanti")
_DIGIT = re.compile(r"\d")
_LINKS = {"group": "handle itemgroupid productid", "parent": "parent parentid parentsku"}


def read_item_table(
    source: Any, known: Vocabulary, options: ReadOptions
) -> tuple[ItemTable, dict[str, str]]:
    """The table and its titles. The items are in the column that has most of the `known` ids."""
    columns = _read(source, known, options, 1)
    table = columns.table
    items, rows = parse_ids(table, columns.roles["item"])
    last = items.texts[rows[rows >= 0][-1]]
    if (TOTAL.fullmatch(last) or last == "```") and known.find([last])[0] < 0:
        items, rows = items.without([last], rows)
    first = np.flatnonzero(rows >= 0)[np.unique(rows[rows >= 0], return_index=True)[1]]
    if repeats := int((rows >= 0).sum()) - len(first):
        notice(f"{table.source}: {counted(repeats, 'row')} repeat an item; its first row counts.")
    others = [at for at in range(len(table.columns)) if at != columns.roles["item"]]
    names = [table.name_of(at) for at in others]
    if not table.names:
        names[:2] = _UNNAMED[: len(names)]
        columns.roles |= {"title": others[0]} if others else {}
    found = {name: _values(table, at)[first] for name, at in zip(names, others, strict=True)}
    title = columns.roles.get("title")
    return ItemTable(items, found), {} if title is None else titles_of(table, title, items, rows)


def read_title_table(source: Any, known: Vocabulary | None, options: ReadOptions) -> dict[str, str]:
    columns = _read(source, known, options, 2)
    worded = [at for at in columns.free() if _could_be_titles(columns, at)]
    varied = (at for at in worded if columns.distinct_share(at) > 0.5)  # unlike a category
    if (title := columns.roles.get("title", next(chain(varied, worded), None))) is None:
        raise CfgraphError(f"{columns.table.source} has no column of titles. Head one 'title'.")
    return titles_of(columns.table, title, *parse_ids(columns.table, columns.roles["item"]))


def _could_be_titles(columns: Columns, at: int) -> bool:
    name = columns.table.name_of(at)
    if _ID.fullmatch(simplified(name)) or re.search("(id|sku|code|isbn)$", simplified(name)):
        return False
    is_last = not columns.table.names and at == columns.free()[-1]
    worded = [text for text in columns.texts(at) if not re.fullmatch(r"\S*[\d/]\S*|", text)]
    return is_last or len(worded) > len(columns.texts(at)) / 5


def _read(source: Any, known: Vocabulary | None, options: ReadOptions, least: int) -> Columns:
    if isinstance(source, pd.DataFrame) and source.index.name not in (None, *source.columns):
        source = source.reset_index()
    table = side_table(source, replace(options, layout="long"), least, prefer=_ITEMS_MEMBER)
    if not len(table):
        raise CfgraphError(f"{table.source} lists no items. It needs a row for each.")
    if table.facts.get("header") is False:
        table = _with_plain_header(table, known)
    columns = hinted(table, options, ("title",) if known else ("item", "title"))
    if "item" not in columns.roles:
        columns.roles["item"] = _item_column(columns, known)
    columns.by_name("title")
    cells = list(table.columns)
    for name, meant in columns.export.cells.items():
        for at in columns.listed(name, name):
            cells[at] = text_cells(meant.get(cell, cell) for cell in cell_texts(cells[at]))
    columns.table = replace(table, columns=cells)
    columns.table = _inheriting(columns)
    return columns


def _with_plain_header(table: Table, known: Vocabulary | None) -> Table:
    """A first row of words that never recur, above codes or categories, names the columns."""
    cells = [cell_texts(column[:200]) for column in table.columns]
    names = [own[0] for own in cells]
    is_data = any(_DIGIT.search(own[0]) or own[0] in own[1:] for own in cells)
    is_typed = any(len({*c[1:]}) <= len(c) / 2 or all(map(_DIGIT.search, c[1:])) for c in cells)
    is_typed |= bool(known and (known.find(cells[0][1:]) >= 0).all())  # all others are items
    if is_data or not is_typed or len(table) < 3 or (known and (known.find(names) >= 0).any()):
        return table
    return replace(table, names=names, columns=[column[1:] for column in table.columns])


def _id_columns(columns: Columns) -> list[int]:
    named = [at for at in columns.free() if _ID.fullmatch(simplified(columns.table.name_of(at)))]
    return [*columns.listed("item"), *columns.candidates("item"), *named]


def _item_column(columns: Columns, known: Vocabulary | None) -> int:
    table, named = columns.table, _id_columns(columns)
    others = [at for at in columns.free()[:50] if not (named and _numbers_rows(columns, at))]
    if known is None:
        return min(named or others, key=lambda at: not named and columns.is_index(at))

    def merit(at: int) -> float:
        ids = distinct_texts(table.columns[at])[1]
        if at not in (*named, 0) and len(ids) <= 0.9 * len(table):
            return 0  # prices and stock hold some small numbers too, but they repeat
        shared = int((known.find(text.strip('="') for text in ids) >= 0).sum())
        # Row numbers hold every small id by accident, so any real rival beats them.
        is_doubtful = _numbers_rows(columns, at) and role_name(table.name_of(at)) != "item"
        return shared / 2 if is_doubtful else shared

    for tried in (named, others):
        if tried and merit(best := max(tried, key=merit)):
            return best
    raise CfgraphError(
        f"No column of {table.source} holds any of the known items, such as "
        f"{listed(known.texts[:3])}. Check that it uses the same ids."
    )


def _numbers_rows(columns: Columns, at: int) -> bool:
    return columns.is_index(at) or count_up(cell_texts(columns.head.columns[at]))


def _inheriting(columns: Columns) -> Table:
    """A variant's empty cells are those of its product."""
    table = columns.table
    if (link := _products(columns)) is None:
        return table
    role, product = link
    filled = list(table.columns)
    for at in {*range(len(filled))} - {columns.roles["item"]}:
        # The first row of a group is itself a variant, whose price and stock are its own.
        if role != "group" or not _OF_A_VARIANT.search(simplified(table.name_of(at))):
            cells = np.array(cell_texts(filled[at]), object)
            filled[at] = text_cells(np.where(cells == "", cells[product], cells))
    return replace(table, columns=filled)


def _products(columns: Columns) -> tuple[str, Indices] | None:
    """How variants are tied to their products, and the row of each row's product."""
    table = columns.table
    for role in ("variants", "parent", "group"):
        for at in columns.listed(role, _LINKS.get(role, ""))[:1]:
            keys = [cell.removeprefix("id:") for cell in cell_texts(table.columns[at])]
            rows = {key: row for row, key in reversed(list(enumerate(keys)))}
            if role == "variants":
                rows = {sku: rows[k] for k in rows for sku in re.findall(r"sku=([^,|]+)", k)}
                keys = cell_texts(table.columns[columns.roles["item"]])
            if role == "parent":
                ids = [*_id_columns(columns), columns.roles["item"]]
                rows = {k: row for at in ids for row, k in enumerate(cell_texts(table.columns[at]))}
            rows.pop("", None)
            return role, np.array([rows.get(key, row) for row, key in enumerate(keys)])
    return None


def _values(table: Table, at: int) -> Array:
    is_price = bool(_PRICE.search(simplified(table.name_of(at))))
    numbers, bad = parse_amounts(table, at, is_price)
    codes, texts = distinct_texts(table.columns[at])
    is_code = any(re.match(r"0\d", text) for text in texts)
    if bad.any() or np.isnan(numbers).all() or is_code:
        return np.array([*texts, ""], object)[codes]
    return numbers


def available_rows(columns: Columns) -> Table:
    """Without the rows that a catalogue's stock or status would leave out of a list."""
    table = columns.table
    places = {table.name_of(at): at for at in columns.free()}
    is_out = stock_in(places, lambda name: _values(table, places[name]), len(table)).is_out
    if not is_out.any():
        return table
    notice(
        f"Left out {counted(int(is_out.sum()), 'row')} that {table.source} marks as out of stock "
        f"or unavailable. {option('include_unavailable')} offers them too."
    )
    return table.take(np.flatnonzero(~is_out))
