"""Each learner against a dense solve or an enumeration."""

from itertools import product

import numpy as np
import pytest
from scipy.linalg import null_space
from scipy.sparse import csgraph

from cfgraph.plugin import Kernel
from tests.support import fitted_on, graph_of, predictions_by, residuals_by, stars, task_for

RATED, RATINGS = [1, 4, 5, 9], [5, 1, 4, 2]
IN_S = np.isin(range(12), RATED)


@pytest.fixture(params=["connected", "two parts and an isolated item"])
def graph(request):
    matrix = stars(items=12)
    if request.param != "connected":
        matrix[:20, 5:], matrix[20:, :5], matrix[:, 11], matrix[39] = 0, 0, 0, 0
        matrix[39, 11] = 4
    return graph_of(matrix, neighbours=3)


class MatrixKernel(Kernel):
    def __init__(self, matrix):
        self.matrix = matrix

    def block(self, rows, columns):
        return self.matrix[np.ix_(rows, columns)]

    def diagonal(self, items):
        return self.matrix[items, items]


def spread_out(task):
    targets = np.zeros(12)
    targets[task.rated] = task.residuals
    return targets


@pytest.mark.parametrize("weighting", ["gaussian", "inverse"])
@pytest.mark.parametrize("pull", [0.0, 3.0])
def test_ltr(graph, pull, weighting):
    fitted = fitted_on(
        graph, "ltr", pseudo_weight=pull, radius=0.7, weighting=weighting, bandwidth=0.3
    )
    task = task_for(fitted, RATED, RATINGS)
    kernel = task.graph.kernel.block(task.targets, task.targets)
    distance = np.sqrt(np.maximum(np.add.outer(np.diag(kernel), np.diag(kernel)) - 2 * kernel, 0))[
        :, RATED
    ]
    near = (np.exp(-(distance**2) / 0.18) if weighting == "gaussian" else 1 / (1 + distance)) * (
        distance <= 0.7
    )
    assert near[~IN_S].any() and not near[~IN_S].all()
    targets = np.where(
        IN_S, spread_out(task), near @ task.residuals / np.maximum(near.sum(1), 1e-99)
    )
    costs = np.diag(np.where(IN_S, 1 / 0.4, pull / 8))
    expected = np.linalg.solve(np.eye(12) + kernel @ costs, kernel @ costs @ targets)
    assert residuals_by(fitted, task) == pytest.approx(expected, abs=1e-7)


def test_laplacian_is_ltr_with_the_pseudo_inverse(graph):
    fitted = fitted_on(graph, "laplacian", centre=False, ridge=0.5)
    task = task_for(fitted, RATED, RATINGS)
    kernel = MatrixKernel(np.linalg.pinv(csgraph.laplacian(graph.neighbours.toarray())))
    expected = kernel.ridge(task.rated, task.residuals, 0.5).mean(task.targets)
    assert residuals_by(fitted, task) == pytest.approx(expected, abs=1e-7)


def penalty_of(name, weights):
    degree, linked = np.maximum(weights.sum(1), 1e-99), np.diag(weights.any(axis=1) * 1.0)
    if name == "cm":
        return linked - weights / np.sqrt(np.outer(degree, degree))
    if name == "llreg":
        return (linked - weights / degree[:, None]).T @ (linked - weights / degree[:, None])
    return np.diag(weights.sum(1)) - weights


@pytest.mark.parametrize("stable", [False, True])
@pytest.mark.parametrize("centre", [False, True])
@pytest.mark.parametrize("name", ["cm", "llreg", "gmf"])
def test_the_unconstrained_family_plain_and_stabilised(graph, name, centre, stable):
    given = {"cost": 2.0} if name == "cm" else {"rated_cost": 2.0, "unrated_cost": 0.1}
    fitted = fitted_on(graph, name, stable=stable, centre=centre, **given)
    task, penalty = task_for(fitted, RATED, RATINGS), penalty_of(name, graph.neighbours.toarray())
    costs = np.diag(np.where(IN_S | (name == "cm"), 2.0, 0.1))
    allowed = null_space(null_space(penalty, 1e-9).T) if stable else np.eye(12)
    mean = task.residuals.sum() / (4 + 3) * centre
    pull = allowed.T @ costs @ (spread_out(task) - mean * IN_S)
    expected = mean + allowed @ np.linalg.solve(allowed.T @ (penalty + costs) @ allowed, pull)
    assert residuals_by(fitted, task) == pytest.approx(expected, abs=1e-7)


