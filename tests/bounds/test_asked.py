"""`ask`, and `certify` with its answers."""

import numpy as np
import pandas as pd
import pytest
from scipy.stats import chisquare

from cfgraph import CfgraphError, Recommender
from cfgraph.learners.ltr.ltr import LTR
from tests.support import QUICK, SAMPLE, frame_of, stars

TRUTH = stars(300, 40, density=1)
KEYS = TRUTH + np.random.default_rng(0).random(TRUTH.shape)
FAVOURITES = frame_of(TRUTH * (np.sort(KEYS, axis=1)[:, [-10]] <= KEYS))


def fit(**options):
    return Recommender(**QUICK | {"scale": (1, 5)} | options).fit(FAVOURITES)


def answered(questions):
    return questions.assign(rating=TRUTH[questions["user"].astype(int), questions["item"]])


@pytest.fixture(scope="module")
def model():
    return fit()


@pytest.fixture(scope="module")
def answers(model):
    return answered(model.ask([1, 2, 3], n=8))


def errors_of(model):
    found = answered(model.complete().predictions)
    return found.assign(error=np.abs(found["prediction"] - found["rating"]))


def test_answers_prove_a_bound_for_users_who_rated_their_favourites(model):
    found = model.certify(answers=answered(model.ask(n=15))).query("metric == 'mae'")
    truth = errors_of(model).groupby("user")["error"].mean()
    own = found.query("scope == 'user'").set_index("user")["value"]
    (shared,) = set(found.query("scope == 'population'")["value"])
    assert set(zip(found["bound"], found["status"], strict=True)) == {("asked", "proved")}
    assert (own < truth).mean() <= 0.05 and (own / truth).median() < 1.4
    assert truth.mean() < shared < 1.2 * truth.mean()
    assert set(found["m"]) == {15} and set(found["u"]) == {30}


def test_skipped_dislikes_narrow_the_claim(model):
    sheet = answered(model.ask(n=20))
    sheet["rating"] = sheet["rating"].where(sheet["rating"] >= 3)
    found = model.certify(answers=sheet).query("metric == 'mae'")
    errors = errors_of(model)
    responders = sheet.dropna()["user"].unique()
    truth = errors.query("rating >= 3").groupby("user")["error"].mean()[responders]
    own = found.query("scope == 'user'").set_index("user")["value"][responders]
    (shared,) = set(found.query("scope == 'population'")["value"])
    assert (own < truth).mean() <= 0.05
    assert truth.mean() < shared < errors["error"].mean()
    assert found["assumes"].str.contains("would answer").all()


def test_without_any_answer_the_bound_is_vacuous(model, answers):
    found = model.certify(answers=answers.assign(rating=None))
    assert found["vacuous"].all() and set(found["scope"]) == {"user"} and set(found["m"]) == {0}


def test_the_draw_is_uniform_and_never_made_again(model):
    history = pd.DataFrame({"user": range(1000, 1800), "item": 0, "rating": 5})
    first = model.ask(history=history, n=2).query("rank == 1")["item"]
    assert chisquare(np.bincount(first, minlength=40)[1:]).pvalue > 0.01
    once = model.ask([7], n=5)["item"].tolist()
    assert model.ask([3, 7], n=9).query("user == 7")["item"].tolist()[:5] == once
    updated = fit().update(pd.DataFrame({"user": [-1, 8], "item": [3, 4], "rating": [1, 2]}))
    assert (
        updated.ask([7], n=5)["item"].tolist() == once != fit(seed=1).ask([7], n=5)["item"].tolist()
    )


def test_the_pool_follows_the_options_and_the_predictions_are_the_served_ones(model):
    asked = model.ask([5], n=99)
    served = model.complete([5]).predictions.set_index("item")["prediction"]
    assert list(asked.columns[:4]) == ["user", "rank", "item", "prediction"]
    assert sorted(asked["item"]) == sorted(served.index)
    assert asked["prediction"].to_numpy() == pytest.approx(served[asked["item"]].to_numpy())
    assert set(model.ask([5], top=6)["item"]) == set(model.recommend([5], n=6)["item"])
    allowed = served.index[:4]
    assert set(model.ask([5], candidates=allowed, exclude=allowed[:1])["item"]) == set(allowed[1:])
    assert model.ask([5], candidates=FAVOURITES.query("user == 5")["item"]).empty


def test_an_update_in_between_changes_nothing_and_the_answers_are_ratings(answers):
    model = fit(scale=None)
    sheet = answered(model.ask([1, 2], n=8))
    sheet.loc[3, "rating"] = np.nan
    before = model.certify(answers=sheet)
    assert model.certify(history=sheet, bounds=["sequential"])["m"].unique().tolist() == [17, 18]
    model.update(sheet).update(pd.DataFrame({"user": [1], "item": [77], "rating": [6]}), forget=[2])
    pd.testing.assert_frame_equal(model.certify(answers=sheet), before)
    assert len(model._model.ratings) == len(FAVOURITES) + 7 + 1 - 10


