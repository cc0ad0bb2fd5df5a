"""The linear graph filters of `diffusion`: each builds arrays once and applies them to a batch.

With A the weighted interactions and d each item's buyers, scores = history · B:

step: B = d^-(½+β) P d^-(½-β), for P = RᵀD_user⁻¹R cut to each item's strongest neighbours.
ridge: B = I - (G + λI)⁻¹ diag(1 / diag (G + λI)⁻¹) off the diagonal, for G = AᵀA (Steck, 2019),
    from G's leading eigenpairs: V diag(s / (s + λ)) Vᵀ, each column divided by 1 - its diagonal.
    With few users that matrix is Aᵀ (AAᵀ + λI)⁻¹ A, exactly.
polynomial: d^-β (P̃ + c₂P̃² + c₃P̃³) d^β for the normalised P̃, which lifts its weak directions
    against its strong ones, plus a projection on its leading eigenvectors (Shen et al., 2021).
"""

from typing import Any

import numpy as np
from scipy.linalg import blas
from scipy.sparse import csr_array

from cfgraph.base.arrays import Array, Floats, Indices, compact, row_of_entries
from cfgraph.base.compiled import compiled
from cfgraph.base.lapack import inverse_factor
from cfgraph.graph.interactions import (
    Weighting,
    buyers,
    co_occurrence,
    spectrum,
    user_overlap,
    whole_design,
)
from cfgraph.graph.item_graph import ItemGraph
from cfgraph.graph.products import arrays_of, gram_times
from cfgraph.plugin import State

_LARGEST_RANK = 768
_FEW_USERS = 4096


def build_step(graph: ItemGraph, settings: Any, seed: int) -> dict[str, Any]:
    if graph.geometry is not None:
        links = graph.derived(_similarities, graph, settings.neighbours)
        return {"links": links, "inward": np.ones(graph.size), "outward": np.ones(graph.size)}
    how = Weighting(settings.weight, settings.half_life, 0.5, 0.0)
    return {
        "links": graph.derived(co_occurrence, graph, how, settings.neighbours),
        "inward": buyers(graph) ** (-0.5 - settings.tilt),
        "outward": buyers(graph) ** (-0.5 + settings.tilt),
    }


def _similarities(graph: ItemGraph, count: int) -> csr_array:
    return compact(graph.strongest(count), np.float32)


