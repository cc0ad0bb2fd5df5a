"""Sizes and colours of one product. A list holds one of them, and none of a product that is had."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from cfgraph.base.arrays import Flags, Floats, Indices, entries_of_rows, pointers, row_of_entries
from cfgraph.data.catalogue.table import ItemTable, take_cells
from cfgraph.data.histories import Histories
from cfgraph.data.ids import Vocabulary


@dataclass(frozen=True, eq=False)
class Variants:
    product: Indices  # of each item. One without variants is a product of its own
    members: Indices  # the items, product by product
    indptr: Indices  # where each product's members start

    @classmethod
    def of(cls, table: ItemTable | None, items: Vocabulary) -> "Variants | None":
        """None where no product has variants."""
        if table is None or not (table.products != "").any():
            return None
        keys = take_cells(table.products, table.items.find(items.texts))
        product = pd.factorize(np.where(keys == "", items.texts, keys))[0]
        return cls(product, np.argsort(product, kind="stable"), pointers(np.bincount(product)))

    def of_histories(self, taken: Histories) -> tuple[Indices, Indices]:
        """Users and items: every variant of what each one has."""
        indptr, places = entries_of_rows(self.indptr, self.product[taken.items])
        return row_of_entries(taken.indptr).repeat(np.diff(indptr)), self.members[places]

    def are_had(self, taken: Histories, users: Indices, items: Indices) -> Flags:
        """Whether each user has any variant of each item."""
        had = self._pairs(row_of_entries(taken.indptr), taken.items)
        return np.isin(self._pairs(users, items), had)

    def are_first(self, lists: Indices, items: Indices) -> Flags:
        """For the entries of lists that run from best to worst: whether no variant came before."""
        return ~pd.Index(self._pairs(lists, items)).duplicated()

    def keep_best(self, scores: Floats) -> None:
        """In users × items, set all but each product's best variant to minus infinity."""
        users = np.arange(len(scores)).repeat(scores.shape[1])
        items = np.argsort(-scores, axis=1, kind="stable").ravel()
        is_worse = ~self.are_first(users, items)
        scores[users[is_worse], items[is_worse]] = -np.inf

    def count_products(self, allowed: Flags | None) -> int:
        if allowed is None:
            return len(self.indptr) - 1
        return int(np.count_nonzero(np.bincount(self.product, allowed)))

    def _pairs(self, users: Indices, items: Indices) -> Indices:
        return (users.astype(np.int64) << 32) + self.product[items]
