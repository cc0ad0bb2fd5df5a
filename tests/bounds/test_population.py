"""The bounds over all the users of a call, and the test of their draw."""

import numpy as np
import pandas as pd
import pytest

from benchmarks import proved
from cfgraph import CfgraphError, Recommender
from cfgraph.bounds.formulas.customers import complexities
from cfgraph.bounds.proved.population import PopulationBounds, measure_customer
from cfgraph.bounds.proved.references import Reference, Refitter
from cfgraph.learners.ltr.ltr import LTR
from cfgraph.learners.predict.leave_out import fold_of
from cfgraph.plugin import Kernel, Learner
from tests.support import (
    QUICK,
    RATED_LEARNERS,
    SAMPLE,
    fitted_on,
    frame_of,
    graph_of,
    needs_data,
    new_user,
    stars,
)

ITEMS = 40
TRUTH = stars(260, ITEMS, density=1)
KINDS = ["stability", "rademacher", "sequential"]


def rated(users, m, keys=None, truth=TRUTH):
    """Each user's m items with the highest keys, which are random unless given."""
    keys = np.random.default_rng(users[0]).random(truth.shape) if keys is None else keys
    is_rated = keys >= np.sort(keys, axis=1)[:, [-m]]
    frame = frame_of(truth * is_rated)
    return frame[frame["user"].isin(users)]


def fit(frame, **options):
    return Recommender(scale=(1, 5), **QUICK | options).fit(frame)


OLD = range(160)
NEW = range(160, 260)


@pytest.fixture(scope="module")
def model():
    return fit(rated(OLD, 16))


def population(model, *users, **options):
    found = model.certify(*users, bounds=KINDS, scope="population", **options)
    return found.drop_duplicates(["bound", "metric"]).set_index(["bound", "metric"])


def true_mae(model, *users, truth=TRUTH, **options):
    found = model.complete(*users, **options).predictions
    errors = np.abs(found["prediction"] - truth[found["user"].astype(int), found["item"]])
    return errors.groupby(found["user"]).mean().mean()


@pytest.mark.parametrize("name", RATED_LEARNERS)
def test_every_learner_has_a_useful_bound_on_new_users(name):
    model = fit(rated(OLD, 16), learner=name)
    history = rated(NEW[:60], 12)
    found = population(model, history=history)
    truth = true_mae(model, history=history)
    assert set(found["status"]) == {"proved"}
    assert truth < found["value"]["stability", "mae"] < 1.8 * truth
    assert (("rademacher", "mae") in found.index) == (name in ("ltr", "laplacian", "mst"))
    assert (found.xs("mae", level="metric")["value"] > truth).all()
    assert not found["vacuous"]["stability", "mae"]


def test_likes_have_a_bound_on_the_error_rate():
    model = fit(rated(OLD, 16), feedback="likes", like_threshold=4)
    history = rated(NEW, 12)
    found = model.complete(history=history).predictions
    wrong = (found["prediction"] >= 0) != (TRUTH[found["user"].astype(int), found["item"]] >= 4)
    bound = population(model, history=history).loc["stability", "error_rate"]
    assert bound["status"] == "proved" and wrong.mean() < bound["value"] < wrong.mean() + 0.2


def test_every_user_repeats_the_rows_and_one_user_has_none(model):
    found = model.certify(history=rated(NEW[:3], 12), bounds=["stability"])
    assert found.groupby(["user", "scope"]).size().tolist() == [3] * 6
    assert found.query("scope == 'population'").groupby("metric")["value"].nunique().max() == 1
    assert set(model.certify([1], bounds=KINDS)["scope"]) == {"user"}
    with pytest.raises(CfgraphError, match="population"):
        model.certify([1], scope="everyone")


@pytest.mark.parametrize("name", ["ltr", "laplacian"])
def test_training_users_are_measured_on_graphs_without_their_whole_fold(name, monkeypatch):
    frame = rated(OLD, 16)
    model = fit(frame, learner=name, select="auto")
    seen = []
    original = Refitter.turns

    def turns(self):
        seen.append((self.task.graph._moments.support, self.trained.learner))
        return original(self)

    monkeypatch.setattr(Refitter, "turns", turns)
    found = population(model)
    folds = fold_of(np.array([str(user) for user in OLD], object), 0)
    for fold, (support, learner) in zip(folds, seen, strict=True):
        others = frame[folds[frame["user"]] != fold]
        assert support.tolist() == np.bincount(others["item"], minlength=ITEMS).tolist()
        assert learner.settings == type(learner)().settings != model._model.learner.settings
    assert set(found["status"]) == {"proved"}
    assert found["assumes"].str.contains("shared over 5 folds").all()
    assert true_mae(model) < found["value"]["stability", "mae"]


