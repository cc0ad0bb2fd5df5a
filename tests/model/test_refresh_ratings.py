"""A refresh of ratings keeps what was learned, and claims no more than it has measured."""

import io
from itertools import pairwise

import numpy as np
import pandas as pd
import pytest
from pandas.testing import assert_frame_equal

import cfgraph
from benchmarks.synthetic import long_tailed
from cfgraph import Recommender, read_ratings
from cfgraph.data.query.request import Levels
from cfgraph.model.update.refresh import refresh
from cfgraph.recommender import holding
from tests.support import DATA, bounds_beside_errors, frame_of, needs_data, stars

ROWS = frame_of(stars(300, 40, 0.3))
# The first item and the first users are new, so every index moves.
EARLIER = ROWS[(ROWS["item"] > 0) & (ROWS["user"] > 9)]


def refreshed(model, rows):
    """Through a file, which checks that all its parts fit each other."""
    file = io.BytesIO()
    holding(refresh(model._model, read_ratings(rows)), Levels(0.1, 0.9)).save(file)
    file.seek(0)
    return cfgraph.load(file)


def status(model):
    return set(model.certify([20], bounds=["calibrated"])["status"])


@pytest.mark.parametrize("form", ["sparse", "dense", "lowrank"])
def test_it_predicts_and_proves_as_a_fit_with_the_same_settings(form):
    options = {"select": "none", "settings": {"graph.form": form, "ridge": 0.7}}
    model = refreshed(Recommender(**options).fit(EARLIER), ROWS)
    fitted = Recommender(delta=0.1, **options).fit(ROWS)
    columns = ["user", "item", "score", "prediction"]
    assert_frame_equal(model.recommend()[columns], fitted.recommend()[columns])
    proofs = {"users": [3, 20], "bounds": ["sequential", "stability"]}
    assert_frame_equal(model.certify(**proofs), fitted.certify(**proofs))
    assert_frame_equal(
        *(each.recommend(range(30), max_risk=0.6)[columns] for each in (model, fitted))
    )


def test_the_choice_term_and_the_errors_follow_their_items_and_users():
    old = Recommender(select="none", settings={"choice": 0.1}).fit(EARLIER)
    before = old._model
    after = refreshed(old, ROWS)._model
    by_item = after.learned.trained.choice.by_item
    assert not by_item[0].any()
    assert np.array_equal(by_item[1:], before.learned.trained.choice.by_item)
    users = [each.users.ids.texts[each.learned.calibration.errors.user] for each in (before, after)]
    assert np.array_equal(*users)
    assert after.learned.calibration.source == "refit"


def test_the_re_ranker_stays_and_ranks_new_items():
    entries = long_tailed(30_000, 1500, 300).tocoo()
    rows = pd.DataFrame({"user": entries.row, "item": entries.col, "rating": entries.data})
    options = {"select": "none", "calibrate": False, "settings": {"preset": "thorough"}}
    old = Recommender(**options).fit(rows[rows["item"] > 0])
    model = refreshed(old, rows)
    (before,), (after,) = (each._model.learned.pipeline.rerankers.values() for each in (old, model))
    assert after.trees == before.trees > 0
    assert np.array_equal(after.for_new.weights, before.for_new.weights)
    assert 0 in set(model.recommend(range(100))["item"])


def test_held_out_users_stay_out_and_are_measured_again():
    options = {"select": "none", "refit": False}
    model = refreshed(Recommender(**options).fit(EARLIER), ROWS)
    fitted = Recommender(**options).fit(ROWS)
    assert status(model) == {"calibrated"}
    assert_frame_equal(model.predict(ROWS[:200]), fitted.predict(ROWS[:200]))


def test_a_files_calibration_is_no_longer_exact(caplog):
    further = EARLIER[EARLIER.index % 4 == 0]
    old = Recommender(select="none").fit(EARLIER.drop(further.index), calibrate_on=further)
    assert status(old) == {"calibrated"}
    assert status(refreshed(old, ROWS.drop(further.index))) == {"approximate"}
    assert "stale" in caplog.text


def test_a_wider_scale_is_calibrated_anew():
    wider = ROWS.assign(rating=ROWS["rating"].where(ROWS["user"] > 9, 2 * ROWS["rating"]))
    model = refreshed(Recommender(select="none").fit(EARLIER), wider)
    fitted = Recommender(select="none").fit(wider)
    assert_frame_equal(model.predict(ROWS[:200]), fitted.predict(ROWS[:200]))


@needs_data
@pytest.mark.slow
def test_promises_hold_over_nightly_refreshes():
    rows = read_ratings(DATA / "movielens-small/ratings.csv").to_frame()
    rows = rows.sample(frac=1, random_state=0).sort_values("time", kind="stable")
    cuts = (np.linspace(0.84, 1, 9) * len(rows)).astype(int)
    model = Recommender(delta=0.1).fit(rows[: cuts[0]])
    covered, held = [], []
    for start, stop in pairwise(cuts):
        new = rows[start:stop].reset_index(drop=True)
        found = model.predict(new[["user", "item"]]).assign(rating=new["rating"])
        covered.extend(found.eval("lower <= rating <= upper").groupby(found["user"]).mean())
        held.extend(bounds_beside_errors(model, new, new["user"].unique())["holds"])
        model = refreshed(model, rows[:stop])
    assert np.mean(covered) >= 0.885
    assert np.mean(held) >= 0.85
