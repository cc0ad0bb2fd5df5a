"""What the two papers get right, and a counterexample for each thing that they do not."""

import math

import numpy as np
import pytest
from scipy.sparse import csgraph, csr_array

from cfgraph.bounds.formulas import rademacher
from cfgraph.bounds.formulas.losses import measure
from cfgraph.data.scale import Scale
from cfgraph.graph.forest import Forest
from cfgraph.learners.cuts.mst import component_supremum
from cfgraph.learners.laplacian.penalty import Penalty
from cfgraph.learners.ltr.ltr import local_weights
from cfgraph.learners.ltr.stability import kernel_stability, penalty_stability


def edge(weight):
    return csr_array([[0, weight], [weight, 0.0]])


def star(size):
    weights = np.zeros((size, size))
    weights[0, 1:] = weights[1:, 0] = 1
    return csr_array(weights)


@pytest.mark.parametrize("m", [2, 10, 80])
@pytest.mark.parametrize("cost", [0.1, 1.0, 5.0])
def test_theorem_15_two_cliques_keep_cm_unstable_at_any_size(m, cost):
    cliques = csr_array(np.kron(np.eye(2), 1 - np.eye(m)))
    labels = np.repeat([0.0, 1.0], m)
    first = np.arange(2 * m) < m
    swapped = np.roll(first, 1)
    before, after = (
        Penalty(cliques, "normalised").solve(
            [np.flatnonzero(s)], (cost * labels * s)[None], (cost, cost), False
        )
        for s in (first, swapped)
    )
    moved = np.abs(before - after).max()
    assert cost / (2 * (cost + 1)) <= moved <= penalty_stability(0.0, 1.0, cost, cost, m)


def test_the_printed_risk_is_agreement_so_its_minimum_is_the_worst_labelling():
    truth = np.array([1.0, -1, 1, 1])
    chosen = min((truth, -truth), key=lambda labelling: labelling @ truth / 4)
    assert (
        measure("error_rate", chosen, truth, Scale(-1, 1, binary=True))
        == (1 - chosen @ truth / 4) / 2
        == 1
    )


def test_xi_counts_components_and_not_the_tree_edges_between_them():
    path = csr_array(np.diag([5.0, 1, 5, 1, 5], 1))
    forest = Forest.of(path + path.T)
    assert (len(set(forest.clusters())), (~forest.nearest).sum()) == (3, 2)


def test_with_equal_weights_careless_nearest_neighbours_form_a_cycle():
    triangle, careless = 1 - np.eye(3), {(0, 1), (1, 2), (2, 0)}
    assert all(triangle[pair] == triangle[pair[0]].max() for pair in careless)
    assert Forest.of(csr_array(triangle)).nearest.sum() == 2 < len(careless)


def test_theorem_1_is_false_for_few_labels_and_the_replacement_holds():
    n, m, pairs = 2000, 100, np.full(1000, 2)
    complexity = component_supremum(pairs, 0.5) / n
    assert complexity == pytest.approx(0.5)
    printed = 2 * n / (n - m) * complexity + 2 * math.sqrt((1 / m + 1 / (n - m)) * math.log(20))
    assert printed == pytest.approx(1.408, abs=5e-4)
    top = component_supremum(pairs, rademacher.sign_probability(m, n - m)) / 2
    for seed in range(20):
        sample = np.isin(range(n), np.random.default_rng(seed).permutation(n)[:m])
        labelling = np.where(sample.reshape(-1, 2).any(axis=1), -1, 1).repeat(2)
        gap = labelling[~sample].mean() - labelling[sample].mean()
        assert gap >= 1.894 > printed
        assert gap / 2 <= rademacher.rademacher_slack(top, 1.0, m, n - m, 0.05)


def test_lemma_12_is_false_because_one_swap_moves_every_pseudo_target():
    m, u = 200, 8866

    def constant(labels, pseudo):  # K ≡ 1 and C = C' = 1: minimise f² + mean (f - t)² twice
        return (np.mean(labels) + np.mean(pseudo)) / 3

    leaves = -np.ones(m)
    with_hub = np.append(1.0, leaves[1:])
    from_leaf = np.append(1.0, np.full(m - 1, 2.0))[None]
    leaf_target = (local_weights(from_leaf, 1.0, "inverse", 1.0) @ with_hub)[0]
    lonely = (local_weights(np.full((1, m), 2.0), 1.0, "inverse", 1.0) @ leaves)[0]
    before, after = (
        constant(with_hub, np.full(u, leaf_target)),
        constant(leaves, np.append(-1.0, np.full(u - 1, lonely))),
    )
    a, swapped = 1 + math.sqrt(2), 1 / m + 1 / u
    printed = 2 * a**2 * (swapped + math.sqrt(swapped**2 + 2 * 2 / (a * u)))  # with β_loc = 2M
    assert printed == pytest.approx(0.230, abs=5e-4)
    assert abs((before - 1) ** 2 - (after - 1) ** 2) == pytest.approx(0.784, abs=1e-3)
    assert abs(before - after) <= kernel_stability(1.0, 1.0, 1.0, m, 1.0, u)


def test_the_inverse_in_theorem_14_is_not_a_contraction():
    penalty = Penalty(edge(1.0), "combinatorial").dense()
    inverse = np.linalg.inv(np.diag([0.1, 10]) @ penalty + np.eye(2))
    assert np.linalg.norm(inverse, 2) == pytest.approx(1.34, abs=0.005)
    assert np.abs(np.linalg.eigvals(inverse)).max() == pytest.approx(1)


def test_a_hub_lifts_the_largest_eigenvalue_of_llreg_above_4():
    assert np.linalg.eigvalsh(Penalty(star(12), "local").dense()).max() == pytest.approx(
        13.09, abs=0.005
    )


def test_a_small_gap_leaves_theorem_16_undefined_but_not_the_replacement():
    penalty, m, cost = Penalty(edge(0.01), "combinatorial"), 1, 1.0
    assert m * penalty.gap / cost - 1 < 0  # the printed denominator
    assert 0 < kernel_stability(penalty.inverse_diagonal.max(), 1.0, cost, m) < math.inf


def test_the_diameter_in_hops_does_not_bound_kappa():
    hops = csgraph.shortest_path(edge(0.01), unweighted=True).max()
    assert Penalty(edge(0.01), "combinatorial").inverse_diagonal.max() == pytest.approx(25)
    assert hops == 1


def test_the_observed_neighbourhood_understates_another_partition():
    def moved(near):
        """How far a pseudo-target moves when one of `near` neighbours goes from -1 to +1."""
        distance = np.where(np.arange(50) < near, 0.0, 9.0)[None]
        return 2 * local_weights(distance, 1.0, "gaussian", 1.0)[0, 0]

    assert moved(50) == pytest.approx(2 / 50)
    assert moved(1) == 2  # the worst case, 2M
