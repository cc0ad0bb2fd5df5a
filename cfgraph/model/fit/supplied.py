"""Joining a catalogue, or a graph of the user's own, to the ratings."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array

from cfgraph.base.arrays import Indices, compact
from cfgraph.base.errors import CfgraphError, counted
from cfgraph.base.notices import notice
from cfgraph.base.spelling import option
from cfgraph.data.catalogue.parents import link_variants
from cfgraph.data.ids import Vocabulary
from cfgraph.data.ratings import Ratings
from cfgraph.data.reading.graphs import read_edges, read_features, read_similarity
from cfgraph.data.reading.inputs import GraphSource
from cfgraph.graph.builders import as_edges
from cfgraph.graph.config import GraphConfig
from cfgraph.graph.content import Content
from cfgraph.graph.kernel.similarity import ItemSimilarity
from cfgraph.graph.rows import TrainingRows
from cfgraph.graph.shards import Shard, ShardSet


class Supplied(NamedTuple):
    items: Vocabulary
    similarity: ItemSimilarity


def read_supplied(
    config: GraphConfig,
    edges: GraphSource | None,
    similarity: GraphSource | None,
    features: GraphSource | None,
) -> Supplied | None:
    given = [source for source in (edges, similarity, features) if source is not None]
    if not given:
        return None
    if len(given) > 1 or config.builder is not None:
        names = ", ".join(map(option, ("graph", "edges", "similarity")))
        raise CfgraphError(f"Give only one of {names} and {option('features')}.")
    if features is None:
        items, matrix = read_similarity(similarity) if edges is None else read_edges(edges)
        return Supplied(items, ItemSimilarity("edges", as_edges(matrix)))
    items, points = read_features(features)
    points = np.column_stack([points / config.settings.bandwidth, np.ones(len(items))])
    return Supplied(items, ItemSimilarity("points", points))


def supplied_of(config: GraphConfig, items: Vocabulary) -> Supplied | None:
    """What `joined` was given."""
    if config.supplied is None or config.declared is None:
        return None
    return _select_items(items, config.supplied, np.flatnonzero(config.declared))


def _select_items(items: Vocabulary, whole: ItemSimilarity, kept: Indices) -> Supplied:
    data = whole.data[kept]
    return Supplied(
        items.take(kept),
        ItemSimilarity(whole.kind, data[:, kept] if whole.kind == "edges" else data),
    )


def joined(
    ratings: Ratings, config: GraphConfig, supplied: Supplied | None
) -> tuple[Ratings, GraphConfig]:
    """With the items of the catalogue and the supplied graph, even if nobody has them."""
    if ratings.table is not None:
        items, own, _ = ratings.items.union(ratings.table.items)
        ratings = replace(ratings, table=link_variants(ratings.table))
        ratings = ratings.renumbered(ratings.users, np.arange(len(ratings.users)), items, own)
    if supplied is not None:
        ignored = supplied.items.find(ratings.ignored_items)
        kept = np.setdiff1d(np.arange(len(supplied.items)), ignored)
        ratings, config = _join_graph(ratings, config, _select_items(*supplied, kept))
    return ratings, with_content(config, ratings)


def with_content(
    config: GraphConfig, ratings: Ratings, shards: ShardSet | None = None
) -> GraphConfig:
    """`shards` hold the rows, where `ratings` has only their ids."""
    if ratings.table is None:
        return replace(config, content=None)
    shards = shards or TrainingRows.of(ratings).shards
    is_sold = shards.total(_count_entries) > 0
    return replace(config, content=Content.of(ratings.table, ratings.items, is_sold))


def _count_entries(shard: Shard) -> Indices:
    return np.bincount(shard.matrix.indices, minlength=shard.matrix.shape[1])


def _join_graph(
    ratings: Ratings, config: GraphConfig, supplied: Supplied
) -> tuple[Ratings, GraphConfig]:
    items, rated, listed = ratings.items.union(supplied.items)
    declared = np.zeros(len(items), bool)
    declared[listed] = True
    if not declared[rated].any():
        raise CfgraphError("The supplied graph shares no item with the ratings. Check its ids.")
    missing = int((~declared).sum())
    if missing:
        notice(f"The supplied graph lacks {counted(missing, 'rated item')}, which stay isolated.")
    moved = csr_array(
        (np.ones(len(listed)), (listed, np.arange(len(listed)))), (len(items), len(listed))
    )
    kind = supplied.similarity.kind
    data = moved @ supplied.similarity.data
    similarity = ItemSimilarity(kind, compact(data @ moved.T) if kind == "edges" else data)
    ratings = ratings.renumbered(ratings.users, np.arange(len(ratings.users)), items, rated)
    return ratings, replace(config, supplied=similarity, declared=declared)
