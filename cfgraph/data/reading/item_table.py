"""Reading a catalogue: a row for each item, with any columns."""

import re
from dataclasses import replace
from itertools import chain
from typing import Any

import numpy as np
import pandas as pd

from cfgraph.base.arrays import Array, Flags, Indices
from cfgraph.base.errors import CfgraphError, counted, listed, quoted
from cfgraph.base.notices import notice
from cfgraph.base.spelling import option
from cfgraph.data.catalogue.offers import (
    Cells,
    count_columns,
    empty_columns,
    is_about_stock,
    is_sale_date,
    stock_in,
    unused_columns,
    warehouse_columns,
)
from cfgraph.data.catalogue.table import (
    ID_NAME,
    ItemTable,
    are_filled,
    find_links,
    may_link,
    squeeze,
    take_cells,
)
from cfgraph.data.formats.database import is_database, read_query
from cfgraph.data.formats.dates import ORDERS, parse_times
from cfgraph.data.formats.names import TOTAL, catalogue_export, export_with
from cfgraph.data.formats.options import ReadOptions
from cfgraph.data.formats.recognition import side_table
from cfgraph.data.formats.table import Column, Table, count_up, text_cells
from cfgraph.data.ids import Vocabulary
from cfgraph.data.reading.columns import Columns, hinted
from cfgraph.data.reading.profile import Profile
from cfgraph.data.times import NO_TIME

_ITEMS_MEMBER = r"movies\b|items?\b|products?\b|titles\b|books\b|articles\b|u\.item"
_UNNAMED = ("title", "category")  # the usual second and third column of a file without a header
_PRICE = re.compile(r"price|preis|prix|precio|prezzo|preco|prijs|pris|cena|cost|msrp|amount")
_DIGIT = re.compile(r"\d")
_A_NAME = re.compile(r"name$|title$|^(titel|titre|titulo|nom|nombre|nome|bezeichnung|label)$")
_OF_OTHERS = re.compile(
    r"brand|categ|vendor|suppl|manufact|author|artist|director|file|image|option|attribute|seo|"
    r"meta|user|store|warehouse|colou?r|class|group|type"
)
_LONGEST_TITLE = 200  # characters, in the median; marketplaces cut a title about there
_OF_A_VARIANT = re.compile(
    r"^variant|^option\d|sku|barcode|gtin|price|cost|inventory|stock|qty|quanti|availab"
)


def read_item_table(source: Any, known: Vocabulary, options: ReadOptions) -> ItemTable:
    """A whole catalogue. The items are in the column that has most of the `known` ids."""
    table = tabulate_items(_read(source, known, options, 1), inherits=True)
    return replace(table, columns=_without_unused(table.columns))


def read_item_changes(source: Any, known: Vocabulary, options: ReadOptions) -> ItemTable:
    """Some rows or columns of one. All its items may be new, and every zero counts."""
    columns = _read(source, known, options, 1, may_be_new=True)
    if not columns.table.names or len(columns.table.names) < 2:
        raise CfgraphError(
            f"{columns.table.source} does not say what changes. It needs a header that names the "
            "items' column and the changed ones, such as sku,stock."
        )
    return tabulate_items(columns, inherits=columns.export.is_catalogue)


def tabulate_items(columns: Columns, inherits: bool = False) -> ItemTable:
    table = columns.table
    items, item = columns.roles["item"].parse_ids()
    if not len(items):
        raise CfgraphError(f"{table.source} lists no items. It needs a row for each.")
    others = [column for column in columns.all if column is not columns.roles["item"]]
    names = [column.name for column in others]
    if others and not table.names:
        names[:2] = _UNNAMED[: len(names)]
        columns.roles["title"] = others[0]
    named = dict(zip(names, others, strict=True))
    cells = {name: _values(column) for name, column in named.items()}
    cells |= _sale_dates(columns, [named[name] for name in filter(is_sale_date, named)])
    title = next((name for name in named if named[name] is columns.roles.get("title")), None)
    if title is not None:
        cells[title] = named[title].parse_titles()
    ids = np.append(items.texts, "")[item]
    if inherits:
        cells = inherit(ids, cells)
    kept = (item >= 0) & ~are_overrides(ids, cells)
    if repeats := int(kept.sum()) - len(items):
        notice(
            f"{table.source}: {counted(repeats, 'row')} repeat an item. Its stock is their sum, "
            "and otherwise its first row counts."
        )
    cells = {name: column[kept] for name, column in cells.items()}
    return ItemTable.of(items, combine(ids[kept], item[kept], cells), title)


