"""Baskets that stand one to a row become a table with a row for each item."""

import ast
import json
import re
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from cfgraph.base.notices import notice
from cfgraph.base.spelling import option
from cfgraph.data.formats.names import names_an_order, role_name, role_of, simplified
from cfgraph.data.formats.nested import LIST_NAMES, unnested
from cfgraph.data.formats.options import ReadOptions
from cfgraph.data.formats.table import (
    LOOKS_DATED,
    Column,
    Row,
    Table,
    count_up,
    is_number,
    is_string,
    text_cells,
)
from cfgraph.data.ids import id_text
from cfgraph.data.lines import COUNTED_USERS

_SAMPLE = 300
_PADDING = {"", "NaN", "nan", "NA", "None", "null", "-1", "-2"}
_NUMBERED = re.compile(r"(item|product|article|sku)\d+")
_RECORDS = re.compile(r'\[?\s*\{\s*"[^"]*"\s*:|\[\]$|\{\}$')
_LIST = re.compile(r"\[.*\]|\{(?![-\w]{36}\}).*\}", re.S)  # but not a GUID in braces
_PLURAL = re.compile(r"(ids|skus|items|products|baskets?|transactions?|list|history|sequence)$")
_TUPLE = re.compile(r"^c?\((.*)\)$")
_LIST_HEADING = re.compile(r"items|products|baskets?|transactions?|itemlist")
_HEADING = re.compile(f"{_LIST_HEADING.pattern}|{_NUMBERED.pattern}")


def look_like_baskets(rows: Sequence[Row]) -> bool:
    """Whether every place in a row draws on the same values, as no table's columns do."""
    rows = [["" if cell.strip() in _PADDING else cell.strip() for cell in row] for row in rows]
    baskets = [own for row in rows if (own := list(filter(None, row)))]
    lengths = Counter(map(len, baskets))
    if len(baskets) < 4 or sum(role_of(cell) is not None for cell in baskets[0]) > 1:
        return False
    seconds, thirds = ({own[at] for own in baskets if len(own) > at} for at in (1, 2))
    are_levels = 0 < len(thirds) <= 11 and all(map(is_number, thirds))
    if min(lengths) > 1 and are_levels and len(seconds) > 2 * len(thirds):
        return False  # ratings, some of them with further fields
    if len(lengths) > 2 and _have_labels(baskets):
        return look_like_baskets([own[1:] for own in baskets])
    is_sound = [len(set(own)) == len(own) for own in baskets]
    has_gap = [not all(row[: sum(map(bool, row))]) for row in rows]
    if np.mean(is_sound) < 0.8 or np.mean(has_gap) > 0.02:
        return False
    is_ragged = len(lengths) > 2 and max(lengths.values()) < 0.8 * len(baskets)
    if is_ragged and len(lengths) > 5:
        return True
    are_numbers = all(is_number(cell) for own in baskets for cell in own)
    places = [{own[at] for own in baskets if len(own) > at} for at in range(3)]
    shared = [len(a & b) / max(min(len(a), len(b)), 1) for a, b in (places[:2], places[1:])]
    if are_numbers or max(lengths) < 3:  # users, items and ratings may all count from 1
        return is_ragged and min(shared) > 0.2
    are_words = any(not is_number(cell) for cell in places[0] & places[1] & places[2])
    return min(shared) > 0.2 and (is_ragged or are_words)


