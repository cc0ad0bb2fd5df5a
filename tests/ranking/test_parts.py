"""The parts of the pipeline, each against a plain way of computing the same."""

from dataclasses import replace
from itertools import combinations

import numpy as np
import pandas as pd
import pytest
from scipy.optimize import minimize
from scipy.sparse import csr_array
from scipy.special import expit, log_softmax, logit
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss

from cfgraph import Recommender, read_ratings
from cfgraph.base.ragged import slice_rows
from cfgraph.data.histories import merged
from cfgraph.data.orders.numbering import in_orders
from cfgraph.data.query.filters import ItemFilter
from cfgraph.data.rows import LATEST, STRONGEST, SUM, Rows
from cfgraph.graph.cooccurrence.directed import DirectedGraph
from cfgraph.graph.cooccurrence.interactions import Interactions, Weighting
from cfgraph.graph.item_graph import GraphRecipe
from cfgraph.learners.diffusion.local_ridge import local_ridge
from cfgraph.model.fit.pipeline import build_pipeline, describe_data, make_training_data
from cfgraph.ranking.backtest.splitter import ByHiddenPairs
from cfgraph.ranking.candidates import FeatureRows
from cfgraph.ranking.features.group import GATE, SHARE, TILT, BlendTerm
from cfgraph.ranking.features.same_order import CONFIDENCE, SameOrder
from cfgraph.ranking.pipeline import PipelineSettings
from cfgraph.ranking.plan import level_of
from cfgraph.ranking.reranker.blend import Layout, blend, fit_blend
from cfgraph.ranking.reranker.boosting import BoostingSettings, boost
from cfgraph.ranking.reranker.examples import Examples
from cfgraph.ranking.reranker.logistic import Trials, fit_logistic
from cfgraph.ranking.reranker.reranker import Reranker, Weigher
from cfgraph.ranking.reranker.training import train_reranker
from cfgraph.ranking.reranker.trees import SLOTS, Trees
from cfgraph.ranking.rules import SimpleRules
from tests.ranking import shops
from tests.support import QUICK, graph_of, stars


def in_lists(features, hits, is_own=None, length=20):
    ones = np.ones(len(hits), "f")
    is_own = np.zeros(len(hits), bool) if is_own is None else is_own
    indptr = np.arange(0, len(hits) + 1, length, dtype=np.int32)
    return Examples(indptr, features.astype("f"), hits, is_own, ones, ones, hits.astype("f"))


def examples(size, seed):
    """With the log odds that trees start from."""
    random = np.random.default_rng(seed)
    features = np.vstack([random.normal(size=(5, size)), random.integers(0, 3, size)])
    odds = features[0] * features[1] + np.sin(2 * features[2]) + features[5] - 2
    return in_lists(features, random.random(size) < expit(odds)), np.full(size, -0.8)


def test_the_trees_learn_as_well_as_scikit_learns():
    train, unseen, (test, start) = (examples(20_000, seed) for seed in range(3))
    trees, gains, *_ = boost(train, unseen, BoostingSettings(150, 0.08), 0)
    theirs = HistGradientBoostingClassifier(max_iter=60, early_stopping=False, random_state=0)
    theirs.fit(train[0].features.T, train[0].hits)
    ours = log_loss(test.hits, expit(start + trees.log_odds(test.features)))
    assert ours < 1.01 * log_loss(test.hits, theirs.predict_proba(test.features.T))
    assert set(np.argsort(gains)[:2]) == {3, 4}
    small = boost(examples(2000, 2), unseen, BoostingSettings(40, 0.1), 0).trees
    mean = (trees.log_odds(test.features) + small.log_odds(test.features)) / 2
    assert Trees.average([trees, small]).log_odds(test.features) == pytest.approx(mean, abs=1e-4)


def test_the_first_split_is_the_best_of_all():
    random = np.random.default_rng(0)
    features = random.integers(0, 9, (2, 3000))
    hits = random.random(3000) < expit(0.3 * features[0] - 0.5 * features[1])
    both = in_lists(features, hits), np.full(3000, logit(hits.mean()))
    trees = boost(both, both, BoostingSettings(10, 0.1), 0).trees
    slopes, curvature = hits - hits.mean(), hits.var()

    def gain(split):
        left = features[split[0]] <= split[1]
        return sum(
            slopes[side].sum() ** 2 / (curvature * side.sum() + 30) for side in (left, ~left)
        )

    best = max(np.ndindex(2, 8), key=gain)
    assert (trees.features[0, 0], trees.thresholds[0, 0]) == best


