"""Records and orders as shops have them."""

import io

import numpy as np
import pandas as pd
import pytest

from cfgraph import CfgraphError, lift

USERS = [f"{number:05d}" for number in range(1, 201)]
COLUMNS = ["customer_id", "sku", "date", "quantity", "unit_price"]


@pytest.fixture
def record():
    """The first 100 were mailed."""
    rows = pd.DataFrame({"user": USERS, "group": np.repeat(["send", "control"], 100)})
    return rows.merge(pd.DataFrame({"item": ["01", "02"]}), "cross").assign(date="2025-03-20")


def bought(users, item="01", date="2025-03-25", quantity=1, price=10.0):
    return pd.DataFrame([(user, item, date, quantity, price) for user in users], columns=COLUMNS)


@pytest.fixture
def later():
    return pd.concat([bought(USERS[:40]), bought(USERS[100:110]), bought(USERS[::2], "09")])


def saved(frame, **options):
    return io.BytesIO(frame.to_csv(index=False, **options).encode())


def means(found):
    return found[["send", "control"]].to_numpy().round(6).tolist()


def test_a_clear_effect_is_told_in_either_direction(record, later):
    found = lift(record, later)
    assert found["metric"].tolist() == ["listed_items", "buyers", "revenue"]
    assert means(found) == [[0.4, 0.1], [0.7, 0.55], [9, 6]]
    assert found["sentence"][0].startswith("The mailing raised purchases of listed items")
    swapped = lift(record.assign(group=record["group"].to_numpy()[::-1]), later)
    assert swapped["sentence"][0].startswith("The mailing lowered")


def test_only_what_was_bought_since_and_kept_counts(record):
    rows = [
        bought(USERS[:50], date="2025-03-19"),
        bought(USERS[:4], quantity=2),
        bought(USERS[:4], date="2025-03-26"),
        bought(USERS[:1], date="2025-03-27", quantity=-3),
        bought(USERS[1:2], date="2025-03-27", quantity=-1),
        bought(USERS[2:3], "voucher", price=-5),
        bought(USERS[100:101], "09", price=np.nan),
        bought([None, "stranger"], "09", price=7),
    ]
    found = lift(record, saved(pd.concat(rows)))
    assert means(found) == [[0.03, 0], [0.03, 0.01], [0.75, 0.07]]
    assert found["lower"].isna().all()
    assert found["sentence"].str.startswith("Too early to tell").all()


def test_views_and_refunded_orders_are_no_purchases(record):
    events = pd.concat([bought(USERS[:9]).assign(event="view"), bought(USERS[:2])])
    assert means(lift(record, events.fillna("purchase")))[2] == [0.2, 0]
    paid = bought(USERS[:3]).assign(status=["paid", "paid", "refunded"])
    notes = bought(USERS[1:3], date="2025-03-28", quantity=-1).assign(status="refunded")
    assert means(lift(record, pd.concat([paid, notes]))) == [[0.01, 0], [0.01, 0], [0.1, 0]]


def test_overlapping_exports_count_once(record, later):
    assert means(lift(record, [later, later[20:]])) == means(lift(record, later))


@pytest.mark.parametrize("rows", [bought([]), bought(USERS, date="2025-01-01")])
def test_without_later_orders_it_is_too_early(record, rows):
    found = lift(record, saved(rows))
    assert found["sentence"].str.startswith("Too early to tell").all()


def test_a_record_survives_a_spreadsheet(record, later):
    sheet = record.astype({"user": int, "item": int}).assign(date="20.03.2025 00:00")
    assert means(lift(saved(sheet, sep=";"), saved(later))) == means(lift(record, later))
    with pytest.raises(CfgraphError, match="rounded"):
        lift(saved(record.replace("00001", "1.23457E+12")), later)


def test_another_systems_record(record, later):
    theirs = pd.DataFrame({"Customer ID": USERS, "Variant": np.repeat(["Test", "Holdout"], 100)})
    theirs["sent_at"] = np.repeat(["2025-03-20 09:00", ""], 100)
    rows = pd.concat([later, bought(USERS[100:], date="2025-03-01")])
    assert means(lift(saved(theirs), rows)) == means(lift(record, later))[1:]
    undated = theirs.drop(columns="sent_at")
    assert means(lift(undated, rows, sent="2025-03-20", control=0.5))[0] == [0.7, 0.55]
    unlisted = record.assign(item=record["item"].where(record["group"] == "send"))
    assert lift(unlisted, later)["metric"].tolist() == ["buyers", "revenue"]
    with pytest.raises(CfgraphError, match="does not draw"):
        lift(theirs, later, control=0.2)


def test_groups_that_were_not_drawn_so_are_refused(record, later):
    record = record.assign(drawn_send=100, drawn_control=100)
    moved = record.assign(group=record["group"].mask(record["user"] == "00001", "control"))
    for changed, words in [
        (record[30:], "no longer alike"),
        (moved, "no longer alike"),
        (record[:200], "at least 2"),
        (record.drop(columns="group"), "not the file that was mailed"),
        (pd.concat([record, moved]), "in both groups"),
        (pd.concat([record, record.assign(date="2025-04-20")]), "each campaign"),
        (record.assign(campaign=["spring", "summer"] * 200), "has the campaigns"),
        (record.replace("send", "B"), "the group is 'B'"),
        (record.assign(user="c" + record["user"]), "No customer of"),
    ]:
        with pytest.raises(CfgraphError, match=words):
            lift(changed, later)
    assert len(lift(record[40:-40], later)) == 3


def test_what_is_not_all_the_orders_proves_nothing(record):
    mailed = record[record["group"] == "send"]
    with pytest.raises(CfgraphError, match="the mailing itself"):
        lift(record, mailed[["user", "item"]])
    with pytest.raises(CfgraphError, match="names no customer"):
        lift(record, bought(USERS[:50]).rename(columns={"customer_id": "order_id"}))
    with_code = lift(record, bought(USERS[:99]))
    assert with_code["sentence"].str.contains("only if this export is whole").all()
    assert with_code["upper"][1] == 1


def test_a_few_held_back_give_no_interval(record, later):
    found = lift(record[:206], later)
    assert found["lower"].isna().all()


def test_the_day_of_the_mailing_counts_where_orders_have_no_time(record, later):
    assert means(lift(record, later, sent="2025-03-25 09:00")) == means(lift(record, later))


def test_an_export_with_a_row_per_order(record):
    rows = pd.DataFrame({"OrderNo": range(901, 951), "customer": USERS[::4], "Total": 20.0})
    named = {"amount_column": "Total", "item_column": "OrderNo", "order_column": "none"}
    assert means(lift(record, rows, **named))[1:] == [[0.25, 0.25], [5, 5]]
