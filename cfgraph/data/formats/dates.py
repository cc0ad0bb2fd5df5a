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
from cfgraph.data.formats.options import ReadOptions
from cfgraph.data.formats.table import Column, Table, is_filled, is_numeric, is_string
from cfgraph.data.times import NO_TIME

_DAY_AND_MONTH = re.compile(r"(\d{1,2})([/.-]) ?(\d{1,2})\2 ?(\d{4}|\d{2})\b,?(.*)")
_NUMBER = re.compile(r"-?\d+([.,]\d*)?([eE]\+?\d+)?")
_CLOCK = re.compile(r"(?<![\d:])\d{1,2}:\d\d(:\d\d)?([.,]\d+)?(\s*[+-]\d\d:?\d\d)?")
_HAS_DATE = re.compile(r"\d\d.*\d")  # without one, pandas would take today's
ORDERS = ("dmy", "mdy", "ymd")
_LATEST = 9.2e18
_NEVER = ("0000-00-00", "0001-01-01")  # no date, as MySQL and Go write it
_COMPACT = {8: "%Y%m%d", 10: "%Y%m%d%H", 12: "%Y%m%d%H%M", 14: "%Y%m%d%H%M%S"}  # by digits
_SHEET_DAYS = (30_000, 80_000)  # 1982 to 2119, so that days counted from 1970 are not among them
_SHEET_1970 = 25_569
_UNIT_LIMITS = (1e11, 1e14, 1e17)  # no time after 1973 is below these in the next finer unit
_ZONE = re.compile(
    r"(?P<clock>\d:\d\d(?:[.,]\d+)?(?:\s?[ap]\.?m\b\.?)?+)\s?\(?"
    r"(?:(?P<name>[a-z]{2,5})\b(?![+/-])|(?:GMT|UTC)? ?(?P<sign>[+-])(?P<hours>\d\d?):?"
    r"(?P<minutes>\d\d)?\b(?: [a-z]+| ?[(\[].*)?)\)?",
    re.I,
)
# pandas knows no names of zones, and marketplaces' reports write "Mar 17, 2025 9:45:41 PM PDT".
# Hours ahead of UTC. IST and AST each name several zones, and so does CST without CDT beside it.
_ZONES = {"UTC": 0, "GMT": 0, "WET": 0, "WEST": 1, "BST": 1, "CET": 1, "CEST": 2, "MEZ": 1}
_ZONES |= {"MESZ": 2, "EET": 2, "EEST": 3, "MSK": 3, "SGT": 8, "HKT": 8, "JST": 9, "KST": 9}
_ZONES |= {"AWST": 8, "AEST": 10, "AEDT": 11, "NZST": 12, "NZDT": 13, "BRT": -3, "EDT": -4}
_ZONES |= {"EST": -5, "CDT": -5, "MDT": -6, "MST": -7, "PDT": -7, "PST": -8, "HST": -10}


def parse_times(
    column: Column, date_format: str | None, usual: str | None = None
) -> tuple[Indices, Flags]:
    """The times of a column, `NO_TIME` where a cell is empty or bad, and which cells are bad.

    `usual` is "dmy", "mdy" or "ymd", for dates that do not show which they are.
    """
    table = column.table
    if date_format is None and (times := _cast(column.cells, table)) is not None:
        return _without_zeros(times), np.zeros(len(times), bool)
    codes, texts = column.distinct()
    present = np.array([is_filled(t) and not t.startswith(_NEVER) for t in texts], bool)
    present &= np.array([bool(text.strip("0.")) for text in texts], bool)  # a stray 0 is no date
    numeric = np.array([bool(_NUMBER.fullmatch(text)) for text in texts], bool)
    times = np.full(len(texts) + 1, NO_TIME)
    if date_format is None and numeric.sum() > present.sum() / 2:
        numbers = pd.to_numeric(pd.Series(texts)[numeric].str.replace(",", "."))
        times[:-1][numeric] = _from_numbers(numbers.to_numpy(), table)
    else:
        times[:-1] = _from_texts(texts, codes, table, date_format, usual)
    bad = np.append(present, False) & (times == NO_TIME)
    return _without_zeros(times[codes]), bad[codes]


