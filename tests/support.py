"""Small data sets and shortcuts that the tests share."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy.sparse import csr_array

from cfgraph import read_ratings
from cfgraph.graph.item_graph import Blueprint, GraphSettings, ItemGraph
from cfgraph.plugin import Learner
from cfgraph.registry import registry
from cfgraph.serving.fitted import Fitted

ROOT = Path(__file__).parents[1]
SAMPLE = ROOT / "sample_data"
SHARED = ROOT.parent / "shared"
DATA = SHARED / "data"
needs_data = pytest.mark.skipif(
    not DATA.is_dir(), reason="the public data sets are not in ../shared"
)

RATED_LEARNERS = ("ltr", "laplacian", "mst", "cm", "llreg", "gmf", "mincut")
QUICK = {"select": "none", "calibrate": False}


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
    return ItemGraph(ratings, Blueprint(GraphSettings(**settings)))


def fitted_on(graph, name, **settings):
    return Fitted.of(graph, registry.find(Learner, name)(**settings))


def task_for(fitted, rated, ratings):
    """A new user, asked about every item."""
    task = fitted.task(fitted.view(), np.array(rated, np.int32), np.array(ratings, float))
    return task.about(np.arange(fitted.graph.size))


def residuals_by(fitted, task):
    return fitted.learner.complete(task, fitted.state)


def estimates(frame):
    return frame[["prediction", "lower", "upper"]].to_numpy()
