"""Which items are alike: by their users, by their orders, or by the catalogue."""

from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np
from scipy import sparse
from scipy.sparse import csr_array

from cfgraph.base.arrays import Flags, Floats, Indices, compact, pointers, row_of_entries, slices
from cfgraph.base.errors import CfgraphError, require_choice
from cfgraph.base.memo import Memo
from cfgraph.base.spelling import option
from cfgraph.base.threads import once, parallel
from cfgraph.data.orders.numbering import kind_of_visits
from cfgraph.data.query.filters import ItemFilter
from cfgraph.data.query.variants import Variants
from cfgraph.data.ratings import Ratings
from cfgraph.graph.cooccurrence.together import OrderTable, order_features
from cfgraph.graph.item_graph import ItemGraph
from cfgraph.ranking.candidates import Candidates

SOURCES = ("users", "orders", "content")
_KEPT = 100
_FOR_DIVERSITY = 30


@dataclass(frozen=True, eq=False)
class SimilarItems:
    graph: ItemGraph
    ratings: Ratings
    kept: Mapping[str, csr_array]  # in a model without users, what was found while it had them
    _memo: Memo = field(default_factory=Memo, init=False)

    def best(
        self, items: Indices, by: str, n: int, offered: ItemFilter
    ) -> tuple[Indices, Indices, Floats]:
        """Each item's number of neighbours; and those and their similarities, end to end."""
        falls_back = by == "auto" and "orders" in self.kept
        by = self._default if by == "auto" else by
        self._require(by)
        size, support = self.graph.size, self.graph.moments.support
        allowed = offered.allowed("", size)

        def of(span: slice) -> tuple[Indices, Indices, Floats]:
            rows = self._rows(items[span], by)
            if falls_back:  # many items share no order with another for enough users
                is_alone = np.diff(rows.indptr) == 0
                rows = rows + sparse.diags_array(is_alone * 1.0) @ self._rows(items[span], "users")
            open_ = (rows.data > 1e-12) & (rows.indices != items[span][row_of_entries(rows.indptr)])
            open_ &= True if allowed is None else allowed[rows.indices]
            if offered.variants is not None:
                open_ = _of_distinct_products(items[span], rows, open_, offered.variants)
            found = Candidates(rows.indptr.astype(np.int32), rows.indices.astype(np.int32), open_)
            lengths, at = found.best(rows.data, min(n, size), support, open_)
            return lengths, found.items[at], rows.data[at].astype(float)

        spans = list(slices(len(items), min(4_000_000 // size, 512))) or [slice(0, 0)]
        lengths, others, values = map(
            np.concatenate, zip(*parallel(of, spans, "Comparing"), strict=True)
        )
        return lengths, others, values

    @once
    def _default(self) -> str:
        """By users, an item's neighbours are whatever everybody buys at some time."""
        if self.kept:
            return "orders" if "orders" in self.kept else "users"
        return "orders" if kind_of_visits(self.ratings) == "orders" else "users"

    @once
    def _orders(self) -> OrderTable:
        least = self.ratings.meaning.taken_from
        return OrderTable.of(self.ratings, least, self.graph.config.may_hold_users)

    def _offers(self, by: str) -> bool:
        if by == "orders":
            return by in self.kept or self.ratings.events is not None
        return by == "users" or self.graph.config.content is not None

    def _require(self, by: str) -> None:
        require_choice("by", by, ("auto", *SOURCES))
        if not self._offers(by):
            need = f"a catalogue. Give one with {option('items')}"
            if by == "orders":
                need = f"interactions with dates or an {option('order_column')}. Drop it"
            raise CfgraphError(f"{option('by', by)} needs {need}.")

    def _rows(self, items: Indices, by: str) -> csr_array:
        content = self.graph.config.content
        if by in self.kept or not len(items):
            return self.kept[by][items] if len(items) else csr_array((0, self.graph.size))
        if by == "orders":
            by_item, by_order = self._memo.get(by, lambda: order_features(self._orders.matrix))
            rows = by_item[items] @ by_order
            if self._orders.backed is not None:
                rows = rows.multiply(self._orders.backed[items])
        elif by == "content":
            assert content is not None
            return content.cosines(items)
        else:
            rows = self.graph.similarities(items)
            if not self.graph.config.may_hold_users and self.graph.similarity is None:
                rows = rows.multiply(self.graph.rows.backed[items])
        if content is None:
            return rows
        # An item without users has only its content to go by.
        is_unsold = self.graph.moments.support[items] == 0
        return (
            rows + sparse.diags_array(is_unsold * 1.0) @ content.cosines(items)
            if is_unsold.any()
            else rows
        )

    def table(self, by: str, n: int) -> csr_array:
        size = self.graph.size
        lengths, others, values = self.best(np.arange(size), by, n, ItemFilter())
        return compact(
            csr_array((values, others, pointers(lengths)), shape=(size, size)), np.float32
        )

    def to_keep(self) -> dict[str, csr_array]:
        return {by: self.table(by, _KEPT) for by in SOURCES[:2] if self._offers(by)}

    @property
    def likeness(self) -> csr_array:
        """For diversity: the larger of the learned similarity and that of the content."""

        def compute() -> csr_array:
            links = compact(
                self.kept["users"] if self.kept else self.graph.strongest(_FOR_DIVERSITY)
            )
            # On the scale of the content's cosines: a typical item's nearest neighbour is 0.5.
            peaks = links.max(axis=1).toarray()
            links = (links * (0.5 / np.median(peaks[peaks > 0]) if links.nnz else 1)).minimum(1)
            links = links.maximum(links.T)
            if (content := self.graph.config.content) is not None:
                unsold = np.flatnonzero(self.graph.moments.support == 0)
                described = content.links.maximum(content.links_among(unsold))
                links = links.maximum(described.sqrt())
            return compact(links, np.float32)

        return self._memo.get("likeness", compute)


def _of_distinct_products(
    items: Indices, rows: csr_array, open_: Flags, variants: Variants
) -> Flags:
    """Of the open entries, the most similar variant of each product but the item's own."""
    lists = row_of_entries(rows.indptr)
    is_other = variants.product[rows.indices] != variants.product[items[lists]]
    places = np.flatnonzero(open_ & is_other)
    places = places[np.lexsort((rows.indices[places], -rows.data[places]))]
    kept = np.zeros(len(open_), bool)
    kept[places] = variants.are_first(lists[places], rows.indices[places])
    return kept
