"""Any source as named columns, whose cells become ids or numbers. Each text is parsed once."""

import math
import re
import unicodedata
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, SupportsInt

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from cfgraph.base.arrays import Array, Flags, Floats, Indices
from cfgraph.base.errors import CfgraphError, quoted
from cfgraph.base.notices import notice
from cfgraph.base.spelling import option
from cfgraph.data.formats.names import simplified
from cfgraph.data.formats.options import ReadOptions
from cfgraph.data.formats.parquet import ParquetColumns
from cfgraph.data.ids import Vocabulary, id_text, undefuse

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
_HAS_MILLS = re.compile("KWD|BHD|OMR|JOD|TND|LYD|KD|DT")  # currencies with three decimals
_THOUSANDS = re.compile(r"[1-9]\d{0,2}(,\d\d)*([.,]\d{3})+")
_SIGN = r"[A-Z]{0,2}[$¢-¥฿\u20a0-\u20c0]|USD|EUR|GBP"
_NO_OPTIONS = ReadOptions()
Row = Sequence[str]
_NUMBER = re.compile(r"[-+]?(\d+([.,]\d*)?|[.,]\d+)([eE][-+]?\d+)?")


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
        if isinstance(self.columns, ParquetColumns):
            return self.columns.rows
        return len(self.columns[0]) if len(self.columns) else 0

    def column(self, at: int) -> "Column":
        return Column(self, at)

    def each(self) -> list["Column"]:
        return [Column(self, at) for at in range(len(self.columns))]

    def with_cells(self, at: int, cells: Any) -> "Table":
        columns = list(self.columns)
        columns[at] = cells
        return replace(self, columns=columns)

    def take(self, rows: Indices) -> "Table":
        columns = [column.take(rows) for column in self.columns]
        return replace(self, columns=columns, place=lambda row: self.place(rows[row]), records=None)

    def where(self, row: SupportsInt) -> str:
        return f"{self.source}, {self.place(int(row))}"

    @property
    def is_text(self) -> bool:
        return "separator" in self.facts


