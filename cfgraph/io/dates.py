"""Dates in their usual spellings become 64-bit nanoseconds since 1970, UTC."""

import re
import warnings
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from cfgraph.base.arrays import Array, Flags, Indices
from cfgraph.base.errors import CfgraphError, quoted
from cfgraph.base.spelling import option
from cfgraph.io.cells import EMPTY, distinct_texts, is_numeric, is_string
from cfgraph.io.table import Table

NO_TIME = int(np.iinfo(np.int64).min)
_DAY_AND_MONTH = re.compile(r"(\d{1,2})([/.-]) ?(\d{1,2})\2 ?(\d{4}|\d{2})\b,?(.*)")
_NUMBER = re.compile(r"-?\d+([.,]\d*)?([eE]\+?\d+)?")
_CLOCK = re.compile(r"(?<![\d:])\d{1,2}:\d\d(:\d\d)?([.,]\d+)?(\s*[+-]\d\d:?\d\d)?")
_HAS_DATE = re.compile(r"\d\d.*\d")  # without one, pandas would take today's
_LATEST = 9.2e18


def parse_times(
    table: Table, at: int, date_format: str | None, usual: str | None = None
) -> tuple[Indices, Flags]:
    """The times of a column, `NO_TIME` where a cell is empty or bad, and which cells are bad.

    `usual` is "dmy" or "mdy", for dates that do not show which they are.
    """
    column = table.columns[at]
    if date_format is None and (times := _cast(column, table, at)) is not None:
        return times, np.zeros(len(times), bool)
    codes, texts = distinct_texts(column)
    present = np.array([text.lower() not in EMPTY for text in texts], bool)
    numeric = np.array([bool(_NUMBER.fullmatch(text)) for text in texts], bool)
    times = np.full(len(texts) + 1, NO_TIME)
    if date_format is None and numeric.sum() > present.sum() / 2:
        numbers = pd.to_numeric(pd.Series(texts)[numeric].str.replace(",", "."))
        times[:-1][numeric] = _from_numbers(numbers.to_numpy(), table, at)
    else:
        times[:-1] = _from_texts(texts, codes, table, date_format, usual)
    return times[codes], (np.append(present, False) & (times == NO_TIME))[codes]


def parse_moment(value: object, name: str) -> int:
    """One date given as an option: ISO text, a datetime, or a Unix time."""
    text = str(value).strip()
    table = Table(option(name), None, [pa.chunked_array([[text]])], lambda _: "its value")
    if re.fullmatch(r"(19|20)\d\d", text):
        return int(pd.Timestamp(text).value)
    moment = int(parse_times(table, 0, None)[0][0])
    if moment == NO_TIME:
        raise CfgraphError(f"{option(name)} {quoted(value)} is not a date. Write it as 2026-03-31.")
    return moment


def _cast(column: Any, table: Table, at: int) -> Indices | None:
    """The fast path: whole numbers, typed times and ISO dates."""
    if isinstance(column, pd.Series) or column.null_count or not len(column):
        return None
    if is_numeric(column):
        numbers = column.to_numpy()
        times = _from_numbers(numbers, table, at)
        return None if (times == NO_TIME).any() else times
    kinds = [pa.timestamp("ns"), pa.timestamp("ns", "UTC")]
    for kind in [pa.int64(), *kinds] if is_string(column) else kinds:
        try:
            column.slice(0, 100).cast(kind)  # fail early
            cast = pc.cast(column, kind)
        except pa.ArrowException:
            continue
        return _cast(cast, table, at) if is_numeric(cast) else cast.cast(pa.int64()).to_numpy()
    return None


def _from_numbers(numbers: Array, table: Table, at: int) -> Indices:
    numbers = numbers if numbers.dtype.kind == "i" else numbers.astype(float)
    low, high = float(numbers.min()), float(numbers.max())
    if 19000101 <= low <= high <= 21001231:
        days = pd.to_datetime(numbers.astype(np.int64), format="%Y%m%d", errors="coerce")
        if not days.hasnans:
            table.facts["dates"] = "YYYYMMDD"
            return days.as_unit("ns").asi8
    if 20_000 <= low <= high <= 80_000 and "dat" in table.name_of(at).lower():
        table.facts["dates"] = "spreadsheet day numbers"
        return np.round((numbers - 25_569) * 86_400.0).astype(np.int64) * 10**9
    typical = abs(float(np.median(numbers[:: len(numbers) // 1000 + 1])))
    power = sum(typical > limit for limit in (1e11, 1e14, 1e17))
    table.facts["dates"] = f"Unix {('', 'milli', 'micro', 'nano')[power]}seconds"
    unit = 10 ** (9 - 3 * power)
    if numbers.dtype.kind == "i" and max(-low, high) < _LATEST / unit:
        return numbers.astype(np.int64, copy=False) * unit
    usable = np.abs(numbers) < _LATEST / unit
    fraction, whole = np.modf(np.where(usable, numbers, 0))
    times = whole.astype(np.int64) * unit + np.round(fraction * unit).astype(np.int64)
    return np.where(usable, times, NO_TIME)


def _from_texts(
    texts: list[str], codes: Indices, table: Table, date_format: str | None, usual: str | None
) -> Indices:
    if date_format in (None, "dmy", "mdy"):
        matches = [_DAY_AND_MONTH.fullmatch(text) for text in texts]
        if any(matches):
            order = date_format or _order(matches, codes, table, usual)
            table.facts["dates"] = order
            texts = [_iso(m, order) if m else t for m, t in zip(matches, texts, strict=True)]
        texts = [text if _HAS_DATE.search(_CLOCK.sub("", text)) else "" for text in texts]
        date_format = "mixed"
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            parsed = pd.to_datetime(texts, format=date_format, errors="coerce", utc=True)
    except (ValueError, OverflowError, re.error) as error:
        raise CfgraphError(
            f"The dates of {table.source} cannot be read ({quoted(error)}). "
            f"{option('date_format')} takes dmy, mdy or a pattern such as %d.%m.%Y."
        ) from error
    in_range: Any = parsed.where((parsed.year > 1677) & (parsed.year < 2262))
    return in_range.as_unit("ns").asi8


def _order(
    matches: list[re.Match[str] | None], codes: Indices, table: Table, usual: str | None
) -> str:
    found = [match for match in matches if match]
    day_first = sum(int(match[1]) > 12 for match in found)
    month_first = sum(int(match[3]) > 12 for match in found)
    if day_first != month_first:
        return "dmy" if day_first > month_first else "mdy"
    unclear = [match for match in found if int(match[1]) != int(match[3]) and match[2] != "."]
    if usual or not unclear:
        return usual or "dmy"
    row = int(np.argmax(codes == matches.index(unclear[0])))
    raise CfgraphError(
        f"{table.where(row)}: the date {quoted(unclear[0][0])} may have the day or the month "
        f"first. Say which with {option('date_format', 'dmy')} or {option('date_format', 'mdy')}."
    )


def _iso(match: re.Match[str], order: str) -> str:
    first, _, second, year, clock = match.groups()
    day, month = (first, second) if order == "dmy" else (second, first)
    if len(year) == 2:
        year = ("19" if year >= "69" else "20") + year
    return "" if int(month) > 12 else f"{year}-{month:0>2}-{day:0>2}{clock}"
