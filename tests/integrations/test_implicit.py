import io
import pickle

import numpy as np
import pytest
from implicit.evaluation import ranking_metrics_at_k, train_test_split
from implicit.recommender_base import RecommenderBase
from implicit.utils import ParameterWarning
from scipy.sparse import csr_matrix

from cfgraph import Recommender
from cfgraph.integrations.implicit import GraphRecommender
from tests.support import stars

CLICKS = csr_matrix(np.pad(stars(60, 30, density=0.3)[1:] >= 3, [(0, 1), (0, 1)]), dtype=np.float32)
LOWEST = np.finfo(np.float32).min


@pytest.fixture(scope="module", params=["ridge", "step"])
def model(request):
    model = GraphRecommender(settings={"filter": request.param})
    model.fit(CLICKS)
    return model


def test_it_ranks_as_the_library_does(model):
    ids, scores = model.recommend(3, CLICKS[3], N=5)
    expected = Recommender(settings=model.settings).fit(CLICKS).recommend([3], n=5)
    assert isinstance(model, RecommenderBase)
    assert ids.tolist() == expected["item"].tolist() and scores == pytest.approx(expected["score"])


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"filter_items": [1, 2, 999]},
        {"items": [9, 1, 5]},
        {"filter_already_liked_items": False},
        {"N": 40},
    ],
    ids=str,
)
def test_a_batch_equals_the_single_calls(model, options):
    ids, scores = model.recommend(memoryview(np.arange(60, dtype=np.int32)), CLICKS, **options)
    assert (ids.dtype, scores.dtype, ids.flags.writeable) == (np.int32, np.float32, True)
    assert (scores[:, 1:] <= scores[:, :-1]).all()
    for user in range(60):
        alone = model.recommend(0, CLICKS[user], recalculate_user=True, **options)
        assert np.array_equal(alone[0], ids[user]) and np.array_equal(alone[1], scores[user])


def test_padding_and_candidates(model):
    liked, unliked = CLICKS[3].indices[0], np.setdiff1d(range(30), CLICKS[3].indices)
    ids = model.recommend(3, CLICKS[3], N=50)[0]
    assert len(ids) == 50 and (ids == -1).sum() == 50 - 31 + CLICKS[3].nnz
    ids, scores = model.recommend(3, CLICKS[3], items=[liked, *unliked[:2]])
    assert (len(ids), ids[-1], scores[-1]) == (3, liked, LOWEST)


def test_implicits_errors(model):
    with pytest.raises(IndexError):
        model.recommend(0, CLICKS[0], items=[31])
    for bad in (
        {"user_items": CLICKS[0].tocoo()},
        {"user_items": CLICKS[:2]},
        {"user_items": CLICKS[0], "items": [1], "filter_items": [2]},
    ):
        with pytest.raises(ValueError, match=r"user_items|both"):
            model.recommend(0, **bad)
    calls = []
    with pytest.warns(ParameterWarning):
        GraphRecommender().fit(CLICKS.tocoo(), callback=lambda *values: calls.append(values))
    assert [len(values) for values in calls] == [3]


def test_similar_items_and_users(model):
    columns = CLICKS.toarray()[:, :30].astype(float)
    cosine = columns.T @ columns[:, 4] / np.sqrt(columns.sum(0) * columns[:, 4].sum())
    ids, scores = model.similar_items(4, N=31)
    assert (ids[0], ids[-1]) == (4, 30) and scores[:30] == pytest.approx(np.sort(cosine)[::-1])
    assert np.array_equal(
        model.similar_items(4, N=31, recalculate_item=True, item_users=CLICKS.T.tocsr()[4])[0], ids
    )
    assert 4 not in model.similar_items(4, filter_items=[4])[0]
    assert model.similar_items(4, items=[30, 4])[0].tolist() == [4, 30]
    ids, scores = model.similar_users(np.arange(60), N=3)
    assert ids[:, 0].tolist() == list(range(60)) and (scores[:, 0] == 1).all()


def test_implicits_evaluation(model):
    train, test = train_test_split(CLICKS, random_state=0)
    fitted = GraphRecommender()
    fitted.fit(train)
    users = np.flatnonzero(np.diff(test.indptr))
    hits = sum(
        np.isin(ids, test[user].indices).sum()
        for user, ids in zip(users, fitted.recommend(users, train[users], N=40)[0], strict=True)
    )
    assert (
        ranking_metrics_at_k(fitted, train, test, K=40, show_progress=False)["precision"]
        == hits / test.nnz
        == 1
    )


def test_saving_and_pickling(model, tmp_path):
    model.save(str(tmp_path / "model.npz"))
    model.save(file := io.BytesIO())
    file.seek(0)
    for again in (
        GraphRecommender.load(str(tmp_path / "model")),
        GraphRecommender.load(file),
        pickle.loads(pickle.dumps(model)),
    ):
        assert np.array_equal(again.recommend(3, CLICKS[3])[1], model.recommend(3, CLICKS[3])[1])
    GraphRecommender(weight="log").save(tmp_path / "unfitted")
    assert vars(GraphRecommender.load(tmp_path / "unfitted")) == vars(
        GraphRecommender(weight="log")
    )


@pytest.mark.parametrize("kind", [np.random.default_rng, np.random.RandomState, np.int64])
def test_numpys_seeds_are_taken_and_saved(kind, tmp_path):
    model = GraphRecommender(random_state=kind(1), select="none")
    model.fit(CLICKS)
    model.save(tmp_path / "model.npz")
    seed = GraphRecommender.load(tmp_path / "model.npz").random_state
    assert seed == GraphRecommender(random_state=kind(1)).random_state
    assert seed != GraphRecommender(random_state=kind(2)).random_state


@pytest.mark.parametrize("name", ["m", "m.npz", "m.v2"])
def test_a_saved_file_is_named_as_implicits_is(name, tmp_path):
    np.savez(tmp_path / name)
    (path,) = tmp_path.iterdir()
    GraphRecommender(weight="log").save(str(tmp_path / name))
    assert list(tmp_path.iterdir()) == [path]
    assert GraphRecommender.load(str(path)).weight == "log"
    assert GraphRecommender.load(str(tmp_path / name)).weight == "log"
    assert GraphRecommender.load(path.rename(tmp_path / "moved")).weight == "log"


def test_a_negative_weight_is_a_dislike(model):
    best = model.recommend(3, CLICKS[3])[0][0]
    row = CLICKS[3].toarray()
    row[0, best] = -5
    assert best not in model.recommend(3, csr_matrix(row), N=31)[0]
    assert (
        model.recommend(3, csr_matrix(row), N=31, filter_already_liked_items=False)[0][-1] == best
    )


def test_a_fit_learns_no_liking_from_dislikes_and_says_so(caplog):
    dense = CLICKS.toarray()
    dense[:7, 30] = -5
    plain, disliked = GraphRecommender(select="none"), GraphRecommender(select="none")
    plain.fit(CLICKS)
    assert "left out" not in caplog.text
    disliked.fit(csr_matrix(dense))
    assert "left out 7 rows" in caplog.text
    assert np.array_equal(disliked.recommend(9, CLICKS[9])[1], plain.recommend(9, CLICKS[9])[1])
