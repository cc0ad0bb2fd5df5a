"""`update` with answers."""

from copy import copy
from io import BytesIO

import numpy as np
import pandas as pd
import pytest

import cfgraph
from cfgraph import CfgraphError
from cfgraph.plugin import Learner
from tests.bounds.test_selection import TRUTH, chosen, fit
from tests.support import estimates


def answered(sheet):
    return sheet.assign(rating=TRUTH[sheet["user"].astype(int), sheet["item"].astype(int)])


def outcome(model):
    found = answered(model.complete().predictions).eval("error = rating - prediction")
    covered = found.eval("lower <= rating <= upper").mean()
    return pd.Series({"bias": found["error"].mean(), "mse": found["error"].pow(2).mean()}), covered


@pytest.fixture(scope="module")
def before():
    return fit(chosen(ratio=12), calibrate=True)


@pytest.fixture(scope="module")
def sheet(before):
    return answered(before.ask(n=1))


@pytest.fixture(scope="module")
def after(before, sheet):
    return copy(before).update(answers=sheet)


class Memory(Learner):
    """Recalls any rating that it was fitted on, if it can tell the user by their other items."""

    name = "memory"
    needs = frozenset(["prior", "ratings"])

    def prepare(self, graph, seed):
        return {"rows": graph.ratings.toarray()}

    def complete(self, task, state):
        rows = state["rows"]
        own = rows[(rows[:, task.rated] == task.ratings).sum(axis=1).argmax(), task.targets]
        return np.where(own > 0, own - task.graph.prior[task.targets], 0.0)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("learner", "users", "each"),
    [("ltr", 300, 1), ("ltr", 20, 15), ("ltr", 300, 12), ("mst", 300, 1), (Memory, 300, 1)],
)
def test_answers_remove_the_bias_and_the_intervals_hold(learner, users, each):
    """Coverage is promised on average over the answers, and one draw moves it by 3 points."""
    shares = []
    for seed in range(4):
        model = fit(chosen(12, seed), learner=learner, seed=seed)
        old = outcome(model)[0]
        asked = np.random.default_rng(seed).permutation(300)[:users].tolist()
        model.update(answers=answered(model.ask(asked, n=each)))
        new, covered = outcome(model)
        shares.append(covered)
        assert old["bias"] < -0.4 and abs(new["bias"]) < -old["bias"] / 3
        assert new["mse"] < 0.85 * old["mse"]
    assert 0.88 < np.mean(shares) < (0.93 if users * each == 300 else 0.96)


def test_the_answers_become_ratings_and_inspect_shows_the_size(before, sheet, after):
    facts = after.summary()
    assert facts["ratings"] == before.summary()["ratings"] + 300
    assert before.summary()["selection_correction"] is None and not facts["track_record"]
    plain = copy(before).update(sheet).complete().predictions
    moved = (after.complete().predictions["prediction"] - plain["prediction"]).mean()
    assert facts["selection_correction"]["answers"] == 300
    assert facts["selection_correction"]["mean_shift"] == pytest.approx(moved, rel=0.15)


@pytest.mark.parametrize("whom", [{"users": [7]}, {"history": {1: 5, 2: 4, 3: 5}}])
def test_a_pair_has_one_prediction_whichever_command_asks(after, whom):
    every = after.complete(**whom).predictions.set_index("item")
    history = whom.get("history")
    lists = [
        after.recommend(**whom, **options)
        for options in ({}, {"rank_by": "rating"}, {"rank_by": "lower"}, {"with_bound": True})
    ]
    lists += [after.rerank(**whom, candidates=range(20)).predictions]
    lists += [after.predict(lists[0][["user", "item"]], history=history)]
    for found in lists:
        assert estimates(found) == pytest.approx(estimates(every.loc[found["item"]]))
    assert lists[1]["prediction"].tolist() == pytest.approx(
        every["prediction"].nlargest(10).tolist()
    )
    asked = after.ask(**whom)
    assert asked["prediction"].tolist() == pytest.approx(
        every["prediction"][asked["item"]].tolist()
    )
    item = every.index[0]
    parts = after.explain(None if history else 7, item, history=history).set_index("part")
    assert parts["contribution"].sum() == pytest.approx(every.loc[item, "prediction"])
    assert parts.loc["correction from answers", "contribution"] < 0


