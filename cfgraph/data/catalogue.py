"""The items that a model knows. It holds nothing about any user."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from cfgraph.base.arrays import Array, Indices
from cfgraph.base.memo import Memo
from cfgraph.data.ids import Vocabulary

# The comma of "1,5 l" or of "Acme, Inc." parts nothing.
_BETWEEN_TAGS = re.compile(r"\||(?!(?<=\d),\d),(?!\s*(?:inc|llc|ltd|co)\b\.?\s*(?:$|[,|]))")


class ItemTable(NamedTuple):
    """A shop's catalogue file. A column holds floats, with NaN for empty cells, or else text."""

    items: Vocabulary
    columns: dict[str, Array]

    def without(self, ids: Sequence[str]) -> "ItemTable":
        kept = ~np.isin(np.arange(len(self.items)), self.items.find(ids))
        return ItemTable(self.items.take(kept), {k: v[kept] for k, v in self.columns.items()})

    def aligned(self, name: str, rows: Indices) -> Array:
        """A column for these rows, where -1 is an item that the file lacks."""
        column = self.columns[name]
        return np.append(column, "" if column.dtype == object else np.nan)[rows]


@dataclass(frozen=True, eq=False)
class Catalogue:
    ids: Vocabulary
    titles: Mapping[str, str]  # by the text of the id
    table: ItemTable | None = None
    memo: Memo = field(default_factory=Memo, init=False)

    def __len__(self) -> int:
        return len(self.ids)

    def column(self, name: str) -> Array:
        """Of the table, for every item."""
        table = self.table
        assert table is not None
        rows = self.memo.get("rows", lambda: table.items.find(self.ids.texts))
        return table.aligned(name, rows)


def tags_of(cell: str, at_commas: bool = True) -> list[str]:
    """A cell may list several categories, as "Action|Comedy" and "indoor, sale" do."""
    cell = cell.casefold()
    tags = _BETWEEN_TAGS.split(cell) if at_commas else cell.split("|")
    return list(dict.fromkeys(filter(None, map(str.strip, tags))))
