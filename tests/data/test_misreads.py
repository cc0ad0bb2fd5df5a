"""Files that invite a wrong guess are read right, or refused with the option that settles it."""

import io
import json
import re
import shlex

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from cfgraph import CfgraphError, Recommender, read_ratings
from cfgraph.data.ids import Vocabulary
from tests.data.test_exports import GOODS, json_lines, lines, pairs, read
from tests.support import QUICK, SHARED, frame_of, needs_data, stars

# 8 customers with 3 orders of 2 lines each.
SHOP = pd.DataFrame(
    [
        (100 + order, 1 + order % 8, f"p{(order + 3 * line) % 7}", f"2025-03-{order + 1:02} 10:30")
        for order in range(24)
        for line in range(2)
    ],
    columns=["order_id", "customer_id", "sku", "date"],
)
PLAIN = SHOP[["customer_id", "sku"]]
PERIOD = ["2025-03-01 10:30:00", "2025-03-24 10:30:00"]


def facts(rows, **options):
    return read(rows.to_csv(index=False), **options).summary()


@needs_data
def test_the_shared_misreads(cli):
    for name, expected in json.loads((SHARED / "misreads/expected.json").read_text()).items():
        path = SHARED / "misreads" / name
        if "error" in expected:
            assert all(word in cli.error("inspect", path) for word in expected["error"]), name
            continue
        found = cli.json("inspect", path, *expected.pop("or_refused", {}).get("options", []))
        del expected["why"]
        assert {key: found[key] for key in expected} == expected, name


EXPORTS = {
    "Shopify orders": (
        "Name,Email,Financial Status,Created at,Lineitem sku,Receipt Number\n"
        "#1,a@x,paid,2025-01-02,mug,\n#1,a@x,,2025-01-02,jug,\n"
        "#2,a@x,expired,2025-01-03,pot,7\n#2,a@x,,2025-01-03,lid,7\n",
        [("a@x", "jug"), ("a@x", "mug")],
    ),
    "WooCommerce orders": (
        "order_id,product_id,customer_id,date_created,product_qty,status\n"
        "1,7,3,2025-01-02,1,wc-completed\n1,8,3,2025-01-02,1,wc-completed\n"
        "2,8,3,2025-01-03,-1,wc-completed\n3,9,3,2025-01-04,1,wc-pending\n"
        "4,7,0,2025-01-04,1,wc-completed\n",
        [("3", "7")],
    ),
    "Magento orders": (
        "item_id,order_id,parent_item_id,customer_email,status,product_id,sku,qty_ordered\n"
        "1,1,NULL,a@x,complete,10,tee-m,1\n2,1,1,a@x,complete,11,tee-m-child,1\n"
        "3,2,NULL,a@x,closed,12,cap,1\n4,3,NULL,a@x,pending_payment,13,bag,1\n",
        [("a@x", "tee-m")],
    ),
    "GA4": (
        "event_date,event_timestamp,event_name,user_id,user_pseudo_id,item_id\n"
        "20250102,1735812000000000,view_item,7,1.1,mug\n"
        "20250102,1735812000000000,page_view,,1.2,(not set)\n"
        "20250102,1735812000000000,purchase,,1.2,jug\n",
        [("1.2", "jug"), ("7", "mug")],
    ),
    "Segment": (
        json_lines(
            {"userId": "u", "event": event, "timestamp": "2025-01-02", "properties": properties}
            for event, properties in [
                ("Product Viewed", {"product_id": "mug"}),
                ("Products Searched", {"query": "pots"}),
                ("Product Reviewed", {"product_id": "mug", "rating": 4}),
                ("Order Completed", {"order_id": 1, "products": [{"product_id": "jug"}]}),
            ]
        ),
        [("u", "jug"), ("u", "mug")],
    ),
    "Gorse feedback": ("feedback_type,user_id,item_id\nstar,u,mug\n", [("u", "mug")]),
    "Amazon Personalize": (
        "USER_ID,ITEM_ID,TIMESTAMP,EVENT_VALUE\nu,mug,1735812000,3\n",
        [("u", "mug")],
    ),
}


@pytest.mark.parametrize("name", EXPORTS)
def test_a_known_export_is_named_and_read(name):
    ratings = read(EXPORTS[name][0])
    assert ratings.summary()["read_as"]["export"] == name
    assert (ratings.feedback, pairs(ratings)) == ("interactions", EXPORTS[name][1])


