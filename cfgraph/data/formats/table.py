"""Any source as named columns, whose cells become ids or numbers. Each text is parsed once."""

import math
import re
import unicodedata
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import cache
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from cfgraph.base.arrays import Flags, Floats, Indices
from cfgraph.base.errors import CfgraphError, quoted
from cfgraph.base.notices import notice
from cfgraph.base.spelling import option
from cfgraph.data.formats.options import ReadOptions
from cfgraph.data.ids import Vocabulary, id_text, undefuse

MAX_COLUMNS = 200_000
NEVER_AN_ID = {"(not set)", "(none)", "(null)", "(blank)", "<null>", "<na>", "#n/a", "\\n"}
NEVER_AN_ID |= {"(empty)", "[null]", "undefined"}
EMPTY = NEVER_AN_ID | {"", "na", "n/a", "nan", "nat", "null", "none", "-", "?"}
MARKS = dict.fromkeys(["1", "1.0", "true", "t", "yes", "y", "x"], True) | dict.fromkeys(
    ["0", "0.0", "false", "f", "no", "n", "?", ""], False
)
LOOKS_DATED = re.compile(
    r"\d{4}[-/.]\d\d?[-/.]\d\d?\b|\d\d?[-/.]\d\d?[-/.]\d{4}\b|\d{4}-\d\d-\d\dT|\d\d?:\d\d"
)
ROUNDED_ID = r"^\d[.,]\d+E\+\d\d$"  # as a spreadsheet shows a long number
_LONG = 10_000  # rows
_TABLE_DIGITS = 6  # a table of all numbers this long is small, and faster than hashing
_YES = dict.fromkeys(["true", "yes", "like", "liked", "up"], 1.0)
_WORDS = _YES | dict.fromkeys(["false", "no", "dislike", "disliked", "down"], 0.0)
_IS_MARKED = re.compile(r"\d[.,]\d")
_PLAIN = re.compile(r"[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?", re.ASCII)
_GROUPED = {
    ".": re.compile(r"[-+]?[1-9]\d{0,2}(,\d\d)*([,' \xa0\u202f]\d{3})+(\.\d*)?"),
    ",": re.compile(r"[-+]?[1-9]\d{0,2}([.' \xa0\u202f]\d{3})+(,\d*)?"),
}
Row = Sequence[str]
_NUMBER = re.compile(r"[-+]?(\d+([.,]\d*)?|[.,]\d+)([eE][-+]?\d+)?")


class LazyColumns(Sequence[Any]):
    """Each column is loaded when it is first used."""

    def __init__(self, count: int, rows: int, load: Callable[[int], Any]) -> None:
        self._count, self.rows, self._load = count, rows, cache(load)

    def __len__(self) -> int:
        return self._count

    def __getitem__(self, at: Any) -> Any:
        return self._load(range(self._count)[at])

    def head(self, at: int, rows: int) -> Any:
        return self[at][:rows]


def text_cells(cells: Iterable[Any]) -> Any:
    """Any values as a column of text."""
    texts = ["" if cell is None else id_text(cell) for cell in cells]
    return pa.chunked_array([pa.array(texts, pa.string())])


@dataclass
class Table:
    source: str
    names: list[str] | None  # None without a header
    columns: Sequence[Any]  # Arrow chunked arrays, or pandas Series of Python objects
    place: Callable[[int], str]
    facts: dict[str, Any] = field(default_factory=dict)
    skipped: dict[str, int] = field(default_factory=dict)

    records: Indices | None = None  # where a record held a list of items: each row's record
    objects: tuple[str, ...] = ()  # the columns whose objects became columns with dotted names

    def __len__(self) -> int:
        if isinstance(self.columns, LazyColumns):
            return self.columns.rows
        return len(self.columns[0]) if len(self.columns) else 0

    def head(self, rows: int) -> "Table":
        """The first rows, for guessing. A column is cut only when it is looked at."""
        columns = self.columns

        def first(at: int) -> Any:
            if isinstance(columns, LazyColumns):
                return columns.head(at, rows)
            return getattr(columns[at], "iloc", columns[at])[:rows]

        cut = LazyColumns(len(columns), min(rows, len(self)), first)
        return replace(self, columns=cut, facts=dict(self.facts))

    def take(self, rows: Indices) -> "Table":
        columns = [column.take(rows) for column in self.columns]
        return replace(self, columns=columns, place=lambda row: self.place(rows[row]), records=None)

    def where(self, row: int) -> str:
        return f"{self.source}, {self.place(row)}"

    def name_of(self, column: int) -> str:
        return (self.names[column] if self.names else "") or f"column {column + 1}"

    @property
    def is_text(self) -> bool:
        return "separator" in self.facts


