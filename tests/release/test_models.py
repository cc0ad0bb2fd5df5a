"""Models saved by a release open whole, are answered by today's code, and can be updated."""

import io
import json

import numpy as np
import pandas as pd
import pytest

import cfgraph
from cfgraph.integrations.implicit import GraphRecommender
from tests.release import describe

FIRST, SECOND = (json.loads((describe.HERE / f"answers-v{v}.json").read_text()) for v in (1, 2))
RELEASED = {kind: FIRST[kind] | SECOND[kind] for kind in FIRST}
resaved = pytest.mark.parametrize("saves", [0, 1], ids=["as released", "saved again"])


def opened(load, name, saves=0):
    model = load(describe.model_file(name))
    for _ in range(saves):
        model.save(file := io.BytesIO())
        model = load(io.BytesIO(file.getvalue()))
    return model


def assert_same(now, then):
    def close(row):
        return [
            c if isinstance(c, str) else pytest.approx(c, rel=1e-4, abs=1e-6, nan_ok=True)
            for c in row
        ]

    for question, rows in then.items():
        found = now[question]
        if isinstance(rows, list):
            assert found == [close(row) for row in rows], question
            continue
        if question.endswith("proved"):  # there may be further bounds
            found = {key: row for key, row in found.items() if key in rows}
        assert found == {key: close(row) for key, row in rows.items()}, question


def shared_items(now, then, column):
    """The share of the released lists' items that today's lists hold."""
    lists = [key for key in then if isinstance(then[key], list) and key != "predict"]
    old, new = (
        {(key, *row[: column(key)]) for key in lists for row in each[key]} for each in (then, now)
    )
    return len(old & new) / len(old)


@pytest.mark.parametrize("name", RELEASED["models"])
def test_a_model_keeps_its_predictions_and_answers_every_question(name):
    asked, then = RELEASED["models"][name].values()
    model = opened(cfgraph.load, name)
    now = describe.answers(model, asked)
    if "predict" in then:
        kept = 3 if name in FIRST["models"] else 5  # version 1's intervals were too hopeful
        for answers in (now, then):
            answers["predictions"] = [row[:kept] for row in answers["predict"]]
        same = ["predictions", "user: explain", "history: explain", "similar"]
        assert_same(now, {question: then[question] for question in same})
    assert shared_items(now, then, lambda key: 2 if key.startswith("users") else 1) > 0.5
    model.save(file := io.BytesIO())
    del now["predictions" if "predict" in then else "similar"]
    assert_same(describe.answers(cfgraph.load(io.BytesIO(file.getvalue())), asked), now)


@resaved
@pytest.mark.parametrize("name", RELEASED["implicit"])
def test_a_model_of_the_implicit_adapter_answers_as_it_did(name, saves):
    model = opened(GraphRecommender.load, name, saves)
    assert_same(describe.implicit_answers(model), RELEASED["implicit"][name])


@pytest.mark.parametrize("name", [name for name in RELEASED["models"] if "exported" not in name])
def test_a_model_takes_new_rows_and_forgets(name):
    model, asked = opened(cfgraph.load, name), RELEASED["models"][name]["asked"]
    before, history, (user, other) = model.summary(), asked["history"], asked["users"]
    rows = pd.DataFrame({"user": "newcomer", "item": list(history), "date": "2026-01-02"})
    rated = isinstance(history, dict)

    def top(whom):
        found = model.recommend(whom, n=5)
        numbers = found[["score", *["prediction", "lower", "upper"] * rated]].to_numpy()
        assert len(found) == 5 and np.isfinite(numbers).all()
        return found["item"].tolist(), found["score"].tolist()

    after = model.update(rows.assign(rating=list(history.values())) if rated else rows).summary()
    assert after["users"] == before["users"] + 1
    assert after["ratings"] == before["ratings"] + len(rows)
    assert (after["learner"], after["settings"]) == (before["learner"], before["settings"])
    assert not {*top("newcomer")[0]} & {*history}
    assert top("nobody") not in (top("newcomer"), top(user))

    assert model.update(forget=[user]).summary()["users"] == before["users"]
    assert top(user) == top("nobody") != top(other)


@pytest.mark.parametrize("name", FIRST["models"])
def test_a_model_of_version_1_is_calibrated_again_and_says_so(name, caplog):
    model = opened(cfgraph.load, name)
    assert "learned again" in caplog.text
    user = RELEASED["models"][name]["asked"]["users"][0]
    assert "heuristic" not in set(model.certify(user, bounds=["calibrated"])["status"])
    model.save(file := io.BytesIO())
    caplog.clear()
    cfgraph.load(io.BytesIO(file.getvalue()))
    assert not caplog.text
