"""The history projected on the graph's leading eigenvectors, at several ranks."""

import numpy as np

from cfgraph.base.arrays import Array
from cfgraph.base.compiled import compiled
from cfgraph.graph.cooccurrence.interactions import Interactions, Weighting
from cfgraph.ranking.candidates import FeatureRows, Pairs
from cfgraph.ranking.context import Context
from cfgraph.ranking.features.group import FeatureGroup, Tables
from cfgraph.ranking.tasks import LATER, DataShape
from cfgraph.ranking.training_data import TrainingData

_RANKS = (16, 64, 128, 256, 512)
_MOST_CELLS = 24_000_000  # of the basis, about 100 MB
_TILT = 0.3  # toward popular items, as a power of their buyers


class LowRank(FeatureGroup):
    name = "low_rank"

    def suits(self, shape: DataShape, task: str) -> bool:
        return task == LATER and not shape.is_shop

    def tables(self, data: TrainingData) -> Tables | None:
        graph = data.graph
        shape = data.shape
        rows = Interactions(graph)
        most = min(shape.items // 6, shape.users // 4, _MOST_CELLS // len(rows.sold))
        ranks = [rank for rank in _RANKS if rank <= most] or [4]
        how = Weighting("binary", None, 0.5, 0.5)
        _, vectors, basis_rows, _ = rows.compact_spectrum(how, ranks[-1], graph.config.seed)
        basis = np.zeros((len(vectors), ranks[-1]), np.float32)
        basis[:, : vectors.shape[1]] = vectors
        tilt = (rows.buyers**_TILT).astype(np.float32)
        return {"basis": basis, "rows": basis_rows, "ranks": ranks, "tilt": tilt}

    def signals(self, tables: Tables, context: Context, pairs: Pairs) -> FeatureRows:
        ranks = np.array(tables["ranks"], np.int32)
        found = np.zeros((len(ranks), len(pairs.items)), np.float32)
        basis = tables["basis"], tables["rows"]
        _project(*basis, ranks, tables["tilt"], context.entries, pairs[:2], found)
        return FeatureRows(tuple(f"projection_{rank}" for rank in tables["ranks"]), found)

    def fits(self, tables: Tables, items: int) -> bool:
        basis = tables["basis"]
        rows = tables["rows"]
        if basis.ndim != 2 or not (tables["tilt"].shape == rows.shape == (items,)):
            return False
        return rows.dtype == np.int32 and bool(((rows >= 0) & (rows < len(basis))).all())


@compiled
def _project(
    basis: Array,
    basis_rows: Array,
    ranks: Array,
    tilt: Array,
    entries: tuple[Array, Array],
    pairs: tuple[Array, Array],
    found: Array,
) -> None:
    indptr, history = entries
    pair_ptr, items = pairs
    mixed = np.empty(basis.shape[1], np.float32)
    for user in range(len(indptr) - 1):
        mixed[:] = 0
        for item in history[indptr[user] : indptr[user + 1]]:
            line = basis[basis_rows[item]]
            weight = np.float32(1 / tilt[item])
            for at in range(len(mixed)):
                mixed[at] += weight * line[at]
        for pair in range(pair_ptr[user], pair_ptr[user + 1]):
            total = np.float32(0)
            start = 0
            for row in range(len(ranks)):
                line = basis[basis_rows[items[pair]], start : ranks[row]]
                part = mixed[start : ranks[row]]
                for at in range(len(line)):
                    total += line[at] * part[at]
                found[row, pair] = total * tilt[items[pair]]
                start = ranks[row]
