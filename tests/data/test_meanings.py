"""What a shop's columns and events mean. Values decide, where names and positions mislead."""

import io
import json

import numpy as np
import pandas as pd
import pytest
from scipy.sparse import csr_array

from cfgraph import CfgraphError, Recommender, read_ratings
from tests.model.test_rows import FAST, assert_same_rows, held, line, reopened, saved, shop
from tests.support import SHARED, needs_data


def read(rows, **writing):
    return read_ratings(io.BytesIO(rows.to_csv(index=False, **writing).encode()))


def counts_of(ratings, user):
    own = ratings.to_frame().query("user == @user")
    return dict(zip(own["item"], own["count"], strict=True))


def pairs(ratings):
    return set(map(tuple, ratings.to_frame()[["user", "item"]].to_numpy()))


def log(*lines):
    rows = shop(20).assign(event=lambda own: np.where(own["order"] % 2, "view", "purchase"))
    return pd.concat([rows, *lines], ignore_index=True)


@needs_data
def test_the_shared_meanings(cli):
    for name, expected in json.loads((SHARED / "meanings/expected.json").read_text()).items():
        found = cli.json("inspect", SHARED / "meanings" / name)
        for key in expected.keys() - {"why", "or_refused"}:
            assert found[key] == pytest.approx(expected[key]), name


@pytest.mark.parametrize(
    "event",
    [
        "view_item_list",
        "Product List Viewed",
        "impression",
        "recommendation_shown",
        "viewPromotion",
    ],
)
def test_a_list_that_was_only_shown_is_no_interest(event):
    assert counts_of(read(log(line("z", event=event))), "z") == {}


@pytest.mark.parametrize(
    "event",
    ["", None, "purchase_failed", "Payment Declined", "order_unpaid", "buy_attempt", "compare"],
)
def test_an_empty_failed_or_unknown_event_is_no_purchase(event):
    assert 0 < counts_of(read_ratings(log(line("z", event=event))), "z")["p1"] < 1


def test_mostly_unknown_events_are_still_events():
    rows = log().replace({"event": {"view": "compare"}})
    rows.loc[20:, "event"] = "compare"
    assert read(rows).summary()["events"]["compare"] == (rows["event"] == "compare").sum()


@pytest.mark.parametrize("by", ["z", None], ids=["by its customer", "by nobody"])
@pytest.mark.parametrize("event", ["refund", "Order Refunded"])
@pytest.mark.parametrize("has_sessions", [False, True])
def test_a_refund_that_names_only_an_order_takes_it_back(has_sessions, event, by):
    bought = [line("z", item, event="purchase") for item in ("p1", "p2")]
    rows = log(*bought, line("z", "p3", 9001, event="purchase"))
    refund = line(by, None, date="2024-03-02", event=event)
    if has_sessions:
        rows["session_id"], refund["session_id"] = rows["order"] // 2, 77
    assert counts_of(read(pd.concat([rows, refund])), "z") == {"p3": 1}
    model = reopened(reopened(Recommender(**FAST).fit(rows)).update(refund))
    assert counts_of(held(model), "z") == {"p3": 1}
    assert model._model is model.update(refund)._model


@pytest.mark.parametrize(
    "names", [("user_id", "user_pseudo_id"), ("userId", "anonymousId"), ("customer", "visitor_id")]
)
def test_a_devices_rows_belong_to_the_account_that_it_logs_in_to(names):
    def visit(account, device, item, day, event="view"):
        return line(account, item, None, f"2024-03-0{day}", event=event, device=device)

    def named(rows):
        return rows.rename(columns=dict(zip(("user", "device"), names, strict=True)))

    first = log().assign(device=lambda own: "d" + own["user"])
    first = pd.concat([first, visit(None, "phone", "p1", 1), visit(None, "kiosk", "p2", 1)])
    night = [visit("leaver", "phone", "p3", 2, "purchase"), visit(None, "phone", "p4", 3)]
    night += [visit("sister", "tablet", "p5", 4), visit(None, "tablet", "p6", 5)]
    night = pd.concat(night)
    whole = read_ratings(named(pd.concat([first, night])))
    assert [list(counts_of(whole, user)) for user in ("leaver", "sister", "kiosk", "phone")] == [
        ["p1", "p3", "p4"],
        ["p5", "p6"],
        ["p2"],
        [],
    ]
    model = reopened(reopened(Recommender(**FAST).fit(named(first))).update(named(night)))
    assert_same_rows(held(model), whole)
    model.update(forget="leaver").update(named(first))
    assert b"leaver" not in saved(model)
    assert "p1" not in counts_of(held(model), "sister") | counts_of(held(model), "phone")


@pytest.mark.parametrize("names", [("EVENT_TYPE", "EVENT_VALUE"), ("action", "value")])
@pytest.mark.parametrize("word", ["RATING", "rate"])
def test_a_rating_in_an_events_value_is_a_rating(word, names):
    rows = shop(20)[["user", "item", "date"]].drop_duplicates(["user", "item"])
    stars = np.arange(len(rows)) % 10 + 1.0
    watched = rows[:9].assign(user="z", **dict(zip(names, ("watch", 55.0), strict=True)))
    found = read(pd.concat([rows.assign(**dict(zip(names, (word, stars), strict=True))), watched]))
    assert (found.feedback, sorted(found.matrix.data)) == ("ratings", sorted(stars))


def test_a_low_rating_among_other_events_is_a_dislike():
    rated = [line("z", item, event="rating", value=stars) for item, stars in (("p1", 1), ("p2", 5))]
    found = read(log(*rated))
    assert counts_of(found, "z") == {"p2": 1}
    assert found.declined.items.texts.tolist() == ["p1"]


