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
    with_values,
)
from cfgraph.base.compiled import compiled
from cfgraph.data.catalogue.offers import is_about_stock, list_prices
from cfgraph.data.catalogue.table import (
    ItemTable,
    as_texts,
    is_prose,
    tags_of,
    take_cells,
    word_vectors,
)
from cfgraph.data.ids import Vocabulary
from cfgraph.graph.cooccurrence.products import NOT_ITEMS, strongest_products
from cfgraph.graph.kernel.backend import as_index
from cfgraph.graph.kernel.kernel import Kernel
from cfgraph.graph.kernel.similarity import unit_rows

_CATEGORY = re.compile(r"categ|brand|depart|aisle|group|genre|class|family|vendor")
_NO_SIGNAL = re.compile(
    r"stock|avail|status|invent|active|publish|visib|warehouse|ur[il]|link|image|date|_at$"
)
_OF_CATEGORIES, _OF_PRICE = 0.5, 0.15  # beside the text's 1
_LINKS = 150  # of an item, as far as the budgets below allow
_LINK_CELLS = 20_000_000
_UNSOLD_CELLS = 1_500_000  # most unsold rows of a large catalogue are never asked for
_FEWEST_LINKS = 10
_FEWEST_OF_UNSOLD = 3
_COMMON = 4000  # a term that more items have would take long to link them by


@dataclass(frozen=True, eq=False)
class Content(Kernel):
    """As a kernel: the cosine of two items' content, plus the nearness of their prices."""

    listed: Flags  # the items that the catalogue has
    vectors: csr_array  # items × terms, of unit length
    prices: Floats  # logarithms, with NaN where there is none
    links: csr_array  # symmetric: each item's squared cosines with its most similar sold items

    @classmethod
    def of(cls, table: ItemTable, items: Vocabulary, is_sold: Flags) -> "Content":
        rows = table.items.find(items.texts)
        own = _vectors(table)
        unlisted = csr_array((1, own.shape[1]))  # the row -1
        vectors = compact(sparse.vstack([own, unlisted], format="csr")[rows])
        prices = np.log(take_cells(list_prices(table), rows))
        return cls(rows >= 0, vectors, prices, _links_to_sold(vectors, prices, is_sold))

    def take(self, items: Indices) -> "Content":
        links = compact(self.links[items][:, items], np.float32)
        return Content(self.listed[items], compact(self.vectors[items]), self.prices[items], links)

    @property
    def degrees(self) -> Floats:
        return self.links.sum(axis=1)

    def matches(self, is_unsold: Flags) -> csr_array:
        """The links, with those of unsold items over √((1 + dᵢ)(1 + dⱼ)) for the degrees d.

        Or an unsold item with common words would match everybody. A sold one has its sales.
        """
        links = self.links
        rows = row_of_entries(links.indptr)
        scale = (1 + self.degrees) ** -0.5
        has_unsold = is_unsold[rows] | is_unsold[links.indices]
        factors = np.where(has_unsold, scale[rows] * scale[links.indices], 1)
        return with_values(links, (links.data * factors).astype(np.float32))

    def links_among(self, items: Indices) -> csr_array:
        """As `links`, but between these items alone."""
        return _symmetric(_links_among(self.vectors, self.prices, items))

    def cosines(self, items: Indices) -> csr_array:
        return self.vectors[items] @ self.vectors.T

    def block(self, rows: Indices, columns: Indices) -> Floats:
        terms = np.zeros(self.vectors.shape[1])
        return _block(
            arrays_of(self.vectors), self.prices, as_index(rows), as_index(columns), terms
        )

    def diagonal(self, items: Indices) -> Floats:
        has_terms = self.vectors.indptr[items + 1] > self.vectors.indptr[items]
        return has_terms + _OF_PRICE * ~np.isnan(self.prices[items])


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
    size = len(table.items)
    prose: list[list[str]] = []
    categories: list[list[str]] = []
    for name in signal_columns(table):
        cells = as_texts(table.columns[name]).tolist()
        is_text = not _CATEGORY.search(name.lower()) and (
            is_prose(list(dict.fromkeys(cells)), size) or re.search("title|name|desc", name.lower())
        )
        (prose if is_text else categories).append(cells)
    blocks = [csr_array((size, 1))]
    if prose:
        texts = [re.sub(r"<[^<>]*>", " ", " ".join(row)) for row in zip(*prose, strict=True)]
        blocks.append(word_vectors(texts))
    blocks += [_one_hot(cells) * (_OF_CATEGORIES / len(categories)) ** 0.5 for cells in categories]
    return unit_rows(sparse.hstack(blocks, format="csr"))


