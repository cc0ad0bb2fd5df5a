"""The catalogue, rules, guests, kinds of event and audiences."""

import io

import numpy as np
import pandas as pd
import pytest
from pandas.testing import assert_frame_equal

import cfgraph
from benchmarks import floors
from cfgraph import CfgraphError, Recommender
from tests.ranking import shops
from tests.support import QUICK, frame_of, stars

TASTES = ["garden", "tea", "wool", "chess", "bread", "river", "paint", "violin"]
NEW = list(range(240, 248))
CUTOFF = shops.START + pd.Timedelta(days=180)


def catalogue(size=248):
    items = np.arange(size)
    return pd.DataFrame(
        {
            "item": items,
            "title": [f"{TASTES[i % 8]} {['set', 'box', 'kit'][i % 3]} no{i}" for i in items],
            "category": np.array(TASTES)[items % 8],
            "price": [f"£{2 + i % 5}.50" for i in items],
            "units in stock": items % 5,
        }
    )


@pytest.fixture(scope="module")
def rows():
    return shops.orders()


@pytest.fixture(scope="module")
def model(rows):
    Recommender(select="none").fit(rows[rows["date"] < CUTOFF], items=catalogue()).save(
        file := io.BytesIO()
    )
    return cfgraph.load(io.BytesIO(file.getvalue()))


def test_an_unsold_item_goes_to_those_who_like_its_kind(model):
    best = model.recommend(candidates=NEW, n=1, because=True, include_unavailable=True)
    assert np.mean(best["item"] % 8 == best["user"] % 8) > 0.85
    assert np.mean(best["because"].astype(int) % 8 == best["item"] % 8) > 0.95
    assert model.recommend(history=[1, 25, 49], new_items=1)["item"].tolist()[9:] == [241]
    assert set(model.similar(241, n=5)["similar"] % 8) == {1}
    user, item, score = model.recommend(9, new_items=1).iloc[-1][["user", "item", "score"]]
    assert model.predict([(user, item)])["score"][0] == pytest.approx(score)
    parts = model.explain(user, item)
    assert "catalogue" in set(parts["part"])
    assert parts["contribution"].sum() == pytest.approx(
        model.predict([(user, item)])["score"][0], abs=1e-6
    )


def test_sales_take_over_from_the_description(rows):
    """Item 240 is described as garden, and then bought by those who like tea."""
    model = Recommender(settings={"preset": "fast"}, **QUICK).fit(rows, items=catalogue())

    def place(history):
        listed = model.recommend(history=history, n=999, include_unavailable=True)
        return listed["item"].tolist().index(240)

    garden, tea = [0, 24, 48], [1, 25, 49]
    assert model.top_n(history=garden, new_items=1, include_unavailable=True).items[-1] == 240
    assert place(tea) > 230
    buyers = rows[rows["user"] % 8 == 1].drop_duplicates("user", keep="last")
    model.update(buyers.assign(item=240))
    assert place(tea) < 20 < place(garden)


def test_the_catalogue_predicts_the_rating_of_an_unrated_item():
    random = np.random.default_rng(0)
    liking = random.normal(3, 1, (300, 8))
    user, item = np.nonzero(random.random((300, 80)) < 0.3)
    rated = pd.DataFrame({"user": user, "item": item, "rating": liking[user, item % 8].clip(1, 5)})
    train, test = rated[item < 72], rated[item >= 72]

    def error(**inputs):
        found = Recommender(calibrate=False).fit(train, **inputs).predict(test)["prediction"]
        return np.mean((found - test["rating"].to_numpy()) ** 2) ** 0.5

    assert error(items=catalogue(80)) < 0.5 * error()
    assert error(features=catalogue(80)[["item", "title"]]) < 0.8 * error()


@pytest.mark.parametrize(
    ("rule", "query"),
    [
        ("units in stock > 0", "item % 5 > 0"),
        ("price<=3.5", "item % 5 <= 1"),
        ("category = Tea", "item % 8 == 1"),
        ("category != 'tea'", "item % 8 != 1"),
        ("category in tea, wool", "item % 8 in (1, 2)"),
        ("category not in (tea, wool)", "item % 8 not in (1, 2)"),
        (["title contains box", "Price == 2.5"], "item % 15 == 10"),
    ],
)
def test_where(model, rule, query):
    found = model.recommend(history=[], n=999, where=rule, include_unavailable=True)["item"]
    assert set(found) == set(catalogue().query(query)["item"])


@pytest.mark.parametrize(
    ("rules", "words"),
    [
        ({"where": "colour = red"}, "'colour', which the catalogue lacks"),
        ({"max_per": {"colour": 1}}, "'colour', which the catalogue lacks"),
        ({"where": "price"}, "COLUMN OP VALUE"),
        ({"where": "price > __import__('os').getpid()"}, "holds numbers"),
        ({"where": "category > 3"}, "holds text"),
        ({"max_per": "category=0"}, "at least 1"),
        ({"diversity": 2}, "from 0 to 1"),
    ],
)
def test_a_bad_rule_is_refused(model, rules, words):
    with pytest.raises(CfgraphError, match=words):
        model.recommend(3, **rules)


