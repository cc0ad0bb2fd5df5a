"""From the rows of a catalogue file to one row for each item."""

import re

import numpy as np
import pandas as pd

from cfgraph.base.arrays import Array, Flags, Indices
from cfgraph.data.catalogue.parents import find_links
from cfgraph.data.catalogue.table import are_filled, squeeze, take_cells
from cfgraph.data.reading.exports import catalogue_export
from cfgraph.data.reading.stock import (
    Cells,
    count_columns,
    is_about_stock,
    stock_in,
    warehouse_columns,
)

_OF_A_VARIANT = re.compile(
    r"^variant|^option\d|sku|barcode|gtin|price|cost|inventory|stock|qty|quanti|availab"
)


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
