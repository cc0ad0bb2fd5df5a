"""Reading a catalogue: a row for each item, with any columns."""

import re
from dataclasses import replace
from itertools import chain
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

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
from cfgraph.data.formats.dates import parse_times
from cfgraph.data.formats.names import TOTAL, catalogue_export, role_name, simplified
from cfgraph.data.formats.options import ReadOptions
from cfgraph.data.formats.recognition import side_table
from cfgraph.data.formats.table import (
    Table,
    cell_texts,
    count_up,
    distinct_texts,
    parse_ids,
    text_cells,
)
from cfgraph.data.ids import Vocabulary, undefuse
from cfgraph.data.reading.columns import Columns, hinted
from cfgraph.data.reading.order_lines import parse_amounts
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
    items, item = parse_ids(table, columns.roles["item"])
    if not len(items):
        raise CfgraphError(f"{table.source} lists no items. It needs a row for each.")
    places = _column_places(columns)
    cells = {name: _values(table, at) for name, at in places.items()}
    cells |= _sale_dates(columns, places)
    title = next((name for name, at in places.items() if at == columns.roles.get("title")), None)
    if title is not None:
        cells[title] = _titles(table, places[title])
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


def _sale_dates(columns: Columns, places: dict[str, int]) -> dict[str, Array]:
    """In ISO's form. They are read together, since one may show whether the day comes first."""
    table = columns.table
    names = list(filter(is_sale_date, places))
    texts = [text for name in names for text in cell_texts(table.columns[places[name]])]
    if not any(texts):
        return {}
    told = columns.options.date_format
    dates = Table(table.source, None, [text_cells(texts)], lambda at: table.place(at % len(table)))
    try:
        times, _ = parse_times(dates, 0, None, told if told in ("dmy", "mdy", "ymd") else None)
    except CfgraphError as error:  # most commands need no prices, and must not fail for them
        notice(f"The dates of sales are read with the month first where they can be. {error}")
        return {}
    days = np.datetime_as_string(times.view("datetime64[ns]"), "D")
    found = np.where(times == NO_TIME, np.array(texts, object), days.astype(object))
    return dict(zip(names, np.split(found, len(names)), strict=True))


def _column_places(columns: Columns) -> dict[str, int]:
    table = columns.table
    others = [at for at in range(len(table.columns)) if at != columns.roles["item"]]
    names = [table.name_of(at) for at in others]
    if not table.names:
        names[:2] = _UNNAMED[: len(names)]
        columns.roles |= {"title": others[0]} if others else {}
    return dict(zip(names, others, strict=True))


def _without_unused(cells: Cells) -> dict[str, Array]:
    if unused := unused_columns(cells):
        notice(f"No item has {listed(unused)} above 0, so it is taken as not counted.")
    return empty_columns(cells, unused)


def _titles(table: Table, at: int) -> Array:
    texts = cell_texts(table.columns[at])
    if table.is_text:
        texts = undefuse(pa.array(texts, pa.string())).to_pylist()
    return np.array(texts, object)


def read_title_table(source: Any, known: Vocabulary | None, options: ReadOptions) -> dict[str, str]:
    columns = _read(source, known, options, 2)
    worded = [at for at in columns.free() if _could_be_titles(columns, at)]
    varied = (at for at in worded if columns.distinct_share(at) > 0.5)  # unlike a category
    if (title := columns.roles.get("title", next(chain(varied, worded), None))) is None:
        raise CfgraphError(f"{columns.table.source} has no column of titles. Head one 'title'.")
    table = columns.table
    items, item = parse_ids(table, columns.roles["item"])
    ids = np.append(items.texts, "")[item]
    titles = inherit(ids, _link_cells(columns) | {"": _titles(table, title)})[""]
    return {id_: text for id_, text in zip(ids[::-1], titles[::-1], strict=True) if id_ and text}


def _link_cells(columns: Columns) -> dict[str, Array]:
    """All that `find_links` may need, as text."""
    table = columns.table
    return {
        table.name_of(at): np.array(cell_texts(table.columns[at]), object)
        for at in columns.free()
        if may_link(table.name_of(at))
    }


def _could_be_titles(columns: Columns, at: int) -> bool:
    name = columns.table.name_of(at)
    if ID_NAME.fullmatch(simplified(name)) or re.search("(id|sku|code|isbn)$", simplified(name)):
        return False
    is_last = not columns.table.names and at == columns.free()[-1]
    worded = [text for text in columns.texts(at) if not re.fullmatch(r"\S*[\d/]\S*|", text)]
    return is_last or len(worded) > len(columns.texts(at)) / 5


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
    columns = hinted(table, options, ("title",) if known else ("item", "title"))
    columns.table = _decoded(columns)
    titles = _title_columns(columns)
    names = _product_names(columns, titles[0]) if titles else np.full(len(table), "", object)
    if "item" not in columns.roles:
        columns.roles["item"] = _item_column(columns, known, names, may_be_new)
    for at in [at for at in titles if at != columns.roles["item"]][:1]:
        columns.roles["title"] = at
    columns.table = _with_every_id(columns, known, names)
    return columns


def _decoded(columns: Columns) -> Table:
    """With plain cells for a known export's codes."""
    cells = list(columns.table.columns)
    for name, meant in columns.export.cells.items():
        for at in columns.listed(name, name):
            cells[at] = text_cells(meant.get(cell, cell) for cell in cell_texts(cells[at]))
    return replace(columns.table, columns=cells)