def test_gmf_without_an_unrated_cost_is_harmonic_and_has_no_stability(graph):
    fitted = fitted_on(graph, "gmf", unrated_cost=0, centre=False)
    task = task_for(fitted, RATED, RATINGS)
    flow = csgraph.laplacian(graph.neighbours.toarray()) @ residuals_by(fitted, task)
    assert flow[~IN_S] == pytest.approx(0, abs=1e-7)
    assert np.abs(flow[IN_S]).max() > 0.01
    assert fitted.learner.stability(task, {}) is None


def labellings(size):
    return np.array(list(product([-1, 1], repeat=size)))


@pytest.mark.parametrize("seed", range(6))
def test_mst_is_the_best_of_its_two_to_the_xi_labellings(seed):
    graph = graph_of(stars(items=12, seed=seed), "likes", neighbours=3)
    weights, every, fitted = graph.neighbours.toarray(), labellings(12), fitted_on(graph, "mst")
    members = every[(every == every[:, weights.argmax(axis=1)]).all(axis=1)]
    rated, labels = np.arange(7), np.random.default_rng(seed).choice([-1, 1], 7)
    task = task_for(fitted, rated, labels)
    found = predictions_by(fitted, task)
    assert len(members) == 2 ** len(set(task.graph.forest.clusters()))
    assert (members == found).all(axis=1).any()
    assert found[rated] @ labels == (members[:, rated] @ labels).max()
    signs = np.random.default_rng(seed).integers(-1, 2, (20, 12)) * 1.0
    assert fitted.learner.maximise(task, {}, signs) == pytest.approx(
        (signs @ members.T).max(axis=1)
    )


def test_mst_on_ratings_shifts_each_cluster_by_its_mean_residual(graph):
    fitted = fitted_on(graph, "mst")
    task = task_for(fitted, RATED, RATINGS)
    cluster = task.graph.forest.clusters()
    together = [task.residuals[cluster[RATED] == own] for own in cluster]
    assert residuals_by(fitted, task) == pytest.approx(
        [r.mean() if len(r) else 0 for r in together]
    )


@pytest.mark.parametrize("penalty", [0.5, 3.0, 30.0])
@pytest.mark.parametrize("seed", range(3))
def test_mincut_reaches_the_minimum_and_bounds_its_class(seed, penalty):
    graph = graph_of(stars(items=12, seed=seed), "likes", neighbours=2)
    fitted, every, labels = (
        fitted_on(graph, "mincut", penalty=penalty),
        labellings(12),
        [1, -1, 1, -1],
    )
    task = task_for(fitted, RATED, labels)
    roughness = np.einsum(
        "ki,ij,kj->k", every, csgraph.laplacian(graph.neighbours.toarray()), every
    )
    objective = roughness + penalty * (every[:, RATED] != labels).sum(axis=1)
    found = (every == predictions_by(fitted, task)).all(axis=1)
    assert objective[found] == pytest.approx([objective.min()], abs=1e-5)
    signs = np.random.default_rng(seed).integers(-1, 2, (10, 12)) * 1.0
    reached = (signs @ every[roughness <= penalty * 2].T).max(axis=1)
    assert (fitted.learner.maximise(task, {}, signs) >= reached - 1e-6).all()


def test_the_tuning_loss_is_the_leave_one_out_error(graph):
    fitted = fitted_on(graph, "ltr", ridge=0.2, how=0.7)
    task = task_for(fitted, RATED, RATINGS)
    errors = [
        residuals_by(fitted, task.keeping(np.arange(4) != at))[RATED[at]] - task.residuals[at]
        for at in range(4)
    ]
    assert fitted.learner.tuning_loss([task])(fitted.learner.settings) == pytest.approx(
        np.square(errors).sum()
    )
