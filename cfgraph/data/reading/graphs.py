"""A graph of the user's own: an edge list, a similarity matrix, or item features."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
from scipy import sparse

from cfgraph.base.arrays import Floats, Indices
from cfgraph.base.errors import CfgraphError, quoted
from cfgraph.base.memory import require_memory
from cfgraph.base.notices import notice
from cfgraph.data.catalogue.table import tags_of
from cfgraph.data.catalogue.words import is_prose, topics, word_vectors
from cfgraph.data.formats.names import role_of, simplified
from cfgraph.data.formats.options import ReadOptions
from cfgraph.data.formats.recognition import read_table
from cfgraph.data.formats.table import (
    Table,
    cell_text,
    distinct_texts,
    parse_ids,
    parse_numbers,
    per_row,
)
from cfgraph.data.ids import Vocabulary
from cfgraph.data.reading.columns import Columns

_PLAIN = ReadOptions(layout="long")
_WEIGHT_NAMES = {"weight", "similarity", "score", "strength"}
_EDGE_NAMES = {"source", "from", "src", "item1", "itema", "a", "i", "node1", "left"}


def read_edges(source: Any) -> tuple[Vocabulary, sparse.csr_array]:
    """Rows of item, item and an optional weight. A repeated edge keeps its largest weight."""
    table = _table(source, _PLAIN)
    if not table.names and simplified(cell_text(table.columns[0], 0)) in _EDGE_NAMES - {"a", "i"}:
        table = _table(source, ReadOptions(header=True, layout="long"))
    names = map(simplified, table.names or [])
    weight_at = next((at for at, name in enumerate(names) if name in _WEIGHT_NAMES), 2)
    ends = [at for at in range(len(table.columns)) if at != weight_at]
    if len(ends) < 2:
        raise CfgraphError(f"{table.source} needs two columns of items.")
    (left, first), (right, second) = _ids(table, ends[0]), _ids(table, ends[1])
    items, from_left, from_right = left.union(right)
    has_weights = weight_at < len(table.columns)
    weights = _numbers(table, weight_at, required=True) if has_weights else np.ones(len(table))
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
        source = source.rename_axis("item").reset_index()
    table = _table(source, ReadOptions(header=True, layout="long"))
    items, rows = _ids(table, 0, distinct=True)
    heads = replace(table, columns=[pa.chunked_array([(table.names or [])[1:]], "str")])
    named, order = parse_ids(heads, 0)
    columns = items.find(named.texts)[order]
    if sorted(columns) != list(range(len(items))):
        raise CfgraphError(f"{table.source} needs the same items in its header and first column.")
    matrix = np.zeros((len(items), len(items)))
    for at, column in enumerate(columns, 1):
        matrix[rows, column] = np.nan_to_num(_numbers(table, at))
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
    item_at = columns.roles.get("item", 0)
    items, rows = _ids(table, item_at, distinct=True)
    used = [at for at in range(len(table.columns)) if at != item_at]
    titles = [at for at in used if role_of(table.name_of(at)) in (("title", 0), ("title", 1))]
    titles += [at for at in used if simplified(table.name_of(at)) == "name"]
    blocks = [_feature(table, at) for at in [at for at in used if at not in titles] or titles]
    blocks = [block / spread for block in blocks if (spread := block.var(axis=0).sum() ** 0.5) > 0]
    if not blocks:
        raise CfgraphError(f"{table.source} has no feature that differs between items.")
    features = np.hstack(blocks) / len(blocks) ** 0.5
    return items, (features - features.mean(axis=0))[np.argsort(rows)]


def _feature(table: Table, at: int) -> Floats:
    values, bad = parse_numbers(table, at, _PLAIN)
    if bad.sum() < (~np.isnan(values)).sum():
        values = _numbers(table, at)
        return np.where(np.isnan(values), np.nanmean(values), values)[:, None]
    codes, texts = distinct_texts(table.columns[at])
    if is_prose(texts, len(table)):
        notice(f"{table.source}: {quoted(table.name_of(at))} is read as free text.")
        return topics(word_vectors([*texts, ""]))[codes]
    tags = pd.Series([*texts, ""]).map(tags_of).explode()
    which, names = pd.factorize(tags)
    notice(f"{table.source}: {quoted(table.name_of(at))} is read as {len(names):,} categories.")
    work = f"The feature {quoted(table.name_of(at))}, with {len(names):,} categories,"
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
    for column in table.columns:
        if (filled := filled | per_row(column, bool)).all():
            return table
    return table.take(np.flatnonzero(filled))


def _ids(table: Table, at: int, distinct: bool = False) -> tuple[Vocabulary, Indices]:
    items, indices = parse_ids(table, at)
    if (indices < 0).any():
        raise CfgraphError(f"{table.where(int(np.argmax(indices < 0)))} has no item. Remove it.")
    if distinct and len(items) < len(indices):
        row = int(np.argmax(pd.Series(indices).duplicated()))
        raise CfgraphError(
            f"{table.where(row)} repeats the item {quoted(items.texts[indices[row]])}. Keep one."
        )
    return items, indices


def _numbers(table: Table, at: int, required: bool = False) -> Floats:
    values, bad = parse_numbers(table, at, _PLAIN)
    bad = np.isnan(values) if required else bad
    if bad.any():
        row = int(np.argmax(bad))
        text = quoted(cell_text(table.columns[at], row))
        raise CfgraphError(f"{table.where(row)}: {text} is not a number. Correct it.")
    return values
