import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from cfgraph import Recommender
from cfgraph.ranking.top import top_n
from tests.support import QUICK, RATED_LEARNERS, frame_of, stars


@given(st.integers(0, 10**6), st.sampled_from([1, 3, 40, 100, 600]))
def test_the_top_n_is_that_of_a_full_sort_with_ties_to_the_popular(seed, n):
    random = np.random.default_rng(seed)
    scores = np.round(random.normal(size=(3, 700)), random.choice([0, 1, 6])).astype(np.float32)
    scores[random.random(scores.shape) < [[0], [0.5], [0.96]]] = -np.inf
    support = random.integers(3, size=700).astype(float)
    for line, found in zip(scores, top_n(scores, n, support)[0], strict=True):
        expected = sorted(
            np.flatnonzero(line > -np.inf), key=lambda i, line=line: (-line[i], -support[i], i)
        )[:n]
        assert found.tolist() == expected + [-1] * (n - len(expected))


def test_the_shortlist_gives_the_exact_top_by_relevance():
    recommender = Recommender(**QUICK).fit(frame_of(stars(120, 400, density=0.1)))
    model = recommender._model
    for user in range(1, 25):
        scores = recommender._engine.scores(model.users.batch(np.array([user])), np.arange(400))
        scores[model.users.histories.history(user).items] = -np.inf
        assert recommender.recommend([user], n=3)["score"].tolist() == pytest.approx(
            np.sort(scores)[:-4:-1]
        )


@pytest.fixture(params=["shop", "orders"])
def model(request):
    return request.getfixturevalue(request.param)


def two_users(model):
    return model._model.ratings.users.texts[:2].tolist()


def test_lists_are_n_distinct_unseen_items(model):
    lists = model.recommend(n=7)
    assert list(lists.columns[:7]) == [
        "user",
        "rank",
        "item",
        "score",
        "prediction",
        "lower",
        "upper",
    ]
    assert (lists.groupby("user")["item"].nunique() == 7).all()
    assert (lists.groupby("user")["score"].diff().dropna() <= 0).all()
    assert lists.merge(model._model.ratings.to_frame(), on=["user", "item"]).empty
    assert lists["prediction"].isna().all() != model._model.ratings.is_explicit


def test_stock_applies_before_the_cut(model):
    user, other = two_users(model)
    everything = model.recommend(user, n=500)["item"].tolist()
    assert (
        model.recommend(user, n=3, exclude=[*everything[:2], "no such item"])["item"].tolist()
        == everything[2:5]
    )
    assert (
        model.recommend(user, candidates=everything[::-20])["item"].tolist()
        == everything[::-20][::-1]
    )
    assert model.recommend(user, candidates=[]).empty
    whole = model.recommend(user, n=500, include_seen=True, include_unavailable=True)
    assert len(whole) == 96 > len(everything)
    own = model.recommend([user, other], n=1, exclude={user: everything[:1]})["item"].tolist()
    assert own == [everything[1], model.recommend(other, n=1)["item"][0]]
    allowed = pd.DataFrame({"user": [user], "item": everything[-1:]})
    assert model.recommend([user, other], candidates=allowed)[["user", "item"]].equals(allowed)


def test_an_unknown_user_gets_the_popular_items_within_the_stock(caplog):
    frame = frame_of(stars())
    popular = (
        frame["item"]
        .value_counts()
        .sort_index()
        .sort_values(ascending=False, kind="stable")
        .index.tolist()
    )
    model = Recommender(**QUICK).fit(frame)
    assert model.recommend(["nobody"], n=4, exclude=popular[:1])["item"].tolist() == popular[1:5]
    assert "unknown user" in caplog.text


def test_a_basket_of_bare_items(model, caplog):
    """In an open cart, the second place goes to what most orders hold whatever else they do."""
    n = 2 if model._model.ratings.is_explicit else 1
    found = model.recommend(history=["burr-grinder", "tamper", "unicorn"], n=n)
    assert len(found) == n
    assert set(found["item"]) <= {
        "french-press",
        "moka-pot",
        "milk-frother",
        "espresso-cups",
        "paper-filters",
        "pour-over-dripper",
        "bean-canister",
        "travel-mug",
        "cold-brew-jug",
        "knock-box",
    }
    assert "1 unknown item" in caplog.text


def test_a_history_adds_to_a_known_user(shop):
    before = shop.recommend("u001")["item"][0]
    assert before not in shop.recommend("u001", history={before: 1})["item"].tolist()
    assert shop.certify("u001", history={before: 1})["m"][0] == shop.certify("u001")["m"][0] + 1


def awkward(kind):
    matrix = stars(12, 8)
    if kind == "constant":
        matrix = 3.0 * (matrix > 0)
    elif kind == "one rating":
        matrix = np.array([[4.0]])
    elif kind == "one user":
        matrix = matrix[:1]
    elif kind == "isolated items":
        matrix = np.diag(np.arange(1.0, 6))
    elif kind == "disconnected":
        matrix[:6, 4:] = matrix[6:, :4] = 0
    return frame_of(matrix)


@pytest.mark.parametrize(
    "kind", ["constant", "one rating", "one user", "isolated items", "disconnected"]
)
@pytest.mark.parametrize("name", [*RATED_LEARNERS, "diffusion"])
def test_awkward_data_gives_finite_answers_on_the_scale(name, kind, tmp_path):
    frame, rated = awkward(kind), name != "diffusion"
    model = Recommender(learner=name, feedback="ratings" if rated else "interactions").fit(frame)
    users = [*frame["user"].unique(), "nobody"]
    answers = [
        model.recommend(users, with_bound=True, because=True),
        model.complete(users).predictions,
        model.predict([(0, 0), (0, "new item"), ("nobody", 0)]),
    ]
    for answer in answers if rated else ():
        assert answer.eval(
            f"{frame['rating'].min()} <= lower <= prediction <= upper <= {frame['rating'].max()}"
        ).all()
    for answer in (*answers, model.certify(users), model.explain(0, 0), model.similar(0)):
        assert (
            not answer.drop(
                columns=["prediction", "lower", "upper", "horizon", "chance"], errors="ignore"
            )
            .isna()
            .any(axis=None)
        )
    model.save(tmp_path / "model.cfg")
