"""What a catalogue's cells mean, and how a later catalogue or a file of changes alters them."""

import io

import numpy as np
import pandas as pd
import pytest

import cfgraph
from cfgraph import CfgraphError, Recommender, read_ratings
from cfgraph.data.catalogue.table import ItemTable, tags_of
from cfgraph.model.storage.migrations import upgrade_table
from cfgraph.model.storage.values import decode, encode, texts_tree
from cfgraph.ranking.value import item_prices
from tests.ranking import shops
from tests.support import QUICK

FAST = {"settings": {"preset": "fast"}, **QUICK}


def text(rows):
    """A file, from its lines with " / " between them."""
    return io.StringIO(rows.replace(" / ", "\n") + "\n")


def orders(items="abcd"):
    return pd.DataFrame(
        [(user, items[(user + k) % len(items)]) for user in range(12) for k in (0, 1)],
        columns=["user", "sku"],
    )


def fitted(catalogue=None, items="abcd"):
    return Recommender(**FAST).fit(orders(items), items=catalogue and text(catalogue))


def on_offer(model, **rules):
    """Each item is asked for alone, since a list holds one variant of a product."""
    ids = model._model.catalogue.ids.texts
    found = (model.top_n(history=[], candidates=[item], **rules).items for item in ids)
    return "".join(item for each in found for item in each)


def reloaded(model):
    model.save(file := io.BytesIO())
    return cfgraph.load(io.BytesIO(file.getvalue()))


SHOPIFY = "Handle,Title,Variant SKU,Variant Inventory Tracker,Variant Inventory Qty"
WOO = "ID,Type,SKU,Name,Published,Visibility in catalog,In stock?,Stock,Backorders allowed?,Parent"
MAGENTO = "sku,attribute_set_code,product_type,visibility,qty,is_in_stock"
STOCKS = {
    "rows": ("sku,site,stock / a,n,0 / a,s,2 / b,n,0 / b,s,0 / c,n,1 / c,s,0", "acd"),
    "oversold": ("sku,site,on hand / a,n,-2 / a,s,2 / b,n,-2 / b,s,3", "bcd"),
    "flags": ("sku,site,in_stock / a,n,no / a,s,yes / b,n,no / b,s,no", "acd"),
    "words": ("sku,availability / a,out of stock / a,in stock / b,sold out / b,", "acd"),
    "closed site": ("sku,source,status,quantity / a,n,0,5 / a,s,1,0 / b,n,0,0 / b,s,1,4", "bcd"),
    "columns": ("sku,stock_north,stock_south / a,0,2 / b,0,0 / c,,0 / d,,", "ad"),
    "named columns": ("sku,Qty (Leeds),Qty (York),Min qty / a,0,2,1 / b,0,0,1", "acd"),
    "no warehouses": ("sku,min_stock,max_stock,stock_value / a,0,0,0 / b,1,5,3", "abcd"),
    "store views": (
        "sku,store_view_code,product_online,qty / a,de,2, / a,,1,4 / b,,1,0 / b,de,,",
        "acd",
    ),
    "untracked": (f"{SHOPIFY} / h,A,a,,0 / i,B,b,shopify,0 / j,C,c,shopify,2", "acd"),
    "newer shopify": (
        "URL handle,Title,SKU,Status,Inventory tracker,Inventory quantity,"
        "Continue selling when out of stock / h,A,a,unlisted,shopify,3,deny / "
        "i,B,b,active,shopify,0,continue / j,C,c,active,shopify,0,deny / k,D,d,active,,-4,deny",
        "bd",
    ),
    "unpublished": ("Handle,Title,Variant SKU,Published / h,A,a,false / h,,b, / i,C,c,true", "cd"),
    "woo": (
        f"{WOO} / 1,simple,a,A,2,visible,1,,0, / 2,simple,b,B,1,search,1,,0, / "
        "3,simple,c,C,1,catalog,backorder,0,notify, / 4,simple,d,D,1,visible,0,3,1,",
        "c",
    ),
    "woo parent": (
        f"{WOO} / 1,variable,p,P,1,hidden,1,,0, / 2,variation,a,A,1,visible,1,2,0,p / "
        "3,variable,q,Q,1,visible,1,,0, / 4,variation,b,B,1,visible,1,2,0,id:3",
        "bcdq",
    ),
    "magento parent": (
        f"{MAGENTO} / a,T,configurable,Catalog,0,1 / b,T,bundle,Catalog,0,0 / "
        "c,T,simple,Catalog,0,1 / d,T,simple,Catalog,5,1",
        "ad",
    ),
    "magento sizes": (
        f"{MAGENTO},configurable_variations / a,T,simple,Not Visible Individually,3,1, / "
        'b,T,simple,Not Visible Individually,3,1, / c,T,configurable,Catalog,0,1,"sku=a,size=S"',
        "acd",
    ),
    "magento unmanaged": (
        f"{MAGENTO},manage_stock,use_config_manage_stock / a,T,simple,Catalog,0,0,0,0 / "
        "b,T,simple,Catalog,0,0,0,1 / c,T,simple,Catalog,2,1,1,1",
        "acd",
    ),
    "a word among counts": ("sku,stock / a,-2 / b,0 / c,plenty / d,3", "cd"),
    "preorder": ("id,availability,quantity / a,preorder,0 / b,in_stock,0 / c,in_stock,1", "acd"),
}