def test_a_rule_needs_a_catalogue(orders):
    with pytest.raises(CfgraphError, match="needs a catalogue"):
        orders.recommend(where="stock > 0")


def test_limits_take_the_best_that_fit_and_keep_lists_full(model):
    users = list(range(40))
    found = model.recommend(users, max_per={"category": 2}, where="units in stock > 0")
    assert set(found.groupby("user").size()) == {10}
    assert found.groupby(["user", found["item"] % 8]).size().max() == 2
    deep = model.recommend(users, n=999, where="units in stock > 0")
    greedy = deep[deep.groupby(["user", deep["item"] % 8]).cumcount() < 2].groupby("user").head(10)
    assert np.mean(found["item"].to_numpy() == greedy["item"].to_numpy()) > 0.9
    assert len(model.top_n(history=[1, 9], max_per="category=1").items) == 8


def test_diversity_spreads_a_list(model):
    kinds = [
        model.recommend(range(80), diversity=d)
        .eval("kind = item % 8")
        .groupby("user")["kind"]
        .nunique()
        .mean()
        for d in (0, 0.5, 0.9)
    ]
    assert kinds[0] + 0.5 < kinds[1] < kinds[2]


@pytest.mark.parametrize(
    "rules",
    [
        {"max_per": {"category": 1}},
        {"diversity": 0.9},
        {"where": "units in stock > 2", "max_per": {"category": 2}, "min_chance": 0.01},
    ],
    ids=str,
)
def test_the_floor_is_about_the_lists_that_the_rules_make(model, rows, rules):
    lists = model.recommend(with_bound=True, **rules)
    visits = floors.next_orders(rows[rows["date"] >= CUTOFF])
    if "where" in rules:  # only a visit with an item that passes counts
        passing = model.recommend(history=[], where=rules["where"], n=999)["item"]
        visits = visits[visits["item"].isin(passing)]
    _, floor, hit, _ = floors.segment(floors.outcomes(lists, visits))
    assert set(lists["status"]) == {"approximate"}
    assert 0.5 * hit < floor <= hit
    assert floor < model.recommend(n=10, with_bound=True)["value"].mean() or "min_chance" in rules


def test_rules_on_ratings():
    model = Recommender(select="none").fit(frame_of(stars(300, 40, 0.3)), items=catalogue(40))
    found = model.recommend(history={1: 5}, n=6, max_per={"category": 1}, where="price < 6")
    assert found["item"].mod(8).nunique() == 6 and found["item"].mod(5).max() < 4
    assert (found["lower"] < found["prediction"]).all()
    bounds = model.certify(3, max_risk=0.5, max_per={"category": 1}, bounds=["calibrated"])
    assert bounds.set_index("scope")["status"]["list"] == "heuristic"


def test_new_stock_needs_no_new_fit(model, monkeypatch):
    model.save(file := io.BytesIO())
    copy = cfgraph.load(io.BytesIO(file.getvalue()))
    monkeypatch.delattr("cfgraph.model.update.update.refitted")
    copy.update(items=catalogue().assign(**{"units in stock": np.arange(248) == 7}))
    assert copy.recommend(history=[], where="units in stock > 0")["item"].tolist() == [7]


def test_a_replaced_catalogue_takes_its_unsold_items_along(rows):
    model = Recommender(settings={"preset": "fast"}, **QUICK).fit(rows, items=catalogue())
    model.update(items=catalogue(244))
    assert model.recommend(history=[], n=999)["item"].max() == 243


def test_fees_are_pointed_out_and_stay_ignored(rows, cli, tmp_path):
    rows = rows[:3000].assign(title="Manual coffee grinder").astype({"item": str})
    fees = rows.drop_duplicates(["user", "order"]).assign(item="P1", title="Postage & packing")
    pd.concat([rows, fees]).to_csv(path := tmp_path / "orders.csv", index=False)
    assert cli.json("inspect", path)["likely_fees"] == ["P1"]
    model = Recommender(settings={"preset": "fast"}, **QUICK).fit(path, ignore_items=["P1"])
    model.update(pd.concat([rows[:9], fees[:2]]).assign(user=9999))
    assert "P1" not in set(model.recommend(history=[], n=999)["item"])


def test_guests_teach_the_graph_and_are_no_users(rows):
    guests = pd.DataFrame({"order": np.arange(100, 130).repeat(2), "item": [3, 500] * 30})
    both = pd.concat([rows[:3000], guests.assign(date=CUTOFF)])
    model = Recommender(settings={"preset": "fast"}, **QUICK).fit(both)
    facts, alone = model.summary(), cfgraph.read_ratings(rows[:3000]).summary()
    assert [facts[k] for k in ("users", "items", "ratings")] == [
        alone[k] for k in ("users", "items", "ratings")
    ]
    assert facts["guest_orders"] == 30 and model.recommend(n=1)["user"].nunique() == facts["users"]
    assert model.top_n(history=[500], n=1).items.tolist() == [3]
    assert model.similar(3, by="orders", n=1)["similar"].tolist() == [500]
    assert model.update(both).summary() == facts


