"""A catalogue after a later one, after a file of changes, or after changes to single items."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from cfgraph.base.arrays import Array, Flags, Indices
from cfgraph.base.errors import CfgraphError, quoted
from cfgraph.base.notices import muted, notice
from cfgraph.data.catalogue.offers import count_columns, price_columns, stock_of, warehouse_columns
from cfgraph.data.catalogue.table import ItemTable, are_filled, as_texts, link_variants, squeeze
from cfgraph.data.formats.options import ReadOptions
from cfgraph.data.formats.table import Table, text_cells
from cfgraph.data.reading.columns import Columns
from cfgraph.data.reading.item_table import tabulate_items

# Plain names, which stand for the catalogue's own column of that meaning.
_TITLE = r"(product|item)?(title|name)"
_STOCK = r"(stock|inventory)(qty|quantity|level)?|qty|quantity|onhand"
_PRICE = r"(variant|regular|unit|selling)?price"
_SALE_PRICE = r"(sale|special)price"
Change = Mapping[str, Any]


def replace_items(old: ItemTable | None, new: ItemTable) -> ItemTable:
    """The new catalogue. The items that it lacks keep their rows, in its columns, as dropped."""
    if old is None:
        return new
    before, after, is_listed = _align(old, new)
    columns = dict(after.columns)
    for name, earlier in _same_columns(new, old).items():
        kept = before.columns[earlier]
        if columns[name].dtype == object:
            kept = as_texts(kept)
        if kept.dtype == columns[name].dtype:
            columns[name] = np.where(is_listed, columns[name], kept)
    return replace(after, columns=columns, is_dropped=~is_listed)


def merge_items(old: ItemTable | None, changes: ItemTable) -> ItemTable:
    """With the filled cells of the changes, and with any new rows and columns that they have.

    An item that a catalogue dropped returns only if the change says that it is on sale.
    """
    if old is None:
        return changes
    before, after, _ = _align(old, changes)
    same = _same_columns(changes, old)
    columns = dict(before.columns)
    for name, cells in after.columns.items():
        if name in same:
            columns[same[name]] = _overlay(before, same[name], cells)
        else:
            columns[name] = cells
    given = {same.get(name, name): are_filled(cells) for name, cells in after.columns.items()}
    columns |= _stock_in_step(before, columns, given)
    title = changes.title_column and same.get(changes.title_column, changes.title_column)
    return replace(
        before,
        columns=columns,
        title_column=old.title_column or title,
        is_dropped=before.is_dropped & ~stock_of(after).is_on_sale,
    )


def _stock_in_step(
    before: ItemTable, columns: dict[str, Array], given: dict[str, Flags]
) -> dict[str, Array]:
    """A total follows a change at one warehouse, and a total of none empties them all."""
    places = [name for name in warehouse_columns(before.columns) if columns[name].dtype != object]
    totals = count_columns(columns)
    if not (places and totals):
        return {}
    total = columns[totals[0]]
    nowhere = np.zeros(len(total), bool)
    is_total_given = given.get(totals[0], nowhere)
    is_empty = is_total_given & (total <= 0)
    stock = {}
    for name in places:
        stock[name] = np.where(is_empty & ~given.get(name, nowhere), 0.0, columns[name])
        if before.columns[name].dtype != object:
            change = np.nan_to_num(columns[name]) - np.nan_to_num(before.columns[name])
            total = np.where(is_total_given, total, total + change)
    return stock | {totals[0]: total}


def _align(old: ItemTable, new: ItemTable) -> tuple[ItemTable, ItemTable, Flags]:
    """Both over the items of either, and which of those the new one has."""
    items, of_old, of_new = old.items.union(new.items)

    def rows(places: Indices) -> Indices:
        found = np.full(len(items), -1)
        found[places] = np.arange(len(places))
        return found

    return old.over(items, rows(of_old)), new.over(items, rows(of_new)), rows(of_new) >= 0


def _same_columns(new: ItemTable, old: ItemTable) -> dict[str, str]:
    """The old name of each new column that has one: by its spelling, or else by its meaning."""
    spelled = {squeeze(name): name for name in old.columns}
    same = {name: spelled[squeeze(name)] for name in new.columns if squeeze(name) in spelled}
    same |= {name: name for name in new.columns if name in old.columns}
    regular, on_sale = price_columns(old)
    titles = [old.title_column] if old.title_column else []
    meanings = {
        _TITLE: titles,
        _STOCK: count_columns(old.columns),
        _PRICE: regular,
        _SALE_PRICE: on_sale,
    }
    for name in [name for name in new.columns if name not in same]:
        for pattern, names in meanings.items():
            if names and re.fullmatch(pattern, squeeze(name)) and names[0] not in same.values():
                same[name] = names[0]
    return same


def _overlay(table: ItemTable, name: str, changed: Array) -> Array:
    cells = table.columns[name]
    is_changed = are_filled(changed)
    if not is_changed.any():
        return cells
    if not are_filled(cells).any():
        return changed
    if cells.dtype == changed.dtype:
        return np.where(is_changed, changed, cells)
    regular, on_sale = price_columns(table)
    amounts = [*regular, *on_sale, *count_columns(table.columns), *warehouse_columns(table.columns)]
    if cells.dtype != object and name in amounts:
        odd = max(changed[is_changed], key=lambda cell: sum(map(str.isalpha, cell)))
        raise CfgraphError(
            f"The catalogue's column {quoted(name)} holds numbers, and the changes have "
            f"{quoted(odd)} for it. Give a number, or leave the cell empty."
        )
    return np.where(is_changed, as_texts(changed), as_texts(cells))


def check_changes(table: ItemTable | None, changes: Sequence[Change]) -> None:
    """Refuses those that cannot be merged."""
    for group in _group(changes):
        table = merge_items(table, _read(group))


def apply_changes(
    table: ItemTable | None, changes: Sequence[Change], ignored: Sequence[str]
) -> ItemTable | None:
    """In their order. One that a later catalogue has made impossible is left out."""
    before = table
    waiting = list(_group(change for change in changes if change["item"] not in ignored))[::-1]
    while waiting:
        group = waiting.pop()
        try:
            table = merge_items(table, _read(group))
        except CfgraphError as error:
            if len(group) > 1:
                waiting += [group[: len(group) // 2], group[len(group) // 2 :]]
            else:
                notice(f"Skipped the store's change to {quoted(group[0]['item'])}. {error}")
    return table if table is None or table is before else link_variants(table)


def _group(changes: Iterable[Change]) -> Iterator[list[Change]]:
    """Into few tables, each with one row for an item and the same fields in all its rows."""
    turns = Counter[str]()
    groups = defaultdict(list)
    for change in changes:
        turns[change["item"]] += 1
        groups[turns[change["item"]], tuple(sorted(change))].append(change)
    return (groups[key] for key in sorted(groups))


def _read(group: Sequence[Change]) -> ItemTable:
    names = list(group[0])
    cells = [text_cells(change[name] for change in group) for name in names]
    table = Table("the changes", names, cells, lambda row: f"item {quoted(group[row]['item'])}")
    title = "title" if "title" in names else None
    with muted():
        read = tabulate_items(Columns(table, ReadOptions(item_column="item", title_column=title)))
    for name, column in read.columns.items():
        if not are_filled(column).all():
            raise CfgraphError(f"The value for {quoted(name)} cannot be read. Give a plain number.")
    return read
