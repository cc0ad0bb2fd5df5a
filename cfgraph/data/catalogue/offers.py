"""What a catalogue says can be sold, and at what price: by its names, and by an export's rules."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping
from typing import NamedTuple

import numpy as np
import pandas as pd

from cfgraph.base.arrays import Array, Flags, Floats, Indices
from cfgraph.data.catalogue.table import ItemTable, as_texts, find_links, squeeze
from cfgraph.data.formats.names import Condition, catalogue_export

Cells = Mapping[str, Array]

# Names and cells are matched as `squeeze` leaves them.
_COUNT = re.compile(
    r"(variant|total|current|units|qty|quantity|is)?"
    r"((in)?stock|inventory|onhand|(lager)?bestand|avail(able)?|salable)"
    r"(qty|quantity|level|count|units|onhand|avail(able)?|total)?|qty|quantity"
)
_STATE = re.compile(
    r"(is|product|item|post|stock|catalog(ue)?)?(availab\w*|(in)?stock|status|state|active|enabled|published|"
    r"online|visible|visibility|forsale|sellable|saleable|verf.gbar\w*|lieferbar)"
)
_OF_STOCK = re.compile(r"stock|availab|verf.gbar|lieferbar")
_RETIRED = re.compile(
    r"(is)?(discontinued|archived|deleted|disabled|inactive|hidden|outofstock|soldout)"
)
_BACKORDERS = re.compile(r"(allow)?backorders?(allowed)?|(variant)?inventorypolicy")
_COUNTED = re.compile(
    r"(manage|track)(stock|inventory|quantity)|(stock|inventory)(managed|tracked|tracking)"
)
_AT_A_PLACE = re.compile(r"stock|inventory|onhand|bestand|available|qty|quantity|warehouse|lager")
_NO_PLACE = re.compile(
    r"(?<![a-z])(min(imum)?|max(imum)?|low|safety|reorder|reserved|committed|incoming|order(ed)?|"
    r"sold|value|cost|price|code|id|date|from|to|until|per|pack|box|case|cart|config|manage|"
    r"increments?|decimal|threshold|below|out|tracker|policy|status|days|bin|location)(?![a-z])"
)
_NO = re.compile(
    r"no?|f(alse)?|0|nein|\w*outofstock|\w*soldout|\w*discontinued|(un|not)available|notinstock|"
    r"nostock|oos|inactive|disabled|draft|archived|deleted|delisted|retired|unpublished|private|"
    r"hidden|trash|ausverkauft|nicht\w+"
)
_YES = re.compile(r"y(es)?|t(rue)?|1|ja|continue|notify")
_IN_STOCK = re.compile(r"(?!not)\w*instock|available|y(es)?|t(rue)?|1|ja|verf.gbar|lieferbar")
_ACTIVE = re.compile(r"active|aktiv|enabled|publish(ed)?|live|online|visible|(for|on)sale")
_TO_COME = re.compile(r"\w*(back|pre)order(ed)?")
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


class Stock(NamedTuple):
    """What a catalogue says of each row. It may say none of these."""

    is_out: Flags  # it cannot be sold
    is_switched_off: Flags  # and that by a status or a flag, whatever its count
    is_on_sale: Flags  # it is active, or in stock
    is_in_stock: Flags

    def take(self, rows: Indices) -> "Stock":
        """Nothing is said of a row of -1."""
        return Stock._make(np.append(flags, False)[rows] for flags in self)


def stock_of(table: ItemTable) -> Stock:
    return stock_in(table.items.texts, table.columns, table.is_dropped)


def stock_in(ids: Array, columns: Cells, is_dropped: Flags | None = None) -> Stock:
    size = len(ids)
    rules = catalogue_export(list(columns)).rules

    def meets(rule: str) -> Flags:
        return _meeting(rules.get(rule, ()), columns, size)

    signs: dict[str, Flags] = defaultdict(lambda: np.zeros(size, bool))
    for name, cells in columns.items():
        for sign, flags in _read_signs(squeeze(name), cells).items():
            signs[sign] |= flags
    counts = [_as_count(columns[name]) for name in warehouse_columns(columns)]
    if counts:  # their sum stands in where the catalogue gives no total
        total = pd.DataFrame(counts).sum(min_count=1).to_numpy()
        is_open = ~(signs["none_left"] | signs["in_stock"])
        signs["none_left"] |= is_open & (total <= 0)
        signs["in_stock"] |= is_open & (total > 0)

    parent = find_links(ids, columns).parent
    hidden = signs["withdrawn"] | meets("hidden") | (meets("hidden_alone") & (parent < 0))
    hidden |= np.append(hidden, False)[parent]
    if is_dropped is not None:
        hidden |= is_dropped
    untracked = meets("untracked")
    needs_no_count = untracked | signs["on_backorder"] | meets("needs_no_count")
    if "untracked" not in rules:  # a known export's own rule is the more exact
        needs_no_count |= signs["is_uncounted"]
    is_switched_off = hidden | ((signs["sold_out"] | meets("sold_out")) & ~untracked)
    is_out = is_switched_off | (signs["none_left"] & ~needs_no_count)
    is_on_sale = signs["active"] | signs["in_stock"] | needs_no_count
    return Stock(is_out, is_switched_off, is_on_sale & ~is_out, signs["in_stock"] & ~is_out)


def _read_signs(key: str, cells: Array) -> dict[str, Flags]:
    """What a column says of each row, as far as its name tells. "sold_out" is said in words."""
    is_number = cells.dtype != object
    if _BACKORDERS.fullmatch(key):
        return {"on_backorder": cells > 0 if is_number else _matching(cells, _YES)}
    if _COUNTED.fullmatch(key):
        return {"is_uncounted": _matching(cells, _NO)}
    if _RETIRED.fullmatch(key):
        return {"withdrawn": cells > 0 if is_number else _matching(cells, _YES)}
    if is_number and _COUNT.fullmatch(key):
        return {"none_left": cells <= 0, "in_stock": cells > 0}
    if is_number and _STATE.fullmatch(key):
        is_flag = (cells == 1).any() or not (cells > 0).any()  # other numbers are codes, or years
        return {"withdrawn": cells <= 0, "active": cells == 1} if is_flag else {}
    if _COUNT.fullmatch(key) or (_STATE.fullmatch(key) and _OF_STOCK.search(key)):
        words = {"sold_out": _matching(cells, _NO), "on_backorder": _matching(cells, _TO_COME)}
        return words | _read_signs("stock", _as_count(cells))
    if _STATE.fullmatch(key):
        is_active = _matching(cells, _ACTIVE) | _matching(cells, _IN_STOCK)
        return {"withdrawn": _matching(cells, _NO), "active": is_active}
    return {}


def is_about_stock(name: str) -> bool:
    patterns = (_BACKORDERS, _COUNTED, _RETIRED, _COUNT, _STATE)
    return any(each.fullmatch(squeeze(name)) for each in patterns)


def warehouse_columns(names: Iterable[str]) -> list[str]:
    """Such as stock_north and stock_south: several names with one word for stock, and a place."""
    words = {}
    for name in names:
        spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).casefold()
        word = _AT_A_PLACE.search(squeeze(name))
        if word and not is_about_stock(name) and not _NO_PLACE.search(spaced):
            words[name] = word[0]
    uses = Counter(words.values())
    return [name for name, word in words.items() if uses[word] > 1]


def count_columns(columns: Cells) -> list[str]:
    """Those with a number of units. One such as `in_stock` may only say yes or no."""

    def is_flag(name: str) -> bool:
        can_be_flag = _STATE.fullmatch(squeeze(name)) and squeeze(name) != "stock"
        return bool(can_be_flag) and not (columns[name] > 1).any()

    numeric = [name for name, cells in columns.items() if cells.dtype != object]
    return [name for name in numeric if _COUNT.fullmatch(squeeze(name)) and not is_flag(name)]


def unused_columns(columns: Cells) -> list[str]:
    """Of a whole catalogue. A shop that does not count its stock exports only zeros."""
    rules = catalogue_export(list(columns)).rules.values()
    switches = {name for conditions in rules for condition in conditions for name in condition}
    groups = [
        [name]
        for name in columns
        if any(each.fullmatch(squeeze(name)) for each in (_COUNT, _STATE))
        and squeeze(name) not in switches
    ]
    unused = []
    for names in [*groups, warehouse_columns(columns)]:
        if names and all(columns[name].dtype != object for name in names):
            cells = np.concatenate([columns[name] for name in names])
            if (cells <= 0).any() and not (cells > 0).any():
                unused += names
    return unused


def empty_columns(columns: Cells, names: Iterable[str]) -> dict[str, Array]:
    """So that any zero that a model holds means that none is left."""
    return {**columns, **{name: np.full(len(columns[name]), np.nan) for name in names}}


def _as_count(cells: Array) -> Floats:
    if cells.dtype != object:
        return cells
    counts = pd.to_numeric(cells, errors="coerce").astype(float)
    return np.select([_matching(cells, _NO), _matching(cells, _IN_STOCK)], [0, 1], counts)


def _meeting(conditions: Iterable[Condition], columns: Cells, size: int) -> Flags:
    """The rows that meet any condition. One is void without its first column."""
    named = {squeeze(name): cells for name, cells in columns.items()}
    empty = np.full(size, "", object)
    found = np.zeros(size, bool)
    for condition in conditions:
        if next(iter(condition)) in named:
            each = [_matching(named.get(key, empty), cell) for key, cell in condition.items()]
            found |= np.logical_and.reduce(each)
    return found


def _matching(cells: Array, pattern: re.Pattern[str] | str) -> Flags:
    codes, distinct = pd.factorize(as_texts(cells))
    # A number keeps its sign.
    texts = (text if re.fullmatch(r"-\d+", text) else squeeze(text) for text in distinct)
    return np.array([bool(re.fullmatch(pattern, text)) for text in texts], bool)[codes]


def is_sale_date(name: str) -> bool:
    return any(each.fullmatch(squeeze(name)) for each in (_SALE_STARTS, _SALE_ENDS))


def price_columns(table: ItemTable) -> tuple[list[str], list[str]]:
    """The columns of regular prices and those of sale prices, each best first."""
    keys = {name: squeeze(name) for name, cells in table.columns.items() if cells.dtype != object}

    def rank(name: str) -> tuple[bool, bool, bool, int]:
        """Any other word makes a special case, such as the price in another market."""
        key = keys[name]
        is_for_some = bool(_FOR_SOME.search(key))
        return is_for_some, bool(_CROSSED_OUT.search(key)), not _PLAIN.fullmatch(key), len(name)

    names = [name for name, key in keys.items() if _PRICE.search(key) and not _NOT_PAID.search(key)]
    names.sort(key=rank)
    on_sale = [name for name in names if _ON_SALE.search(keys[name])]
    return [name for name in names if name not in on_sale], on_sale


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
