"""Reading a catalogue: a row for each item, with any columns."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from cfgraph.base.arrays import Array
from cfgraph.base.errors import CfgraphError, counted, listed
from cfgraph.base.notices import notice
from cfgraph.base.spelling import option
from cfgraph.data.catalogue import ItemTable
from cfgraph.data.ids import Vocabulary
from cfgraph.io.cells import distinct_texts, parse_ids, parse_numbers
from cfgraph.io.columns import Columns
from cfgraph.io.lists import ITEMS_MEMBER, hinted, side_table
from cfgraph.io.options import ReadOptions
from cfgraph.io.parsing import titles_of
from cfgraph.io.table import Table, text_cells

_CURRENCY = r"^[$€£¥₹]\s*|\s*([$€£¥₹]|USD|EUR|GBP)$"
_UNNAMED = ("title", "category")  # the usual second and third column of a file without a header


def read_item_table(
    source: Any, known: Vocabulary, options: ReadOptions
) -> tuple[ItemTable, dict[str, str]]:
    """The table and its titles. The items are in the column that has most of the `known` ids."""
    if isinstance(source, pd.DataFrame) and source.index.name not in (None, *source.columns):
        source = source.reset_index()
    table = side_table(source, replace(options, layout="long"), 1, prefer=ITEMS_MEMBER)
    if not len(table):
        raise CfgraphError(
            f"{table.source} lists no items. {option('items')} needs a row for each."
        )
    columns = hinted(table, options, ("title",))
    columns.roles["item"] = at = _item_column(columns, known)
    items, rows = parse_ids(table, at)
    first = np.flatnonzero(rows >= 0)[np.unique(rows[rows >= 0], return_index=True)[1]]
    if repeats := int((rows >= 0).sum()) - len(first):
        notice(f"{table.source}: {counted(repeats, 'row')} repeat an item; its first row counts.")
    others = [each for each in range(len(table.columns)) if each != at]
    names = [table.name_of(each) for each in others]
    if not table.names:
        names[:2] = _UNNAMED[: len(names)]
        columns.roles |= {"title": others[0]} if others else {}
    columns.by_name("title")
    found = {name: _values(table, each)[first] for name, each in zip(names, others, strict=True)}
    titles = (
        titles_of(table, columns.roles["title"], items, rows) if "title" in columns.roles else {}
    )
    return ItemTable(items, found), titles


def _item_column(columns: Columns, known: Vocabulary) -> int:
    table = columns.table
    named = [at for _, tier in sorted(columns.candidates("item").items()) for at in tier]
    for tried in ([*named, 0], range(min(len(table.columns), 50))):
        ids = {at: distinct_texts(table.columns[at])[1] for at in tried}
        shared = {at: int((known.find(t.strip('="') for t in ids[at]) >= 0).sum()) for at in ids}
        # A column of prices or stock holds some small numbers too, but it repeats.
        shared = {
            at: n
            for at, n in shared.items()
            if at in named or len(ids[at]) > 0.9 * len(table) or not at
        }
        if shared and max(shared.values()):
            return max(shared, key=shared.__getitem__)
    raise CfgraphError(
        f"No column of {table.source} holds any of the known items, such as "
        f"{listed(known.texts[:3])}. Check that it uses the same ids."
    )


def _values(table: Table, at: int) -> Array:
    codes, texts = distinct_texts(table.columns[at])
    plain = pd.Series(texts, dtype=str).str.replace(_CURRENCY, "", regex=True)
    cells = Table(table.source, None, [text_cells(plain)], lambda _: table.name_of(at))
    try:
        numbers, bad = parse_numbers(cells, 0, ReadOptions())
    except CfgraphError:  # 1,200 and nothing to say which mark that is
        numbers, bad = parse_numbers(cells, 0, ReadOptions(decimal="."))
    if bad.any() or np.isnan(numbers).all() or plain.str.match(r"0\d").any():
        return np.array([*texts, ""], object)[codes]
    return np.append(numbers, np.nan)[codes]
