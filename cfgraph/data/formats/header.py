"""Where a table starts among the first rows of a file, and whether it has a header."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence

from cfgraph.data.formats.cells import MARKS
from cfgraph.data.formats.names import role_name, role_of, simplified
from cfgraph.data.formats.options import ReadOptions

Row = Sequence[str]
_NUMBER = re.compile(r"[-+]?(\d+([.,]\d*)?|[.,]\d+)([eE][-+]?\d+)?")
_SEARCHED_ROWS = 50
_LIST_HEADERS = {"user", "userid", "customerid", "item", "itemid", "productid", "sku", "stockcode"}


def is_number(text: str) -> bool:
    return _NUMBER.fullmatch(text.strip()) is not None


def count_up(cells: Iterable[str], starts: Sequence[int] = (0, 1)) -> bool:
    """Whether they number the rows."""
    cells = list(cells)
    return any(all(cell == str(at) for at, cell in enumerate(cells, first)) for first in starts)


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
    wanted = [value for key, value in vars(options).items() if key.endswith("_column")]
    if options.plan is not None:
        wanted += [name for name, role in options.plan.columns.items() if role]
    given = {simplified(name) for name in wanted if name and not str(name).isdigit()} - {"none"}
    roles = {found[0] for cell in row if (found := role_of(cell))}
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
    if is_as_planned_without_header(rows[start:], options):
        return start, False
    return start, bool(rows) and _is_header(rows[start], rows[start + 1 :], options)


def is_as_planned_without_header(rows: Sequence[Row], options: ReadOptions) -> bool:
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
