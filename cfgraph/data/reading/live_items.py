"""Changes to single items, merged into a catalogue as a file of changes would be."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

from cfgraph.base.errors import CfgraphError, quoted
from cfgraph.base.notices import muted, notice
from cfgraph.data.catalogue.parents import link_variants
from cfgraph.data.catalogue.table import ItemTable, are_filled
from cfgraph.data.formats.options import ReadOptions
from cfgraph.data.formats.table import Table, text_cells
from cfgraph.data.reading.columns import Columns
from cfgraph.data.reading.item_changes import merge_items
from cfgraph.data.reading.item_table import tabulate_items

Change = Mapping[str, Any]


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