@pytest.mark.parametrize("has_purchases", [True, False])
def test_a_dislike_cancels_the_views_before_it(has_purchases):
    views = [line("z", item, event="view") for item in ("p1", "p2")]
    rows = log(*views) if has_purchases else log(*views).assign(event="view")
    dislike = line("z", "p1", date="2024-03-02", event="dislike")
    model = reopened(Recommender(**FAST).fit(rows).update(dislike))
    assert list(counts_of(held(model), "z")) == ["p2"]
    assert list(counts_of(held(model).before(dislike["date"][0].value), "z")) == ["p1", "p2"]


def test_a_negative_weight_in_a_matrix_is_a_dislike():
    matrix = np.ones((30, 6)) * (np.random.default_rng(0).random((30, 6)) < 0.5)
    matrix[:, 0] = 1
    matrix[0] = [-1, 1, 0, 0, 0, 0]
    model = Recommender(feedback="interactions", **FAST).fit(csr_array(matrix))
    assert set(model.top_n(0).items) == {2, 3, 4, 5}
    model = Recommender(feedback="interactions", **FAST).fit(csr_array(np.maximum(matrix, 0)))
    assert set(model.top_n(history=csr_array(matrix[[0]])).items) == {2, 3, 4, 5}


@pytest.mark.parametrize("count", ["Qty", "Pieces", None])
@pytest.mark.parametrize("dearest", [9, 900])
def test_a_price_called_rate_is_no_rating(dearest, count):
    rows = shop(20).rename(columns={"quantity": count or "x"}).drop(columns="x", errors="ignore")
    found = read(rows.assign(Rate=dearest - rows["item"].str[1:].astype(int) % 5))
    assert (found.feedback, found.prices["p5"]) == ("interactions", dearest)


def test_stars_called_rate_are_ratings():
    rows = shop(20)[["user", "item"]]
    assert read(rows.assign(rate=rows.index % 5 + 1)).feedback == "ratings"


@pytest.mark.parametrize("counter", ["id", "line_no", "Position"])
def test_line_numbers_are_neither_users_nor_items(counter):
    rows = shop(20)[["order", "item", "quantity"]].rename(columns={"item": "dish"})
    numbers = rows.index + 1 if counter == "id" else rows.groupby("order").cumcount() + 1
    rows.insert(0, counter, numbers)
    assert pairs(read(rows)) == set(zip(rows["order"].astype(str), rows["dish"], strict=True))


@pytest.mark.parametrize("place", range(3))
def test_kinds_of_event_without_a_header_in_any_place(place):
    rows = log(line(event="compare"))
    table = rows[["user", "item"]].copy()
    table.insert(place, "event", rows["event"])
    found = read(table, header=False)
    assert (pairs(found), found.is_graded) == (pairs(read(rows)), True)


@pytest.mark.parametrize("pattern", ["%Y%m%d", "%Y%m%d%H%M", "%Y%m%d%H%M%S"])
@pytest.mark.parametrize("size", [4, 60])
@pytest.mark.parametrize("as_text", [True, False])
def test_a_stray_zero_among_compact_dates_is_no_date(as_text, size, pattern):
    rows = shop(20)[:size].drop(columns="order")
    rows = rows.assign(
        date=rows["date"].dt.strftime(pattern).astype(np.int64).mask(rows.index == 1, 0)
    )
    found = (read(rows) if as_text else read_ratings(rows)).summary()
    assert found["read_as"]["undated_rows"] == 1
    assert found["period"][1].startswith("2024")


@pytest.mark.parametrize("name", ["name", "Description", "title"])
@pytest.mark.parametrize("text", ["customer", "note", "paragraph"])
def test_a_title_follows_from_the_item_and_is_short(text, name):
    rows = shop(20)
    texts = {
        "customer": "Firm " + rows["user"],
        "note": "Ring before " + rows["order"].astype(str),
        "paragraph": rows["item"] + " is made of" + " this and that" * 20,
    }
    assert read(rows.assign(**{name: texts[text]})).titles == {}


@pytest.mark.parametrize("name", ["Lineitem name", "Description", "product_name"])
@pytest.mark.parametrize("blank", ["", "N/A"])
def test_a_product_without_a_code_goes_by_its_name(blank, name):
    rows = shop(20).assign(**{name: lambda own: "Thing " + own["item"]})
    found = read(rows.replace({"item": {"p1": blank}}))
    assert pairs(found) == pairs(read(rows.replace({"item": {"p1": "Thing p1"}})))


@pytest.mark.parametrize("names", [("SKU", "ASIN"), ("ean", "stockcode"), ("isbn", "isbn13")])
def test_two_codes_for_one_item_are_no_reason_to_stop(names):
    rows = shop(20).rename(columns={"item": names[0]})
    assert pairs(read(rows.assign(**{names[1]: "B" + rows[names[0]]}))) == pairs(read(shop(20)))
    with pytest.raises(CfgraphError, match="several columns"):
        read(rows.assign(**{names[1]: "B" + rows["user"]}))


@pytest.mark.parametrize("name", ["Time", "date", "timestamp"])
def test_a_time_of_words_is_no_time(name):
    rows = shop(20)[["user", "item"]]
    assert (
        read(rows.assign(**{name: np.resize(["Weekend", "NA", "Evening"], len(rows))})).times
        is None
    )


@pytest.mark.parametrize("mark", [",", ";", " "])
def test_baskets_as_texts_are_told_what_to_pass(mark):
    texts = [mark.join(basket) for basket in ("abc", "bd", "a")]
    with pytest.raises(CfgraphError, match=rf"text\.split\('{mark}'\)"):
        read_ratings(texts)
    assert len(read_ratings([text.split(mark) for text in texts])) == 6
