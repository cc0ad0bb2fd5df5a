"""Recognising a source's format by its content, and reading it into a `Table`."""

import io
import json
import os
import re
from dataclasses import replace
from typing import Any

import pandas as pd
import pyarrow as pa

from cfgraph.base.errors import CfgraphError, import_extra, listed, printable, quoted
from cfgraph.base.notices import notice
from cfgraph.base.spelling import option
from cfgraph.data.formats.baskets import look_like_baskets, table_of_lists
from cfgraph.data.formats.database import is_database, read_query
from cfgraph.data.formats.delimited import find_start, named_roles, read_delimited
from cfgraph.data.formats.names import role_name, role_of
from cfgraph.data.formats.nested import LISTS, columns_of, unnested
from cfgraph.data.formats.options import ReadOptions, SideOptions
from cfgraph.data.formats.parquet import ParquetColumns, decoded
from cfgraph.data.formats.sources import read_bytes, require_width, source_name, to_utf8
from cfgraph.data.formats.table import Table, count_up, text_cells
from cfgraph.data.ids import id_text

_WORKBOOKS = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")  # how xlsx and xls begin
RATINGS_MEMBER = r"ratings?\b|orders?\b|interactions|transactions|u\.data"
_START = re.compile(rb'\s*((\[\s*)?\{\s*"|\[\s*\[|\[\s*("[^"\n]*"|-?\d+)\s*(,|\]\s*[\r\n]))')
_BAD_JSON = (ValueError, RecursionError)


def is_file(source: Any) -> bool:
    return isinstance(source, str | os.PathLike | io.IOBase)


def is_frame(source: Any) -> bool:
    """Single columns speak Arrow's stream protocol too."""
    is_column = hasattr(source, "dtype") or isinstance(source, pa.ChunkedArray)
    is_stream = hasattr(source, "__arrow_c_stream__") and not is_column
    return is_stream or isinstance(source, pd.DataFrame)


def is_table(source: Any) -> bool:
    return is_file(source) or is_frame(source)


def side_table(source: Any, options: ReadOptions, least: int, **more: str) -> Table:
    """A file beside the ratings. Of the options for those, only the columns' names apply."""
    if not isinstance(options, SideOptions):
        options = ReadOptions(**options.told_columns(), query=options.query)
    return read_table(source, replace(options, layout=options.layout or "long"), least, **more)


def read_table(
    source: Any, options: ReadOptions, least: int = 2, prefer: str = RATINGS_MEMBER
) -> Table:
    """`least` is the number of cells that a row must fill; `prefer` picks a file in a zip."""
    if options.layout is None and options.usual("layout") == "baskets":
        options = replace(options, layout="baskets")  # a table that names its columns stays one
    table = _read(source, options, least, prefer)
    path = options.item_column or options.usual("item_column")
    return unnested(table, replace(options, item_column=path))


def _read(source: Any, options: ReadOptions, least: int, prefer: str) -> Table:
    if is_rows(source):
        are_rows = isinstance(source[0], tuple)
        return table_of_lists(source, "the list", lambda row: f"entry {row}", options, are_rows)
    if isinstance(source, pd.DataFrame):
        return _from_frame(source, "the frame")
    if is_frame(source):
        # Not by way of pandas, which turns whole numbers beside a null into floats.
        frame = pa.RecordBatchReader.from_stream(source).read_all()
        require_width(frame.num_columns, "the frame")
        columns = list(map(decoded, frame.columns))
        return Table("the frame", frame.column_names, columns, "row {}".format, {"format": "frame"})
    if not is_file(source):
        raise CfgraphError(
            f"Cannot read a {type(source).__name__}. Pass a path, a DataFrame, a list of "
            "baskets or a sparse matrix."
        )
    if is_database(source):
        return _from_frame(*read_query(source, options.query, "query"))
    name = source_name(source)
    facts: dict[str, Any] = {}
    preferred = [prefer]
    if options.usual("member"):
        preferred.insert(0, re.escape(os.path.basename(options.usual("member")).lower()) + "$")
    data = read_bytes(source, options.member, preferred, facts)
    if data.startswith(b"PAR1"):
        stored = ParquetColumns(data, name)
        names = [re.sub(r"^__index_level_\d+__$", "", field.name) for field in stored.schema]
        table = Table(name, names, stored, lambda row: f"row {row + 1}", {"format": "parquet"})
    elif data.startswith(_WORKBOOKS):
        table = _from_workbook(data, name, options, least)
    else:
        data, facts["encoding"] = to_utf8(data, name, options.encoding, options.usual("encoding"))
        if not options.encoding and not (found := facts["encoding"]).startswith("utf"):
            notice(f"{name} is not UTF-8; read as {found} ({option('encoding')} overrides it).")
        if re.match(rb"\s*<(\?xml|!doctype|rss\b|feed\b|html\b)", data[:200], re.I):
            raise CfgraphError(f"{name} is XML or HTML, which is not read. Export it as CSV.")
        if is_json(data):
            table = read_json(data, name, options)
        else:
            table = read_delimited(data, name, options, least)
    table.facts |= facts
    return table


