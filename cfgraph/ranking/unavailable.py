"""What lists leave out by default, because it cannot be sold."""

from typing import NamedTuple

import numpy as np

from cfgraph.base.arrays import Flags, Indices
from cfgraph.base.errors import counted, listed
from cfgraph.base.spelling import option
from cfgraph.data.catalogue.offers import Stock, stock_of
from cfgraph.data.catalogue.table import Catalogue, ItemTable
from cfgraph.data.ids import Vocabulary
from cfgraph.data.query.filters import ItemFilter
from cfgraph.data.query.variants import Variants
from cfgraph.data.ratings import Ratings


class Unavailable(NamedTuple):
    """Each item is in at most one of the three."""

    fees: Indices
    out_of_stock: Indices
    stopped: Indices

    @classmethod
    def find(cls, catalogue: Catalogue, fees: Indices, stopped: Indices) -> "Unavailable":
        """The catalogue overrules guesses: an item in stock is no fee, nor one on sale stopped."""
        stock = _stock(catalogue.table, catalogue.ids)
        fees = fees[~stock.is_in_stock[fees]]
        out_of_stock = np.setdiff1d(np.flatnonzero(stock.is_out), fees)
        is_explained = stock.is_on_sale[stopped] | stock.is_out[stopped] | np.isin(stopped, fees)
        return cls(fees, out_of_stock, stopped[~is_explained])

    def under(self, offered: ItemFilter) -> "Unavailable":
        """What a request loses. Its candidates are offered even if they have stopped."""
        named = offered.named
        if named is None:
            return self
        fees = np.intersect1d(self.fees, named)
        return Unavailable(fees, np.intersect1d(self.out_of_stock, named), self.stopped[:0])

    @property
    def barred(self) -> Indices:
        return np.append(self.fees, self.out_of_stock)

    def others(self, items: int) -> Flags:
        is_available = np.ones(items, bool)
        is_available[np.concatenate(self)] = False
        return is_available

    def in_words(self, catalogue: Catalogue) -> str:
        """Empty if nothing is left out."""
        kinds = (
            (self.fees, "fee", ""),
            (self.out_of_stock, "item", " that the catalogue marks as unavailable"),
            (self.stopped, "item", " that sold regularly and stopped"),
        )
        parts = [
            f"{counted(len(items), noun)}{why} ({listed(catalogue.ids.texts[items], 3)})"
            for items, noun, why in kinds
            if len(items)
        ]
        if not parts:
            return ""
        return f"Left out {'; '.join(parts)}. {option('include_unavailable')} offers them too."


def backtest_filter(known: Ratings, fees: Indices, stopped: Flags) -> ItemFilter:
    """What lists would have obeyed on these rows. Today's stock is applied when floors are read."""
    is_on_sale = _stock(known.table, known.items).is_on_sale
    return ItemFilter(
        barred=fees,
        stopped=np.flatnonzero(stopped & ~is_on_sale),
        variants=Variants.of(known.table, known.items),
    )


def _stock(table: ItemTable | None, items: Vocabulary) -> Stock:
    if table is None:
        return Stock._make(np.zeros(len(items), bool) for _ in Stock._fields)
    return stock_of(table).take(table.items.find(items.texts))