def test_bought_together_is_a_cosine_over_orders(model, rows):
    rows = rows.assign(order=rows["date"])  # orders of the very same moment are one
    held = pd.crosstab(
        [rows["user"], rows["order"]], rows["item"].where(rows["date"] < CUTOFF)
    ).to_numpy(float)
    both = np.sign(held).T @ np.sign(held)
    expected = both / np.sqrt(np.outer(*[np.diag(both) + 5] * 2)) * (1 - np.eye(240))
    found = model.similar(range(240), by="orders", n=3, include_unavailable=True)
    assert found["similarity"].to_numpy() == pytest.approx(np.sort(expected)[:, :-4:-1].ravel())


@pytest.mark.parametrize("by", ["users", "orders", "content"])
def test_similar_answers_many_items_as_it_does_one(model, by):
    each = pd.concat([model.similar(item, by=by) for item in (5, 2)], ignore_index=True)
    assert_frame_equal(model.similar([5, 2], by=by)[each.columns], each, atol=1e-6)


def events():
    rows = [(u, i, "purchase") for u in range(30) for i in (u % 5, 5 + u % 5)]
    rows += [("v", 0, "Product Viewed")] * 9 + [
        ("v", 1, "add_to_cart"),
        ("v", 2, "Order Completed"),
    ]
    rows += [("v", 3, "remove_from_cart"), ("v", 4, "purchase"), ("v", 4, "refund")]
    return pd.DataFrame(rows, columns=["user", "item", "event_type"]).astype(str)


def test_kinds_of_event():
    ratings = cfgraph.read_ratings(events())
    counts = {"purchase": 62, "view": 9, "cart": 1, "removal": 1, "refund": 1}
    assert ratings.summary()["events"] == counts
    own = ratings.to_frame().query("user == 'v'")
    assert dict(zip(own["item"], own["count"], strict=True)) == {"0": 0.15, "1": 0.5, "2": 1}

    def order(**options):
        model = Recommender(settings={"filter": "step"}, **QUICK).fit(events(), **options)
        listed = model.recommend("v", n=99)["item"].tolist()
        assert {"0", "1"} <= {*listed} and not {"2", "4"} & {*listed}
        return [item for item in listed if item in "567"]

    assert order() == ["7", "6", "5"]
    assert order(event_weight={"view": 4, "cart": 1, "purchase": 5}) == ["7", "5", "6"]
    with pytest.raises(CfgraphError, match="cannot make 'removal' count"):
        order(event_weight={"removal": 1})


def test_the_second_stage_learns_that_a_cart_comes_before_a_purchase(rows):
    rows = rows[rows["user"] < 600].drop(columns="order")
    carts = rows.assign(event="cart", date=rows["date"] - pd.Timedelta(days=15))
    log = pd.concat([rows.assign(event="purchase"), carts])
    model = Recommender(select="none").fit(log[log["date"] < CUTOFF])
    lists = model.recommend(n=3).query("chance > 0.5")
    assert len(lists) > 100
    assert len(
        lists.merge(rows[rows["date"] >= CUTOFF].drop_duplicates(["user", "item"]))
    ) > 0.8 * len(lists)


def test_an_audience_is_ordered_by_chances_that_come_true(model, rows):
    found = model.audience(range(240), n=20)
    assert list(found) == ["item", "rank", "user", "score", "chance"]
    assert found.merge(rows[rows["date"] < CUTOFF]).empty
    assert found.groupby("item")["chance"].is_monotonic_decreasing.all()
    # Of everyone, as the audience was: another batch rounds its 32-bit products differently.
    pairs = model.recommend(n=1)[["user"]].merge(pd.DataFrame({"item": range(240)}), "cross")
    predicted = found[["user", "item"]].merge(model.predict(pairs), "left")
    assert found["chance"].tolist() == pytest.approx(predicted["chance"].tolist())
    real = len(found.merge(rows[rows["date"] >= CUTOFF].drop_duplicates(["user", "item"])))
    assert 0.6 < found["chance"].sum() / real < 1.6
    alone = model.predict(pd.DataFrame({"user": model.recommend(n=1)["user"], "item": 130}))
    alone = alone[~alone["user"].isin(rows.query("date < @CUTOFF and item == 130")["user"])]
    best = alone["chance"].nlargest(20).tolist()
    assert found.query("item == 130")["chance"].tolist() == pytest.approx(best)


def test_no_floor_rests_on_items_that_have_stopped_selling(rows):
    has_gone = (rows["item"] < 80) & (rows["date"] > CUTOFF - pd.Timedelta(days=20))
    model = Recommender(select="none").fit(rows[~has_gone & (rows["date"] < CUTOFF)])
    assert model.certify(0, candidates=range(80))["status"][0] == "heuristic"
    assert model.certify(0, candidates=range(80, 240))["value"][0] > 0.05
