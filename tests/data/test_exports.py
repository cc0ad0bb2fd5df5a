"""Exports as shops and services write them, kind by kind."""

import bz2
import io
import json
import re
import shlex

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from cfgraph import CfgraphError, Recommender, read_ratings
from tests.support import QUICK, SHARED, frame_of, needs_data, stars

GOODS = ["oat milk", "rye bread", "figs", "tea", "plum jam", "salt", "rice"]
BASKETS = [[GOODS[(3 * at + k * k) % 7] for k in range(1 + at % 4)] for at in range(24)]
LONG = pd.DataFrame(
    [(f"c{at}", item) for at, own in enumerate(BASKETS) for item in own], columns=["user", "item"]
)
MARKED = pd.crosstab(LONG["user"], LONG["item"]).rename_axis(columns=None)


def read(content, **options):
    data = content if isinstance(content, bytes) else content.encode()
    return read_ratings(io.BytesIO(data), **options)


def pairs(ratings):
    return sorted(ratings.to_frame()[["user", "item"]].itertuples(index=False, name=None))


def baskets_of(ratings):
    assert ratings.feedback == "interactions"
    return sorted(map(sorted, ratings.to_frame().groupby("user")["item"].agg(list)))


def lines(rows, mark=","):
    return "".join(mark.join(map(str, row)) + "\n" for row in rows)


def json_lines(records):
    return "\n".join(map(json.dumps, records))


def parquet(table):
    pq.write_table(table, file := io.BytesIO())
    return file.getvalue()


PADDED = [own + [""] * (4 - len(own)) for own in BASKETS]
RECORDS = [
    {"customer": {"id": at}, "lines": [{"sku": s} for s in b]} for at, b in enumerate(BASKETS)
]
SAME_BASKETS = {
    "a line each": lambda: read(lines(BASKETS)),
    "semicolons": lambda: read(lines(BASKETS, ";")),
    "padded": lambda: read(lines(PADDED)),
    "numbered columns": lambda: read(lines([[f"Item {k}" for k in range(1, 5)], *PADDED])),
    "padded frame": lambda: read_ratings(pd.DataFrame(map(pd.Series, BASKETS))),
    "python lists": lambda: read_ratings(BASKETS),
    "python sets": lambda: read_ratings(list(map(set, BASKETS))),
    "json lists": lambda: read(json.dumps(BASKETS)),
    "a json list a line": lambda: read(json_lines(BASKETS)),
    "true and false": lambda: read((MARKED > 0).to_csv(index=False)),
    "a frame of booleans": lambda: read_ratings((MARKED > 0).reset_index(drop=True)),
    "ones and zeros": lambda: read(MARKED.to_csv(index=False)),
    "t and ?": lambda: read(MARKED.replace({1: "t", 0: "?"}).to_csv(index=False)),
    "crosstab": lambda: read(MARKED.to_csv()),
    "crosstab of counts": lambda: read((MARKED * [1, 1, 2, 1, 7, 1, 1]).to_csv()),
    "lists in a frame": lambda: read_ratings(pd.DataFrame({"user": range(24), "items": BASKETS})),
    "lists in a csv": lambda: read(pd.DataFrame({"user": range(24), "item": BASKETS}).to_csv()),
    "packed cells": lambda: read(lines([("user", "products"), *enumerate(map("|".join, BASKETS))])),
    "records without users": lambda: read(json_lines({"items": own} for own in BASKETS)),
    "a mapping": lambda: read(json.dumps(dict(enumerate(BASKETS)))),
    "nested records": lambda: read(json_lines(RECORDS)),
    "an envelope": lambda: read(json.dumps({"orders": RECORDS}, indent=2)),
    "nested parquet": lambda: read(parquet(pa.Table.from_pylist(RECORDS))),
    "bzip2, level 1": lambda: read(bz2.compress(LONG.to_csv(index=False).encode(), 1)),
}


@pytest.mark.parametrize("kind", SAME_BASKETS)
def test_baskets_in_any_layout(kind):
    assert baskets_of(SAME_BASKETS[kind]()) == sorted(map(sorted, BASKETS))


