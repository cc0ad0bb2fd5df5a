"""Delimited text: find the separator and the header, then parse with Arrow, or row by row."""

import csv
import io
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from itertools import islice
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv as arrow_csv

from cfgraph.base.errors import CfgraphError, quoted
from cfgraph.base.memo import Lock
from cfgraph.base.spelling import option
from cfgraph.base.threads import thread_count
from cfgraph.data.formats.baskets import look_like_baskets, table_of_baskets
from cfgraph.data.formats.names import names_an_order, role_name, role_of, simplified
from cfgraph.data.formats.options import ReadOptions
from cfgraph.data.formats.sources import (
    MAX_COLUMNS,
    MAX_LINE,
    arrow_reader,
    long_line,
    require_width,
)
from cfgraph.data.formats.table import MARKS, Row, Table, is_number

_SPACES = " "
_UNIT = "\x1f"  # stands in for a separator of several characters, or for none
_SPELLED = {"tab": "\t", "\\t": "\t", "space": _SPACES, "spaces": _SPACES, "whitespace": _SPACES}
_SHOWN = {"\t": "tab", _SPACES: "spaces", _UNIT: "none"}
_SAMPLE_ROWS = 200
_FIELD_LIMIT = Lock()
_BLOCK_HEAD = re.compile(rb"^([^\s,;:]+):[ \t]*\r?$", re.M)
_LINE_END = re.compile(rb"\r\n|\r|\n")
_BAD_ROWS = "with the wrong number of fields"
_SEARCHED_ROWS = 50
_LIST_HEADERS = {"user", "userid", "customerid", "item", "itemid", "productid", "sku", "stockcode"}


@dataclass(frozen=True)
class _Text:
    data: bytes
    separator: str
    source: str = ""
    first_line: int = 1
    start: int = 0  # where that line begins: a slice would copy the whole file

    @property
    def delimiter(self) -> str:
        return self.separator if len(self.separator) == 1 else _UNIT

    def rows(self, strict: bool = False) -> Iterator[tuple[int, list[str]]]:
        """Each row with the line that it starts on. Empty lines give no row, as in Arrow."""
        (file := io.BytesIO(self.data)).seek(self.start)
        lines: Any = io.TextIOWrapper(file, "utf-8", "replace", newline="")
        if self.separator == _SPACES:
            lines = (line.replace("\t", " ").strip() + "\n" for line in lines)
        elif len(self.separator) > 1:
            lines = (line.replace(self.separator, _UNIT) for line in lines)
        reader = csv.reader(lines, delimiter=self.delimiter, skipinitialspace=True, strict=strict)
        line = self.first_line
        try:
            while True:
                batch = []
                with _long_fields():
                    for row in islice(reader, 50):
                        batch.append((line, row))
                        line = self.first_line + reader.line_num
                if not batch:
                    return
                yield from (each for each in batch if each[1])
        except csv.Error as error:
            raise CfgraphError(
                f"{self.source}, line {line}: a quote opens and is not closed properly, so the "
                "rows after it would be lost. Close or remove it."
            ) from error

    def sample(self, separator: str) -> list[list[str]]:
        return [row for _, row in islice(replace(self, separator=separator).rows(), _SAMPLE_ROWS)]

    def from_line(self, line: int) -> "_Text":
        start = self.start
        for _ in range(self.first_line, line):
            start = end.end() if (end := _LINE_END.search(self.data, start)) else len(self.data)
        return replace(self, first_line=line, start=start)


@contextmanager
def _long_fields() -> Iterator[None]:
    """The limit on a field belongs to the whole process, so it is raised only for a moment."""
    with _FIELD_LIMIT:
        before = csv.field_size_limit(max(csv.field_size_limit(), MAX_LINE))
        try:
            yield
        finally:
            csv.field_size_limit(before)


