"""The selection-stability bound, through the library and the commands."""

from typing import ClassVar

import numpy as np
import pandas as pd
import pytest

import cfgraph
from cfgraph import CfgraphError, Recommender
from cfgraph.bounds.proved import selection
from cfgraph.data.query.request import Request
from cfgraph.plugin import Learner
from tests.support import QUICK, RATED_LEARNERS, SAMPLE, frame_of, stars

NAME = "selection-stability"
TRUTH = stars(300, 60, density=1)


def chosen(ratio=4, seed=0, truth=TRUTH):
    """Dislikes have `ratio` times lower odds, beyond activity and popularity."""
    random = np.random.default_rng(seed)
    odds = np.outer(*(random.lognormal(0, 0.5, size) for size in truth.shape))
    odds *= 0.4 * np.where(truth < 3, 1 / ratio, 1)
    return frame_of(truth * (random.random(truth.shape) < odds / (1 + odds)))


def fit(rows=None, **options):
    return Recommender(**QUICK | {"scale": (1, 5)} | options).fit(
        chosen() if rows is None else rows
    )


def bounds(model, user=1, **options):
    return model.certify([user], bounds=[NAME], **options).set_index("metric")


def errors(model, truth=TRUTH):
    found = model.complete().predictions
    apart = found["prediction"] - truth[found["user"].astype(int), found["item"].astype(int)]
    return pd.Series({"rmse": np.mean(apart**2) ** 0.5, "mae": apart.abs().mean()})


class Spy(Learner):
    """Predicts each item's mean, and notes what it was fitted on."""

    name = "spy"
    needs = frozenset(["prior", "ratings"])
    seen: ClassVar = []

    def prepare(self, graph, seed):
        self.seen.append((graph.ratings.toarray(), graph.prior))

    def complete(self, task, state):
        return np.zeros(len(task.targets))


@pytest.fixture(scope="module")
def model():
    return fit()


@pytest.mark.parametrize("learner", [*RATED_LEARNERS, Spy])
def test_every_learner_gets_a_useful_bound_that_holds(learner):
    model = fit(learner=learner)
    found = bounds(model)
    assert set(found["status"]) == {"conditional"} and set(found["scope"]) == {"population"}
    assert not found["vacuous"].any()
    assert (errors(model) < found["value"]).all()


def test_it_holds_where_only_dislikes_are_mispredicted_and_fails_with_too_low_a_premise():
    truth = np.where(np.random.default_rng(0).random((300, 60)) < 0.3, 1.0, 5.0)
    ratios = []
    for seed in range(10):
        model = fit(chosen(4, seed, truth), seed=seed)
        found = [bounds(model, selection_odds=odds)["value"] for odds in (4, 1)]
        ratios.append([each / errors(model, truth) for each in found])
    ratios = np.array(ratios)
    assert ratios[:, 0].min() > 1 and ratios[:, 0].mean() < 1.5
    assert (ratios[:, 1] < 1).mean() > 0.5


@pytest.mark.parametrize("seed", range(3))
def test_it_holds_where_light_users_never_rate_the_rare_items_that_they_dislike(seed):
    """Activity and popularity alone decide what is rated."""
    random = np.random.default_rng(seed)
    is_unseen = np.outer(np.arange(500) >= 100, np.arange(100) >= 25)
    truth = random.choice([2.0, 4.0, 5.0], is_unseen.shape, p=[0.1, 0.8, 0.1])
    truth[is_unseen & (random.random(truth.shape) < 0.7)] = 1
    is_rated = ~is_unseen & (random.random(truth.shape) < 0.4)
    model = fit(frame_of(truth * is_rated), seed=seed)
    assert (errors(model, truth) < bounds(model)["value"]).all()


def test_the_premise_says_whose_errors_it_means_and_what_they_are_compared_with(cli, shop_file):
    """The bound can fail where errors are 4 times less likely to be given than the average."""
    text = " ".join(cli("complete", shop_file, "--user", "u001").stdout.split())
    assert "a refit of the model would get wrong" in text
    assert "than any that it would predict better" in text
    assert "numbers of ratings suggest" in text