@pytest.mark.parametrize("mark", [" ", ","])
def test_baskets_of_numbers(mark):
    numbered = [[str(GOODS.index(item) + 1) for item in own] for own in BASKETS]
    assert baskets_of(read(lines(numbered, mark))) == sorted(map(sorted, numbered))


def test_ratings_that_count_from_one_are_no_baskets():
    rows = frame_of(stars(6, 6)).astype(int) + np.array([1, 1, 0])
    assert read(rows.to_csv(index=False, header=False)).feedback == "ratings"
    assert read_ratings(rows.to_numpy().tolist()).feedback == "ratings"


@pytest.mark.parametrize("orient", ["records", "columns", "index", "split", "table", "values"])
def test_every_orient_of_pandas(orient):
    rows = frame_of(stars()).astype({"user": str, "item": str})
    rows["date"] = pd.Timestamp("2024-05-01") + pd.to_timedelta(rows.index, "h")
    found = read(rows.to_json(orient=orient, date_format="iso")).to_frame()
    assert found.to_numpy().tolist() == read_ratings(rows).to_frame().to_numpy().tolist()


def test_a_dotted_name_reaches_into_records():
    events = json_lines({"who": {"k": u}, "data": {"thing": {"k": i}}} for u, i in LONG.to_numpy())
    assert pairs(read(events, user_column="who.k", item_column="data.thing.k")) == pairs(
        read_ratings(LONG)
    )


def test_blocks_headed_by_their_item():
    found = read("7:\r\n10,4,2024-01-02\r\n11,2,2024-01-03\r\n8:\r\n10,5,2024-01-04\r\n").to_frame()
    assert found.iloc[:, :3].to_numpy().tolist() == [["10", "7", 4], ["10", "8", 5], ["11", "7", 2]]
    with pytest.raises(CfgraphError, match=r"line 5.*'bad'"):
        read("7:\n10,4\n11,2\n8:\n10,bad\n12,3\n")


ORDERS = """Order No,Customer,Order Status,Order Date,SKU
1,ann,completed,2024-01-05,mug
1,,,,jug
2,bob,wc-cancelled,2024-01-06,mug
2,,,,pot
3,,paid,2024-01-07,pan
3,,,,lid
4,bob,Partially Refunded,2024-01-08,jug
5,cy,REFUNDED,2024-01-09,pan
5,,,,mug
"""


@pytest.mark.parametrize("text", [ORDERS, re.sub(r"\n\d,,,,", "\n,,,,", ORDERS)])
def test_an_orders_first_line_speaks_for_the_others(text):
    ratings = read(text)
    assert pairs(ratings) == [("ann", "jug"), ("ann", "mug"), ("bob", "jug")]
    facts = ratings.summary()
    assert (facts["items"], facts["guest_orders"], facts["guest_rows"]) == (2, 1, 2)
    assert facts["skipped"] == {"of cancelled or refunded orders": 4}
    assert len(read(text, status_column="none")) == 7


def test_what_was_returned_in_full_is_no_interest_and_is_not_offered_again():
    rows = LONG.assign(quantity=2, date="2024-01-01")
    back = pd.DataFrame(
        [("c1", "tea", -2), ("c1", "plum jam", -1), ("c4", "salt", -2)], columns=rows.columns[:3]
    ).assign(date="2024-02-01")
    at_once = Recommender(**QUICK).fit(pd.concat([rows, back]))
    for model in (at_once, Recommender(**QUICK).fit(rows).update(back)):
        assert model.recommend("c1", only_seen=True)["item"].tolist() == ["plum jam"]
        assert "tea" not in set(model.recommend("c1", include_seen=True)["item"])
        assert set(model.recommend("c4")["item"]) == {*GOODS} - {"salt"}
        assert "c1" not in set(model.audience("tea", n=99)["user"])
    at_once.update(back[:1].assign(quantity=1, date="2024-03-01"))
    assert "tea" in set(at_once.recommend("c1", only_seen=True)["item"])