def swapped(sheet):
    return sheet.iloc[[1, 0, *range(2, len(sheet))]]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (swapped, "edited or moved"),
        (lambda sheet: swapped(sheet).assign(rank=sheet["rank"].to_numpy()), "edited or moved"),
        (lambda sheet: sheet.drop(4), "a row before it is missing"),
        (lambda sheet: sheet.query("user != 2"), "a row before it is missing"),
        (lambda sheet: sheet.query("user != 1"), "a row before it is missing"),
        (lambda sheet: sheet[:-1], "ends too soon"),
        (lambda sheet: sheet.assign(prediction=sheet["rating"]), "edited"),
        (lambda sheet: sheet.assign(item=sheet["item"] + 1), "edited"),
        (lambda sheet: sheet.assign(user=sheet["user"] + 1), "edited"),
        (lambda sheet: sheet.assign(terms=sheet["terms"].str.replace("=30", "=8")), "edited"),
        (lambda sheet: sheet.assign(seal=None), "edited"),
        (lambda sheet: pd.concat([sheet, sheet]), "two sets of questions for the user"),
        (lambda sheet: sheet[["user", "item", "rating"]], "not the output of `ask`"),
        (lambda sheet: sheet.drop(columns="rating"), "no column 'rating'"),
        (lambda sheet: sheet[:0], "no questions"),
        (lambda sheet: sheet.assign(rating=6), "outside the scale"),
        (lambda sheet: sheet.assign(rating="good"), "not a number"),
        (lambda sheet: {"kettle": 5}, "a frame or a file"),
    ],
)
def test_a_changed_sheet_is_refused(model, answers, change, message):
    with pytest.raises(CfgraphError, match=message):
        model.certify(answers=change(answers))


def test_another_models_sheet_is_refused(answers, shop, orders):
    flipped = Recommender(scale=(1, 5), **QUICK).fit(FAVOURITES.eval("rating = 6 - rating"))
    for other in (flipped, shop, fit(learner="mst"), fit(scale=(0, 5)), fit(feedback="likes")):
        with pytest.raises(CfgraphError, match="another model"):
            other.certify(answers=answers)
    for call in (orders.ask, lambda: orders.certify(answers=answers)):
        with pytest.raises(CfgraphError, match="purchases or clicks"):
            call()


def test_answers_exclude_other_options(model, answers):
    for options in ({"users": [1]}, {"history": FAVOURITES}, {"bounds": ["sequential"]}):
        with pytest.raises(CfgraphError, match=f"Drop `{next(iter(options))}`"):
            model.certify(answers=answers, **options)
    with pytest.raises(CfgraphError, match="needs `answers`"):
        model.certify([1], bounds=["asked"])


def test_whole_sheets_may_follow_each_other(model, answers):
    apart = pd.concat([answered(model.ask([user], n=8)) for user in (1, 2, 3)])
    pd.testing.assert_frame_equal(model.certify(answers=apart), model.certify(answers=answers))


def test_an_answer_outside_an_inferred_scale_is_no_proof():
    model = fit(scale=None)
    sheet = answered(model.ask([1, 2], n=8)).assign(rating=[6] + [4] * 15)
    found = model.certify(answers=sheet)
    assert ((found["status"] == "proved") == found.eval("user == 2 and scope == 'user'")).all()


def test_any_learner_and_likes_get_a_proof():
    class Child(LTR):
        name = "child"

    model = fit(learner=Child, feedback="likes", like_threshold=4)
    found = model.certify(answers=answered(model.ask(n=3)), scope="population")
    bound = found.query("metric == 'error_rate'").iloc[0]
    every = answered(model.complete().predictions)
    wrong = ((every["prediction"] >= 0) != (every["rating"] >= 4)).mean()
    assert bound["status"] == "proved" and wrong < bound["value"] < wrong + 0.15


@pytest.mark.parametrize("form", ["csv", "tsv", "json", "parquet", "european"])
def test_the_commands_take_the_sheet_back_in_any_format(cli, shop, shop_file, tmp_path, form):
    path = tmp_path / f"sheet.{form.replace('european', 'csv')}"
    titles = "--titles", SAMPLE / "products.csv"
    cli("ask", shop_file, "--user", "u001", "--user", "=new", "-n", 6, *titles, "-o", path)
    ratings = [4.5, 5, None, 4, 3, None] * 2
    if form == "json":
        pd.read_json(path).assign(rating=ratings).to_json(path, orient="records")
    elif form == "parquet":
        pd.read_parquet(path).assign(rating=ratings).to_parquet(path)
    else:
        sheet = pd.read_csv(path, sep=None, engine="python").assign(rating=ratings)
        style = {"csv": {}, "tsv": {"sep": "\t"}, "european": {"sep": ";", "decimal": ","}}[form]
        sheet.to_csv(path, index=False, **style)
    expected = shop.certify(answers=shop.ask(["u001", "=new"], n=6).assign(rating=ratings))
    found = cli.frame("certify", shop_file, "--answers", path)
    assert found["value"].to_numpy() == pytest.approx(expected["value"].to_numpy())
    assert "4 answers from a pool of 86" in cli("certify", shop_file, "--answers", path).stdout
    assert "also an input" in cli.error("certify", shop_file, "--answers", path, "-o", path)