def _sale_dates(columns: Columns, dated: list[Profile]) -> dict[str, Array]:
    """In ISO's form. They are read together, since one may show whether the day comes first."""
    table = columns.table
    texts = [text for column in dated for text in column.parse_texts()]
    if not any(texts):
        return {}
    told = columns.options.date_format
    dates = Table(table.source, None, [text_cells(texts)], lambda at: table.place(at % len(table)))
    try:
        times, _ = parse_times(dates.column(0), None, told if told in ORDERS else None)
    except CfgraphError as error:  # most commands need no prices, and must not fail for them
        notice(f"The dates of sales are read with the month first where they can be. {error}")
        return {}
    days = np.datetime_as_string(times.view("datetime64[ns]"), "D")
    found = np.where(times == NO_TIME, np.array(texts, object), days.astype(object))
    return {c.name: own for c, own in zip(dated, np.split(found, len(dated)), strict=True)}


def _without_unused(cells: Cells) -> dict[str, Array]:
    if unused := unused_columns(cells):
        notice(f"No item has {listed(unused)} above 0, so it is taken as not counted.")
    return empty_columns(cells, unused)


def read_title_table(source: Any, known: Vocabulary | None, options: ReadOptions) -> dict[str, str]:
    columns = _read(source, known, options, 2)
    worded = [column for column in columns.free() if _could_be_titles(columns, column)]
    varied = (column for column in worded if column.distinct_share() > 0.5)  # unlike a category
    title = columns.roles.get("title", next(chain(varied, worded), None))
    if title is None:
        raise CfgraphError(f"{columns.table.source} has no column of titles. Head one 'title'.")
    ids = columns.roles["item"].parse_id_texts()
    titles = inherit(ids, _link_cells(columns) | {"": title.parse_titles()})[""]
    return {id_: text for id_, text in zip(ids[::-1], titles[::-1], strict=True) if id_ and text}


def _link_cells(columns: Columns) -> dict[str, Array]:
    """All that `find_links` may need, as text."""
    return {own.name: own.parse_texts() for own in columns.free() if may_link(own.name)}


def _could_be_titles(columns: Columns, column: Profile) -> bool:
    if ID_NAME.fullmatch(column.key) or re.search("(id|sku|code|isbn)$", column.key):
        return False
    is_last = not columns.table.names and column is columns.free()[-1]
    worded = [text for text in column.texts if not re.fullmatch(r"\S*[\d/]\S*|", text)]
    return is_last or len(worded) > len(column.texts) / 5


def _read(
    source: Any,
    known: Vocabulary | None,
    options: ReadOptions,
    least: int,
    may_be_new: bool = False,
) -> Columns:
    if is_database(source):
        source, _ = read_query(source, options.items_query, "items_query")
    if isinstance(source, pd.DataFrame) and source.index.name not in (None, *source.columns):
        source = source.reset_index()
    table = side_table(source, replace(options, layout="long"), least, prefer=_ITEMS_MEMBER)
    if not len(table):
        raise CfgraphError(f"{table.source} lists no items. It needs a row for each.")
    if table.facts.get("header") is False:
        table = _with_plain_header(table, known)
    for name, meant in export_with(table.names or []).cells.items():  # its codes, as plain cells
        for column in [column for column in table.each() if column.key == name][:1]:
            cells = text_cells(meant.get(cell, cell) for cell in column.parse_texts())
            table = table.with_cells(column.at, cells)
    columns = hinted(table, options, ("title",) if known else ("item", "title"))
    titles = _title_columns(columns)
    names = _product_names(columns, titles[0]) if titles else np.full(len(table), "", object)
    if "item" not in columns.roles:
        columns.roles["item"] = _item_column(columns, known, names, may_be_new)
    for title in [column for column in titles if column is not columns.roles["item"]][:1]:
        columns.roles["title"] = title
    if known is not None:
        columns.use(_with_every_id(columns.roles["item"], known, names))
    return columns


