import numpy as np
import pandas as pd
import pytest
from surprise import BaselineOnly, Dataset, Reader
from surprise.model_selection import GridSearchCV, KFold, cross_validate

import cfgraph
from cfgraph.integrations.surprise import GraphAlgorithm
from cfgraph.plugin import Learner
from tests.support import QUICK, SAMPLE

ROWS = pd.read_csv(SAMPLE / "ratings.csv")[["user", "item", "rating"]]


def data(rows=ROWS, scale=(1, 5)):
    return Dataset.load_from_df(rows, Reader(rating_scale=scale))


def test_it_predicts_as_the_library_does_with_repeats_and_unknown_ids():
    rows = pd.concat([ROWS, ROWS[:1].assign(rating=7)])
    pairs = [
        ("u009", "wok"),
        ("nobody", "wok"),
        ("u001", "unicorn"),
        ("nobody", "unicorn"),
        ("u001", "wok"),
    ]
    found = (
        GraphAlgorithm(select="none")
        .fit(data(rows).build_full_trainset())
        .test([(*pair, 3) for pair in pairs])
    )
    expected = cfgraph.Recommender(**QUICK).fit(rows).predict(pairs)["prediction"].clip(1, 5)
    assert [(each.uid, each.iid) for each in found] == pairs
    assert [each.est for each in found] == pytest.approx(expected.tolist())


def test_cross_validation_beats_the_baseline():
    ours, theirs = (
        cross_validate(algorithm, data(), cv=KFold(2, random_state=0))["test_rmse"]
        for algorithm in (GraphAlgorithm(), BaselineOnly(verbose=False))
    )
    assert (ours < theirs).all()


def test_grid_search_in_two_processes_with_a_learner_registered_here():
    @cfgraph.register
    class Prior(Learner):
        name = "prior"

        def complete(self, task, state):
            return np.zeros(len(task.targets))

    for grid, best in (({"learner": ["prior", "ltr"]}, "ltr"), ({"ridge": [0.3, 300]}, 0.3)):
        search = GridSearchCV(
            GraphAlgorithm,
            grid | {"select": ["none"]},
            ["rmse"],
            KFold(2, random_state=0),
            n_jobs=2,
        )
        search.fit(data())
        assert best in search.best_params["rmse"].values()


@pytest.mark.parametrize(
    "change",
    [{1: 0, 2: 0, 3: 0}, {1: 3, 2: 3, 5: 4}],
    ids=["both ends of the scale", "part of the scale"],
)
def test_the_scale_is_the_readers(change):
    rows = ROWS.assign(rating=ROWS["rating"].replace(change))
    fitted = GraphAlgorithm(select="none").fit(data(rows, (0, 5)).build_full_trainset())
    pairs = [(user, item) for user in rows["user"].unique()[:20] for item in rows["item"].unique()]
    expected = cfgraph.Recommender(scale=(0, 5), **QUICK).fit(rows).predict(pairs)["prediction"]
    assert [fitted.predict(*pair).est for pair in pairs] == pytest.approx(expected.tolist())


def test_it_says_which_ratings_it_left_out(caplog):
    rows = pd.concat([ROWS.drop_duplicates(["user", "item"]), ROWS[:3]])
    GraphAlgorithm(select="none").fit(data(rows).build_full_trainset())
    assert "left out 3 ratings" in caplog.text
