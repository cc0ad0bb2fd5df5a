"""Models saved by a release open whole, are answered by today's code, and can be updated."""

import io
import json
from dataclasses import replace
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
from cfgraph.recommender import holding
from tests.release import describe

RECORDS = [json.loads(path.read_text()) for path in sorted(describe.HERE.glob("answers-v*.json"))]
RELEASED = {name: each for record in RECORDS for name, each in record["models"].items()}
ADAPTERS = {name: each for record in RECORDS for name, each in record["implicit"].items()}
WITH_ROWS = [name for name in RELEASED if "exported" not in name]
RATED = [name for name in RELEASED if "predictions" in RELEASED[name]["answers"]]
# Their rankers read features that are gone.
LEARNED_AGAIN = [
    *("v1-ratings.cfg", "v1-likes.cfg", "v1-orders.cfg", "v2-shop.cfg"),
    *("v3-reranked.cfg", "v3-shop.cfg", "v3-sequences.cfg"),
]
RANKED_ANEW = ["v2-ratings.cfg"]  # nothing is learned, but today's code scores it
PLAINER = ["v2-shop-exported.cfg", "v3-shop-exported.cfg"]
BLENDED = ["v2-shop.cfg", "v3-shop.cfg"]  # tuned once, while a fit of dated orders no longer tunes
LISTS = ["users: recommend", "history: recommend"]
resaved = pytest.mark.parametrize("saves", [0, 1], ids=["as released", "saved again"])


def opened(load, name, saves=0):
    model = load(describe.MODELS / name)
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


def assert_answers_as_released(name, questions):
    asked, then = RELEASED[name].values()
    # The similar items of format 2's release held those that are out of stock.
    now = describe.few_answers(converted(name)[0], asked, include_unavailable="v2" in name)
    assert_same(now, {question: then[question] for question in questions})


@pytest.mark.parametrize("name", RATED)
def test_a_model_keeps_its_predicted_ratings(name):
    assert_answers_as_released(name, ["predictions", "explain", "similar"])
    if not name.startswith("v1"):  # whose intervals were too hopeful
        assert_answers_as_released(name, ["intervals"])


@pytest.mark.parametrize("name", sorted(RELEASED.keys() - {*LEARNED_AGAIN, *RANKED_ANEW, *PLAINER}))
def test_a_model_keeps_its_lists(name, caplog):
    opened(cfgraph.load, name)
    assert "learned again" not in caplog.text
    assert_answers_as_released(name, LISTS)


@pytest.mark.parametrize("name", [*LEARNED_AGAIN, *RANKED_ANEW])
def test_an_old_model_lists_what_a_new_fit_with_its_rows_and_settings_would(name):
    model, asked = converted(name)[0], RELEASED[name]["asked"]
    facts = model.summary()
    relevance = {f"relevance.{key}": value for key, value in facts.get("relevance", {}).items()}
    settings = (model.settings or {}) | facts["settings"] | relevance
    as_they_are = {"feedback": "auto", "scale": None, "like_threshold": None}
    new = cfgraph.Recommender(**model.get_params() | as_they_are | {"settings": settings})
    new.fit(model._model.ratings)
    if name in RATED and name.startswith("v1"):
        # A list's scores hold the predicted ratings too, and those stay as format 1 made them.
        learned = replace(model._model.learned, pipeline=new._model.learned.pipeline)
        new = holding(replace(model._model, learned=learned), model._levels)
    expected = describe.few_answers(new, asked)
    assert_same(describe.few_answers(model, asked), {each: expected[each] for each in LISTS})
    if name not in RATED:
        assert_frame_equal(model.certify(asked["users"]), new.certify(asked["users"]))


