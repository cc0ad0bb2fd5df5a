"""Accuracy and peak memory beside the peers, on the same splits."""

from itertools import product

import numpy as np
import pandas as pd

from benchmarks import peers
from benchmarks.common import Tables, command, files, frames, in_own_process

RATED = ("movielens-small", "filmtrust", "jester", "movietweetings", "coat")
PREDICTORS = {
    "cfgraph": lambda: peers.ours(),
    "cfgraph, `preset=fast`": lambda: peers.ours(settings={"preset": "fast"}),
    "cfgraph, `graph.form=lowrank`": lambda: peers.ours(settings={"graph.form": "lowrank"}),
    "myFM": lambda: peers.myfm,
    "Surprise SVD": lambda: peers.surprise(
        "SVD", n_factors=150, n_epochs=60, lr_all=0.01, reg_all=0.1, random_state=0
    ),
    "User and item biases": lambda: peers.surprise("BaselineOnly"),
}
_ALS = {"gowalla": (128, 30, 20), "yelp2018": (128, 30, 20), "movielens-small": (64, 30, 3)}
RANKERS = {
    "cfgraph": lambda clicks, _: peers.our_lists(clicks),
    "cfgraph, `preset=fast`": lambda clicks, _: peers.our_lists(
        clicks, settings={"preset": "fast"}
    ),
    "implicit ALS": lambda clicks, name: peers.implicit_lists(
        peers.als(clicks, *_ALS[name]), clicks
    ),
    "implicit cosine, K = 100": lambda clicks, _: peers.implicit_lists(
        peers.cosine(clicks), clicks
    ),
    "EASE, λ = 200": lambda clicks, _: peers.ease_lists(clicks),
    "Popularity": lambda clicks, _: peers.popular_lists(clicks),
}


def rmse(method: str, name: str) -> float:
    train, test = frames(name)
    return float(np.sqrt(np.mean((PREDICTORS[method]()(train, test) - test["rating"]) ** 2)))


def top_20(method: str, name: str) -> tuple[float, float]:
    train, test = (matrix.sign() for matrix in peers.matrices(*frames(name)))
    return peers.ranking_quality(RANKERS[method](train, name), test)


def run() -> Tables:
    rows = [["RMSE (peak GiB)", *RATED]]
    for method in PREDICTORS:
        rows.append(
            [
                method,
                *("{:.4f} ({:.1f})".format(*in_own_process(rmse, method, name)) for name in RATED),
            ]
        )
    yield "ratings", rows
    yield "dates", _with_dates()

    rows = [["Recall / NDCG (peak GiB)", "gowalla", "yelp2018", "movielens-small as clicks"]]
    for method in RANKERS:
        cells = []
        for name in _ALS:
            if method.startswith("EASE") and name != "movielens-small":
                cells.append("too large")
                continue
            (recall, ndcg), peak = in_own_process(top_20, method, name)
            cells.append(f"{recall:.4f} / {ndcg:.4f} ({peak:.1f})")
        rows.append([method, *cells])
    yield "clicks", rows
    yield "relevance", _relevance()


def _with_dates() -> list[list[str]]:
    table = [
        [
            "RMSE",
            "Random fifth, no dates",
            "With dates",
            "Each user's last 10, no dates",
            "With dates",
        ]
    ]
    for name in ("movielens-small", "movietweetings"):
        random = frames(name, dated=True)
        every = (
            pd.concat(random).sample(frac=1, random_state=0).sort_values("timestamp", kind="stable")
        )
        by_user = every.groupby("user")
        last = (by_user.cumcount(ascending=False) < 10) & (by_user["item"].transform("size") >= 20)
        table.append([name])
        for (train, test), width in product((random, (every[~last], every[last])), (3, 4)):
            # When a next rating will be given is not known beforehand.
            asked = test.iloc[:, : width if test is random[1] else 3]
            found = peers.ours(calibrate=False)(train.iloc[:, :width], asked)
            table[-1].append(f"{np.sqrt(np.mean((found - test['rating']) ** 2)):.4f}")
    return table


def _relevance() -> list[list[str]]:
    """ALS gets the best of a grid, chosen on the test rows, which flatters it."""
    train, test = peers.matrices(*frames("movielens-small"))
    relevant, clicks = (test >= 4).tocsr(), train.sign()
    inputs = clicks, (train >= 4).astype(np.float32), clicks + 2 * (train >= 4).astype(np.float32)
    best = max(
        peers.ranking_quality(
            peers.implicit_lists(peers.als(given, factors, ridge, alpha), clicks), relevant
        )[1]
        for given, factors, (ridge, alpha) in product(
            inputs, (32, 64), ((10, 1), (30, 3), (60, 3), (100, 10))
        )
    )
    rules = peers.implicit_lists(peers.cosine(clicks), clicks), peers.popular_lists(clicks)
    rule = max(peers.ranking_quality(lists, relevant)[1] for lists in rules)
    found = command("evaluate", *files("movielens-small"), "--learner", "ltr").query(
        "metric == 'ndcg'"
    )
    return [
        ["", "cfgraph", "ALS", "Item cosine or popularity"],
        ["NDCG@20", *(f"{each:.4f}" for each in (found["value"].iloc[0], best, rule))],
    ]