def test_the_sentence_counts_every_premise():
    def say(model):
        return model._engine.under_selection(Request())[0].sentence

    assert "if two premises hold" in say(fit())
    chain = [(item, item + 1) for item in range(TRUTH.shape[1] - 1)]
    supplied = say(Recommender(**QUICK, scale=(1, 5)).fit(chosen(), edges=chain))
    assert "if three premises hold" in supplied
    assert "Third, the supplied graph was not made from these ratings." in supplied
    assert "Third, the plugin learns only from the ratings" in say(fit(learner=Spy))


def test_the_refit_knows_nothing_of_the_held_out_ratings():
    def refit_on(rows):
        model = fit(rows, learner=Spy)
        bounds(model)
        return Spy.seen[-1]

    rows = chosen()
    kept, prior = refit_on(rows)
    is_held = kept[rows["user"], rows["item"]] == 0
    assert is_held.mean() == pytest.approx(0.2, abs=0.02)
    flipped = rows.assign(rating=rows["rating"].where(~is_held, 6 - rows["rating"]))
    for other in (flipped, rows[~is_held | (rows.index % 2 == 0)], rows[::-1]):
        again = refit_on(other)
        assert np.array_equal(again[0], kept) and np.array_equal(again[1], prior)


def test_tuned_settings_are_used_only_at_the_price_of_their_grid():
    tuned = fit(learner="mst", select="auto")
    fixed = fit(learner="mst", settings=tuned.summary()["settings"])
    assert bounds(tuned)["complexity"].tolist() == bounds(fixed)["complexity"].tolist()
    assert (bounds(tuned)["value"] > bounds(fixed)["value"] + 0.01).all()


def test_samples_cost_a_little_tightness_and_never_give_less(model, monkeypatch):
    exact = bounds(model)["value"]
    monkeypatch.setattr(selection, "_MOST_USERS", 250)
    monkeypatch.setattr(selection, "_every_unrated", None)
    sampled = bounds(fit())["value"]
    assert (exact < sampled).all() and (sampled < 1.3 * exact).all()


def test_the_draws_are_uniform_over_the_unrated_pairs():
    matrix = np.array([[1, 0, 2, 0, 0], [0, 3, 3, 3, 3], [0, 0, 0, 0, 4]])
    drawn = selection.draw_unrated(cfgraph.read_ratings(frame_of(matrix)), 4000, 2, 0)
    shares = np.bincount(5 * drawn.user + drawn.item, minlength=15) / 8000
    assert shares == pytest.approx((matrix.ravel() == 0) / 8, abs=0.02)


def test_it_is_computed_once_and_only_when_asked_for():
    Spy.seen.clear()
    model = fit(learner=Spy)
    fits = len(Spy.seen)
    completion = model.complete([1], selection_odds=2)
    model.certify([1], bounds=["calibrated"])
    assert len(Spy.seen) == fits
    values = [bounds(model, selection_odds=odds).loc["mae", "value"] for odds in (1, 2, 9)]
    assert len(Spy.seen) == fits + 1 and values[0] < values[1] < values[2]
    assert (
        completion.bounds.query("bound == @NAME and metric == 'mae'")["value"].item() == values[1]
    )


@pytest.mark.parametrize("odds", [0.5, 0, float("nan"), float("inf"), "4"])
def test_odds_below_one_are_refused(model, odds):
    with pytest.raises(CfgraphError, match="`selection_odds` must be a number of at least 1"):
        bounds(model, selection_odds=odds)


def test_it_is_no_guarantee_for_a_new_user_or_for_some_items(model):
    new = bounds(model, "stranger", history={1: 5})
    assert set(new["status"]) == {"heuristic"} and "not one of them" in new["assumes"].iloc[0]
    assert set(bounds(model, candidates=range(30))["status"]) == {"heuristic"}
    assert model.export().certify(history={1: 5}, bounds=[NAME]).empty