def _title_columns(columns: Columns) -> list[int]:
    """Best first. A name beats a description, and a paragraph is no title."""
    if not columns.is_open("title") or not columns.table.names:
        return [columns.roles["title"]] if "title" in columns.roles else []

    def key(at: int) -> str:
        return simplified(columns.table.name_of(at))

    def is_short(at: int) -> bool:
        lengths = [len(text) for text in columns.texts(at) if text]
        return bool(lengths) and float(np.median(lengths)) <= _LONGEST_TITLE

    named = [
        at
        for at in columns.free()
        if _A_NAME.search(key(at))
        and not _OF_OTHERS.search(key(at))
        and columns.distinct_share(at) > 0.5
    ]
    found = [*columns.listed("title"), *columns.candidates("title"), *named]
    return sorted(filter(is_short, found), key=lambda at: "description" in key(at))


def _product_names(columns: Columns, title: int) -> Array:
    """As an order's line would name each row's product: "Mug", or "Mug - Red / Large"."""
    table = columns.table
    names = _titles(table, title)
    options = [cell_texts(table.columns[at]) for at in columns.listed("options")]
    if options:
        of_product = names[find_links(names, _link_cells(columns)).product]
        for row, cells in enumerate(zip(*options, strict=True)):
            if any(cells):
                names[row] = f"{of_product[row]} - {' / '.join(filter(None, cells))}"
    return names


def _with_every_id(columns: Columns, known: Vocabulary | None, names: Array) -> Table:
    """A product without a SKU goes by its name. A footer is no item."""
    table = columns.table
    at = columns.roles["item"]
    if known is None:
        return table
    items, item = parse_ids(table, at)
    ids = np.append(items.texts, "")[item]
    is_named = (item < 0) & (names != "")
    if not (known.kind == "text" and simplified(table.name_of(at)).endswith("sku")):
        is_named[is_named] = known.find(names[is_named]) >= 0  # others may be mere headings
    if is_named.any():
        ids[is_named] = names[is_named]
        cells = list(table.columns)
        cells[at] = text_cells(ids)
        table = replace(table, columns=cells)
    last = next(filter(None, ids[::-1]), "")
    if (TOTAL.fullmatch(last) or last == "```") and known.find([last])[0] < 0:
        return table.take(np.flatnonzero(ids != last))
    return table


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
    named = [
        at for at in columns.free() if ID_NAME.fullmatch(simplified(columns.table.name_of(at)))
    ]
    return [*columns.listed("item"), *columns.candidates("item"), *named]


def _item_column(columns: Columns, known: Vocabulary | None, names: Array, may_be_new: bool) -> int:
    table, named = columns.table, _id_columns(columns)
    others = [at for at in columns.free()[:50] if not (named and _numbers_rows(columns, at))]
    if known is None:
        return min(named or others, key=lambda at: not named and columns.is_index(at))

    def merit(at: int) -> float:
        ids = distinct_texts(table.columns[at])[1]
        if at not in (*named, 0) and len(ids) <= 0.9 * len(table):
            return 0  # prices and stock hold some small numbers too, but they repeat
        if at in named:
            ids = [*ids, *set(names[np.array(cell_texts(table.columns[at]), object) == ""])]
        shared = int((known.find(text.strip('="') for text in ids) >= 0).sum())
        # Row numbers hold every small id by accident, so any real rival beats them.
        is_doubtful = _numbers_rows(columns, at) and role_name(table.name_of(at)) != "item"
        return shared / 2 if is_doubtful else shared

    for tried in (named, others):
        if tried and merit(best := max(tried, key=merit)):
            return best
        if tried and may_be_new:  # a count such as 5 must not pass for the id of item 5
            return tried[0]
    raise CfgraphError(
        f"No column of {table.source} holds any of the known items, such as "
        f"{listed(known.texts[:3])}. Check that it uses the same ids."
    )


def _numbers_rows(columns: Columns, at: int) -> bool:
    return columns.is_index(at) or count_up(cell_texts(columns.head.columns[at]))


def _values(table: Table, at: int) -> Array:
    is_price = bool(_PRICE.search(simplified(table.name_of(at))))
    numbers, bad = parse_amounts(table, at, is_price)
    codes, texts = distinct_texts(table.columns[at])
    is_code = any(re.match(r"0\d", text) for text in texts)
    if is_price and 0 < bad.sum() < np.isfinite(numbers).sum():  # "on request" spoils no other
        first = int(bad.argmax())
        notice(
            f"{table.where(first)}: {quoted(texts[codes[first]])} is no price. Such cells of "
            f"{quoted(table.name_of(at))} are read as empty ({bad.sum():,} in all)."
        )
        return numbers
    if bad.any() or np.isnan(numbers).all() or is_code:
        return np.array([*texts, ""], object)[codes]
    return numbers


def available_rows(columns: Columns) -> Table:
    """Without the rows that a catalogue's stock or status would leave out of a list."""
    table = columns.table
    places = {table.name_of(at): at for at in columns.free()}
    names = [*filter(is_about_stock, places), *warehouse_columns(places)]
    if columns.export.is_catalogue:
        names = list(places)
    if not names:
        return table
    ids = np.array(cell_texts(table.columns[columns.roles["item"]]), object)
    cells = _without_unused(inherit(ids, {name: _values(table, places[name]) for name in names}))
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
