"""Columns of cells become ids or numbers. Each distinct text is parsed once."""

import math
import re
import unicodedata
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from cfgraph.base.arrays import Array, Flags, Floats, Indices, slices
from cfgraph.base.errors import CfgraphError, quoted
from cfgraph.base.notices import notice
from cfgraph.base.spelling import option
from cfgraph.data.ids import Vocabulary, id_text, undefuse
from cfgraph.io.options import ReadOptions
from cfgraph.io.table import Table

EMPTY = frozenset(["", "na", "n/a", "#n/a", "nan", "nat", "null", "none", "\\n", "-", "?", "<na>"])
MARKS = dict.fromkeys(["1", "1.0", "true", "t", "yes", "y", "x"], True) | dict.fromkeys(
    ["0", "0.0", "false", "f", "no", "n", "?", ""], False
)
LOOKS_DATED = re.compile(
    r"\d{4}[-/.]\d\d?[-/.]\d\d?\b|\d\d?[-/.]\d\d?[-/.]\d{4}\b|\d{4}-\d\d-\d\dT|\d\d?:\d\d"
)
ROUNDED_ID = r"^\d[.,]\d+E\+\d\d$"  # as a spreadsheet shows a long number
_LONG = 10_000  # rows
_INT64_DIGITS = 18
_YES = dict.fromkeys(["true", "yes", "like", "liked", "up"], 1.0)
_WORDS = _YES | dict.fromkeys(["false", "no", "dislike", "disliked", "down"], 0.0)
_PLAIN = re.compile(r"[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?", re.ASCII)
_GROUPED = {
    ".": re.compile(r"[-+]?[1-9]\d{0,2}([,' \xa0\u202f]\d{3})+(\.\d*)?"),
    ",": re.compile(r"[-+]?[1-9]\d{0,2}([.' \xa0\u202f]\d{3})+(,\d*)?"),
}


def is_numeric(column: Any) -> bool:
    kind = getattr(column, "type", None)
    return kind is not None and (pa.types.is_integer(kind) or pa.types.is_floating(kind))


def is_string(column: Any) -> bool:
    return getattr(column, "type", None) in (pa.string(), pa.large_string())


def distinct_cells(column: Any) -> tuple[Indices, Any]:
    """Each row's position among the distinct values (-1 for a null), and those values."""
    if is_string(column) and _are_plain_numbers(column):  # Arrow hashes those much faster
        codes, numbers = distinct_cells(column.cast(pa.int64()))
        return codes, numbers.cast(column.type)
    if is_numeric(column) or is_string(column):
        encoded = column.dictionary_encode().combine_chunks()
        return encoded.indices.fill_null(-1).to_numpy(), encoded.dictionary
    cells = column if isinstance(column, pd.Series) else pd.Series(column.to_pylist(), dtype=object)
    try:
        codes, values = pd.factorize(cells)
    except TypeError:  # lists and other cells that cannot be hashed
        codes, values = pd.factorize(cells.map(str, na_action="ignore"))
    return codes, np.asarray(values, dtype=object)


def _are_plain_numbers(column: Any) -> bool:
    """Whether the texts survive the trip through whole numbers, as "007" would not."""
    if len(column) < _LONG or not pc.all(pc.ascii_is_decimal(column)).as_py():
        return False
    lengths = pc.binary_length(column)
    is_padded = pc.and_(pc.starts_with(column, "0"), pc.greater(lengths, 1))
    return pc.max(lengths).as_py() <= _INT64_DIGITS and not pc.any(is_padded).as_py()


def distinct_texts(column: Any) -> tuple[Indices, list[str]]:
    codes, values = distinct_cells(column)
    return codes, list(map(id_text, values.tolist()))


def cell_text(column: Any, row: int) -> str:
    return id_text(column.iloc[row] if isinstance(column, pd.Series) else column[row].as_py())


def parse_ids(table: Table, at: int) -> tuple[Vocabulary, Indices]:
    """The ids of a column and each row's index among them, -1 where the cell is empty."""
    column = table.columns[at]
    codes, values = distinct_cells(column)
    kind, originals = "text", None
    if is_string(column):
        texts = _tidy(values.cast(pa.string()), table)
    else:
        cells = values.tolist()
        texts = pa.array([None if cell != cell else id_text(cell) or None for cell in cells], "str")
        if not is_numeric(column):
            originals = values
        elif pa.types.is_integer(column.type):
            kind = np.dtype(column.type.to_pandas_dtype()).name
        else:
            kind = "float64"
            _refuse_rounded(table, at, np.abs(values.to_numpy(zero_copy_only=False)))
    vocabulary, indices = Vocabulary.of(texts, kind, originals)
    return vocabulary, _looked_up(np.append(indices, np.int32(-1)), codes)


def _refuse_rounded(table: Table, at: int, sizes: Floats) -> None:
    if np.nanmax(sizes, initial=0) >= 2.0 ** (np.finfo(sizes.dtype).nmant + 1):
        raise CfgraphError(
            f"The ids in {quoted(table.name_of(at))} of {table.source} are floats too large to be "
            "exact, so distinct ones may have merged. Load them as text or as whole numbers."
        )


def _looked_up(table: Array, codes: Indices) -> Array:
    """table[codes], in steps, because NumPy would first copy all codes to 64 bits."""
    result = np.empty(len(codes), table.dtype)
    for span in slices(len(codes), 2**16):
        table.take(codes[span], out=result[span], mode="wrap")
    return result


def _tidy(texts: pa.Array, table: Table) -> pa.Array:
    texts = pc.utf8_trim_whitespace(texts)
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
    gap = pc.is_in(texts, pa.array(["nan", "NaN"]))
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
    decimal = options.decimal or _decimal_mark(texts, codes, table)
    if decimal == ",":
        table.facts["decimal"] = decimal
    parsed = [math.nan if t == options.missing else number_of(t, decimal) for t in texts]
    values, bad = _checked(np.array([*parsed, math.nan]), options)
    return _looked_up(values, codes), bad[codes] if bad.any() else np.zeros(len(codes), bool)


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


def _decimal_mark(texts: list[str], codes: Indices, table: Table) -> str:
    commas = [text for text in texts if re.fullmatch(r"[-+−]?[\d. ]*,\d+", text)]
    if any(not _GROUPED["."].fullmatch(text) for text in commas):
        return ","
    if not commas or any("." in text for text in texts):
        return "."
    row = int(np.argmax(codes == texts.index(commas[0])))
    raise CfgraphError(
        f"{table.where(row)}: the comma in {quoted(commas[0])} may mark decimals or thousands. "
        f"Say which with {option('decimal', ',')} or {option('decimal', '.')}"
    )
