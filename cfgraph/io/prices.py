"""The price of each line of an order export."""

from dataclasses import replace

import numpy as np

from cfgraph.base.arrays import Floats
from cfgraph.base.errors import CfgraphError
from cfgraph.base.notices import notice
from cfgraph.base.spelling import option
from cfgraph.io.cells import distinct_texts, is_numeric, parse_numbers
from cfgraph.io.columns import Columns
from cfgraph.io.names import simplified
from cfgraph.io.options import ReadOptions
from cfgraph.io.table import Table, text_cells

# Best first. A bare "total" or "amount" is as often the whole order's, so it must be named.
_OF_A_LINE = [
    "linetotal",
    "rowtotal",
    "lineamount",
    "linevalue",
    "salesvalue",
    "salesamount",
    "itemrevenue",
]
_OF_A_UNIT = [
    "unitprice",
    "priceeach",
    "priceperunit",
    "lineitemprice",
    "price",
    "itemprice",
    "productprice",
    "saleprice",
    "sellingprice",
    "einzelpreis",
    "preis",
    "prixunitaire",
    "prix",
    "preciounitario",
    "precio",
]
_CURRENCY = "$€£¥₹"


def unit_prices(columns: Columns, quantities: Floats | None) -> Floats | None:
    """NaN where a line has none. None if no column holds prices."""
    table = columns.table
    at, is_of_line = _price_column(columns)
    if at is None:
        return None
    try:
        prices = _amounts(table, at, columns.options)
    except CfgraphError as error:  # most commands need no prices, and must not fail for them
        notice(f"Prices are not read. {error}")
        return None
    table.facts["amounts" if is_of_line else "prices"] = table.name_of(at)
    if is_of_line and quantities is not None:
        return prices / np.where(quantities == 0, np.nan, quantities)
    return prices


def _price_column(columns: Columns) -> tuple[int | None, bool]:
    """Also whether it holds each line's total, which is preferred because it has any discount."""
    options = columns.options
    if options.price_column is not None and options.amount_column is not None:
        raise CfgraphError(f"Give {option('price_column')} or {option('amount_column')}, not both.")
    for role, wanted in (("price", options.price_column), ("amount", options.amount_column)):
        if wanted is not None:
            at = None if str(wanted).lower() == "none" else columns.named(wanted, role)
            return at, role == "amount"
    names = columns.table.names
    free = {simplified(names[at].rpartition(".")[2]): at for at in columns.free() if names}
    best = next((name for name in _OF_A_LINE + _OF_A_UNIT if name in free), "")
    return free.get(best), best in _OF_A_LINE


def _amounts(table: Table, at: int, options: ReadOptions) -> Floats:
    options = replace(options, missing=None)
    if is_numeric(table.columns[at]):
        return parse_numbers(table, at, options)[0]
    codes, texts = distinct_texts(table.columns[at])
    signs = str.maketrans("", "", _CURRENCY)
    bare = text_cells(text.translate(signs) for text in texts)
    distinct = Table(table.source, None, [bare], lambda _: table.name_of(at))
    return np.append(parse_numbers(distinct, 0, options)[0], np.nan)[codes]
