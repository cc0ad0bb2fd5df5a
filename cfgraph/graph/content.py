"""What a catalogue says of its items: text, categories and prices, as a similarity."""

import re
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.sparse import csr_array

from cfgraph.base.arrays import (
    Array,
    Csr,
    Flags,
    Floats,
    Indices,
    arrays_of,
    compact,
    keep_entries,
    pointers,
    row_of_entries,
)
from cfgraph.base.compiled import compiled
from cfgraph.data.catalogue.list_prices import list_prices
from cfgraph.data.catalogue.table import ItemTable, as_texts, tags_of, take_cells
from cfgraph.data.catalogue.words import is_prose, word_vectors
from cfgraph.data.ids import Vocabulary
from cfgraph.data.reading.stock import is_about_stock
from cfgraph.graph.cooccurrence.products import strongest_products
from cfgraph.graph.kernel.kernel import Kernel

_CATEGORY = re.compile(r"categ|brand|depart|aisle|group|genre|class|family|vendor")
_NO_SIGNAL = re.compile(
    r"stock|avail|status|invent|active|publish|visib|warehouse|ur[il]|link|image|date|_at$"
)
_OF_CATEGORIES, _OF_PRICE = 0.5, 0.15  # beside the text's 1
_LINKS, _LINK_CELLS = 150, 20_000_000
_COMMON = 4000  # a term that more items have would take long to link them by


@dataclass(frozen=True, eq=False)
class Content:
    listed: Flags  # the items that the catalogue has
    vectors: csr_array  # items × terms, of unit length
    prices: Floats  # logarithms, with NaN where there is none
    links: csr_array  # symmetric: the squared cosines of the most similar items

    @classmethod
    def of(cls, table: ItemTable, items: Vocabulary) -> "Content":
        rows = table.items.find(items.texts)
        vectors = sparse.vstack(
            [own := _vectors(table), csr_array((1, own.shape[1]))], format="csr"
        )
        vectors = compact(vectors[rows])
        prices = np.log(take_cells(list_prices(table), rows))
        return cls(rows >= 0, vectors, prices, _links(vectors, prices))

    def cosines(self, items: Indices) -> csr_array:
        return self.vectors[items] @ self.vectors.T


def signal_columns(table: ItemTable) -> list[str]:
    """Text and categories. Stock is for rules alone, and a constant would dilute the others."""
    return [
        name
        for name, cells in table.columns.items()
        if not (_NO_SIGNAL.search(name.lower()) or is_about_stock(name))
        and (cells.dtype == object or _CATEGORY.search(name.lower()))
        and len(pd.unique(cells)) > 1
    ]


def _vectors(table: ItemTable) -> csr_array:
    size, prose, categories = len(table.items), list[list[str]](), list[list[str]]()
    for name in signal_columns(table):
        cells = as_texts(table.columns[name]).tolist()
        is_text = not _CATEGORY.search(name.lower()) and (
            is_prose(list(dict.fromkeys(cells)), size) or re.search("title|name|desc", name.lower())
        )
        (prose if is_text else categories).append(cells)
    blocks = (
        [
            word_vectors(
                [re.sub(r"<[^<>]*>", " ", " ".join(row)) for row in zip(*prose, strict=True)]
            )
        ]
        if prose
        else []
    )
    blocks += [_one_hot(cells) * (_OF_CATEGORIES / len(categories)) ** 0.5 for cells in categories]
    return _unit(sparse.hstack([csr_array((size, 1)), *blocks], format="csr"))


def _one_hot(cells: list[str]) -> csr_array:
    """Rarer categories count for more."""
    tags, codes = list(map(tags_of, cells)), dict[str, int]()
    index = np.array([codes.setdefault(tag, len(codes)) for own in tags for tag in own], np.int32)
    weights = np.log((1 + len(cells)) / np.bincount(index)[index])
    indptr = pointers(np.array(list(map(len, tags))))
    return _unit(csr_array((weights, index, indptr), shape=(len(cells), len(codes) + 1)))


def _unit(rows: csr_array) -> csr_array:
    lengths = np.sqrt((rows * rows).sum(axis=1))
    return compact(sparse.diags_array(1 / np.where(lengths > 0, lengths, 1)) @ rows)


def _links(vectors: csr_array, prices: Floats) -> csr_array:
    size, holders = vectors.shape[0], np.bincount(vectors.indices, minlength=vectors.shape[1])
    rows = compact(keep_entries(vectors, holders[vectors.indices] <= _COMMON), np.float32)
    count = int(np.clip(_LINK_CELLS // size, 10, _LINKS))
    links = strongest_products(rows, compact(rows.T, np.float32), count, np.ones(size))
    gaps = np.nan_to_num(prices[row_of_entries(links.indptr)] - prices[links.indices])
    links.data = links.data**2 * (0.5 + 0.5 * np.exp(-(gaps**2) / 2))
    links = compact(links, np.float32)
    return compact(links.maximum(links.T), np.float32)


class WithContent(Kernel):
    """Another kernel, plus the cosine of two items' content and the nearness of their prices."""

    def __init__(self, learned: Kernel, content: Content, weight: float) -> None:
        self._learned, self._content, self._weight = learned, content, weight

    def block(self, rows: Indices, columns: Indices) -> Floats:
        block, content = self._learned.block(rows, columns), self._content
        items = np.ascontiguousarray(rows, np.int32), np.ascontiguousarray(columns, np.int32)
        terms = np.zeros(content.vectors.shape[1])
        _add_content(arrays_of(content.vectors), content.prices, items, self._weight, terms, block)
        return block

    def diagonal(self, items: Indices) -> Floats:
        content = self._content
        has_terms = content.vectors.indptr[items + 1] > content.vectors.indptr[items]
        own = has_terms + _OF_PRICE * ~np.isnan(content.prices[items])
        return self._learned.diagonal(items) + self._weight * own


@compiled
def _add_content(
    vectors: Csr,
    prices: Array,
    items: tuple[Array, Array],
    weight: float,
    terms: Array,
    block: Array,
) -> None:
    (indptr, term, value), (rows, columns) = vectors, items
    for row, item in enumerate(rows):
        for entry in range(indptr[item], indptr[item + 1]):
            terms[term[entry]] = value[entry]
        for column, other in enumerate(columns):
            gap = prices[item] - prices[other]
            total = 0.0 if np.isnan(gap) else _OF_PRICE * np.exp(-gap * gap / 2)
            for entry in range(indptr[other], indptr[other + 1]):
                total += terms[term[entry]] * value[entry]
            block[row, column] += weight * total
        for entry in range(indptr[item], indptr[item + 1]):
            terms[term[entry]] = 0.0
