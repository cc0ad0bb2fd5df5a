"""Accuracy with default settings on the public sets. Each limit is a target, and no measurement."""

import numpy as np
import pandas as pd
import pytest

import cfgraph
from benchmarks.common import frames
from cfgraph import Recommender
from tests.support import DATA, bounds_beside_errors, needs_data

pytestmark = needs_data


@pytest.mark.parametrize(
    ("name", "rmse", "width"),
    [("movielens-small", 0.844, 2.5), ("filmtrust", 0.777, 2.15), ("jester", 3.985, 12)],
)
def test_ratings_and_intervals(name, rmse, width, without_lists):
    """On a random split, without dates."""
    train, test = (
        pd.read_csv(DATA / name / f"{part}.csv.gz").iloc[:, :3] for part in ("train", "test")
    )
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


@pytest.mark.parametrize(
    ("name", "dated", "settings", "rmse"),
    [
        ("movietweetings", False, {}, 1.525),
        ("movielens-small", True, {}, 0.830),
        ("movielens-small", False, {"graph.form": "lowrank"}, 0.850),
    ],
)
def test_sparse_dated_and_low_rank_ratings(name, dated, settings, rmse, without_lists):
    train, test = frames(name, dated)
    found = Recommender(calibrate=False, settings=settings).fit(train).predict(test)["prediction"]
    assert np.mean((found - test["rating"]) ** 2) ** 0.5 <= rmse


def figures(cli, *arguments):
    return cli.frame("evaluate", *arguments).set_index(["learner", "group", "metric"])["value"]


def files(name):
    return DATA / name / "train.csv.gz", "--test", DATA / name / "test.csv.gz"


def test_laplacian_beats_the_bias_baseline(cli):
    found = figures(cli, *files("movielens-small"), "--learner", "laplacian", "--select", "none")
    assert found["laplacian", "all", "rmse"] < found["bias", "all", "rmse"]


@pytest.mark.parametrize(
    ("name", "options", "recall", "ndcg"),
    [
        ("gowalla", {"settings": {"preset": "fast"}, "select": "none"}, 0.186, 0.154),
        ("movielens-small", {}, 0.245, 0.339),
    ],
)
def test_top_20(name, options, recall, ndcg):
    """The default on the large sets takes minutes, so the benchmarks measure that."""
    train, test = (pd.read_csv(DATA / name / f"{part}.csv.gz") for part in ("train", "test"))
    model, wanted = (
        Recommender(feedback="interactions", calibrate=False, **options).fit(train),
        test["user"].value_counts(),
    )
    # The hidden pairs lie in the past, when the items that have since stopped were on offer.
    lists = model.recommend(wanted.index, n=20, include_unavailable=True)
    hits = lists.merge(test[["user", "item"]])
    gain = (1 / np.log2(hits["rank"] + 1)).groupby(hits["user"]).sum()
    ideal = np.cumsum(1 / np.log2(np.arange(2, 22)))[np.minimum(wanted, 20) - 1]
    assert (hits["user"].value_counts() / wanted).fillna(0).mean() >= recall
    assert (gain.reindex(wanted.index).fillna(0) / ideal).mean() >= ndcg


def test_a_shops_orders(cli):
    found = figures(cli, DATA / "online-retail/orders.csv.gz", "--split-at", "2011-10-01")
    groups = ["returning", *(f"new, m = {m}" for m in (0, 1, 3, 10))]
    ours = [found["diffusion", group, "ndcg"] for group in groups]
    assert (np.array(ours) >= [0.137, 0.090, 0.135, 0.142, 0.135]).all(), ours
    assert found["diffusion", "returning", "ndcg"] > found["popularity", "returning", "ndcg"] > 0


def test_new_raters_do_no_worse_than_either_popularity(cli):
    found = figures(
        cli, DATA / "movielens-small/ratings.csv", "--split-at", "2008-01-01", "--learner", "ltr"
    )
    for group in (f"new, m = {m}" for m in (0, 1, 3, 10)):
        for baseline in ("popularity", "recent popularity"):
            assert found["ltr", group, "ndcg"] >= found[baseline, group, "ndcg"]


def test_new_users_of_clicks_are_not_asked_for_one_next_click():
    clicks = pd.read_csv(DATA / "movielens-small/ratings.csv").drop(columns="rating")
    found = cfgraph.evaluate(clicks, learner="auto").query("metric == 'ndcg'")
    by_group = found.pivot(index="group", columns="learner", values="value")
    assert len(by_group) == 6
    assert (by_group["diffusion"] > by_group["popularity"]).all()


def bounds_on_hidden(source, split, **options):
    audited = cfgraph.audit(source, learner="ltr", split=split, delta=0.1, **options)
    assert "violated" not in set(audited["verdict"])
    promised = audited.query("status != 'heuristic' and scope in ('user', 'rating')")
    return (
        promised.query("bound == 'calibrated' and metric == 'rmse'").set_index("group"),
        promised.query("bound == 'interval'").set_index("group"),
    )


@pytest.mark.parametrize("form", ["auto", "lowrank"])
def test_bounds_on_a_random_split_without_dates(form, few_draws):
    per_user, per_rating = bounds_on_hidden(
        DATA / "movielens-small/ratings.csv",
        "random",
        time_column="none",
        settings={"graph.form": form},
    )
    assert len(per_user) >= 8 and (per_user["ci_low"] <= 0.1).all()
    assert per_user["tightness"]["all users"] <= 1.4
    assert 0.08 <= per_rating["violation_rate"]["all ratings"] <= 0.11


def test_bounds_on_each_users_last_ratings(without_lists):
    held = []
    for name in ("movielens-small/ratings.csv", "movietweetings/ratings.dat.gz"):
        rows = cfgraph.read_ratings(DATA / name).to_frame().sample(frac=1, random_state=0)
        rows = rows.sort_values("time", kind="stable")
        by_user = rows.groupby("user")
        last = (by_user.cumcount(ascending=False) < 10) & (by_user["item"].transform("size") >= 25)
        model, later = Recommender(delta=0.1).fit(rows[~last]), rows[last]
        found = bounds_beside_errors(model, later, later["user"].unique())
        covered = model.predict(later).assign(rating=later["rating"].to_numpy())
        assert covered.eval("lower <= rating <= upper").mean() >= 0.885
        assert found["usable"].mean() >= 0.9
        assert found["value"].median() / found["error"].median() <= 1.8
        held.append(found["holds"].mean())
    assert min(held) >= 0.85 and np.mean(held) >= 0.88
