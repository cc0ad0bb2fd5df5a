"""The re-ranker, chances and floors, through the public interface."""

import io
import subprocess
import sys
from itertools import pairwise

import numpy as np
import pandas as pd
import pytest
from pandas.testing import assert_frame_equal
from scipy.sparse import csr_matrix
from threadpoolctl import threadpool_info, threadpool_limits

import cfgraph
from benchmarks import floors
from cfgraph import CfgraphError, Recommender
from cfgraph.integrations.implicit import GraphRecommender
from cfgraph.plugin import Features, Learner
from cfgraph.ranking.reranker import boosting
from cfgraph.ranking.reranker import training as reranker
from tests.ranking import shops
from tests.support import QUICK, ROOT, SAMPLE

ROWS = shops.orders()
CUTOFF = shops.START + pd.Timedelta(days=180)
PAST, NEXT = ROWS[ROWS["date"] < CUTOFF], ROWS[ROWS["date"] >= CUTOFF]


@pytest.fixture(scope="module")
def model():
    return Recommender(select="none").fit(PAST)


def with_hits(lists):
    taken = NEXT[["user", "item"]].drop_duplicates().assign(hit=1)
    return lists.merge(taken, how="left").fillna({"hit": 0})


def floor_of(lists, candidates=None):
    visits = floors.next_orders(NEXT)
    if candidates is not None:
        visits = visits[visits["item"].isin(candidates)]
    return floors.segment(floors.outcomes(lists, visits))


@pytest.mark.parametrize(
    "asked",
    [
        {},
        {"include_seen": True},
        {"only_seen": True, "n": 3},
        {"candidates": range(0, 240, 3)},
        {"exclude": PAST["item"].value_counts().index[:30]},
        {"include_seen": True, "min_chance": 0.3},
    ],
    ids=lambda asked: " ".join(asked),
)
def test_chances_add_up_to_the_hits_and_the_floor_holds_for_all_lists(model, asked):
    lists = with_hits(model.recommend(with_bound=True, **asked))
    floor = floor_of(lists, asked.get("candidates"))
    assert 0.8 <= lists["chance"].sum() / lists["hit"].sum() <= 1.25
    assert 0.6 * floor.real <= floor.floor <= floor.real
    assert (set(lists["status"]), set(lists["horizon"])) == ({"approximate"}, {30})
    assert lists["chance"].min() >= asked.get("min_chance", 0)


def test_buy_it_again_lists_own_items_and_beats_the_first_stage(model):
    again, fast = (
        model.recommend(only_seen=True, n=2),
        Recommender(settings={"preset": "fast"}, **QUICK).fit(PAST),
    )
    assert len(again.merge(PAST[["user", "item"]].drop_duplicates())) == len(again) > 1500
    assert (
        with_hits(again)["hit"].mean()
        > 1.2 * with_hits(fast.recommend(only_seen=True, n=2))["hit"].mean()
    )
    assert fast.summary()["second_stage"] is None and fast.recommend([1])["chance"].isna().all()
    with pytest.raises(CfgraphError, match="needs chances"):
        fast.recommend(min_chance=0.1)


def test_a_pair_has_one_score_and_chance_under_any_filter(model):
    listed = model.recommend(range(40), include_seen=True, candidates=range(100))
    listed = listed.dropna(subset="chance").reset_index(drop=True)
    assert_frame_equal(model.predict(listed)[["chance"]], listed[["chance"]])
    assert model.predict([("nobody", 1), (1, "nothing")])["chance"].isna().all()


def test_a_users_further_order_counts_as_their_latest(model):
    user, item = model.recommend(n=1).dropna(subset="chance").iloc[0][["user", "item"]].astype(int)
    history = pd.DataFrame({"item": item, "order": [1, 2, 3]})
    before, after = (model.predict([(user, item)], history=h)["chance"][0] for h in (None, history))
    assert after > 2 * before


def test_explanations_sum_to_the_score_and_name_the_reason(model):
    for row in model.recommend([1, 2, 3], include_seen=True, n=8, because=True).itertuples():
        parts = model.explain(row.user, row.item)
        assert parts["contribution"].sum() == pytest.approx(
            model.predict([(row.user, row.item)])["score"][0]
        )
        assert row.because in ["", *PAST.loc[PAST["user"] == row.user, "item"].astype(str)]
        assert ("own orders" in set(parts["part"])) == (row.because == str(row.item))


def test_a_reason_is_an_item_that_the_user_liked(shop):
    rated = shop._model.ratings.to_frame().rename(columns={"item": "because"})
    reasons = shop.recommend(because=True).merge(rated, on=["user", "because"])
    assert len(reasons) > 3000 and reasons["rating"].min() >= 4


