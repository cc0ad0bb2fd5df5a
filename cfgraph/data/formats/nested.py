"""Records inside records become columns with dotted names, and a list of items becomes rows."""

from collections import defaultdict
from dataclasses import replace
from itertools import islice, product
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from cfgraph.base.errors import CfgraphError, listed
from cfgraph.base.memory import require_memory
from cfgraph.base.notices import notice
from cfgraph.data.formats.names import role_name, role_of, simplified
from cfgraph.data.formats.options import ReadOptions
from cfgraph.data.formats.parquet import ParquetColumns
from cfgraph.data.formats.sources import require_width
from cfgraph.data.formats.table import Table, cell_texts, text_cells
from cfgraph.data.ids import id_text

LISTS = (list, set, frozenset, np.ndarray)  # a tuple can be an id
_NESTED = (dict, *LISTS)
_DEEPEST = 8
_NO_ITEM = 99
LIST_NAMES = {"basket", "cart", "skus", "productids", "itemids", "history", "purchases", "sequence"}
_MOST_FIELDS = 1000  # more than exports have; each becomes a column, as long as the table
_Column = tuple[str, Any]


def column_of(cells: list[Any]) -> Any:
    """Text, unless a cell is nested."""
    if any(isinstance(cell, _NESTED) for cell in cells):
        return pd.Series(cells, dtype=object)
    return text_cells(cells)


def columns_of(records: list[Any], source: str) -> list[_Column]:
    """A column for each key. Whatever is no record counts as an empty one."""
    rows_by_key = defaultdict(list)
    for row, record in enumerate(records):
        for key in record if isinstance(record, dict) else ():
            rows_by_key[key].append(row)
    require_width(len(rows_by_key), source)
    cells = len(rows_by_key) * len(records)
    require_memory(8 * cells, f"Reading {source}", "Use the same keys in all.")
    return [(id_text(key), _column_at(records, key, rows)) for key, rows in rows_by_key.items()]


def _column_at(records: list[Any], key: Any, rows: list[int]) -> Any:
    """`rows` have the key. Only they are visited, since a column per item is mostly empty."""
    cells = [records[row][key] for row in rows]
    if len(rows) == len(records):
        return column_of(cells)
    places = np.full(len(records), len(cells))
    places[rows] = np.arange(len(cells))
    column = column_of([*cells, None]).take(places)
    return column.reset_index(drop=True) if isinstance(column, pd.Series) else column


def unnested(table: Table, options: ReadOptions) -> Table:
    if not table.names or not _needs_it(table, options):
        return table
    columns, rows = list(zip(table.names, table.columns, strict=True)), None
    objects = tuple(name for name, column in columns if _holds(column, dict))
    records = within = None
    keyed: list[_Column] = []
    for _ in range(_DEEPEST):
        for at in _keyed_by_ids(columns, table.source):
            keyed.append(columns[at])
            columns[at] = _with_known_fields(*columns[at], options)
        columns = [flat for column in columns for flat in _flattened(*column, table.source)]
        if any(_holds(column, dict) for _, column in columns):
            continue
        lists = [at for at, (_, column) in enumerate(columns) if _holds(column, LISTS)]
        tiers = {at: _item_tier(*columns[at], options) for at in range(len(columns))}
        chosen = min(lists, key=tiers.__getitem__, default=None)
        if chosen is None or tiers[chosen] == _NO_ITEM or tiers[chosen] > min(tiers.values()) + 3:
            break
        within = columns[chosen][0]
        columns, records = _exploded(columns, chosen, lists)
        rows = records if rows is None else rows[records]
    if keyed:
        columns += _settle_keyed(keyed, columns, table.source, options)
    columns = columns if within is None else _united(columns, within)
    place = table.place
    flat = [column for _, column in columns]
    for at in [at for at, column in enumerate(flat) if _holds(column, LISTS)]:
        flat[at] = text_cells("|".join(map(id_text, _as_list(cell))) for cell in _cells(flat[at]))
    table = replace(table, names=[name for name, _ in columns], columns=flat, records=records)
    table = replace(table, objects=objects)
    return table if rows is None else replace(table, place=lambda row: place(int(rows[row])))


def _needs_it(table: Table, options: ReadOptions) -> bool:
    if not isinstance(table.columns, ParquetColumns):
        return any(_holds(column, _NESTED) for column in table.columns)
    flat = [each.name for each in table.columns.schema if not pa.types.is_nested(each.type)]
    roles = {role_name(name) for name in flat}
    asked = map(str, options.told_columns().values())
    is_enough = roles >= {"user", "item"} and all(name in flat or name == "none" for name in asked)
    return len(flat) < len(table.columns) and not is_enough


def _keyed_by_ids(columns: list[_Column], source: str) -> list[int]:
    """The columns of objects whose keys are too many to be the names of fields."""
    nested = [at for at, (_, column) in enumerate(columns) if _holds(column, _NESTED)]
    if len(nested) > _MOST_FIELDS:
        raise _ids_as_keys([columns[at][0] for at in nested], source)
    widths = {at: len(_keys_in(columns[at][1])) for at in nested if _holds(columns[at][1], dict)}
    if sum(widths.values()) <= _MOST_FIELDS:
        return []
    return [at for at, width in widths.items() if width > _MOST_FIELDS / len(widths)]


def _objects_in(column: Any) -> list[dict[Any, Any]]:
    return [cell if isinstance(cell, dict) else {} for cell in _cells(column)]


def _keys_in(column: Any) -> set[Any]:
    if not isinstance(column, pd.Series) and pa.types.is_struct(column.type):
        return {field.name for field in column.type}
    return set().union(*_objects_in(column))


