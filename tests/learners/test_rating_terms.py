"""Joint biases, time terms, the choice term and the fast solvers, against plain calculations."""

import numpy as np
import pandas as pd
import pytest
from scipy.sparse import csr_array
from scipy.sparse.csgraph import maximum_flow

from cfgraph import Recommender
from cfgraph.bounds.proved.transductive import Evidence
from cfgraph.data.histories import History
from cfgraph.learners.cuts import mincut
from cfgraph.learners.laplacian import penalty
from tests.support import QUICK, frame_of, graph_of, stars

TERMS = {"minute": 0.1, "hour": 0.2, "month": 0.05, "choice": 0.2}


def dated(matrix):
    rows = frame_of(matrix)
    seconds = np.random.default_rng(0).choice([0, 30, 2000, 10**6], len(rows))
    return rows.assign(time=pd.Timestamp("2024-01-01") + pd.to_timedelta(seconds, "s"))


def test_biases_approach_the_ridge_solution():
    matrix = stars()
    centring = graph_of(matrix, shrinkage=8).moments.centring
    user, item = np.nonzero(matrix)
    design = np.hstack([np.eye(40)[user], np.eye(15)[item]])
    targets = matrix[user, item] - matrix[user, item].mean()
    solved = np.linalg.solve(design.T @ design + 8 * np.eye(55), design.T @ targets)
    assert np.ptp(solved[40:]) > 0.3
    assert centring.item_bias == pytest.approx(solved[40:], abs=0.005)


def test_time_terms_are_a_sum_of_exponential_kernels():
    rows, settings = dated(stars()), TERMS | {"choice": 0.0}
    model = Recommender(settings=settings, **QUICK).fit(rows)
    own = rows[rows["user"] == 0].assign(user="new")
    known, asked = own[:9], own[9:]
    view = model._model.learned.trained.view()
    gaps = np.abs(np.subtract.outer(*[own["time"].to_numpy()] * 2)) / np.timedelta64(1, "s")
    kernel = view.kernel.block(*[np.arange(15)] * 2) + 0.05 * np.exp(-gaps / 30 / 86400)
    kernel += 0.1 * np.exp(-gaps / 60) + 0.2 * np.exp(-gaps / 3600)
    weights = np.linalg.solve(kernel[:9, :9] + 0.4 * np.eye(9), known["rating"] - view.prior[:9])
    expected = np.clip(view.prior[9:] + kernel[9:, :9] @ weights, 1, 5)
    assert model.predict(asked, history=known)["prediction"].to_numpy() == pytest.approx(expected)


def two_kinds_of_rater(users):
    """Both kinds give their own items a 3, and disagree only on the last item."""
    random, rows = np.random.default_rng(0), []
    for user in range(users):
        own = random.choice(10, 4, replace=False) + 10 * (user % 2)
        rows += [(user, item, 3.0) for item in own] + [(user, 20, 2.0 + 2 * (user % 2))]
    return pd.DataFrame(rows, columns=["user", "item", "rating"])


@pytest.mark.parametrize("helps", [True, False])
def test_a_sample_decides_whether_the_choice_term_is_learned(helps, monkeypatch, without_lists):
    monkeypatch.setattr("cfgraph.model.fit.explicit._SCREENED_RATINGS", 2000)
    rows = two_kinds_of_rater(1200)
    if not helps:
        rows["rating"] = np.random.default_rng(0).permutation(rows["rating"])
    model = Recommender(calibrate=False).fit(rows)
    assert (model._model.learned.trained.choice is not None) == helps


def test_the_choice_of_items_tells_two_kinds_of_rater_apart():
    rows = two_kinds_of_rater(600)

    def gap(choice):
        model = Recommender(settings={"choice": choice}, **QUICK).fit(rows)
        low, high = (
            model.predict([("new", 20)], history=dict.fromkeys(items, 3.0))["prediction"][0]
            for items in ([0, 1, 2, 3], [10, 11, 12, 13])
        )
        return high - low

    assert gap(0.2) == pytest.approx(2, abs=0.4)
    assert abs(gap(0.0) - 2) > 2 * abs(gap(0.2) - 2)


def test_an_explanation_with_every_term_sums_to_the_prediction():
    model = Recommender(settings=TERMS, **QUICK).fit(dated(stars()))
    item = model.recommend(3, n=1)["item"][0]
    parts = model.explain(3, item)
    assert "choice of items" in set(parts["part"]) and "remainder" not in set(parts["part"])
    assert parts["contribution"].sum() == pytest.approx(model.predict([(3, item)])["prediction"][0])


def test_no_new_term_carries_a_users_ratings_into_what_their_proofs_rest_on():
    found = []
    for hidden in (1, 5):
        matrix = stars()
        matrix[5] = [4, 2, 5, *[hidden] * 12]
        model = Recommender(settings=TERMS, scale=(1, 5), **QUICK).fit(dated(matrix))
        shown = History(np.arange(3, dtype=np.int32), matrix[5, :3], np.full(3, hidden * 10**17))
        user = model._engine.guarantees.predictors.of(5, shown)
        plain = model._model.learned.references.plain(user)
        found.append([Evidence(each).on_unrated for each in (user, plain)])
    assert np.abs(found[0][0] - found[1][0]).max() > 1e-3
    assert found[0][1] == pytest.approx(found[1][1], abs=1e-9)


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["combinatorial", "normalised", "local"])
@pytest.mark.parametrize("constrained", [False, True])
def test_users_solved_side_by_side_get_the_direct_solution(kind, constrained, monkeypatch):
    neighbours, random = graph_of(stars(), neighbours=3).neighbours, np.random.default_rng(0)
    rated = [random.choice(15, 4, replace=False) for _ in range(11)]
    problem = rated, random.normal(size=(11, 15)), (2.0, 0.1), constrained
    direct = penalty.Penalty(neighbours, kind).solve(*problem)
    monkeypatch.setattr(penalty, "_INVERTED_LIMIT", 0)
    assert penalty.Penalty(neighbours, kind).solve(*problem) == pytest.approx(direct, abs=1e-3)


@pytest.mark.parametrize("seed", range(5))
def test_the_cut_is_as_small_as_scipys_flow(seed):
    random = np.random.default_rng(seed)
    dense = np.triu(random.integers(1, 9, (40, 40)) * (random.random((40, 40)) < 0.1), 1)
    dense += dense.T
    links, supply = csr_array(dense), random.integers(-20, 21, 40)
    places = csr_array((np.arange(links.nnz), links.indices, links.indptr), links.shape)
    edges = links.indptr, links.indices, places.T.tocsr().data
    side = mincut.source_side(edges, links.data.copy(), supply.copy())
    pull, push = np.maximum(supply, 0), np.maximum(-supply, 0)
    whole = np.pad(dense, (0, 2)).astype(np.int32)
    whole[40, :40], whole[:40, 41] = pull, push
    cut = dense[side][:, ~side].sum() + pull[~side].sum() + push[side].sum()
    assert cut == maximum_flow(csr_array(whole), 40, 41).flow_value
