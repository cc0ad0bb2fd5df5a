import tracemalloc

import numpy as np
import pandas as pd
import pytest
from scipy.sparse import csr_array, random_array

from cfgraph import CfgraphError, Recommender
from cfgraph.data.reading.graphs import read_similarity
from tests.support import QUICK, RATED_LEARNERS, frame_of, stars


@pytest.mark.parametrize("name", RATED_LEARNERS)
def test_every_learner_serves_likes_with_an_error_rate_bound(name):
    model = Recommender(learner=name, feedback="likes", like_threshold=3).fit(frame_of(stars()))
    assert model.complete([2]).predictions["prediction"].between(-1, 1).all()
    bounds = model.certify([2]).query("metric == 'error_rate'")
    assert "proved" in bounds["status"].tolist()
    assert name != "mst" or {"counting", "rademacher"} <= set(bounds["bound"])


def test_settings_adapt_to_the_data_and_fixed_ones_stay():
    signal = stars(300, 30)
    noise = np.random.default_rng(0).integers(1, 6, signal.shape) * (signal > 0)
    chosen = [
        Recommender(calibrate=False, settings={"how": 0.33}).fit(frame_of(m)).summary()["settings"]
        for m in (signal, noise)
    ]
    assert chosen[0]["ridge"] < 0.4 < chosen[1]["ridge"]
    assert chosen[0]["how"] == chosen[1]["how"] == 0.33


def test_choosing_by_the_bound_finds_the_smallest_on_its_grid():
    frame = frame_of(stars(60, 60))

    def mean_bound(**options):
        model = Recommender(learner="mst", feedback="likes", calibrate=False, **options).fit(frame)
        history = frame.assign(user=frame["user"] + 100).groupby("user").head(24)
        return model.certify(history=history, bounds=["counting"])["value"].mean()

    fixed = [mean_bound(settings={"clusters": count}) for count in (1, 2, 4, 8, None)]
    assert mean_bound(select="bound") <= min(fixed) + 0.02 < max(fixed)


@pytest.mark.parametrize("graph", ["bm25", "tfidf", "als"])
def test_implicits_similarities_give_another_graph(graph):
    frame = frame_of(stars())
    own, other = (
        Recommender(graph=name, **QUICK).fit(frame).complete([2]).predictions
        for name in ("ratings", graph)
    )
    assert 0 < (own["prediction"] - other["prediction"]).abs().mean() < 1


def test_a_square_similarity_frame_may_have_a_column_named_item():
    ids = ["mug", "item", "pot"]
    frame = pd.DataFrame([[1, 0.2, 0.3], [0.2, 1, 0.5], [0.3, 0.5, 1]], index=ids, columns=ids)
    items, matrix = read_similarity(frame[["item", "pot", "mug"]])
    found = pd.DataFrame(matrix.toarray(), index=items.texts, columns=items.texts)
    assert found.loc[ids, ids].to_numpy().tolist() == frame.to_numpy().tolist()


def test_a_similarity_frame_that_only_its_item_column_makes_square_is_refused():
    frame = pd.DataFrame({"item": ["mug", "pot", "lid"], "mug": [1, 0.3, 0], "pot": [0.3, 1, 0]})
    with pytest.raises(CfgraphError, match="same items in its header and first column"):
        read_similarity(frame)


def own_graph(kind):
    """Item 99 has no rating, and is just like item 3."""
    items = [*range(15), 99]
    if kind == "edges":
        return pd.DataFrame({"source": [3, 4, 6], "target": [99, 5, 7], "weight": 1.0})
    if kind == "similarity":
        same = np.array([*range(15), 3])
        return pd.DataFrame(np.equal.outer(same, same) * 1.0, index=items, columns=items)
    return pd.DataFrame({"item": items, "colour": [f"c{i}" for i in (*range(15), 3)]})


@pytest.mark.parametrize("name", ["ltr", "gmf", "mst", "diffusion"])
@pytest.mark.parametrize("kind", ["edges", "similarity", "features"])
def test_a_supplied_graph_lets_an_unrated_item_be_recommended(kind, name):
    rated = name != "diffusion"
    model = Recommender(learner=name, feedback="ratings" if rated else "interactions", **QUICK)
    model.fit(frame_of(stars()), **{kind: own_graph(kind)})
    assert 99 in model.recommend(history={3: 5}, n=3)["item"].tolist()
    if rated:
        liked, disliked = (
            model.predict([("x", 99)], history={3: value, 4: 3})["prediction"][0]
            for value in (5, 1)
        )
        assert liked > disliked
        found = model.certify([2], bounds=["uniform-stability", "counting"], candidates=range(15))
        assert set(found["status"]) == {"proved"}


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"learner": "ltrr"}, "no learner named 'ltrr'"),
        ({"learner": "diffusion"}, "feedback='interactions'"),
        ({"settings": {"rigde": 1}}, "no setting 'rigde'"),
        ({"settings": {"ridge": -1}}, "at least"),
        ({"settings": {"graph.form": "wavy"}}, "sparse or dense"),
        ({"weight": "log"}, "for interactions"),
        ({"calibrate": False, "refit": False}, "calibrate=False"),
        ({"threads": 0}, "`threads`"),
    ],
)
def test_bad_options_are_named(options, words):
    with pytest.raises(CfgraphError, match=words):
        Recommender(**options).fit(frame_of(stars()))


def test_work_that_cannot_fit_is_refused_with_the_setting_to_change(monkeypatch):
    monkeypatch.setenv("CFGRAPH_MEMORY_GIB", "0.01")
    with pytest.raises(CfgraphError, match=r"graph\.form"):
        Recommender(settings={"graph.form": "dense"}).fit(csr_array(stars(5, 2000)))


@pytest.mark.slow
@pytest.mark.parametrize("form", ["sparse", "lowrank"])
def test_a_huge_history_and_an_item_that_everyone_rated_need_little_memory(form):
    random = np.random.default_rng(0)
    matrix = random_array((3000, 30_000), density=0.0005, rng=random, format="lil")
    matrix[0, :20_000], matrix[:, 5] = 1, 1
    matrix = matrix.tocsr()
    matrix.data = random.integers(1, 6, matrix.nnz) * 1.0
    tracemalloc.start()
    model = Recommender(select="none", settings={"graph.form": form, "graph.rank": 16}).fit(matrix)
    lists, bounds = model.recommend([0, 1]), model.certify([0], bounds=["sequential"])
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert len(lists) == 20 and np.isfinite(bounds["value"]).all()
    assert peak < 600e6  # the user's own kernel would take 3.2 GB
