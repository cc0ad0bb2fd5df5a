"""Models saved by a release open whole, are answered by today's code, and can be updated."""

import io
import json
from functools import cache

import numpy as np
import pandas as pd
import pytest
from pandas.testing import assert_frame_equal

import cfgraph
from cfgraph.data.formats.options import ReadOptions
from cfgraph.integrations.implicit import GraphRecommender
from cfgraph.model.storage.container import read_tree
from cfgraph.model.storage.values import read_texts
from cfgraph.model.update.adding import with_more
from tests.release import describe

RECORDS = [json.loads(path.read_text()) for path in sorted(describe.HERE.glob("answers-v*.json"))]
FIRST = RECORDS[0]
RELEASED = {kind: {k: v for each in RECORDS for k, v in each[kind].items()} for kind in FIRST}
resaved = pytest.mark.parametrize("saves", [0, 1], ids=["as released", "saved again"])


def opened(load, name, saves=0):
    model = load(describe.model_file(name))
    for _ in range(saves):
        model.save(file := io.BytesIO())
        model = load(io.BytesIO(file.getvalue()))
    return model


@cache
def converted(name):
    """In the current format, so that what has to be learned again is learned once."""
    model = opened(cfgraph.load, name)
    model.save(file := io.BytesIO())
    return model, file.getvalue()


def reopened(name):
    return cfgraph.load(io.BytesIO(converted(name)[1]))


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
    now = describe.answers(converted(name)[0], asked)
    if "predict" in then:
        kept = 3 if name in FIRST["models"] else 5  # version 1's intervals were too hopeful
        for answers in (now, then):
            answers["predictions"] = [row[:kept] for row in answers["predict"]]
        same = ["predictions", "user: explain", "history: explain", "similar"]
        assert_same(now, {question: then[question] for question in same})
    assert shared_items(now, then, lambda key: 2 if key.startswith("users") else 1) > 0.5
    del now["predictions" if "predict" in then else "similar"]
    assert_same(describe.answers(reopened(name), asked), now)


@resaved
@pytest.mark.parametrize("name", RELEASED["implicit"])
def test_a_model_of_the_implicit_adapter_answers_as_it_did(name, saves):
    model = opened(GraphRecommender.load, name, saves)
    assert_same(describe.implicit_answers(model), RELEASED["implicit"][name])


@pytest.mark.parametrize("name", [name for name in RELEASED["models"] if "exported" not in name])
def test_a_model_takes_new_rows_and_forgets(name):
    model, asked = reopened(name), RELEASED["models"][name]["asked"]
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
def test_a_model_of_version_1_is_calibrated_again(name):
    user = RELEASED["models"][name]["asked"]["users"][0]
    assert "heuristic" not in set(reopened(name).certify(user, bounds=["calibrated"])["status"])


@pytest.mark.parametrize("name", ["v1-dense.cfg", "v2-orders-no-refit.cfg"])
def test_a_model_says_that_it_is_learned_again_until_it_is_saved(name, caplog):
    opened(cfgraph.load, name)
    assert "learned again" in caplog.text
    converted(name)
    caplog.clear()
    reopened(name)
    assert not caplog.text


@pytest.mark.parametrize("name", RELEASED["models"])
def test_rows_ids_and_settings_survive(name):
    """Compared with the file's own arrays, which no migration has touched."""
    with open(describe.model_file(name), "rb") as file:
        version, tree = read_tree(file)
    rows = tree["ratings"] if version == 1 else tree["users"]
    users = rows["users" if version == 1 else "ids"]
    items = rows["items"] if version == 1 else tree["catalogue"]["ids"]
    model = reopened(name)
    held = model._model.ratings
    assert held.users.texts.tolist() == read_texts(users[0]).tolist()
    assert held.items.texts.tolist() == read_texts(items[0]).tolist()
    assert (held.matrix != rows["matrix"]).nnz == 0
    assert np.array_equal(held.times, rows["times"])
    if version > 1 and (table := tree["catalogue"]["table"]):
        assert model.summary()["catalogue"]["columns"] == list(table["columns"])
    trained = tree.get("fitted") or tree.get("trained") or tree["pipeline"]["learner"]
    assert trained["learner"]["settings"].items() <= model.summary()["settings"].items()


def test_a_model_of_version_2_recognises_its_order_lines():
    model, rows = reopened("v2-shop.cfg"), pd.read_csv(describe.SAMPLE / "orders.csv")
    before = model._model
    # The file has a purchase whose return came only with a later one.
    again = with_more(before, rows, ReadOptions())
    assert_frame_equal(again.ratings.to_frame(), before.ratings.to_frame())
    once = rows[rows.groupby("CustomerID")["OrderNo"].transform("nunique") == 1]
    theirs = once[once["OrderNo"] == once["OrderNo"].iloc[0]]
    model.update(theirs.assign(Status="cancelled"))
    assert model.summary()["users"] == len(before.users) - 1


@pytest.mark.parametrize("name", ["v2-shop.cfg", "v3-shop.cfg"])
def test_an_old_models_titles_and_prices_stand_until_enough_rows_replace_them(name):
    model = reopened(name)
    before = model._model.ratings
    line = {"OrderDate": "2026-01-02", "SKU": "whisk", "Description": "damaged", "UnitPrice": 999}
    night = pd.DataFrame([line | {"OrderNo": 90000 + at, "CustomerID": at} for at in range(9)])
    after = with_more(model._model, night[:1], ReadOptions()).ratings
    assert after.usual_titles.items() <= before.usual_titles.items()
    assert after.prices.items() >= before.prices.items() or not before.prices
    after = with_more(model._model, night, ReadOptions()).ratings
    assert (after.usual_titles["whisk"], after.prices["whisk"]) == ("damaged", 999)