@pytest.mark.parametrize("name", PLAINER)
def test_an_old_export_has_plainer_lists_and_no_floor_and_says_so(name, caplog):
    model, history = opened(cfgraph.load, name), RELEASED[name]["asked"]["history"]
    assert "plainer" in caplog.text and "Export the original again" in caplog.text
    lists = [model.recommend(history=[item], n=5, with_bound=True) for item in history]
    for item, listed in zip(history, lists, strict=True):
        assert len(listed) == 5 and item not in set(listed["item"])
        assert listed["chance"].isna().all()
        assert listed["vacuous"].all() and (listed["value"] == 0).all()
    assert len({tuple(listed["item"]) for listed in lists}) == len(history)
    floor = model.recommend(history=history[:1], with_bound=True).iloc[0]
    assert "an earlier cfgraph exported" in floor["assumes"] and floor["status"] == "heuristic"


@pytest.mark.parametrize("name", RELEASED)
def test_a_model_answers_every_question_and_the_same_once_saved_again(name):
    asked = RELEASED[name]["asked"]
    assert_same(
        describe.answers(reopened(name), asked), describe.answers(converted(name)[0], asked)
    )


@resaved
@pytest.mark.parametrize("name", ADAPTERS)
def test_a_model_of_the_implicit_adapter_answers_as_it_did(name, saves):
    model = opened(GraphRecommender.load, name, saves)
    assert_same(describe.implicit_answers(model), ADAPTERS[name])


@pytest.mark.parametrize("name", WITH_ROWS)
def test_a_model_takes_new_rows_and_forgets(name):
    model, asked = reopened(name), RELEASED[name]["asked"]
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


@pytest.mark.parametrize("name", [name for name in RATED if name.startswith("v1")])
def test_a_model_of_version_1_is_calibrated_again(name):
    user = RELEASED[name]["asked"]["users"][0]
    assert "heuristic" not in set(reopened(name).certify(user, bounds=["calibrated"])["status"])


@pytest.mark.parametrize("name", ["v1-ratings.cfg", "v1-orders.cfg", "v3-reranked.cfg"])
def test_a_model_says_that_it_is_learned_again_until_it_is_saved(name, caplog):
    opened(cfgraph.load, name)
    assert "learned again" in caplog.text
    converted(name)
    caplog.clear()
    reopened(name)
    assert not caplog.text


@pytest.mark.parametrize("name", RELEASED)
def test_rows_ids_and_settings_survive(name):
    """Compared with the file's own arrays, which no migration has touched."""
    with open(describe.MODELS / name, "rb") as file:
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
    if name not in BLENDED:
        assert trained["learner"]["settings"].items() <= model.summary()["settings"].items()


@pytest.mark.parametrize("name", BLENDED)
def test_an_old_shop_has_the_settings_and_the_lists_of_a_fresh_fit(name):
    model = converted(name)[0]
    new = cfgraph.Recommender(**model.get_params() | {"feedback": "auto"}).fit(model._model.ratings)
    assert model.summary()["settings"] == new.summary()["settings"]
    assert_frame_equal(model.recommend(), new.recommend())


def test_a_model_of_version_2_recognises_its_order_lines():
    model, rows = reopened("v2-shop.cfg"), describe.shop_orders()
    before = model._model
    # Format 2 kept no trace of the customer who was forgotten.
    rows = rows[rows["CustomerID"] != rows["CustomerID"].dropna().min()]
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
    item = describe.shop_orders().query("SKU != 'postage'")["SKU"].mode()[0]
    line = {"OrderDate": "2026-01-02", "SKU": item, "Description": "damaged", "UnitPrice": 999}
    night = pd.DataFrame([line | {"OrderNo": 90000 + at, "CustomerID": at} for at in range(9)])
    after = with_more(model._model, night[:1], ReadOptions()).ratings
    assert after.usual_titles.items() <= before.usual_titles.items()
    assert after.prices.items() >= before.prices.items() or not before.prices
    after = with_more(model._model, night, ReadOptions()).ratings
    assert (after.usual_titles[item], after.prices[item]) == ("damaged", 999)