TERMS = {
    "a": BlendTerm(SHARE, 1),
    "b": BlendTerm(SHARE, -1, "g"),
    "g": BlendTerm(GATE),
    "t": BlendTerm(TILT, 0.25),
}
LAYOUT = Layout.arrange(TERMS, ["other"])


def by_formula(weights, features):
    a, b, gate, tilt = features[:4].astype(float)
    mixture = np.exp(weights[0]) * a + np.exp(weights[1] + weights[2] * gate) * b
    return np.log(mixture) + weights[3] * tilt


def blended_lists(count, seed, further=0.0):
    """One hit in each list of 20, by the softmax of a blend and of what only trees can learn."""
    random = np.random.default_rng(seed)
    size = 20 * count
    features = np.vstack(
        [
            random.exponential(size=(2, size)) ** 2,
            random.normal(size=count).repeat(20),
            random.normal(size=(2, size)),
        ]
    )
    scores = by_formula([0, 0.5, 0.6, -0.4], features) + further * (features[4] > 0)
    keys = (scores + random.gumbel(size=size)).reshape(count, 20)
    return in_lists(features, (keys == keys.max(axis=1, keepdims=True)).ravel())


def walk(trees, column):
    """The leftmost leaf that no test rules out, tree by tree."""
    total = 0.0
    for features, thresholds, survivors, leaves in zip(*trees, strict=True):
        left = int(np.bitwise_and.reduce(survivors[column[features] > thresholds]))
        total += leaves[SLOTS[(left & -left).bit_length() - 1]]
    return total


@pytest.mark.parametrize("size", [0, 1, 64, 200])
def test_the_reranker_gives_the_chance_of_its_formula(size):
    train, unseen = ((blended_lists(300, seed, 2.0), np.full(6000, -3.0)) for seed in range(2))
    trees = boost(train, unseen, BoostingSettings(20, 0.3), 0).trees
    assert len(trees.leaves)
    weighers = (
        Weigher(np.array([0, 0.5, 0.6, -0.4]), np.array([-3, 0.8, 0.2]), trees),
        Weigher(np.array([1, 0, 0.1, 0.3]), np.array([-1, 0.5, -0.3])),
    )
    reranker = Reranker(
        layout=LAYOUT,
        for_new=weighers[0],
        for_own=weighers[1],
        comes=np.array([0.3, 0.7]),
        levels=(0.5, 2.0),
    )
    features = train[0].features[:, :size]
    is_own = np.random.default_rng(size).random(size) < 0.4
    expected = []
    for column, own in zip(features.T, is_own.tolist(), strict=True):
        weights, calibration, own_trees = weighers[own]
        odds = calibration @ [1, by_formula(weights, column), column[2]]
        odds += walk(own_trees, column) if own_trees else 0
        chance = expit(odds) * expit(0.3 + 0.7 * column[2])
        expected.append(1 - (1 - chance) ** 2 if own else chance / 2)
    in_another_order = FeatureRows(LAYOUT.names[::-1], features[::-1].copy())
    assert reranker.predict(in_another_order, is_own) == pytest.approx(expected, rel=1e-4)


@pytest.mark.parametrize("add", [LATEST, SUM, STRONGEST])
def test_repeats_in_a_history_merge_as_pandas_groups_them(add):
    random = np.random.default_rng(0)
    user, item, time = random.integers(0, [[5], [8], [1000]], (3, 120))
    rows = Rows(2 * user, item, random.choice([0.1, 0.3, 1.0, 2.0], 120), time)
    how = {LATEST: "last", SUM: "sum", STRONGEST: lambda own: max(own[own >= 1].sum(), own.max())}
    groups = pd.DataFrame(rows._asdict()).groupby(["user", "item"], as_index=False)
    expected = groups.agg({"value": how[add], "time": "max"})
    found = merged(rows, 11, add)
    assert found.size == 11
    assert np.column_stack(found.rows()[:4]) == pytest.approx(expected.to_numpy())


def test_the_blend_is_the_mode_of_its_posterior():
    halves = [blended_lists(300, seed) for seed in range(2)]
    prior = LAYOUT.prior(TERMS)

    def mode(parts):
        def loss(weights):
            total = [1, 1, 20, 20] @ (weights - prior) ** 2 / 2
            for each in parts:
                scores = by_formula(weights, each.features).reshape(-1, 20)
                total -= log_softmax(scores, axis=1).ravel()[each.hits].sum()
            return total

        return minimize(loss, prior).x

    fitted = fit_blend(LAYOUT, prior, halves)
    assert fitted.weights == pytest.approx(mode(halves), abs=0.01)
    assert fitted.without[0] == pytest.approx(mode(halves[1:]), abs=0.05)
    features = halves[0].features
    assert blend(LAYOUT, prior, features) == pytest.approx(by_formula(prior, features), abs=1e-4)


