import numpy as np
import pandas as pd
import pytest

pytest.importorskip("lenskit", reason="LensKit is installed and tested by .ci/lenskit")

from lenskit import recommend
from lenskit.data import ItemList, RecQuery, from_interactions_df
from lenskit.pipeline import topn_pipeline
from lenskit.testing import BasicComponentTests, ScorerTests

from cfgraph import Recommender
from cfgraph.integrations.lenskit import GraphScorer
from tests.support import SAMPLE, frame_of, stars


@pytest.fixture(scope="module")
def ml_ratings():
    """Stands in for the data set of that name, which LensKit does not ship."""
    frame = frame_of(stars(150, 160, density=0.25)).rename(
        columns={"user": "user_id", "item": "item_id"}
    )
    return frame.assign(
        timestamp=pd.to_datetime(
            np.random.default_rng(0).integers(1.6e9, 1.7e9, len(frame)), unit="s"
        )
    )


@pytest.fixture(scope="module")
def ml_ds(ml_ratings):
    return from_interactions_df(ml_ratings)


@pytest.fixture
def ml_100k(ml_ratings):
    return ml_ratings


@pytest.fixture
def rng():
    return np.random.default_rng(0)


class TestRelevance(BasicComponentTests, ScorerTests):
    component, can_score = GraphScorer, "all"
    configs = ({"score": "rating", "settings": {"ridge": 0.5}},)


class TestRatings(ScorerTests):
    component, can_score, expected_rmse = GraphScorer, "all", 0.9
    config = GraphScorer.validate_config({"score": "rating"})


@pytest.mark.parametrize("columns", [4, 2], ids=["ratings", "clicks"])
def test_a_pipeline_lists_what_the_library_does(ml_ratings, columns):
    frame, pipeline = ml_ratings.iloc[:, :columns], topn_pipeline(GraphScorer())
    pipeline.train(from_interactions_df(frame))
    model = Recommender(calibrate=False).fit(frame)
    assert recommend(pipeline, 7, n=5).ids().tolist() == model.recommend([7], n=5)["item"].tolist()
    basket = RecQuery(history_items=ItemList([3, 9]))
    assert (
        recommend(pipeline, basket, n=5).ids().tolist()
        == model.recommend(history=[3, 9], n=5)["item"].tolist()
    )


def test_context_items_are_the_cart_in_progress():
    frame = pd.read_csv(SAMPLE / "orders.csv").dropna().query("Quantity > 0 and SKU != 'postage'")
    frame = pd.DataFrame(
        {
            "user_id": frame["CustomerID"].astype(int),
            "item_id": frame["SKU"],
            "timestamp": pd.to_datetime(frame["OrderDate"]),
        }
    ).drop_duplicates(["user_id", "item_id"])
    scorer = GraphScorer()
    scorer.train(from_interactions_df(frame))
    model = Recommender(calibrate=False).fit(frame)
    cart = ["whisk", "wok"]
    for user in (None, 10116):
        expected = model.top_n(user, history=cart).items
        query = RecQuery(user_id=user, context_items=ItemList(cart))
        scores = scorer(query, ItemList(expected)).scores()
        assert (np.diff(scores) <= 0).all()


@pytest.mark.parametrize("columns", [4, 3], ids=["dated", "undated"])
@pytest.mark.parametrize("source", ["session_items", "context_items"])
def test_a_session_adds_to_a_raters_history(ml_ratings, source, columns):
    frame = ml_ratings.iloc[:, :columns]
    scorer = GraphScorer(score="rating", select="none")
    scorer.train(from_interactions_df(frame))
    model = Recommender(calibrate=False, select="none").fit(frame)
    own = frame.query("user_id == 7")
    new, *targets = np.setdiff1d(frame["item_id"], own["item_id"])[:20].tolist()
    pairs = [(7, item) for item in targets]
    history = ItemList(own["item_id"].to_numpy(), rating=own["rating"].to_numpy())
    for given, added in (
        (ItemList([new]), [new]),
        (ItemList([new], rating=[1.0]), {new: 1}),
        (ItemList(history.ids()[:1]), history.ids()[:1].tolist()),
    ):
        expected = model.predict(pairs, history=added)["prediction"].to_numpy()
        for looked_up in (None, history):
            query = RecQuery(user_id=7, history_items=looked_up, **{source: given})
            assert scorer(query, ItemList(targets)).scores() == pytest.approx(expected, abs=1e-4)


def test_a_query_source_names_the_only_items(ml_ds):
    scorer = GraphScorer(score="rating", select="none")
    scorer.train(ml_ds)
    session, items = ItemList([3], rating=[1.0]), ItemList([5, 6, 8])
    only = RecQuery(user_id=7, session_items=session, query_source="session")
    instead = RecQuery(user_id=7, history_items=session)
    assert scorer(only, items).scores() == pytest.approx(scorer(instead, items).scores())


def test_fees_are_scored_like_any_candidate():
    frame = pd.read_csv(SAMPLE / "orders.csv").dropna(subset=["CustomerID"])
    frame = pd.DataFrame({"user_id": frame["CustomerID"].astype(int), "item_id": frame["SKU"]})
    scorer = GraphScorer(select="none")
    scorer.train(from_interactions_df(frame.drop_duplicates()))
    assert len(scorer._engine.unavailable.fees) == 1
    assert scorer(ItemList(["wok"]), ItemList(["postage"])).scores()[0] > 0
