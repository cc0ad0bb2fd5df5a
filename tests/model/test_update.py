import io

import pandas as pd
import pytest
from pandas.testing import assert_frame_equal

import cfgraph
from cfgraph import CfgraphError, Recommender
from tests.support import QUICK, SAMPLE, frame_of, stars


def reopened(model):
    model.save(file := io.BytesIO())
    return cfgraph.load(io.BytesIO(file.getvalue()))


def same_settings(model):
    facts = model.summary()
    return facts["settings"] | {f"relevance.{k}": v for k, v in facts.get("relevance", {}).items()}


@pytest.mark.slow
@pytest.mark.parametrize("name", ["ratings", "orders"])
def test_a_retraining_equals_a_fresh_fit_with_the_same_settings(name):
    rows = pd.read_csv(SAMPLE / f"{name}.csv", dtype=str).dropna()
    late = (rows.index % 7 == 0) | rows.isin(["wok", "u005", "10005"]).any(axis=1)
    if name == "orders":  # no export has a return before the purchases that preceded it
        late |= rows["Quantity"].str.startswith("-")
    model = reopened(Recommender().fit(rows[~late]))
    fresh = Recommender(settings=same_settings(model)).fit(pd.concat([rows[~late], rows[late]]))
    assert_frame_equal(
        model.update(rows[late], retrain=True).recommend(with_bound=True),
        fresh.recommend(with_bound=True),
    )


def test_a_forgotten_user_is_gone_from_the_file():
    others = frame_of(stars()).astype({"user": str, "item": str})
    theirs = pd.DataFrame(
        {"user": "leaver", "item": ["3", "rare-thing"], "rating": [4.987654321, 0.25]}
    )
    model = Recommender(select="none").fit(pd.concat([others, theirs])).update(forget="leaver")
    model.save(file := io.BytesIO())
    for trace in (b"leaver", b"rare-thing", theirs["rating"].to_numpy()[:1].tobytes()):
        assert trace not in file.getvalue()
    fresh = Recommender(select="none").fit(others)
    assert_frame_equal(model.complete().predictions, fresh.complete().predictions)


@pytest.mark.parametrize("feedback", ["ratings", "likes", "interactions"])
def test_rows_that_were_already_applied_change_nothing(feedback):
    frame = frame_of(stars())
    model = reopened(Recommender(feedback=feedback, **QUICK).fit(frame[:200]).update(frame[200:]))
    for again in (frame[:200], frame[200:].sample(frac=1, random_state=0)):
        before = model._model
        assert model.update(again)._model is before
    assert model.summary()["ratings"] == len(frame)


def test_a_refused_update_changes_nothing():
    model = Recommender(scale=(1, 5), **QUICK).fit(frame_of(stars()))
    before = model.recommend()
    with pytest.raises(CfgraphError, match="outside the scale"):
        model.update(pd.DataFrame({"user": [1], "item": [2], "rating": [7]}))
    with pytest.raises(CfgraphError, match="no user 'nobody'"):
        model.update(forget=[1, "nobody"])
    assert_frame_equal(model.recommend(), before)


def test_calibration_from_a_file_goes_stale(caplog):
    model = Recommender(select="none").fit(
        SAMPLE / "ratings.csv", calibrate_on=SAMPLE / "new_ratings.csv"
    )
    before = model.summary()["calibration"]
    model = reopened(
        reopened(model).update(forget=pd.read_csv(SAMPLE / "new_ratings.csv")["user"][0])
    )
    assert "stale" in caplog.text
    assert before["status"] == "calibrated"
    assert model.summary()["calibration"] == {
        "source": "stale",
        "status": "approximate",
        "users": before["users"] - 1,
    }


def test_a_supplied_graph_survives_an_update():
    frame, edges = frame_of(stars()), [(3, 99), (4, 5)]
    more = pd.DataFrame({"user": [77, 77], "item": [50, 3], "rating": [2.0, 5.0]})
    updated = reopened(Recommender(**QUICK).fit(frame, edges=edges)).update(more)
    assert_frame_equal(
        updated.recommend(),
        Recommender(**QUICK).fit(pd.concat([frame, more]), edges=edges).recommend(),
    )
