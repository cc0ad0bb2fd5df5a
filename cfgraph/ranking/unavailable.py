"""What lists leave out by default, because it cannot be sold."""

from typing import NamedTuple

import numpy as np

from cfgraph.base.arrays import Flags, Indices
from cfgraph.base.errors import counted, listed
from cfgraph.base.spelling import option
from cfgraph.data.availability import stock_of
from cfgraph.data.catalogue import Catalogue


class Unavailable(NamedTuple):
    """Each item is in at most one of the three."""

    fees: Indices
    out_of_stock: Indices
    stopped: Indices

    @classmethod
    def of(cls, catalogue: Catalogue, fees: Indices, stopped: Indices) -> "Unavailable":
        """Whatever the catalogue has in stock is a product, and is still sold."""
        stock = stock_of(catalogue)
        fees = fees[~stock.is_in[fees]]
        out_of_stock = np.setdiff1d(np.flatnonzero(stock.is_out), fees)
        is_explained = stock.is_in[stopped] | stock.is_out[stopped] | np.isin(stopped, fees)
        return cls(fees, out_of_stock, stopped[~is_explained])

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