def parse_planned_times(column: Column, options: ReadOptions) -> tuple[Indices, Flags]:
    """As `parse_times`, with the pattern or the order of day and month that earlier files had."""
    formats = options.meanings("dates")
    usual = formats.get(column.name, next(reversed(formats.values()), None))
    pattern = options.date_format
    if pattern is None and usual not in (None, *ORDERS):
        is_readable = (parse_times(column.head(100), usual)[0] != NO_TIME).any()
        pattern = usual if is_readable else None
    parsed = parse_times(column, pattern, usual if usual in ORDERS else None)
    if pattern or column.table.facts.get("dates") in ORDERS:
        formats[column.name] = pattern or column.table.facts["dates"]
    return parsed


def _without_zeros(times: Indices) -> Indices:
    """Among recent dates, Unix time 0 stands for none."""
    is_recent = times.max(initial=0) > _UNIT_LIMITS[0] * 10**6
    return np.where(times == 0, NO_TIME, times) if is_recent and not times.all() else times


def parse_moment(value: object, name: str) -> int:
    """One date given as an option: ISO text, a datetime, or a Unix time."""
    text = str(value).strip()
    table = Table(option(name), None, [pa.chunked_array([[text]])], lambda _: "its value")
    if re.fullmatch(r"(19|20)\d\d", text):
        return int(pd.Timestamp(text).value)
    moment = int(parse_times(table.column(0), None)[0][0])
    if moment == NO_TIME:
        raise CfgraphError(f"{option(name)} {quoted(value)} is not a date. Write it as 2026-03-31.")
    return moment


def _cast(column: Any, table: Table) -> Indices | None:
    """The fast path: whole numbers, typed times and ISO dates."""
    if isinstance(column, pd.Series) or column.null_count or not len(column):
        return None
    if is_numeric(column):
        numbers = column.to_numpy()
        times = _from_numbers(numbers, table)
        return None if (times == NO_TIME).any() else times
    kinds = [pa.timestamp("ns"), pa.timestamp("ns", "UTC")]
    for kind in [pa.int64(), *kinds] if is_string(column) else kinds:
        try:
            column.slice(0, 100).cast(kind)  # fail early
            cast = pc.cast(column, kind)
        except pa.ArrowException:
            continue
        return _cast(cast, table) if is_numeric(cast) else cast.cast(pa.int64()).to_numpy()
    return None


