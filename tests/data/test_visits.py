"""Rows in order, sessions, tills, and the entries of a history."""

import io

import numpy as np
import pandas as pd
import pytest

import cfgraph
from cfgraph import CfgraphError, Recommender, read_ratings
from cfgraph.cli.inputs import history_of
from cfgraph.data.formats.options import ReadOptions
from cfgraph.data.reading.lists import read_history
from cfgraph.data.times import UNDATED
from cfgraph.model.frames.users import identify
from cfgraph.model.recent import Recent
from tests.data.test_files import read
from tests.support import QUICK

CLICKS = pd.DataFrame({"user": list("ababcc"), "item": list("zyxyxz")})


@pytest.fixture(scope="module")
def model():
    return Recommender(**QUICK).fit(CLICKS)._model


def sequence(ratings):
    return "".join(ratings.items.texts[ratings.events.item])


def history(model, entries):
    return read_history(entries, model.catalogue, model.feedback, ReadOptions())


def test_ordered_rows_keep_their_order_through_saving_and_updating():
    Recommender(**QUICK).fit(CLICKS, ordered=True).save(file := io.BytesIO())
    more = pd.DataFrame({"user": list("aca"), "item": list("yxw")})
    ratings = cfgraph.load(io.BytesIO(file.getvalue())).update(more)._model.ratings
    assert (ratings.is_ordered, sequence(ratings)) == (True, "zyxyxzyxw")
    assert ratings.events.order is None
    assert not read_ratings(CLICKS).is_ordered


def test_an_ordered_line_of_items_is_no_order():
    ratings = read_ratings([list("zxy"), list("yx")], ordered=True)
    assert (sequence(ratings), ratings.events.order) == ("zxyyx", None)


DATED = CLICKS.assign(date=pd.to_datetime([19005, 19001, 19004, 19001, 19002, 19002], unit="D"))


def test_ordered_rows_go_by_date_and_then_by_the_file():
    ratings = read_ratings(DATED, ordered=True)
    assert (ratings.is_ordered, ratings.times) == (True, None)
    assert "".join(ratings.users.texts[ratings.events.user]) == "bbccaa"
    assert sequence(ratings) == "yyxzxz"


def test_ordered_has_no_horizon_and_no_split_by_time():
    with pytest.raises(CfgraphError, match="does not go with"):
        Recommender(horizon=7).fit(DATED, ordered=True)
    with pytest.raises(CfgraphError, match="does not go with"):
        cfgraph.evaluate(DATED, ordered=True, split="time")


def test_dates_beat_the_sequence_of_orders_in_rows_and_in_histories():
    rows = DATED.assign(order_id=[1, 2, 3, 2, 4, 4])
    fitted = Recommender(**QUICK).fit(rows, ordered=True)._model
    given = history(fitted, rows[rows["user"] == "a"].drop(columns="user"))
    asked = identify(fitted, Recent(), None, given).users
    assert fitted.learned.pipeline.task == "next"
    for users in (fitted.users.batch(np.array([0])), asked):
        assert "".join(fitted.ratings.items.texts[users.orders.items]) == "xz"


def test_an_update_sorts_late_rows_in_as_one_fit_would():
    Recommender(**QUICK).fit(DATED, ordered=True).save(file := io.BytesIO())
    late = pd.DataFrame({"user": ["a"], "item": ["w"], "date": pd.to_datetime([19003], unit="D")})
    updated = cfgraph.load(io.BytesIO(file.getvalue())).update(pd.concat([DATED.tail(2), late]))
    assert sequence(updated._model.ratings) == "yyxzwxz"
    assert sequence(read_ratings(pd.concat([DATED, late]), ordered=True)) == "yyxzwxz"


def test_a_forgotten_user_of_ordered_rows_may_come_back_later():
    fitted = Recommender(**QUICK).fit(DATED, ordered=True).update(forget=["a"])
    tomorrow = pd.Timestamp.now() + pd.Timedelta(days=1)
    later = pd.DataFrame({"user": ["a"], "item": ["y"], "date": [tomorrow]})
    assert sequence(fitted.update(pd.concat([DATED, later]))._model.ratings) == "yyxzy"


@pytest.mark.parametrize("name", ["session_id", "visit", "VisitId", "ga_session_id"])
def test_a_session_beside_a_user_is_the_order(name):
    ratings = read_ratings(CLICKS.assign(**{name: [1, 2, 3, 2, 4, 4]}))
    assert (len(ratings.users), len(set(ratings.events.order))) == (3, 4)


@pytest.mark.parametrize("name", ["receipt_no", "Transaction", "basket_id"])
def test_a_tills_orders_are_users_of_their_own(name):
    rows = CLICKS.rename(columns={"user": name}).assign(store=1, price=2.5)
    ratings = read_ratings(rows)
    assert (len(ratings.users), len(set(ratings.events.order))) == (3, 3)
    assert read_ratings([rows, rows]).matrix.sum() == 6


def test_the_baskets_of_another_file_are_other_baskets(tmp_path):
    (first := tmp_path / "1.csv").write_text("milk,tea\nmilk,jam,tea\n")
    (second := tmp_path / "2.csv").write_text("nails,glue\nmilk,glue,saw\n")
    together = read_ratings([first, second], layout="baskets").to_frame()
    assert together.groupby("user").size().tolist() == [2, 3, 2, 3]
    model = Recommender(**QUICK).fit(first, layout="baskets")
    for path in (second, second, first):
        model.update(path, layout="baskets")
        pd.testing.assert_frame_equal(model._model.ratings.to_frame(), together)


def test_a_customer_under_an_unknown_name_is_not_passed_over():
    with pytest.raises(CfgraphError, match="holds the user"):
        read("order,item,patron\n1,x,ann\n1,y,ann\n2,x,bob\n3,x,ann\n")


def test_the_entries_of_a_history(model):
    entries = [
        {"item": "z", "time": "2024-01-02", "order": 7},
        {"item": "y", "event": "view"},
        {"item": "w", "event": "not interested"},
        "x",
        {"item": "y", "event": "add_to_cart", "time": None},
    ]
    lines = history(model, entries)
    assert lines.items.texts[lines.item].tolist() == list("zyxy")
    assert lines.value.tolist() == [1, 0.15, 1, 0.5]
    assert lines.time.tolist() == [pd.Timestamp("2024-01-02").value, *[UNDATED] * 3]
    assert lines.order[0] >= 0 and lines.order[1:].tolist() == [-1] * 3
    assert lines.declined.items.texts.tolist() == ["w"]

    table = pd.DataFrame([each if isinstance(each, dict) else {"item": each} for each in entries])
    for column in ("value", "time", "order"):
        np.testing.assert_array_equal(
            getattr(history(model, table), column), getattr(lines, column)
        )


def test_events_on_the_command_line(model):
    assert history(model, history_of(["x=view,y,z=cart"], model)).value.tolist() == [0.15, 1, 0.5]


@pytest.mark.parametrize("entry", [{"event": "view"}, {"item": "x", "evnt": "view"}])
def test_a_wrong_entry_is_refused(model, entry):
    with pytest.raises(CfgraphError, match="needs an item"):
        history(model, ["x", entry])


def test_a_nights_dates_are_read_as_the_first_files_were():
    first = CLICKS.assign(date=["01/13/2024"] * 6)
    model = Recommender(**QUICK).fit(first).update(CLICKS[:2].assign(date="02/01/2024"))
    assert model.summary()["period"][1] == "2024-02-01"
