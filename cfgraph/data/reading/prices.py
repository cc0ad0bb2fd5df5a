"""Amounts of money: the numbers of a catalogue, and the price of each line of an order."""

import re

import numpy as np

from cfgraph.base.arrays import Flags, Floats
from cfgraph.base.errors import CfgraphError
from cfgraph.base.notices import notice
from cfgraph.base.spelling import option
from cfgraph.data.catalogue.list_prices import reduced_to
from cfgraph.data.formats.cells import distinct_texts, is_numeric, parse_numbers, usual_decimal
from cfgraph.data.formats.names import simplified
from cfgraph.data.formats.options import ReadOptions
from cfgraph.data.formats.table import Table, text_cells
from cfgraph.data.reading.columns import Columns

# Best first. A bare "total" or "amount" is as often the whole order's, so it must be named.
_OF_A_LINE = "linetotal rowtotal lineamount linevalue salesvalue salesamount itemrevenue"
_OF_A_UNIT = (
    "unitprice priceeach priceperunit lineitemprice price itemprice productprice saleprice "
    "sellingprice einzelpreis preis prixunitaire prix preciounitario precio unitrate rate"
)
_NAMES = f"{_OF_A_LINE} {_OF_A_UNIT}".split()
_NO_OPTIONS = ReadOptions()
_HAS_MILLS = re.compile("KWD|BHD|OMR|JOD|TND|LYD|KD|DT")  # currencies with three decimals
_THOUSANDS = re.compile(r"[1-9]\d{0,2}(,\d\d)*([.,]\d{3})+")
_SIGN = r"[A-Z]{0,2}[$¢-¥฿\u20a0-\u20c0]|USD|EUR|GBP"


def parse_amounts(
    table: Table, at: int, is_price: bool, options: ReadOptions = _NO_OPTIONS
) -> tuple[Floats, Flags]:
    """As `parse_numbers`, with a currency's sign. Prices in several currencies are all bad."""
    if is_numeric(table.columns[at]):
        return parse_numbers(table, at, ReadOptions())
    codes, texts = distinct_texts(table.columns[at])
    sign = rf"{_SIGN}|[^\W\d]{{1,7}}\.?" if is_price else rf"{_SIGN}|(?<=[.,]\d\d )[A-Z]{{3}}"
    currency = re.compile(rf"^({sign})\s*(?=-?\d)|[.,]-+(?=\s|$)|(?<=[\d\s])({sign})$")
    plain = [currency.sub("", text).strip() for text in texts]
    name = table.name_of(at)
    is_european = table.facts.get("separator") == ";"
    marked = [text for text in plain if re.search("[.,]", text)]
    decimal = options.decimal
    is_unclear = marked and all(map(_THOUSANDS.fullmatch, marked))
    if is_unclear and not (decimal or usual_decimal(table, at, options)):
        decimal = "," if is_european else "."
        is_signed = plain != texts and not any(map(_HAS_MILLS.search, texts))
        if is_price and (is_european or is_signed or any(map(str.isdigit, plain))):
            decimal = "," if "." in marked[0] else "."  # 1.299 beside 550 has no three decimals
        if options.plan is not None:
            options.plan.meanings("decimals")[name] = decimal
    cells = Table(table.source, [name], [text_cells([*plain, ""])], lambda _: name)
    numbers, bad = parse_numbers(cells, 0, ReadOptions(decimal=decimal, plan=options.plan))
    signs = {re.sub(r"[-+\d\s.,'()]", "", texts[k]) for k in np.flatnonzero(~np.isnan(numbers))}
    bad = bad | (is_price and len(signs - {""}) > 1)
    return np.where(bad, np.nan, numbers)[codes], bad[codes]


def unit_prices(columns: Columns, quantities: Floats | None) -> Floats | None:
    """NaN where a line has none. None if no column holds prices."""
    at, is_of_line = _price_column(columns)
    if at is None:
        return None
    try:
        prices = parse_amounts(columns.table, at, True, columns.options)[0]
        if not is_of_line and "price_column" not in columns.plan.options:
            prices = _with_sale_prices(columns, at, prices)
    except CfgraphError as error:  # most commands need no prices, and must not fail for them
        notice(f"Prices are not read. {error}")
        return None
    columns.roles["amount" if is_of_line else "price"] = at
    columns.table.facts["amounts" if is_of_line else "prices"] = columns.table.name_of(at)
    if is_of_line and quantities is not None:
        return prices / np.where(quantities == 0, np.nan, quantities)
    return prices


def _with_sale_prices(columns: Columns, regular: int, prices: Floats) -> Floats:
    for at in columns.free():
        if at != regular and _key(columns.table.name_of(at)) == "saleprice":
            return reduced_to(prices, parse_amounts(columns.table, at, True, columns.options)[0])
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
    for role in ("amount", "price"):
        for at in columns.listed(role):
            return at, role == "amount"
    names = columns.table.names
    free = {_key(names[at]): at for at in columns.free() if names and any(columns.texts(at))}
    best = next((name for name in _NAMES if name in free), "")
    return free.get(best), best in _OF_A_LINE.split()


def names_a_price(name: str) -> bool:
    return _key(name) in _NAMES


def _key(name: str) -> str:
    return simplified(name.rpartition(".")[2])
