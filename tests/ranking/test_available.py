"""Lists hold only what can be sold, and nothing that their user has turned down."""

import numpy as np
import pandas as pd
import pytest

from benchmarks import shops as simulated
from cfgraph import Recommender, read_ratings
from cfgraph.data.orders.availability import stopped_items
from tests.ranking import shops
from tests.support import QUICK, SAMPLE, frame_of, stars

FAST = {"settings": {"preset": "fast"}, **QUICK}


@pytest.fixture(scope="module")
def sample():
    return Recommender(**QUICK).fit(SAMPLE / "orders.csv", items=SAMPLE / "products.csv")


def test_fees_and_items_without_stock_are_left_out_everywhere(sample, caplog):
    products = pd.read_csv(SAMPLE / "products.csv")
    gone = {"postage", *products.query("stock == 0")["item"]}
    lists = sample.recommend(because=True)
    (notice,) = caplog.messages
    assert "1 fee ('postage')" in notice and f"{len(gone) - 1} items that the catalogue" in notice
    assert set(lists.groupby("user").size()) == {10}
    assert not gone & {*lists["item"], *lists["because"], *sample.similar()["similar"]}
    assert not gone & {*sample.recommend(include_seen=True)["item"]}
    assert not gone & {*sample.top_n(history=["whisk"], n=99).items}
    assert gone < {
        *sample.recommend(10116, n=999, include_seen=True, include_unavailable=True)["item"]
    }
    assert gone < {*sample.similar(n=99, include_unavailable=True)["similar"]}
    assert gone - {"postage"} < {*sample.complete(history=["whisk"]).predictions["item"]}


@pytest.mark.parametrize(
    ("column", "cells"),
    [
        ("availability", ["in stock", "out_of_stock", "preorder"]),
        ("availability", ["https://schema.org/InStock", "https://schema.org/OutOfStock", ""]),
        ("Status", ["active", "draft", "active"]),
        ("In stock?", [1, 0, 1]),
        ("Variant Inventory Qty", [4, -1, None]),
        ("is_active", ["true", "false", "true"]),
        ("Discontinued", ["no", "yes", "no"]),
        ("Lagerbestand", [3, 0, 9]),
    ],
)
def test_the_ways_in_which_a_catalogue_marks_an_item(column, cells):
    rows = pd.DataFrame({"user": [1, 1, 2, 2, 3], "item": list("abcab")})
    model = Recommender(**FAST).fit(rows, items=pd.DataFrame({"item": list("abc"), column: cells}))
    assert set(model.top_n(history=[]).items) == {"a", "c"}


def test_stock_that_is_not_counted_or_on_backorder_bars_nothing():
    rows = pd.DataFrame({"user": [1, 1, 2], "item": list("abb")})
    for columns in ({"stock": [0, 0]}, {"stock": [0, 2], "backorders": ["yes", "no"]}):
        model = Recommender(**FAST).fit(rows, items=pd.DataFrame({"item": list("ab"), **columns}))
        assert set(model.top_n(history=[]).items) == {"a", "b"}


def test_ratings_obey_the_stock_too():
    items = pd.DataFrame({"item": range(15), "stock": np.arange(15) % 2})
    model = Recommender(**QUICK).fit(frame_of(stars()), items=items)
    assert set(model.recommend()["item"] % 2) == {1}


@pytest.mark.parametrize("title", ["The Delivery", "Delivery", "Free Samples", "The Commission"])
def test_a_film_is_no_fee(title):
    rows = shops.orders(60, 40)
    rows["title"] = np.where(rows["item"] == 7, title, "Film " + rows["item"].astype(str))
    assert "likely_fees" not in read_ratings(rows).summary()
    named = rows.assign(item=rows.pop("title"))
    assert "likely_fees" not in read_ratings(named).summary()


def test_a_line_on_every_bill_is_a_fee_whatever_its_code():
    rows = shops.orders(60, 40).assign(title="Mug")
    bills = rows.drop_duplicates(["user", "order"]).assign(item=999, title="Delivery")
    assert read_ratings(pd.concat([rows, bills])).summary()["likely_fees"] == ["999"]


def test_items_that_stopped_selling_are_left_out_unless_they_are_in_stock():
    rows = simulated.shop(1500, 300, shelf_life=90)
    by_item = rows.groupby("item")["date"]
    is_gone = by_item.max() < rows["date"].max() - pd.Timedelta(days=30)
    gone = is_gone.index[is_gone & (by_item.nunique() >= 10)]
    model = Recommender(**FAST).fit(rows)
    assert model.recommend(only_seen=True, include_unavailable=True)["item"].isin(gone).mean() > 0.5
    assert model.recommend(only_seen=True)["item"].isin(gone).mean() < 0.02
    model.update(items=pd.DataFrame({"item": gone[:1], "stock": 5}))
    assert model.top_n(history=[], candidates=gone[:1]).items.tolist() == [gone[0]]


def test_neither_a_holiday_nor_a_slow_seller_stops_anything():
    rows = simulated.shop(1500, 300)
    rows.loc[rows["date"] > "2023-12-25", "date"] += pd.Timedelta(days=21)
    assert stopped_items(read_ratings(rows)).sum() <= 2


@pytest.mark.slow
def test_a_table_full_of_dead_products_costs_no_hits():
    rows = shops.orders(500)
    is_past = rows["date"] < shops.START + pd.Timedelta(days=180)
    ids = np.arange(720)
    table = pd.DataFrame({"item": ids, "category": "taste " + (ids % 8).astype(str)})
    later = rows.loc[~is_past, ["user", "item"]].drop_duplicates()
    plain, listed = (Recommender(**QUICK).fit(rows[is_past], items=each) for each in (None, table))
    assert (listed.recommend()["item"] >= 240).mean() < 0.01
    assert len(listed.recommend().merge(later)) >= 0.9 * len(plain.recommend().merge(later))
    for rules in ({}, {"max_per": {"category": 3}}):
        lists = listed.recommend(new_items=2, **rules)
        assert ((lists["item"] >= 240) == (lists["rank"] > 8)).all()
        assert len(lists) == 10 * lists["user"].nunique()
        assert lists.query("rank > 8").eval("item % 8 == user % 8").mean() > 0.7


@pytest.mark.parametrize("refusal", ["dislike", "hide", "not interested"])
def test_what_a_user_turned_down_is_never_offered_to_them(refusal):
    rows = [(user, item, "purchase") for user in range(20) for item in ("a", "b", f"c{user % 5}")]
    rows += [
        ("z", "a", "purchase"),
        ("z", "b", refusal),
        ("y", "b", "purchase"),
        ("y", "b", refusal),
    ]
    model = Recommender(**FAST).fit(
        pd.DataFrame(rows, columns=["user", "item", "event"]).astype(str)
    )
    assert "b" not in set(model.recommend(["z", "y"], include_seen=True)["item"])
    assert "z" not in set(model.audience("b")["user"])
    assert model.top_n(history=["a"]).items[0] == "b"
    assert "b" not in model.top_n(history=["a", {"item": "b", "event": refusal}]).items


def test_a_low_rating_is_not_offered_again(shop):
    listed = shop.top_n(history={"whisk": 1, "wok": 5}, n=999, include_seen=True).items
    assert "wok" in listed and "whisk" not in listed
