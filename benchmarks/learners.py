"""Every learner of ratings with its default settings."""

import numpy as np

from benchmarks import peers
from benchmarks.common import Tables, frames, seconds
from cfgraph.learners.registry import compared_learners


def run() -> Tables:
    rows = [
        ["Learner", "RMSE", "Like/dislike errors", "Seconds to fit and predict", "Against `ltr`"]
    ]
    (train, test), times = frames("movielens-small"), []
    for kind in compared_learners(["all"], "ratings"):
        predict, found = peers.ours(learner=kind), []
        predict(train[:3000], test[:100])  # compiles
        times.append(seconds(lambda p=predict, f=found: f.append(p(train, test))))
        rmse = np.sqrt(np.mean((found[0] - test["rating"]) ** 2))
        wrong = np.mean((found[0] >= 3.875) != (test["rating"] >= 3.875))
        rows.append(
            [
                f"`{kind.name}`",
                f"{rmse:.4f}",
                f"{wrong:.1%}",
                f"{times[-1]:.1f}",
                f"{times[-1] / times[0]:.1f}",
            ]
        )
    yield "learners", rows
