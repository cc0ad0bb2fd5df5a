"""A model's catalogue file in the current format version, and what earlier ones lacked."""

from dataclasses import replace

import numpy as np

from cfgraph.data.catalogue.offers import empty_columns, unused_columns
from cfgraph.data.catalogue.table import ItemTable, as_texts
from cfgraph.model.storage.values import Tree, ids_tree, read_texts, read_vocabulary, texts_tree


def table_tree(table: ItemTable) -> Tree:
    columns = {k: texts_tree(v) if v.dtype == object else v for k, v in table.columns.items()}
    return {
        "ids": ids_tree(table.items),
        "columns": columns,
        "title_column": table.title_column,
        "dropped": table.is_dropped,
        "products": texts_tree(table.products),
    }


def read_table(tree: Tree) -> ItemTable:
    table = replace(
        _read_cells(tree),
        title_column=tree["title_column"],
        is_dropped=tree["dropped"],
        products=read_texts(tree["products"]),
    )
    is_whole = table.is_dropped.shape == table.products.shape == (len(table.items),)
    has_titles = table.title_column in (None, *table.columns)
    if not (is_whole and has_titles and table.is_dropped.dtype == bool):
        raise ValueError("its catalogue is damaged")
    return table


def upgrade_table(catalogue: Tree) -> Tree:
    """The branch "catalogue" of format 3, with its table as format 4 has it.

    Its variants are linked by the next fit, since its floors were measured on lists without them.
    """
    if not catalogue["table"]:
        return catalogue
    table = _read_cells(catalogue["table"])
    titles = dict(zip(*map(read_texts, catalogue["titles"]), strict=True))
    columns = empty_columns(table.columns, unused_columns(table.columns))
    table = replace(table, columns=columns, title_column=_column_of(titles, table))
    return catalogue | {"table": table_tree(table)}


def _read_cells(tree: Tree) -> ItemTable:
    columns = {k: read_texts(v) if isinstance(v, dict) else v for k, v in tree["columns"].items()}
    return ItemTable.of(read_vocabulary(tree["ids"]), columns)


def _column_of(titles: dict[str, str], table: ItemTable) -> str | None:
    """The column that gave most items their titles."""
    stored = np.array([titles.get(item) for item in table.items.texts], object)
    agreeing = {name: (as_texts(cells) == stored).sum() for name, cells in table.columns.items()}
    best = max(agreeing, key=agreeing.__getitem__, default=None)
    if best is None or 2 * agreeing[best] <= (as_texts(table.columns[best]) != "").sum():
        return None
    return best
