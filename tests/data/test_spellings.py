"""Further spellings of events, positions, prices and stock."""

import io
import json

import pandas as pd
import pytest

from cfgraph import CfgraphError, read_ratings
from cfgraph.data.catalogue.offers import list_prices, stock_of
from cfgraph.data.formats.options import ReadOptions
from cfgraph.data.ids import Vocabulary
from cfgraph.data.reading.events import kind_of
from cfgraph.data.reading.item_changes import merge_items
from cfgraph.data.reading.item_table import read_item_changes, read_item_table
from tests.model.test_rows import assert_same_rows, shop

IDS = Vocabulary.counting(2)


def catalogue(**columns):
    return read_item_table(pd.DataFrame({"sku": ["0", "1"], **columns}), IDS, ReadOptions())


def changed(table, **cells):
    changes = read_item_changes(pd.DataFrame([{"sku": "0", **cells}]), IDS, ReadOptions())
    return merge_items(table, changes)


@pytest.mark.parametrize("name", ["order_not_completed", "No Sale", "never_bought", "notPurchased"])
def test_a_denied_purchase_is_none(name):
    assert kind_of(name) in ("cart", "failure")


@pytest.mark.parametrize("name", ["Gekauft", "converted", "sold", "Achat"])
def test_other_words_for_a_purchase(name):
    assert kind_of(name) == "purchase"


@pytest.mark.parametrize(("first", "step"), [(1, 1), (0, 1), (10, 10)])
def test_a_column_that_restarts_in_each_order_is_no_item(first, step):
    rows = shop()
    place = first + step * rows.groupby("order").cumcount()
    for name in ("sku", "description"):
        found = read_ratings(rows.rename(columns={"item": name}).assign(item_no=place))
        assert_same_rows(found, read_ratings(rows))
    with pytest.raises(CfgraphError, match="counts the lines"):
        read_ratings(rows.rename(columns={"item": "matnr"}).assign(item=place))


def test_the_keys_of_an_object_of_ratings_are_the_items():
    records = [{"user": f"u{at}", "ratings": {f"p{at % 3}": 3, "p.9": 5}} for at in range(9)]
    found = read_ratings(io.BytesIO(json.dumps(records).encode())).to_frame()
    assert set(found["item"]) == {"p0", "p1", "p2", "p.9"}


def test_a_line_is_paid_at_its_sale_price_where_it_has_one():
    rows = shop().assign(price=8.0)
    rows["sale_price"] = rows["item"].map({"p1": 6.0})
    prices = read_ratings(rows).prices
    assert (prices["p1"], prices["p2"]) == (6, 8)
    assert read_ratings(rows, price_column="price").prices["p1"] == 8


@pytest.mark.parametrize("other", ["vip_price", "price_ch"])
def test_a_plain_price_beats_a_shorter_name(other):
    assert list_prices(catalogue(standard_price=9.0, **{other: 4.0})).tolist() == [9, 9]


@pytest.mark.parametrize(
    "dates",
    [
        {
            "sale_price_effective_date": [
                "2020-01-01T00:00Z/2020-02-01T00:00Z",
                "2020-01-01/2200-01-01",
            ]
        },
        {"date_on_sale_from": ["2200-01-01", "2020-01-01"]},
    ],
)
def test_a_sale_holds_only_between_its_dates(dates):
    assert list_prices(catalogue(price=9.0, sale_price=4.0, **dates)).tolist() == [9, 4]


def test_one_date_of_a_sale_shows_how_all_are_written():
    table = catalogue(price=9.0, sale_start=["03/04/2020", ""], sale_end=["", "30/04/2020"])
    assert table.columns["sale_start"].tolist() == ["2020-04-03", ""]


@pytest.mark.parametrize(
    ("columns", "is_out"),
    [
        ({"track_inventory": ["no", "yes"], "stock": [0, 2]}, False),
        ({"track_inventory": ["yes", "yes"], "stock": [0, 2]}, True),
        ({"Catalogue visibility": ["hidden", "visible"]}, True),
        ({"avail_qty": [0, 2]}, True),
    ],
)
def test_words_for_stock(columns, is_out):
    assert stock_of(catalogue(**columns)).is_out.tolist() == [is_out, False]


def test_a_total_follows_its_warehouses():
    empty = changed(catalogue(stock_east=2, stock_west=5), stock=0)
    refilled = changed(empty, stock_east=4)
    tables = (empty, refilled, changed(refilled, stock_east=0))
    assert [stock_of(table).is_out[0] for table in tables] == [True, False, True]