def read_delimited(data: bytes, source: str, options: ReadOptions, least: int) -> Table:
    start = 0
    while len(data) - start > MAX_LINE:
        stop = start + MAX_LINE
        start = (data.rfind(b"\n", start, stop) + 1) or (data.rfind(b"\r", start, stop) + 1)
        if not start:
            raise long_line(source)
    skip = max(options.skip_rows or 0, 0)
    separator = _SPELLED.get(options.sep or "", options.sep)
    if hint := re.match(rb'"?sep=([ -~\t])"?[\r\n]', data):  # Excel's own first line
        separator, skip = separator or hint[1].decode(), max(skip, 1)
    if separator and re.search(r'["\r\n]|[^\x00-\x7f]', separator) and len(separator) == 1:
        raise CfgraphError(
            f"{option('sep')} cannot be {quoted(separator)}; use a character such as ';'."
        )
    text = _Text(data, separator or _UNIT, source).from_line(skip + 1)
    top = data[text.start : text.from_line(text.first_line + 1).start]
    if len(top) > MAX_COLUMNS:  # before any guessing, which would take long on such a line
        outside_quotes = b"".join(top.split(b'"')[::2])
        require_width(max(map(outside_quotes.count, b",;\t|")) + 1, source)
    usual = _usual_separator(options)
    if usual and not (separator or options.layout or options.header):
        rows = text.sample(usual)  # a few without a header say too little for any guess
        if usual_width(rows)[0] > 1 and _is_as_planned(rows, options):
            skip_rows = options.skip_rows or options.usual("skip_rows")
            options = replace(options, sep=usual, layout="long", skip_rows=skip_rows)
            return read_delimited(data, source, options, least)
    if least > 1 and (table := _blocks(text, source, options) or _baskets(text, source, options)):
        return table
    if not separator:
        text = replace(text, separator=_separator(text, options, least))
    sample = list(islice(text.rows(), _SAMPLE_ROWS))
    rows = [row for _, row in sample]
    start, has_header = find_start(rows, options, least)
    names = [name.strip() for name in rows[start]] if has_header and rows else None
    width, share = (len(names), 1.0) if names else usual_width(rows[start:])
    if share < 0.8 and len(rows) > 10:  # the last fields are optional, and no stray separators
        width = max(map(len, rows[start:]))
    require_width(width, source)
    first = start + bool(names)
    body = text.from_line(sample[first][0]) if first < len(sample) else _Text(b"", _UNIT)
    shown = _SHOWN.get(text.separator, text.separator)
    facts = {"format": "text", "separator": shown, "header": bool(names)}
    skipped = {"above the table": sum(map(bool, map(filled, rows[:start])))}
    columns = _parse_regular(body, width)
    if columns is None:  # Arrow cannot read text whose columns are aligned with runs of spaces
        columns, skipped[_BAD_ROWS] = _parse_ragged(body, width, options.skip_bad_rows)

    def place(row: int) -> str:
        lines = (line for line, cells in body.rows() if not filled(cells[width:]))
        return f"line {next(islice(lines, row, None), '?')}"

    return Table(source, names, columns, place, facts, skipped)


def _usual_separator(options: ReadOptions) -> Any:
    separator = options.usual("sep")
    return None if separator == _SHOWN[_UNIT] else _SPELLED.get(separator, separator)


def _baskets(text: _Text, source: str, options: ReadOptions) -> Table | None:
    if options.header or (options.layout != "baskets" and (options.layout or options.user_column)):
        return None
    marks = [text.separator] if options.sep else [",", ";", "\t", "|", _SPACES]
    if not options.sep and options.usual("layout") == "baskets" and _usual_separator(options):
        marks = [_usual_separator(options)]
    head = text.data[text.start : text.start + 2**16]
    counts = {mark: sum(mark.encode() in line for line in head.splitlines()) for mark in marks}
    mark = max(marks[:4], key=counts.__getitem__)
    if not counts[mark] and not re.search(rb"[^\w\s-]", head):
        # Spaces part numbers and codes. Between words they may be part of a name.
        mark = marks[-1] if all(re.search(rb"\d", word) for word in head.split()[:-1]) else mark
    rows = text.sample(mark)
    if not rows or not (options.layout or look_like_baskets(rows)):
        return None
    if filled(rows[0]) > 1 and any(role_of(cell) or names_an_order(cell) for cell in rows[0][:3]):
        return None
    baskets = ((f"line {line}", row) for line, row in replace(text, separator=mark).rows())
    facts = {"format": "text", "separator": _SHOWN.get(mark, mark), "header": False}
    return table_of_baskets(baskets, source, facts, not options.layout)


