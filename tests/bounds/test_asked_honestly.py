"""What could make a `proved` sentence false although every formula is right."""

import numpy as np
import pandas as pd
import pytest

from cfgraph import CfgraphError, Recommender
from cfgraph.cli import views
from tests.support import QUICK, frame_of, stars

TRUTH = stars(200, 40, density=1)
ROWS = frame_of(TRUTH * (np.random.default_rng(1).random(TRUTH.shape) < 0.3))


@pytest.fixture(scope="module")
def model():
    return Recommender(scale=(1, 5), select="none").fit(ROWS)


@pytest.fixture(scope="module")
def sheet(model):
    asked = model.ask(range(1, 41), n=8)
    return asked.assign(rating=TRUTH[asked["user"].astype(int), asked["item"]])


def test_visitors_get_questions_of_their_own_and_cannot_draw_again(model):
    def asked(history):
        return tuple(model.ask(history=history, candidates=range(10, 40), n=8)["item"])

    assert len({asked({1: first, 2: second}) for first in (1, 3, 5) for second in (2, 4)}) == 6
    assert asked({1: 5, 2: 2}) == asked({2: 2, 1: 5})


def test_visitors_bounds_hold_when_their_answers_go_back_into_the_model():
    """All like what the first users disliked, so an item is predicted well once it was asked."""
    size = 300
    first = pd.DataFrame({"user": -1, "item": range(size), "rating": 1.0})
    first.loc[0, "rating"] = 5.0
    model = Recommender(learner="mst", scale=(1, 5), **QUICK).fit(first)
    visitor = {"history": {0: 5}}
    failed = []
    for turn in range(12):
        sheet = model.ask(**visitor, n=20).assign(rating=5)
        bound = model.certify(answers=sheet, scope="user").query("metric == 'mae'").iloc[0]
        truth = (5 - model.complete(**visitor).predictions["prediction"]).mean()
        failed.append(bound["status"] == "proved" and bound["value"] < truth)
        others = [sheet[["item", "rating"]].assign(user=10 * turn + k) for k in range(10)]
        low = pd.DataFrame({"user": range(10 * turn, 10 * turn + 10), "item": 0, "rating": 1})
        model.update(pd.concat([*others, low]))
    assert sum(failed) <= 1


@pytest.mark.parametrize("decimals", [0, 1, 2, 3, 9])
def test_answers_that_repeat_the_prediction_are_refused(model, sheet, decimals):
    with pytest.raises(CfgraphError, match="only repeat the column 'prediction'"):
        model.certify(answers=sheet.assign(rating=sheet["prediction"].round(decimals)))


def test_skips_that_were_filled_with_the_prediction_are_refused(model, sheet):
    filled = sheet["rating"].where(sheet.index % 50 > 0, sheet["prediction"])
    with pytest.raises(CfgraphError, match="only repeat"):
        model.certify(answers=sheet.assign(rating=filled))


@pytest.mark.parametrize("decimals", [0, 1, 2, 9])
def test_honest_answers_that_lie_close_to_the_prediction_are_taken(model, sheet, decimals):
    near = sheet["prediction"] + np.random.default_rng(0).normal(0, 0.5, len(sheet))
    found = model.certify(answers=sheet.assign(rating=near.clip(1, 5).round(decimals)))
    assert set(found["status"]) == {"proved"}


def test_a_spreadsheets_empty_rows_are_no_questions(model, sheet, tmp_path):
    header, *lines = sheet.to_csv(index=False).splitlines()
    empty = "," * header.count(",")
    path = tmp_path / "answers.csv"
    path.write_text("\n".join([header, *lines[:8], empty, *lines[8:], empty, empty]))
    expected = model.certify(answers=sheet)["value"].to_numpy()
    for source in (path, pd.read_csv(path)):
        assert model.certify(answers=source)["value"].to_numpy() == pytest.approx(expected)
    path.write_text("\n".join([header, *lines[:3], empty, *lines[4:]]))
    with pytest.raises(CfgraphError, match=r"line 6 .* a row before it is missing"):
        model.certify(answers=path)


def test_the_terminals_sentence_has_its_metric_fixed_in_advance(model, sheet):
    rows = model.certify(answers=sheet, scope="user").query("user == 1")
    rows = rows.assign(sentence="About " + rows["metric"])
    for vacuous in ("rmse", "mae", "error_rate"):
        lines = views.bounds([rows.assign(vacuous=rows["metric"] == vacuous)])
        sentences = [line for line in lines if line.startswith("About")]
        assert sentences == ["About mae"] * (vacuous != "mae")


def test_an_average_over_one_user_is_refused_with_the_remedy(model):
    with pytest.raises(CfgraphError, match="needs at least two"):
        model.certify([1], bounds=["stability"], scope="population")
    assert len(model.certify([1], bounds=["stability"], scope="user"))
