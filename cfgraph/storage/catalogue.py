"""A model's catalogue file in the current format version."""

from cfgraph.data.catalogue import ItemTable
from cfgraph.storage.values import Tree, ids_tree, read_texts, read_vocabulary, texts_tree


def table_tree(table: ItemTable) -> Tree:
    columns = {k: texts_tree(v) if v.dtype == object else v for k, v in table.columns.items()}
    return {"ids": ids_tree(table.items), "columns": columns}


def read_table(tree: Tree) -> ItemTable:
    columns = {k: read_texts(v) if isinstance(v, dict) else v for k, v in tree["columns"].items()}
    return ItemTable(read_vocabulary(tree["ids"]), columns)