def test_values_overrule_names(caplog):
    rows = LONG.rename(columns={"item": "sku"}).assign(item_id=range(900, 900 + len(LONG)))
    assert pairs(read_ratings(rows)) == pairs(read_ratings(LONG))
    assert pairs(read_ratings(rows.rename(columns={"sku": "title"}))) == pairs(read_ratings(LONG))
    model = Recommender(**QUICK).fit(rows).update(rows[:2].assign(user="late"))
    assert model.summary()["items"] == len(GOODS)

    hours = np.random.default_rng(0).lognormal(1, 1.5, len(LONG)).round(1)
    assert read(LONG.assign(h=hours).to_csv(index=False, header=False)).feedback == "interactions"
    assert read_ratings(LONG.assign(freight_value=hours % 5)).feedback == "interactions"
    dated = LONG.assign(time="2024-03-02T09:15:00Z")[["user", "time", "item"]]
    assert pairs(read(dated.to_csv(index=False, header=False))) == pairs(read_ratings(LONG))
    assert "by position" in caplog.text


def test_a_time_needs_a_date():
    with pytest.raises(CfgraphError, match=r"line 3.*'12:30:45'"):
        read("user,item,timestamp\na,x,2024-01-02 10:00\nb,x,12:30:45\n")
    assert "period" not in read("user,item,timestamp\na,x,10:00:01\nb,x,12:30:45\n").summary()


DIARIES = {
    "reading list": 'Book Id,Title,Author,ISBN,My Rating\n901,A,Lee,"=""1""",5\n'
    '902,B,Lee,"=""2""",0\n903,C,Ng,"=""3""",1\n',
    "film diary": "Date,Name,Year,Rating\n2024-01-01,Film 1,1999,5\n2024-01-02,Film "
    "2,2001,\n2024-01-03,Film 3,2003,1\n",
}


@pytest.mark.parametrize("kind", DIARIES)
def test_one_persons_export_is_a_history(kind, cli, tmp_path):
    (diary := tmp_path / "diary.csv").write_text(DIARIES[kind])
    assert "--history" in cli.error("inspect", diary)
    titles = {item: f"Film {item} (2000)" for item in range(15)}
    model = Recommender(scale=(1, 5), **QUICK).fit(frame_of(stars()), titles=titles)
    found = model.recommend(history=diary, n=99)
    assert set(found["item"]) == set(range(15)) - {1, 2, 3}
    expected = model.predict([("new", item) for item in found["item"]], history={1: 5, 3: 1})
    assert found["prediction"].tolist() == pytest.approx(expected["prediction"].tolist())


def test_distinct_ids_never_merge():
    binary = pa.table({"user": [bytes([200 + k, 255]) for k in range(20)], "item": ["x"] * 20})
    assert read(parquet(binary)).summary()["users"] == 20
    large = pa.table({"user": [2**60 + 1, 2**60 + 2, None], "item": ["x"] * 3})
    assert read_ratings(large).to_frame()["user"].tolist() == [2**60 + 1, 2**60 + 2]
    with pytest.raises(CfgraphError, match="may have merged"):
        read_ratings(large.to_pandas())


FOLLOWED = {
    "orders beside what may be customers": (
        LONG.rename(columns={"user": "order_id"}).assign(seller="s", agent=LONG["user"]),
        {"users": 24, "items": 7, "feedback": "interactions"},
    ),
    "two ratings": (LONG.assign(taste=2, service=[1, 5] * 30), None),
    "a clock for a date": (
        LONG.assign(date=["2024-01-01"] * 59 + ["01:21.7"]),
        {"users": 24, "ratings": 60},
    ),
    "unclear dates": (LONG.assign(date="01/02/2024"), {"ratings": 60}),
    "unclear commas": (LONG.assign(quantity="1,200"), {"ratings": 60}),
    "baskets in one column": (pd.DataFrame({"x": ["a", "b", "a"]}), {"feedback": "interactions"}),
}


