import numpy as np
import pandas as pd
import pytest

from cfgraph import CfgraphError, Recommender
from tests.support import DATA, SAMPLE, frame_of, needs_data, stars


@pytest.fixture(scope="module")
def world():
    """Training users, and fresh users from the same population."""
    matrix = stars(2100, 60, density=0.6)
    return frame_of(matrix[1:1500]), frame_of(matrix[1500:]).assign(
        user=lambda f: f["user"] + 5000
    ).sample(frac=1, random_state=0)


@pytest.fixture(scope="module", params=[True, False], ids=["refit", "no refit"])
def model(world, request):
    return Recommender(scale=(1, 5), refit=request.param, delta=0.1).fit(world[0])


@pytest.mark.parametrize("m", [1, 3, 10, 20])
def test_intervals_and_bounds_cover_fresh_users(model, world, m):
    place = world[1].groupby("user").cumcount()
    history = world[1][place < m]
    bounds = model.certify(history=history, bounds=["calibrated"]).query("metric == 'rmse'")
    (horizon,) = set(bounds.query("scope == 'user'")["horizon"])
    hidden = world[1][place.between(m, m + horizon - 1)]
    found = model.predict(hidden, history=history).assign(rating=hidden["rating"].to_numpy())
    assert 0.875 <= found.eval("lower <= rating <= upper").mean() <= 0.94
    errors = found.eval("(prediction - rating) ** 2").groupby(found["user"]).mean()
    own = bounds.query("scope == 'user'").set_index("user")["value"]
    assert 0.85 <= (np.sqrt(errors) <= own[errors.index]).mean() <= 0.96
    assert set(bounds["status"]) == {"approximate" if model.refit else "calibrated"}


def test_held_out_users_are_outside_the_graph_and_still_served(world):
    model = Recommender(refit=False).fit(world[0])
    held = model._model.learned.calibration.errors.user
    assert not np.diff(model._model.graph.rows.matrix.indptr)[held].any()
    assert model.certify([held[0]])["m"].min() > 20


def test_the_bound_on_all_users_and_the_risk_filter_hold(model, world):
    hidden = world[1].groupby("user").cumcount() < 10
    history, truth = world[1][~hidden], world[1][hidden]
    squared = (
        model.predict(truth, history=history)["prediction"] - truth["rating"].to_numpy()
    ) ** 2
    rows = model.certify([1], bounds=["calibrated"], scope="population")
    bound = rows.query("metric == 'rmse'")["value"].item()
    assert squared.mean() ** 0.5 <= bound <= 1.35 * squared.mean() ** 0.5
    listed = model.recommend(history=history, n=60, max_risk=0.2).merge(truth)
    assert len(listed) > 500
    assert (
        (listed["rating"] < 4).groupby(listed["user"]).mean().mean()
        <= 0.2
        < (truth["rating"] < 4).mean()
    )


def test_an_impossible_risk_abstains_and_says_so(shop, caplog):
    assert shop.recommend("u001", max_risk=0.001).empty
    assert "short or empty list" in caplog.text


def test_ranking_by_the_lower_end(shop):
    expected = shop.complete("u001").predictions.nlargest(5, "lower")
    assert (
        shop.recommend("u001", n=5, rank_by="lower")["item"].tolist() == expected["item"].tolist()
    )


def test_calibrating_on_training_rows_is_refused():
    with pytest.raises(CfgraphError, match="kept out of training"):
        Recommender(select="none").fit(SAMPLE / "ratings.csv", calibrate_on=SAMPLE / "ratings.csv")


def test_lists_of_interactions_have_a_floor_for_known_users_and_for_baskets(orders):
    known, basket = orders.certify("10001"), orders.certify(history=["whisk"])
    assert known[["metric", "side", "scope"]].to_numpy().tolist() == [
        ["next_visit_hit_rate", "lower", "list"]
    ]
    assert known["value"][0] > 0
    assert known["value"][0] < orders.certify("10001", n=40)["value"][0]
    assert "carts that go on" in basket["assumes"][0]
    assert set(orders.certify("10001", candidates={"10001": ["wok"]})["status"]) == {"heuristic"}


@needs_data
def test_calibrating_on_random_items_restores_coverage_on_coat():
    chosen, shown = (
        pd.read_csv(DATA / f"coat/{name}.csv")
        .iloc[:, :3]
        .set_axis(["user", "item", "rating"], axis=1)
        for name in ("self_selected", "random")
    )
    shown = (
        shown.merge(chosen[["user", "item"]], how="left", indicator=True)
        .query("_merge == 'left_only'")
        .iloc[:, :3]
    )
    first, second = shown[shown["user"] % 2 == 0], shown[shown["user"] % 2 == 1]
    model = Recommender(scale=(1, 5)).fit(chosen, calibrate_on=first)
    found = model.predict(second).assign(rating=second["rating"].to_numpy())
    assert found.eval("lower <= rating <= upper").mean() >= 0.88
    assert set(model.certify([1], bounds=["calibrated"])["status"]) == {"calibrated"}
