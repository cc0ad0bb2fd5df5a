"""The items that a model knows. It holds nothing about any user."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np
import pandas as pd

from cfgraph.base.arrays import Array, Flags, Indices
from cfgraph.base.memo import Memo
from cfgraph.base.threads import once
from cfgraph.data.ids import Vocabulary, id_text

# The comma of "1,5 l" or of "Acme, Inc." parts nothing.
_BETWEEN_TAGS = re.compile(r"\||(?!(?<=\d),\d),(?!\s*(?:inc|llc|ltd|co)\b\.?\s*(?:$|[,|]))")
_LIST = re.compile(r"\[[^\[\]]*\]|\{[^{}:]*\}")  # as Python, JSON and PostgreSQL write one
_ENTRY = re.compile(r"""'((?:[^'\\]|\\.)*)'|"((?:[^"\\]|\\.)*)"|([^,\s][^,]*)""")
_NAME_IN_A_RECORD = re.compile(r"""["']name["']:\s*("[^"]*"|'[^']*')""")


@dataclass(frozen=True, eq=False)
class ItemTable:
    """A shop's catalogue. A column holds floats, with NaN for empty cells, or else text."""

    items: Vocabulary
    columns: dict[str, Array]
    title_column: str | None
    is_dropped: Flags  # a later catalogue no longer listed the item
    products: Array  # a text that the variants of one product share; empty for any other item

    @classmethod
    def of(
        cls, items: Vocabulary, columns: dict[str, Array], title_column: str | None = None
    ) -> "ItemTable":
        size = len(items)
        return cls(items, columns, title_column, np.zeros(size, bool), np.full(size, "", object))

    @once
    def titles(self) -> dict[str, str]:
        """By the text of the id."""
        if self.title_column is None:
            return {}
        cells = as_texts(self.columns[self.title_column])
        return {item: title for item, title in zip(self.items.texts, cells, strict=True) if title}

    def without(self, ids: Sequence[str]) -> "ItemTable":
        kept = np.setdiff1d(np.arange(len(self.items)), self.items.find(ids))
        return self.over(self.items.take(kept), kept)

    def over(self, items: Vocabulary, rows: Indices) -> "ItemTable":
        """For other items, given the row of each. The cells of a row of -1 are empty."""
        return replace(
            self,
            items=items,
            columns={name: self.aligned(name, rows) for name in self.columns},
            is_dropped=np.append(self.is_dropped, False)[rows],
            products=take_cells(self.products, rows),
        )

    def aligned(self, name: str, rows: Indices) -> Array:
        """A column for these rows, where -1 is an item that the file lacks."""
        return take_cells(self.columns[name], rows)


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


def take_cells(cells: Array, rows: Indices) -> Array:
    """A row of -1 is an empty cell."""
    return np.append(cells, "" if cells.dtype == object else np.nan)[rows]


def are_filled(cells: Array) -> Flags:
    return cells != "" if cells.dtype == object else ~np.isnan(cells)


def as_texts(cells: Array) -> Array:
    if cells.dtype == object:
        return cells
    codes, numbers = pd.factorize(cells)
    return np.array([*map(id_text, numbers), ""], object)[codes]


def squeeze(text: str) -> str:
    """Names of columns are matched in lower case, without spaces and punctuation."""
    return re.sub(r"[\W_]+", "", text.casefold())


def tags_of(cell: str, at_commas: bool = True) -> list[str]:
    """A cell may list categories, as "Action|Comedy", "indoor, sale" and "['new', 'sale']" do."""
    cell = cell.casefold()
    if _LIST.fullmatch(cell):
        entries = ",".join(_NAME_IN_A_RECORD.findall(cell)) or cell[1:-1]
        tags = ["".join(groups).replace("\\", "") for groups in _ENTRY.findall(entries)]
    elif at_commas:
        tags = _BETWEEN_TAGS.split(cell)
    else:
        tags = cell.split("|")
    return list(dict.fromkeys(filter(None, map(str.strip, tags))))
