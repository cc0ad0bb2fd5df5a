"""Recognising a source's format by its content, and reading it into a `Table`."""

import io
import json
import os
import re
from collections.abc import Sequence
from typing import Any

import pandas as pd
import pyarrow as pa

from cfgraph.base.errors import CfgraphError, import_extra, listed, printable, quoted
from cfgraph.base.memory import require_memory
from cfgraph.base.notices import notice
from cfgraph.base.spelling import option
from cfgraph.data.ids import id_text
from cfgraph.io.delimited import read_delimited
from cfgraph.io.header import find_start, named_roles
from cfgraph.io.names import role_of
from cfgraph.io.options import ReadOptions
from cfgraph.io.sources import (
    arrow_reader,
    is_workbook,
    read_bytes,
    source_name,
    to_utf8,
    too_large_remedy,
)
from cfgraph.io.table import Table, require_width

RATINGS_MEMBER = r"ratings?\b|orders?\b|interactions|transactions|u\.data"


def is_file(source: Any) -> bool:
    return isinstance(source, str | os.PathLike | io.IOBase)


def read_table(
    source: Any, options: ReadOptions, least: int = 2, prefer: str = RATINGS_MEMBER
) -> Table:
    """`least` is the number of cells that a row must fill; `prefer` picks a file in a zip."""
    if isinstance(source, pa.Table):
        source = source.to_pandas()
    if isinstance(source, pd.DataFrame):
        return _from_frame(source, "the frame")
    if not is_file(source):
        raise CfgraphError(
            f"Cannot read a {type(source).__name__}. Pass a path, a DataFrame or a sparse matrix."
        )
    name = source_name(source)
    facts: dict[str, Any] = {}
    data = read_bytes(source, options.member, prefer, facts)
    if data.startswith(b"PAR1"):
        table = _from_parquet(data, name)
    elif is_workbook(data):
        table = _from_workbook(data, name, options, least)
    else:
        data, facts["encoding"] = to_utf8(data, name, options.encoding)
        if not options.encoding and not facts["encoding"].startswith("utf"):
            notice(
                f"{name} is not UTF-8; read as {facts['encoding']} "
                f"({option('encoding')} overrides it)."
            )
        if re.match(rb'\s*(\[\s*)?\{\s*"', data[:4096]):
            table = _from_json(data, name)
        else:
            table = read_delimited(data, name, options, least)
    table.facts |= facts
    return table


def _from_frame(frame: pd.DataFrame, name: str) -> Table:
    require_width(frame.shape[1], name)
    labels = frame.index
    named = any(role_of(level) for level in labels.names if level not in frame.columns)
    has_ids = any((role_of(column) or ("",))[0] in ("user", "item") for column in frame.columns)
    if named or not (has_ids or pd.api.types.is_integer_dtype(labels)):
        frame = frame.reset_index(allow_duplicates=True)
        if not named and labels.nlevels == 1:
            frame.columns = ["", *frame.columns[1:]]
    numbered = list(frame.columns) == list(range(frame.shape[1]))
    names = None if numbered else [id_text(column) for column in frame.columns]
    columns = [_column(frame.iloc[:, at]) for at in range(frame.shape[1])]
    return Table(name, names, columns, lambda row: f"row {labels[row]}", {"format": "frame"})


def _column(series: pd.Series) -> Any:
    if isinstance(series.dtype, pd.CategoricalDtype):
        series = series.astype(series.cat.categories.dtype if series.notna().all() else object)
    try:
        column = pa.array(series, from_pandas=True)
    except (pa.ArrowException, OverflowError, TypeError, ValueError):
        return series
    if series.dtype == object and (pa.types.is_nested(column.type) or "uuid" in str(column.type)):
        return series
    return column if isinstance(column, pa.ChunkedArray) else pa.chunked_array([column])


