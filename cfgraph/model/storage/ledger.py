"""The lines that a model keeps as they were read, in the current format version."""

import numpy as np
import pandas as pd

from cfgraph.data.lines import SIDES, Lines
from cfgraph.model.storage.checks import check_lines
from cfgraph.model.storage.values import Tree, ids_tree, read_texts, read_vocabulary, texts_tree

_COLUMNS = ("user", "item", "value", "time", "order", "price", "receipt", "status", "key")


def ledger_tree(lines: Lines) -> Tree:
    titles = None
    if lines.title is not None:
        codes, texts = pd.factorize(lines.title)
        titles = [texts_tree(texts), codes.astype(np.int32)]
    return {
        "users": ids_tree(lines.users),
        "items": ids_tree(lines.items),
        "columns": {name: getattr(lines, name) for name in _COLUMNS},
        "titles": titles,
        "sides": {name: ledger_tree(side) for name, side in lines.sides().items()},
    }


def read_ledger(tree: Tree) -> Lines:
    title = None
    if tree["titles"] is not None:
        texts, codes = tree["titles"]
        title = read_texts(texts)[codes]
    sides: Tree = {name: read_ledger(tree["sides"][name]) for name in tree["sides"].keys() & SIDES}
    lines = Lines(
        "the ratings",
        read_vocabulary(tree["users"]),
        read_vocabulary(tree["items"]),
        is_quantity=True,
        title=title,
        **{name: tree["columns"][name] for name in _COLUMNS},
        **sides,
    )
    check_lines(lines)
    if lines.status is not None and lines.status.shape != (len(lines),):
        raise ValueError("the statuses of its ledger are damaged")
    return lines