def _title_columns(columns: Columns) -> list[Profile]:
    """Best first. A name beats a description, and a paragraph is no title."""
    if not columns.is_open("title") or not columns.table.names:
        return [columns.roles["title"]] if "title" in columns.roles else []
    named = [c for c in columns.free() if _A_NAME.search(c.key) and not _OF_OTHERS.search(c.key)]
    found = columns.listed("title") + columns.candidates("title")
    found += [column for column in named if column.distinct_share() > 0.5]
    lengths = {column: [len(text) for text in column.texts if text] for column in found}
    short = [own for own in found if lengths[own] and np.median(lengths[own]) <= _LONGEST_TITLE]
    return sorted(short, key=lambda column: "description" in column.key)


def _product_names(columns: Columns, title: Profile) -> Array:
    """As an order's line would name each row's product: "Mug", or "Mug - Red / Large"."""
    names = title.parse_titles()
    options = [column.parse_texts() for column in columns.listed("options")]
    if options:
        of_product = names[find_links(names, _link_cells(columns)).product]
        for row, cells in enumerate(zip(*options, strict=True)):
            if any(cells):
                names[row] = f"{of_product[row]} - {' / '.join(filter(None, cells))}"
    return names


def _with_every_id(column: Profile, known: Vocabulary, names: Array) -> Table:
    """A product without a SKU goes by its name. A footer is no item."""
    table = column.table
    ids = column.parse_id_texts()
    is_named = (ids == "") & (names != "")
    if not (known.kind == "text" and column.key.endswith("sku")):
        is_named[is_named] = known.find(names[is_named]) >= 0  # others may be mere headings
    if is_named.any():
        ids[is_named] = names[is_named]
        table = table.with_cells(column.at, text_cells(ids))
    last = next(filter(None, ids[::-1]), "")
    if (TOTAL.fullmatch(last) or last == "```") and known.find([last])[0] < 0:
        return table.take(np.flatnonzero(ids != last))
    return table


def _with_plain_header(table: Table, known: Vocabulary | None) -> Table:
    """A first row of words that never recur, above codes or categories, names the columns."""
    cells = [column.head(200).parse_texts().tolist() for column in table.each()]
    names = [own[0] for own in cells]
    is_data = any(_DIGIT.search(own[0]) or own[0] in own[1:] for own in cells)
    is_typed = any(len({*c[1:]}) <= len(c) / 2 or all(map(_DIGIT.search, c[1:])) for c in cells)
    is_typed |= bool(known and (known.find(cells[0][1:]) >= 0).all())  # all others are items
    if is_data or not is_typed or len(table) < 3 or (known and (known.find(names) >= 0).any()):
        return table
    return replace(table, names=names, columns=[column[1:] for column in table.columns])


def _item_column(
    columns: Columns, known: Vocabulary | None, names: Array, may_be_new: bool
) -> Profile:
    named = columns.listed("item") + columns.candidates("item")
    named += [column for column in columns.free() if ID_NAME.fullmatch(column.key)]
    others = [column for column in columns.free()[:50] if not (named and _numbers_rows(column))]
    if known is None:
        return named[0] if named else min(others, key=Profile.is_index)

    def merit(column: Profile) -> float:
        ids = column.distinct()[1]
        if column in named:
            ids += set(names[column.parse_texts() == ""])
        elif column.at and len(ids) <= 0.9 * len(columns.table):
            return 0  # prices and stock hold some small numbers too, but they repeat
        shared = int((known.find(text.strip('="') for text in ids) >= 0).sum())
        # Row numbers hold every small id by accident, so any real rival beats them.
        return shared / 2 if _numbers_rows(column) and not column.is_named("item") else shared

    for tried in filter(None, (named, others)):
        best = max(tried, key=merit)
        # A count such as 5 must not pass for the id of item 5, so `others` are then not tried.
        if may_be_new or merit(best):
            return best
    raise CfgraphError(
        f"No column of {columns.table.source} holds any of the known items, such as "
        f"{listed(known.texts[:3])}. Check that it uses the same ids."
    )


