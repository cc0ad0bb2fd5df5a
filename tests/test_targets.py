"""Accuracy with default settings on the public sets."""

import numpy as np
import pandas as pd
import pytest

from cfgraph import Recommender
from tests.support import DATA, needs_data

pytestmark = needs_data


@pytest.mark.parametrize(
    ("name", "rmse", "width"),
    [("movielens-small", 0.850, 2.5), ("filmtrust", 0.779, 2.15), ("jester", 3.990, 20)],
)
def test_ratings_and_intervals(name, rmse, width):
    train, test = (pd.read_csv(DATA / name / f"{part}.csv.gz") for part in ("train", "test"))
    found = Recommender().fit(train).predict(test).assign(rating=test.iloc[:, 2])
    covered = found.eval("lower <= rating <= upper")
    assert found.eval("(prediction - rating) ** 2").mean() ** 0.5 <= rmse
    assert 0.89 <= covered.mean() <= 0.92
    assert found.eval("upper - lower").mean() <= width
    for column in train.columns[:2]:
        count = test[column].map(train[column].value_counts()).fillna(0)
        assert (
            covered.groupby(pd.qcut(count.rank(method="first"), 4), observed=True).mean().min()
            >= 0.87
        )


def figures(cli, *arguments):
    return cli.frame("evaluate", *arguments).set_index(["learner", "group", "metric"])["value"]


def files(name):
    return DATA / name / "train.csv.gz", "--test", DATA / name / "test.csv.gz"


def test_laplacian_beats_the_bias_baseline(cli):
    found = figures(cli, *files("movielens-small"), "--learner", "laplacian")
    assert found["laplacian", "all", "rmse"] < found["bias", "all", "rmse"]


@pytest.mark.parametrize(
    ("name", "recall", "ndcg"), [("gowalla", 0.186, 0.154), ("movielens-small", 0.245, 0.340)]
)
def test_top_20(cli, name, recall, ndcg):
    found = figures(cli, *files(name), "--feedback", "interactions")["diffusion", "all"]
    assert found["recall"] >= recall and found["ndcg"] >= ndcg


def test_a_shops_orders(cli):
    found = figures(cli, DATA / "online-retail/orders.csv.gz", "--split-at", "2011-10-01")
    groups = ["returning", *(f"new, m = {m}" for m in (0, 1, 3, 10))]
    ours = [found["diffusion", group, "ndcg"] for group in groups]
    assert (np.array(ours) >= [0.122, 0.090, 0.135, 0.142, 0.135]).all(), ours
    assert [found["popularity", group, "ndcg"] for group in groups] == pytest.approx(
        [0.045, 0.081, 0.079, 0.075, 0.069], abs=0.001
    )


def test_new_raters_do_no_worse_than_recent_popularity(cli):
    found = figures(
        cli, DATA / "movielens-small/ratings.csv", "--split-at", "2008-01-01", "--learner", "ltr"
    )
    for group in (f"new, m = {m}" for m in (0, 1, 3, 10)):
        assert found["ltr", group, "ndcg"] >= found["recent popularity", group, "ndcg"]


def test_the_calibrated_bound_per_user(cli):
    audited = cli.frame(
        "audit",
        DATA / "movielens-small/ratings.csv",
        "--learner",
        "ltr",
        "--delta",
        0.1,
        "--repeats",
        3,
    )
    rows = audited.query(
        "bound == 'calibrated' and scope == 'user' and metric == 'rmse' and gates"
    ).set_index("group")
    assert len(rows) == 4 and (rows["ci_low"] <= 0.1).all()
    assert rows["tightness"]["all users"] <= 1.4