def test_lists_keep_their_order_and_their_limit_but_not_the_calibrated_bound(before, sheet, after):
    plain = copy(before).update(sheet)
    for options in ({}, {"max_risk": 0.4}):
        pair = [model.recommend(range(20), with_bound=True, **options) for model in (plain, after)]
        assert len(pair[0]) and pair[0]["item"].tolist() == pair[1]["item"].tolist()
        assert set(pair[1]["status"]) == {"approximate" if options else "heuristic"}


def test_it_survives_saving_and_updates_and_forgets_with_the_user(sheet, after):
    after.save(file := BytesIO())
    model = cfgraph.load(BytesIO(file.getvalue()))
    pd.testing.assert_frame_equal(model.complete([3]).predictions, after.complete([3]).predictions)
    model.update(pd.DataFrame({"user": [-1, -1], "item": [-5, 4], "rating": [5, 4]}), forget=[3])
    facts = model.summary()["selection_correction"]
    old = after.summary()["selection_correction"]
    assert facts["answers"] == 299
    assert facts["mean_shift"] == pytest.approx(old["mean_shift"], abs=0.05)
    model.update(answers=sheet.query("user != 3")[["user", "item", "rating"]])
    model.update(answers=answered(model.ask([5], n=4)), forget=[6])
    assert model.summary()["selection_correction"]["answers"] == 299 + 4 - 1


def test_answers_about_the_best_items_give_lists_their_own_intervals():
    shares = []
    for seed in range(4):
        model = fit(chosen(12, seed), seed=seed)
        model.update(answers=answered(model.ask(n=1, top=10)))
        listed = answered(model.recommend(n=9))
        general = model.predict(listed[["user", "item"]])
        assert listed["prediction"].tolist() == general["prediction"].tolist()
        assert set(general["lower"]) == {1}  # nothing was calibrated or asked about other items
        shares.append(listed.eval("lower <= rating <= upper").mean())
    assert 0.88 < np.mean(shares) < 0.94


def test_a_few_answers_move_little_and_leave_the_calibrated_intervals(before, sheet):
    model = copy(before).update(answers=sheet[["user", "item"]][:3].assign(rating=1))
    assert -0.7 < model.summary()["selection_correction"]["mean_shift"] < 0
    assert model.complete([9]).predictions.eval("upper - lower").mean() < 3.5


def test_bad_answers_are_refused_and_change_nothing(before, sheet, orders):
    model = copy(before)
    for answers, message in [
        (sheet.assign(rating=sheet["prediction"]), "only repeat"),
        (sheet.drop(5), "a row before it is missing"),
        (sheet.assign(rating=None), "No question has an answer"),
        (before.ask(history={1: 5}).assign(rating=3), "without an id"),
        (chosen(ratio=12), "holds all these ratings already"),
    ]:
        with pytest.raises(CfgraphError, match=message):
            model.update(answers=answers)
    assert model._model is before._model
    with pytest.raises(CfgraphError, match="purchases or clicks"):
        orders.update(answers=sheet)


def test_the_command_corrects_a_saved_model(cli, before, sheet, after, tmp_path):
    path = tmp_path / "model.cfg"
    before.save(path)
    sheet.to_csv(tmp_path / "answers.csv", index=False)
    assert "From 300 answers" in cli("update", path, "--answers", tmp_path / "answers.csv").stderr
    assert "selection_correction.mean_shift" in cli("inspect", path).stdout
    found = cli.frame("complete", path, "--user", 7)
    assert estimates(found) == pytest.approx(estimates(after.complete([7]).predictions))
    assert "asked about at random" in " ".join(cli("complete", path, "--user", 7).stdout.split())