def test_words_mean_what_their_export_means_by_them():
    def weights(head, *events):
        rows = [(event, "u", f"i{at}") for at, event in enumerate(events)]
        return read(lines([head.split(), *rows])).to_frame()["count"].tolist()

    assert weights("feedback_type user_id item_id", "like", "read") == [1, 0.15]
    assert weights("event user item", "star", "read") == [1, 0.15]
    assert weights("event user item", "view", "read") == [0.15, 1]
    assert weights("event user item", "Product Added", "Order Completed") == [0.5, 1]
    assert len(read("user,item,status\na,x,complete\na,y,closed\n")) == 1
    assert len(read("user,item,status\na,x,open\na,y,closed\n")) == 2


@pytest.mark.parametrize("marker", ["NULL", "NA", "\\N", "(not set)", "undefined", "guest"])
@pytest.mark.parametrize("form", ["{}", "{}.0", "C-{}", "{}@example.com"])
def test_a_marker_among_customers_is_a_guest(marker, form):
    customers = SHOP["customer_id"].map(form.format).where(SHOP["customer_id"] > 2, marker)
    found = facts(SHOP.assign(customer_id=customers))
    assert (found["users"], found["guest_orders"], found["guest_rows"]) == (6, 6, 12)


def test_a_marker_among_names_is_a_name():
    assert len(read("user,item\nann,x\nnull,x\nNA,x\n").users) == 3


def test_a_model_remembers_the_guests_account():
    rows = SHOP.assign(customer_id=SHOP["customer_id"].where(SHOP["order_id"] < 108, 999))
    model = Recommender(**QUICK).fit(rows, guest_id=999)
    for night in (500, 501):
        model.update(rows[-2:].assign(order_id=night, date="2025-03-25"))
    assert (model.summary()["users"], model.summary()["guest_orders"]) == (8, 18)


CATEGORY = SHOP["sku"].str[1].astype(int) % 3 + 1
IMPLAUSIBLE = {
    "is empty": (SHOP.assign(order_id=""), "--order-column none", {"users": 8}),
    "one value on all dates": (SHOP.assign(order_id=0), "--order-column none", {"users": 8}),
    "50% of the orders": (
        PLAIN.assign(customer_id=SHOP["customer_id"].where(SHOP["order_id"] < 112, "visitor")),
        "--guest-id visitor",
        {"users": 8, "skipped": {"without a user": 24}},
    ),
    "holds lists": (
        PLAIN.assign(sku=[f"({at % 7}, 'red')" for at in range(48)]),
        "--item-column 2",
        {"items": 7},
    ),
    "67% of the orders": (
        SHOP.assign(customer_id=SHOP["customer_id"].where(SHOP["order_id"] < 108, 999)),
        "--guest-id 999",
        {"users": 8, "guest_orders": 16},
    ),
    "kinds of event": (
        PLAIN.assign(customer_id=["view", "cart", "buy"] * 16, who=SHOP["customer_id"]),
        "--user-column 1",
        {"users": 3},
    ),
    "follows from the item": (
        PLAIN.assign(score=CATEGORY),
        "--rating-column none",
        {"feedback": "interactions"},
    ),
    "nearly always 1": (
        PLAIN.assign(rating=[1] * 44 + [2, 2, 3, 5]),
        "--rating-column 3",
        {"feedback": "ratings"},
    ),
    "1970": (PLAIN.assign(timestamp=range(48)), "--time-column none", {"users": 8}),
    "year first": (
        PLAIN.assign(date=SHOP["date"].str[2:].str.replace("-", "/")),
        "--date-format ymd",
        {"period": PERIOD},
    ),
}


@pytest.mark.parametrize("fault", IMPLAUSIBLE)
def test_an_implausible_guess_stops_with_a_remedy_that_works(fault, cli, tmp_path):
    rows, remedy, expected = IMPLAUSIBLE[fault]
    rows.to_csv(path := tmp_path / "rows.csv", index=False)
    message = " ".join(cli.error("inspect", path).split())
    assert fault in message and remedy in message
    assert expected.items() <= cli.json("inspect", path, *shlex.split(remedy)).items()


def test_without_a_header_events_and_row_numbers_are_no_users():
    rows = pd.concat([pd.Series(["like", "read", "star"] * 16), PLAIN], axis=1)
    assert read(rows.to_csv(index=False, header=False)).summary()["users"] == 8
    with pytest.raises(CfgraphError, match="never repeats"):
        read(PLAIN.to_csv(header=False))
    with pytest.raises(CfgraphError, match="may be ids"):
        read(SHOP.assign(sku=5000 + CATEGORY).to_csv(index=False, header=False))


