"""The linear graph filters of `diffusion`: each builds arrays once and applies them to a batch.

With A the weighted interactions and d each item's buyers, scores = history . B:

step: B = d^-(½+β) P d^-(½-β), for P = RᵀD_user⁻¹R cut to each item's strongest neighbours.
    On large, sparse data the local ridge is added to it, and perhaps a projection.
ridge: B = I - (G + λI)⁻¹ diag(1 / diag (G + λI)⁻¹) off the diagonal, for G = AᵀA (Steck, 2019),
    from G's leading eigenpairs: V diag(s / (s + λ)) Vᵀ, each column divided by 1 - its diagonal.
    With few users that matrix is Aᵀ (AAᵀ + λI)⁻¹ A, exactly.
polynomial: d^-β (P̃ + c₂P̃² + c₃P̃³) d^β for the normalised P̃, which lifts its weak directions
    against its strong ones, plus a projection on its leading eigenvectors (Shen et al., 2021).
"""

from typing import Any, NamedTuple

import numpy as np
from scipy.linalg import blas
from scipy.sparse import csr_array

from cfgraph.learners.diffusion.local_ridge import local_ridge
from cfgraph.plugin import (
    Floats,
    Indices,
    Interactions,
    State,
    Weighting,
    compiled,
    gram_times,
    inverse_factor,
)

_LARGEST_RANK = 768
_DATED_RANK = 256  # each period of the backtest has a filter of its own, and more rank adds 1%
_PROJECTED_RANK = 128
_FEW_USERS = 4096
_AS_IF_ALONE = 16  # up to so many users at once get the very scores that each would get alone
_SPARSE, _SMALL_CATALOGUE = 0.002, 5000  # the share of filled cells, and items
_POPULAR_DISCOUNT = 0.15  # in choosing which links to keep

_Sparse = tuple[np.ndarray, np.ndarray, np.ndarray]


def build_step(rows: Interactions, settings: Any, seed: int) -> dict[str, Any]:
    buyers = rows.buyers
    if rows.has_similarity:
        links = rows.cached(Interactions.most_similar, settings.neighbours)
        return {"links": links, "inward": np.ones(len(buyers)), "outward": np.ones(len(buyers))}
    how = Weighting(settings.weight, settings.half_life, 0.5, 0.0)
    links = rows.cached(Interactions.co_occurrence, how, settings.neighbours, _POPULAR_DISCOUNT)
    inward, outward = buyers ** (-0.5 - settings.tilt), buyers ** (-0.5 + settings.tilt)
    weight = settings.local_ridge
    weight = (2.0 if settings.preset == "fast" else 1.0) if weight is None else weight
    if not (weight and links.nnz and is_sparse(rows)):
        return {"links": links, "inward": inward, "outward": outward}
    both = rows.cached(_with_local_ridge, how, settings.neighbours)
    values, peaks = np.empty_like(both.step), np.zeros((2, len(buyers)), np.float32)
    _tilt((both.indptr, both.indices, both.step), inward, outward, both.regressed, values, peaks)
    # The two count alike where the strongest link of a typical entry of a history is as strong.
    step_size, ridge_size = np.maximum(peaks @ buyers, 1e-30)
    values *= np.float32(ridge_size / step_size / weight)
    values += both.regressed
    links = csr_array((values, both.indices, both.indptr), shape=links.shape)
    state = {"links": links, "inward": np.ones(len(buyers)), "outward": np.ones(len(buyers))}
    if not settings.projection:
        return state
    how = Weighting(settings.weight, settings.half_life, 0.5, 0.5)
    rank = settings.rank or _PROJECTED_RANK
    _, basis, basis_rows, _ = rows.cached(Interactions.compact_spectrum, how, rank, seed)
    size = np.einsum("ij,ij->i", basis, basis)[basis_rows] @ buyers
    gains = np.full(basis.shape[1], settings.projection * ridge_size / size, np.float32)
    scale = (buyers**0.3).astype(np.float32)
    return state | {"basis": basis, "basis_rows": basis_rows, "gains": gains, "basis_scale": scale}


def is_sparse(rows: Interactions) -> bool:
    """Whether a few hundred eigenvectors cannot describe the catalogue."""
    return len(rows.sold) > _SMALL_CATALOGUE and rows.density < _SPARSE and not has_few_users(rows)


