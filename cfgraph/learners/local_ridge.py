"""Local ridge: each item's column, regressed on the columns of its nearest neighbours.

One small solve per item gives a sparse matrix that ranks about as well as the full ridge filter
(Steck, 2019), at any size of catalogue.
"""

import numpy as np
from scipy.sparse import csr_array

from cfgraph.plugin import Floats, Indices, Interactions, Weighting, compiled, parallel

_NEIGHBOURS = 120
_MOST_ENTRIES = 2_000_000  # beyond them, a sample of the users
_Sparse = tuple[np.ndarray, np.ndarray, np.ndarray]


def local_ridge(rows: Interactions, how: Weighting, links: csr_array) -> csr_array:
    """Entry (i, j) is item i's coefficient for item j. Row j of `links` holds j's neighbours."""
    design = rows.sample(how, _MOST_ENTRIES)
    lengths = np.diff(design.indptr)
    design.data *= np.float32(lengths[lengths > 0].mean() ** how.user_power)
    raters, size = design.T.tocsr(), design.shape[1]
    ridge = max(30.0, 2.0 * design.nnz / size)
    closeness = rows.buyers**-0.5

    def solve(first: int) -> tuple[Indices, Floats]:
        count = min(256, size - first)
        chosen = np.zeros((count, _NEIGHBOURS), np.int32)
        weights = np.zeros(chosen.shape, np.float32)
        for at in range(count):
            span = slice(*links.indptr[first + at : first + at + 2])
            near = links.indices[span]
            near = near[
                np.argsort(-links.data[span] * closeness[near], kind="stable")[:_NEIGHBOURS]
            ]
            chosen[at, : len(near)], chosen[at, len(near) :] = near, -1
        _regress(
            (raters.indptr, raters.indices, raters.data),
            len(lengths),
            first,
            ridge,
            chosen,
            weights,
        )
        return chosen, weights

    chosen, weights = map(
        np.vstack, zip(*parallel(solve, range(0, size, 256), "Regressing"), strict=True)
    )
    kept = chosen >= 0
    indptr = np.append(0, kept.sum(axis=1).cumsum()).astype(np.int32)
    return csr_array((weights[kept], chosen[kept], indptr), shape=(size, size)).T.tocsr()


@compiled
def _regress(
    raters: _Sparse, users: int, first: int, ridge: float, chosen: np.ndarray, weights: np.ndarray
) -> None:
    indptr, rater, value = raters
    width = chosen.shape[1] + 1
    gram, items = np.empty((width, width), np.float32), np.empty(width, np.int32)
    counts, starts = np.zeros(users, np.int32), np.empty(users, np.int32)
    for row in range(len(chosen)):
        size, total = 0, 0
        for item in chosen[row]:
            if item >= 0:
                items[size] = item
                size += 1
        items[size] = first + row  # the target comes last, so its row is the right-hand side
        for item in items[: size + 1]:
            for entry in range(indptr[item], indptr[item + 1]):
                counts[rater[entry]] -= 1
            total += indptr[item + 1] - indptr[item]
        # Each user's entries are grouped as they come, and meet those before them.
        places, values, used = np.empty(total, np.uint32), np.empty(total, np.float32), 0
        for at in range(size + 1):
            line = gram[at]
            line[: at + 1] = 0
            for entry in range(indptr[items[at]], indptr[items[at] + 1]):
                user, own = rater[entry], value[entry]
                if counts[user] < 0:
                    starts[user] = used
                    used -= counts[user]
                    counts[user] = 0
                end = starts[user] + counts[user]
                places[end], values[end] = at, own
                counts[user] += 1
                for other in range(np.uint32(starts[user]), np.uint32(end + 1)):
                    line[places[other]] += own * values[other]
            line[at] += ridge
        for item in items[: size + 1]:
            for entry in range(indptr[item], indptr[item + 1]):
                counts[rater[entry]] = 0
        _solve(gram, size, weights[row])


@compiled
def _solve(gram: np.ndarray, size: int, solution: np.ndarray) -> None:
    """By Cholesky, in place on the lower triangle. Row `size` holds the right-hand side."""
    inverse = np.empty(size + 1, np.float32)
    for row in range(size + 1):
        line = gram[row]
        for column in range(min(row + 1, size)):
            other, total = gram[column], np.float32(0)
            for at in range(column):
                total += line[at] * other[at]
            if column < row:
                line[column] = (line[column] - total) * inverse[column]
            else:
                inverse[row] = 1 / np.sqrt(max(line[row] - total, np.float32(1e-6)))
    right = gram[size]
    for row in range(size - 1, -1, -1):
        solution[row] = weight = right[row] * inverse[row]
        for at in range(row):
            right[at] -= weight * gram[row, at]
