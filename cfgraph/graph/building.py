"""Building the item graph from rows."""

from collections.abc import Collection
from dataclasses import replace

import numpy as np
from scipy.sparse import csr_array, diags_array

from cfgraph.base.arrays import Floats, Indices, compact
from cfgraph.base.memory import memory_limit
from cfgraph.data.ratings import Ratings
from cfgraph.data.times import DAY
from cfgraph.graph.builders import build_similarity
from cfgraph.graph.item_graph import GraphRecipe, ItemGraph
from cfgraph.graph.kernel.backend import KernelBackend
from cfgraph.graph.kernel.exact import BYTES_PER_CELL, DenseBackend, SparseBackend
from cfgraph.graph.kernel.lowrank import LowRankBackend
from cfgraph.graph.kernel.similarity import ItemSimilarity, strongest_entries
from cfgraph.graph.moments import Centring, Moments
from cfgraph.graph.rows import Shard, ShardSet, TrainingRows

# The exact back ends cost memory in items² (dense) or time in ratings for each user (sparse).
_FEW_ITEMS = 4096
_DENSE_SHARE = 1 / 8  # of the memory: calibration holds three such graphs
_DENSE_PAIRS = 1e10
_SPARSE_RATINGS = 600_000
_EXPORTED_LINKS = 100  # of a builder's graph, whose own features may be single users'
_FACTOR_WORK = 2.6e9  # ratings times the rank
_FACTOR_CELLS = 40e6  # items times the rank
# "Now" halves every week, or in a quiet shop over the time that this many pairs took to arrive.
_RECENT_PAIRS = 4000
_SEASON_IN_HALF_LIVES = 3.0


def build_graph(
    rows: TrainingRows | Ratings,
    config: GraphRecipe,
    similarity: ItemSimilarity | None = None,
    centring: Centring | None = None,
) -> ItemGraph:
    """The item statistics. A builder's `similarity` and the `centring` may be known already."""
    rows = TrainingRows.of(rows) if isinstance(rows, Ratings) else rows
    shards, feedback = rows.shards, rows.ratings.meaning
    shrinkage = config.settings.shrinkage if feedback.is_explicit else 0.0
    moments = Moments.of(shards, len(rows.ratings.items), feedback.scale, shrinkage, centring)
    users, pairs = shards.total(_activity)
    newest = None
    if rows.ratings.times is not None:
        newest = shards.total(_newest, combine=lambda a, b: _largest(np.append(a, b)))
    similarity = similarity or config.supplied
    if similarity is None and config.builder is not None:
        similarity = build_similarity(config.builder, rows.matrix, config.seed)
        if not config.may_hold_users:
            links = similarity.strongest(_EXPORTED_LINKS).multiply(rows.backed)
            similarity = ItemSimilarity("edges", compact(links.maximum(links.T)))
    backend: str = config.settings.form if similarity is None else ItemSimilarity.name
    backend = _suitable_form(moments, users, pairs, rows.is_whole) if backend == "auto" else backend
    return ItemGraph(
        config=config,
        feedback=feedback,
        source=rows,
        moments=moments,
        active_users=int(users),
        now=None if newest is None else int(np.max(newest, initial=-(2**62))),
        # Only lists follow the season, and they come from a graph of interactions.
        popularity=popularity(shards, moments.support, None if feedback.is_explicit else newest),
        similarity=similarity,
        backend_name=backend,
    )


def _suitable_form(moments: Moments, users: int, pairs: float, is_local: bool) -> str:
    """Exact wherever memory and time allow. On a cluster, every worker would need that memory."""
    items, ratings = len(moments.support), moments.overall[0]
    fits = BYTES_PER_CELL * items**2 <= _DENSE_SHARE * memory_limit() and pairs <= _DENSE_PAIRS
    if fits and items <= min(_FEW_ITEMS, users):
        return DenseBackend.name
    if is_local and ratings <= _SPARSE_RATINGS:
        return SparseBackend.name
    return DenseBackend.name if fits and is_local else LowRankBackend.name


def rank_for(graph: ItemGraph) -> int:
    """256 factors lose almost nothing. Very large data gets as many as it can afford."""
    affordable = min(_FACTOR_WORK / max(graph.moments.overall[0], 1), _FACTOR_CELLS / graph.size)
    return graph.config.settings.rank or 32 * int(np.clip(affordable // 32, 4, 8))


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
        return DenseBackend.build(graph.rows, graph.moments.centring)
    if graph.backend_name == SparseBackend.name:
        return SparseBackend(graph.rows.matrix, graph.moments.centring)
    rank = rank_for(graph)
    return LowRankBackend.build(
        graph.rows.shards, graph.moments, rank, graph.config.seed, graph.backed
    )


def _neighbours(graph: ItemGraph) -> csr_array:
    count, supplied = graph.config.settings.neighbours, graph.config.supplied
    if count is None and supplied is not None and supplied.kind == "edges":
        return supplied.data
    strongest = compact(graph.strongest(count or 10))
    if (content := graph.config.content) is not None:  # it fades as an item's own raters come
        typical = np.median(strongest.data) if strongest.nnz else 1.0
        fading = diags_array(typical / (1 + graph.moments.support))
        strongest = strongest + fading @ strongest_entries(content.links, count or 10).sqrt()
    return compact(strongest.maximum(strongest.T))


def _activity(shard: Shard) -> Floats:
    """The users who have any entry, and the pairs of entries that share a user."""
    lengths = np.diff(shard.matrix.indptr).astype(float)
    return np.array([np.count_nonzero(lengths), lengths @ lengths])


def popularity(data: ShardSet, support: Floats, newest: Indices | None) -> Floats:
    """Row 0 peaks at 1. Row 1 is an item's recent share of activity over its overall share."""
    if newest is None or not support.any():
        return np.array([support / max(support.max(initial=0), 1), np.ones(len(support))])
    now = int(newest.max())
    half_life = max(now - float(newest.min()), 7.0 * DAY)
    recent, season, total = data.total(_decayed, now, half_life)
    recent = recent + 1e-9 * total  # so that long-forgotten items still have an order
    in_season = (season * total.sum() / season.sum() + 0.5) / (total + 0.5)
    return np.array([recent / recent.max(), in_season])


def _largest(times: Indices) -> Indices:
    if len(times) <= _RECENT_PAIRS:
        return times
    return np.partition(times, -_RECENT_PAIRS)[-_RECENT_PAIRS:]


def _newest(shard: Shard) -> Indices:
    assert shard.times is not None
    return _largest(shard.times)


def _decayed(shard: Shard, now: int, half_life: float) -> Floats:
    assert shard.times is not None
    matrix, age = shard.matrix, (float(now) - shard.times) / half_life
    # A buyer counts once however much they bought; a dislike arrives as a fraction of one.
    share = np.minimum(matrix.data, 1)
    weights = (share * np.exp2(-age * rate) for rate in (1, 1 / _SEASON_IN_HALF_LIVES, 0))
    return np.array([np.bincount(matrix.indices, w, matrix.shape[1]) for w in weights], float)
