"""Items of the catalogue that nobody has taken. Only their descriptions can rank them.

Most such items of a real product table are not on sale at all. So the first stage puts them
last, and they get onto a list only through their measured chance, `allow` or `new_items`.
"""

import numpy as np
from scipy.sparse import csr_array

from cfgraph.base.arrays import Flags, Floats, Indices
from cfgraph.data.histories import Histories
from cfgraph.graph.item_graph import ItemGraph
from cfgraph.ranking.links import Starts, spread


def unsold_items(graph: ItemGraph) -> Flags:
    return graph.derived(_unsold, graph)


def _unsold(graph: ItemGraph) -> Flags:
    """An item of a supplied graph has neighbours, and so a score, without any sale."""
    config = graph.config
    if config.content is None:
        return np.zeros(graph.size, bool)
    unsold = graph.moments.support == 0
    return unsold if config.declared is None else unsold & ~config.declared


def content_matches(graph: ItemGraph) -> csr_array:
    """items × items: how far a history's entry speaks for an item, by their descriptions."""
    return graph.derived(_matches, graph)


def _matches(graph: ItemGraph) -> csr_array:
    assert graph.config.content is not None
    return graph.config.content.matches(unsold_items(graph))


def put_unsold_last(graph: ItemGraph, histories: Histories, scores: Floats) -> None:
    """In place. Among themselves, they follow their match to the history."""
    unsold = unsold_items(graph)
    if graph.config.content is None or not unsold.any():
        return
    nothing = np.zeros(graph.size, np.float32)
    match = spread(content_matches(graph), Starts.weighted(histories), nothing)
    match /= 1 + match
    match += np.minimum(scores.min(axis=1, keepdims=True), 0) - 1
    np.copyto(scores, match, where=unsold)


def content_parts(graph: ItemGraph, history: Indices, targets: Indices) -> Floats:
    """targets × history: how well each unsold target matches each entry."""
    if graph.config.content is None:
        return np.zeros((len(targets), len(history)))
    links = content_matches(graph)[targets][:, history].toarray()
    return np.where(unsold_items(graph)[targets, None], links, 0)
