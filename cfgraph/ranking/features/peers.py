"""What the most similar users took."""

import numpy as np

from cfgraph.base.arrays import Array, Csr, arrays_of, compact
from cfgraph.base.compiled import compiled
from cfgraph.graph.cooccurrence.products import select
from cfgraph.ranking.candidates import FeatureRows, Pairs
from cfgraph.ranking.context import Context
from cfgraph.ranking.features.group import FeatureGroup, Tables
from cfgraph.ranking.tasks import LATER, DataShape
from cfgraph.ranking.training_data import TrainingData

_PEERS = 100


class Peers(FeatureGroup):
    name = "peers"

    def suits(self, shape: DataShape, task: str) -> bool:
        return task == LATER and not shape.is_shop and shape.has_peers

    def tables(self, data: TrainingData) -> Tables | None:
        ratings = data.ratings
        buyers = np.maximum(data.graph.moments.support, 1)
        rows = compact(ratings.matrix[np.flatnonzero(ratings.has_entries)], np.float32)
        lengths = np.diff(rows.indptr)
        weights = np.repeat(lengths**-0.5, lengths) * buyers[rows.indices] ** -0.25
        rows.data = weights.astype(np.float32)
        return {"buyers": compact(rows.T, np.float32), "rows": rows}

    def signals(self, tables: Tables, context: Context, pairs: Pairs) -> FeatureRows:
        sums = np.zeros((2, len(pairs.items)), np.float32)
        buyers = arrays_of(tables["buyers"])
        _vote(buyers, arrays_of(tables["rows"]), context.entries, pairs[:2], sums)
        return FeatureRows(("peers", "closest_peers"), sums)

    def fits(self, tables: Tables, items: int) -> bool:
        users = tables["rows"].shape[0]
        shapes = tables["buyers"].shape, tables["rows"].shape
        is_positive = bool((tables["buyers"].data > 1e-30).all())
        return shapes == ((items, users), (users, items)) and is_positive


@compiled
def _vote(
    buyers: Csr, rows: Csr, entries: tuple[Array, Array], pairs: tuple[Array, Array], sums: Array
) -> None:
    """The items of the most similar users, weighted by the similarity and by its cube."""
    buyer_ptr, buyer, weight = buyers
    row_ptr, row_item, _ = rows
    indptr, history = entries
    pair_ptr, items = pairs
    similarity = np.zeros(len(row_ptr) - 1, np.float32)
    touched = np.empty(len(row_ptr), np.int32)
    keys = np.empty(len(row_ptr), np.float32)
    place = np.full(len(buyer_ptr) - 1, -1, np.int32)
    for user in range(len(indptr) - 1):
        count = 0
        for item in history[indptr[user] : indptr[user + 1]]:
            for entry in range(np.uint32(buyer_ptr[item]), np.uint32(buyer_ptr[item + 1])):
                peer = np.uint32(buyer[entry])
                touched[count] = peer
                count += similarity[peer] == 0  # without a branch, which would be mispredicted
                similarity[peer] += weight[entry]
        for at in range(count):
            keys[at] = similarity[touched[at]]
        least = select(keys, count, count - _PEERS) if count > _PEERS else 0.0
        for pair in range(pair_ptr[user], pair_ptr[user + 1]):
            place[items[pair]] = pair
        for other in touched[:count]:
            closeness = similarity[other]
            similarity[other] = 0
            if closeness < least:
                continue
            for entry in range(row_ptr[other], row_ptr[other + 1]):
                pair = place[np.uint32(row_item[entry])]
                if pair >= 0:
                    sums[0, pair] += closeness
                    sums[1, pair] += closeness**3
        for pair in range(pair_ptr[user], pair_ptr[user + 1]):
            sums[0, pair] = sums[0, place[items[pair]]]  # an item that is there twice
            sums[1, pair] = sums[1, place[items[pair]]]
        for pair in range(pair_ptr[user], pair_ptr[user + 1]):
            place[items[pair]] = -1