def test_a_column_that_may_matter_is_used_or_named(caplog):
    assert facts(SHOP.rename(columns={"date": "stamp"}))["period"] == PERIOD
    assert facts(PLAIN.assign(what=["view", "buy"] * 24))["events"] == {"view": 24, "purchase": 24}
    assert facts(PLAIN.assign(is_clicked=[0, 1, 1] * 16))["feedback"] == "likes"
    assert facts(PLAIN.assign(clicked=["Y", "N"] * 24))["feedback"] == "likes"
    assert facts(PLAIN.assign(t=1741966200 + SHOP["order_id"]))["read_as"]["unused"] == ["t"]
    assert "unused" not in facts(PLAIN.assign(bought=[0, 1] * 24))["read_as"]
    found = facts(
        PLAIN.assign(shipped=SHOP["date"], event_type=[1, 2] * 24, bought=["y", "n"] * 24)
    )
    assert found["read_as"]["unused"] == ["shipped", "event_type", "bought"]
    assert "'event_type'" in caplog.text and "period" not in found


def test_lines_without_a_number_are_one_order_a_day():
    rows = SHOP.assign(order_id=SHOP["order_id"].where(SHOP["order_id"] < 104))
    assert len(set(read(rows.to_csv(index=False)).events.order)) == 24


def test_one_odd_order_leaves_the_statuses_of_the_others_whole():
    status = pd.Series(["paid", "", "refunded", ""] * 12)
    status[1] = "refunded"
    assert facts(SHOP.assign(status=status))["skipped"] == {"of cancelled or refunded orders": 25}
    # Here single lines were sent back, which says nothing of their neighbours.
    status = ["returned", "", "", "returned", *[""] * 4] * 6
    assert facts(SHOP.assign(status=status))["skipped"] == {"of returned orders": 12}


@pytest.mark.parametrize(
    "cell",
    [
        "[7, 8]",
        "['7', '8']",
        "[7 8]",
        "{7,8}",
        "7|8",
        "7 8",
        "(7, 8)",
        "[np.int64(7), 8]",
    ],
)
def test_a_list_in_a_cell(cell):
    rows = pd.DataFrame({"user": ["a", "b"], "item_ids": [cell, cell.replace("8", "9")]})
    assert pairs(read(rows.to_csv(index=False))) == [("a", "7"), ("a", "8"), ("b", "7"), ("b", "9")]


def test_under_a_singular_name_only_parts_of_one_set_are_a_list():
    joined = ["a|b", "b|c|a", "c", "c|a|b", "b|a", "a"]
    assert len(read(lines([("user", "item"), *enumerate(joined)])).items) == 3
    variants = ["tee|red", "tee|blue", "cap|red", "cap|blue", "tee", "cap"]
    assert len(read(lines([("user", "item"), *enumerate(variants)])).items) == 6


def test_a_rated_cell_under_a_singular_name_is_one_item():
    items = ["a|b", "b|c|a", "c", "c|a|b", "b|a", "a"]
    rows = [(user, item, 1 + user % 5) for user, item in enumerate(items)]
    assert len(read(lines([("user", "item", "rating"), *rows])).items) == 6


def test_ids_that_differ_in_case_alone_are_pointed_out(caplog):
    assert len(read("user,item\n1,mug\n2,MUG\n2,jug\n").items) == 3
    assert "stay apart: 'MUG', 'mug'." in caplog.text


def test_there_must_be_an_item_column():
    with pytest.raises(CfgraphError, match=r"'none' is not in.*'user', 'item'"):
        read("user,item\na,x\n", item_column="none")


def test_an_empty_column_is_named():
    with pytest.raises(CfgraphError, match="'item' is empty"):
        read("user,item,rating\na,,4\nb,,5\n")


def test_a_few_accents_in_a_long_file_tell_its_code_page():
    text = "user,item,title\n" + "1,2,Kettle\n" * 30_000 + "1,3,Чайная ложка\n"
    assert read(text.encode("cp1251")).titles["3"] == "Чайная ложка"


def test_a_damaged_line_of_a_long_file_is_named():
    with pytest.raises(CfgraphError, match="line 1002, is not valid utf-8"):
        read(("user,item\n" + "1,thé\n" * 1000).encode() + b"2,caf\xc3\n")


def test_an_accent_is_the_same_however_it_is_stored():
    assert read("user,item\na,th\u00e9\nb,the\u0301\n").items.texts.tolist() == ["th\u00e9"]
    assert Vocabulary(np.array(["the\u0301"], object)).find(["th\u00e9"]).tolist() == [0]


