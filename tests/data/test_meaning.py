import io

import numpy as np
import pandas as pd
import pytest
from scipy.sparse import csr_matrix

from cfgraph import CfgraphError, Recommender, read_ratings
from cfgraph.data import rows as gathering
from cfgraph.ranking.backtest.splits import time_split
from tests.support import DATA, QUICK, frame_of, needs_data, stars


def read(text, **options):
    return read_ratings(io.BytesIO(text.encode()), **options)


@pytest.mark.parametrize(
    ("text", "feedback"),
    [
        ("user,item,rating\na,x,4\nb,x,2\n", "ratings"),
        ("user,item,rating\na,x,1\nb,x,-1\n", "likes"),
        ("user,item,rating\na,x,1\nb,x,0\n", "likes"),
        ("user,item,rating\na,x,1\nb,x,1\n", "interactions"),
        ("user,item\na,x\nb,x\n", "interactions"),
        ("user,item,quantity\na,x,4\nb,x,2\n", "interactions"),
        ("user,item,plays\na,x,4\nb,x,2\n", "interactions"),
        ("user,item,price\na,x,4\nb,x,2\n", "interactions"),
    ],
)
def test_the_kind_of_feedback(text, feedback):
    assert read(text).feedback == feedback


def test_interactions_add_up_and_returns_are_counted():
    ratings = read(
        "customer,sku,description,quantity\n17.0,x,Mug,2\n17.0,x,Mug,3\n17.0,y,Pot,-1\n,x,Mug,1\n"
    )
    assert ratings.to_frame().to_numpy().tolist() == [["17", "x", 5]]
    assert ratings.titles["x"] == "Mug"
    assert sorted(ratings.summary()["skipped"].values()) == [1, 1]


def test_the_latest_of_two_ratings_wins():
    assert read(
        "user,item,rating,date\na,x,5,2024-02-13\na,x,2,2024-01-13\n"
    ).matrix.data.tolist() == [5]
    assert read("user,item,rating\na,x,5\na,x,2\n").matrix.data.tolist() == [2]


def test_likes_follow_the_threshold():
    text = "user,item,rating\na,x,1\na,y,3\na,z,4\na,zz,5\n"
    assert read(text, feedback="likes").matrix.data.tolist() == [-1, -1, 1, 1]
    assert read(text, feedback="likes", like_threshold=3).matrix.data.tolist() == [-1, 1, 1, 1]


def rated(values):
    return pd.DataFrame({"user": range(len(values)), "item": 1, "rating": values})


STARS = [1] * 6 + [2] * 11 + [3] * 27 + [4] * 35 + [5] * 21


@pytest.mark.parametrize(
    ("usual", "stray", "count"),
    [
        (STARS, 55, 1),
        (STARS, 10, 2),
        (STARS, 99, 60),
        (STARS, -1, 1),
        (STARS, -1, 30),
        (STARS, 0, 25),
        ([1, 2, 3, 4, 5], 99, 1),
        (list(range(11)) * 9, -1, 5),
        (list(range(-10, 11)) * 5, 99, 40),
        (list(range(-10, 11)) * 5, -99, 1),
    ],
)
def test_a_stray_rating_stops_the_run(usual, stray, count):
    rows = rated(usual + [stray] * count)
    with pytest.raises(CfgraphError, match=f"rating {stray} .*missing='{stray}'.*scale"):
        read_ratings(rows)
    assert read_ratings(rows, missing=stray).summary()["scale"] == [min(usual), max(usual)]
    assert len(read_ratings(rows, scale=(-99, 99))) == len(rows)


@pytest.mark.parametrize(
    "values",
    [
        [*STARS, 0, 0],
        list(range(6)) * 20,
        [0] * 40 + [1] * 30 + [2] * 20 + [3] * 10,
        list(range(-2, 3)) * 9,
        [-1, 0, 1] * 9,
        [*range(0, 101, 5), 99],
        [1] + [4, 5] * 30,
        [1, 2] * 30 + [5],
    ],
)
def test_unusual_scales_are_read(values):
    assert read_ratings(rated(values)).summary()["scale"] == [min(values), max(values)]


def test_a_stray_rating_in_a_file_without_a_header_does_not_make_it_counts():
    with pytest.raises(CfgraphError, match="line 101: the rating 55"):
        read(rated([*STARS, 55]).to_csv(header=False, index=False))


