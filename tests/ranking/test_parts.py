"""The parts of the pipeline, each against a plain way of computing the same."""

from itertools import combinations

import numpy as np
import pandas as pd
import pytest
from scipy.sparse import csr_array
from scipy.special import expit
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss

from cfgraph import Recommender, read_ratings
from cfgraph.data.orders.numbering import in_orders
from cfgraph.data.query.filters import ItemFilter
from cfgraph.graph.config import GraphConfig
from cfgraph.graph.cooccurrence.directed import DirectedGraph
from cfgraph.graph.cooccurrence.interactions import Interactions, Weighting
from cfgraph.learners.diffusion.local_ridge import local_ridge
from cfgraph.ranking.features import cart
from cfgraph.ranking.pipeline import level_of
from cfgraph.ranking.reranker.boosting import Examples, boost
from cfgraph.ranking.reranker.training import SIZES, RerankerTraining, _at_common_level
from cfgraph.shop.floors.logistic import logistic_regression
from tests.ranking import shops
from tests.support import QUICK, graph_of, stars


def examples(size, seed):
    random = np.random.default_rng(seed)
    features = np.vstack([random.normal(size=(5, size)), random.integers(0, 3, size)]).astype("f")
    odds = features[0] * features[1] + np.sin(2 * features[2]) + features[5] - 2
    labels = random.random(size) < expit(odds)
    return Examples(features, labels, random.uniform(0.5, 2, size), np.zeros(size, bool))


def test_the_trees_learn_as_well_as_scikit_learns():
    train, test = examples(20_000, 0), examples(20_000, 1)
    trees, gains = boost(train, 150, 0)
    theirs = HistGradientBoostingClassifier(max_iter=60, early_stopping=False, random_state=0)
    theirs.fit(train.features.T, train.labels, train.weights)
    ours = log_loss(test.labels, expit(trees.log_odds(test.features)))
    assert ours < 1.01 * log_loss(test.labels, theirs.predict_proba(test.features.T))
    assert set(np.argsort(gains)[:2]) == {3, 4}
    small = boost(examples(2000, 2), 40, 0)[0]
    mean = (trees.log_odds(test.features) + small.log_odds(test.features)) / 2
    assert trees.averaged_with(small).log_odds(test.features) == pytest.approx(mean, abs=1e-4)


def test_the_first_split_is_the_best_of_all():
    random = np.random.default_rng(0)
    features = random.integers(0, 9, (2, 3000)).astype("f")
    labels = random.random(3000) < expit(0.3 * features[0] - 0.5 * features[1])
    trees, _ = boost(Examples(features, labels, np.ones(3000), labels), 30, 0)
    slopes, curvature = labels - labels.mean(), labels.var()

    def gain(split):
        left = features[split[0]] <= split[1]
        return sum(
            slopes[side].sum() ** 2 / (curvature * side.sum() + 30) for side in (left, ~left)
        )

    best = max(np.ndindex(2, 8), key=gain)
    assert (trees.features[0, 0], trees.thresholds[0, 0]) == best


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


@pytest.fixture(scope="module")
def small():
    rows = shops.orders(90, 40)
    return rows, Recommender(**QUICK).fit(rows)._model


def test_the_features_are_those_of_dense_products(small):
    rows, model = small
    pipeline, matrix = model.learned.pipeline, model.ratings.matrix.sign().toarray()
    tables = {group.name: own for group, own in pipeline.groups}
    context = pipeline.context(model.users.batch())
    candidates, _, found, _ = pipeline.shortlist(context, ItemFilter(include_seen=True), 40)
    pairs = candidates.users, candidates.items
    step, basis, tilt = (
        tables["co_purchases"]["links"].toarray(),
        *map(tables["low_rank"].get, ("basis", "tilt")),
    )
    similarity = matrix @ tables["peers"]["buyers"].toarray()
    expected = {
        "co_purchases_sum": matrix @ step,
        "co_purchases_strongest": (matrix[:, :, None] * step).max(axis=1),
        "co_purchases_count": matrix @ (step > 0),
        "projection_4": matrix / tilt @ basis @ basis.T * tilt,
        "peers": similarity @ matrix,
        "closest_peers": similarity**3 @ matrix,
    }
    assert sorted(zip(*pairs, strict=True)) == sorted(np.ndindex(matrix.shape))
    for name, dense in expected.items():
        raw = found[name] * found[level_of(name)]
        assert raw == pytest.approx(dense[pairs], rel=2e-3, abs=1e-5), name
    own = rows.groupby(["user", "item"]).agg(orders=("date", "nunique"), last=("date", "max"))
    assert found["own_orders"][candidates.is_own].tolist() == own["orders"].tolist()
    days = (rows["date"].max() - own["last"]).dt.days
    assert found["own_days_since"][candidates.is_own].tolist() == days.tolist()


