"""What each signal of the blend is worth: the lists without it, over those with it.

The cutoffs come before those of the other benchmarks, whose test rows so decide nothing.
"""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from unittest.mock import patch

import numpy as np
import pandas as pd

from benchmarks import orders, shops
from benchmarks.common import DATA, Tables
from benchmarks.small_shops import TASKS, score_tasks, some_customers
from cfgraph import Recommender
from cfgraph.ranking.plan import ServingPlan

# The features that go, as a pattern, and the shops that could show their worth.
SIGNALS = {
    "The learner": ("first stage", "real"),
    "Same-order links": ("same-order|best_|share_of_lines|mean_root", "real"),
    "Recent sales": ("popularity|log_popularity", "real"),
    "Trends": ("trend_(?!of_last)|own_trend|days_", "real"),
    "Own purchases": ("own_(?!in_cart|item|trend)", "real"),
    "Trees": ("", "real"),
    "Last year": ("trend_of_last_year", "seasons"),
    "Views and carts": ("seen_|wished_|.*views", "views"),
    "The catalogue": ("catalogue|alike|content_|few_buyers|.*price", "catalogue"),
}
Shop = tuple[pd.DataFrame, str, pd.DataFrame | None]


def _shops() -> dict[str, list[Shop]]:
    retail = orders.retail()
    grocer = some_customers(orders.grocer(), 600, 1)
    products = pd.read_parquet(DATA / "grocer/products.parquet")
    products = products[products["product_id"].isin(grocer["item"])]
    seasonal = shops.shop(2500, 200, 700)
    is_winter = seasonal["date"].dt.month >= 11  # a range of its own sells then, every year
    seasonal.loc[is_winter & (seasonal.index % 3 == 0), "item"] %= 15
    return {
        "real": [
            (orders.msstore(), "2015-02-01", None),
            (some_customers(retail, 600, 1), "2011-09-01", None),
            (retail, "2011-09-01", None),
            (grocer, "2017-09-01", None),
        ],
        "seasons": [(seasonal, "2024-11-01", None)],
        "views": [(shops.with_views(shops.shop(1200)), "2023-09-01", None)],
        "catalogue": [(grocer, "2017-09-01", products)],
    }


@contextmanager
def _without(pattern: str) -> Iterator[None]:
    """No pattern stands for the trees."""
    whole = ServingPlan.add_features

    def blinded(*arguments: object) -> object:
        shortlist = whole(*arguments)
        names, values = shortlist.features
        values[[bool(re.match(pattern, name)) for name in names]] = 0
        return shortlist

    no_trees = patch("cfgraph.ranking.reranker.training._STANDARD_ERRORS", np.inf)
    with patch.object(ServingPlan, "add_features", blinded) if pattern else no_trees:
        yield


def _quality(some: list[Shop]) -> pd.Series:
    """For each task, the geometric mean of the shops' NDCG@10."""
    found = []
    for rows, cutoff, items in some:
        train, later = orders.sides(rows, cutoff)
        model = Recommender(calibrate=False).fit(train, items=items)
        scored = score_tasks(model, train, later, with_rules=False)
        found.append({task: scores["cfgraph"].mean() for task, scores in scored})
    return np.exp(np.log(pd.DataFrame(found)).mean()).reindex(TASKS)


def run() -> Tables:
    by_kind = _shops()
    whole = {kind: _quality(some) for kind, some in by_kind.items()}
    table = [["Without", *TASKS]]
    for name, (pattern, kind) in SIGNALS.items():
        with _without(pattern):
            changes = _quality(by_kind[kind]) / whole[kind] - 1
        table.append([name, *("" if np.isnan(each) else f"{each:+.1%}" for each in changes)])
    yield "ablation", table
