"""How tight the proved bounds are, on users whose every rating is known."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pandas as pd

from benchmarks.common import frames
from cfgraph import Recommender

LEARNERS = ("ltr", "laplacian", "mst")
RANDOM_RATINGS = 50
CHOSEN_RATINGS = 20
QUESTIONS = 20
# Each row of the table: its label, and the bound, scope and metric that it shows.
ROWS = {
    "Stability, population, MAE": ("stability", "population", "mae"),
    "Rademacher, population, MAE": ("rademacher", "population", "mae"),
    "Stability, one user, MAE": ("stability", "user", "mae"),
    "Sequential, one user, RMSE": ("sequential", "user", "rmse"),
    "Asked, one user, MAE": ("asked", "user", "mae"),
    "Asked, population, MAE": ("asked", "population", "mae"),
}


class Jester(NamedTuple):
    others: pd.DataFrame
    complete: pd.DataFrame  # of the users who rated all 100 jokes

    @classmethod
    def read(cls) -> "Jester":
        rows = pd.concat(frames("jester"), ignore_index=True)[["user", "item", "rating"]]
        is_complete = rows.groupby("user")["item"].transform("size") == rows["item"].nunique()
        return cls(rows[~is_complete], rows[is_complete])

    def model(self, learner: str) -> Recommender:
        return Recommender(learner=learner, scale=(-10, 10), calibrate=False).fit(self.others)


def beside_truth(
    model: Recommender, bounds: pd.DataFrame, history: pd.DataFrame, everything: pd.DataFrame
) -> pd.DataFrame:
    """With `truth`: the error on every item outside the history, of the user or of them all."""
    unseen = everything.drop(history.index)
    errors = model.predict(unseen[["user", "item"]], history=history)["prediction"].to_numpy()
    errors = np.abs(errors - unseen["rating"])
    truth = {
        "mae": errors.groupby(unseen["user"]).mean(),
        "rmse": np.square(errors).groupby(unseen["user"]).mean() ** 0.5,
    }
    own = bounds[(bounds["scope"] == "user") & bounds["metric"].isin(list(truth))]
    own = own.assign(
        truth=[truth[m][user] for m, user in zip(own["metric"], own["user"], strict=True)]
    )
    shared = bounds.query("scope == 'population' and metric == 'mae'").drop_duplicates("bound")
    return pd.concat([own, shared.assign(truth=truth["mae"].mean())])


def from_random_ratings(model: Recommender, users: pd.DataFrame, **options: object) -> pd.DataFrame:
    history = users.groupby("user").sample(RANDOM_RATINGS, random_state=0)
    return beside_truth(model, model.certify(history=history, **options), history, users)


def from_answers(model: Recommender, users: pd.DataFrame, scope: str | None = None) -> pd.DataFrame:
    """Each user has rated their favourites, and then answers every question."""
    history = users.sort_values("rating", kind="stable").groupby("user").tail(CHOSEN_RATINGS)
    answers = model.ask(history=history, n=QUESTIONS).merge(users, how="left")
    return beside_truth(model, model.certify(answers=answers, scope=scope), history, users)


def rows_of(found: pd.DataFrame, label: str) -> pd.DataFrame:
    return found.groupby(["bound", "scope", "metric"]).get_group(ROWS[label])


def tightness(rows: pd.DataFrame) -> float:
    return float((rows["value"] / rows["truth"]).median())


def table() -> Iterator[list[str]]:
    jester = Jester.read()
    found = []
    for learner in LEARNERS:
        model = jester.model(learner)
        kinds = ["stability", "rademacher", "sequential"]
        drawn = from_random_ratings(model, jester.complete, bounds=kinds)
        found.append(pd.concat([drawn, from_answers(model, jester.complete)]))
    yield ["Median bound / truth", *(f"`{name}`" for name in LEARNERS), "Proved", "Violated"]
    for label in ROWS:
        each = [rows_of(own, label) for own in found]
        every = pd.concat(each)
        yield [
            label,
            *(f"{tightness(rows):.2f}" for rows in each),
            f"{(every['status'] == 'proved').mean():.1%}",
            f"{(every['value'] < every['truth']).sum()} of {len(every):,}",
        ]
