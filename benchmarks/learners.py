"""Every learner of ratings with its default settings."""

import numpy as np

from benchmarks.common import Tables, frames, seconds
from cfgraph import Recommender
from cfgraph.registry import compared_learners


def run() -> Tables:
    rows = [
        [
            "Learner",
            "RMSE, movielens-small",
            "Like/dislike errors",
            "RMSE, filmtrust",
            "ms per user",
        ]
    ]
    for kind in compared_learners(["all"], "ratings"):
        cells = {}
        for name in ("filmtrust", "movielens-small"):
            train, test = frames(name)
            model = Recommender(learner=kind, calibrate=False).fit(train)
            predicted = model.predict(test)["prediction"]
            cells[name] = f"{np.sqrt(np.mean((predicted - test['rating']) ** 2)):.4f}"
        wrong = np.mean((predicted >= 3.875) != (test["rating"] >= 3.875))
        users = train["user"].unique()[:40]
        took = seconds(lambda model=model, users=users: model.set_params(threads=1).complete(users))
        rows.append(
            [
                f"`{kind.name}`",
                cells["movielens-small"],
                f"{wrong:.1%}",
                cells["filmtrust"],
                f"{1000 * took / 40:.1f}",
            ]
        )
    yield "learners", rows
