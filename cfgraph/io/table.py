"""Any source as named columns, with a way back from a row to its line."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

from cfgraph.base.errors import CfgraphError

MAX_COLUMNS = 200_000


@dataclass
class Table:
    source: str
    names: list[str] | None  # None without a header
    columns: Sequence[Any]  # Arrow chunked arrays, or pandas Series of Python objects
    place: Callable[[int], str]
    facts: dict[str, Any] = field(default_factory=dict)
    skipped: dict[str, int] = field(default_factory=dict)

    def __len__(self) -> int:
        return len(self.columns[0]) if len(self.columns) else 0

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