def _numbers_rows(column: Profile) -> bool:
    return column.is_index() or count_up(column.sample.parse_texts())


def _values(column: Column) -> Array:
    is_price = bool(_PRICE.search(column.key))
    numbers, bad = column.parse_amounts(is_price)
    if is_price and 0 < bad.sum() < np.isfinite(numbers).sum():  # "on request" spoils no other
        notice(
            f"{column.table.where(bad.argmax())}: {column.quote(bad.argmax())} is no price. Such "
            f"cells of {quoted(column.name)} are read as empty ({bad.sum():,} in all)."
        )
        return numbers
    is_code = column.test(lambda text: re.match(r"0\d", text)).any()
    return column.parse_texts() if bad.any() or np.isnan(numbers).all() or is_code else numbers


def available_rows(columns: Columns) -> Table:
    """Without the rows that a catalogue's stock or status would leave out of a list."""
    table = columns.table
    places = {column.name: column for column in columns.free()}
    names = [*filter(is_about_stock, places), *warehouse_columns(places)]
    if columns.export.is_catalogue:
        names = list(places)
    if not names:
        return table
    ids = columns.roles["item"].parse_texts()
    cells = _without_unused(inherit(ids, {name: _values(places[name]) for name in names}))
    is_out = stock_in(ids, cells).is_out | are_overrides(ids, cells)
    if not is_out.any():
        return table
    notice(
        f"Left out {counted(int(is_out.sum()), 'row')} that {table.source} marks as out of stock "
        f"or unavailable. {option('include_unavailable')} offers them too."
    )
    return table.take(np.flatnonzero(~is_out))


def inherit(ids: Array, columns: Cells) -> dict[str, Array]:
    """A variant's empty cells are those of its product."""
    links = find_links(ids, columns)
    counts = count_columns(columns)
    filled = {}
    for name, cells in columns.items():
        # Without a parent, the product's row is a variant, whose price and stock are its own.
        source = links.parent if _OF_A_VARIANT.search(squeeze(name)) else links.product
        inherited = take_cells(cells, source)
        if name in counts:  # a parent that leaves the counting to its variants has 0
            inherited = np.where(inherited > 0, inherited, np.nan)
        is_own = are_filled(cells) | (name == links.column)
        filled[name] = np.where(is_own, cells, inherited)
    return filled


def are_overrides(ids: Array, columns: Cells) -> Flags:
    """The rows that only say how one language or storefront differs from an item's main row."""
    view = catalogue_export(list(columns)).columns.get("view")
    for name, cells in columns.items():
        if squeeze(name) == view:
            is_of_a_view = are_filled(cells)
            return is_of_a_view & pd.Index(ids).isin(ids[~is_of_a_view])
    return np.zeros(len(ids), bool)


def combine(ids: Array, item: Indices, columns: Cells) -> dict[str, Array]:
    """By item, given each row's. Repeated rows are warehouses, whose stock adds up.

    A status is that of a row that is on sale, and any other cell is the first that is filled.
    """
    in_file = np.arange(len(item))
    size = item.max() + 1
    if size == len(item):
        return {name: cells[np.argsort(item)] for name, cells in columns.items()}
    stock = stock_in(ids, columns)
    by_stock = np.lexsort((stock.is_switched_off, ~stock.is_on_sale))
    counts = [*count_columns(columns), *warehouse_columns(columns)]
    combined = {}
    for name, cells in columns.items():
        order = by_stock if is_about_stock(name) else in_file
        order = order[are_filled(cells)[order]]
        rows = np.full(size, -1)
        found, first = np.unique(item[order], return_index=True)
        rows[found] = order[first]
        combined[name] = take_cells(cells, rows)
        if name in counts and cells.dtype != object:
            sellable = pd.Series(np.where(stock.is_switched_off, np.nan, cells))
            total = sellable.groupby(item).sum(min_count=1).to_numpy()
            combined[name] = np.where(np.isnan(total), combined[name], total)
    return combined
