"""One finished model, and one way through it."""

import dataclasses
import re

import numpy as np
import pandas as pd
import pytest
from pandas.testing import assert_frame_equal

import cfgraph
from cfgraph import CfgraphError, Recommender
from cfgraph.bounds.calibrated.rules import Rules
from cfgraph.graph import building
from cfgraph.learners.diffusion.diffusion import Diffusion
from cfgraph.learners.predict import error_scale
from cfgraph.plugin import Learner
from tests.support import QUICK, SAMPLE, estimates

RATINGS, ORDERS = SAMPLE / "ratings.csv", SAMPLE / "orders.csv"


@pytest.mark.parametrize(
    ("source", "options"),
    [
        (RATINGS, {}),
        (RATINGS, {"learner": "mst"}),
        (RATINGS, {"settings": {"graph.form": "lowrank"}}),
        (ORDERS, {}),
    ],
    ids=["ltr", "mst", "lowrank", "orders"],
)
def test_the_first_answer_after_fit_or_load_trains_nothing(source, options, tmp_path, monkeypatch):
    fitted = Recommender(select="none", **options).fit(source)
    fitted.save(tmp_path / "model.cfg")
    models = fitted, cfgraph.load(tmp_path / "model.cfg")

    def refuse(*arguments, **keywords):
        raise AssertionError("something was trained")

    for owner, name in [
        (Learner, "prepare"),
        (Diffusion, "prepare"),
        (building.Moments, "of"),
        (building, "_backend"),
        (building, "_neighbours"),
    ]:
        monkeypatch.setattr(owner, name, refuse)
    for model in models:
        user = model._model.users.ids.texts[0]
        assert len(model.recommend(user, with_bound=True, because=True)) == 10
        assert len(model.explain(user, "wok"))
        # A proof builds the graphs that it refits when it is first asked for.
        assert len(model.certify(user, bounds=["calibrated"]))


def test_a_model_is_frozen(shop):
    for part in (shop._model, shop._model.learned, shop._model.graph, shop._model.catalogue):
        with pytest.raises(dataclasses.FrozenInstanceError):
            setattr(part, dataclasses.fields(part)[0].name, None)


def test_a_saved_calibration_keeps_the_constants_that_it_was_made_under(
    shop, shop_file, monkeypatch
):
    monkeypatch.setattr(error_scale.ErrorShape.__new__, "__defaults__", (9.0,) * 6)
    monkeypatch.setattr(Rules.__new__, "__defaults__", (None,) * len(Rules._field_defaults))
    assert_frame_equal(cfgraph.load(shop_file).recommend("u001"), shop.recommend("u001"))


@pytest.mark.parametrize("name", ["shop", "orders"])
def test_top_n_is_recommend_without_a_frame(name, request, monkeypatch):
    model = request.getfixturevalue(name)
    user = model._model.users.ids.texts[3]
    for asked in ({"user": user}, {"history": ["wok", "whisk"], "exclude": ["kettle"], "n": 4}):
        expected = model.recommend(asked.get("user"), **{k: asked[k] for k in asked if k != "user"})
        with monkeypatch.context() as patch:
            patch.setattr(pd.DataFrame, "__init__", None)
            found = model.top_n(**asked)
        assert all(isinstance(column, np.ndarray) for column in found)
        assert found.items.tolist() == expected["item"].tolist()
        assert found.scores.tolist() == expected["score"].tolist()
        assert np.array_equal(np.transpose(found[2:5]), estimates(expected), equal_nan=True)


def test_top_n_answers_for_exactly_one_user(shop):
    for arguments in ({}, {"user": ["u001", "u002"]}, {"history": SAMPLE / "new_ratings.csv"}):
        with pytest.raises(CfgraphError, match=r"one user|one id"):
            shop.top_n(**arguments)


@pytest.mark.slow
@pytest.mark.parametrize("command", ["evaluate", "audit"])
def test_the_library_returns_the_commands_frames(cli, few_draws, command):
    printed = cli.json(command, RATINGS, "--learner", "ltr", "--select", "none", "--set", "ridge=1")
    returned = getattr(cfgraph, command)(
        pd.read_csv(RATINGS), learner="ltr", select="none", settings={"ridge": 1}
    )
    assert_frame_equal(returned, pd.DataFrame(printed), check_dtype=False)


def test_kernel_ridge_is_another_name_for_ltr(cli):
    named = [Recommender(learner=name, **QUICK).fit(RATINGS) for name in ("ltr", "kernel-ridge")]
    assert_frame_equal(*(model.recommend("u001") for model in named))
    assert "kernel-ridge" in cli("learners").stdout


def test_times_reach_every_task():
    seen = []

    class Clock(Learner):
        name = "clock"
        needs = frozenset(["prior"])

        def complete(self, task, state):
            seen.append((task.times, task.target_times))
            return np.zeros(len(task.targets))

    model = Recommender(learner=Clock).fit(RATINGS)
    assert seen and all(times is not None for times, _ in seen)
    history = pd.DataFrame({"item": ["wok"], "rating": [4], "date": ["1970-01-11"]})
    pairs = pd.DataFrame({"user": ["x"], "item": ["whisk"], "date": ["1970-01-21"]})
    model.predict(pairs, history=history)
    assert [each.tolist() for each in seen[-1]] == [[10], [20]]


@pytest.mark.parametrize(
    "wrong",
    [
        {"delta": 2},
        {"coverage": "most"},
        {"threads": 0},
        {"seed": -1},
        {"select": "best"},
        {"feedback": "stars"},
        {"scale": 5},
        {"like_threshold": "four"},
        {"settings": "ridge=1"},
        {"learner": 3},
        {"weight": "heavy"},
    ],
    ids=str,
)
def test_a_wrong_argument_is_refused_when_it_is_given_and_by_its_name(wrong):
    for give in (Recommender, Recommender().set_params):
        with pytest.raises(CfgraphError, match=next(iter(wrong))) as refusal:
            give(**wrong)
        assert not re.search(r"(^| )--?[a-z]", str(refusal.value))


def test_the_command_line_names_the_flag_instead(cli, shop, shop_file):
    with pytest.raises(CfgraphError, match="`max_risk`"):
        shop.recommend("u001", max_risk=2)
    assert "--max-risk" in cli.error("recommend", shop_file, "--max-risk", 2)
