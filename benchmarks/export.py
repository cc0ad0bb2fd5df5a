"""What `export` costs: new users' histories, answered by a model and by its exported form."""

import numpy as np
import pandas as pd

from benchmarks.common import Tables, frames
from benchmarks.shop import CUTOFF, ndcg, retail
from cfgraph import Recommender, read_ratings


def _ratings() -> list[str]:
    train, test = frames("movielens-small")
    newcomers = train["user"].drop_duplicates().sample(frac=0.2, random_state=0)
    is_new, asked = train["user"].isin(newcomers), test[test["user"].isin(newcomers)]
    model, cells = Recommender().fit(train[~is_new]), []
    for each in (model, model.export()):
        found = each.predict(asked[["user", "item"]], history=train[is_new])["prediction"]
        cells.append(f"{np.sqrt(np.mean((found.to_numpy() - asked['rating']) ** 2)):.3f}")
    return ["RMSE for a held-out fifth of movielens-small's users", *cells]


def _orders() -> list[str]:
    rows = retail()[0]
    train = rows[rows["InvoiceDate"] < CUTOFF]
    pairs: pd.DataFrame = read_ratings(rows).to_frame().sample(frac=1, random_state=0)
    pairs = pairs[~pairs["user"].isin(train["CustomerID"].dropna())][["user", "item"]]
    is_shown = pairs.groupby("user").cumcount() < 3
    model = Recommender().fit(train)
    lists = (each.recommend(history=pairs[is_shown]) for each in (model, model.export()))
    cells = (f"{ndcg(each, pairs[~is_shown], 10):.3f}" for each in lists)
    return ["NDCG@10 for online-retail's new customers, from three of their items", *cells]


def run() -> Tables:
    yield "export", [["", "The model", "Exported"], _ratings(), _orders()]