class Column:
    """One column of a table, which is not loaded until its cells are used."""

    def __init__(self, table: Table, at: int) -> None:
        self.table = table
        self.at = at
        self.name = (table.names[at] if table.names else "") or f"column {at + 1}"

    @property
    def key(self) -> str:
        return simplified(self.name)

    @property
    def cells(self) -> Any:
        return self.table.columns[self.at]

    def holding(self, cells: Any) -> "Column":
        """Other cells under this name. What they show does not become a fact of the table."""
        facts = dict(self.table.facts)
        return Column(replace(self.table, names=[self.name], columns=[cells], facts=facts), 0)

    def head(self, rows: int) -> "Column":
        if isinstance(self.table.columns, ParquetColumns):
            return self.holding(self.table.columns.head(self.at, rows))
        return self.holding(getattr(self.cells, "iloc", self.cells)[:rows])

    def distinct(self) -> tuple[Indices, list[str]]:
        """Each row's position among the distinct texts (-1 for a null), and those texts."""
        return distinct_texts(self.cells)

    def test(self, passes: Callable[[str], object]) -> Flags:
        """Whether each cell passes. A null does not."""
        codes, texts = self.distinct()
        return np.array([*map(passes, texts), False], bool)[codes]

    def parse_texts(self) -> Array:
        return cell_texts(self.cells)

    def quote(self, row: SupportsInt) -> str:
        return quoted(cell_texts(self.cells.take([int(row)]))[0])

    def parse_titles(self) -> Array:
        codes, texts = self.distinct()
        if self.table.is_text:
            texts = undefuse(pa.array(texts, pa.string())).to_pylist()
        return np.array([*texts, ""], object)[codes]

    def parse_ids(self) -> tuple[Vocabulary, Indices]:
        """The ids, and each row's index among them, -1 where the cell is empty."""
        column = self.cells
        codes, values = distinct_cells(column)
        kind = np.dtype(column.type.to_pandas_dtype()).name if is_numeric(column) else "text"
        originals = None if is_numeric(column) or is_string(column) else values
        if is_string(column):
            texts = self._tidy(values.cast(pa.string()))
        else:
            cells = values.tolist()
            texts = pa.array([None if own != own else id_text(own) or None for own in cells], "str")
        if kind.startswith("float"):
            if np.nanmax(np.abs(cells), initial=0) >= 2.0 ** (np.finfo(kind).nmant + 1):
                raise CfgraphError(
                    f"The ids in {quoted(self.name)} of {self.table.source} are floats too large "
                    "to be exact, so distinct ones may have merged. Load them as text or whole "
                    "numbers."
                )
            kind = "float64"
        vocabulary, indices = Vocabulary.of(texts, kind, originals)
        is_sorted = np.array_equal(indices, np.arange(len(indices)))
        if is_sorted and codes.flags.writeable:
            return vocabulary, codes
        return vocabulary, np.append(indices, np.int32(-1))[codes]

    def parse_id_texts(self) -> Array:
        """Each row's id, which is empty where the cell is."""
        ids, indices = self.parse_ids()
        return np.append(ids.texts, "")[indices]

    def _tidy(self, texts: pa.Array) -> pa.Array:
        texts = pc.utf8_trim_whitespace(texts)
        if pc.string_is_ascii(texts).false_count:
            texts = pa.array(map(id_text, texts.to_pylist()), pa.string())
        if self.table.is_text:
            # A spreadsheet keeps the zeros of ="007".
            texts = pc.replace_substring_regex(undefuse(texts), r'^="([^"]*)"$', r"\1")
            if pc.any(pc.match_substring_regex(texts, ROUNDED_ID)).as_py():
                notice(
                    f"{self.table.source} has ids such as 1.23E+12, which a spreadsheet has "
                    "rounded, so distinct ones may have merged. Export them as text."
                )
        texts = pc.if_else(pc.equal(texts, ""), None, texts)
        whole = pc.match_substring_regex(texts, r"^-?\d+\.0+$")
        gap = pc.is_in(pc.utf8_lower(texts), pa.array(EMPTY))
        if pc.any(whole).as_py() and pc.all(pc.or_(whole, gap)).as_py():
            # pandas writes whole numbers as floats once a column has a gap.
            return pc.if_else(gap, None, pc.replace_substring_regex(texts, r"\.0+$", ""))
        return texts

    def parse_numbers(self, options: ReadOptions = _NO_OPTIONS) -> tuple[Floats, Flags]:
        """The numbers, NaN where a cell is empty or bad, and which cells are bad."""
        if is_numeric(self.cells):
            return _checked(self.cells.cast(pa.float64(), safe=False).to_numpy(), options)
        codes, texts = self.distinct()
        decimal = options.decimal or self._decimal_mark(texts, codes, self._usual_mark(options))
        if not options.decimal and any(map(_IS_MARKED.search, texts)):
            options.meanings("decimals")[self.name] = decimal
        if decimal == ",":
            self.table.facts["decimal"] = decimal
        parsed = [math.nan if t == options.missing else number_of(t, decimal) for t in texts]
        values, bad = _checked(np.array([*parsed, math.nan]), options)
        return values[codes], bad[codes] if bad.any() else np.zeros(len(codes), bool)

    def parse_values(self, options: ReadOptions) -> tuple[Floats, Flags]:
        """As `parse_numbers`, but a column of marks such as Y and N holds 1 and 0."""
        numbers, bad = self.parse_numbers(options)
        if bad.any():
            codes, texts = self.distinct()
            if all(text.lower() in MARKS for text in texts):
                marks = [float(MARKS[text.lower()]) if text else np.nan for text in texts]
                return np.array([*marks, np.nan])[codes], np.zeros(len(codes), bool)
        return numbers, bad

    def parse_amounts(
        self, is_price: bool, options: ReadOptions = _NO_OPTIONS
    ) -> tuple[Floats, Flags]:
        """As `parse_numbers`, with a currency's sign. Prices in several currencies are all bad."""
        if is_numeric(self.cells):
            return self.parse_numbers()
        codes, texts = self.distinct()
        sign = rf"{_SIGN}|[^\W\d]{{1,7}}\.?" if is_price else rf"{_SIGN}|(?<=[.,]\d\d )[A-Z]{{3}}"
        currency = re.compile(rf"^({sign})\s*(?=-?\d)|[.,]-+(?=\s|$)|(?<=[\d\s])({sign})$")
        plain = [currency.sub("", text).strip() for text in texts]
        is_european = self.table.facts.get("separator") == ";"
        marked = [text for text in plain if re.search("[.,]", text)]
        decimal = options.decimal
        is_unclear = marked and all(map(_THOUSANDS.fullmatch, marked))
        if is_unclear and not (decimal or self._usual_mark(options)):
            decimal = "," if is_european else "."
            is_signed = plain != texts and not any(map(_HAS_MILLS.search, texts))
            if is_price and (is_european or is_signed or any(map(str.isdigit, plain))):
                decimal = "," if "." in marked[0] else "."  # 1.299 beside 550 has no three decimals
            options.meanings("decimals")[self.name] = decimal
        bare = self.holding(text_cells([*plain, ""]))
        bare.table.place = lambda _: self.name
        numbers, bad = bare.parse_numbers(ReadOptions(decimal=decimal, plan=options.plan))
        signs = {re.sub(r"[-+\d\s.,'()]", "", texts[k]) for k in np.flatnonzero(~np.isnan(numbers))}
        bad = bad | (is_price and len(signs - {""}) > 1)
        return np.where(bad, np.nan, numbers)[codes], bad[codes]

    def _usual_mark(self, options: ReadOptions) -> str | None:
        """The decimal mark that this column had in earlier files."""
        return options.usual("decimal") or (options.usual("decimals") or {}).get(self.name)

    def _decimal_mark(self, texts: list[str], codes: Indices, usual: str | None) -> str:
        commas = [text for text in texts if re.fullmatch(r"[-+−]?[\d. ]*,\d+", text)]
        if any(not _GROUPED["."].fullmatch(text) for text in commas):
            return ","
        points = [text for text in texts if "." in text]
        if usual and all(map(_GROUPED[","].fullmatch, points)):
            return usual
        if points or not commas:
            return "."
        where = self.table.where(np.argmax(codes == texts.index(commas[0])))
        raise CfgraphError(
            f"{where}: the comma in {quoted(commas[0])} may mark decimals or thousands. "
            f"Say which with {option('decimal', ',')} or {option('decimal', '.')}"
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


def cell_texts(column: Any) -> Array:
    codes, texts = distinct_texts(column)
    return np.array([*texts, ""], object)[codes]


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


def is_number(text: str) -> bool:
    return _NUMBER.fullmatch(text.strip()) is not None


def count_up(cells: Iterable[str], starts: Sequence[int] = (0, 1)) -> bool:
    """Whether they number the rows."""
    cells = list(cells)
    return any(all(cell == str(at) for at, cell in enumerate(cells, first)) for first in starts)