def _from_frame(frame: pd.DataFrame, name: str) -> Table:
    require_width(frame.shape[1], name)
    labels = frame.index
    named = any(role_of(level) for level in labels.names if level not in frame.columns)
    has_ids = any(role_name(column) in ("user", "item") for column in frame.columns)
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


def is_rows(source: Any) -> bool:
    """A list of lists, unless those are files."""
    rows = source if isinstance(source, list | tuple) else []
    if not rows or not all(isinstance(row, (tuple, *LISTS)) for row in rows):
        return False
    cells = (cell for row in rows for cell in row)
    return not all("." in c and os.path.isfile(c) if type(c) is str else is_table(c) for c in cells)


def _from_workbook(data: bytes, name: str, options: ReadOptions, least: int) -> Table:
    calamine = import_extra("python_calamine", "excel", f"Reading the workbook {name}")
    try:
        book = calamine.CalamineWorkbook.from_filelike(io.BytesIO(data))
        titles = [title for title in book.sheet_names if options.sheet in (None, title)]
        if options.usual("sheet") in titles:
            titles = [options.usual("sheet")]
        sheets = {t: book.get_sheet_by_name(t).to_python(skip_empty_area=False) for t in titles}
    except Exception as error:
        raise CfgraphError(
            f"{name} is not a readable workbook ({printable(error)}). Save it again, or as CSV."
        ) from error
    heads = {
        t: [list(map(id_text, row)) for row in rows[:200]] for t, rows in sheets.items() if rows
    }
    named = [t for t, rows in heads.items() if any(named_roles(r, options) >= 2 for r in rows)]
    chosen = named or list(heads)
    if len(chosen) != 1:
        raise CfgraphError(
            f"{name} has the sheets {listed(book.sheet_names)}. Pick one: {option('sheet')}."
        )
    skip = max(options.skip_rows or 0, 0)
    rows, head = sheets[chosen[0]][skip:], heads[chosen[0]][skip:]
    start, has_header = find_start(head, options, least)
    are_baskets = options.layout == "baskets" or (not options.layout and look_like_baskets(head))
    if least > 1 and are_baskets:
        start, has_header = 0, bool(head) and named_roles(head[0], options) > 0
    names = head[start] if has_header and head else None
    first = start + bool(names)
    columns = [text_cells(cells) for cells in zip(*rows[first:], strict=True)]
    facts = {"format": "workbook", "sheet": chosen[0], "header": bool(names)}
    return Table(name, names, columns, lambda row: f"row {row + skip + first + 1}", facts)


def is_json(data: bytes) -> bool:
    return _START.match(data[:4096]) is not None


def read_json(data: bytes, name: str, options: ReadOptions) -> Table:
    values, lines = _values(data, name)

    def place(row: int) -> str:
        return f"line {lines[row]}" if len(lines) > 1 else f"record {row + 1}"

    records = values if len(values) > 1 else _records(values[0])
    if records and all(isinstance(record, list) for record in records):
        return table_of_lists(records, name, place, options, are_rows=len(values) == 1)
    for row, record in enumerate(records):
        if not isinstance(record, dict):
            raise CfgraphError(
                f"{name}, {place(row)}: {quoted(record)} is not a JSON object. Remove it."
            )
    named = columns_of(records, name)
    return Table(name, [k for k, _ in named], [c for _, c in named], place, {"format": "json"})


