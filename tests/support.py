"""Small data sets and shortcuts that the tests share."""

from copy import deepcopy
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy.sparse import csr_array

from cfgraph import read_ratings
from cfgraph.bounds.proved.references import References
from cfgraph.bounds.proved.transductive import Evidence, ProvedBounds
from cfgraph.data.histories import Histories, History
from cfgraph.graph.building import build_graph, with_parts
from cfgraph.graph.item_graph import GraphRecipe, GraphSettings
from cfgraph.learners.predict.trained import TrainedLearner
from cfgraph.learners.predict.user import UserPredictor, left_out
from cfgraph.learners.registry import registry
from cfgraph.plugin import Learner

ROOT = Path(__file__).parents[1]
SAMPLE = ROOT / "sample_data"
SHARED = ROOT.parent / "shared"
DATA = SHARED / "data"
needs_data = pytest.mark.needs_data  # conftest.py makes these slow, and skips them without the data

RATED_LEARNERS = ("ltr", "laplacian", "mst", "cm", "llreg", "gmf", "mincut")
QUICK = {"select": "none", "calibrate": False}


def notices_in(stderr):
    """A process's lines, without the one that an empty cache of compiled code adds."""
    return [line for line in stderr.splitlines() if b"Compiling" not in line]


def forget_registrations(monkeypatch):
    """Those that are made while it lasts."""
    registry.all(Learner)
    monkeypatch.setattr(registry, "_found", deepcopy(registry._found))


def stars(users=40, items=15, density=0.5, seed=0):
    """Users × items from 1 to 5, with 0 where there is no rating. The first user rated all."""
    random = np.random.default_rng(seed)
    taste = random.normal(size=(users, 2)) @ random.normal(size=(2, items))
    values = np.clip(np.round(3.2 + 0.8 * taste + random.normal(0, 0.6, taste.shape)), 1, 5)
    rated = random.random(taste.shape) < density
    rated[0] = True
    return values * rated


def frame_of(matrix):
    user, item = np.nonzero(matrix)
    return pd.DataFrame({"user": user, "item": item, "rating": matrix[user, item]})


def graph_of(matrix, feedback="ratings", **settings):
    scale = None if feedback == "interactions" else (1, 5)
    ratings = read_ratings(csr_array(matrix), feedback=feedback, scale=scale)
    graph = build_graph(ratings, GraphRecipe(GraphSettings(**settings)))
    return with_parts(graph, ["kernel", "neighbours"])


def row_of(ratings, row):
    return left_out(Histories.of(ratings), row)


def fitted_on(graph, name, **settings):
    return TrainedLearner.of(graph, registry.find(Learner, name)(**settings))


def new_user(fitted, rated, ratings, candidates=None, view=None):
    history = History(np.array(rated, np.int32), np.array(ratings, float))
    return UserPredictor.of(fitted, view or fitted.view(), history, candidates)


def task_for(fitted, rated, ratings):
    """A new user, asked about every item."""
    return new_user(fitted, rated, ratings).task.about(np.arange(fitted.graph.size))


def predictions_by(fitted, task):
    return new_user(fitted, task.rated, task.ratings).predict(task.targets)


def proved_bounds(user, delta, kinds=None):
    return ProvedBounds(References(user.trained.learner), 1).compute(Evidence(user), delta, kinds)


def residuals_by(fitted, task):
    return fitted.learner.complete(task, fitted.state)


def estimates(frame):
    return frame[["prediction", "lower", "upper"]].to_numpy()


def bounds_beside_errors(model, later, users=None, history=None):
    """Each user's bound beside their RMSE on as many next ratings as it is about."""
    bounds = model.recommend(users, history=history, n=1, with_bound=True).set_index("user")
    found = model.predict(later[["user", "item"]], history=history)
    found = found.assign(square=(found["prediction"] - later["rating"].to_numpy()) ** 2)
    horizon = found["user"].map(bounds["horizon"])
    by_user = found.groupby("user")["square"]
    found = found[(by_user.cumcount() < horizon) & (by_user.transform("size") >= horizon)]
    bounds["error"] = found.groupby("user")["square"].mean() ** 0.5
    bounds["usable"] = (bounds["status"] != "heuristic") & ~bounds["vacuous"]
    return bounds.dropna(subset="error").eval("holds = error <= value")
