"""Items with few sales or none: the catalogue speaks for them until their own evidence does."""

import numpy as np

from cfgraph.base.arrays import Array, Csr, Floats, Indices, arrays_of
from cfgraph.base.compiled import compiled
from cfgraph.data.histories import Histories
from cfgraph.graph.item_graph import ItemGraph
from cfgraph.ranking.candidates import Candidates

_REACH = (
    0.85  # an unsold item that matches a history best of all scores this share of the top score
)
_HALF_AT = 2.0  # buyers, at which the content counts half
_WEAK = 0.05  # a match of this strength is nothing to go by


def add_content(graph: ItemGraph, histories: Histories, scores: Floats) -> Floats:
    """Raises the scores in place. Returns each user's factor on their summed links."""
    content, factors = graph.config.content, np.zeros(histories.size)
    assert content is not None
    entries = histories.indptr.astype(np.int32), histories.items.astype(np.int32)
    _add(arrays_of(content.links), entries, graph.derived(_fading, graph), scores, factors)
    return factors


def content_parts(graph: ItemGraph, history: Indices, targets: Indices) -> Floats:
    """targets × history, before the user's factor."""
    assert graph.config.content is not None
    links = graph.config.content.links[targets][:, history].toarray()
    return links * graph.derived(_fading, graph)[targets, None]


def _fading(graph: ItemGraph) -> Floats:
    return _HALF_AT / (_HALF_AT + graph.moments.support)


@compiled
def _add(
    links: Csr, entries: tuple[Array, Array], fading: Array, scores: Array, factors: Array
) -> None:
    (link_ptr, link_item, link_weight), (indptr, history) = links, entries
    match = np.empty(len(fading))
    for user, line in enumerate(scores):
        own, match[:] = history[indptr[user] : indptr[user + 1]], 0
        for item in own:
            for link in range(link_ptr[item], link_ptr[item + 1]):
                match[link_item[link]] += link_weight[link]
        kept = line[own]
        match[own], line[own] = 0, -np.inf
        factors[user] = _REACH * max(line.max(), 1e-3) / (match.max() + _WEAK)
        line[own] = kept
        for item in range(len(line)):
            line[item] += factors[user] * fading[item] * match[item]


def at_their_rank(
    asked: Candidates, beside: Candidates, chances: Floats, support: Floats
) -> Floats:
    """For each unsold item: just above the trees' score at its first-stage rank among sold ones.

    The trees would bury it, since most unsold items of the past were not on sale yet. `chances`
    are those of the candidates `beside` it.
    """
    is_sold = ~beside.is_own & (support[beside.items] > 0)
    sold, chances = beside.keeping(is_sold), chances[is_sold]
    keys = np.sort(4.0 * sold.users - np.arctan(sold.scores.astype(float)))
    slope = np.arctan(asked.scores.astype(float))
    starts, stops = sold.indptr[asked.users], sold.indptr[asked.users + 1]
    ranks = np.minimum(keys.searchsorted(4.0 * asked.users - slope), stops - 1)
    best_first = np.append(chances[np.lexsort((-chances, sold.users))], 0)
    return np.where(starts < stops, best_first[ranks] * (1 + (2 + slope) / 200), (2 + slope) / 200)
