import numpy as np
import pytest

from cfgraph.graph.kernel import exact
from cfgraph.graph.kernel import kernel as kernels
from cfgraph.graph.view import GraphView
from tests.support import graph_of, row_of, stars

EVERY = np.arange(15)


def by_the_recipe(matrix):
    """The prior and the kernel, written out densely."""
    rated = matrix > 0
    mean, spread = matrix[rated].mean(), matrix[rated].std()
    z = (matrix - (matrix.sum(1) / np.maximum(rated.sum(1), 1))[:, None]) * rated / spread
    raters = rated.sum(0)
    bias = z.sum(0) / (raters + 5)
    who, error = rated / np.sqrt(raters + 5), (z - bias) * rated
    how, rarity = error / np.sqrt((error**2).sum(0) + 20), (1 + raters) ** -0.5
    kernel = 0.25 * who.T @ who + 0.25 * how.T @ how + 0.15 * np.outer(bias, bias) + 0.15
    return np.clip(mean + spread * bias, 1, 5), kernel + 0.1 * np.outer(rarity, rarity)


@pytest.mark.parametrize("form", ["sparse", "dense", "lowrank"])
def test_every_form_gives_the_recipe(form):
    view, (prior, expected) = (
        GraphView(graph_of(stars(), form=form, shrinkage=0)),
        by_the_recipe(stars()),
    )
    rows, weights = np.array([9, 2, 4]), np.array([1.0, -2.0, 0.5])
    close = {"abs": 1e-5 if form == "lowrank" else 1e-12}
    assert view.prior == pytest.approx(prior)
    assert view.kernel.block(EVERY, EVERY) == pytest.approx(expected, **close)
    assert view.kernel.block(rows, EVERY[::-1]) == pytest.approx(expected[rows, ::-1], **close)
    assert view.kernel.diagonal(EVERY) == pytest.approx(np.diag(expected), **close)
    assert view.kernel.apply(rows, weights, EVERY) == pytest.approx(
        weights @ expected[rows], **close
    )
    several = np.array([weights, weights[::-1]])
    for targets in (EVERY[::-1], EVERY[2:3]):
        found = view.kernel.apply_each(rows, several, targets)
        assert found == pytest.approx(several @ expected[np.ix_(rows, targets)], **close)


@pytest.mark.parametrize("form", ["sparse", "dense"])
@pytest.mark.parametrize("user", [0, 7])
def test_leaving_a_user_out_equals_rebuilding_without_them(form, user):
    matrix = stars()
    matrix[:, 3] = 0
    matrix[user, 3] = 5  # an item that only they rated
    graph = graph_of(matrix, form=form, shrinkage=0)
    view = GraphView(graph, row_of(graph.rows.ratings, user))
    prior, expected = by_the_recipe(np.delete(matrix, user, axis=0))
    assert view.prior == pytest.approx(prior)
    assert view.kernel.block(EVERY, EVERY) == pytest.approx(expected, abs=1e-12)
    assert view.kernel.apply(EVERY, np.ones(15), EVERY) == pytest.approx(expected.sum(0))
    assert 3 not in view.catalogue


@pytest.mark.parametrize(
    ("form", "m"), [("sparse", 6), ("dense", 6), ("lowrank", 3), ("lowrank", 12)]
)
def test_ridge_regression_is_the_textbook_solve(form, m):
    kernel = GraphView(graph_of(stars(), form=form, rank=4)).kernel
    rated, residuals, dense = EVERY[:m][::-1], np.sin(np.arange(m)), kernel.block(EVERY, EVERY)
    gain = dense[:, rated] @ np.linalg.inv(dense[np.ix_(rated, rated)] + 0.4 * np.eye(m))
    fit = kernel.ridge(rated, residuals, 0.4)
    assert np.linalg.eigvalsh(dense).min() > -1e-9
    assert fit.mean(EVERY) == pytest.approx(gain @ residuals)
    assert fit.variance(EVERY[m:]) == pytest.approx(np.diag(dense - gain @ dense[rated])[m:])


def test_a_very_long_history_is_solved_iteratively_to_the_same_mean(monkeypatch):
    kernel, residuals = GraphView(graph_of(stars())).kernel, np.sin(np.arange(13))
    direct = kernel.ridge(EVERY[:13], residuals, 0.4).mean(EVERY)
    monkeypatch.setattr(kernels, "_LARGEST_FACTOR", 12)
    assert kernel.ridge(EVERY[:13], residuals, 0.4).mean(EVERY) == pytest.approx(direct)


def test_neighbours_are_the_strongest_similarities_symmetrised():
    graph = graph_of(stars(), neighbours=3)
    dense = (
        GraphView(graph)
        .kernel_with(who=0.5, how=0.5, bias=0, constant=0, rarity=0)
        .block(EVERY, EVERY)
    )
    assert graph.similarity_to(4) == pytest.approx(dense[4], abs=1e-6)
    np.fill_diagonal(dense, 0)
    kept = dense * (dense >= np.sort(dense)[:, [-3]])
    assert graph.neighbours.toarray() == pytest.approx(np.maximum(kept, kept.T), abs=1e-6)


def test_low_rank_factors_lose_a_users_own_part():
    """At full rank nothing is approximate, but the scales, which stay those of the whole graph."""
    matrix = stars(12, 15)
    rated, graph = matrix > 0, graph_of(matrix, form="lowrank", rank=30)
    who = np.delete(rated / np.sqrt(rated.sum(0) + 5), 3, axis=0)
    view = GraphView(graph, row_of(graph.rows.ratings, 3))
    kernel = view.kernel_with(who=1, how=0, bias=0, constant=0, rarity=0)
    assert kernel.block(EVERY, EVERY) == pytest.approx(who.T @ who, abs=1e-4)
    assert kernel.apply(EVERY, np.ones(15), EVERY) == pytest.approx((who.T @ who).sum(0), abs=1e-3)
    assert kernel.apply_each(EVERY, np.eye(15), EVERY) == pytest.approx(who.T @ who, abs=1e-4)
    assert kernel.diagonal(EVERY) == pytest.approx((who**2).sum(0), abs=1e-4)


@pytest.mark.parametrize(("shrinkage", "tolerance"), [(0, 1e-12), (3, 1e-6)])
def test_a_large_table_is_in_single_precision_unless_proofs_read_it(
    shrinkage, tolerance, monkeypatch
):
    monkeypatch.setattr(exact, "_SMALL_TABLE", 0)
    blocks = []
    for form in ("sparse", "dense"):
        graph = graph_of(stars(), form=form, shrinkage=shrinkage)
        blocks.append(GraphView(graph, row_of(graph.rows.ratings, 7)).kernel.block(EVERY, EVERY))
    assert blocks[1] == pytest.approx(blocks[0], abs=tolerance)
    table = graph.backend.table_for(EVERY)
    assert table.dtype == (np.float32 if shrinkage else np.float64)
    nobody = graph.rows.matrix[:0]
    read = exact.DenseBackend(nobody, graph.moments.centring, graph.backend.to_triangle())
    assert np.array_equal(read.table_for(EVERY), table)