def test_folds_share_delta(model, monkeypatch):
    shares = []
    monkeypatch.setattr(
        "cfgraph.bounds.proved.population.held_out_limit",
        lambda metric, users, k, ceiling, delta: shares.append((metric, delta)) or 1.0,
    )
    model.certify([*OLD[:30], 160, 161], history=rated(NEW[:2], 12), scope="population")
    assert [delta for metric, delta in shares if metric == "mae"] == [0.05 / 6] * 6


def test_items_that_only_a_users_own_fold_rated_are_charged_their_worst_loss():
    """One fold knows 60 further items. The others' graph has no evidence about them."""
    truth = np.column_stack([TRUTH, np.random.default_rng(0).choice([1, 5], (260, 60))])
    fold = np.flatnonzero(fold_of(np.array([str(user) for user in OLD], object), 0) == 0)
    frame = rated(OLD, 16)
    frame = pd.concat([frame[~frame["user"].isin(fold)], rated(fold, 40, truth=truth)])
    model = fit(frame)
    engine = model._engine
    bounds = PopulationBounds(engine.model.learned.trained, engine.model.learned.references, None)
    users = engine.guarantees.predictors.each(engine.model.users.batch(fold))
    (*_, mae, _, _) = bounds.bounds([bounds.member(u, str(at)) for at, u in enumerate(users)], 0.05)
    assert mae.metric == "mae" and mae.value > true_mae(model, fold.tolist(), truth=truth) > 1.4


class Memoriser(Learner):
    """Right on what it has seen, and otherwise the prior."""

    name = "memoriser"
    needs = frozenset(["prior"])

    def complete(self, task, state):
        known = np.zeros(task.graph.size)
        known[task.rated] = task.residuals
        return known[task.targets]


def test_a_plugin_gets_measured_stability_and_no_refit_sees_its_held_out_rating():
    coins = np.random.default_rng(0).choice([1.0, 5.0], TRUTH.shape)
    model = fit(rated(OLD, 16, truth=coins), learner=Memoriser)
    history = rated(NEW, 20, truth=coins)
    found = model.certify(history=history, bounds=["stability", "rademacher"]).query(
        "metric == 'mae'"
    )
    assert set(zip(found["bound"], found["status"], strict=True)) == {("stability", "claimed")}
    assert (found["value"] > true_mae(model, history=history, truth=coins)).all()
    assert found["complexity"].mean() == pytest.approx(2, abs=0.1)
    assert set(model.certify([1, 2], bounds=["stability"])["status"]) == {"claimed"}


@pytest.mark.parametrize("name", ["ltr", "laplacian", "mst"])
def test_no_refit_or_prefix_of_a_built_in_learner_sees_a_later_rating(name):
    fitted = fitted_on(graph_of(stars(80, 30)), name)
    found = []
    for changed in (1, 5):
        user = new_user(fitted, range(0, 20, 2), [changed, 2, 3, 4, 5, 1, 2, 3, 4, 5])
        refitter = Refitter(Reference(fitted, fitted.view()), user.task, user.task.unrated)
        prefixes = refitter.prefixes(8)
        found.append((refitter.turns(), refitter.splits(8, 8), prefixes))
    for first, second in zip(found[0][:2], found[1][:2], strict=True):
        is_same = np.isclose(first.predictions, second.predictions, atol=1e-9).all(axis=1)
        assert is_same.tolist() == (~first.kept[:, 0]).tolist()
    first, second = found[0][2], found[1][2]
    position = (first.ratings != second.ratings).argmax(axis=1)
    is_same = np.isclose(first.stages, second.stages, atol=1e-9).all(axis=2)
    assert (is_same == (first.lengths <= position[:, None])).all()


