import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import mean_absolute_error, ndcg_score, root_mean_squared_error

from cfgraph import Recommender
from cfgraph.bounds.calibrated import calibration
from cfgraph.bounds.proved import transductive
from cfgraph.ranking.backtest.replay import clustered_mean
from tests.support import SAMPLE, frame_of, stars


def test_the_figures_are_those_of_an_independent_computation(cli, tmp_path):
    rows = pd.read_csv(SAMPLE / "ratings.csv")
    hidden = (rows.index % 5 == 0) | (rows["item"] == "wok") | (rows["user"] == "u002")
    train, test = rows[~hidden], rows[hidden]
    train.to_csv(tmp_path / "train.csv", index=False)
    test.to_csv(tmp_path / "test.csv", index=False)
    found = cli.frame(
        "evaluate",
        tmp_path / "train.csv",
        "--test",
        tmp_path / "test.csv",
        "--learner",
        "ltr",
        "--select",
        "none",
        "-n",
        5,
    )
    found = found.query("learner == 'ltr'").set_index("metric")

    model, liked = (
        Recommender(select="none").fit(train),
        test.query("rating >= 4").groupby("user")["item"].agg(set),
    )
    predicted, lists = (
        model.predict(test)["prediction"],
        model.recommend(liked.index, n=5).groupby("user")["item"].agg(list),
    )
    each = {"recall": [], "ndcg": [], "map": []}
    for user, wanted in liked.items():
        hits = [item in wanted for item in lists[user]]
        each["recall"].append(sum(hits) / len(wanted))
        truth = hits + [True] * (len(wanted) - sum(hits))
        each["ndcg"].append(ndcg_score([np.array(truth, int)], [-np.arange(len(truth))], k=5))
        each["map"].append(
            sum(np.mean(hits[: at + 1]) for at in range(5) if hits[at]) / min(len(wanted), 5)
        )
    expected = {name: np.mean(values) for name, values in each.items()}
    expected |= {
        "rmse": root_mean_squared_error(test["rating"], predicted),
        "mae": mean_absolute_error(test["rating"], predicted),
    }
    expected["coverage"] = lists.explode().nunique() / train["item"].nunique()
    assert found["value"][list(expected)].to_dict() == pytest.approx(expected, rel=1e-6)
    assert found["standard_error"]["ndcg"] == pytest.approx(pd.Series(each["ndcg"]).sem())


def test_a_standard_error_over_users_matches_simulation():
    random, users = np.random.default_rng(0), np.repeat(np.arange(100), np.arange(100) % 9 + 1)
    draws = [
        clustered_mean(random.normal(size=100)[users] + random.normal(size=len(users)), users)
        for _ in range(1000)
    ]
    means, errors = np.transpose(draws)
    assert errors.mean() == pytest.approx(means.std(), rel=0.07)


@pytest.mark.slow
@pytest.mark.parametrize(
    "split", [("--split", "users"), ("--split", "time"), ("--split-at", "2025-10-01")], ids=str
)
def test_new_users_are_reported_apart(cli, split):
    found = cli.frame("evaluate", SAMPLE / "orders.csv", *split, "--least-items", 11)
    assert {f"new, m = {m}" for m in (0, 1, 3, 10)} <= set(found["group"])
    assert ("returning" in set(found["group"])) == (split[1] != "users")
    assert set(found["learner"]) == {
        "diffusion",
        "popularity",
        "recent popularity",
        "last week's popularity",
        "neighbours",
        "ALS",
        "seasonal ALS",
        "same-order confidence",
        "same-order cosine",
    }
    assert found.notna().all(axis=None)


def test_a_cutoff_outside_the_data_says_where_the_data_lies(cli):
    assert "runs from 2025" in cli.error(
        "evaluate", SAMPLE / "orders.csv", "--split-at", "2031-01-01"
    )


@pytest.mark.slow
def test_sound_bounds_pass_the_audit(cli, monkeypatch):
    monkeypatch.setattr("cfgraph.model.promises.proofs._MOST_DRAWS", 100)
    learners = ["--learner", "ltr", "--learner", "laplacian", "--learner", "mst"]
    splits = ["--split", "random", "--split", "time"]
    found = cli.frame("audit", SAMPLE / "ratings.csv", *learners, *splits)
    assert set(found["learner"]) == {"ltr", "laplacian", "mst"}
    assert set(found["bound"]) == {
        "interval",
        "calibrated",
        "sequential",
        "stability",
        "uniform-stability",
        "asked",
        "rademacher",
        "counting",
    }
    assert {
        "new, m = 1",
        "new, m = 3",
        "new, m = 10",
        "top 10",
        "item popularity, quartile 1",
    } <= set(found["group"])
    assert found.eval("ci_low <= violation_rate <= ci_high").all() and found.notna().all(axis=None)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("module", "function", "factor", "source", "bounds"),
    [
        (calibration, "conformal_quantile", 0.5, "ratings", {"interval", "calibrated"}),
        (calibration, "to_metric", 0.5, "ratings", {"calibrated"}),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bound_made_too_strong_fails_the_audit(
    cli, monkeypatch, few_draws, module, function, factor, source, bounds
):
    sound = getattr(module, function)
    monkeypatch.setattr(module, function, lambda *parts: factor * sound(*parts))
    found = cli.frame(
        "audit", SAMPLE / f"{source}.csv", "--learner", "auto", "--select", "none", code=1
    )
    assert bounds <= set(found.query("verdict == 'violated'")["bound"])


@pytest.mark.slow
def test_a_halved_sequential_bound_fails_the_audit(cli, monkeypatch, tmp_path):
    frame_of(stars(100, 400)).to_csv(path := tmp_path / "ratings.csv", index=False)
    arguments, sound = (
        ("audit", path, "--learner", "ltr", "--select", "none"),
        transductive.sequential_bound,
    )
    assert "Passed" in cli(*arguments).stdout
    monkeypatch.setattr(transductive, "sequential_bound", lambda *parts: sound(*parts) / 2)
    violated = cli.frame(*arguments, code=1).query("verdict == 'violated'")
    assert set(violated["bound"]) == {"sequential"}
    assert violated["users"].min() > 90  # after failures among the first 80, all are drawn
