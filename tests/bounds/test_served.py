"""Calibrated promises, tested as their reader understands them, through the public interface."""

import numpy as np
import pandas as pd
import pytest

import cfgraph
from cfgraph import Recommender
from tests.bounds import populations as p
from tests.support import DATA, bounds_beside_errors, needs_data

FIXED = {"scale": (1, 5), "select": "none"}


def dislikes(population, lists):
    return np.mean(population.truth[lists["user"].astype(int), lists["item"]] < 4)


def test_next_ratings_come_from_another_sitting(without_lists):
    world, users = p.sittings(), np.arange(1500)
    model = Recommender(delta=0.1, **FIXED).fit(p.dated(world.rows(users)))
    found = bounds_beside_errors(model, world.after(users))
    assert 0.87 <= found["holds"].mean() <= 0.95 and found["usable"].mean() >= 0.9
    assert set(found["horizon"]) == {10}


def test_the_latest_period_counts_where_errors_have_grown(without_lists):
    world, users, random = p.two_tastes(), np.arange(1400), np.random.default_rng(0)
    recent = users[users % 365 > 290]
    world.truth[recent] = np.where(
        random.random((len(recent), 150)) < 0.5,
        random.integers(1, 6, (len(recent), 150)),
        world.truth[recent],
    )
    rows = world.rows(users)
    rows["date"] = pd.Timestamp("2024-01-01") + pd.to_timedelta(rows["user"] % 365, "D")
    model, later = Recommender(delta=0.1, **FIXED).fit(rows), world.after(recent)
    assert bounds_beside_errors(model, later, recent)["holds"].mean() >= 0.85
    found = model.predict(later).assign(rating=later["rating"])
    assert found.eval("lower <= rating <= upper").mean() >= 0.88


@pytest.mark.parametrize("refit", [True, False])
def test_short_histories_are_calibrated_on_users_who_have_them(refit, without_lists):
    world, users = p.noisy_newcomers(), np.arange(4000)
    model = Recommender(refit=refit, **FIXED).fit(world.rows(users))
    found = bounds_beside_errors(model, world.after(users))
    for m, rows in found.groupby(np.minimum(world.lengths[found.index], 30)):
        assert rows["holds"].mean() >= 0.92, m
    assert found["usable"][world.lengths[found.index] >= 30].mean() > 0.99
    assert "went on" not in found["assumes"][np.argmax(world.lengths == 4)]
    assert (
        "went on to rate more"
        in model.certify(history=dict.fromkeys(range(16), 3))
        .query("bound == 'calibrated'")["assumes"]
        .iloc[0]
    )


@needs_data
def test_a_history_beyond_the_calibrated_lengths_is_no_guarantee(without_lists):
    files = [DATA / f"jester/{part}.csv.gz" for part in ("train", "test")]
    rows = cfgraph.read_ratings(files).to_frame().sample(frac=1, random_state=0)
    place, complete = (
        rows.groupby("user").cumcount(),
        rows.groupby("user")["item"].transform("size") == 100,
    )
    new = complete & (pd.factorize(rows["user"])[0] % 2 == 0)
    model = Recommender(scale=(-10, 10)).fit(rows[~new & (place < 30)])
    for m, usable in ((28, True), (36, True), (70, False)):
        found = bounds_beside_errors(
            model, rows[new & (place >= m)], history=rows[new & (place < m)]
        )
        assert set(found["usable"]) == {usable} or found["usable"].mean() > 0.97
        assert found["holds"].mean() >= (0.925 if usable else 0.88)
    assert set(found["status"]) == {"heuristic"}
    assert found["assumes"].str.contains("has 70 ratings").all()


@pytest.fixture(scope="module")
def tastes():
    world = p.two_tastes()
    return world, Recommender(**FIXED).fit(world.rows(np.arange(1000)))


@pytest.mark.parametrize("m", [0, 1, 2, 4, 10, 30])
def test_the_risk_holds_at_every_length_of_history(tastes, m):
    (world, model), new = tastes, np.arange(1000, 1400)
    lists = model.recommend(new, history=world.rows(new, stop=m), max_risk=0.2)
    assert lists.empty or dislikes(world, lists) <= 0.2
    assert m < 10 or len(lists) >= 0.8 * 10 * len(new)


@pytest.fixture(scope="module")
def bestsellers():
    world = p.disliked_bestsellers()
    return world, Recommender(**FIXED).fit(world.rows(np.arange(2000)))


