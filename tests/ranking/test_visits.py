"""Carts, sessions and the next item."""

import io
import re

import numpy as np
import pandas as pd
import pytest
from pandas.testing import assert_frame_equal

import cfgraph
from benchmarks import carts, orders
from benchmarks import shops as simulated
from cfgraph import Recommender
from tests.ranking.shops import walks
from tests.support import QUICK

ROWS = simulated.shop(1500, 200)
PAST, LATER = orders.sides(ROWS, "2023-11-01")


@pytest.fixture(scope="module")
def model():
    return Recommender(select="none").fit(PAST)


@pytest.mark.parametrize("size", [1, 3])
def test_a_cart_is_filled_as_well_as_by_the_best_simple_rule(model, size):
    ours, *rules = carts.cart_quality(model, PAST, LATER, size).values()
    assert ours > 0.93 * max(rules) and ours > 1.3 * rules[0]


def test_a_cart_steers_a_known_customer_at_once(model):
    """Orders have a theme of ten items, which the customer's past knows nothing of."""
    users = PAST.loc[~PAST["user"].isin(PAST.query("150 <= item < 160")["user"]), "user"].unique()[
        :100
    ]
    shares = [
        model.recommend(users, history=history)["item"].between(150, 159).mean()
        for history in (None, [150, 153, 157])
    ]
    assert shares[1] > max(0.25, 4 * shares[0])


def test_each_sentence_names_its_own_event(model, cli, tmp_path):
    first_order = pd.DataFrame({"item": [1, 2], "date": "2023-10-31"})
    assert "carts that go on" in model.certify(history=[1, 2])["assumes"][0]
    assert "who order in the next 30 days" in model.certify(history=first_order)["assumes"][0]
    model.save(path := tmp_path / "model.cfg")
    one = " ".join(cli("recommend", path, "--history", "1,2").stdout.split())
    assert "in the same order (95% sure" in one and "Estimate, not a promise" in one
    many = " ".join(cli("recommend", path).stdout.split())
    lists = model.recommend(with_bound=True).query("rank == 1")
    floor = np.floor(100 * lists["value"].mean())
    promise = f"at least {floor:.0f}% are expected to have a listed item in their next order"
    assert many.count("95% sure") == 1 and promise in many
    estimate = re.search(r"([\d,]+) of the ([\d,]+) will buy .* probably (\d+) to (\d+)", many)
    buyers, customers, lower, upper = (int(each.replace(",", "")) for each in estimate.groups())
    assert buyers == pytest.approx(lists["list_chance"].sum(), rel=0.05) and customers == len(lists)
    assert lower < lists["list_chance_lower"].sum() < buyers < upper


def test_a_viewed_item_is_not_taken_for_a_bought_one(model):
    viewed = model.top_n(history=[{"item": 3, "event": "view"}, 5], n=999).items
    assert 3 in viewed and 5 not in viewed


def test_visits_and_finished_histories_mix_in_one_call(model):
    history = pd.DataFrame({"user": ["a", "b"], "item": [1, 2], "date": ["2023-10-30", None]})
    each = [
        model.recommend(history=[{"item": 1, "time": "2023-10-30"}]),
        model.recommend(history=[2]),
    ]
    together = model.recommend(["a", "b", "c"], history=history)
    assert together["item"][:20].tolist() == pd.concat(each)["item"].tolist()
    assert together["fallback"].tolist() == [""] * 20 + ["popular items"] * 10


def test_a_till_without_customers_serves_carts():
    till = Recommender(**QUICK).fit(PAST[["order", "item"]].rename(columns={"order": "receipt"}))
    assert till.recommend(history=[150, 153, 157])["item"].between(150, 159).sum() >= 3


def test_the_scorecard_compares_each_question_with_the_best_rule(model):
    card = pd.DataFrame(model.summary()["scorecard"])
    assert card["question"].str.contains("cart").sum() == 2 and len(card) == 4
    assert (card["cfgraph"] > 0.9 * card["rule"]).all()