class _Overlay(NamedTuple):
    """Two sparse filters on the entries of both, so that any blend of them takes one pass."""

    indptr: Indices
    indices: Indices
    step: Floats
    regressed: Floats


def _with_local_ridge(rows: Interactions, how: Weighting, neighbours: int) -> _Overlay:
    links = rows.cached(Interactions.co_occurrence, how, neighbours, _POPULAR_DISCOUNT)
    regressed = local_ridge(rows, how._replace(user_power=0.25), links)
    room = links.nnz + regressed.nnz
    indptr, indices = np.zeros(len(links.indptr), np.int32), np.empty(room, np.int32)
    values = np.zeros((2, room), np.float32)
    _overlay(_arrays(links), _arrays(regressed), indptr, indices, values)
    return _Overlay(indptr, indices[: indptr[-1]].copy(), *values[:, : indptr[-1]])


@compiled
def _overlay(
    first: _Sparse, second: _Sparse, indptr: np.ndarray, indices: np.ndarray, values: np.ndarray
) -> None:
    place, used = np.full(len(indptr), -1, np.int32), 0
    for row in range(len(indptr) - 1):
        for entry in range(first[0][row], first[0][row + 1]):
            place[first[1][entry]], indices[used] = used, first[1][entry]
            values[0, used] = first[2][entry]
            used += 1
        for entry in range(second[0][row], second[0][row + 1]):
            at = place[second[1][entry]]
            if at < indptr[row]:
                at, indices[used] = used, second[1][entry]
                used += 1
            values[1, at] = second[2][entry]
        indptr[row + 1] = used


@compiled
def _tilt(
    step: _Sparse, inward: Floats, outward: Floats, other: Floats, tilted: Floats, peaks: Floats
) -> None:
    """Also each row's largest entry, of the tilted step and of the other filter."""
    indptr, index, value = step
    for row in range(len(inward)):
        own = others = np.float32(0)
        for entry in range(np.uint32(indptr[row]), np.uint32(indptr[row + 1])):
            tilted[entry] = value[entry] * inward[row] * outward[np.uint32(index[entry])]
            own, others = max(own, tilted[entry]), max(others, other[entry])
        peaks[0, row], peaks[1, row] = own, others


