"""Kernel ridge on the sparse exact kernel for many short histories at once, without the GIL.

It computes what `exact.py` does on each user's view, but only at the items that are asked about.
"""

from typing import NamedTuple

import numpy as np

from cfgraph.base.arrays import Array, Floats, Indices
from cfgraph.base.compiled import compiled
from cfgraph.graph.kernel.exact import sparse_apply, sparse_block
from cfgraph.graph.kernel.lowrank_batch import factorise, forward, solve_in_place


class Entries(NamedTuple):
    """Some items of each user, end to end, as they are in the graph without that user."""

    indptr: Indices
    items: Indices
    features: Floats  # 5 × entries: `Moments.features`, with the kernel's weights in them
    traits: Floats  # entries × trait terms, each times the root of its weight


class Fitted(NamedTuple):
    weights: Floats  # by rated entry
    means: Floats  # by target
    explained: Floats  # by target, where wanted: how much of its variance the ratings explain


@compiled
def fit_each(
    raters: tuple[Array, Array, Array],
    skipped: Array,
    sizes: tuple[int, int],
    rated: Entries,
    ratings: tuple[Array, Array],
    noise: tuple[float, Array, Array],
    targets: Entries,
    found: Fitted,
) -> None:
    """`ratings` are residuals and days; `noise` is the ridge, and the moods' weights and spans."""
    users, size = sizes
    residuals, days = ratings
    ridge, mood_weights, mood_spans = noise
    features = np.zeros((3, size))
    for user in range(len(skipped)):
        first = rated.indptr[user]
        own = slice(first, rated.indptr[user + 1])
        start = targets.indptr[user]
        asked = slice(start, targets.indptr[user + 1])
        items = rated.items[own]
        wanted = targets.items[asked]
        if not len(items):
            continue
        _put(rated, first, items, features)
        _put(targets, start, wanted, features)
        shared = raters, (users, skipped[user]), features

        gram = np.zeros((len(items), len(items)))
        sparse_block(shared, items, items, True, gram)
        _add_traits(rated.traits[own], rated.traits[own], gram)
        for row in range(len(items)):
            for column in range(row + 1):
                gap = abs(days[first + row] - days[first + column])
                for term in range(len(mood_weights)):
                    gram[row, column] += mood_weights[term] * np.exp(-gap / mood_spans[term])
        factorise(gram, ridge, gram)
        weights = found.weights[own]
        for at in range(len(items)):
            weights[at] = residuals[first + at]
        solve_in_place(gram, weights)

        means = found.means[asked]
        sparse_apply(shared, items, weights, wanted, means)
        for trait in range(rated.traits.shape[1]):
            total = 0.0
            for at in range(len(items)):
                total += weights[at] * rated.traits[first + at, trait]
            for at in range(len(wanted)):
                means[at] += total * targets.traits[start + at, trait]
        if len(found.explained):
            block = np.zeros((len(wanted), len(items)))
            sparse_block(shared, wanted, items, False, block)
            _add_traits(targets.traits[asked], rated.traits[own], block)
            for at in range(len(wanted)):
                found.explained[start + at] = forward(gram, block[at])


@compiled
def _put(entries: Entries, first: int, items: Array, features: Array) -> None:
    for at in range(len(items)):
        for row in range(len(features)):
            features[row, items[at]] = entries.features[row, first + at]


@compiled
def _add_traits(left: Array, right: Array, block: Array) -> None:
    for row in range(len(left)):
        for column in range(len(right)):
            for trait in range(left.shape[1]):
                block[row, column] += left[row, trait] * right[column, trait]
