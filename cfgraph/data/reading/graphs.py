"""A graph of the user's own: an edge list, a similarity matrix, or item features."""

from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from cfgraph.base.arrays import Floats, Indices
from cfgraph.base.errors import CfgraphError, quoted
from cfgraph.base.memory import require_memory
from cfgraph.base.notices import notice
from cfgraph.data.catalogue.table import is_prose, tags_of, topics, word_vectors
from cfgraph.data.formats.names import simplified
from cfgraph.data.formats.options import ReadOptions
from cfgraph.data.formats.recognition import read_table
from cfgraph.data.formats.table import Column, Table, text_cells
from cfgraph.data.ids import Vocabulary
from cfgraph.data.reading.columns import Columns

_PLAIN = ReadOptions(layout="long")
_WEIGHT_NAMES = {"weight", "similarity", "score", "strength"}
_EDGE_NAMES = {"source", "from", "src", "item1", "itema", "node1", "left"}


def read_edges(source: Any) -> tuple[Vocabulary, sparse.csr_array]:
    """Rows of item, item and an optional weight. A repeated edge keeps its largest weight."""
    table = _table(source, _PLAIN)
    if not table.names and simplified(table.column(0).head(1).parse_texts()[0]) in _EDGE_NAMES:
        table = _table(source, ReadOptions(header=True, layout="long"))
    weight_at = next((own.at for own in table.each() if own.key in _WEIGHT_NAMES), 2)
    ends = [column for column in table.each() if column.at != weight_at]
    if len(ends) < 2:
        raise CfgraphError(f"{table.source} needs two columns of items.")
    left, first = _ids(ends[0])
    right, second = _ids(ends[1])
    items, from_left, from_right = left.union(right)
    weights: Floats = np.ones(len(table))
    if weight_at < len(table.columns):
        weights = _numbers(table.column(weight_at), required=True)
    if (weights < 0).any():
        row = int(np.argmax(weights < 0))
        raise CfgraphError(f"{table.where(row)}: the weight {weights[row]:g} is negative.")
    edges = pd.Series(weights).groupby([from_left[first], from_right[second]]).max()
    coords = tuple(edges.index.get_level_values(level).to_numpy() for level in (0, 1))
    return items, sparse.csr_array((edges.to_numpy(), coords), shape=(len(items), len(items)))


def read_similarity(source: Any) -> tuple[Vocabulary, sparse.csr_array]:
    """A square table with the items along both sides, or a matrix over items 0, 1, 2, ..."""
    if sparse.issparse(source) or isinstance(source, np.ndarray):
        matrix = sparse.csr_array(source, dtype=float)
        if matrix.ndim != 2 or len(set(matrix.shape)) > 1 or not np.isfinite(matrix.data).all():
            raise CfgraphError("A similarity matrix must be square and finite.")
        return Vocabulary.counting(matrix.shape[0]), matrix
    if isinstance(source, pd.DataFrame) and source.shape[0] == source.shape[1]:
        source = source.rename_axis("item").reset_index(allow_duplicates=True)
    table = _table(source, ReadOptions(header=True, layout="long"))
    items, rows = _ids(table.column(0), distinct=True)
    named, order = table.column(0).holding(text_cells((table.names or [])[1:])).parse_ids()
    columns = items.find(named.texts)[order]
    if sorted(columns) != list(range(len(items))):
        raise CfgraphError(f"{table.source} needs the same items in its header and first column.")
    matrix = np.zeros((len(items), len(items)))
    for at, column in enumerate(columns, 1):
        matrix[rows, column] = np.nan_to_num(_numbers(table.column(at)))
    return items, sparse.csr_array(matrix)


def read_features(source: Any) -> tuple[Vocabulary, Floats]:
    """One row per item, scaled so that two items are at a mean squared distance of 2.

    Numbers are standardised. Short text is a category, or several separated by "|" or commas.
    Free text is compared by its words, and titles count only where there is nothing else.
    """
    if isinstance(source, np.ndarray):
        source = pd.DataFrame(source).rename_axis("item").reset_index()
    table = _table(source, _PLAIN)
    columns = Columns(table, _PLAIN)
    columns.by_name("item")
    items, rows = _ids(columns.roles.setdefault("item", columns.all[0]), distinct=True)
    plain = [own for own in columns.free() if own.tier("title") > 1 and own.key != "name"]
    titles = sorted(columns.free(), key=lambda column: column.key == "name")
    blocks = list(map(_feature, plain or titles))
    blocks = [block / spread for block in blocks if (spread := block.var(axis=0).sum() ** 0.5) > 0]
    if not blocks:
        raise CfgraphError(f"{table.source} has no feature that differs between items.")
    features = np.hstack(blocks) / len(blocks) ** 0.5
    return items, (features - features.mean(axis=0))[np.argsort(rows)]


def _feature(column: Column) -> Floats:
    table = column.table
    values, bad = column.parse_numbers()
    if bad.sum() < (~np.isnan(values)).sum():
        values = _numbers(column)
        return np.where(np.isnan(values), np.nanmean(values), values)[:, None]
    codes, texts = column.distinct()
    if is_prose(texts, len(table)):
        notice(f"{table.source}: {quoted(column.name)} is read as free text.")
        return topics(word_vectors([*texts, ""]))[codes]
    tags = pd.Series([*texts, ""]).map(tags_of).explode()
    which, names = pd.factorize(tags)
    notice(f"{table.source}: {quoted(column.name)} is read as {len(names):,} categories.")
    work = f"The feature {quoted(column.name)}, with {len(names):,} categories,"
    require_memory(32 * len(table) * len(names), work, "Remove that column.")
    flags = np.zeros((len(texts) + 1, len(names) + 1))
    flags[tags.index, which] = 1
    return flags[codes, :-1]


def _table(source: Any, options: ReadOptions) -> Table:
    if isinstance(source, list | tuple):
        source = pd.DataFrame(source)
    table = read_table(source, options)
    if not len(table) or len(table.columns) < 2:
        raise CfgraphError(f"{table.source} needs at least one row and two columns for a graph.")
    filled = np.zeros(len(table), bool)
    for column in table.each():
        filled |= column.test(bool)
        if filled.all():
            return table
    return table.take(np.flatnonzero(filled))


def _ids(column: Column, distinct: bool = False) -> tuple[Vocabulary, Indices]:
    items, indices = column.parse_ids()
    if (indices < 0).any():
        raise CfgraphError(f"{column.table.where(np.argmax(indices < 0))} has no item. Remove it.")
    if distinct and len(items) < len(indices):
        row = np.argmax(pd.Series(indices).duplicated())
        item = quoted(items.texts[indices[row]])
        raise CfgraphError(f"{column.table.where(row)} repeats the item {item}. Keep one.")
    return items, indices


def _numbers(column: Column, required: bool = False) -> Floats:
    values, bad = column.parse_numbers()
    bad = np.isnan(values) if required else bad
    if bad.any():
        where = column.table.where(bad.argmax())
        raise CfgraphError(f"{where}: {column.quote(bad.argmax())} is not a number. Correct it.")
    return values