def test_the_rules_for_carts_are_counts_of_orders(small):
    rows, model = small
    held = np.sign(pd.crosstab([rows["user"], rows["date"]], rows["item"]).to_numpy(float))
    both = held.T @ held
    counts = np.diag(both)
    both = both - np.diag(counts)
    (tables,) = (own for group, own in model.learned.pipeline.groups if group.name == "cart")
    assert tables[cart.CONFIDENCE].toarray() == pytest.approx(both / counts[:, None], abs=1e-6)
    cosine = both / np.sqrt(np.outer(counts, counts))
    assert tables[cart.COSINE].toarray() == pytest.approx(cosine, abs=1e-6)


def test_the_directed_graph_sums_one_over_the_distance():
    random = np.random.default_rng(0)
    rows = pd.DataFrame({"user": random.integers(0, 12, 400), "item": random.integers(0, 15, 400)})
    follows = np.zeros((15, 15))
    for _, items in rows.groupby("user")["item"]:
        for (at, first), (later, second) in combinations(enumerate(items), 2):
            if later - at <= 20 and first != second:
                follows[first, second] += 1 / (later - at)
    graph = DirectedGraph.of(read_ratings(rows, ordered=True), GraphConfig())
    roots = np.sqrt(np.bincount(rows["item"]) + 20)[:, None]
    assert graph.forward.toarray() == pytest.approx(follows / roots, rel=1e-4)
    assert graph.both_ways.toarray() == pytest.approx((follows + follows.T / 2) / roots, rel=1e-4)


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


def test_the_logistic_regression_is_scikit_learns():
    random = np.random.default_rng(0)
    design = np.column_stack([np.ones(500), random.normal(size=(500, 2))])
    hits = random.random(500) < expit(design @ [-2, 1, 0.5])
    theirs = LogisticRegression(C=0.25, fit_intercept=False, tol=1e-9).fit(design, hits).coef_[0]
    ours = logistic_regression(design, hits, np.zeros(3), np.full(3, 0.5))
    assert ours == pytest.approx(theirs, abs=1e-4)


def training_on(*halves):
    return RerankerTraining(True, True, SIZES["auto"], 0, ("only",), tuple([h] for h in halves))


@pytest.mark.parametrize(("size", "learns_apart"), [(6000, True), (600, False)])
def test_repurchases_get_trees_of_their_own_where_there_are_enough(size, learns_apart):
    """The one feature points opposite ways for the two kinds, so shared trees learn nothing."""
    random = np.random.default_rng(0)
    features, is_own = random.random((1, size), np.float32), np.arange(size) % 2 == 0
    truth = np.where(is_own, features[0], 1 - features[0])
    half = Examples(features, random.random(size) < truth, np.ones(size), is_own)
    (trees, _), _ = training_on(half, half)._boosted([half, half])
    error = np.abs(expit(trees.log_odds(features, is_own)) - truth).mean()
    assert error < 0.06 if learns_apart else trees.for_own is None


def test_trees_of_a_busy_and_of_a_quiet_period_expect_the_same():
    busy = examples(5000, 0)
    quiet = busy._replace(labels=busy.labels & (np.arange(5000) % 3 == 0))
    every = Examples.joined([busy, quiet])
    for trees in training_on(busy, quiet)._boosted([busy, quiet])[0]:
        chances = expit(_at_common_level(trees, every).log_odds(every.features, every.is_own))
        assert chances @ every.weights == pytest.approx(every.labels @ every.weights, rel=0.01)