@pytest.mark.parametrize("name", ["ltr", "laplacian", "mst"])
def test_the_members_of_the_kernel_class_are_dense_ridge_solutions(name):
    fitted = fitted_on(graph_of(stars(80, 30)), name)
    user = new_user(fitted, [1, 4, 9, 16, 25], [1, 5, 4, 2, 5])
    refitter = Refitter(Reference(fitted, fitted.view()), user.task, user.task.unrated)
    served = user.predict(user.task.unrated)
    found = measure_customer(refitter, served)
    kernel, ridge = fitted.learner.kernel_and_ridge(user.task, fitted.state)
    gram = kernel.block(refitter.task.targets, refitter.task.targets)
    for at in (0, 4):
        alpha = np.linalg.solve(gram[:5, :5] + ridge * 2**at * np.eye(5), user.task.residuals)
        member = (refitter.prior + gram[:, :5] @ alpha).clip(1, 5)
        rho = complexities(alpha @ gram[:5, :5] @ alpha, gram.diagonal(), 5)
        expected = (
            np.abs(member[:5] - user.task.ratings).mean(),
            rho,
            np.abs(member[5:] - served).mean(),
        )
        own = found.training_losses[at], found.complexities[at], found.distances[at]
        assert own == pytest.approx(expected, rel=1e-5)
    assert found.complexities[-1] == 0


def test_a_plugin_that_declares_a_kernel_claims_the_rademacher_bound():
    class Child(LTR):
        name = "child"

    class Broken(Kernel):
        def block(self, rows, columns):
            return np.ones((len(rows), len(columns)))

        def diagonal(self, items):
            return np.full(len(items), -1.0)

    class Wrong(LTR):
        name = "wrong"

        def kernel_and_ridge(self, task, state):
            return Broken(), 1.0

    history = rated(NEW[:5], 12)
    found = population(fit(rated(OLD, 16), learner=Child), history=history)
    assert found["status"]["rademacher", "mae"] == "claimed"
    with pytest.raises(CfgraphError, match=r"'wrong'.*kernel_and_ridge"):
        population(fit(rated(OLD, 16), learner=Wrong), history=history)


NOISE = np.random.default_rng(1).random(TRUTH.shape)
CHOICES = {
    "favourites": TRUTH + NOISE,
    "the worst": NOISE - TRUTH,
    "some love and some hate": np.where(np.arange(260)[:, None] % 2, TRUTH, -TRUTH) + NOISE,
    "the same items": np.tile(NOISE[0], (260, 1)),
    "a slight lean to some items": NOISE + 0.3 * NOISE[0],
}


@pytest.mark.slow
@pytest.mark.parametrize("choice", CHOICES)
def test_chosen_histories_are_refuted_together(model, choice):
    history = rated(NEW, 10, CHOICES[choice])
    found = model.certify(history=history, bounds=KINDS)
    assert set(found["status"]) == {"heuristic"}
    assert found["assumes"].str.contains("no random draw.*`ask`").all()
    assert set(model.recommend(history=history, n=1, with_bound=True)["status"]) == {"heuristic"}


@pytest.mark.parametrize("choice", CHOICES)
def test_one_training_user_is_refuted_with_the_others(choice):
    model = fit(rated(OLD, 10, CHOICES[choice]))
    stranger = rated(NEW[:1], 5)
    for found in (model.certify([3], bounds=KINDS), model.recommend([3], with_bound=True)):
        assert set(found["status"]) <= {"heuristic"}
        assert len(found) or choice == "the same items"  # where nothing is left to rate
    assert set(model.certify(history=stranger, bounds=KINDS)["status"]) <= {"proved"}


@pytest.mark.parametrize(("mood", "status"), [(0, "proved"), (1, "heuristic")])
def test_ratings_that_follow_the_mood_of_a_day_are_refuted(mood, status):
    random = np.random.default_rng(0)
    rows = rated(OLD, 16)
    day = random.integers(0, 2, len(rows))
    shifts = mood * random.choice([-1, 1], (len(OLD), 2))[rows["user"], day]
    rows = rows.assign(
        rating=(rows["rating"] + shifts).clip(1, 5),
        date=pd.Timestamp("2024-01-01") + pd.to_timedelta(day, "D"),
    )
    assert set(fit(rows).certify([3], bounds=KINDS)["status"]) == {status}


