"""Accuracy and peak memory beside the peers, on the same splits."""

from itertools import product

import numpy as np

from benchmarks import peers
from benchmarks.common import DATA, FIXED, Tables, command, files, frames, in_own_process

RATED = ("movielens-small", "filmtrust", "jester")
_ITEM_KNN = {"name": "pearson_baseline", "user_based": False}
PREDICTORS = {
    "cfgraph": lambda: peers.ours(),
    "cfgraph, fixed settings": lambda: peers.ours(**FIXED),
    "myFM, rank 12, 200 sweeps": lambda: peers.myfm,
    "Surprise SVD, 150 factors, 60 epochs": lambda: peers.surprise(
        "SVD", n_factors=150, n_epochs=60, lr_all=0.01, reg_all=0.1, random_state=0
    ),
    "Surprise KNNBaseline, items": lambda: peers.surprise("KNNBaseline", sim_options=_ITEM_KNN),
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

    rows = [["Recall / NDCG (peak GiB)", "gowalla", "yelp2018", "movielens-small as clicks"]]
    for method in RANKERS:
        cells = []
        for name in _ALS:
            if method.startswith("EASE") and name != "movielens-small":
                cells.append("not run: one matrix takes over 5 GiB")
                continue
            (recall, ndcg), peak = in_own_process(top_20, method, name)
            cells.append(f"{recall:.4f} / {ndcg:.4f} ({peak:.1f})")
        rows.append([method, *cells])
    yield "clicks", rows
    yield "relevance", _relevance()

    for table, arguments in {
        "orders": (DATA / "online-retail/orders.csv.gz", "--split-at", "2011-10-01"),
        "new raters": (DATA / "movielens-small/ratings.csv", "--split-at", "2008-01-01"),
    }.items():
        found = command("evaluate", *arguments, "--learner", "auto").query("metric == 'ndcg'")
        groups = found.drop_duplicates("group")
        header = ["NDCG@20", *(f"{row.group} ({row.users:,} users)" for row in groups.itertuples())]
        yield (
            table,
            [
                header,
                *(
                    [name, *(f"{v:.3f}" for v in part["value"])]
                    for name, part in found.groupby("learner", sort=False)
                ),
            ],
        )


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
    found = command("evaluate", *files("movielens-small"), "--learner", "ltr").query(
        "metric == 'ndcg'"
    )
    return [
        ["", "NDCG@20"],
        ["cfgraph", f"{found['value'].iloc[0]:.4f}"],
        ["implicit ALS, the best of 24 settings", f"{best:.4f}"],
    ]
