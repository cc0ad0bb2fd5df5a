"""What a customer pays for each item of a catalogue."""

import re
from collections.abc import Mapping

import numpy as np
import pandas as pd

from cfgraph.base.arrays import Array, Flags, Floats
from cfgraph.data.catalogue.table import ItemTable, as_texts, squeeze

_PRICE = re.compile(r"price|preis|prix|precio|prezzo|^pre[cç]o|prijs")
_NOT_PAID = re.compile(
    r"cost|purchas|buy|wholesale|suppl|vendor|trade|einkauf|^ek|achat|compra|acquisto|inkoop|"
    r"^map|^min|^max|tier|shipping|date|type|view|range|measure|per(kg|l|100)|grundpreis|priceid"
)
_ON_SALE = re.compile(r"sale(?!s)|special|discounted|discountpr|offer|promo|reduc|angebot|sonder")
_CROSSED_OUT = re.compile(r"compare|msrp|rrp|uvp|list|orig|old|was|before|recommended|suggested")
_FOR_SOME = re.compile(r"member|b2b|business|staff|employee|dealer|resell|partner|student|vip|club")
_PLAIN = re.compile(
    r"(variant|regular|retail|unit|selling|standard|normal|base|product|item)?price"
)
_SALE = r"(dates?)?(on)?(sale|special)(price)?(dates?)?"
_SALE_STARTS = re.compile(rf"{_SALE}(starts?|from)(date|at)?")
_SALE_ENDS = re.compile(rf"{_SALE}(ends?|to|until)(date|at)?")
_SALE_PERIOD = re.compile(rf"{_SALE}effectivedates?")  # two ISO times with a slash between


def is_price_name(name: str) -> bool:
    return bool(_PRICE.search(squeeze(name)))


def is_sale_date(name: str) -> bool:
    return any(each.fullmatch(squeeze(name)) for each in (_SALE_STARTS, _SALE_ENDS))


def price_columns(table: ItemTable) -> tuple[list[str], list[str]]:
    """The columns of regular prices and those of sale prices, each best first."""
    names = [
        name
        for name, cells in table.columns.items()
        if cells.dtype != object and is_price_name(name) and not _NOT_PAID.search(squeeze(name))
    ]
    names.sort(key=_rank)
    on_sale = [name for name in names if _ON_SALE.search(squeeze(name))]
    return [name for name in names if name not in on_sale], on_sale


def _rank(name: str) -> tuple[bool, bool, bool, int]:
    """Any other word makes a special case, such as the price in another market."""
    key = squeeze(name)
    is_for_some = bool(_FOR_SOME.search(key))
    return is_for_some, bool(_CROSSED_OUT.search(key)), not _PLAIN.fullmatch(key), len(name)


def reduced_to(regular: Floats, sale: Floats) -> Floats:
    """The sale price, where there is one and it is no higher."""
    return np.where((sale > 0) & ~((regular > 0) & (regular < sale)), sale, regular)


def list_prices(table: ItemTable) -> Floats:
    """By row: the sale price where one holds today and is lower, else the regular one, or NaN."""
    regular, on_sale = price_columns(table)
    prices = np.full(len(table.items), np.nan)
    if regular:
        prices = table.columns[regular[0]]
    if on_sale:
        is_over = _is_out_of_date(table.columns, len(prices))
        prices = reduced_to(prices, np.where(is_over, np.nan, table.columns[on_sale[0]]))
    return np.where(prices > 0, prices, np.nan)


def _is_out_of_date(columns: Mapping[str, Array], size: int) -> Flags:
    """Shops leave the price of a sale in the catalogue, before it starts and after it ends."""
    today = pd.Timestamp.now("UTC").normalize()
    is_out = np.zeros(size, bool)
    for name, cells in columns.items():
        if _SALE_STARTS.fullmatch(squeeze(name)):
            is_out |= _parse_days(cells) > today
        elif _SALE_ENDS.fullmatch(squeeze(name)):
            is_out |= _parse_days(cells) < today
        elif _SALE_PERIOD.fullmatch(squeeze(name)):
            ends = np.array([text.partition("/") for text in as_texts(cells)], object)
            is_out |= (_parse_days(ends[:, 0]) > today) | (_parse_days(ends[:, 2]) < today)
    return is_out


def _parse_days(cells: Array) -> pd.DatetimeIndex:
    return pd.to_datetime(as_texts(cells), format="mixed", errors="coerce", utc=True).normalize()
