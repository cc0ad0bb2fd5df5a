"""What a user chose to rate says how they rate, whatever ratings they gave."""

from typing import NamedTuple

from cfgraph.base.arrays import Floats, Indices


class ChoiceTerm(NamedTuple):
    """Both are items × directions."""

    basis: Floats  # a user's embedding is the sum of their items' rows, at unit length
    by_item: Floats  # an item's prediction moves by its row times that embedding

    def embedding(self, rated: Indices) -> Floats:
        total = self.basis.take(rated, axis=0).sum(axis=0)
        return total / max(total @ total, 1e-20) ** 0.5

    def shift(self, embedding: Floats, items: Indices) -> Floats:
        return self.by_item.take(items, axis=0) @ embedding