def _blocks(text: _Text, source: str, options: ReadOptions) -> Table | None:
    """A line that names an item and ends in a colon, and below it that item's rows."""
    first = _BLOCK_HEAD.match(text.data[text.start : text.start + 500])
    if first is None or options.layout:
        return None
    _, *parts = _BLOCK_HEAD.split(text.data[text.start :].replace(b"\r\n", b"\n"))
    if len(parts) == 2 and not first[1].isdigit():
        return None  # a title
    mark = options.sep or _separator(_Text(b"".join(parts[1:100:2]), _UNIT, source), options, 2)
    mark = "," if mark == _UNIT else _SPELLED.get(mark, mark)
    blocks = (
        re.sub(rb"\n(?=[^\n])", b"\n" + (item + mark.encode()).replace(b"\\", b"\\\\"), rows)
        for item, rows in zip(parts[::2], parts[1::2], strict=True)
    )
    data = b"\n" * (text.first_line - 1) + b"".join(blocks)
    plain = replace(options, sep=mark, header=False, skip_rows=None, layout="long")
    table = read_delimited(data, source, plain, 2)
    item, user, *rest = table.columns
    return replace(table, columns=[user, item, *rest], facts=table.facts | {"layout": "blocks"})


def _separator(text: _Text, options: ReadOptions, least: int) -> str:
    def merit(separator: str) -> tuple[bool, bool, float, int]:
        rows = text.sample(separator)
        width, share = usual_width(rows)
        named = any(named_roles(row, options) >= 2 for row in rows[:50] if len(row) >= width - 1)
        is_headed = any(len(row) == width and named_roles(row, options) for row in rows[:2])
        if width < 2 or (least == 1 and share < 1 and not (named or is_headed)):
            return False, False, 0.0, 0
        # "Red mug" in a list of items is one id, not two fields.
        usable = separator != _SPACES or (named and share > 0.8) or (least > 1 and share > 0.5)
        return usable, named, round(share, 1), min(width, 3)

    # On a tie the rarer character wins: "1;2;3,5" holds a decimal comma.
    usual = filter(None, [_usual_separator(options)])
    best = max((*usual, "::", "\t", ";", ",", "|", _SPACES), key=merit)
    return best if merit(best)[0] else _UNIT


def _parse_regular(body: _Text, width: int) -> list[Any] | None:
    """The fast path. None where the rows need padding or trimming."""
    data, start = body.data, body.start
    has_quotes = data.find(b'"', start) >= 0
    if start == len(data) or not width:
        return None
    gaps = (b"\t", b"  ", b"\n ") if body.separator == _SPACES else ()
    if any(data.find(gap, max(start - 1, 0)) >= 0 for gap in gaps):
        return None
    if len(body.separator) > 1:
        data, start = data[start:].replace(body.separator.encode(), _UNIT.encode()), 0
    names = list(map(str, range(width)))
    threads = thread_count() > 1
    try:
        columns = arrow_csv.read_csv(
            arrow_reader(data, start),
            arrow_csv.ReadOptions(use_threads=threads, block_size=MAX_LINE, column_names=names),
            arrow_csv.ParseOptions(delimiter=body.delimiter, newlines_in_values=has_quotes),
            arrow_csv.ConvertOptions(check_utf8=False, column_types=dict.fromkeys(names, "str")),
        ).columns
    except pa.ArrowInvalid:
        return None
    if has_quotes:
        if any(pc.any(pc.starts_with(column, ' "')).as_py() for column in columns):
            return None  # a space before the opening quote, which Arrow takes literally
        _check_quotes(body, columns)
    return columns


def _check_quotes(body: _Text, columns: list[Any]) -> None:
    """A value that spans lines is fine, unless a stray quote swallowed the rows after it."""
    if any(pc.any(pc.match_substring_regex(column, r"[\r\n]")).as_py() for column in columns):
        for _ in body.rows(strict=True):
            pass


