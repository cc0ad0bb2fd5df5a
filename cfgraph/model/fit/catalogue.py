"""Giving the rows a catalogue, another one, or changes to the one that they have."""

from dataclasses import replace
from typing import Any

import numpy as np

from cfgraph.base.errors import CfgraphError, counted, listed, quoted
from cfgraph.base.notices import notice
from cfgraph.base.spelling import option
from cfgraph.data.catalogue.parents import find_links, link_variants
from cfgraph.data.catalogue.table import ItemTable, as_texts
from cfgraph.data.formats.database import is_database
from cfgraph.data.formats.options import ReadOptions
from cfgraph.data.ids import Vocabulary
from cfgraph.data.ratings import Ratings
from cfgraph.data.reading.item_changes import merge_items, replace_items
from cfgraph.data.reading.item_table import read_item_changes, read_item_table
from cfgraph.data.reading.stock import stock_of
from cfgraph.graph.content import signal_columns

_MOST_DROPPED = 0.9  # of the available items; a file that lacks more is rarely a whole catalogue


def with_catalogue(
    ratings: Ratings, items: Any, changes: Any, options: ReadOptions, confirm_drop: bool = False
) -> Ratings:
    """With a whole catalogue, and then with changes to it. Either may be None."""
    table = ratings.table
    if options.items_query is not None and not (is_database(items) or is_database(changes)):
        raise CfgraphError(f"{option('items_query')} needs a database's URL as {option('items')}.")
    ignored = ratings.ignored_items
    if items is not None:
        whole = read_item_table(items, _join_ids(ratings.items, table), options).without(ignored)
        if table is not None:
            _check_dropped(table, whole, confirm_drop)
        table = replace_items(table, whole)
        _note_unlisted(ratings.items, table)
    if changes is not None:
        known = _join_ids(ratings.items, table)
        changed = read_item_changes(changes, known, options).without(ignored)
        table = merge_items(table, changed)
        _note_changes(known, changed, table)
    if table is None or table is ratings.table:
        return ratings
    table = link_variants(table)
    if items is not None:
        _note_variants(table)
    return replace(ratings, table=table)


def needs_no_fit(old: Ratings, new: Ratings) -> bool:
    """Whether only stock, prices and the like differ between their catalogues."""
    if new.table is not None and (old.items.find(new.table.items.texts) < 0).any():
        return False
    return _select_features(old.table, old.items) == _select_features(new.table, old.items)


def _select_features(table: ItemTable | None, items: Vocabulary) -> list[dict[str, Any]]:
    """The cells that describe the items, and the variants that the backtest knew."""
    if table is None:
        return [{}, {}]
    table = table.over(items, table.items.find(items.texts))
    cells = {name: as_texts(table.columns[name]).tolist() for name in signal_columns(table)}
    products = zip(items.texts, table.products, strict=True)
    return [cells, {item: product for item, product in products if product}]


def _join_ids(items: Vocabulary, table: ItemTable | None) -> Vocabulary:
    return items if table is None else items.union(table.items)[0]


def _check_dropped(old: ItemTable, new: ItemTable, is_confirmed: bool) -> None:
    available = old.items.texts[~stock_of(old).is_out]
    dropped = available[new.items.find(available) < 0]
    if len(dropped) > _MOST_DROPPED * len(available) and not is_confirmed:
        raise CfgraphError(
            f"The new catalogue lacks {len(dropped):,} of the {len(available):,} available items "
            f"({listed(dropped, 3)}), which would leave every list. Nothing was changed. To change "
            f"only its rows, give it as {option('change_items')}. If it is the whole catalogue, "
            f"add {option('confirm_drop', True)}."
        )
    if len(dropped):
        notice(
            f"The catalogue no longer lists {counted(len(dropped), 'available item')} "
            f"({listed(dropped, 3)}). Such items are unavailable until one lists them again."
        )


def _note_unlisted(items: Vocabulary, table: ItemTable) -> None:
    lacking = items.texts[table.items.find(items.texts) < 0]
    if len(lacking):
        notice(
            f"The catalogue has no row for {counted(len(lacking), 'item')} ({listed(lacking, 3)}). "
            f"Such items pass no rule of {option('where')} except one with != or not in."
        )


def _note_changes(known: Vocabulary, changes: ItemTable, merged: ItemTable) -> None:
    ids = changes.items.texts
    new = ids[known.find(ids) < 0]
    if len(new):
        notice(f"The changes add {counted(len(new), 'new item')} ({listed(new, 3)}).")
    rows = merged.items.find(ids)
    is_wanted = stock_of(changes).is_on_sale | merged.is_dropped[rows]
    barred = ids[is_wanted & stock_of(merged).is_out[rows]]
    if len(barred):
        notice(
            f"The catalogue still marks {counted(len(barred), 'changed item')} as unavailable "
            f"({listed(barred, 3)}). Set both the stock and the status to offer them."
        )


def _note_variants(table: ItemTable) -> None:
    variants = table.products[table.products != ""]
    if len(variants):
        column = find_links(table.items.texts, table.columns).column
        notice(
            f"By the column {quoted(column)}, {len(variants):,} items are variants of "
            f"{counted(len(np.unique(variants)), 'product')}. A list holds one variant of each."
        )