def _from_parquet(data: bytes, name: str) -> Table:
    import pyarrow.parquet as pq

    try:
        file = pq.ParquetFile(arrow_reader(data))
        cells = file.metadata.num_rows * file.metadata.num_columns
        require_memory(16 * cells, f"Reading {name}", too_large_remedy())
        table = file.read()
        table.validate(full=True)
        names = [re.sub(r"^__index_level_\d+__$", "", column) for column in table.column_names]
    except (pa.ArrowException, OSError, UnicodeError) as error:
        raise CfgraphError(
            f"{name} is a damaged Parquet file ({printable(error)}). Export it again."
        ) from error
    require_width(len(names), name)
    columns = [c.cast(c.type.value_type) if pa.types.is_dictionary(c.type) else c for c in table]
    return Table(name, names, columns, lambda row: f"row {row + 1}", {"format": "parquet"})


def _from_json(data: bytes, name: str) -> Table:
    is_list = data.lstrip().startswith(b"[")
    texts = [(1, data)] if is_list else enumerate(data.splitlines(), 1)
    records: list[Any] = []
    places = []
    for line, text in texts:
        try:
            if text.strip():
                value = json.loads(text)
                records += value if is_list else [value]
                places.append(line)
        except (ValueError, RecursionError) as error:
            line += getattr(error, "lineno", 1) - 1
            raise CfgraphError(
                f"{name}, line {line}: {quoted(text[:80].decode(errors='replace'))} is not "
                "valid JSON. Each line must be one object."
            ) from error

    def place(row: int) -> str:
        return f"record {row + 1}" if is_list else f"line {places[row]}"

    for row, record in enumerate(records):
        if not isinstance(record, dict):
            raise CfgraphError(f"{name}, {place(row)}: {quoted(record)} is not a JSON object.")
    names = list(dict.fromkeys(key for record in records for key in record))
    require_width(len(names), name)
    require_memory(8 * len(names) * len(records), f"Reading {name}", "Use the same keys in all.")
    columns = [_texts([record.get(key) for record in records]) for key in names]
    return Table(name, names, columns, place, {"format": "json"})


def _cell(value: Any) -> str:
    text = "" if value is None else id_text(value)
    return text if text.isascii() else text.encode(errors="replace").decode()


def _texts(cells: Sequence[Any]) -> Any:
    return pa.chunked_array([pa.array(list(map(_cell, cells)), pa.string())])


def _from_workbook(data: bytes, name: str, options: ReadOptions, least: int) -> Table:
    calamine = import_extra("python_calamine", "excel", f"Reading the workbook {name}")
    try:
        book = calamine.CalamineWorkbook.from_filelike(io.BytesIO(data))
        sheets = {
            title: book.get_sheet_by_name(title).to_python(skip_empty_area=False)
            for title in book.sheet_names
            if options.sheet in (None, title)
        }
    except Exception as error:
        raise CfgraphError(
            f"{name} is not a readable workbook ({printable(error)}). Save it again, or as CSV."
        ) from error
    heads = {t: [list(map(_cell, row)) for row in rows[:200]] for t, rows in sheets.items() if rows}
    named = [t for t, rows in heads.items() if any(named_roles(r, options) >= 2 for r in rows)]
    chosen = named or list(heads)
    if len(chosen) != 1:
        raise CfgraphError(
            f"{name} has the sheets {listed(book.sheet_names)}. Pick one: {option('sheet')}."
        )
    skip = max(options.skip_rows or 0, 0)
    rows, head = sheets[chosen[0]][skip:], heads[chosen[0]][skip:]
    start, has_header = find_start(head, options, least)
    names = head[start] if has_header and head else None
    first = start + bool(names)
    columns = [_texts(cells) for cells in zip(*rows[first:], strict=True)]
    facts = {"format": "workbook", "sheet": chosen[0], "header": bool(names)}
    return Table(name, names, columns, lambda row: f"row {row + skip + first + 1}", facts)