@pytest.mark.parametrize(
    "asked",
    [
        {},
        {"n": 3},
        {"n": 40},
        {"rank_by": "rating"},
        {"rank_by": "lower"},
        {"candidates": range(120)},
        {"exclude": range(200, 400)},
    ],
    ids=str,
)
def test_the_risk_is_that_of_the_list_that_is_shown(bestsellers, asked):
    world, model = bestsellers
    lists = model.recommend(range(300), max_risk=0.2, with_bound=True, **asked)
    assert len(lists) >= 0.8 * 300 * asked.get("n", 10)
    assert dislikes(world, lists) <= 0.2
    assert (lists.groupby("user")["score"].diff().dropna() <= 0).all()
    assert set(zip(lists["value"], lists["status"], strict=True)) == {(0.2, "approximate")}


def test_a_filter_that_leaves_only_risky_items_abstains(bestsellers, caplog):
    _, model = bestsellers
    assert model.recommend(range(50), max_risk=0.2, candidates=range(20)).empty
    assert model.recommend(max_risk=0.2, candidates=dict.fromkeys(range(50), range(20))).empty
    assert "short or empty list" in caplog.text


def test_a_filter_of_each_users_own_is_no_guarantee(bestsellers, caplog):
    lists = bestsellers[1].recommend([1], max_risk=0.2, exclude={1: [30]}, with_bound=True)
    assert set(lists["status"]) == {"heuristic"} and "no guarantee" in caplog.text


def test_the_bounds_say_that_they_are_not_about_items_shown_at_random(tastes):
    assumes = tastes[1].certify([1], bounds=["calibrated"], max_risk=0.2)["assumes"]
    assert assumes.str.contains("not items shown at random").all()
    assert assumes.str.contains("without dates it says nothing about the future").all()


def test_short_histories_end_where_a_visit_does(without_lists):
    world, users = p.sittings(length=3), np.arange(1500)
    model, later = Recommender(**FIXED).fit(p.dated(world.rows(users), 3)), world.after(users, 4)
    found = bounds_beside_errors(model, later)
    assert found["holds"].groupby(world.lengths).mean().min() >= 0.92
    covered = model.predict(later).assign(rating=later["rating"]).eval("lower <= rating <= upper")
    assert covered.groupby(world.lengths[later["user"]]).mean().min() >= 0.87


def test_one_date_for_all_rows_promises_nothing_about_the_future(without_lists):
    rows = p.sittings().rows(np.arange(300)).assign(date="2024-05-01")
    assumes = Recommender(**FIXED).fit(rows).certify([1], bounds=["calibrated"])["assumes"]
    assert assumes.str.contains("nothing about the future").all()


def test_new_items_in_a_calibration_file_count(without_lists):
    world, users = p.two_tastes(800), np.arange(800)
    rows, later = world.rows(users).query("item < 100"), world.after(users, 20)
    model = Recommender(**FIXED).fit(rows, calibrate_on=later[later["user"] < 400])
    assert bounds_beside_errors(model, later[later["user"] >= 400])["holds"].mean() >= 0.92


def test_a_change_in_the_last_weeks_stops_the_lists():
    world, users = p.disliked_bestsellers(), np.arange(2000)
    rows = world._replace(truth=np.maximum(world.truth, 4)).rows(users)
    days = np.random.default_rng(0).integers(0, 700, len(rows))
    rows["date"] = pd.Timestamp("2024-01-01") + pd.to_timedelta(days, "D")
    before = Recommender(**FIXED).fit(rows).recommend(users[:100], max_risk=0.2)
    rows.loc[(days >= 679) & (rows["item"] < 20), "rating"] = 1
    after = Recommender(**FIXED).fit(rows).recommend(users[:100], max_risk=0.2)
    assert (before["item"] < 20).mean() > 0.5 and (after["item"] < 20).sum() <= 0.2 * len(after)


def test_heavy_users_do_not_hide_behind_the_others():
    world, heavy = p.disliked_bestsellers(1500), np.arange(100)
    truth = np.maximum(world.truth, 4)
    truth[heavy] = np.where(np.random.default_rng(0).random((100, 400)) < 0.3, 3, 5)
    world = world._replace(truth=truth, lengths=np.where(np.arange(1500) < 100, 220, 60))
    model = Recommender(**FIXED).fit(world.rows(np.arange(1500)))
    assert model.recommend(heavy, max_risk=0.15).empty
    assert len(model.recommend(heavy + 100, max_risk=0.15)) == 1000
