"""Every built-in learner of ratings with its default settings."""

from functools import partial

import numpy as np

from benchmarks import peers
from benchmarks.common import Tables, frames, seconds

_LEARNERS = ("ltr", "laplacian", "mst", "cm", "llreg", "gmf", "mincut")
_LIKE = 3.875  # three quarters up the scale


def _measure(learner: str) -> list[str]:
    train, test = frames("movielens-small")
    predict = partial(peers.ours(learner=learner), train, test)
    found = predict()  # which also compiles
    rmse = np.sqrt(np.mean((found - test["rating"]) ** 2))
    wrong = np.mean((found >= _LIKE) != (test["rating"] >= _LIKE))
    return [f"`{learner}`", f"{rmse:.4f}", f"{wrong:.1%}", f"{seconds(predict):.1f}"]


def run() -> Tables:
    header = ["Learner", "RMSE", "Like/dislike errors", "Seconds to fit and predict"]
    yield "learners", [header, *map(_measure, _LEARNERS)]
