"""The parts of the second stage, each against a plain way of computing the same."""

import numpy as np
import pandas as pd
import pytest
from scipy.sparse import csr_array
from scipy.special import expit, logit

from cfgraph import read_ratings
from cfgraph.data.orders import in_orders
from cfgraph.data.users import Users
from cfgraph.graph.building import build_graph
from cfgraph.graph.config import GraphConfig
from cfgraph.graph.interactions import Interactions, Weighting
from cfgraph.learners.diffusion import Diffusion
from cfgraph.learners.local_ridge import local_ridge
from cfgraph.ranking.candidates import choose, leaders
from cfgraph.ranking.features import features_of
from cfgraph.ranking.trees import Ensemble
from cfgraph.training import boosting
from cfgraph.training.odds import fitted_line
from cfgraph.training.second_stage import StageTrainer
from cfgraph.training.tables import Shape, build_tables
from cfgraph.training.windows import Rehearsal
from tests.ranking import shops
from tests.support import graph_of, stars


def test_trees_as_arrays_give_scikit_learns_log_odds():
    random = np.random.default_rng(0)
    features = np.vstack([random.normal(size=(4, 30_000)), random.integers(0, 3, 30_000)]).astype(
        "f"
    )
    labels = features[0] * features[1] + features[4] + random.normal(size=30_000) > 1
    bins, edges = boosting.binned(features)
    classifier = boosting.trained_classifier(bins, labels, random.random(30_000), 40)
    trees = boosting.as_arrays(classifier, edges)
    assert trees.features.shape == (40, 31)
    assert trees.log_odds(features) == pytest.approx(classifier.decision_function(bins), abs=1e-4)
    few = boosting.Examples(features[:, :2000], labels[:2000], np.ones(2000), np.zeros(2000, bool))
    (small,) = boosting.boost([few], 40, 0)
    mean = (trees.log_odds(features) + small.log_odds(features)) / 2
    assert trees.averaged_with(small).log_odds(features) == pytest.approx(mean, abs=1e-4)


def test_plain_trees_read_their_features_alone_and_rise_with_the_first():
    random = np.random.default_rng(0)
    features = random.normal(size=(3, 20_000)).astype("f")
    labels = np.sin(2 * features[0]) + features.sum(axis=0) + random.normal(size=20_000) > 1
    examples = boosting.Examples(features, labels, np.ones(20_000), np.zeros(20_000, bool))
    full, plain = boosting.boost([examples], 40, 0, np.array([0, 2]))
    along = np.vstack([np.linspace(-3, 3, 200), np.zeros((2, 200))]).astype("f")
    steps = [np.diff(trees.log_odds(along)) for trees in (full, plain)]
    assert steps[0].min() < -0.01 and steps[1].min() >= -1e-6 and steps[1].sum() > 2
    assert set(plain.features.ravel()) == {0, 2}
    assert expit(full.averaged_with(plain, 0.25).log_odds(features)).mean() == pytest.approx(
        labels.mean(), abs=0.02
    )


def test_the_local_ridge_is_a_dense_solve_on_each_items_neighbours():
    matrix = (stars(60, 20) > 0) * 1.0
    rows, how = Interactions(graph_of(matrix, "interactions")), Weighting("binary", None, 0.25, 0.0)
    links = rows.co_occurrence(how, 6)
    found = local_ridge(rows, how, links, steps=8).toarray()
    design = matrix * (matrix.sum(1, keepdims=True) / matrix.sum(1).mean()) ** -0.25
    for item in range(20):
        near, expected = links[[item]].indices, np.zeros(20)
        gram = design[:, near].T @ design[:, near] + 2 * matrix.sum(0).mean() * np.eye(6)
        expected[near] = np.linalg.solve(gram, design[:, near].T @ design[:, item])
        assert found[:, item] == pytest.approx(expected, abs=1e-5)


