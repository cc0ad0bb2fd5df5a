"""What cannot be sold: items that the catalogue marks as unavailable, and those that stopped."""

import re
from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from cfgraph.base.arrays import Array, Flags, Indices, distinct, pointers
from cfgraph.base.errors import quoted
from cfgraph.base.notices import notice
from cfgraph.data.catalogue import Catalogue
from cfgraph.data.ratings import Ratings
from cfgraph.data.rows import Rows
from cfgraph.data.times import DAY

# Columns and cells are matched in lower case, without spaces and punctuation.
_STOCK = re.compile(
    r"(variant|total|current|units|qty|quantity|is)?"
    r"((in)?stock|inventory|onhand|(lager)?bestand|available|salable)"
    r"(qty|quantity|level|count|units|onhand|available)?|qty|quantity"
)
_STATE = re.compile(
    r"(is|product|item|post|stock)?(availab\w*|(in)?stock|status|state|active|enabled|published|"
    r"online|forsale|sellable|saleable|verf.gbar\w*|lieferbar)"
)
_RETIRED = re.compile(r"(is)?(discontinued|archived|deleted|disabled|inactive|outofstock|soldout)")
_BACKORDERS = re.compile(r"(allow)?backorders?(allowed)?|(variant)?inventorypolicy")
_NO = re.compile(
    r"no?|f(alse)?|0|nein|\w*outofstock|\w*soldout|\w*discontinued|(un|not)available|notinstock|"
    r"nostock|oos|inactive|disabled|draft|archived|deleted|delisted|retired|unpublished|private|"
    r"trash|ausverkauft|nicht\w+"
)
_YES = re.compile(r"y(es)?|t(rue)?|1|ja|continue|notify")
_IN_STOCK = re.compile(r"\w*instock|available|y(es)?|t(rue)?")

_FEWEST_SALES = 5  # days on which somebody took it; fewer show no regular rate
_IMPROBABLE = 0.001  # so one in a thousand steady sellers is taken for stopped, until it sells
_LEAST_SILENCE = 7 * DAY  # shorter silences come from weekly rhythms and brief stock-outs


class Stock(NamedTuple):
    """What a catalogue says of each item. It may say neither."""

    is_out: Flags
    is_in: Flags


def stock_of(catalogue: Catalogue) -> Stock:
    names = catalogue.table.columns if catalogue.table else ()
    return stock_in(names, catalogue.column, len(catalogue))


def stock_in(names: Iterable[str], column: Callable[[str], Array], rows: int) -> Stock:
    """What the columns of these names say. Only those that are about stock are looked at."""
    none_left = np.zeros(rows, bool)
    on_backorder = none_left.copy()
    withdrawn = none_left.copy()
    in_stock = none_left.copy()
    for name in names:
        key = _plain(name)
        if not any(each.fullmatch(key) for each in (_BACKORDERS, _RETIRED, _STOCK, _STATE)):
            continue
        cells = column(name)
        is_number = cells.dtype != object
        if _BACKORDERS.fullmatch(key):
            on_backorder |= cells > 0 if is_number else _matching(cells, _YES)
        elif _RETIRED.fullmatch(key):
            withdrawn |= cells > 0 if is_number else _matching(cells, _YES)
        elif is_number and _STOCK.fullmatch(key):
            if (cells > 0).any():  # a shop that does not count its stock exports zeros
                none_left |= cells <= 0
                in_stock |= cells > 0
            else:
                notice(f"No item has {quoted(name)} above 0, so it is taken as not counted.")
        elif is_number and _STATE.fullmatch(key):
            if (cells == 1).any():
                withdrawn |= cells <= 0
        elif _STATE.fullmatch(key) or _STOCK.fullmatch(key):
            withdrawn |= _matching(cells, _NO)
            if "stock" in key or "availab" in key:
                in_stock |= _matching(cells, _IN_STOCK)
    is_out = withdrawn | (none_left & ~on_backorder)
    return Stock(is_out, in_stock & ~is_out)


def _plain(text: str) -> str:
    return re.sub(r"[\W_]+", "", text.casefold())


def _matching(cells: Array, pattern: re.Pattern[str]) -> Flags:
    codes, distinct = pd.factorize(cells)
    return np.array([bool(pattern.fullmatch(_plain(text))) for text in distinct])[codes]


class DailySales(NamedTuple):
    """The number of rows of an item on a day. Those of several parts of the rows can be joined."""

    item: Indices
    day: Indices
    rows: Indices

    @classmethod
    def of(cls, rows: Rows) -> "DailySales":
        assert rows.time is not None
        days = rows.time // DAY
        first = days.min(initial=0)
        span = days.max(initial=0) - first + 1
        keys = rows.item.astype(np.int64) * span + days - first
        pairs, counts = np.unique(keys, return_counts=True)
        item, day = np.divmod(pairs, span)
        return cls(item, day + first, counts)


def stopped_items(ratings: Ratings, sold_to_users: Sequence[DailySales] | None = None) -> Flags:
    """The items that sold regularly, and have been silent for too long for that to be chance.

    Time is counted in the shop's own rows, so a holiday or a quiet season stops nothing. If n sales
    took the time T, a steady seller stays silent for a further G with probability (T/(T+G))^(n-1).
    Sales come in bursts, so the silence must also be the item's longest.

    `sold_to_users` stands for the users' rows where `ratings` holds only a sample of them.
    """
    stopped = np.zeros(len(ratings.items), bool)
    if ratings.is_explicit or ratings.times is None or not len(ratings):
        return stopped
    parts = list(sold_to_users or [DailySales.of(ratings.rows())])
    if ratings.guests is not None and ratings.guests.time is not None:
        parts.append(DailySales.of(ratings.guests))
    items, days, counts = map(np.concatenate, zip(*parts, strict=True))
    days -= days.min()
    clock = np.bincount(days, counts).astype(np.int64).cumsum()
    item, day = np.divmod(distinct(items * len(clock) + days), len(clock))
    sales = np.bincount(item, minlength=len(stopped))
    sold = np.flatnonzero(sales)
    indptr = pointers(sales[sold])
    first = day[indptr[:-1]]
    last = day[indptr[1:] - 1]
    gaps = np.diff(clock[day], prepend=0)
    gaps[indptr[:-1]] = 0
    selling = clock[last] - clock[first]
    silence = clock[-1] - clock[last]
    chance = (selling / np.maximum(selling + silence, 1)) ** (sales[sold] - 1)
    stopped[sold] = (
        (sales[sold] >= _FEWEST_SALES)
        & (chance < _IMPROBABLE)
        & (silence > np.maximum.reduceat(gaps, indptr[:-1]))
        & ((len(clock) - 1 - last) * DAY >= _LEAST_SILENCE)
    )
    return stopped