@pytest.mark.parametrize("case", FOLLOWED)
def test_a_remedy_works_when_it_is_followed(case, cli, tmp_path):
    rows, expected = FOLLOWED[case]
    rows.to_csv(path := tmp_path / "rows.csv", index=False)
    message = cli.error("inspect", path)
    if expected is None:
        assert "--rating-column" in message
        assert cli.json("inspect", path, "--rating-column", "service")["mean"] == 3
        return
    remedies = re.findall(r"--[a-z-]+ (?:none|order_id|dmy|mdy|baskets|[,.](?= or|\n))", message)
    assert remedies
    for remedy in remedies:
        assert expected.items() <= cli.json("inspect", path, *shlex.split(remedy)).items()


def test_the_smaller_ones(cli, tmp_path):
    assert read("user,item,rating\na,x,４\nb,x,２．５\n").matrix.data.tolist() == [4, 2.5]
    rows = frame_of(stars()).astype({"item": str, "user": str})
    rows["item"] = rows["item"].replace({"3": "Good, the Bad, The"})
    (model := Recommender(**QUICK).fit(rows)).save(path := tmp_path / "model.cfg")
    found = cli.frame("recommend", path, "--history", "1=2,Good, the Bad, The=5")
    expected = model.recommend(history={"1": 2, "Good, the Bad, The": 5})
    assert found["prediction"].tolist() == pytest.approx(expected["prediction"].tolist())
    assert model.predict(("10", "11"))[["user", "item"]].to_numpy().tolist() == [["10", "11"]]
    with pytest.raises(CfgraphError, match="tuples"):
        model.predict(["10", "11"])


@needs_data
def test_the_shared_exports(cli):
    for name, expected in json.loads((SHARED / "exports/expected.json").read_text()).items():
        path = SHARED / "exports" / name
        if "error" in expected:
            message = cli.error("inspect", path)
            assert all(word in message for word in expected["error"]), name
            continue
        for options in ([], expected.get("or_refused", {}).get("options", [])):
            facts = cli.json("inspect", path, *options)
            for key in expected.keys() & facts.keys():
                assert facts[key] == pytest.approx(expected[key], abs=1e-4), (name, key)


NUMBERED = LONG.assign(order_id=pd.factorize(LONG["user"])[0]).rename(columns={"item": "sku"})
DECOYS = {
    "a store": NUMBERED.rename(columns={"sku": "title"}).assign(location=["north", "south"] * 30),
    "an app": NUMBERED.assign(app_id=5),
    "an empty sku": NUMBERED.rename(columns={"sku": "listing_id"}).assign(sku=None),
    "returning customers": NUMBERED.assign(customer_status="Returning", refund_status="NoRefund"),
    "loans": NUMBERED.assign(status="Returned"),
    "payments": NUMBERED.assign(event_type="Payment"),
    "json in a cell": NUMBERED.assign(sku=[json.dumps([{"item_id": s}]) for s in NUMBERED["sku"]]),
}


@pytest.mark.parametrize("decoy", DECOYS)
def test_columns_that_only_look_as_if_they_mattered(decoy):
    assert pairs(read(DECOYS[decoy].to_csv(index=False))) == pairs(read_ratings(LONG))


def test_one_returned_line_leaves_the_rest_of_its_order():
    head = "order_id,user,sku,qty,return_status,qty_refunded\n"
    text = head + "1,a,x,1,returned,0\n1,a,y,2,,1\n1,a,z,2,,2\n"
    assert pairs(read(text)) == [("a", "y")]


def test_labels_totals_and_rows_are_no_items():
    expected = sorted(map(sorted, BASKETS))
    assert baskets_of(read(lines([f"T{at}", *own] for at, own in enumerate(BASKETS)))) == expected
    assert (
        baskets_of(read(pd.crosstab(LONG["user"], LONG["item"], margins=True).to_csv())) == expected
    )
    assert baskets_of(read(MARKED.T.to_csv(index_label="item"))) == expected
    assert baskets_of(read_ratings(LONG.to_numpy().tolist())) == expected