def test_the_signals_are_those_of_dense_products():
    rows = shops.orders(90, 40)
    ratings = read_ratings(rows)
    graph, matrix = build_graph(ratings, GraphConfig()), ratings.matrix.sign().toarray()
    tables, users = build_tables(graph, Shape.of(ratings, True)), Users.of(ratings, True).batch()
    scores, support = (
        np.random.default_rng(0).random(matrix.shape, np.float32),
        graph.moments.support,
    )
    best, chosen = (
        leaders(users.histories, scores, support),
        choose(users.histories, scores, 40, support, True),
    )
    found, pairs = features_of(tables, users, best, chosen, []), (chosen.users, chosen.items)
    raw = found.values[found.of_graph] * found.values[found.of_graph.stop : found.of_own.start]
    step, basis = tables.steps[0].toarray(), tables.basis
    similarity = matrix @ tables.peers[0].toarray()
    expected = {
        0: scores,
        1: matrix @ step,
        3: (matrix[:, :, None] * step).max(axis=1),
        4: matrix @ (step > 0),
        -3: matrix / tables.tilt @ basis @ basis.T * tables.tilt,
        -2: similarity @ matrix,
        -1: similarity**3 @ matrix,
    }
    assert sorted(zip(*pairs, strict=True)) == sorted(np.ndindex(matrix.shape))
    for row, dense in expected.items():
        assert raw[row] == pytest.approx(dense[pairs], rel=2e-3, abs=1e-5), row
    own = rows.groupby(["user", "item"]).agg(orders=("date", "nunique"), last=("date", "max"))
    own = own.loc[
        list(
            zip(
                *(
                    ids.labels[at[chosen.is_own]]
                    for ids, at in zip((ratings.users, ratings.items), pairs, strict=True)
                ),
                strict=True,
            )
        )
    ]
    counts, *_, days = found.values[found.of_own][:7, chosen.is_own]
    assert counts.tolist() == own["orders"].tolist()
    assert days.tolist() == (rows["date"].max() - own["last"]).dt.days.tolist()


@pytest.mark.parametrize("name", ["InvoiceNo", "order_id", "Basket", "transaction id"])
def test_orders_are_found_by_name_and_follow_the_file(name):
    rows = pd.DataFrame({"user": list("ababa"), name: [9, 9, 2, 7, 9], "item": list("xxyyz")})
    ratings = read_ratings(rows)
    assert (ratings.feedback, ratings.summary()["read_as"]["columns"]["order"]) == (
        "interactions",
        name,
    )
    assert in_orders(ratings.rows(), 2).history(0).values.tolist() == [0, 0, 1]
    assert read_ratings(rows.rename(columns={name: "ref"}), order_column="ref").events is not None
    assert read_ratings(csr_array(np.eye(2)), feedback="interactions").events is None


def test_the_line_through_the_log_odds_is_recovered_but_not_from_a_few_hits():
    random = np.random.default_rng(0)
    odds = random.normal(-4, 1, 400_000)
    hits = random.random(len(odds)) < expit(1.2 * odds + 0.9)
    assert fitted_line(odds, hits) == pytest.approx((1.2, 0.9), rel=0.06)
    slope, offset = fitted_line(odds[:60], np.arange(60) < 4)
    assert (slope, slope * -4 + offset) == pytest.approx((1, -4), abs=0.1)
    assert fitted_line(odds[:60], np.zeros(60, bool)) == (1, 0)


def test_a_factor_on_the_odds_moves_new_and_own_items_alike():
    random = np.random.default_rng(0)
    features = random.random((2, 2000), np.float32)
    labels, is_own = random.random(2000) < features[0] / 2, np.arange(2000) % 2 == 0
    (own,) = boosting.boost([boosting.Examples(features, labels, np.ones(2000), is_own)], 30, 0)
    trees = Ensemble(own.through_line(1.2, 0.7), own)
    before, after = (logit(t.chances(features, is_own)) for t in (trees, trees.with_odds(2)))
    assert after - before == pytest.approx(np.log(2), abs=1e-4)
    assert before[1::2] == pytest.approx(1.2 * own.log_odds(features)[1::2] + 0.7, abs=1e-4)
    assert before[::2] == pytest.approx(own.log_odds(features)[::2], abs=1e-4)


@pytest.mark.parametrize(("size", "learns_apart"), [(12_000, True), (1200, False)])
def test_repurchases_get_trees_of_their_own_where_there_are_enough(size, learns_apart):
    """The one feature points opposite ways for the two kinds, so shared trees learn nothing."""
    random = np.random.default_rng(0)
    features, is_own = random.random((1, size), np.float32), np.arange(size) % 2 == 0
    truth = np.where(is_own, features[0], 1 - features[0])
    examples = boosting.Examples(features, random.random(size) < truth, np.ones(size), is_own)
    trainer = StageTrainer(Diffusion(), GraphConfig(), Rehearsal(days=30.0), None)
    (for_new,), (for_own,) = trainer._by_kind([examples], None)
    error = np.abs(Ensemble(for_new, for_own).chances(features, is_own) - truth).mean()
    assert error < 0.05 if learns_apart else for_new is for_own