def test_favourites_refute_the_premise():
    found = bounds(fit(chosen(ratio=200)))
    assert set(found["status"]) == {"heuristic"}
    assert "one half of the scale" in found["assumes"].iloc[0]


def test_series_that_are_rated_at_once_refute_it():
    """Each user rates one whole series alike, and hardly anything else."""
    random = np.random.default_rng(0)
    series = np.arange(100) // 10
    truth = random.choice([1.0, 5.0], (300, 10))[:, series]
    is_rated = (series == random.integers(10, size=(300, 1))) | (random.random((300, 100)) < 0.004)
    model = fit(frame_of(truth * is_rated))
    found = bounds(model).loc["mae"]
    assert found["value"] < errors(model, truth)["mae"]
    assert found["status"] == "heuristic" and "close to those they have" in found["assumes"]


def test_answers_refute_it():
    truth = np.where(np.random.default_rng(0).random((300, 60)) < 0.7, 1.0, 5.0)
    model = fit(chosen(40, truth=truth))
    assert bounds(model).loc["mae", "status"] == "conditional"
    sheet = model.ask(n=1)
    model.update(answers=sheet.assign(rating=truth[sheet["user"].astype(int), sheet["item"]]))
    found = bounds(model).loc["mae"]
    assert found["status"] == "heuristic" and "answers to random questions" in found["assumes"]


@pytest.mark.parametrize("count", [2, 3, 12, 60])
def test_a_vacuous_bound_says_what_would_help(cli, tmp_path, count):
    rows = pd.DataFrame({"user": np.arange(count) // 2, "item": np.arange(count) % 23})
    rows.loc[1, "user"] = 99
    rows.assign(rating=1 + 4 * (rows.index % 2)).to_csv(tmp_path / "few.csv", index=False)
    ending = " ".join(cli("complete", tmp_path / "few.csv", "--scale", 1, 5).stdout.split())
    assert "More ratings would help" in ending and "`cfgraph ask`" in ending


def test_complete_ends_with_the_bound_of_certify_in_any_format(cli, shop, shop_file, tmp_path):
    row = bounds(shop, "u001", selection_odds=3).loc["mae"]
    assert row["status"] == "conditional" and row["value"] < 1.5
    command = "complete", shop_file, "--user", "u001", "--selection-odds", 3
    for text in (cli(*command).stdout, cli(*command, "-o", tmp_path / "all.csv").stderr):
        text = " ".join(text.split())
        assert text.endswith("(Selection-stability bound, conditional.)")
        assert f"within {np.ceil(100 * row['value']) / 100:.2f} on average" in text
        assert "at most 3 times less likely" in text and "users choose to give" in text
    assert len(cli.frame(*command)) == 86


def test_complete_ends_with_a_proof_where_the_items_were_drawn(cli, tmp_path):
    ending = cli("complete", SAMPLE / "survey.csv", "--select", "none", "-o", tmp_path / "all.csv")
    assert " ".join(ending.stderr.split()).endswith("(Stability bound, proved.)")


def test_evaluate_shows_each_learners_bound_beside_its_error(cli, tmp_path):
    found = cfgraph.evaluate(chosen(), learner=["ltr", "mst"], scale=(1, 5), select="none")
    found = found.dropna(subset="bound")
    assert list(found["learner"] + found["metric"]) == ["ltrrmse", "ltrmae", "mstrmse", "mstmae"]
    assert (found["value"] < found["bound"]).all() and set(found["bound_status"]) == {"conditional"}
    chosen().to_csv(tmp_path / "rows.csv", index=False)
    text = cli("evaluate", tmp_path / "rows.csv", "--learner", "ltr", "--select", "none").stdout
    assert "(conditional)" in text and "Bounds do not rank learners" in " ".join(text.split())
