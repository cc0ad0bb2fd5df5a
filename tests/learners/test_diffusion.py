import numpy as np
import pandas as pd
import pytest

from cfgraph import Recommender
from cfgraph.learners.diffusion.filters import propagate
from tests.support import QUICK, fitted_on, graph_of, stars

CLICKS = (stars(30, 20, density=0.3) > 0) * 1.0
BUYERS, ACTIVITY = CLICKS.sum(0), np.maximum(CLICKS.sum(1), 1)
OFF_DIAGONAL = 1 - np.eye(20)


def filter_matrix(**settings):
    """What each single item spreads to, both in a batch and alone."""
    state = fitted_on(graph_of(CLICKS, "interactions"), "diffusion", **settings).state
    items = np.arange(21, dtype=np.int32)
    batch = propagate(state, items, items[:20], np.ones(20))
    assert propagate(state, items[:2], items[3:4], np.ones(1))[0] == pytest.approx(
        batch[3], abs=1e-5
    )
    return batch * state["outward"]


def normalised():
    design = CLICKS / np.sqrt(np.outer(ACTIVITY, BUYERS))
    return design.T @ design


def test_one_step():
    expected = normalised() * np.outer(BUYERS**-0.25, BUYERS**0.25) * OFF_DIAGONAL
    assert filter_matrix(filter="step", tilt=0.25) == pytest.approx(expected, abs=1e-6)


@pytest.mark.parametrize("rank", [None, 20])
def test_the_ridge_filter_is_ease(rank):
    gram = CLICKS.T @ CLICKS
    inverse = np.linalg.inv(gram + 2 * np.diag(gram).mean() * np.eye(20))
    found = filter_matrix(filter="ridge", ridge=2, damping=0, rank=rank)
    assert found * OFF_DIAGONAL == pytest.approx(np.eye(20) - inverse / np.diag(inverse), abs=1e-5)


def test_the_polynomial_filter():
    p = normalised()
    leading = np.linalg.svd(CLICKS / np.sqrt(np.outer(ACTIVITY, BUYERS)))[2][:12]
    expected = (p - 1.5 * p @ p + p @ p @ p) * np.outer(BUYERS**-0.3, BUYERS**0.3)
    expected += 0.1 * leading.T @ leading * np.outer(BUYERS**-0.5, BUYERS**0.5)
    assert filter_matrix(filter="polynomial", tilt=0.3, rank=12) == pytest.approx(
        expected, abs=1e-4
    )


def two_ranges(**more):
    """Buyers of a also take a2, and buyers of b take b2."""
    rows = [
        (f"{first}{user}", item)
        for first in "ab"
        for user in range(5)
        for item in (first, f"{first}2")
    ]
    return pd.DataFrame(rows, columns=["user", "item"]).assign(**more)


def test_weight_decides_what_repeats_mean():
    history = pd.DataFrame({"item": ["a", "b"], "quantity": [1, 9]})
    scores = {
        weight: Recommender(weight=weight, settings={"popularity": 0}, **QUICK)
        .fit(two_ranges())
        .recommend(history=history)
        .set_index("item")["score"]
        for weight in ("binary", "log", "count")
    }
    ratios = [each["b2"] / each["a2"] for each in scores.values()]
    assert ratios == pytest.approx([1, np.log2(10), 9], rel=1e-3)


def test_recent_purchases_count_for_more():
    model = Recommender(settings={"half_life": 120}, **QUICK).fit(two_ranges(date="2025-12-01"))
    for dates, first in (
        (["2024-12-13", "2025-12-01"], "b2"),
        (["2025-12-01", "2024-12-13"], "a2"),
    ):
        assert (
            model.recommend(history=pd.DataFrame({"item": ["a", "b"], "date": dates}))["item"][0]
            == first
        )


def test_items_in_season_count_for_more(orders):
    grilling, baking = "grill-tongs", "rolling-pin"  # the data ends in December
    in_season = orders._model.graph.popularity[1][
        orders._model.ratings.items.find([grilling, baking])
    ]
    assert in_season[0] < 1 < in_season[1]
