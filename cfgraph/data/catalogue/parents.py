"""Which rows of a catalogue are sizes or colours of one product."""

import re
from collections.abc import Mapping
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd

from cfgraph.base.arrays import Array, Indices
from cfgraph.data.catalogue.table import ItemTable, as_texts, squeeze

ID_NAME = re.compile(r"(g|url|post|entity)?(id|handle)|code|key|slug|ref(erence)?")
# Best first. A parent may have a row of its own, while a group is only a shared text.
_VARIANTS = "configurablevariations"
_PARENT = re.compile(r"(parent|master)(product|item)?(id|sku|code|asin)?|postparent")
_GROUP = re.compile(r"(url|product)?handle|g?itemgroupid|style(id|code|no|number)|productid")
_NOBODY = ("", "0", "-", "null", "NULL", "none", "None", "N/A", "n/a")


class Links(NamedTuple):
    column: str  # that ties the variants to their products; empty if none does
    product: Indices  # a row that stands for each row's product: its parent, or the first variant
    parent: Indices  # the row of each row's parent, or -1


def find_links(ids: Array, columns: Mapping[str, Array]) -> Links:
    """By the first column that ties any two rows together."""
    rows = np.arange(len(ids))
    orphans = np.full(len(ids), -1)
    for pattern in (_VARIANTS, _PARENT, _GROUP):
        for name in (name for name in columns if re.fullmatch(pattern, squeeze(name))):
            keys = as_texts(columns[name])
            parent = orphans
            if pattern is _VARIANTS:
                parent = _rows_that_list(ids, keys)
                keys = np.full(len(ids), "", object)
            elif pattern is _PARENT:
                parent = _rows_named(ids, keys, columns)
            product = np.where(parent >= 0, parent, _first_with_same(keys))
            if (product != rows).any():
                return Links(name, product, np.where(parent == rows, -1, parent))
    return Links("", rows, orphans)


def may_link(name: str) -> bool:
    """Whether `find_links` reads such a column."""
    return any(re.fullmatch(each, squeeze(name)) for each in (_VARIANTS, _PARENT, _GROUP, ID_NAME))


def link_variants(table: ItemTable) -> ItemTable:
    """With `products` as its columns now give them."""
    product = find_links(table.items.texts, table.columns).product
    has_siblings = np.bincount(product, minlength=len(product))[product] > 1
    return replace(table, products=np.where(has_siblings, table.items.texts[product], ""))


def _first_with_same(keys: Array) -> Indices:
    codes = pd.factorize(keys)[0]
    first = np.unique(codes, return_index=True)[1][codes]
    return np.where(pd.Index(keys).isin(_NOBODY), np.arange(len(keys)), first)


def _rows_that_list(ids: Array, cells: Array) -> Indices:
    """A parent's cell reads sku=a,size=S|sku=b,size=M."""
    parents: dict[str, int] = {}
    for row in np.flatnonzero(cells != "").tolist():
        variants = re.findall(r"sku=([^,|]+)", cells[row])
        if ids[row] not in variants:
            parents |= dict.fromkeys(variants, row)
    return np.array([parents.get(item, -1) for item in ids], int)


def _rows_named(ids: Array, cells: Array, columns: Mapping[str, Array]) -> Indices:
    """By any id of the parent. A row that has a parent itself shares the number by accident."""
    keys = [cell.removeprefix("id:") for cell in cells]
    others = [as_texts(columns[name]) for name in columns if ID_NAME.fullmatch(squeeze(name))]
    rows = {
        own: row
        for column in (*others, ids)
        for row, own in enumerate(column)
        if own not in _NOBODY and keys[row] in (own, *_NOBODY)
    }
    return np.array([rows.get(key, -1) for key in keys], int)
