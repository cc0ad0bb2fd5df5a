"""The items that a model knows, with their variants, tags and words. It holds no user's data."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.sparse import csr_array

from cfgraph.base.arrays import Array, Flags, Floats, Indices, compact
from cfgraph.base.memo import Memo
from cfgraph.base.threads import once
from cfgraph.data.ids import Vocabulary, id_text

# The comma of "1,5 l" or of "Acme, Inc." parts nothing.
_BETWEEN_TAGS = re.compile(r"\||(?!(?<=\d),\d),(?!\s*(?:inc|llc|ltd|co)\b\.?\s*(?:$|[,|]))")
_LIST = re.compile(r"\[[^\[\]]*\]|\{[^{}:]*\}")  # as Python, JSON and PostgreSQL write one
_ENTRY = re.compile(r"""'((?:[^'\\]|\\.)*)'|"((?:[^"\\]|\\.)*)"|([^,\s][^,]*)""")
_NAME_IN_A_RECORD = re.compile(r"""["']name["']:\s*("[^"]*"|'[^']*')""")
ID_NAME = re.compile(r"(g|url|post|entity)?(id|handle)|code|key|slug|ref(erence)?")
# Best first. A parent may have a row of its own, while a group is only a shared text.
_VARIANTS = "configurablevariations"
_PARENT = re.compile(r"(parent|master)(product|item)?(id|sku|code|asin)?|postparent")
_GROUP = re.compile(r"(url|product)?handle|g?itemgroupid|style(id|code|no|number)|productid")
_NOBODY = ("", "0", "-", "null", "NULL", "none", "None", "N/A", "n/a")
# Chinese and Japanese have no spaces, so there each character is a word.
_WORD = r"[\u3040-\u30ff\u3400-\u9fff]|[^\W_\u3040-\u30ff\u3400-\u9fff]{2,}"
_TOPICS = 128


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
            columns={name: take_cells(cells, rows) for name, cells in self.columns.items()},
            is_dropped=np.append(self.is_dropped, False)[rows],
            products=take_cells(self.products, rows),
        )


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
        return take_cells(table.columns[name], rows)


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


class Links(NamedTuple):
    column: str  # that ties the variants to their products; empty if none does
    product: Indices  # a row that stands for each row's product: its parent, or the first variant
    parent: Indices  # the row of each row's parent, or -1


def find_links(ids: Array, columns: Mapping[str, Array]) -> Links:
    """By the first column that ties any two rows together."""
    rows = np.arange(len(ids))
    orphans = np.full(len(ids), -1)
    for pattern in (_VARIANTS, _PARENT, _GROUP):
        for name in (name for name in columns if re.fullmatch(pattern, squeeze(name))):
            keys = as_texts(columns[name])
            parent = orphans
            if pattern is _VARIANTS:
                parent = _rows_that_list(ids, keys)
                keys = np.full(len(ids), "", object)
            elif pattern is _PARENT:
                parent = _rows_named(ids, keys, columns)
            product = np.where(parent >= 0, parent, _first_with_same(keys))
            if (product != rows).any():
                return Links(name, product, np.where(parent == rows, -1, parent))
    return Links("", rows, orphans)


def may_link(name: str) -> bool:
    """Whether `find_links` reads such a column."""
    return any(re.fullmatch(each, squeeze(name)) for each in (_VARIANTS, _PARENT, _GROUP, ID_NAME))


def link_variants(table: ItemTable) -> ItemTable:
    """With `products` as its columns now give them."""
    product = find_links(table.items.texts, table.columns).product
    has_siblings = np.bincount(product, minlength=len(product))[product] > 1
    return replace(table, products=np.where(has_siblings, table.items.texts[product], ""))


def _first_with_same(keys: Array) -> Indices:
    codes = pd.factorize(keys)[0]
    first = np.unique(codes, return_index=True)[1][codes]
    return np.where(pd.Index(keys).isin(_NOBODY), np.arange(len(keys)), first)


def _rows_that_list(ids: Array, cells: Array) -> Indices:
    """A parent's cell reads sku=a,size=S|sku=b,size=M."""
    parents: dict[str, int] = {}
    for row in np.flatnonzero(cells != "").tolist():
        variants = re.findall(r"sku=([^,|]+)", cells[row])
        if ids[row] not in variants:
            parents |= dict.fromkeys(variants, row)
    return np.array([parents.get(item, -1) for item in ids], int)


def _rows_named(ids: Array, cells: Array, columns: Mapping[str, Array]) -> Indices:
    """By any id of the parent. A row that has a parent itself shares the number by accident."""
    keys = [cell.removeprefix("id:") for cell in cells]
    others = [as_texts(columns[name]) for name in columns if ID_NAME.fullmatch(squeeze(name))]
    rows = {
        own: row
        for column in (*others, ids)
        for row, own in enumerate(column)
        if own not in _NOBODY and keys[row] in (own, *_NOBODY)
    }
    return np.array([rows.get(key, -1) for key in keys], int)


def word_vectors(texts: Sequence[str]) -> csr_array:
    """TF-IDF, with rows of unit length."""
    from sklearn.feature_extraction.text import TfidfVectorizer

    words = TfidfVectorizer(token_pattern=_WORD, strip_accents="unicode", sublinear_tf=True)
    try:
        return compact(words.fit_transform(texts))
    except ValueError:  # no word at all
        return compact(csr_array((len(texts), 1)))


def topics(words: csr_array) -> Floats:
    """The leading directions of the texts, at unit length."""
    from sklearn.decomposition import TruncatedSVD

    if words.shape[1] <= _TOPICS:
        return words.toarray()
    found = TruncatedSVD(min(_TOPICS, words.shape[0]), random_state=0).fit_transform(words)
    return found / np.maximum(np.linalg.norm(found, axis=1, keepdims=True), 1e-12)


def is_prose(distinct: Sequence[str], rows: int) -> bool:
    """Whether a column's cells are free text, and not categories."""
    if any("|" in text or text.startswith(("['", '["', "[{")) for text in distinct[:200]):
        return False
    tags = [tag for text in distinct for tag in tags_of(text)]
    if len(tags) > len(distinct) and len(set(tags)) <= len(tags) / 2:
        return False  # tags recur in other lists, while the clauses of sentences do not
    words = sum(len(text.split()) for text in distinct) / max(len(distinct), 1)
    return words > 5 or (len(distinct) > 0.5 * rows and (words > 1.2 or rows > 20))
