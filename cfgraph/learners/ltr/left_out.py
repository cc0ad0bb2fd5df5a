"""The leave-one-out error of kernel ridge for many users, under any weights on the kernel's terms.

For A = K + ridge . I, a rating's error is (A⁻¹t)_i / (A⁻¹)_ii. Tuning asks for it some sixty times,
mostly on histories so short that a call to LAPACK would cost more than its arithmetic.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from cfgraph.plugin import Floats, compiled, parallel

_USERS_PER_JOB = 8  # at least; and there are at most so many jobs:
_JOBS = 16


class UserTerms(NamedTuple):
    terms: Floats  # terms × cells: the lower triangle of each among the user's items, row by row
    residuals: Floats

    @classmethod
    def of(cls, blocks: Sequence[Floats], residuals: Floats) -> "UserTerms":
        lower = np.tri(len(residuals), dtype=bool)
        return cls(np.array([block[lower] for block in blocks]), np.array(residuals, float))


def squared_errors(users: Sequence[UserTerms], weights: Floats, ridge: float) -> float:
    jobs = min(len(users) // _USERS_PER_JOB + 1, _JOBS)

    def total(first: int) -> float:
        return sum(_of_user(*user, weights, float(ridge)) for user in users[first::jobs])

    return sum(parallel(total, range(jobs)))


@compiled
def _of_user(terms: Floats, residuals: Floats, weights: Floats, ridge: float) -> float:
    size = len(residuals)
    factor = np.zeros(terms.shape[1])
    for term in range(len(terms)):
        weight = weights[term]
        cells = terms[term]
        for cell in range(len(cells) if weight else 0):
            factor[cell] += weight * cells[cell]
    _factorise(factor, size, ridge)
    solution = np.zeros(size)
    diagonal = np.zeros(size)
    row = np.empty(size)
    for at in range(size):
        line = _invert_row(factor, at, row)
        along = 0.0
        for column in range(at + 1):
            along += line[column] * residuals[column]
        for column in range(at + 1):
            solution[column] += along * line[column]
            diagonal[column] += line[column] ** 2
    total = 0.0
    for at in range(size):
        total += (solution[at] / diagonal[at]) ** 2
    return total


@compiled
def _line(triangle: Floats, row: int) -> Floats:
    start = row * (row + 1) // 2
    return triangle[start : start + row + 1]


@compiled
def _factorise(triangle: Floats, size: int, ridge: float) -> None:
    """Cholesky's factor of the matrix plus the ridge, in place, with 1 / its diagonal."""
    for row in range(size):
        line = _line(triangle, row)
        line[row] += ridge
        for column in range(row + 1):
            other = _line(triangle, column)
            taken = 0.0
            for at in range(column):
                taken += line[at] * other[at]
            rest = line[column] - taken
            line[column] = rest * other[column] if column < row else 1 / np.sqrt(rest)


@compiled
def _invert_row(factor: Floats, row: int, spare: Floats) -> Floats:
    """Turns one row into that of the factor's inverse, as the rows above it are already."""
    line = _line(factor, row)
    for at in range(row):
        spare[at] = 0.0
    for above in range(row):
        other = _line(factor, above)
        weight = line[above]
        for at in range(above + 1):
            spare[at] += weight * other[at]
    for at in range(row):
        line[at] = -spare[at] * line[row]
    return line
