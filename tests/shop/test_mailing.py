"""Lists by value, and the draw of a control group, on the sample shop."""

import io
from copy import copy

import numpy as np
import pandas as pd
import pytest

import cfgraph
from cfgraph import CfgraphError
from cfgraph.data.query.filters import ItemFilter
from cfgraph.data.query.request import Request
from cfgraph.ranking.tasks import LATER
from tests.support import SAMPLE

PRODUCTS = pd.read_csv(SAMPLE / "products.csv", index_col="item")
NEW_ORDERS = SAMPLE / "new_orders.csv"


@pytest.fixture(scope="module")
def month():
    """A model until the end of October, with margins that are unlike the prices, and November."""
    rows = pd.read_csv(SAMPLE / "orders.csv", dtype={"CustomerID": str})
    margins = np.random.default_rng(0).lognormal(1, 1, len(PRODUCTS))
    items = PRODUCTS.assign(margin=margins).reset_index()
    model = cfgraph.Recommender().fit(rows[rows["OrderDate"] < "2025-11"], items=items)
    later = rows[rows["OrderDate"].between("2025-11", "2025-12") & (rows["Quantity"] > 0)]
    later = later.rename(columns={"CustomerID": "user", "SKU": "item"})[
        ["user", "item", "OrderDate"]
    ]
    return model, items.set_index("item"), later.dropna()


@pytest.mark.parametrize("column", [None, "margin"])
def test_lists_by_value_earn_more_and_keep_their_floor(month, column):
    model, items, later = month
    values = items[column or "price"]
    plain = model.recommend(n=5, with_bound=True)
    lists = model.recommend(n=5, rank_by="value", value_column=column, with_bound=True)
    assert np.allclose(lists["score"], lists["chance"] * lists["item"].map(values))
    bought = later[["user", "item"]].drop_duplicates()
    earned = [each.merge(bought)["item"].map(values).sum() for each in (plain, lists)]
    assert earned[1] > earned[0]
    next_orders = later[later["OrderDate"] == later.groupby("user")["OrderDate"].transform("min")]
    floors = lists[lists["user"].isin(next_orders["user"])].groupby("user")["value"].first()
    real = lists.merge(next_orders)["user"].nunique() / len(floors)
    assert 0.3 * real < floors.mean() < real
    assert lists["value"].mean() < plain["value"].mean()
    assert "heuristic" not in set(lists["status"])


def test_a_list_by_value_is_the_best_of_all_items(orders):
    found = orders.recommend("10116", rank_by="value", n=5)
    every = orders.recommend("10116", n=1000)
    worth = every["chance"] * every["item"].map(PRODUCTS["price"])
    assert found["item"].tolist() == every["item"][worth.nlargest(5).index].tolist()


def test_the_floor_replays_each_list_by_value(orders):
    model = orders._model
    recorded = model.learned.calibration.tasks[LATER].lists
    values = np.random.default_rng(0).lognormal(size=len(model.catalogue))
    request = Request(n=5, rank_by="value")
    replayed, *_ = recorded.replay(model.graph, request, ItemFilter(values=values))
    for at in range(0, recorded.size, 50):
        own = recorded.take(np.array([at]))
        items = own.candidates.items[~own.is_seen]
        worth = own.scores[~own.is_seen] * values[items]
        assert replayed[at].tolist() == items[np.argsort(-worth)[:5]].tolist()


def test_an_update_brings_a_new_price(orders):
    model = copy(orders)
    sales = pd.read_csv(NEW_ORDERS).dropna().drop_duplicates("CustomerID")[:8]
    model.update(sales.assign(SKU="kettle", Description="Kettle", Quantity=1, UnitPrice=3.0))
    row = model.recommend("10116", rank_by="value", candidates=["kettle"], include_seen=True)
    assert row["score"][0] == pytest.approx(3 * row["chance"][0])


def test_value_needs_chances_and_numbers(month, shop):
    for model, options, words in [
        (shop, {"rank_by": "value"}, "needs chances"),
        (month[0], {"value_column": "margin"}, "needs rank_by='value'"),
        (month[0], {"rank_by": "value", "value_column": "category"}, "only numbers"),
    ]:
        with pytest.raises(CfgraphError, match=words):
            model.recommend(**options)


def held(record):
    return set(record.loc[record["group"] == "control", "user"])


def test_the_draw_is_seeded_and_differs_between_campaigns(orders):
    lists = orders.recommend(n=2)
    users = lists["user"].unique()
    record = orders.recommend(n=2, control=0.25)
    assert record[lists.columns].equals(lists)
    assert len(held(record)) == round(len(users) / 4)
    assert set(record["date"]) == {"2025-12-24 19:38:00"}
    assert held(orders.recommend(users[::-1], n=2, control=0.25)) == held(record)
    for other in ({"n": 3}, {"n": 2, "sent": "2026-01-05"}):
        shared = held(orders.recommend(control=0.25, **other)) & held(record)
        assert 0.15 < len(shared) / len(held(record)) < 0.35
    with pytest.raises(CfgraphError, match="must be drawn before"):
        orders.recommend(n=1, control=0.25, sent="2025-12-01")


def test_from_a_mailing_to_its_result(cli, orders_file, tmp_path):
    path = tmp_path / "record.csv"
    command = "recommend", orders_file, "-n", 2, "--control", 0.3, "--record", path
    result = cli(*command, "--format", "csv")
    assert "listed items per customer" in result.stderr
    mailed = pd.read_csv(io.StringIO(result.stdout))
    record = pd.read_csv(path)
    assert set(mailed["user"]) == set(record["user"]) - held(record)
    assert not {"group", "past_spending"} & set(mailed)
    assert f"User {min(held(record))}" not in cli(*command).stdout
    assert "is not the record of this draw" in cli.error(*command, "--rank-by", "value")
    assert "go together" in cli.error(*command[:-2])
    assert "same file" in cli.error(*command, "-o", path)

    rows = pd.read_csv(NEW_ORDERS)
    spent = (rows["Quantity"] * rows["UnitPrice"]).groupby(rows["CustomerID"]).sum()
    groups = record.groupby("user")["group"].first()
    means = spent.reindex(groups.index).fillna(0).groupby(groups).mean()
    revenue = cli.frame("lift", path, SAMPLE / "orders.csv", NEW_ORDERS).iloc[2]
    assert (revenue["send"], revenue["control"]) == pytest.approx((means["send"], means["control"]))
