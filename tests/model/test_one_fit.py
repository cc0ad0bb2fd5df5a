"""However an export is cut into files and nights, the model holds what one fit would."""

import numpy as np
import pandas as pd
import pytest
from pandas.testing import assert_frame_equal

from cfgraph import Recommender, read_ratings
from tests.model.test_rows import FAST, held, reopened

START = pd.Timestamp("2025-01-01")
DAYS = 70


def export(random):
    """Order lines with returns, guests, changing prices and titles, slips and remarks."""
    orders = 260
    order = np.repeat(np.arange(orders), 1 + random.poisson(1.5, orders))
    minutes = np.sort(random.integers(0, DAYS * 1440, orders))
    buyer = random.integers(0, 45, orders).astype(str)
    is_guest = (random.random(orders) < 0.15) | (minutes < random.choice([0, 12]) * 1440)
    rows = pd.DataFrame(
        {
            "order_id": 5000 + order,
            "date": START + pd.to_timedelta(minutes[order], "min"),
            "customer": np.where(is_guest, "", np.char.add("c", buyer))[order],
            "number": np.maximum(random.integers(-5, 20, len(order)), 0),
            "quantity": random.integers(1, 4, len(order)),
        }
    ).drop_duplicates(["order_id", "number"], ignore_index=True)
    is_late = rows["date"] > START + pd.Timedelta(days=DAYS // 2)
    rows = rows[~(is_late & (rows["number"] == 0))].copy()  # it stops selling
    number = rows.pop("number")
    rows["sku"] = "p" + number.astype(str)
    slip = np.where(random.random(len(rows)) < 0.04, 100, 1)
    rows["price"] = (4.5 + number + 2 * (is_late[rows.index] & (number % 3 == 0))) * slip
    rows["description"] = "Thing " + number.astype(str) + np.where(is_late[rows.index], " new", "")
    rows["description"] = rows["description"].mask(random.random(len(rows)) < 0.06, "damaged")
    back = rows.sample(25, random_state=random.integers(1000))
    delay = pd.to_timedelta(random.integers(1, 9, len(back)), "D")
    back = back.assign(quantity=-back["quantity"], date=back["date"] + delay)
    back["order_id"] = 9000 + np.arange(len(back))
    rows = pd.concat([rows, back]).sort_values("date", kind="stable", ignore_index=True)
    rows["written"] = rows["date"]
    if random.random() < 0.5:
        mistyped = rows["order_id"] == random.choice(rows["order_id"])
        rows.loc[mistyped, "date"] += pd.Timedelta(days=9000)
    fates = ["paid"] * 7 + ["cancelled", "refunded", "returned"]
    rows["status"] = random.choice(fates, 10_000)[rows["order_id"]]
    return rows


def as_of(rows, moment):
    """An order is cancelled or refunded two days after it was paid."""
    rows = rows[rows["written"] < moment]
    is_young = rows["written"] > moment - pd.Timedelta(days=2)
    return rows.assign(status=rows["status"].mask(is_young, "paid"))


def nights(rows, random):
    """Each covers the days since the one before, and at least the two before those."""
    days = [*np.sort(random.choice(np.arange(10, DAYS), 3, replace=False)), DAYS + 20]
    start = START
    for day in days:
        end = START + pd.Timedelta(days=int(day))
        night = as_of(rows, end)
        yield night[night["written"] >= start]
        start = end - pd.Timedelta(days=int(random.choice([2, 5, DAYS])))


FORMS = {
    "plain": (lambda rows: rows, {}, {}),
    "european": (
        lambda rows: rows.assign(date=rows["date"].dt.strftime("%d/%m/%Y %H:%M")),
        {"sep": ";", "decimal": ","},
        {"date_format": "dmy"},
    ),
    "own names": (
        lambda rows: rows.rename(columns={"customer": "who", "sku": "what"}).assign(
            net=rows["price"], price=rows["price"] * 100
        ),
        {},
        {"user_column": "who", "item_column": "what", "price_column": "net"},
    ),
    "no statuses": (lambda rows: rows, {}, {"status_column": "none", "ignore_items": ["p3"]}),
    "guests' account": (
        lambda rows: rows.assign(customer=rows["customer"].replace("", "till")),
        {},
        {"guest_id": "till"},
    ),
    "loans": (
        lambda rows: rows.assign(status=np.where(rows["status"] == "paid", "on loan", "returned")),
        {},
        {},
    ),
}


def offered(model):
    return sorted(model.recommend(history=[], n=99)["item"])


def assert_same_data(found, expected):
    assert_frame_equal(found.to_frame(), expected.to_frame())
    assert found.summary().get("guest_rows") == expected.summary().get("guest_rows")
    assert found.prices == expected.prices != {}
    assert found.titles == expected.titles != {}


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(2))
@pytest.mark.parametrize("form", FORMS)
def test_any_cut_gives_the_data_of_one_fit(form, seed, tmp_path):
    random = np.random.default_rng([seed, list(FORMS).index(form)])
    dress, writing, options = FORMS[form]
    rows = export(random)
    if form == "own names":  # a first night of guests alone would be no model of users
        rows = rows[rows["written"] >= rows["written"][rows["customer"] != ""].min()]

    def written(part, name):
        dress(part).drop(columns="written").to_csv(tmp_path / name, index=False, **writing)
        return tmp_path / name

    files = [written(night, f"{at}.csv") for at, night in enumerate(nights(rows, random))]
    one_fit = Recommender(**FAST).fit(written(rows, "whole.csv"), **options)
    assert_same_data(read_ratings(files, **options), held(one_fit))

    first = 2 if form == "guests' account" else 1
    model = Recommender(**FAST).fit(files[:first], **options)
    for file in files[first:]:
        model = reopened(model).update(file)
    assert_same_data(held(model), held(one_fit))
    assert offered(model) == offered(one_fit)
    assert "p0" not in offered(model)