def table_of_baskets(
    baskets: Iterable[tuple[str, Row]], source: str, facts: dict[str, Any], is_guess: bool
) -> Table:
    """Each basket comes with its place in the source, and becomes a user."""
    cleaned = ((place, [c for c in row if c.strip() not in _PADDING]) for place, row in baskets)
    found = [(place, own) for place, own in cleaned if own]
    widest = max((len(own) for _, own in found), default=0)
    if widest == 1 and sum("," in own[0] for _, own in found) > len(found) / 3:
        found = [(place, own[0].split(",")) for place, own in found]  # each line was quoted whole
        widest = max(len(own) for _, own in found)
    first = found[0][1] if found else []
    is_numbering = len(first) == widest > 2 and count_up(first) and not is_number(found[-1][1][0])
    if is_numbering or all(_HEADING.fullmatch(simplified(cell)) for cell in first):
        found = found[1:]
    places, rows = [place for place, _ in found], [row for _, row in found]
    counted = users = list[Any](range(1, len(rows) + 1))
    if (len(rows) >= 20 and count_up([row[0].strip() for row in rows])) or _have_labels(rows):
        notice(f"{source}: each line's first cell is taken as its label, and the rest as items.")
        users = users if LOOKS_DATED.match(rows[0][0]) else [row[0] for row in rows]
        rows = [row[1:] for row in rows]
    elif is_guess:
        notice(
            f"{source}: each row is read as a basket, and each basket as a user "
            f"({option('layout', 'long')} overrides it)."
        )
    basket = np.arange(len(rows)).repeat(list(map(len, rows)))
    columns = [text_cells(users).take(basket), text_cells(cell for row in rows for cell in row)]
    facts = facts | {"layout": "baskets"} | (COUNTED_USERS if users is counted else {})
    return Table(source, ["basket", "item"], columns, lambda row: places[basket[row]], facts)


def _have_labels(rows: Sequence[Row]) -> bool:
    """Whether the first cells name the baskets: they are never items, and items repeat."""
    first, rest = {row[0] for row in rows}, [cell for row in rows for cell in row[1:]]
    if len(rows) < 8 or first & set(rest) or not 0 < len(set(rest)) < 0.8 * len(rest):
        return False
    return len(first) == len(rows) or all(map(LOOKS_DATED.match, first))


def table_of_lists(
    lists: Sequence[Any],
    source: str,
    place: Callable[[int], str],
    options: ReadOptions,
    are_rows: bool,
) -> Table:
    """Baskets; but lists of one length are a table if they `are_rows` or hold ratings."""
    lists = [sorted(own, key=id_text) if isinstance(own, set | frozenset) else own for own in lists]
    rows = [["" if cell is None else id_text(cell) for cell in own] for own in lists]
    facts = {"format": "lists"}
    if options.layout != "baskets" and len(set(map(len, rows))) == 1:
        columns = list(zip(*rows, strict=True))
        is_rated = len(columns) > 2 and all(map(is_number, columns[2]))
        is_rated = is_rated and len(set(columns[2])) < min(len(rows), 22)
        are_apart = len(columns) > 1 and not {*columns[0]} & {*columns[1]}
        are_rows = are_rows or (are_apart and len(rows) >= 8 and len({*columns[0]}) < len(rows))
        if are_rows or is_rated or options.layout or options.user_column is not None:
            return Table(source, None, list(map(text_cells, columns)), place, facts)
    baskets = ((place(at), row) for at, row in enumerate(rows))
    return table_of_baskets(baskets, source, facts, is_guess=False)


def with_a_row_per_item(table: Table, options: ReadOptions) -> Table:
    """Baskets that were padded to one width or packed into a cell. Other tables stay."""
    if options.layout in ("long", "wide") or table.facts.get("layout") or table.records is not None:
        return table
    names = table.names or []
    is_named = any(map(role_of, names))
    if is_named and (packed := _unpacked(table, options)):
        return packed
    numbered = [column for column in table.each() if _NUMBERED.fullmatch(column.key)]
    others = [role_of(name) for name in names if simplified(name) not in ("item", "items")]
    if len(numbered) > 1 and ("rating", 0) not in others and ("item", 0) not in others:
        # item 1, item 2, ...: the columns beside them may name the user, the order and the time.
        kept = [column for column in table.each() if _describes_a_basket(column.name)]
        items = pd.Series([list(filter(None, row)) for row in _rows(numbered)], dtype=object)
        table = replace(table, names=[*(column.name for column in kept), "item"])
        return unnested(replace(table, columns=[*(c.cells for c in kept), items]), ReadOptions())
    is_unnamed = all(name.isdigit() or not name for name in names)
    is_guess = options.layout is None and is_unnamed and options.user_column is None
    heads = (column.head(_SAMPLE) for column in table.each())
    if not is_named and (options.layout or (is_guess and look_like_baskets(_rows(heads)))):
        baskets = ((table.place(at), row) for at, row in enumerate(_rows(table.each())))
        return table_of_baskets(baskets, table.source, table.facts, is_guess)
    return table