def _parse_ragged(body: _Text, width: int, skip_bad: bool) -> tuple[list[Any], int]:
    chunks: list[list[Any]] = [[] for _ in range(width)]
    bad = 0
    rows = body.rows()
    while batch := list(islice(rows, 100_000)):
        kept = []
        for line, row in batch:
            if len(row) <= width or not filled(row[width:]):
                kept.append(row[:width] + [""] * (width - len(row)))
            elif skip_bad:
                bad += 1
            else:
                raise CfgraphError(
                    f"{body.source}, line {line}: {quoted(body.separator.join(row))} has "
                    f"{len(row)} fields where the table has {width}. Quote values that hold the "
                    f"separator, set {option('sep')}, or pass {option('skip_bad_rows', True)}."
                )
        for chunk, cells in zip(chunks, zip(*kept, strict=True), strict=False):
            chunk.append(pa.array(cells, pa.string()))
    columns = [pa.chunked_array(chunk, pa.string()) for chunk in chunks]
    if b'"' in body.data:
        _check_quotes(body, columns)
    return columns, bad


def filled(row: Row) -> int:
    return sum(bool(cell.strip()) for cell in row)


def usual_width(rows: Sequence[Row]) -> tuple[int, float]:
    """The most common number of fields, and the share of rows that have it."""
    widths = Counter(len(row) for row in rows if filled(row))
    if not widths:
        return 0, 0.0
    width = max(widths, key=lambda size: (widths[size], size))
    return width, widths[width] / widths.total()


def named_roles(row: Row, options: ReadOptions) -> int:
    """How many different roles the cells of a row name."""
    wanted = list(options.told_columns().values())
    if options.plan is not None:
        wanted += [name for name, role in options.plan.columns.items() if role]
    given = {simplified(name) for name in wanted if name and not str(name).isdigit()} - {"none"}
    roles = set(map(role_name, row)) - {None}
    return len(roles | (given & {simplified(cell) for cell in row if not role_of(cell)}))


def find_start(rows: Sequence[Row], options: ReadOptions, least: int) -> tuple[int, bool]:
    """The index of the table's first row, and whether that row is a header.

    `least` is the number of cells that a row of data must fill.
    """
    if options.header is not False and options.skip_rows is None:
        scores = [named_roles(row, options) for row in rows[:_SEARCHED_ROWS]]
        if max(scores, default=0) >= 2:
            return scores.index(max(scores)), True
        if usual_width(rows)[0] == 1:  # a list of ids below a title
            for at, row in enumerate(rows[:6]):
                if row and simplified(row[0]) in _LIST_HEADERS:
                    return at, True
    width, _ = usual_width(rows)
    enough = 1 if options.skip_rows is not None else max(min(least, width), min(width, 2))

    def is_data(row: Row) -> bool:
        shortest = 3 if any(map(is_number, row[2:3])) else width
        return filled(row) >= enough and len(row) >= min(width - 1, shortest)

    start = next((at for at, row in enumerate(rows) if is_data(row)), 0)
    if options.header is not None:
        return start, options.header
    if _is_as_planned(rows[start:], options):
        return start, False
    return start, bool(rows) and _is_header(rows[start], rows[start + 1 :], options)


def _is_as_planned(rows: Sequence[Row], options: ReadOptions) -> bool:
    """Whether earlier files had no header, and these rows have the same form."""
    if options.usual("header") is not False or options.usual("layout") != "long":
        return False
    is_named = any(named_roles(row, options) >= 2 for row in rows[:_SEARCHED_ROWS])
    return not is_named and options.usual("width") in (None, usual_width(rows)[0])


def _is_header(row: Row, below: Sequence[Row], options: ReadOptions) -> bool:
    columns = [[r[at] for r in below if r[at:] and r[at].strip()] for at in range(len(row))]
    names_ids = any(role_name(cell) in ("user", "item") or cell.lower() == "id" for cell in row)
    if names_ids or options.layout == "wide":
        return True
    are_marks = all(cell.strip().lower() in MARKS for own in columns[1:] for cell in own)
    if len(row) > 2 and len(below) > 2 and are_marks:
        return sum(cell.strip().lower() not in MARKS for cell in row[1:]) == len(row) - 1
    numeric = [bool(c) and sum(map(is_number, c)) > 0.9 * len(c) for c in columns]
    if len(row) > 3 and not row[0].strip() and filled(row) == len(row) - 1:
        return True  # the empty corner of a matrix, or of a saved index
    above_numbers = [cell for cell, flag in zip(row, numeric, strict=True) if flag and cell.strip()]
    if len(row) == 1:
        return simplified(row[0]) == "id" or named_roles(row, options) > 0
    if any(map(is_number, above_numbers)):
        return False
    return bool(above_numbers) or named_roles(row, options) > 0