@pytest.mark.parametrize(
    "date",
    [
        "202503141530",
        "20250314153000",
        "45730.645833333",
        "1741966200000",
        "2025-03-14 23:30 GMT+8",
        "2025-03-14 21:00:00 UTC+5:30",
        "Mar 14 2025 8:30:00 AM PDT",
        "Mar 14 2025 11:30:00 a.m. EDT",
        "2025-03-14 23:30 (gmt+8)",
        "14.03.2025 16:30 CET",
        "Fri Mar 14 11:30:00 EDT 2025",
        "Fri Mar 14 2025 23:30:00 GMT+0800 (China Standard Time)",
        "2025-03-14 23:30:00 +0800 CST",
    ],
)
def test_compact_dates_day_numbers_and_zones(date):
    found = read(f"user,item,timestamp\na,x,{date}\nb,x,{date}\n").summary()
    assert found["period"] == ["2025-03-14 15:30:00"] * 2


def test_odd_times():
    found = read("user,item,ts\na,x,1741966200\nb,x,1741966201000\nc,x,0\n").summary()
    assert (found["period"][1], found["read_as"]["undated_rows"]) == ("2025-03-14 15:30:01", 1)
    unknown = SHOP["date"].where(SHOP["order_id"] % 4 > 0, "1970-01-01 00:00")
    assert facts(SHOP.assign(date=unknown))["read_as"]["undated_rows"] == 12
    text = "user,item,date\na,x,2025-03-14 15:30 IST\n"
    with pytest.raises(CfgraphError, match=r"zone.*IST"):
        read(text)
    assert read(text, date_format="%Y-%m-%d %H:%M IST").times is not None


ROW = st.fixed_dictionaries(
    {
        "order_id": st.sampled_from([1, 2, 3, 4, None]),
        "user_id": st.sampled_from(["1", "2", "3", "NULL", None]),
        "date": st.sampled_from(["2025-03-01", "2025-03-02", "2025-03-02", "2052-03-01", None]),
        "status": st.sampled_from(["paid", "paid", "cancelled", "refunded", None]),
        "event": st.sampled_from(["view", "purchase", "purchase", "refund", "dislike"]),
        "products": st.lists(
            st.fixed_dictionaries(
                {
                    "sku": st.sampled_from(["p1", "p2", "p3", "(not set)", None]),
                    "quantity": st.sampled_from([1, 2, 0, -1, None]),
                }
            ),
            max_size=3,
        ),
    }
)
SURE = {
    "order_id": 9,
    "user_id": "9",
    "date": "2025-03-01",
    "status": "paid",
    "event": "purchase",
    "products": [{"sku": "p9", "quantity": 1}],
}


@settings(max_examples=100)
@given(
    st.lists(st.lists(ROW, max_size=12), min_size=1, max_size=2),
    st.sets(st.sampled_from(["order_id", "date", "status", "event"])),
)
def test_every_row_is_read_merged_a_guests_or_skipped(files, absent):
    files = [[{k: v for k, v in r.items() if k not in absent} for r in [SURE, *f]] for f in files]
    sources = [io.BytesIO(json.dumps(records).encode()) for records in files]
    found = read_ratings(sources, ignore_items=["p3"]).summary()
    counts = [found["ratings"], found["repeated_pairs"], found.get("guest_rows", 0)]
    total = sum(max(len(record["products"]), 1) for records in files for record in records)
    assert sum(counts) + sum(found["skipped"].values()) == total


IDS = ["a1", "b2", "c3", "d4"]


def passing(catalogue, rule, ids=IDS):
    orders = pd.DataFrame({"user": [0, 1, 1, 2, 2, 3], "item": [*ids, *ids[:2]]})
    model = Recommender(**QUICK).fit(orders, items=io.StringIO(catalogue))
    everything = {"include_seen": True, "include_unavailable": True}
    listed = model.top_n(history=[], n=9, where=rule, **everything).items.tolist()
    return "".join(letter for letter, item in zip("abcd", ids, strict=True) if item in listed)


def column(name, *cells, mark=","):
    return pd.DataFrame({"sku": IDS, name: cells}).to_csv(index=False, sep=mark)


