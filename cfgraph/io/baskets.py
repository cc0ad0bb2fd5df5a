"""Baskets that stand one to a row become a table with a row for each item."""

import ast
import json
import re
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from cfgraph.base.notices import notice
from cfgraph.base.spelling import option
from cfgraph.data.ids import id_text
from cfgraph.io.cells import LOOKS_DATED, distinct_texts, is_string
from cfgraph.io.header import is_number
from cfgraph.io.names import names_an_order, role_of, simplified
from cfgraph.io.nested import unnested
from cfgraph.io.options import ReadOptions
from cfgraph.io.table import COUNTED_USERS, Table, text_cells

Row = Sequence[str]
_SAMPLE = 300
_PADDING = {"", "NaN", "nan", "NA", "None", "null", "-1", "-2"}
_NUMBERED = re.compile(r"(item|product|article|sku)\d+")
_HEADINGS = {"items", "products", "basket", "baskets", "transaction", "transactions", "itemlist"}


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
    found = [
        (place, own)
        for place, row in baskets
        if (own := [c for c in row if c.strip() not in _PADDING])
    ]
    if (
        all(len(own) == 1 for _, own in found)
        and sum("," in own[0] for _, own in found) > len(found) / 3
    ):
        found = [(place, own[0].split(",")) for place, own in found]  # each line was quoted whole
    if found and (
        all(map(_is_heading, found[0][1]))
        or (
            len(found[0][1]) == max(len(own) for _, own in found) > 2
            and _count_up(found[0][1])
            and not is_number(found[-1][1][0])
        )
    ):
        found = found[1:]
    places, rows = [place for place, _ in found], [row for _, row in found]
    counted = users = list[Any](range(1, len(rows) + 1))
    if (len(rows) >= 20 and _count_up([row[0].strip() for row in rows])) or _have_labels(rows):
        notice(
            f"{source}: the first cell of each line is taken as its label, and the rest as items."
        )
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


def _is_heading(cell: str) -> bool:
    return simplified(cell) in _HEADINGS or bool(_NUMBERED.fullmatch(simplified(cell)))


def _count_up(cells: list[str]) -> bool:
    start = int(cells[0]) if cells[0] in ("0", "1") else -1
    return all(cell == str(at) for at, cell in enumerate(cells, start))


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
    if (
        table.names
        and sum(role_of(name) is not None for name in table.names)
        and (packed := _unpacked(table, options))
    ):
        return packed
    numbered = [
        at for at, name in enumerate(table.names or []) if _NUMBERED.fullmatch(simplified(name))
    ]
    has_own = any(
        role_of(n) == ("rating", 0)
        or (role_of(n) == ("item", 0) and simplified(n) not in ("item", "items"))
        for n in table.names or []
    )
    if len(numbered) > 1 and not has_own:
        return _of_numbered_columns(table, numbered)
    is_unnamed = not table.names or all(name.isdigit() or not name for name in table.names)
    is_guess = options.layout is None and is_unnamed and options.user_column is None
    if options.layout or (is_guess and look_like_baskets(_rows(table.head(_SAMPLE)))):
        if table.names and any(map(role_of, table.names)):
            return table
        baskets = ((table.place(at), row) for at, row in enumerate(_rows(table)))
        return table_of_baskets(baskets, table.source, table.facts, is_guess)
    return table


def _texts(column: Any) -> list[str]:
    codes, texts = distinct_texts(column)
    return np.array([*texts, ""], object)[codes].tolist()


def _rows(table: Table) -> list[Row]:
    return list(zip(*map(_texts, table.columns), strict=True))


def _of_numbered_columns(table: Table, numbered: list[int]) -> Table:
    """item 1, item 2, ...: the columns beside them may name the user, the order and the time."""
    assert table.names is not None
    kept = [
        at
        for at, name in enumerate(table.names)
        if (role_of(name) or "-")[0] in ("user", "time") or names_an_order(name)
    ]
    rows = zip(*(_texts(table.columns[at]) for at in numbered), strict=True)
    items = pd.Series([list(filter(None, row)) for row in rows], dtype=object)
    names, columns = [table.names[at] for at in kept], [table.columns[at] for at in kept]
    return unnested(
        replace(table, names=[*names, "item"], columns=[*columns, items]), ReadOptions()
    )


def _unpacked(table: Table, options: ReadOptions) -> Table | None:
    """A column whose cells are lists, written as ['a', 'b'] or, under a plural name, as a|b."""
    assert table.names is not None
    head = table.head(_SAMPLE)
    if decoded := _with_json_cells(table):
        return unnested(decoded, options)
    for at, name in enumerate(table.names):
        is_plural = simplified(name) in _HEADINGS or options.layout == "baskets"
        if ((role_of(name) or "-")[0] != "item" and simplified(name) not in _HEADINGS) or (
            not is_string(head.columns[at])
        ):
            continue
        if split := _splitter(list(filter(None, _texts(head.columns[at]))), is_plural):
            columns, names = list(table.columns), list(table.names)
            columns[at] = pd.Series(list(map(split, _texts(columns[at]))), dtype=object)
            names[at] = name if (role_of(name) or "-")[0] == "item" else "item"
            return unnested(replace(table, names=names, columns=columns), options)
    return None


def _with_json_cells(table: Table) -> Table | None:
    """Records that were written into the cells of a text file, where the items are in them."""
    names, head = table.names or [], table.head(_SAMPLE)
    items = [at for at, name in enumerate(names) if (role_of(name) or "-")[0] == "item"]
    for at in items or range(len(names)) if table.is_text else ():
        cells = list(filter(None, _texts(head.columns[at])))
        if cells and all(re.match(r'\[?\s*\{\s*"|\[\]$|\{\}$', cell) for cell in cells):
            with suppress(ValueError, RecursionError):
                values = [json.loads(cell or "null") for cell in _texts(table.columns[at])]
                columns = [
                    *table.columns[:at],
                    pd.Series(values, dtype=object),
                    *table.columns[at + 1 :],
                ]
                return replace(table, columns=columns)
    return None


def _splitter(cells: list[str], is_plural: bool) -> Callable[[str], list[Any]] | None:
    if cells and all(cell[0] + cell[-1] == "[]" for cell in cells):
        return _written_list
    for mark in "|;," * is_plural:
        parts = [part.strip() for cell in cells if mark in cell for part in cell.split(mark)]
        wholes = {cell for cell in cells if mark in cell}
        # A name that holds a comma has parts of its own. Items meet again in other baskets.
        if parts and len(set(parts)) < sum(cell.count(mark) + 1 for cell in wholes):
            return lambda cell: [part for part in cell.split(mark) if part.strip()]
    return None


def _written_list(cell: str) -> list[Any]:
    quoted = re.findall(r"'(?:[^'\\]|\\.)*'|\"(?:[^\"\\]|\\.)*\"", cell)
    try:
        return [ast.literal_eval(text) for text in quoted] or re.findall(
            r"[^\s,\[\]][^,\[\]]*" if "," in cell else r"[^\s\[\]]+", cell
        )
    except (ValueError, SyntaxError):
        return [text[1:-1] for text in quoted]
