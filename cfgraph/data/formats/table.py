"""Any source as named columns, with a way back from a row to its line."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import cache
from typing import Any

import pyarrow as pa

from cfgraph.base.arrays import Indices
from cfgraph.base.errors import CfgraphError
from cfgraph.data.ids import id_text

MAX_COLUMNS = 200_000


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