TAGS = column("tags", "sale", "new, sale", "Bed and Bath", "Acme, Inc.")
CATALOGUES = [
    (
        "Handle,Title,Variant SKU,Variant Inventory Qty,Status\n"
        "pot,Pot,a1,3,active\npot,,b2,,\npot,,,,\nrake,Rake,c3,1,draft\nrake,,d4,2,\n",
        {"Status = active": "ab", "Variant Inventory Qty > 0": "acd"},
    ),
    (
        "ID,Type,SKU,Name,Categories,Parent\n1,variable,pot,Pot,Pots,\n2,variation,a1,S,,pot\n"
        "3,variation,b2,L,,id:1\n4,simple,c3,Rake,Tools,\n5,simple,d4,Hoe,,\n",
        {"Categories = pots": "ab"},
    ),
    (
        "sku,categories,configurable_variations\na1,,\nb2,,\nc3,Tools,\nd4,,\n"
        'pot,Pots,"sku=a1,size=S|sku=b2,size=L"\n',
        {"categories = pots": "ab"},
    ),
    (
        "ID,Type,SKU,Name,Stock,Parent\n1,variable,pot,Pot,4,\n2,variation,a1,S,parent,pot\n"
        "3,variation,b2,L,0,pot\n4,simple,c3,Rake,1,\n5,simple,d4,Hoe,0,\n",
        {"Stock > 0": "ac"},
    ),
    (
        "sku,attribute_set_code,product_online\na1,Default,1\nb2,Default,2\n",
        {"product_online = 0": "b"},
    ),
    ("ware,state\na1,live\nb2,gone\nc3,live\nd4,gone\n", {"state = live": "ac"}),
    (TAGS, {"tags = sale": "ab", "tags != sale && tags != Bed and Bath": "d"}),
    (TAGS, {"tags = Acme, Inc.": "d", "tags in 'new, sale', 'Bed and Bath'": "bc"}),
    (column("price", "R$ 4,50", "R$ 1.200,00", "R$ 9", ""), {"price < 10 AND price > 5": "c"}),
    (column("price", "4.50 zł", "12 zł", "1 200 zł", "9,- zł"), {"price < 10": "ad"}),
    (column("price", "₹1,29,999", "₹499", "₹1,200", ""), {"price > 1000": "ac"}),
    (column("price", "Rp 15.000", "Rp 150.000", "", ""), {"price > 20000": "b"}),
    (column("price", "1.250 KWD", "3.000 KWD", "", ""), {"price < 2": "a"}),
    ("ware,maker\na1,Acme\nb2,Bolt\nc3,Cog\nd4,Dax\n", {"maker = Cog": "c"}),
    (column("Preis", "1.299", "550", "12", "3", mark=";"), {"Preis > 600": "a"}),
]


@pytest.mark.parametrize(("catalogue", "expected"), CATALOGUES, ids=range(len(CATALOGUES)))
def test_catalogues_as_shops_export_them(catalogue, expected):
    assert {rule: passing(catalogue, rule) for rule in expected} == expected


@pytest.mark.parametrize("head", [",id,stock\n", "row,number,stock\n", "id,sku,stock\n"])
def test_row_numbers_are_no_ids(head):
    rows = lines([(1, 4, 0), (2, 3, 0), (3, 2, 5), (4, 1, 5)])
    assert passing(head + rows, "stock > 0", ids=[1, 2, 3, 4]) == "ab"


@pytest.mark.parametrize(
    ("catalogue", "rule", "words"),
    [
        (TAGS, "tags = sale or tags = new", "category in pots, tools"),
        (column("price", 1, 2, 3, 4), "price > 1 and < 3", "needs its column"),
        (column("price", "5 USD", "500 JPY", "6 USD", "7 USD"), "price < 9", "holds text"),
        ('<?xml version="1.0"?>\n<rss></rss>', "price < 9", "XML"),
    ],
)
def test_what_a_rule_cannot_do_is_refused(catalogue, rule, words):
    with pytest.raises(CfgraphError, match=re.escape(words)):
        passing(catalogue, rule)


@pytest.mark.parametrize("footer", ["Total,10", "```"])
def test_a_footer_is_no_item(footer):
    catalogue = io.StringIO(f"sku,stock\np1,4\nnew,6\n{footer}\n")
    model = Recommender(**QUICK).fit(PLAIN, items=catalogue)
    assert set(model._model.catalogue.ids.texts) == {*PLAIN["sku"], "new"}


def test_a_catalogue_in_place_of_orders_is_named():
    with pytest.raises(CfgraphError, match=r"catalogue \(Shopify products\).*items"):
        read(CATALOGUES[0][0])