@pytest.mark.parametrize("values", [[4, 55], [4, -1], [4, 0, 0]])
def test_a_stray_rating_stops_an_update_unless_the_model_knows_it_as_missing(values):
    rows = rated(values).assign(user=lambda own: own["user"] + 100)
    with pytest.raises(CfgraphError, match="stands apart"):
        Recommender(**QUICK).fit(frame_of(stars())).update(rows)
    model = Recommender(**QUICK).fit(frame_of(stars()), missing=values[-1]).update(rows)
    assert (model.summary()["users"], model.summary()["scale"]) == (41, [1, 5])


def test_ratings_that_look_like_counts_get_a_warning(caplog):
    read_ratings(rated([1] * 40 + [2] * 15 + [3] * 5 + [17, 240]))
    assert "counts" in caplog.text


def test_a_matrix_keeps_its_shape_and_its_stored_zeros():
    ratings = read_ratings(csr_matrix(([0.0, 4.0, 2.0], ([0, 0, 2], [0, 1, 1])), shape=(4, 3)))
    assert (ratings.matrix.shape, len(ratings), ratings.scale.low) == ((4, 3), 3, 0)


def test_ids_match_across_types_and_come_back_as_they_went_in():
    model = Recommender(**QUICK).fit(frame_of(stars()))
    by_number, by_text = model.recommend([3], n=2), model.recommend(["3"], n=2)
    pd.testing.assert_frame_equal(by_number, by_text)
    assert by_number["user"].dtype == by_number["item"].dtype == np.int64
    assert len(read("user,item,rating\n007,x,4\n7,x,2\n").users) == 2


def test_a_cutoff_keeps_equal_times_together_and_all_64_bits():
    base = 1_700_000_000_000_000_000
    times = pd.to_datetime([base, base + 1, base + 1, base + 2])
    split = time_split(
        read_ratings(pd.DataFrame({"user": 1, "item": range(4), "time": times})), 0.5
    )
    assert (len(split.train), len(split.test)) == (1, 3)


@pytest.mark.parametrize("add", [False, True])
@pytest.mark.parametrize("spread", [1, 37])
@pytest.mark.parametrize("key_bits", [63, 0])
def test_gathering_rows_agrees_with_pandas(add, spread, key_bits, monkeypatch):
    monkeypatch.setattr(gathering, "_KEY_BITS", key_bits)
    rows = gathering.Rows(*np.random.default_rng(0).integers(0, [[8], [16], [5], [4]], (4, 300)))
    rows = rows._replace(user=rows.user * spread, item=rows.item * spread)
    matrix, times = gathering.gather(rows, (8 * spread, 16 * spread), add)
    frame = pd.DataFrame(rows._asdict()).sort_values("time", kind="stable")
    expected = frame.groupby(["user", "item"]).agg(
        {"value": "sum" if add else "last", "time": "max"}
    )
    assert list(zip(*matrix.tocoo().coords, matrix.data, times, strict=True)) == list(
        expected.reset_index().itertuples(index=False, name=None)
    )


@needs_data
def test_a_raw_order_export():
    facts = read_ratings(DATA / "online-retail/orders.csv.gz").summary()
    rows = pd.read_csv(DATA / "online-retail/orders.csv.gz").dropna(subset="CustomerID")
    rows = rows.assign(item=rows["StockCode"].str.strip(), time=pd.to_datetime(rows["InvoiceDate"]))
    pair = [rows["CustomerID"], rows["item"]]
    last_return = rows["time"].where(rows["Quantity"] < 0).groupby(pair).transform("max")
    is_earlier = rows["time"] <= last_return
    net = rows["Quantity"].where(is_earlier).groupby(pair).transform("sum")
    kept = rows[(rows["Quantity"] > 0) & (~is_earlier | (net > 0))].drop_duplicates(
        ["CustomerID", "item"]
    )
    expected = kept["CustomerID"].nunique(), kept["item"].nunique(), len(kept)
    assert (facts["users"], facts["items"], facts["ratings"]) == expected
    assert facts["guest_rows"] > 130_000 and {"POST", "DOT", "BANK CHARGES"} < {
        *facts["likely_fees"]
    }


@pytest.mark.parametrize("odd", ["007", "0", "9" * 19, "9" * 12, "+7", "0x7", ""])
def test_a_long_column_of_numbers_keeps_its_texts(odd):
    ids = [*map(str, range(1, 10_001)), odd]
    ratings = read("user,item\n" + "".join(f"{user},x\n" for user in ids))
    assert set(ratings.users.texts) == set(ids) - {""}


def test_ids_that_a_spreadsheet_has_rounded_are_not_merged():
    text = "user,item\nann,x\n1.23457E+12,y\n1.23457E+12,z\n"
    with pytest.raises(CfgraphError, match=r"line 3.*rounded.*skip_bad_rows"):
        read(text)
    assert read(text, skip_bad_rows=True).users.texts.tolist() == ["ann"]
