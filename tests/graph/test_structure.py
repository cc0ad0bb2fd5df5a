from itertools import combinations

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.sparse import csgraph, csr_array

from cfgraph.base.arrays import compact
from cfgraph.graph.cooccurrence.products import select, strongest_products
from cfgraph.graph.forest import Forest
from cfgraph.learners.laplacian import penalty
from cfgraph.learners.laplacian.penalty import Penalty


def random_graph(seed, size, levels=3):
    """Few distinct weights, so ties abound; often disconnected."""
    random = np.random.default_rng(seed)
    upper = np.triu(
        random.integers(1, levels + 1, (size, size)) * (random.random((size, size)) < 0.4), 1
    )
    return (upper + upper.T).astype(float)


@given(st.integers(0, 10**6), st.integers(2, 9))
def test_nearest_neighbour_links_lie_in_the_forest_even_with_ties(seed, size):
    weights = random_graph(seed, size)
    forest = Forest.of(csr_array(weights))
    edges = list(zip(forest.first.tolist(), forest.second.tolist(), strict=True))
    # argmax takes the lowest index among equals, which is the forest's order too.
    nearest = {tuple(sorted((i, int(row.argmax())))) for i, row in enumerate(weights) if row.any()}
    assert nearest == {edge for edge, flag in zip(edges, forest.nearest, strict=True) if flag}
    assert len(edges) == size - csgraph.connected_components(weights)[0]
    assert forest.weight.sum() == -csgraph.minimum_spanning_tree(-weights).sum()


def test_clusterings_are_nested():
    forest = Forest.of(csr_array(random_graph(1, 40, levels=1000)))
    levels = [forest.clusters(count) for count in (None, 5, 2, 1)]
    assert [len(set(level)) for level in levels[1:]] == [5, 2, 1]
    for fine, coarse in combinations(levels, 2):
        assert len(set(zip(fine, coarse, strict=True))) == len(set(fine))


@pytest.mark.parametrize("seed", range(5))
def test_the_diagonal_of_the_pseudo_inverse_is_exact_or_bounded_above(seed, monkeypatch):
    weights = random_graph(seed, 9) / 50
    exact = np.diag(np.linalg.pinv(csgraph.laplacian(weights)))
    assert Penalty(csr_array(weights), "combinatorial").inverse_diagonal == pytest.approx(exact)
    monkeypatch.setattr(penalty, "_DENSE_LIMIT", 0)
    assert (Penalty(csr_array(weights), "combinatorial").inverse_diagonal >= exact - 1e-9).all()


@given(st.integers(0, 10**6), st.integers(1, 12), st.sampled_from([0.05, 0.5]))
def test_the_strongest_products_are_those_of_a_full_sort(seed, count, density):
    matrix = (np.random.default_rng(seed).random((10, 30)) < density).astype(float)
    full = matrix.T @ matrix * (1 - np.eye(30))
    expected = np.zeros_like(full)
    top = np.argsort(-full, kind="stable")[:, :count]
    np.put_along_axis(expected, top, np.take_along_axis(full, top, 1), 1)
    found = strongest_products(
        compact(matrix.T, np.float32), compact(matrix, np.float32), count, np.ones(30)
    )
    assert np.array_equal(found.toarray(), expected)


@given(st.lists(st.floats(width=32, allow_nan=False) | st.sampled_from([0.0, 1.0]), min_size=1))
def test_every_rank_is_selected_as_a_sort_would(numbers):
    values = np.array(numbers, np.float32)
    found = [select(values.copy(), len(values), rank) for rank in range(len(values))]
    assert found == sorted(numbers)