def test_an_allow_list_offers_what_its_stock_says_can_be_sold(caplog):
    def offered(model, *stock, **options):
        allowed = pd.DataFrame({"sku": ["p1", "p2", "p3"], "units in stock": stock})
        return sorted(model.top_n(history=[], candidates=allowed, **options).items)

    uncounted = pd.DataFrame({"sku": [f"p{at}" for at in range(7)], "stock": 0})
    model = Recommender(**QUICK).fit(PLAIN, items=uncounted)
    assert offered(model, 4, 0, 1) == ["p1", "p3"]
    assert "Left out 1 row" in caplog.text
    assert offered(model, 4, 0, 1, include_unavailable=True) == ["p1", "p2", "p3"]
    assert offered(model, 0, 0, 0) == ["p1", "p2", "p3"]
    assert "No item has 'units in stock' above 0" in caplog.text
    withdrawn = pd.DataFrame({"sku": ["p1"], "status": ["draft"]})
    assert model.recommend(history=[], candidates=withdrawn).empty


def test_tags_between_commas_are_categories_of_the_content():
    tags = column("tags", "red, wool", "wool,red", "blue, wool", "green")
    orders = pd.DataFrame({"user": [0, 0, 1, 1], "item": IDS})
    model = Recommender(**QUICK).fit(orders, items=io.StringIO(tags))._model
    cosines = model.config.graph.content.cosines(np.array([0])).toarray()[0]
    assert cosines[1] == pytest.approx(1) and 0 < cosines[2] < 1 and cosines[3] == 0


def test_an_empty_or_constant_column_changes_no_likeness():
    def cosines(**more):
        items = pd.DataFrame({"sku": IDS, "title": ["red mug", "red jug", "pot", "big mug"]})
        items = items.assign(category=["cups", "jugs", "pots", "cups"], **more)
        orders = pd.DataFrame({"user": [0, 0, 1, 1], "item": IDS})
        model = Recommender(**QUICK).fit(orders, items=items)._model
        return model.config.graph.content.cosines(np.arange(4)).toarray()

    np.testing.assert_allclose(cosines(remarks="checked", spare=""), cosines())


def test_a_title_is_never_an_id():
    def titles(text):
        return Recommender(**QUICK).fit(PLAIN, titles=io.StringIO(text))._model.ratings.titles

    assert titles("id,sku,ean,label\n1,p1,4001,Mug\n2,p2,4002,Jug\n") == {"p1": "Mug", "p2": "Jug"}
    rows = [(f"p{at}", f"shop/{name.split()[0]}", "cups", name) for at, name in enumerate(GOODS)]
    assert titles(lines([("sku", "link", "aisle", "ware"), *rows]))["p2"] == GOODS[2]
    with pytest.raises(CfgraphError, match="no column of titles"):
        titles("sku,product_id\np1,11\np2,12\n")


def test_polars_wherever_a_frame_is_taken():
    def answers(frame):
        catalogue = frame({"sku": [f"p{at}" for at in range(7)], "stock": [0, 1] * 3 + [2]})
        model = Recommender(**QUICK).fit(frame(SHOP[:40].to_dict("list")), items=catalogue)
        model.update([frame(SHOP[40:].to_dict("list"))], forget=frame({"user": [8]}))
        asked = {"history": frame({"item": ["p1"]}), "exclude": frame({"item": ["p3"]})}
        return [
            model.recommend(where="stock > 0", **asked),
            model.recommend(frame({"user": [1, 2]})["user"]),
            model.predict(frame({"user": [1], "item": ["p2"]})),
        ]

    for found, expected in zip(answers(pl.DataFrame), answers(pd.DataFrame), strict=True):
        pd.testing.assert_frame_equal(found, expected)


def test_answers_may_be_an_arrow_frame():
    model = Recommender(scale=(1, 5), **QUICK).fit(frame_of(stars()))
    answers = model.ask(n=5).assign(rating=3.0)
    found = model.certify(answers=pl.from_pandas(answers))
    pd.testing.assert_frame_equal(found, model.certify(answers=answers))


def test_the_types_of_an_arrow_stream():
    typed = pl.DataFrame(SHOP.to_dict("list")).with_columns(
        pl.col("sku").cast(pl.Categorical), pl.col("date").str.to_datetime(time_zone="UTC")
    )
    nested = typed.group_by("order_id", "customer_id", "date").agg(items=pl.struct("sku"))
    for source in (typed, nested, typed.to_arrow().to_reader()):
        pd.testing.assert_frame_equal(
            read_ratings(source).to_frame(), read_ratings(SHOP).to_frame()
        )