def test_random_draws_are_not_refuted():
    for seed in range(6):
        keys = np.random.default_rng(seed).random(TRUTH.shape)
        model = fit(rated(OLD, 3 + 6 * seed, keys))
        found = model.certify([1, 160, 161], history=rated(NEW[:2], 9, keys), bounds=KINDS)
        assert set(found["status"]) == {"proved"}


def test_a_training_users_ratings_under_another_id_prove_nothing(model):
    copies = rated(OLD, 16).query("user < 3").eval("user = user + 1000")
    found = model.certify(history=copies, bounds=KINDS)
    assert set(found["status"]) == {"heuristic"} and found["assumes"].str.contains("their id").all()


def test_an_exported_model_cannot_rule_out_that_it_knows_the_user(model):
    found = model.export().certify(history=rated(OLD, 16).query("user < 2"), bounds=KINDS)
    assert set(found["status"]) == {"heuristic"}
    assert found["assumes"].str.contains("exported model cannot tell").all()


def test_users_with_the_same_items_get_splits_of_their_own(model):
    user = next(model._engine.guarantees.predictors.each(model._model.users.batch(np.array([0]))))
    reference = Reference(user.trained, user.task.graph)
    first, second = (Refitter(reference, user.task, user.task.unrated, key) for key in "ab")
    assert (first.splits(4, 3).kept != second.splits(4, 3).kept).any()


def test_a_random_draw_from_the_candidates_is_tested_within_them():
    chosen = rated(range(80), 10, NOISE + np.linspace(0, 2, ITEMS)).query("item >= 20")
    model = fit(pd.concat([chosen, rated(range(80, 160), 6, truth=TRUTH[:, :20])]))
    assert set(model.certify([90], bounds=KINDS)["status"]) == {"heuristic"}
    assert set(model.certify([90], bounds=KINDS, candidates=range(20))["status"]) == {"proved"}


def test_one_user_who_chose_does_not_hide_among_many_who_did_not():
    truth = stars(180, 100, density=1)
    model = fit(rated(range(160), 50, truth=truth))
    history = rated(range(160, 180), 2, truth=truth)
    best = np.argsort(model._model.graph.moments.prior())[-30:]
    chooser = pd.DataFrame({"user": 999, "item": best, "rating": 5.0})
    found = model.certify(history=pd.concat([history, chooser]), bounds=["stability"])
    assert set(found.query("user == 999 or scope == 'population'")["status"]) == {"heuristic"}


def test_the_terminal_shows_the_surveys_bound_once_and_folds_what_is_vacuous(cli, shop_file):
    survey = "--history", SAMPLE / "survey.csv"
    text = cli("certify", shop_file, *survey, "--user", "s001", "--user", "s002").stdout
    assert text.count("Averages over users") == 1
    assert " ".join(text.split()).count("(Sequential bound, proved.)") == 2
    assert "uniform-stability (rmse" in " ".join(text.split()) and "uniform-stability  " not in text
    text = cli(
        "certify", shop_file, *survey, "--bound", "stability", "--scope", "population"
    ).stdout
    assert (
        "User s" not in text
        and "within 0.8" in text
        and "bound, proved.)" in " ".join(text.split())
    )


@needs_data
@pytest.mark.parametrize("name", proved.LEARNERS)
def test_the_bounds_are_tight_on_jester(name, without_lists):
    """On a part of the users, which loosens the first two bounds."""
    jester = proved.Jester.read()
    model = jester.model(name)
    ids = jester.complete["user"].unique()
    many = jester.complete[jester.complete["user"].isin(ids[:300])]
    few = jester.complete[jester.complete["user"].isin(ids[:100])]
    sequential = jester.complete if name == "ltr" else many  # too near its target for a sample
    found = pd.concat(
        [
            proved.from_random_ratings(model, many, bounds=["stability", "rademacher"]),
            proved.from_random_ratings(model, sequential, bounds=["sequential"]),
            proved.from_answers(model, few, "user"),
            proved.from_answers(model, jester.complete, "population"),
        ]
    )
    assert set(found["status"]) == {"proved"}
    targets = 1.2, 2.0, np.inf, 1.72, 1.55, 1.15
    for label, target in zip(proved.ROWS, targets, strict=True):
        rows = proved.rows_of(found, label)
        assert 1 < proved.tightness(rows) <= target, label
        assert (rows["value"] < rows["truth"]).mean() <= 0.05
        assert rows["vacuous"].mean() <= 0.1