def _from_numbers(numbers: Array, table: Table) -> Indices:
    numbers = numbers if numbers.dtype.kind == "i" else numbers.astype(float)
    sample = numbers[:: len(numbers) // 1000 + 1]
    sample = sample[sample != 0] if sample.any() else sample
    typical = abs(float(np.median(sample)))
    digits = f"{typical:.0f}"
    if (pattern := _COMPACT.get(len(digits))) and digits.startswith(("19", "20")):
        codes, distinct = pd.factorize(numbers)
        texts = [text if len(text := f"{each:.0f}") == len(digits) else "" for each in distinct]
        times = _parsed(texts, pattern, table)[codes]
        if np.mean(times[numbers != 0] != NO_TIME) > 0.8:  # few Unix times also spell a date
            table.facts["dates"] = pattern
            return times
    if _SHEET_DAYS[0] <= np.quantile(sample, 0.1) <= np.quantile(sample, 0.9) <= _SHEET_DAYS[1]:
        table.facts["dates"] = "spreadsheet day numbers"
        is_day = (numbers >= _SHEET_DAYS[0]) & (numbers <= _SHEET_DAYS[1])
        seconds = np.round((np.where(is_day, numbers, 0) - _SHEET_1970) * 86_400.0)
        return np.where(is_day, seconds.astype(np.int64) * 10**9, NO_TIME)
    prefix = ("", "milli", "micro", "nano")[np.searchsorted(_UNIT_LIMITS, typical)]
    table.facts["dates"] = f"Unix {prefix}seconds"
    # Each number has its own unit, since a log may have changed from one to another.
    low, high = np.searchsorted(_UNIT_LIMITS, [numbers.min(), numbers.max()])
    unit = 1000 ** (3 - (low if low == high else np.searchsorted(_UNIT_LIMITS, numbers)))
    usable = np.abs(numbers) < _LATEST / unit
    if numbers.dtype.kind == "i":
        return np.where(usable, numbers.astype(np.int64, copy=False) * unit, NO_TIME)
    fraction, whole = np.modf(np.where(usable, numbers, 0))
    times = whole.astype(np.int64) * unit + np.round(fraction * unit).astype(np.int64)
    return np.where(usable, times, NO_TIME)


def _from_texts(
    texts: list[str], codes: Indices, table: Table, date_format: str | None, usual: str | None
) -> Indices:
    if date_format in (None, *ORDERS):
        matches = [_DAY_AND_MONTH.fullmatch(text) for text in texts]
        if any(matches):
            order = date_format or _order(matches, codes, table, usual)
            table.facts["dates"] = order
            texts = [_iso(m, order) if m else t for m, t in zip(matches, texts, strict=True)]
        texts = [text if _HAS_DATE.search(_CLOCK.sub("", text)) else "" for text in texts]
        zones = _ZONES | ({"CST": -6} if any("CDT" in text for text in texts) else {})
        texts = [_ZONE.sub(lambda found: _offset(found, zones, table), text) for text in texts]
        return _parsed(texts, "mixed", table)
    if str(date_format).startswith("%y"):
        table.facts["dates"] = "ymd"
    return _parsed(texts, date_format, table)


def _offset(found: re.Match[str], zones: dict[str, int], table: Table) -> str:
    """The zone in ISO's form. The parser takes GMT+8 for eight hours behind, and knows no names."""
    clock = re.sub(r"(?i)(?<=[apm])\.", "", found["clock"])
    if found["sign"]:
        return f"{clock} {found['sign']}{found['hours']:0>2}{found['minutes'] or '00'}"
    if found["name"].upper() not in zones:
        raise CfgraphError(
            f"{table.source}: the time zone in {quoted(found.string)} is unknown or ambiguous. "
            f"Write an offset such as +08:00, or take it for UTC with a {option('date_format')} "
            f"that ends in {found['name']}."
        )
    return f"{clock} {zones[found['name'].upper()]:+03}00"


def _parsed(texts: list[str], date_format: str | None, table: Table) -> Indices:
    try:
        with warnings.catch_warnings(action="ignore"):
            parsed = pd.to_datetime(texts, format=date_format, errors="coerce", utc=True)
    except (ValueError, OverflowError, re.error) as error:
        raise CfgraphError(
            f"The dates of {table.source} cannot be read ({quoted(error)}). "
            f"{option('date_format')} takes dmy, mdy, ymd or a pattern such as %d.%m.%Y."
        ) from error
    in_range: Any = parsed.where((parsed.year > 1677) & (parsed.year < 2262))
    return in_range.as_unit("ns").asi8


def _order(matches: list[Any], codes: Indices, table: Table, usual: str | None) -> str:
    found = [match for match in matches if match]
    may_end_in_day = all(len(m[4]) == 2 and int(m[4]) <= 31 and int(m[3]) <= 12 for m in found)
    if usual == "ymd" and may_end_in_day:
        return usual
    if may_end_in_day and not usual and len({m[1] for m in found}) < len({m[4] for m in found}):
        raise CfgraphError(
            f"{table.source}: the date {quoted(found[0][0])} may have the year first. Say which "
            f"with {option('date_format', 'ymd')}, or else dmy or mdy."
        )
    usual = None if usual == "ymd" else usual
    day_first = sum(int(match[1]) > 12 for match in found)
    month_first = sum(int(match[3]) > 12 for match in found)
    if day_first != month_first:
        return "dmy" if day_first > month_first else "mdy"
    unclear = [match for match in found if int(match[1]) != int(match[3]) and match[2] != "."]
    if usual or not unclear:
        return usual or "dmy"
    row = np.argmax(codes == matches.index(unclear[0]))
    raise CfgraphError(
        f"{table.where(row)}: the date {quoted(unclear[0][0])} may have the day or the month "
        f"first. Say which with {option('date_format', 'dmy')} or {option('date_format', 'mdy')}."
    )


def _iso(match: re.Match[str], order: str) -> str:
    first, _, second, year, clock = match.groups()
    day, month = (second, first) if order == "mdy" else (first, second)
    if order == "ymd":
        day, year = year, day
    if len(year) == 2:
        year = ("19" if year >= "69" else "20") + year
    return "" if int(month) > 12 else f"{year}-{month:0>2}-{day:0>2}{clock}"
