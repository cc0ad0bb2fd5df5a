"""A list holds one size of a product, and no size of a product that its user has."""

import io

import numpy as np
import pandas as pd
import pytest

import cfgraph
from cfgraph import Recommender
from cfgraph.data.query.request import Request
from tests.ranking import shops
from tests.support import QUICK, frame_of, stars

SIZES = 4
FAST = {"settings": {"preset": "fast"}, **QUICK}


def clothes(users=600, products=80, seed=0):
    """Orders and their catalogue. A customer mostly takes their own size, or else the next."""
    rows = shops.orders(users, products)
    random = np.random.default_rng(seed)
    size = (rows["user"] // 8 + (random.random(len(rows)) < 0.25)) % SIZES
    ids = np.arange(products * SIZES)
    table = pd.DataFrame({"item": ids, "item_group_id": ids // SIZES + 1000, "size": ids % SIZES})
    return rows.assign(item=rows["item"] * SIZES + size), table


@pytest.fixture(scope="module")
def rows():
    return clothes()[0]


@pytest.fixture(scope="module")
def model(rows):
    Recommender(select="none").fit(rows, items=clothes()[1]).save(file := io.BytesIO())
    return cfgraph.load(io.BytesIO(file.getvalue()))


def products_of(frame):
    return pd.MultiIndex.from_arrays([frame["user"], frame["item"] // SIZES])


@pytest.mark.parametrize(
    "rules",
    [{}, {"n": 30}, {"where": "size > 1"}, {"diversity": 0.3}, {"max_per": "item_group_id=2"}],
    ids=str,
)
def test_full_lists_of_distinct_new_products(model, rows, rules):
    lists = model.recommend(range(60), **rules)
    assert set(lists.groupby("user").size()) == {rules.get("n", 10)}
    assert products_of(lists).is_unique
    assert not products_of(lists).isin(products_of(rows)).any()


def test_each_product_is_shown_by_its_best_variant(model, rows):
    pairs = pd.DataFrame({"user": 3, "item": range(80 * SIZES)})
    scored = model.predict(pairs[~products_of(pairs).isin(products_of(rows))])
    best = scored.loc[scored.groupby(scored["item"] // SIZES)["score"].idxmax()]
    assert model.top_n(3, n=5).items.tolist() == best.nlargest(5, "score")["item"].tolist()


def test_repurchases_similar_items_and_audiences(model, rows):
    again = model.recommend(range(60), include_seen=True)
    assert products_of(again).is_unique and products_of(again).isin(products_of(rows)).any()
    similar = model.similar()
    assert (similar["item"] // SIZES != similar["similar"] // SIZES).all()
    assert (
        not similar.assign(similar=similar["similar"] // SIZES)[["item", "similar"]]
        .duplicated()
        .any()
    )
    assert not products_of(model.audience(0, n=999)).isin(products_of(rows)).any()


def test_the_backtest_measures_such_lists(model, rows):
    for record in model._model.learned.calibration.tasks.values():
        offered = model._fitted.default_filter
        for items in record.lists.replay(model._model.graph, Request(n=20), offered).items:
            products = items[items >= 0] // SIZES
            assert len(set(products)) == len(products) >= 10


def test_another_variant_takes_the_place_of_a_barred_one_in_the_backtest(model):
    lists = model._model.learned.calibration.tasks["later"].lists
    offered = model._fitted.default_filter.barring(np.arange(0, 80 * SIZES, SIZES))
    items = lists.replay(model._model.graph, Request(n=3), offered).items
    assert (items >= 0).all() and (items % SIZES > 0).all()


def test_places_for_new_items_go_to_distinct_products(rows):
    table = clothes(products=88)[1]
    table["category"] = "taste " + (table["item"] // SIZES % 8).astype(str)
    lists = Recommender(**FAST).fit(rows, items=table).recommend(range(60), new_items=2)
    assert set(lists.groupby("user").size()) == {10} and products_of(lists).is_unique
    assert (lists["item"].isin(rows["item"]) == (lists["rank"] <= 8)).all()


def test_ratings_too():
    rows = frame_of(stars(40, 60))
    table = pd.DataFrame({"item": range(60), "parent_sku": [f"s{i // 2}" for i in range(60)]})
    model = Recommender(**QUICK).fit(rows[rows["item"] % 5 == rows["user"] % 5], items=table)
    for rank_by in ("relevance", "rating"):
        found = model.top_n(history={0: 5, 7: 4}, n=99, rank_by=rank_by).items
        assert sorted(found // 2) == [1, 2, *range(4, 30)]
    assert 1 in set(model.complete(history={0: 5}).predictions["item"])


@pytest.mark.parametrize(
    ("catalogue", "count"),
    [
        ("Handle,Title,Variant SKU\nh,Hat,a\nh,,b\ni,Tie,c\nj,Cap,d", 3),
        ("ID,Type,SKU,Name,Parent\n7,variable,a,H,\n8,variation,b,S,id:7\n9,variation,c,L,a", 2),
        ('sku,configurable_variations\na,\nb,\nc,"sku=a,size=S|sku=b,size=L"\nd,', 2),
        ("sku,Style Code\na,x\nb,x\nc,y\nd,y", 2),
        ("sku,parent_id\na,0\nb,0\nc,5\nd,5", 3),
        ("sku,product_id\na,1\nb,2\nc,3\nd,4", 4),
    ],
)
def test_the_ways_to_name_a_parent(catalogue, count):
    rows = pd.DataFrame({"user": [0, 0, 1, 1], "sku": list("abcd")})
    model = Recommender(**FAST).fit(rows, items=io.StringIO(catalogue))
    firsts = model.top_n(history=[]).items.tolist()
    assert len(firsts) == count
    with_seen = model.top_n(history=[], include_seen=True).items.tolist()
    assert with_seen[:count] == firsts and len(with_seen) == 4
