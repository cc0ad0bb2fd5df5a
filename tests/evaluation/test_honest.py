"""Evaluation flatters nobody."""

import pandas as pd
import pytest

import cfgraph
from cfgraph import CfgraphError, Recommender
from cfgraph.evaluation.splits import Hiding, choose_protocol
from tests.ranking import shops
from tests.support import frame_of, stars

QUICK = {"learner": "auto", "select": "none", "settings": {"preset": "fast"}}
ORDERS = shops.orders(150)


def test_dated_rows_are_split_by_time():
    assert "on hidden" in cfgraph.evaluate(ORDERS, **QUICK).attrs["split"]
    for rows in (ORDERS[["user", "item"]], ORDERS[["user", "item"]].assign(date="2024-05-01")):
        assert "at random" in cfgraph.evaluate(rows, **QUICK).attrs["split"]


@pytest.mark.parametrize("rows", [frame_of(stars()), ORDERS, ORDERS[["user", "item"]]], ids=len)
def test_test_rows_that_are_training_rows_are_refused(rows):
    with pytest.raises(CfgraphError, match="already among the training rows"):
        cfgraph.evaluate(rows, test=rows[::5], **QUICK)


def test_an_audits_one_model_has_seen_no_row_that_it_is_tested_on():
    rows = frame_of(stars(60, 30)).sample(frac=1, random_state=0)
    rows["date"] = pd.date_range("2024-01-01", periods=len(rows), freq="h")
    ratings = cfgraph.read_ratings(rows)
    last, latest = choose_protocol(ratings).split_for_audit(ratings, Hiding(), 0, None)
    assert last.train.times.max() < latest.test.times.min()
    assert last.train.to_frame().merge(last.test.to_frame(), on=["user", "item"]).empty
    assert len(last.train) + len(last.test) == len(rows) and last.test.has_entries.all()


def test_a_few_such_rows_are_left_out(caplog):
    rows = frame_of(stars())
    train, test = rows.drop(rows.index[::5]), rows[::5]
    clean, leaky = (
        cfgraph.evaluate(train, test=each, **QUICK) for each in (test, pd.concat([test, train[:2]]))
    )
    assert "Left out 2 test rows" in caplog.text
    pd.testing.assert_frame_equal(clean, leaky)


def test_a_later_return_does_not_reach_into_the_training_rows():
    rows = ORDERS.assign(quantity=1)
    past = rows[rows["date"] < "2024-06-01"]
    returns = past[::3].assign(quantity=-1, order=99, date=pd.Timestamp("2024-07-29"))
    returns = returns[~returns["user"].isin(rows[rows["date"] >= "2024-06-01"]["user"])]
    plain, returned = (
        cfgraph.evaluate(each, split_at="2024-06-01", **QUICK)
        for each in (rows, pd.concat([rows, returns]))
    )
    assert len(returns) > 50
    pd.testing.assert_frame_equal(plain, returned)


def test_lists_of_new_items_are_not_scored_on_repurchases(caplog):
    model = Recommender(**QUICK).fit(ORDERS[ORDERS["date"] < "2024-06-01"])
    compare = {"new": model.recommend(), "any": model.recommend(include_seen=True)}
    found = cfgraph.evaluate(
        ORDERS, split_at="2024-06-01", include_seen=True, compare=compare, **QUICK
    )
    assert {"new", "any"} & set(found["learner"]) == {"any"}
    assert "lists only new items" in caplog.text