def _values(data: bytes, name: str) -> tuple[list[Any], list[int]]:
    """The one document, or else each line's value; and the lines that they start on."""
    try:
        return [json.loads(data)], [1]
    except _BAD_JSON as error:
        whole = error
    values, lines, texts = [], [], data.splitlines()
    for line, text in enumerate(texts, 1):
        try:
            if text.strip():
                values.append(json.loads(text))
                lines.append(line)
        except _BAD_JSON as error:
            line = line if values else min(getattr(whole, "lineno", line), len(texts))
            raise CfgraphError(
                f"{name}, line {line}: {quoted(texts[line - 1][:80].decode(errors='replace'))} is "
                "not valid JSON. Correct it, or export the file again."
            ) from error
    return values, lines


def _records(value: Any) -> list[Any]:
    if not isinstance(value, dict):
        is_list = isinstance(value, list) and all(isinstance(v, list | dict) for v in value[:1])
        return value if is_list else [{"item": each} for each in value]
    if isinstance(value.get("columns"), list) and _is_list_of(value.get("data"), list):
        keys = list(map(str, value["columns"]))
        rows = [dict(zip(keys, row, strict=False)) for row in value["data"]]
        index = value.get("index")
        if not isinstance(index, list) or (_names_ids(keys, "user") and _names_ids(keys, "item")):
            return rows
        if count_up(map(str, index), [0]):
            return rows
        name = "user" if _names_ids(keys, "item") else "item" if _names_ids(keys) else ""
        return [{name: label} | row for label, row in zip(index, rows, strict=False)]
    inner = list(value.values())
    if _is_list_of(inner, dict):
        return _of_mappings(value)
    if _is_list_of(inner, list) and not any(_is_list_of(each, dict) for each in inner):
        if _names_ids(value) and len(set(map(len, inner))) == 1:
            return [dict(zip(value, row, strict=True)) for row in zip(*inner, strict=True)]
        if all(_is_list_of(each, list) and {*map(len, each)} == {2} for each in inner):
            return [{"user": u, "item": i, "rating": r} for u, own in value.items() for i, r in own]
        return [{"user": user, "items": items} for user, items in value.items()]
    wrapped = [each for each in inner if _is_list_of(each, dict)]
    if len(wrapped) == len(inner) > 1 and not any(_names_ids(each[0], "user") for each in wrapped):
        return [{"user": user, "items": items} for user, items in value.items()]
    # An envelope, such as {"orders": [...]} or orient="table".
    return max(wrapped, key=len) if wrapped and not _names_ids(value) else [value]


def _of_mappings(value: dict[str, dict[str, Any]]) -> list[Any]:
    """orient="columns" or "index", or else each user's ratings by item."""
    first = next(iter(value.values()))
    inner = list(first.values())
    if len(value) == 1 and _is_list_of(inner, dict) and _names_ids(inner[0]):
        return inner  # an envelope around records that are keyed by their ids
    is_regular = all(each.keys() == first.keys() for each in value.values())
    is_named = is_regular and not any(map(str.isdigit, first))
    if _names_ids(first) or (is_named and count_up(value, [0]) and len(first) < 20):
        return list(value.values())
    if _names_ids(value) or (
        is_regular and count_up(first, [0]) and not count_up(value, [0]) and len(value) < 20
    ):
        labels = dict.fromkeys(label for column in value.values() for label in column)
        return [{key: column.get(label) for key, column in value.items()} for label in labels]
    notice(
        "The JSON's outer keys are taken as users and the inner ones as items. If it is the other "
        f"way round, pass {option('user_column', 'item')} and {option('item_column', 'user')}."
    )
    return [
        {"user": user, "item": item, "rating": rating}
        for user, own in value.items()
        for item, rating in own.items()
    ]


def _is_list_of(value: Any, kind: type) -> bool:
    return isinstance(value, list) and bool(value) and all(isinstance(v, kind) for v in value)


def _names_ids(keys: Any, *roles: str) -> bool:
    return any(role_name(key) in (roles or ("user", "item")) for key in list(keys)[:200])