def test_the_blend_serves_alone_where_the_trees_lose(monkeypatch):
    sound = cfgraph.ranking.reranker.training.boost

    def spoiled(train, *more):
        examples, odds = train
        return sound((examples._replace(hits=~examples.hits), odds), *more)

    monkeypatch.setattr("cfgraph.ranking.reranker.training.boost", spoiled)
    model = Recommender(**QUICK).fit(PAST)
    ours, *rules = carts.cart_quality(model, PAST, LATER, 1).values()
    assert model.summary()["second_stage"]["trees"] == 0 and ours > 0.93 * max(rules)


def test_the_order_of_a_session_decides(walker):
    assert walker.top_n(history=[10, 50]).items[0] == 51
    assert walker.top_n(history=[50, 10]).items[0] == 11
    assert walker.top_n(0, history=[70]).items[0] == 71
    last = walks().groupby("user")["item"].last().to_numpy()
    lists = walker.recommend(n=1)
    assert np.mean(lists["item"] == (last + 1) % 120) > 0.9
    assert lists["chance"].mean() == pytest.approx(0.7, abs=0.1)


def test_dated_clicks_need_no_option_and_a_pause_ends_a_session():
    rows = walks()
    minutes = rows["user"] * 300 + rows.groupby("user").cumcount()
    rows = rows.assign(
        user=rows["user"] % 150, time=simulated.START + pd.to_timedelta(minutes, "min")
    )
    for settings in ({}, {"preset": "fast"}):
        model = Recommender(settings=settings, **QUICK).fit(rows)
        assert [model.top_n(history=h).items[0] for h in ([10, 50], [50, 10])] == [51, 11]


def test_an_order_that_is_noise_does_no_harm():
    rows = PAST[["user", "item"]].drop_duplicates().sample(frac=1, random_state=0)
    is_last = (rows.groupby("user").cumcount(ascending=False) == 0) & rows.duplicated("user")
    ordered, plain = (
        len(Recommender(**QUICK).fit(rows[~is_last], ordered=each).recommend().merge(rows[is_last]))
        for each in (True, False)
    )
    assert ordered > 0.93 * plain


def test_a_saved_model_answers_visits_alike(model, walker):
    for each in (model, walker):
        each.save(file := io.BytesIO())
        both = each, cfgraph.load(io.BytesIO(file.getvalue()))
        assert_frame_equal(
            *(m.recommend([0, "new"], history=[3, 9], with_bound=True) for m in both)
        )


def test_evaluate_measures_each_question_beside_its_rules():
    found = cfgraph.evaluate(walks(), ordered=True, learner="auto").query("metric == 'ndcg'")
    ndcg = found.set_index("learner")["value"]
    assert set(found["group"]) == {"next item"}
    assert ndcg["diffusion"] > 0.97 * ndcg["usual next items"] > ndcg["ALS"]


def test_what_everybody_buys_is_no_reason_and_a_repurchase_says_when():
    bananas = PAST.drop_duplicates("order").sample(frac=0.7, random_state=0).assign(item=999)
    rows = pd.concat([PAST, bananas])
    model = Recommender(**QUICK).fit(rows)
    lists = model.recommend(because=True)
    assert (lists["because"] == "999").mean() < 0.01 and (lists["because"] != "").mean() > 0.5
    again = model.recommend(only_seen=True, because=True, n=1).set_index(["user", "item"])
    truth = rows.groupby(["user", "item"])["date"].agg(["nunique", "max"]).loc[again.index]
    assert again["times_bought"].tolist() == truth["nunique"].tolist()
    assert again["last_bought"].tolist() == truth["max"].dt.strftime("%Y-%m-%d").tolist()


def test_similar_goes_by_orders_where_they_have_several_lines(model, shop):
    assert_frame_equal(model.similar(5), model.similar(5, by="orders"))
    assert_frame_equal(shop.similar("wok"), shop.similar("wok", by="users"))
