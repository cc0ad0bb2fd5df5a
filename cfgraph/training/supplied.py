"""Joining a graph of the user's own to the ratings. Its items enter the catalogue."""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from scipy.sparse import csr_array

from cfgraph.base.arrays import compact
from cfgraph.base.errors import CfgraphError, counted
from cfgraph.base.notices import notice
from cfgraph.graph.builders import as_edges
from cfgraph.graph.geometry import Geometry
from cfgraph.graph.item_graph import Blueprint
from cfgraph.ratings.data import Ratings
from cfgraph.ratings.graphs import read_edges, read_features, read_similarity
from cfgraph.ratings.ids import Vocabulary


class Supplied(NamedTuple):
    items: Vocabulary
    geometry: Geometry


def read_supplied(
    blueprint: Blueprint, edges: Any = None, similarity: Any = None, features: Any = None
) -> Supplied | None:
    given = [source for source in (edges, similarity, features) if source is not None]
    if not given:
        return None
    if len(given) > 1 or blueprint.builder is not None:
        raise CfgraphError("Give only one of --graph, --edges, --similarity and --features.")
    if features is None:
        items, matrix = read_similarity(similarity) if edges is None else read_edges(edges)
        return Supplied(items, Geometry("edges", as_edges(matrix)))
    items, points = read_features(features)
    points = np.column_stack([points / blueprint.settings.bandwidth, np.ones(len(items))])
    return Supplied(items, Geometry("points", points))


def supplied_of(blueprint: Blueprint, items: Vocabulary) -> Supplied | None:
    """What `joined` was given."""
    if blueprint.supplied is None or blueprint.declared is None:
        return None
    listed, kind = np.flatnonzero(blueprint.declared), blueprint.supplied.kind
    data = blueprint.supplied.data[listed]
    return Supplied(
        items.take(listed), Geometry(kind, data[:, listed] if kind == "edges" else data)
    )


def joined(
    ratings: Ratings, blueprint: Blueprint, supplied: Supplied | None
) -> tuple[Ratings, Blueprint]:
    if supplied is None:
        return ratings, blueprint
    items, rated, listed = ratings.items.union(supplied.items)
    declared = np.zeros(len(items), bool)
    declared[listed] = True
    if not declared[rated].any():
        raise CfgraphError("The supplied graph shares no item with the ratings. Check its ids.")
    if missing := int((~declared).sum()):
        notice(f"The supplied graph lacks {counted(missing, 'rated item')}, which stay isolated.")
    moved = csr_array(
        (np.ones(len(listed)), (listed, np.arange(len(listed)))), (len(items), len(listed))
    )
    kind, data = supplied.geometry.kind, moved @ supplied.geometry.data
    geometry = Geometry(kind, compact(data @ moved.T) if kind == "edges" else data)
    ratings = ratings.renumbered(ratings.users, np.arange(len(ratings.users)), items, rated)
    return ratings, replace(blueprint, supplied=geometry, declared=declared)