def _one_hot(cells: list[str]) -> csr_array:
    """Rarer categories count for more."""
    tags, codes = list(map(tags_of, cells)), dict[str, int]()
    index = np.array([codes.setdefault(tag, len(codes)) for own in tags for tag in own], np.int32)
    weights = np.log((1 + len(cells)) / np.bincount(index)[index])
    indptr = pointers(np.array(list(map(len, tags))))
    return unit_rows(csr_array((weights, index, indptr), shape=(len(cells), len(codes) + 1)))


def _links_to_sold(vectors: csr_array, prices: Floats, is_sold: Flags) -> csr_array:
    """Unsold items are nobody's choice of neighbour, so they crowd out no sold one."""
    sold = np.flatnonzero(is_sold)
    unsold = np.flatnonzero(~is_sold)
    count = int(np.clip(_UNSOLD_CELLS // max(len(unsold), 1), _FEWEST_OF_UNSOLD, _LINKS))
    of_unsold = _nearest(vectors, prices, unsold, sold, count)
    return _symmetric(_links_among(vectors, prices, sold) + of_unsold)


def _links_among(vectors: csr_array, prices: Floats, items: Indices) -> csr_array:
    count = int(np.clip(_LINK_CELLS // max(len(items), 1), _FEWEST_LINKS, _LINKS))
    return _nearest(vectors, prices, items, items, count)


def _nearest(
    vectors: csr_array, prices: Floats, sources: Indices, targets: Indices, count: int
) -> csr_array:
    """items × items: each source's links to its nearest targets, weaker where prices differ."""
    shape = (len(prices), len(prices))
    if not (len(sources) and len(targets)):
        return csr_array(shape, dtype=np.float32)
    by_term = compact(vectors[targets].T, np.float32)
    holders = np.diff(by_term.indptr)
    by_term = keep_entries(by_term, (holders <= _COMMON).repeat(holders))
    rows = compact(vectors[sources], np.float32)
    first = 0 if sources is targets else NOT_ITEMS
    found = strongest_products(rows, by_term, count, np.ones(len(targets)), first)
    source = sources[row_of_entries(found.indptr)]
    target = targets[found.indices]
    gaps = np.nan_to_num(prices[source] - prices[target])
    weights = found.data**2 * (0.5 + 0.5 * np.exp(-(gaps**2) / 2))
    return compact(csr_array((weights, (source, target)), shape), np.float32)


def _symmetric(links: csr_array) -> csr_array:
    return compact(links.maximum(links.T), np.float32)


@compiled
def _block(vectors: Csr, prices: Array, rows: Array, columns: Array, terms: Array) -> Array:
    indptr, term, value = vectors
    block = np.empty((len(rows), len(columns)))
    for row, item in enumerate(rows):
        for entry in range(indptr[item], indptr[item + 1]):
            terms[term[entry]] = value[entry]
        for column, other in enumerate(columns):
            gap = prices[item] - prices[other]
            total = 0.0 if np.isnan(gap) else _OF_PRICE * np.exp(-gap * gap / 2)
            for entry in range(indptr[other], indptr[other + 1]):
                total += terms[term[entry]] * value[entry]
            block[row, column] = total
        for entry in range(indptr[item], indptr[item + 1]):
            terms[term[entry]] = 0.0
    return block