def _rank(graph: ItemGraph, settings: Any, cells: int) -> int:
    return settings.rank or int(np.clip(cells // graph.size, 32, _LARGEST_RANK))


def has_few_users(graph: ItemGraph) -> bool:
    """Whether the ridge filter is cheaper among the users, where it is exact."""
    return graph.is_whole and bool(
        graph.active_users <= np.clip(graph.size // 2, _LARGEST_RANK, _FEW_USERS)
    )


def _among_users(graph: ItemGraph, how: Weighting, ridge: float) -> tuple[dict[str, Any], Floats]:
    raters, overlap, diagonal = graph.derived(user_overlap, graph, how)
    root = inverse_factor(overlap.copy(), ridge * diagonal)
    mixer, own = root.T @ root, np.zeros(graph.size)
    _quadratic_forms(*arrays_of(raters), mixer, own)
    return {
        "raters": raters,
        "histories": compact(raters.T, np.float32),
        "mixer": mixer.astype(np.float32),
    }, own


def build_ridge(graph: ItemGraph, settings: Any, seed: int) -> dict[str, Any]:
    how = Weighting(settings.weight, settings.half_life, settings.damping, 0.4 * settings.damping)
    if has_few_users(graph) and settings.rank is None:
        state, own = graph.derived(_among_users, graph, how, settings.ridge)
    else:
        rank = _rank(graph, settings, 6_000_000)
        values, basis, diagonal = graph.derived(spectrum, graph, how, rank, seed, 2)
        gains = (values / (values + settings.ridge * diagonal)).astype(np.float32)
        state, own = {"basis": basis, "gains": gains}, np.einsum("ij,j,ij->i", basis, gains, basis)
    return state | {
        "inward": buyers(graph) ** -how.item_power,
        "outward": buyers(graph) ** how.item_power / np.maximum(1 - own, 1e-3),
    }


def build_polynomial(graph: ItemGraph, settings: Any, seed: int) -> dict[str, Any]:
    how = Weighting(settings.weight, settings.half_life, 0.5, 0.5)
    rank = _rank(graph, settings, 24_000_000)
    values, basis, _ = graph.derived(spectrum, graph, how, rank, seed, 8)
    return {
        "design": whole_design(graph, how),
        "powers": [1.0, -settings.sharpen, settings.sharpen / 1.5],
        "basis": basis,
        "gains": np.full(len(values), settings.low_pass, np.float32),
        "basis_scale": (buyers(graph) ** (0.5 - settings.tilt)).astype(np.float32),
        "inward": buyers(graph) ** -settings.tilt,
        "outward": buyers(graph) ** settings.tilt,
    }


BUILDERS = {"step": build_step, "ridge": build_ridge, "polynomial": build_polynomial}


def spread(state: State, indptr: Indices, items: Indices, weights: Floats) -> Floats:
    """users × items scores, before the `outward` scale."""
    size, users = len(state["inward"]), len(indptr) - 1
    weights = (weights * state["inward"][items]).astype(np.float32)
    if "links" in state:
        scores = np.empty((users, size), np.float32)
        _follow_links(*arrays_of(state["links"]), indptr, items, weights, scores)
        return scores
    if "mixer" in state:
        return _through_users(state, indptr, items, weights)
    basis, scale = state["basis"], state.get("basis_scale")
    mixed = np.zeros((users, basis.shape[1]), np.float32)
    _mix_rows(basis, indptr, items, weights if scale is None else weights / scale[items], mixed)
    scores = (mixed * state["gains"]) @ basis.T
    if "design" in state:
        scores *= scale
        signal = np.zeros((size, users), np.float32)
        signal[items, row_of_entries(indptr)] = weights
        total = np.zeros_like(signal)
        for coefficient in state["powers"]:
            signal = gram_times(state["design"], signal)
            total += np.float32(coefficient) * signal
        scores += total.T
    return scores


def _through_users(state: State, indptr: Indices, items: Indices, weights: Floats) -> Floats:
    mixer, raters = state["mixer"], state["raters"]
    overlap = np.empty((len(indptr) - 1, len(mixer)), np.float32)
    _follow_links(*arrays_of(raters), indptr, items, weights, overlap)
    if len(overlap) > 1:
        return np.ascontiguousarray((raters @ (mixer @ overlap.T)).T)
    # For one user, A's few long rows are read faster than Aᵀ's many short ones.
    scores, everyone = (
        np.empty((1, raters.shape[0]), np.float32),
        np.arange(len(mixer), dtype=np.int32),
    )
    whole = np.array([0, len(mixer)], np.int32)
    mixed = blas.ssymv(1.0, mixer.T, overlap[0])  # reads only one triangle
    _follow_links(*arrays_of(state["histories"]), whole, everyone, mixed, scores)
    return scores


@compiled
def _follow_links(
    link_ptr: Array, link_item: Array, link_weight: Array,
    indptr: Array, items: Array, weights: Array, scores: Array,
) -> None:  # fmt: skip
    for user in range(len(scores)):
        line = scores[user]
        for item in range(len(line)):
            line[item] = 0.0
        for entry in range(indptr[user], indptr[user + 1]):
            item, weight = items[entry], weights[entry]
            for link in range(np.uint32(link_ptr[item]), np.uint32(link_ptr[item + 1])):
                line[np.uint32(link_item[link])] += weight * link_weight[link]


@compiled
def _mix_rows(basis: Array, indptr: Array, items: Array, weights: Array, mixed: Array) -> None:
    for user in range(len(mixed)):
        line = mixed[user]
        for entry in range(indptr[user], indptr[user + 1]):
            row, weight = basis[items[entry]], weights[entry]
            for at in range(len(line)):
                line[at] += weight * row[at]


@compiled
def _quadratic_forms(indptr: Array, index: Array, value: Array, inner: Array, forms: Array) -> None:
    for row in range(len(forms)):
        for first in range(indptr[row], indptr[row + 1]):
            line, total = inner[index[first]], 0.0
            for second in range(np.uint32(indptr[row]), np.uint32(indptr[row + 1])):
                total += value[second] * line[np.uint32(index[second])]
            forms[row] += value[first] * total