def _rank(rows: Interactions, settings: Any, cells: int) -> int:
    is_backtested = rows.is_dated and settings.preset == "auto"
    most = _DATED_RANK if is_backtested else _LARGEST_RANK
    return settings.rank or int(np.clip(cells // len(rows.sold), 32, most))


def has_few_users(rows: Interactions) -> bool:
    """Whether the ridge filter is cheaper among the users, where it is exact."""
    most = np.clip(len(rows.sold) // 2, _LARGEST_RANK, _FEW_USERS)
    return rows.is_local and bool(rows.users <= most)


def _user_overlap(rows: Interactions, how: Weighting) -> tuple[csr_array, Floats, float]:
    """Aᵀ without idle users, AAᵀ, and the mean of AᵀA's diagonal."""
    design = rows.matrix(how)
    design = design[np.flatnonzero(np.diff(design.indptr))]
    raters = design.T.tocsr()
    overlap = (design.astype(float) @ raters).toarray()
    return raters, overlap, overlap.trace() / max(np.count_nonzero(np.diff(raters.indptr)), 1)


def _among_users(rows: Interactions, how: Weighting, ridge: float) -> tuple[dict[str, Any], Floats]:
    raters, overlap, diagonal = rows.cached(_user_overlap, how)
    root = inverse_factor(overlap.copy(), ridge * diagonal)
    mixer, own = root.T @ root, np.zeros(raters.shape[0])
    _quadratic_forms(*_arrays(raters), mixer, own)
    state = {"raters": raters, "histories": raters.T.tocsr(), "mixer": mixer.astype(np.float32)}
    return state, own


def build_ridge(rows: Interactions, settings: Any, seed: int) -> dict[str, Any]:
    how = Weighting(settings.weight, settings.half_life, settings.damping, 0.4 * settings.damping)
    if has_few_users(rows) and settings.rank is None:
        state, own = rows.cached(_among_users, how, settings.ridge)
    else:
        rank = _rank(rows, settings, 6_000_000)
        spectrum = rows.cached(Interactions.compact_spectrum, how, rank, seed, 2)
        values, basis, basis_rows, diagonal = spectrum
        gains = (values / (values + settings.ridge * diagonal)).astype(np.float32)
        state = {"basis": basis, "basis_rows": basis_rows, "gains": gains}
        own = np.einsum("ij,j,ij->i", basis, gains, basis)[basis_rows]
    return state | {
        "inward": rows.buyers**-how.item_power,
        "outward": rows.buyers**how.item_power / np.maximum(1 - own, 1e-3),
    }


def build_polynomial(rows: Interactions, settings: Any, seed: int) -> dict[str, Any]:
    how = Weighting(settings.weight, settings.half_life, 0.5, 0.5)
    rank = _rank(rows, settings, 24_000_000)
    values, basis, basis_rows, _ = rows.cached(Interactions.compact_spectrum, how, rank, seed, 8)
    return {
        "design": rows.matrix(how),
        "powers": [1.0, -settings.sharpen, settings.sharpen / 1.5],
        "basis": basis,
        "basis_rows": basis_rows,
        "gains": np.full(len(values), settings.low_pass, np.float32),
        "basis_scale": (rows.buyers ** (0.5 - settings.tilt)).astype(np.float32),
        "inward": rows.buyers**-settings.tilt,
        "outward": rows.buyers**settings.tilt,
    }


BUILDERS = {"step": build_step, "ridge": build_ridge, "polynomial": build_polynomial}


def check_filter(state: State, items: int) -> None:
    """Raises ValueError unless the arrays have the shapes that the compiled loops trust."""
    users = len(state["mixer"]) if "mixer" in state else None
    rank = state["basis"].shape[1] if "basis" in state else None
    shapes = {
        **dict.fromkeys(["inward", "outward", "popular", "basis_scale"], (items,)),
        "boosts": (2, items),
        "links": (items, items),
        "mixer": (users, users),
        "raters": (items, users),
        "histories": (users, items),
        "gains": (rank,),
        "design": (state["design"].shape[0] if "design" in state else None, items),
    }
    fits = all(
        state[name].shape == shape and state[name].dtype.kind == "f"
        for name, shape in shapes.items()
        if name in state
    )
    is_single = all(state[name].dtype == np.float32 for name in ("outward", "popular", "boosts"))
    if "basis" in state:
        rows = _basis_rows(state)
        fits &= state["basis"].ndim == 2 and state["basis"].dtype.kind == "f"
        fits &= rows.shape == (items,) and rows.dtype.kind == "i"
        fits = fits and bool(((rows >= 0) & (rows < len(state["basis"]))).all())
    if not (fits and is_single and {"links", "mixer", "basis"} & state.keys()):
        raise ValueError("its filter does not fit the rest")


def _basis_rows(state: State) -> Indices:
    """Each item's row of the basis. A saved basis may have one for every item."""
    return state["basis_rows"] if "basis_rows" in state else np.arange(len(state["basis"]))


def _arrays(matrix: csr_array) -> _Sparse:
    return matrix.indptr, matrix.indices, matrix.data


def propagate(state: State, indptr: Indices, items: Indices, weights: Floats) -> Floats:
    """users × items scores, before the `outward` scale."""
    size, users = len(state["inward"]), len(indptr) - 1
    weights = (weights * state["inward"][items]).astype(np.float32)
    if "links" in state:
        scores = np.empty((users, size), np.float32)
        _follow_links(_arrays(state["links"]), (indptr, items, weights), scores)
        if "basis" in state:
            scores += _projected(state, indptr, items, weights)
        return scores
    if "mixer" in state:
        return _through_users(state, indptr, items, weights)
    scores = _projected(state, indptr, items, weights)
    if "design" in state:
        signal = np.zeros((size, users), np.float32)
        signal[items, np.arange(users).repeat(np.diff(indptr))] = weights
        total = np.zeros_like(signal)
        for coefficient in state["powers"]:
            signal = gram_times(state["design"], signal)
            total += np.float32(coefficient) * signal
        scores += total.T
    return scores


def _projected(state: State, indptr: Indices, items: Indices, weights: Floats) -> Floats:
    basis, scale = state["basis"], state.get("basis_scale")
    mixed = np.zeros((len(indptr) - 1, basis.shape[1]), np.float32)
    rows = _basis_rows(state).astype(np.int32, copy=False)
    weights = weights if scale is None else weights / scale[items]
    _mix_rows(basis, indptr, rows[items], weights, mixed)
    mixed *= state["gains"]
    if len(mixed) > _AS_IF_ALONE:
        scores = mixed @ basis.T
    else:
        _dots(mixed, basis, scores := np.empty((len(mixed), len(basis)), np.float32))
    scores = scores.take(rows, axis=1)
    if scale is not None:
        scores *= scale
    return scores


def _through_users(state: State, indptr: Indices, items: Indices, weights: Floats) -> Floats:
    mixer, raters = state["mixer"], state["raters"]
    overlap = np.empty((len(indptr) - 1, len(mixer)), np.float32)
    _follow_links(_arrays(raters), (indptr, items, weights), overlap)
    if len(overlap) > _AS_IF_ALONE:
        return _sum_raters(_arrays(raters), mixer @ overlap.T)
    # For one user, A's few long rows are read faster than Aᵀ's many short ones.
    scores = np.empty((len(overlap), raters.shape[0]), np.float32)
    everyone = np.arange(len(mixer), dtype=np.int32)
    whole = np.array([0, len(mixer)], np.int32)
    for own, line in zip(overlap, scores[:, None], strict=True):
        mixed = blas.ssymv(1.0, mixer.T, own)  # reads only one triangle
        _follow_links(_arrays(state["histories"]), (whole, everyone, mixed), line)
    return scores


@compiled
def _sum_raters(raters: _Sparse, mixed: Floats) -> Floats:
    """(raters @ mixed)ᵀ, which takes SciPy twice as long."""
    indptr, rater, value = raters
    scores = np.empty((mixed.shape[1], len(indptr) - 1), np.float32)
    sums = np.zeros(mixed.shape[1], np.float32)
    for item in range(len(indptr) - 1):
        for entry in range(indptr[item], indptr[item + 1]):
            weight = value[entry]
            line = mixed[rater[entry]]
            for at in range(len(sums)):
                sums[at] += weight * line[at]
        for at in range(len(sums)):
            scores[at, item] = sums[at]
            sums[at] = 0
    return scores


@compiled
def _dots(mixed: Floats, basis: Floats, scores: Floats) -> None:
    """Unlike a matrix product, this rounds each user's sums the same way in any company."""
    last, part = len(basis) - 1, (len(basis) + 3) // 4
    for i in range(part):  # four rows at once, from far apart so that each is read as a stream
        j, k, m = min(i + part, last), min(i + 2 * part, last), min(i + 3 * part, last)
        first, second, third, fourth = basis[i], basis[j], basis[k], basis[m]
        for user in range(len(mixed)):
            line, out = mixed[user], scores[user]
            a = b = c = d = np.float32(0)
            for at in range(len(line)):
                a += line[at] * first[at]
                b += line[at] * second[at]
                c += line[at] * third[at]
                d += line[at] * fourth[at]
            out[i], out[j], out[k], out[m] = a, b, c, d


@compiled
def _follow_links(links: _Sparse, histories: _Sparse, scores: Floats) -> None:
    (link_ptr, link_item, link_weight), (indptr, items, weights) = links, histories
    for user in range(len(scores)):
        line = scores[user]
        for item in range(len(line)):
            line[item] = 0.0
        for entry in range(indptr[user], indptr[user + 1]):
            item, weight = items[entry], weights[entry]
            for link in range(np.uint32(link_ptr[item]), np.uint32(link_ptr[item + 1])):
                line[np.uint32(link_item[link])] += weight * link_weight[link]


@compiled
def _mix_rows(
    basis: np.ndarray, indptr: np.ndarray, items: np.ndarray, weights: np.ndarray, mixed: np.ndarray
) -> None:
    for user in range(len(mixed)):
        line = mixed[user]
        for entry in range(indptr[user], indptr[user + 1]):
            row, weight = basis[items[entry]], weights[entry]
            for at in range(len(line)):
                line[at] += weight * row[at]


@compiled
def _quadratic_forms(
    indptr: np.ndarray, index: np.ndarray, value: np.ndarray, inner: np.ndarray, forms: np.ndarray
) -> None:
    for row in range(len(forms)):
        for first in range(indptr[row], indptr[row + 1]):
            line, total = inner[index[first]], 0.0
            for second in range(np.uint32(indptr[row]), np.uint32(indptr[row + 1])):
                total += value[second] * line[np.uint32(index[second])]
            forms[row] += value[first] * total
