"""Building the item graph from rows."""

from collections.abc import Collection
from dataclasses import replace

import numpy as np
from scipy.sparse import csr_array

from cfgraph.base.arrays import Floats, compact
from cfgraph.data.ratings import Ratings
from cfgraph.graph.backend import KernelBackend
from cfgraph.graph.builders import build_similarity
from cfgraph.graph.config import GraphConfig
from cfgraph.graph.exact import DenseBackend, SparseBackend
from cfgraph.graph.item_graph import ItemGraph
from cfgraph.graph.lowrank import LowRankBackend
from cfgraph.graph.moments import Moments
from cfgraph.graph.popularity import popularity
from cfgraph.graph.rows import TrainingRows
from cfgraph.graph.shards import Shard
from cfgraph.graph.similarity import ItemSimilarity

# The exact back ends cost memory in items² (dense) or time in ratings for each user (sparse).
_DENSE_ITEMS = 4096
_DENSE_PAIRS = 2e9
_SPARSE_RATINGS = 600_000


def build_graph(
    rows: TrainingRows | Ratings, config: GraphConfig, similarity: ItemSimilarity | None = None
) -> ItemGraph:
    """The item statistics. `similarity` is a builder's result, where that is known already."""
    rows = TrainingRows.of(rows) if isinstance(rows, Ratings) else rows
    shards, feedback = rows.shards, rows.ratings.meaning
    moments = shards.total(Moments.of, feedback.scale)
    users, pairs = shards.total(_activity)
    now = None if rows.ratings.times is None else shards.total(_latest, combine=max)
    similarity = similarity or config.supplied
    if similarity is None and config.builder is not None:
        similarity = build_similarity(config.builder, rows.matrix, config.seed)
    backend: str = config.settings.form if similarity is None else ItemSimilarity.name
    if backend == "auto":
        small = rows.is_whole and moments.overall[0] <= _SPARSE_RATINGS
        backend = SparseBackend.name if small else LowRankBackend.name
        if len(moments.support) <= min(_DENSE_ITEMS, users) and pairs <= _DENSE_PAIRS:
            backend = DenseBackend.name
    return ItemGraph(
        config=config,
        feedback=feedback,
        source=rows,
        moments=moments,
        active_users=int(users),
        now=now,
        # Only lists follow the season, and they come from a graph of interactions.
        popularity=popularity(shards, moments.support, None if feedback.is_explicit else now),
        similarity=similarity,
        backend_name=backend,
    )


def with_parts(graph: ItemGraph, needs: Collection[str]) -> ItemGraph:
    """The graph with the kernel and the neighbours, as far as a learner `needs` them."""
    if "kernel" in needs and graph.backend is None:
        graph = replace(graph, backend=_backend(graph))
    if "neighbours" in needs and graph.neighbours is None:
        graph = replace(graph, neighbours=_neighbours(graph))
    return graph


def _backend(graph: ItemGraph) -> KernelBackend:
    if graph.similarity is not None:
        return graph.similarity
    if graph.backend_name == DenseBackend.name:
        return DenseBackend(graph.rows.shards, graph.size)
    if graph.backend_name == SparseBackend.name:
        return SparseBackend(graph.rows.matrix)
    config = graph.config
    return LowRankBackend.build(graph.rows.shards, graph.moments, config.settings.rank, config.seed)


def _neighbours(graph: ItemGraph) -> csr_array:
    count, supplied = graph.config.settings.neighbours, graph.config.supplied
    if count is None and supplied is not None and supplied.kind == "edges":
        return supplied.data
    strongest = compact(graph.strongest(count or 10))
    return compact(strongest.maximum(strongest.T))


def _latest(shard: Shard) -> int:
    assert shard.times is not None
    return int(np.max(shard.times, initial=-(2**62)))


def _activity(shard: Shard) -> Floats:
    """The users who have any entry, and the pairs of entries that share a user."""
    lengths = np.diff(shard.matrix.indptr).astype(float)
    return np.array([np.count_nonzero(lengths), lengths @ lengths])