@pytest.mark.parametrize("kind", STOCKS)
def test_what_can_be_sold(kind):
    catalogue, expected = STOCKS[kind]
    assert on_offer(reloaded(fitted(catalogue))) == expected


def test_rules_see_the_stock_of_all_warehouses():
    model = fitted("sku,stock,in_stock / a,2,1 / a,3,1 / b,4,1 / b,,")
    assert on_offer(model, where=["stock = 5", "in_stock = 1"]) == "a"


def test_a_list_of_tags_in_a_frame_does_not_multiply_the_stock():
    table = pd.DataFrame({"sku": ["a", "b"], "genres": [["x", "y"], ["x"]], "stock": [2, 2]})
    model = Recommender(**FAST).fit(orders(), items=table)
    assert on_offer(model, where=["genres = y", "stock = 2"]) == "a"


@pytest.fixture(scope="module")
def seasons():
    """Dishes 0 to 11 sold in the first month alone."""
    rows = shops.orders(300, 24)
    is_late = rows["date"] > shops.START + pd.Timedelta(days=30)
    return rows[~is_late | (rows["item"] >= 12)]


def test_candidates_bring_back_what_stopped_but_not_what_is_sold_out(seasons, caplog):
    table = pd.DataFrame({"item": [1, 13, 14], "stock": [0, 0, 4]})
    model = Recommender(**FAST).fit(seasons, items=table)
    assert not {0, 2} & {*model.recommend(history=[], n=99)["item"]}
    assert "stopped" in caplog.text
    caplog.clear()
    assert {*model.recommend(history=[], candidates=[0, 1, 2])["item"]} == {0, 2}
    assert "Left out 1 item that the catalogue marks as unavailable ('1')." in caplog.text
    assert {*model.rerank(history=[20], candidates=[0, 1, 2]).predictions["item"]} == {0, 2}


def test_no_floor_is_promised_for_candidates_that_stopped(seasons):
    model = Recommender(settings={"preset": "fast"}, select="none").fit(seasons)
    user = seasons["user"].iloc[-1]
    for candidates, is_doubted in ((range(24), True), (range(12, 24), False)):
        lists = model.recommend([user], candidates=candidates, include_seen=True, with_bound=True)
        assert ("have stopped selling" in lists["assumes"].iloc[0]) == is_doubted


@pytest.mark.parametrize(
    ("column", "cell"),
    [("status", "active"), ("active", 1), ("published", "true"), ("Enabled", "Yes"), ("qty", 2)],
)
def test_an_active_row_brings_back_what_stopped(seasons, column, cell):
    model = Recommender(**FAST).fit(seasons, items=pd.DataFrame({"item": [0], column: [cell]}))
    assert {0, 2} & {*model.top_n(history=[], n=99).items} == {0}


def test_an_item_leaves_the_lists_with_the_catalogue_and_returns_with_it(monkeypatch):
    model = fitted("sku,title,stock / a,Ant,1 / b,Bee,1 / c,Cat,1")
    monkeypatch.delattr("cfgraph.model.update.update.refitted")
    model = reloaded(model.update(items=text("sku,title,stock / b,Bee,1 / c,Cat,1")))
    assert on_offer(model) == "bcd"
    left = model.recommend(history=[], candidates=["a"], include_unavailable=True)
    assert left["title"].tolist() == ["Ant"]
    assert on_offer(model.update(change_items=text("sku,price / a,3"))) == "bcd"
    assert on_offer(model.update(items=text("sku,title / a,Ant / c,Cat"))) == "acd"
    assert on_offer(model.update(change_items=text("sku,stock / b,2"))) == "abcd"