def _describes_a_basket(name: str) -> bool:
    return role_name(name) in ("user", "time") or names_an_order(name)


def _rows(columns: Iterable[Column]) -> list[Row]:
    return list(zip(*(column.parse_texts().tolist() for column in columns), strict=True))


def _unpacked(table: Table, options: ReadOptions) -> Table | None:
    """A column of JSON records, of lists such as ['a', 'b'] or, under a plural name, of a|b."""
    columns = table.each()
    items = [column for column in columns if role_name(column.name) == "item"]
    items += [column for column in columns if _LIST_HEADING.fullmatch(column.key)]
    items = items or [column for column in columns if column.key in LIST_NAMES]
    for column in items or columns:
        head = column.head(_SAMPLE)
        cells = list(filter(None, head.parse_texts()))
        if not cells or not is_string(head.cells):
            continue
        if any('"' in cell for cell in cells) and all(map(_RECORDS.match, cells)):
            split: Callable[[str], Any] = json.loads
        elif all(map(_LIST.fullmatch, cells)) and (items or not role_of(column.name)):
            split = _written_list
        elif items and (mark := _list_mark(column, cells, options)):
            split = partial(_split, mark)
        else:
            continue
        with suppress(ValueError, RecursionError):
            values = [split(cell) if cell else None for cell in column.parse_texts()]
            lists = table.with_cells(column.at, pd.Series(values, dtype=object))
            if split is not json.loads and role_name(column.name) != "item":
                lists.names = list(table.names or [])
                lists.names[column.at] = "item"
            return unnested(lists, options)
    return None


def _list_mark(column: Column, cells: list[str], options: ReadOptions) -> str:
    """What parts the items in a column's cells: a character, "(" for tuples, or nothing."""
    mark = ""
    if _PLURAL.search(column.key) or options.layout == "baskets":
        mark = _mark_among(cells, "|;, " if column.key.endswith("ids") else "|;,")
    elif "rating" not in map(role_name, column.table.names or []):  # a rating is of one item
        # Under a singular name, only if the parts are drawn from one set.
        mark = _mark_among(cells, "|;")
        mark = mark if mark and look_like_baskets([_split(mark, cell) for cell in cells]) else ""
    marks = options.meanings("lists")
    if mark or any(re.search("[|;,]", cell) for cell in cells):
        marks.setdefault(column.name, mark)
    return marks.get(column.name, "")


def _split(mark: str, cell: str) -> list[Any]:
    if mark == "(":
        return _written_list(_TUPLE.sub(r"[\1]", cell)) if cell[-1] == ")" else [cell]
    return [part for part in cell.split(mark) if part.strip()]


def _mark_among(cells: list[str], marks: str) -> str:
    if any(_TUPLE.match(cell) and "," in cell for cell in cells):  # as Python and R write one
        return "("
    for mark in marks:
        parts = [part.strip() for cell in cells if mark in cell for part in cell.split(mark)]
        wholes = {cell for cell in cells if mark in cell}
        # A name that holds a comma has parts of its own. Items meet again in other baskets.
        if parts and len(set(parts)) < sum(cell.count(mark) + 1 for cell in wholes):
            return mark
    return ""


def _written_list(cell: str) -> list[Any]:
    """As Python, NumPy, JSON and PostgreSQL write one."""
    cell = re.sub(r"np\.\w+\((.*?)\)", r"\1", cell)
    quoted = re.findall(r"'(?:[^'\\]|\\.)*'|\"(?:[^\"\\]|\\.)*\"", cell)
    bare = re.findall(r"[^\s,][^,]*" if "," in cell else r"\S+", cell[1:-1])
    try:
        return [ast.literal_eval(text) for text in quoted] or bare
    except (ValueError, SyntaxError):
        return [text[1:-1] for text in quoted]
