"""Local ridge: each item's column, regressed on the columns of its nearest neighbours.

One small solve per item gives a sparse matrix that ranks about as well as the full ridge filter
(Steck, 2019), at any size of catalogue.
"""

import numpy as np
from scipy.sparse import csr_array

from cfgraph.plugin import Floats, Indices, Interactions, Weighting, compiled, parallel

_NEIGHBOURS = 120
_STEPS = 2  # of conjugate gradients: the ridge is large, and more of them rank no better
_MOST_ENTRIES = 2_000_000  # beyond them, a sample of the users
_Sparse = tuple[np.ndarray, np.ndarray, np.ndarray]


def local_ridge(
    rows: Interactions, how: Weighting, links: csr_array, steps: int = _STEPS
) -> csr_array:
    """Entry (i, j) is item i's coefficient for item j. Row j of `links` holds j's neighbours."""
    design = rows.sample(how, _MOST_ENTRIES)
    lengths = np.diff(design.indptr)
    design.data *= np.float32(lengths[lengths > 0].mean() ** how.user_power)
    sold = rows.sold.astype(np.int32)
    design = design[:, sold]
    links = links[sold][:, sold]
    raters, size = design.T.tocsr(), len(sold)
    ridge = max(30.0, 2.0 * design.nnz / size)
    diagonal = (np.bincount(design.indices, design.data**2, size) + ridge).astype(np.float32)
    closeness = (rows.buyers[sold] ** -0.5).astype(np.float32)

    def solve(first: int) -> tuple[Indices, Floats]:
        chosen = _nearest(links[first : first + 512], closeness)
        weights = np.zeros(chosen.shape, np.float32)
        columns = raters.indptr, raters.indices, raters.data
        _regress(columns, diagonal, (len(lengths), first, steps), ridge, chosen, weights)
        return chosen, weights

    parts = parallel(solve, range(0, size, 512), "Regressing")
    chosen, weights = map(np.vstack, zip(*parts, strict=True))
    kept = chosen >= 0
    entries = sold[chosen[kept]], sold.repeat(kept.sum(axis=1))
    return csr_array((weights[kept], entries), shape=(len(rows.buyers),) * 2)


def _nearest(links: csr_array, closeness: Floats) -> Indices:
    """Each row's closest items, the closest first, and then -1."""
    lengths = np.diff(links.indptr)
    # Positive floats order as their bits do. With the item below them, one sort settles ties too.
    strength = (links.data * closeness[links.indices]).view(np.int32).astype(np.int64)
    keys = np.full((len(lengths), max(lengths.max(), 1)), 0xFFFFFFFF, np.int64)
    keys[np.arange(keys.shape[1]) < lengths[:, None]] = (-strength << 32) + links.indices
    keys.sort(axis=1)
    chosen = np.full((len(lengths), _NEIGHBOURS), -1, np.int32)
    chosen[:, : keys.shape[1]] = keys[:, :_NEIGHBOURS].astype(np.int32)
    return chosen


@compiled
def _regress(
    raters: _Sparse,
    diagonal: np.ndarray,
    counts: tuple[int, int, int],
    ridge: float,
    chosen: np.ndarray,
    weights: np.ndarray,
) -> None:
    """By conjugate gradients, which never form a neighbourhood's Gram matrix."""
    users, first, steps = counts
    by_user, one = np.zeros(users, np.float32), np.ones(1, np.float32)
    for row in range(len(chosen)):
        items = chosen[row][chosen[row] >= 0]
        solution, scale = weights[row, : len(items)], 1 / diagonal[items]
        residual = _overlaps(raters, np.array([first + row], np.int32), one, items, by_user)
        direction, previous = np.zeros(len(items), np.float32), np.float32(1)
        for _ in range(steps):
            progress = (residual * residual * scale).sum()
            if progress < 1e-20:
                break
            direction = (scale * residual + progress / previous * direction).astype(np.float32)
            image = _overlaps(raters, items, direction, items, by_user)
            image += np.float32(ridge) * direction
            length = progress / (direction * image).sum()
            solution += length * direction
            residual -= length * image
            previous = progress


@compiled
def _overlaps(
    raters: _Sparse, items: np.ndarray, weights: Floats, targets: np.ndarray, by_user: Floats
) -> Floats:
    """A[:, targets]ᵀ A[:, items] weights. `by_user` is all zeros before and after."""
    (indptr, rater, value), found, written = raters, np.empty(len(targets), np.float32), 0
    for at, item in enumerate(items):
        weight = weights[at]
        for entry in range(np.uint32(indptr[item]), np.uint32(indptr[item + 1])):
            by_user[np.uint32(rater[entry])] += weight * value[entry]
        written += indptr[item + 1] - indptr[item]
    for at, item in enumerate(targets):
        total = np.float32(0)
        for entry in range(np.uint32(indptr[item]), np.uint32(indptr[item + 1])):
            total += value[entry] * by_user[np.uint32(rater[entry])]
        found[at] = total
    if len(by_user) < 12 * written:  # wiping it all is faster than finding what was written
        by_user[:] = 0
        return found
    for item in items:
        for entry in range(np.uint32(indptr[item]), np.uint32(indptr[item + 1])):
            by_user[np.uint32(rater[entry])] = 0
    return found
