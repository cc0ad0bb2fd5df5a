"""The weighted matrix of interactions that the graph filters are built from."""

from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array

from cfgraph.base.arrays import Floats, compact, with_values
from cfgraph.graph.item_graph import ItemGraph
from cfgraph.graph.products import column_sums
from cfgraph.graph.shards import Piece, Shards
from cfgraph.graph.spectrum import leading_spectrum
from cfgraph.ratings.dates import DAY

_OLDEST_WEIGHT = 1e-3


class Weighting(NamedTuple):
    """Entries are weight(count) · sqrt(age decay) / user's items^user_power / buyers^item_power."""

    weight: str
    half_life: float | None
    user_power: float
    item_power: float


def weigh(counts: Floats, weight: str) -> Floats:
    if weight == "binary":
        return np.ones(len(counts))
    return np.log2(1 + counts) if weight == "log" else counts


def decay(ages: Floats, half_life: float) -> Floats:
    return np.maximum(np.exp2(-ages / half_life), _OLDEST_WEIGHT)


def buyers(graph: ItemGraph) -> Floats:
    return np.maximum(graph.moments.support, 1)


def _weighted(piece: Piece, how: Weighting, now: int | None, item_scale: Floats) -> csr_array:
    matrix = piece.matrix
    lengths = np.diff(matrix.indptr)
    values = weigh(matrix.data, how.weight) * item_scale[matrix.indices]
    values *= np.repeat(np.maximum(lengths, 1) ** -float(how.user_power), lengths)
    if how.half_life and piece.times is not None and now is not None:
        values *= np.sqrt(decay((float(now) - piece.times) / DAY, how.half_life))
    return with_values(matrix, values.astype(np.float32))


def _design(graph: ItemGraph, how: Weighting) -> Shards:
    return graph.data.map(_weighted, how, graph.now, buyers(graph) ** -how.item_power)


def whole_design(graph: ItemGraph, how: Weighting) -> csr_array:
    piece = Piece(graph.matrix, graph.ratings.times)
    return compact(_weighted(piece, how, graph.now, buyers(graph) ** -how.item_power), np.float32)


def user_overlap(graph: ItemGraph, how: Weighting) -> tuple[csr_array, Floats, float]:
    """Aᵀ without idle users, AAᵀ, and the mean of AᵀA's diagonal."""
    design = whole_design(graph, how)
    design = design[np.flatnonzero(np.diff(design.indptr))]
    raters = compact(design.T, np.float32)
    overlap = (design.astype(float) @ raters).toarray()
    return raters, overlap, overlap.trace() / max(np.count_nonzero(np.diff(raters.indptr)), 1)


def co_occurrence(graph: ItemGraph, how: Weighting, count: int) -> csr_array:
    """Each item's strongest entries of AᵀA, with a mild discount on popular neighbours."""
    return _design(graph, how).strongest(count, buyers(graph) ** -0.15)


def spectrum(
    graph: ItemGraph, how: Weighting, rank: int, seed: int, passes: int
) -> tuple[Floats, Floats, float]:
    """The leading eigenvalues and eigenvectors of AᵀA, and the mean of its diagonal."""
    design = _design(graph, how)
    diagonal = design.total(column_sums, 2)
    values, vectors = leading_spectrum(design, graph.size, rank, seed, passes)
    return values, vectors, float(diagonal.sum() / max(np.count_nonzero(diagonal), 1))
