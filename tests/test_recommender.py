import pickle
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pandas as pd
import pytest
from pandas.testing import assert_frame_equal
from sklearn.base import clone

import cfgraph
from cfgraph import CfgraphError, Recommender
from tests.support import QUICK, RATED_LEARNERS, SAMPLE, estimates, frame_of, stars


def test_the_public_surface():
    assert cfgraph.__all__ == [
        "CfgraphError",
        "Completion",
        "Ratings",
        "Recommender",
        "TopN",
        "audit",
        "evaluate",
        "lift",
        "load",
        "read_ratings",
        "register",
        "report",
        "serve",
    ]
    assert all(getattr(cfgraph, name) for name in cfgraph.__all__)


def test_the_answers_agree_with_each_other(shop):
    listed, completed = shop.recommend("u007"), shop.complete("u007")
    assert estimates(shop.predict(listed)) == pytest.approx(estimates(listed))
    assert estimates(listed[["user", "item"]].merge(completed.predictions)) == pytest.approx(
        estimates(listed)
    )
    assert_frame_equal(completed.bounds, shop.certify("u007"))
    assert (
        " ".join(completed.bounds)
        == "user learner bound scope metric side value complexity delta status vacuous m u "
        "assumes horizon"
    )
    beside = shop.recommend("u007", with_bound=True)["value"][0]
    assert beside == pytest.approx(
        completed.bounds.query("bound == 'calibrated' and scope == 'user'")["value"].iloc[0]
    )


def test_pairs_keep_their_order_and_their_repeats(shop):
    pairs = [("u009", "wok"), ("nobody", "wok"), ("u001", "unicorn"), ("u009", "wok")]
    assert list(shop.predict(pairs)[["user", "item"]].itertuples(index=False, name=None)) == pairs
    assert shop.predict([]).empty


def test_results_are_ordinary_frames_of_their_own(shop):
    first = shop.recommend(history=["wok"], with_bound=True)
    kept = first.copy(deep=True)
    first.loc[0, ["user", "item", "status"]], first["score"] = "changed", 0.0
    first.columns.name = "changed"
    assert_frame_equal(shop.recommend(history=["wok"], with_bound=True), kept)


def test_the_same_seed_gives_the_same_output_whatever_the_threads_and_row_order(shop):
    shuffled = pd.read_csv(SAMPLE / "ratings.csv").sample(frac=1, random_state=0)
    again = Recommender(scale=(1, 5), threads=3).fit(shuffled)
    assert_frame_equal(again.recommend(), shop.recommend())
    assert_frame_equal(again.certify("u003"), shop.certify("u003"))


def test_a_fitted_model_is_safe_in_threads():
    model, users = (
        Recommender(learner="laplacian", select="none").fit(frame_of(stars())),
        list(range(1, 9)) * 3,
    )

    def ask(user):
        return model.recommend([user])["score"].tolist(), model.certify([user])["value"].tolist()

    with ThreadPoolExecutor(8) as pool:
        assert list(pool.map(ask, users)) == list(map(ask, users))


def test_clone_and_pickle(shop):
    assert clone(shop).get_params() == shop.get_params()
    assert clone(shop).set_params(seed=3).seed == 3
    shop.certify("u001")
    assert_frame_equal(pickle.loads(pickle.dumps(shop)).recommend("u001"), shop.recommend("u001"))
    assert len(pickle.loads(pickle.dumps(shop.complete("u001"))).bounds)
    with pytest.raises(CfgraphError, match="not fitted"):
        clone(shop).recommend()


@pytest.mark.parametrize("level", ["delta", "coverage"])
def test_a_list_set_as_a_level_after_the_fit_is_refused_by_name(level):
    model = Recommender(**QUICK).fit(frame_of(stars()))
    setattr(model, level, [0.05, 0.1])
    with pytest.raises(CfgraphError, match=f"`{level}` must be a number"):
        model.recommend([2])


def test_a_second_stage_gets_its_candidates_back_with_honest_statuses(shop):
    picked = shop.complete("u001").predictions["item"][:6].tolist()
    result = shop.rerank(candidates={"u001": picked})
    assert sorted(result.predictions["item"]) == sorted(picked)
    assert result.predictions["score"].is_monotonic_decreasing
    assert set(result.bounds["u"]) == {6}
    assert set(result.bounds.query("scope == 'user'")["status"]) == {"heuristic"}


@pytest.mark.parametrize("name", RATED_LEARNERS)
def test_an_explanation_sums_to_its_prediction(name):
    model = Recommender(learner=name, **QUICK).fit(frame_of(stars()))
    for row in model.recommend([3], n=3, because=True).itertuples():
        parts = model.explain(3, row.item)
        assert parts["contribution"].sum() == pytest.approx(row.prediction, abs=1e-7)
        assert (
            name == "mincut"
            or parts.query("part == 'remainder'")["contribution"].abs().sum() < 1e-7
        )
        if name == "ltr":
            assert row.because == str(
                parts.query("part == 'rating'").nlargest(1, "contribution")["source"].item()
            )


def test_a_contribution_is_what_that_rating_moves(shop):
    history = {"whisk": 5, "wok": 2, "teapot": 3}
    parts = shop.explain(item="loaf-tin", history=history).set_index("source")["contribution"]
    prior = shop.explain(item="whisk", history=history)["contribution"][0]
    without = shop.predict([("x", "loaf-tin")], history=history | {"whisk": prior})["prediction"][0]
    assert parts.sum() - without == pytest.approx(parts["whisk"])


def test_a_score_of_interactions_is_explained_too(orders):
    first = orders.recommend("10001", because=True).iloc[0]
    parts = orders.explain("10001", first["item"])
    assert parts["contribution"].sum() == pytest.approx(first.score, abs=1e-5)
    assert parts["source"][0] == first.because
    assert 0 < parts.query("part == 'popularity'")["contribution"].item() < first.score


def test_similar_items_honour_the_stock(orders):
    nearest = orders.similar("whisk", n=4)["similar"].tolist()
    assert "whisk" not in nearest
    assert orders.similar("whisk", n=3, exclude=nearest[:1])["similar"].tolist() == nearest[1:]
    assert orders.similar("whisk", candidates=nearest[2:])["similar"].tolist() == nearest[2:]


def test_notebooks_show_text_as_text():
    model = Recommender(**QUICK).fit(
        frame_of(stars()).assign(item=lambda f: "<b>" + f["item"].astype(str))
    )
    assert "&lt;b&gt;" in model.complete([3])._repr_html_()
    assert "<td>40</td>" in model._repr_html_() and "40 users" in repr(model)


def test_heavy_and_optional_libraries_load_only_when_used(shop_file):
    script = (
        "import sys, cfgraph.cli; assert not {'numpy', 'pandas'} & set(sys.modules);"
        f"cfgraph.cli.app(['recommend', {str(shop_file)!r}, '--user', 'u001'], "
        "standalone_mode=False);"
        "assert not {'dask', 'distributed', 'matplotlib', 'implicit'} & set(sys.modules)"
    )
    assert (
        "User u001"
        in subprocess.run(
            [sys.executable, "-c", script], check=True, capture_output=True, text=True
        ).stdout
    )
