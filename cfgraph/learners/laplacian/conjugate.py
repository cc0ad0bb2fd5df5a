"""Conjugate gradients on the neighbour graph, for several users in one pass over its edges.

Each user has a lane of every vector, so an edge is read once and applied by one vector
instruction. Lanes never mix, so a user's result does not depend on the others.
"""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from cfgraph.plugin import Floats, Indices, compiled

LANES = 8
_MAX_STEPS = 50_000
_Sparse = tuple[np.ndarray, np.ndarray, np.ndarray]
_Constraint = tuple[Floats, Indices, int]  # the null vector, each item's component, their number


@compiled
def conjugate_gradients(
    factors: tuple[_Sparse, ...],
    vectors: tuple[Floats, ...],
    constraint: _Constraint,
    tolerance: float,
) -> bool:
    """Solves (Q + diag cost) h = pull, given a symmetric Q, or B and Bᵀ for Q = BᵀB.

    The vectors are items × lanes. It is Jacobi-preconditioned, and projected so that every step
    stays within the constraint.
    """
    cost, inverse, residual, solution = vectors
    (size, lanes), (null, component, components) = cost.shape, constraint
    direction, image, middle = np.zeros(cost.shape), np.zeros(cost.shape), np.zeros(cost.shape)
    mass = np.zeros((components, lanes))
    for i in range(size if components else 0):
        mass[component[i]] += null[i] * null[i] * inverse[i]
    start, previous = _weighted(residual, inverse, residual), np.ones(lanes)
    for _ in range(_MAX_STEPS):
        if components:
            _project(residual, inverse, constraint, mass, image)
        progress = _weighted(residual, inverse, residual)
        is_open = progress > tolerance * start
        if not is_open.any():
            return True
        _turn(direction, progress / previous * is_open, inverse, residual)
        _multiply(factors[0], factors[-1], direction, image if len(factors) == 1 else middle)
        if len(factors) > 1:
            _multiply(factors[-1], factors[0], middle, image)
        curvature = _add_costs(image, cost, direction)
        length = np.where(is_open, progress / np.maximum(curvature, 1e-300), 0.0)
        _advance(solution, residual, length, direction, image)
        previous = np.where(is_open, progress, 1.0)
    return False


@intrinsic
def _add_lanes(context: Any, target: Any, at: Any, weight: Any, source: Any, row: Any) -> Any:
    """target[at] += weight . source[row], as one vector. numba would unroll it into scalars."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        vector = ir.VectorType(ir.DoubleType(), LANES)

        def address(array: int, index: int) -> Any:
            data = context.make_array(signature.args[array])(context, builder, values[array]).data
            return builder.gep(builder.bitcast(data, vector.as_pointer()), [values[index]])

        weights = ir.Constant(vector, None)
        for lane in range(LANES):
            weights = builder.insert_element(weights, values[2], ir.IntType(32)(lane))
        own, other = (builder.load(address(*place), align=8) for place in ((0, 1), (3, 4)))
        builder.store(builder.fadd(own, builder.fmul(weights, other)), address(0, 1), align=8)
        return context.get_dummy_value()

    return types.void(target, types.intp, types.float64, source, types.intp), generate


@compiled
def _multiply(matrix: _Sparse, transposed: _Sparse, vectors: Floats, result: Floats) -> None:
    (indptr, index, value), flat, sums = matrix, vectors.ravel(), result.ravel()
    if vectors.shape[1] == 1:
        for i in range(len(result)):
            total = 0.0
            for entry in range(np.uint32(indptr[i]), np.uint32(indptr[i + 1])):
                total += value[entry] * flat[np.uint32(index[entry])]
            sums[i] = total
        return
    for at in range(len(sums)):
        sums[at] = 0.0
    indptr, index, value = transposed  # scattering leaves no chain of sums to wait for
    for i in range(len(result)):
        for entry in range(np.uint32(indptr[i]), np.uint32(indptr[i + 1])):
            _add_lanes(sums, index[entry], value[entry], flat, i)


@compiled
def _project(
    residual: Floats, inverse: Floats, constraint: _Constraint, mass: Floats, scaled: Floats
) -> None:
    (null, component, _), overlap = constraint, np.zeros(mass.size)
    r, w, z = residual.ravel(), inverse.ravel(), scaled.ravel()
    for at in range(len(r)):
        z[at] = w[at] * r[at]
    for i in range(len(null)):
        if mass.shape[1] == 1:
            overlap[component[i]] += null[i] * z[i]
        else:
            _add_lanes(overlap, component[i], null[i], z, i)
    overlap /= mass.ravel()
    for i in range(len(null)):
        if mass.shape[1] == 1:
            r[i] -= null[i] * overlap[component[i]]
        else:
            _add_lanes(r, i, -null[i], overlap, component[i])


# The rest run over flat blocks of whole rows, whose fixed length lets them vectorise.
_BLOCK = 8 * LANES


@compiled
def _spread(by_lane: Floats) -> Floats:
    return by_lane[np.arange(_BLOCK) % len(by_lane)]


@compiled
def _gathered(totals: Floats, lanes: int) -> Floats:
    return totals.reshape(-1, lanes).sum(axis=0)


@compiled
def _weighted(left: Floats, weights: Floats, right: Floats) -> Floats:
    a, w, b, totals = left.ravel(), weights.ravel(), right.ravel(), np.zeros(_BLOCK)
    for first in range(0, len(a), _BLOCK):
        x, y, z = a[first : first + _BLOCK], w[first:], b[first:]
        for k in range(len(x)):
            totals[k] += x[k] * y[k] * z[k]
    return _gathered(totals, left.shape[1])


@compiled
def _turn(direction: Floats, turn: Floats, inverse: Floats, residual: Floats) -> None:
    d, w, r, factor = direction.ravel(), inverse.ravel(), residual.ravel(), _spread(turn)
    for first in range(0, len(d), _BLOCK):
        x, y, z = d[first : first + _BLOCK], w[first:], r[first:]
        for k in range(len(x)):
            x[k] = y[k] * z[k] + factor[k] * x[k]


@compiled
def _add_costs(image: Floats, cost: Floats, direction: Floats) -> Floats:
    """Returns each lane's direction times its image."""
    a, c, d, totals = image.ravel(), cost.ravel(), direction.ravel(), np.zeros(_BLOCK)
    for first in range(0, len(a), _BLOCK):
        x, y, z = a[first : first + _BLOCK], c[first:], d[first:]
        for k in range(len(x)):
            x[k] += y[k] * z[k]
            totals[k] += x[k] * z[k]
    return _gathered(totals, image.shape[1])


@compiled
def _advance(
    solution: Floats, residual: Floats, length: Floats, direction: Floats, image: Floats
) -> None:
    h, r, d, a = solution.ravel(), residual.ravel(), direction.ravel(), image.ravel()
    factor = _spread(length)
    for first in range(0, len(h), _BLOCK):
        x, y, along, change = h[first : first + _BLOCK], r[first:], d[first:], a[first:]
        for k in range(len(x)):
            x[k] += factor[k] * along[k]
        for k in range(len(x)):
            y[k] -= factor[k] * change[k]