def require_width(count: int, source: str) -> None:
    if count > MAX_COLUMNS:
        raise CfgraphError(
            f"{source} has {count:,} columns, above the limit of {MAX_COLUMNS:,}. "
            "Save it with one row per user and item."
        )


def is_filled(text: str) -> bool:
    return text.lower() not in EMPTY


def is_numeric(column: Any) -> bool:
    kind = getattr(column, "type", None)
    return kind is not None and (pa.types.is_integer(kind) or pa.types.is_floating(kind))


def is_string(column: Any) -> bool:
    return getattr(column, "type", None) in (pa.string(), pa.large_string())


def distinct_cells(column: Any) -> tuple[Indices, Any]:
    """Each row's position among the distinct values (-1 for a null), and those values."""
    if is_string(column) and (digits := _digits(column)):
        if digits > _TABLE_DIGITS:  # Arrow hashes numbers much faster than texts
            codes, values = distinct_cells(column.cast(pa.int64()))
            return codes, values.cast(column.type)
        numbers = column.cast(pa.uint32()).to_numpy()
        is_used = np.zeros(10**digits, bool)
        is_used[numbers] = True
        ranks = is_used.cumsum(dtype=np.int32) - 1
        return ranks[numbers], pa.array(np.flatnonzero(is_used)).cast(column.type)
    if is_numeric(column) or is_string(column):
        encoded = column.dictionary_encode().combine_chunks()
        codes = encoded.indices.fill_null(-1) if encoded.null_count else encoded.indices
        return codes.to_numpy(), encoded.dictionary
    cells = column if isinstance(column, pd.Series) else pd.Series(column.to_pylist(), dtype=object)
    try:
        codes, values = pd.factorize(cells)
    except TypeError:  # lists and other cells that cannot be hashed
        codes, values = pd.factorize(cells.map(str, na_action="ignore"))
    return codes, np.asarray(values, dtype=object)


def _digits(column: Any) -> int:
    """The longest text's length, if all survive the trip through whole numbers, unlike "007"."""
    if len(column) < _LONG or column.null_count:
        return 0
    shortest, longest = pc.min_max(pc.binary_length(column)).as_py().values()
    texts = (np.frombuffer(chunk.buffers()[2], np.uint8) for chunk in column.chunks if len(chunk))
    if not shortest or longest > 18 or any(t.min() < ord("0") or t.max() > ord("9") for t in texts):
        return 0
    return 0 if {*column.filter(pc.starts_with(column, "0")).unique().tolist()} - {"0"} else longest


def distinct_texts(column: Any) -> tuple[Indices, list[str]]:
    codes, values = distinct_cells(column)
    return codes, list(map(id_text, values.tolist()))


def per_row(column: Any, test: Callable[[str], object]) -> Flags:
    """Whether each cell passes. A null does not."""
    codes, texts = distinct_texts(column)
    return np.array([*map(test, texts), False], bool)[codes]


def cell_texts(column: Any) -> list[str]:
    codes, texts = distinct_texts(column)
    return np.array([*texts, ""], object)[codes].tolist()


def cell_text(column: Any, row: int) -> str:
    return cell_texts(column.take([row]))[0]


def parse_ids(table: Table, at: int) -> tuple[Vocabulary, Indices]:
    """The ids of a column and each row's index among them, -1 where the cell is empty."""
    column = table.columns[at]
    codes, values = distinct_cells(column)
    kind = np.dtype(column.type.to_pandas_dtype()).name if is_numeric(column) else "text"
    originals = None if is_numeric(column) or is_string(column) else values
    if is_string(column):
        texts = _tidy(values.cast(pa.string()), table)
    else:
        cells = values.tolist()
        texts = pa.array([None if cell != cell else id_text(cell) or None for cell in cells], "str")
    if kind.startswith("float"):
        if np.nanmax(np.abs(cells), initial=0) >= 2.0 ** (np.finfo(kind).nmant + 1):
            raise CfgraphError(
                f"The ids in {quoted(table.name_of(at))} of {table.source} are floats too large to "
                "be exact, so distinct ones may have merged. Load them as text or whole numbers."
            )
        kind = "float64"
    vocabulary, indices = Vocabulary.of(texts, kind, originals)
    is_sorted = np.array_equal(indices, np.arange(len(indices)))
    if is_sorted and codes.flags.writeable:
        return vocabulary, codes
    return vocabulary, np.append(indices, np.int32(-1))[codes]