def test_a_catalogue_that_drops_nearly_everything_must_be_confirmed(cli, tmp_path):
    ids = "abcdefghijkl"
    fitted(" / ".join(["sku,stock", *(f"{item},1" for item in ids)]), ids).save(tmp_path / "m.cfg")
    (tmp_path / "one.csv").write_text("sku,stock\nl,2\n")
    model = cfgraph.load(tmp_path / "m.cfg")
    with pytest.raises(CfgraphError, match=r"11 of the 12.*change_items.*confirm_drop=True"):
        model.update(items=tmp_path / "one.csv")
    assert on_offer(model) == ids
    cli("update", tmp_path / "m.cfg", "--change-items", tmp_path / "one.csv")
    assert on_offer(cfgraph.load(tmp_path / "m.cfg"), where="stock = 2") == "l"
    cli("update", tmp_path / "m.cfg", "--items", tmp_path / "one.csv", "--confirm-drop")
    assert on_offer(cfgraph.load(tmp_path / "m.cfg")) == "l"


@pytest.mark.parametrize(
    ("catalogue", "changes", "expected"),
    [
        (None, "sku,stock / a,0", "bcd"),
        (None, "sku,active / a,0", "bcd"),
        ("sku,stock / a,0 / b,0 / c,0", "sku,stock / a,0", "bcd"),
        ("sku,stock / a,1 / b,0", "sku,stock / a,0", "cd"),
        ("sku,stock / a,0 / b,0 / c,1", "SKU,Stock / a, / b,3 / c,", "bcd"),
        ("sku,status / a,active / b,draft", "sku,status / a,draft / b,active", "bcd"),
        ("sku,stock_n,stock_s / a,1,0 / b,1,1", "sku,stock_n / a,0 / b,0", "bcd"),
        (f"{SHOPIFY} / h,A,a,shopify,0 / i,B,b,shopify,1", "sku,stock / a,5 / b,0 / c,0", "ad"),
    ],
)
def test_a_change_of_stock_needs_no_fit(catalogue, changes, expected, monkeypatch):
    model = fitted(catalogue)
    monkeypatch.delattr("cfgraph.model.update.update.refitted")
    assert on_offer(reloaded(model.update(change_items=text(changes)))) == expected


def prices(model):
    return item_prices(model._model.ratings).tolist()


def test_a_change_of_price_needs_no_fit(monkeypatch):
    model = fitted("sku,Regular price / a,1 / b,2 / c,3 / d,4")
    monkeypatch.delattr("cfgraph.model.update.update.refitted")
    assert prices(model.update(change_items=text("sku,price / b,9.5"))) == [1, 9.5, 3, 4]
    with pytest.raises(CfgraphError, match=r"holds numbers.*'call us'"):
        model.update(change_items=text("sku,price / a,2 / b,call us"))


def test_changes_add_rows_and_columns_that_outlast_new_orders():
    model = fitted("sku,title / a,Ant / b,Bee")
    model.update(change_items=text("sku,name,kind / e,Eel,fish"))
    model.update(change_items=text("sku,kind,stock / a,fish, / b,fish,0"))
    model.update(change_items=text("sku,description / a,A small insect"))
    model.update(orders().assign(user=99))
    found = model.recommend(history=[], where="kind = fish")
    assert dict(zip(found["item"], found["title"], strict=True)) == {"a": "Ant", "e": "Eel"}


@pytest.mark.parametrize(
    "catalogue",
    [
        "sku,Sale price,Regular price / a,5,9 / b,,7",
        "sku,cost_price,selling_price / a,1,5 / b,2,7",
        "sku,price,special_price,msrp_price / a,9,5,20 / b,7,0,20",
        "sku,List price,Unit price,Buy price / a,9,5,1 / b,9,7,1",
        "sku,Variant Price,Variant Compare At Price,Cost per item / a,5,9,1 / b,7,,1",
        "sku,price,special_price,special_price_to_date / a,9,5,2199-01-01 / b,7,3,1/31/19",
        "sku,EK-Preis,Verkaufspreis / a,1,5 / b,2,7",
    ],
)
def test_the_price_is_what_a_customer_pays(catalogue):
    assert prices(fitted(catalogue, "ab")) == [5, 7]


