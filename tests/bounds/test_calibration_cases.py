"""Calibration records what is served, and a fit leaves rare questions for their first use."""

import numpy as np
import pandas as pd
import pytest
from pandas.testing import assert_frame_equal

import cfgraph
from cfgraph import Recommender
from cfgraph.bounds.calibrated.rules import OWN
from tests.support import frame_of, stars

SETTINGS = {"choice": 0.1, "hour": 0.1, "month": 0.05, "how": 0.4, "graph.rank": 8}
FORMS = ["sparse", "dense", "lowrank"]


def dated_rows(users=70, items=150, density=0.08):
    rows = frame_of(stars(users, items, density))
    random = np.random.default_rng(0)
    hours = random.integers(0, 90, len(rows)) * 24 + random.random(len(rows))
    return rows.assign(date=pd.Timestamp("2024-01-01") + pd.to_timedelta(hours, "h"))


def recommender(form, **options):
    return Recommender(select="none", settings=SETTINGS | {"graph.form": form}, **options)


@pytest.mark.parametrize("form", FORMS)
def test_a_calibration_case_holds_what_predict_answers(form):
    rows = dated_rows()
    further = rows[rows.index % 7 == 0]
    model = recommender(form).fit(rows.drop(further.index), calibrate_on=further)
    errors = model._model.learned.calibration.errors
    cases = np.flatnonzero((errors.kind == OWN) & (errors.user >= 0))
    assert len(cases) > 30
    for case in cases:
        user = int(model._model.users.ids.texts[errors.user[case]])
        hidden = further[further["user"] == user].sort_values("date")
        served = model.predict(hidden[["user", "item"]])["prediction"]
        assert errors.prediction[errors.case == case] == pytest.approx(served.to_numpy())


@pytest.mark.parametrize("form", FORMS)
def test_one_answer_equals_the_same_users_in_a_batch(form):
    model = recommender(form).fit(dated_rows())
    everyone = model.recommend(n=5)
    pairs = model.predict(everyone[["user", "item"]])
    for user, own in everyone.groupby("user"):
        alone = model.top_n(user, n=5)
        assert list(alone.items) == list(own["item"])
        found = np.column_stack([alone.predictions, alone.lower, alone.upper])
        for batch in (own, pairs.loc[own.index]):
            assert found == pytest.approx(batch[["prediction", "lower", "upper"]].to_numpy())


@pytest.mark.parametrize("ids", [int, str, "é{}".format])
@pytest.mark.parametrize("pair", [(3, 5), (3, 999), (999, 5)])
def test_one_pair_is_read_as_a_frame_of_it_is(ids, pair):
    rows = frame_of(stars())
    rows[["user", "item"]] = rows[["user", "item"]].map(ids)
    model = Recommender(select="none").fit(rows)
    pair = tuple(map(ids, pair))
    framed = pd.DataFrame([pair], columns=["user", "item"])
    assert_frame_equal(model.predict([pair]), model.predict(framed))


@pytest.mark.slow
@pytest.mark.parametrize("refit", [True, False])
def test_a_saved_model_replays_lists_and_builds_references_as_the_fitted_one(refit, tmp_path):
    model = recommender("lowrank", refit=refit).fit(dated_rows(500, 40, 0.4))
    assert model._model.learned.calibration.lists is None
    model.save(tmp_path / "before.cfg")
    safe = model.recommend(range(20), max_risk=0.6)
    bounds = model.certify([3])
    assert len(safe)
    model.save(tmp_path / "after.cfg")
    assert (tmp_path / "before.cfg").read_bytes() == (tmp_path / "after.cfg").read_bytes()
    loaded = cfgraph.load(tmp_path / "after.cfg")
    assert_frame_equal(loaded.recommend(range(20), max_risk=0.6), safe)
    assert_frame_equal(loaded.certify([3]), bounds)