def _tidy(texts: pa.Array, table: Table) -> pa.Array:
    texts = pc.utf8_trim_whitespace(texts)
    if pc.string_is_ascii(texts).false_count:
        texts = pa.array(map(id_text, texts.to_pylist()), pa.string())
    if table.is_text:
        # A spreadsheet keeps the zeros of ="007".
        texts = pc.replace_substring_regex(undefuse(texts), r'^="([^"]*)"$', r"\1")
        if pc.any(pc.match_substring_regex(texts, ROUNDED_ID)).as_py():
            notice(
                f"{table.source} has ids such as 1.23E+12, which a spreadsheet has rounded, so "
                "distinct ones may have merged. Export them as text."
            )
    texts = pc.if_else(pc.equal(texts, ""), None, texts)
    whole = pc.match_substring_regex(texts, r"^-?\d+\.0+$")
    gap = pc.is_in(pc.utf8_lower(texts), pa.array(EMPTY))
    if pc.any(whole).as_py() and pc.all(pc.or_(whole, gap)).as_py():
        # pandas writes whole numbers as floats once a column has a gap.
        return pc.if_else(gap, None, pc.replace_substring_regex(texts, r"\.0+$", ""))
    return texts


def parse_numbers(table: Table, at: int, options: ReadOptions) -> tuple[Floats, Flags]:
    """The numbers of a column, NaN where a cell is empty or bad, and which cells are bad."""
    column = table.columns[at]
    if is_numeric(column):
        return _checked(column.cast(pa.float64(), safe=False).to_numpy(), options)
    codes, texts = distinct_texts(column)
    decimal = options.decimal or _decimal_mark(
        texts, codes, table, usual_decimal(table, at, options)
    )
    if options.plan is not None and not options.decimal and any(map(_IS_MARKED.search, texts)):
        options.plan.meanings("decimals")[table.name_of(at)] = decimal
    if decimal == ",":
        table.facts["decimal"] = decimal
    parsed = [math.nan if t == options.missing else number_of(t, decimal) for t in texts]
    values, bad = _checked(np.array([*parsed, math.nan]), options)
    return values[codes], bad[codes] if bad.any() else np.zeros(len(codes), bool)


def parse_values(table: Table, at: int, options: ReadOptions) -> tuple[Floats, Flags]:
    """As `parse_numbers`, but a column of marks such as Y and N holds 1 and 0."""
    numbers, bad = parse_numbers(table, at, options)
    if bad.any():
        codes, texts = distinct_texts(table.columns[at])
        if all(text.lower() in MARKS for text in texts):
            marks = [float(MARKS[text.lower()]) if text else np.nan for text in texts]
            return np.array([*marks, np.nan])[codes], np.zeros(len(codes), bool)
    return numbers, bad


def _checked(values: Floats, options: ReadOptions) -> tuple[Floats, Flags]:
    bad = ~(np.abs(values) < 1e15) & ~np.isnan(values)
    absent = values == number_of(options.missing, ".") if options.missing else False
    return (np.where(bad | absent, np.nan, values) if np.any(bad | absent) else values), bad


def number_of(text: str, decimal: str) -> float:
    """Infinity marks a cell that is not a number."""
    if decimal == "." and _PLAIN.fullmatch(text):
        return float(text)
    text = unicodedata.normalize("NFKC", text).lower().removeprefix("'").replace("−", "-")
    if accounting := re.fullmatch(r"\(([\d.,]+)\)|([\d.,]+)-", text):  # a return, as (2) or 2-
        text = f"-{accounting[1] or accounting[2]}"
    if text in EMPTY:
        return math.nan
    if _GROUPED[decimal].fullmatch(text):
        text = re.sub(rf"[^-+\d{decimal}]", "", text)
    if decimal == ",":
        text = text.replace(",", ".")
    return float(text) if _PLAIN.fullmatch(text) else _WORDS.get(text, math.inf)


def usual_decimal(table: Table, at: int, options: ReadOptions) -> str | None:
    """The decimal mark that this column had in earlier files."""
    marks = options.usual("decimals") or {}
    return options.usual("decimal") or marks.get(table.name_of(at))


def _decimal_mark(texts: list[str], codes: Indices, table: Table, usual: str | None) -> str:
    commas = [text for text in texts if re.fullmatch(r"[-+−]?[\d. ]*,\d+", text)]
    if any(not _GROUPED["."].fullmatch(text) for text in commas):
        return ","
    points = [text for text in texts if "." in text]
    if usual and all(map(_GROUPED[","].fullmatch, points)):
        return usual
    if points or not commas:
        return "."
    row = int(np.argmax(codes == texts.index(commas[0])))
    raise CfgraphError(
        f"{table.where(row)}: the comma in {quoted(commas[0])} may mark decimals or thousands. "
        f"Say which with {option('decimal', ',')} or {option('decimal', '.')}"
    )


def is_number(text: str) -> bool:
    return _NUMBER.fullmatch(text.strip()) is not None


def count_up(cells: Iterable[str], starts: Sequence[int] = (0, 1)) -> bool:
    """Whether they number the rows."""
    cells = list(cells)
    return any(all(cell == str(at) for at, cell in enumerate(cells, first)) for first in starts)