@pytest.mark.slow
def test_the_same_from_a_saved_model_from_any_threads_and_after_an_update(model):
    model.save(file := io.BytesIO())
    early = PAST["date"] < CUTOFF - pd.Timedelta(days=9)
    others = (
        cfgraph.load(io.BytesIO(file.getvalue())),
        Recommender(select="none", threads=3).fit(PAST[early]).update(PAST[~early], retrain=True),
    )
    for other in others:
        assert_frame_equal(
            *(m.recommend(include_seen=True, with_bound=True) for m in (other, model))
        )


def test_the_trees_are_trained_with_one_blas_thread(monkeypatch):
    """BLAS rounds by its number of threads, and the last bit can move a split."""
    seen, build = [], boosting.boost

    def watched(*arguments):
        seen.extend(pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas")
        return build(*arguments)

    monkeypatch.setattr(reranker, "boost", watched)
    with threadpool_limits(2, "blas"):
        Recommender(threads=2, **QUICK).fit(shops.orders(users=200))
    assert set(seen) == {1}


@pytest.mark.slow
def test_it_wins_on_clicks_and_the_adapter_gives_the_same_lists():
    rows = shops.clicks()
    hidden = np.random.default_rng(0).random(len(rows)) < 0.2
    matrix = csr_matrix((np.ones((~hidden).sum()), rows[~hidden].T.to_numpy()), (2000, 600))
    both = [
        Recommender(feedback="interactions", settings={"preset": p}).fit(matrix)
        for p in ("auto", "fast")
    ]
    lists = [each.recommend() for each in both]
    assert both[0].summary()["second_stage"]["ranks_new_items"] and "chance" not in lists[0]
    assert len(lists[0].merge(rows[hidden])) > len(lists[1].merge(rows[hidden]))
    assert "says nothing of the future" in both[0].certify([1])["assumes"][0]
    (adapter := GraphRecommender()).fit(matrix, show_progress=False)
    same = adapter.recommend(np.arange(200), matrix[:200])[0].ravel() == lists[0]["item"][:2000]
    assert same.mean() > 0.99  # a matrix product rounds differently for one row


def test_a_plugin_can_be_a_signal():
    rows = shops.clicks(600, 300)

    @cfgraph.register
    class Oracle(Learner):
        name = "oracle"
        feedback = frozenset(["interactions"])
        needs = frozenset(["prior"])

        def complete(self, task, state):
            agreement = np.bincount(rows["user"], rows["item"].isin(ids[task.rated]))
            return (
                np.isin(ids[task.targets], rows["item"][rows["user"] == agreement.argmax()]) * 1.0
            )

    shown = rows[np.random.default_rng(0).random(len(rows)) < 0.8]
    ids = np.unique(shown["item"])
    model = Recommender(settings={"signals": "oracle"}, **QUICK).fit(shown)
    plain = Recommender(**QUICK).fit(shown)
    hits = [len(each.recommend(n=2).merge(rows)) for each in (model, plain)]
    assert hits[0] > 1.5 * hits[1]


class BestSellers(Learner):
    name = "best-sellers alone"
    feedback = frozenset(["interactions"])
    needs = frozenset(["prior"])

    def complete(self, task, state):
        return task.graph.support[task.targets]


def test_a_plugin_that_knows_only_popularity_gets_good_lists_and_honest_chances(model):
    lists = with_hits(Recommender(learner=BestSellers).fit(PAST).recommend(with_bound=True))
    floor = floor_of(lists)
    assert lists["hit"].sum() >= 0.9 * with_hits(model.recommend())["hit"].sum()
    assert 0.8 <= lists["chance"].sum() / lists["hit"].sum() <= 1.25
    assert 0.6 * floor.real <= floor.floor <= floor.real


def test_a_plugins_feature_is_learned_named_and_saved():
    """Each customer's next order holds the item after their last one, which only it can see."""
    random = np.random.default_rng(0)
    rows = pd.DataFrame({"user": np.arange(400).repeat(7), "step": np.tile(range(7), 400)})
    rows["item"] = (random.integers(0, 4000, 400).repeat(7) + rows["step"]) % 150
    rows["date"] = shops.START + pd.to_timedelta(30 * rows.pop("step") + rows["user"] % 30, "D")

    @cfgraph.register
    class Successor(Features):
        name = "successor"

        def prepare(self, graph, ids, seed):
            return {"numbers": np.array(ids, int)}

        def compute(self, batch, users, items, state):
            latest = [batch.items[a + batch.ages[a:b].argmin()] for a, b in pairwise(batch.indptr)]
            return {
                "is_next": (state["numbers"][items] - state["numbers"][latest][users]) % 150 == 1
            }

    Recommender(**QUICK).fit(rows).save(file := io.BytesIO())
    model = cfgraph.load(io.BytesIO(file.getvalue()))
    assert next(iter(model.summary()["main_features"]["later"])) == "successor.is_next"
    last = rows.groupby("user")["item"].last().to_numpy()
    assert np.mean(model.recommend(n=1)["item"] == (last + 1) % 150) > 0.95


def test_a_plugins_features_go_by_name_and_a_missing_one_is_named():
    @cfgraph.register
    class Remainders(Features):
        name = "remainders"
        divisors = (8, 3)
        is_fickle = False

        def compute(self, batch, users, items, state):
            step = -1 if self.is_fickle and len(items) % 2 else 1
            return {f"by_{each}": items % each for each in self.divisors[::step]}

    rows = shops.orders(400, 120)
    steady = Recommender(**QUICK).fit(rows)
    lists = steady.recommend()
    Remainders.is_fickle = True
    assert_frame_equal(Recommender(**QUICK).fit(rows).recommend(), lists)
    Remainders.divisors = (8,)
    with pytest.raises(CfgraphError, match=r"'remainders\.by_3'"):
        steady.recommend()


def test_a_shop_of_200_customers_comes_to_no_harm():
    found = []
    for seed in range(3):
        rows = shops.orders(200, seed=seed)
        past, later = rows[rows["date"] < CUTOFF], rows[rows["date"] >= CUTOFF][["user", "item"]]
        models = (Recommender(settings={"preset": p}, **QUICK).fit(past) for p in ("auto", "fast"))
        found.append([len(each.recommend().merge(later.drop_duplicates())) for each in models])
    auto, fast = np.sum(found, axis=0)
    assert auto >= 0.95 * fast


def test_the_next_order_without_dates_beside_a_shops_baselines():
    found = cfgraph.evaluate(
        ROWS.drop(columns="date"), include_seen=True, learner="auto", select="none"
    )
    ndcg = found.query("metric == 'ndcg'").set_index("learner")["value"]
    assert set(found["group"]) == {"next order"}
    assert ndcg["diffusion"] > ndcg["own favourites"] > ndcg["ALS"] > ndcg["popularity"]


def test_the_horizon_is_the_shops_to_choose():
    week = Recommender(select="none", horizon=7).fit(shops.orders(400))
    assert set(week.certify([1])["horizon"]) == {7}
    for rows, words in (
        (PAST, "more than the data supports"),
        (PAST[["user", "item"]], "needs dates"),
    ):
        with pytest.raises(CfgraphError, match=words):
            Recommender(horizon=170).fit(rows)
    with pytest.raises(CfgraphError, match="for interactions"):
        Recommender(horizon=7).fit(SAMPLE / "ratings.csv")


def test_huge_quantities_get_a_warning(caplog):
    rows = shops.clicks(200, 100).assign(quantity=1)
    Recommender(weight="count", **QUICK).fit(rows)
    assert "swamp" not in caplog.text
    Recommender(weight="count", **QUICK).fit(
        rows.assign(quantity=np.where(rows.index < 9, 9000, 1))
    )
    assert "swamp" in caplog.text


@pytest.mark.slow
def test_ratings_get_a_second_stage_too_and_answer_without_a_training_library(tmp_path):
    rows = shops.clicks(1600, 300)
    rows["rating"] = np.random.default_rng(0).integers(3, 6, len(rows))
    model = Recommender(settings={"preset": "thorough", "ridge": 1}, **QUICK).fit(rows)
    assert model.summary()["second_stage"]["ranks_new_items"]
    model.save(path := tmp_path / "model.cfg")
    script = (
        "import sys, cfgraph; print(cfgraph.load(sys.argv[1]).top_n(1, n=250).items.tolist());"
        "sys.exit('sklearn' in sys.modules)"
    )
    printed = subprocess.run(
        [sys.executable, "-c", script, path], check=True, capture_output=True, cwd=ROOT
    )
    listed = model.recommend([1], n=250)["item"].tolist()
    assert printed.stdout.decode().strip() == str(listed) and len(set(listed)) == 250


def test_a_calibration_file_is_replayed_with_the_second_stage():
    past, later = (rows[rows["user"] < 600] for rows in (PAST, NEXT))
    model = Recommender(select="none").fit(past, calibrate_on=later)
    lists = with_hits(model.recommend(include_seen=True, min_chance=0.3, with_bound=True))
    floor = floor_of(lists)
    assert 0.6 * floor.real <= floor.floor <= floor.real