def _with_known_fields(name: str, column: Any, options: ReadOptions) -> _Column:
    """Only the keys that name a role, or lead to a column that the caller named."""
    asked = [f"{each}." for each in options.told_columns().values()]
    known = {key for key in _keys_in(column) if role_name(id_text(key))}
    known |= {k for k in _keys_in(column) if any(a.startswith(f"{name}.{k}.") for a in asked)}
    cells = [{key: own[key] for key in own if key in known} for own in _objects_in(column)]
    return name, pd.Series(cells, dtype=object)


def _settle_keyed(
    keyed: list[_Column], others: list[_Column], source: str, options: ReadOptions
) -> list[_Column]:
    """The columns that objects keyed by ids add: none if the items are named elsewhere."""
    names = [name for name, _ in keyed]
    if any(role_name(name) == "item" or name == options.item_column for name, _ in others):
        if any(map(role_name, names)):  # the ids stand where a value is needed
            raise _ids_as_keys(names, source)
        notice(f"{source}: skipped the keys of {listed(names, 3)} that seem to be ids.")
        return []
    values = (value for own in _objects_in(keyed[0][1]) for value in own.values())
    if len(keyed) > 1 or any(isinstance(value, _NESTED) for value in values):
        raise _ids_as_keys(names, source)
    present = dict(others)
    # A column per item, as in a wide table.
    return [named for named in _flattened(*keyed[0], source) if named[0] not in present]


def _ids_as_keys(names: list[str], source: str) -> CfgraphError:
    return CfgraphError(
        f"{source} seems to have ids as keys ({listed(names, 3)}): it has over {_MOST_FIELDS:,} "
        "nested fields. Export a record for each user and item, with the ids as values, such as "
        '{"user": "ann", "item": "wok"}.'
    )


def _holds(column: Any, kinds: Any) -> bool:
    if isinstance(column, pd.Series):
        return any(isinstance(cell, kinds) for cell in islice(column.dropna(), 5000))
    if pa.types.is_struct(column.type) or pa.types.is_map(column.type):
        return isinstance({}, kinds)
    return pa.types.is_nested(column.type) and isinstance([], kinds)


def _cells(column: Any) -> list[Any]:
    if isinstance(column, pd.Series):
        return column.where(column.notna(), None).tolist()
    cells = column.to_pylist()
    return [cell and dict(cell) for cell in cells] if pa.types.is_map(column.type) else cells


def _flattened(name: str, column: Any, source: str) -> list[_Column]:
    if not _holds(column, dict):
        return [(name, column)]
    return [(f"{name}.{key}", inner) for key, inner in columns_of(_cells(column), source)]


def _item_tier(name: str, column: Any, options: ReadOptions) -> int:
    """How surely a column holds items; the lowest is the surest."""
    if f"{options.item_column}.".startswith(f"{name}."):
        return -9
    if not _holds(column, LISTS):
        return _tier_within(name, "", 0)
    return _tier_within(name, list(islice((c for c in _cells(column) if _as_list(c)), 200)), 0)


def _tier_within(name: str, value: Any, depth: int) -> int:
    if isinstance(value, _NESTED):
        inner = [(name, each) for each in islice(value, 200)]
        if isinstance(value, dict):
            inner = [(f"{name}.{key}", each) for key, each in value.items()]
        tiers = (_tier_within(*each, depth + 1) for each in inner if depth < _DEEPEST)
        return min(tiers, default=_NO_ITEM)
    role, tier = ("item", 1) if simplified(name) in LIST_NAMES else role_of(name) or ("", 0)
    return tier if role == "item" and value is not None else _NO_ITEM


def _as_list(cell: Any) -> list[Any]:
    if isinstance(cell, set | frozenset):
        return sorted(cell, key=id_text)
    return list(cell) if isinstance(cell, LISTS) else [] if cell is None else [cell]


def _exploded(columns: list[_Column], chosen: int, lists: list[int]) -> tuple[list[_Column], Any]:
    """Lists that run alongside go with the items. A record with an empty list keeps one row."""
    each = {at: list(map(_as_list, _cells(columns[at][1]))) for at in lists}
    lengths = list(map(len, each[chosen]))
    records, found = np.arange(len(lengths)).repeat(np.maximum(lengths, 1)), []
    for at, (name, column) in enumerate(columns):
        if at == chosen or (at in each and list(map(len, each[at])) == lengths):
            column = column_of([inner for cell in each[at] for inner in cell or [None]])
            is_plain = at == chosen and simplified(name) in LIST_NAMES and not _holds(column, dict)
            found.append((f"{name}.item" if is_plain else name, column))
        else:
            found.append((name, column.take(records)))
    return found, records


def _united(columns: list[_Column], within: str) -> list[_Column]:
    """A view names its item itself and an order in a list. Those are one column, not two."""
    named = dict(columns)
    for role in ("item", "quantity", "title"):
        own = [n for n in named if role_name(n) == role and not _holds(named[n], LISTS)]
        inner = [name for name in own if f"{name}.".startswith(f"{within}.")]
        for name, other in product(inner, [name for name in own if name not in inner]):
            is_namesake = name.rpartition(".")[2] == other.rpartition(".")[2]
            if other in named and (is_namesake or len(own) == 2):
                pairs = list(zip(cell_texts(named[name]), cell_texts(named[other]), strict=True))
                if not any(map(all, pairs)):
                    named[name] = text_cells(first or second for first, second in pairs)
                    del named[other]
    return list(named.items())