@pytest.mark.parametrize(("further", "has_trees"), [(0.0, False), (1.0, True)])
def test_trees_are_kept_only_where_the_blend_leaves_them_something(further, has_trees):
    halves = [blended_lists(1000, seed, further) for seed in range(2)]
    trained = train_reranker(
        LAYOUT, LAYOUT.prior(TERMS), halves, np.arange(1000), False, BoostingSettings(60, 0.12), 0
    )
    assert bool(trained.served.trees) == has_trees
    later = blended_lists(1000, 2, further)
    for each in (trained.served, *trained.unseen):
        assert each.predict(
            FeatureRows(each.layout.names, later.features), later.is_own
        ).sum() == pytest.approx(1000, 0.05)


def test_repurchases_get_a_weigher_of_their_own():
    """The one feature points opposite ways for the two kinds."""
    random = np.random.default_rng(0)
    features, is_own = random.random((5, 12_000)), np.arange(12_000) % 2 == 0
    features[:4] = 1
    truth = np.where(is_own, features[4], 1 - features[4])
    halves = [in_lists(features, random.random(12_000) < truth, is_own) for _ in range(2)]
    served = train_reranker(
        LAYOUT, LAYOUT.prior(TERMS), halves, np.arange(600), True, BoostingSettings(60, 0.12), 0
    ).served
    assert (
        np.abs(
            served.predict(FeatureRows(served.layout.names, halves[0].features), is_own) - truth
        ).mean()
        < 0.06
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


@pytest.fixture(scope="module")
def small():
    rows = shops.orders(90, 40).drop_duplicates(["user", "date", "item"])
    return rows, Recommender(**QUICK).fit(rows)._model


def every_feature(model):
    pipeline = model.learned.pipeline
    context = pipeline.context(model.users.batch())
    candidates, found = pipeline.plan(context.task).shortlist(
        context, ItemFilter(include_seen=True), 40
    )
    pairs = candidates.users, candidates.items
    assert sorted(zip(*pairs, strict=True)) == sorted(np.ndindex(model.ratings.matrix.shape))
    return pairs, dict(zip(*found, strict=True))


def test_the_signals_of_the_graph_are_those_of_dense_products(small):
    rows = small[0][["user", "item"]].drop_duplicates()
    model = Recommender(settings={"preset": "fast"}, **QUICK).fit(rows)._model
    settings = PipelineSettings()
    shape = describe_data(model.ratings, ByHiddenPairs(), model.config.graph, model.learner)
    data = make_training_data(model.graph, shape)
    pipeline = build_pipeline(data, model.learner, settings, ("later", None), ["later"])
    pairs, found = every_feature(replace(model, learned=replace(model.learned, pipeline=pipeline)))
    matrix = model.ratings.matrix.sign().toarray()
    tables = {group.name: own for group, own in pipeline.groups}
    step = tables["co_purchases"]["links"].toarray()
    low_rank = tables["low_rank"]
    basis, tilt = low_rank["basis"][low_rank["rows"]], low_rank["tilt"]
    similarity = matrix @ tables["peers"]["buyers"].toarray()
    expected = {
        "co_purchases_sum": matrix @ step,
        "co_purchases_strongest": (matrix[:, :, None] * step).max(axis=1),
        "co_purchases_count": matrix @ (step > 0),
        "projection_4": matrix / tilt @ basis @ basis.T * tilt,
        "peers": similarity @ matrix,
        "closest_peers": similarity**3 @ matrix,
    }
    for name, dense in expected.items():
        raw = found[name] * found[level_of(name)]
        assert raw == pytest.approx(dense[pairs], rel=2e-3, abs=1e-5), name


def test_the_shares_of_orders_are_decayed_sums(small):
    lines, model = small
    pairs, found = every_feature(model)
    days = (lines["date"].max() - lines["date"]).dt.days
    weights = 0.5 ** (days / 120) / lines.groupby(["user", "date"])["item"].transform("size") ** 0.5

    def summed(values, by=("user",)):
        return values.groupby([lines[name] for name in (*by, "item")]).sum().unstack(fill_value=0)

    own = summed(weights).to_numpy()
    assert found["own_orders"] == pytest.approx(summed(days * 0 + 1).to_numpy()[pairs])
    assert found["own_share_120"] == pytest.approx((own.T / (own.sum(1) + 1)).T[pairs], abs=1e-6)
    sales = own.sum(0)
    lately = summed(weights * 0.5 ** (days / 10 - days / 120)).to_numpy().sum(0)
    rise = np.log((lately + 1) / (lately.sum() * sales / sales.sum() + 1))
    assert found["trend_10"] == pytest.approx(rise[pairs[1]], abs=1e-4)
    by_order = summed(weights, ("user", "date")).to_numpy()
    both = by_order.T @ np.sign(by_order)
    confidence = (both - np.diag(both.diagonal())) / (both.diagonal()[:, None] + 3)
    recent = summed(0.5 ** (days / 60)).to_numpy()
    scores = (np.minimum(recent, 1) + 0.1 * (recent > 0)) @ confidence
    pipeline = model.learned.pipeline
    context = pipeline.context(model.users.batch())
    tables = next(own for group, own in pipeline.groups if group.name == SameOrder.name)
    linked = SameOrder().score(CONFIDENCE, tables, context)
    assert linked == pytest.approx(scores, abs=1e-4)


def test_the_simple_rules_are_counts_of_orders(small):
    rows, model = small
    rules = SimpleRules(model.ratings).offered("cart", False)
    cart = Rows(np.array([0]), np.array([7]), np.ones(1), None)
    visitor = model.users.batch(np.array([-1])).extended(None, cart, 1, is_dated=True)
    context = model.learned.pipeline.context(visitor)
    held = np.sign(pd.crosstab([rows["user"], rows["date"]], rows["item"]).to_numpy(float))
    cosine = held[:, 7] @ held / np.sqrt(held[:, 7].sum() * held.sum(axis=0))
    cosine[7] = 0
    assert rules["same-order cosine"](context)[0] == pytest.approx(cosine, abs=1e-5)
    recent = rows[rows["date"] > rows["date"].max() - pd.Timedelta(days=30)]
    buyers = recent.groupby("item")["user"].nunique().reindex(range(40), fill_value=0)
    assert rules["recent popularity"](context)[0].tolist() == buyers.tolist()


def test_the_directed_graph_sums_one_over_the_distance():
    random = np.random.default_rng(0)
    rows = pd.DataFrame({"user": random.integers(0, 12, 400), "item": random.integers(0, 15, 400)})
    follows = np.zeros((15, 15))
    for _, items in rows.groupby("user")["item"]:
        for (at, first), (later, second) in combinations(enumerate(items), 2):
            if later - at <= 20 and first != second:
                follows[first, second] += 1 / (later - at)
    graph = DirectedGraph.of(read_ratings(rows, ordered=True), GraphRecipe())
    roots = np.sqrt(np.bincount(rows["item"]) + 20)[:, None]
    assert graph.forward.toarray() == pytest.approx(follows / roots, rel=1e-4)
    assert graph.both_ways.toarray() == pytest.approx((follows + follows.T / 2) / roots, rel=1e-4)


def test_unsold_items_have_no_direction_and_move_no_other():
    random = np.random.default_rng(0)
    rows = pd.DataFrame({"user": random.integers(0, 12, 400), "item": random.integers(0, 40, 400)})
    ratings = read_ratings(rows, ordered=True)
    catalogue = read_ratings(pd.DataFrame({"user": 0, "item": range(300)})).items
    wider = ratings.renumbered(ratings.users, np.arange(12), catalogue, np.arange(40))
    basis = DirectedGraph.of(wider, GraphRecipe()).basis
    assert basis[:40] == pytest.approx(DirectedGraph.of(ratings, GraphRecipe()).basis)
    assert not basis[40:].any()


@pytest.mark.parametrize("name", ["InvoiceNo", "order_id", "Basket", "transaction id"])
def test_orders_are_found_by_name_and_follow_the_file(name):
    rows = pd.DataFrame({"user": list("ababa"), name: [9, 9, 2, 7, 9], "item": list("xxyyz")})
    ratings = read_ratings(rows)
    assert (ratings.feedback, ratings.summary()["read_as"]["columns"]["order"]) == (
        "interactions",
        name,
    )
    assert slice_rows(in_orders(ratings.rows(), 2), slice(0, 1)).numbers.tolist() == [0, 0, 1]
    assert read_ratings(rows.rename(columns={name: "ref"}), order_column="ref").events is not None
    assert read_ratings(csr_array(np.eye(2)), feedback="interactions").events is None


def test_the_logistic_regression_is_scikit_learns():
    random = np.random.default_rng(0)
    design = np.column_stack([np.ones(500), random.normal(size=(500, 2))])
    hits = random.random(500) < expit(design @ [-2, 1, 0.5])
    theirs = LogisticRegression(C=0.25, fit_intercept=False, tol=1e-9).fit(design, hits).coef_[0]
    ours = fit_logistic(Trials(design.T, hits, np.ones(500)), np.zeros(3), 4 * np.eye(3))
    assert ours == pytest.approx(theirs, abs=1e-4)