def test_a_word_among_the_prices_spoils_no_other(caplog):
    model = fitted("sku,price / a,1 / b,on request / c,3 / d,4")
    np.testing.assert_array_equal(prices(model), [1, np.nan, 3, 4])
    assert "'on request' is no price" in caplog.text


def test_a_cost_is_never_the_price():
    assert item_prices(fitted("sku,purchase price / a,1 / b,2")._model.ratings) is None


@pytest.mark.parametrize("name", ["Place_Name", "Bezeichnung", "listing title"])
def test_a_title_is_short(name):
    long = "long walks and old trees and " * 9
    model = fitted(f"id,Description,{name} / a,{long}a pond,Elm Park / b,{long}a hill,Oak Park")
    assert model._model.catalogue.titles == {"a": "Elm Park", "b": "Oak Park"}
    assert not fitted(f"id,Description / a,{long}a pond / b,{long}a hill")._model.catalogue.titles


def test_a_product_without_a_sku_goes_by_its_name():
    sold = ["a", "Gift card", "Mug - Red", "Mug - Blue"]
    shopify = (
        "Handle,Title,Option1 Value,Variant SKU,Variant Price / h,Ant,Default Title,a,1 / "
        "g,Gift card,Default Title,,2 / m,Mug,Red,,3 / m,,Blue,,4 / m,,,,"
    )
    plain = "sku,name,price / a,Ant,1 / ,Gift card,2 / ,Mug - Red,3 / ,Mug - Blue,4"
    for catalogue in (shopify, plain):
        model = fitted(catalogue, sold)
        found = dict(zip(model._model.catalogue.ids.texts, prices(model), strict=True))
        assert found == dict(zip(sold, [1, 2, 3, 4], strict=True))


@pytest.mark.parametrize(
    "cell",
    [
        "['Comedy', 'Drama']",
        '["Comedy","Drama"]',
        "['Comedy' 'Drama']",
        "{Comedy,Drama}",
        "[{'id': 35, 'name': 'Comedy'}, {'id': 18, 'name': 'Drama'}]",
    ],
)
def test_a_list_in_a_cell_holds_tags(cell):
    assert tags_of(cell) == ["comedy", "drama"]
    table = pd.DataFrame({"sku": list("abc"), "genres": [cell, "['Drama']", "[]"]})
    model = Recommender(**FAST).fit(orders(), items=io.StringIO(table.to_csv(index=False)))
    assert on_offer(model, where="genres = Drama") == "ab"


@pytest.mark.parametrize(
    ("code", "title", "is_fee"),
    [
        ("p99", "Vat 69", False),
        ("p99", "Porto 10", False),
        ("p99", "Tax Manual", False),
        ("GRINDER", "Manual coffee grinder", False),
        ("TAPE", "Shipping tape", False),
        ("p99", "French carriage lantern", False),
        ("C2", "CARRIAGE", True),
        ("23444", "Next Day Carriage", True),
        ("p99", "VAT 20%", True),
        ("M", "Manual", True),
        ("SHIPPING", "Royal Mail 48", True),
    ],
)
def test_fees_and_products_with_such_names(code, title, is_fee):
    rows = shops.orders(60, 40).astype({"item": str}).assign(title="Mug")
    rows.loc[rows.index[:2], ["item", "title"]] = code, title
    assert read_ratings(rows).summary().get("likely_fees", []) == [code] * is_fee


def test_an_older_table_gets_its_title_column_and_loses_its_uncounted_zeros():
    table = fitted("sku,kind,label,stock / a,x,Ant,1 / b,y,Bee,1")._model.catalogue.table
    tree = encode(table)
    old = {"ids": tree["ids"], "columns": tree["columns"] | {"stock": np.zeros(2)}}
    titles = [texts_tree(["a", "b", "c"]), texts_tree(["Ant", "Bee", "Cat"])]
    found = decode(ItemTable, upgrade_table({"table": old, "titles": titles}))
    assert found.titles == {"a": "Ant", "b": "Bee"}
    assert np.isnan(found.columns["stock"]).all()
