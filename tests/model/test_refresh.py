"""An update keeps the ranker and the calibration until a training is due."""

import io

import pandas as pd
import pytest
from pandas.testing import assert_frame_equal

import cfgraph
from benchmarks import floors, orders, shops
from cfgraph import Recommender

ROWS = shops.shop(1200, 150)
START = "2023-10-01"


def days(first, last):
    return ROWS[ROWS["date"].between(f"2023-{first}", f"2023-{last}", "left")]


@pytest.fixture(scope="module")
def saved():
    Recommender().fit(orders.sides(ROWS, START)[0]).save(file := io.BytesIO())
    return file.getvalue()


@pytest.fixture
def model(saved):
    return cfgraph.load(io.BytesIO(saved))


def weights(model):
    return model._model.learned.pipeline.rerankers["later"].for_new.weights.tolist()


def test_a_refresh_serves_new_rows_items_and_users_with_the_same_ranker(model, caplog):
    before = weights(model)
    night = days("10-01", "10-08")
    launch = night.drop_duplicates("order").assign(item=-5)  # it renumbers every other item
    model.update(pd.concat([night, launch]))
    assert weights(model) == before and "trained again" not in caplog.text
    newcomer = night.loc[~night["user"].isin(days("01-01", "10-01")["user"]), "user"].iloc[0]
    assert model.recommend(newcomer)["chance"].notna().all()
    assert (model.recommend()["item"] == -5).mean() > 0.03
    assert model.certify(newcomer)["status"][0] == "approximate"


def test_floors_and_chances_stay_true_between_trainings(model):
    model.update(days("10-01", "10-13")).update(days("10-13", "10-25"))
    found = floors.segments(model, ROWS, "2023-10-25")
    assert len(found) >= 6 and all(each.holds for each in found.values())
    assert found["everyone"].floor > 0.6 * found["everyone"].real
    assert 0.7 < floors.mailing(model, ROWS, "2023-10-25").expected_over_real < 1.4


def test_the_age_of_the_training_adds_up_over_saved_updates(model, caplog):
    before = weights(model)
    model.update(days("10-01", "10-20")).save(file := io.BytesIO())
    model = cfgraph.load(io.BytesIO(file.getvalue())).update(days("10-20", "11-02"))
    assert weights(model) != before and "more than 30 days behind" in caplog.text


@pytest.mark.slow
@pytest.mark.parametrize("change", ["growth", "catalogue", "failure"])
def test_a_training_that_is_due_happens_unasked(model, caplog, change):
    before = weights(model)
    night = days("10-01", "10-20")
    if change == "growth":
        model.update(
            days("06-01", "10-01").eval("user = user + 5000").eval("order = order + 90000")
        )
    elif change == "catalogue":
        model.update(items=pd.DataFrame({"item": range(150), "category": list("abc") * 50}))
    else:
        model.update(night.assign(item=night["item"] + 1000).drop_duplicates("order"))
    words = {"growth": "over 20%", "catalogue": "another kind", "failure": "a promise failed"}
    assert weights(model) != before and words[change] in caplog.text


def test_retraining_gives_the_model_of_one_fit(model):
    model.update(days("10-01", "10-08")).update(retrain=True)
    whole = Recommender().fit(orders.sides(ROWS, "2023-10-08")[0])
    assert_frame_equal(*(each.recommend(with_bound=True) for each in (model, whole)))
