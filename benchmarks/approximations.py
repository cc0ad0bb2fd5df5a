"""What the low-rank form and the pruned filters cost on the real sets."""

import numpy as np

from benchmarks import peers
from benchmarks.common import Tables, frames


def run() -> Tables:
    names = ("movielens-small", "filmtrust", "jester")
    rows = [["RMSE", *names]]
    for label, settings in (
        ("Exact", {}),
        *((f"`lowrank`, rank {r}", {"graph.form": "lowrank", "graph.rank": r}) for r in (256, 64)),
    ):
        predict = peers.ours(settings=settings, calibrate=False)
        errors = (predict(train, test) - test["rating"] for train, test in map(frames, names))
        rows.append([label, *(f"{np.sqrt(np.mean(each**2)):.4f}" for each in errors)])
    yield "lowrank", rows
    rows = [["Data", "Setting", "Recall@20", "NDCG@20"]]
    for name, key, values in (
        ("gowalla", "neighbours", (100, 400)),
        ("movielens-small", "rank", (64, 222, None)),
    ):
        train, test = (matrix.sign() for matrix in peers.matrices(*frames(name)))
        for value in values:
            lists = peers.our_lists(
                train, select="none", calibrate=False, settings={"preset": "fast", key: value}
            )
            figures = (f"{each:.4f}" for each in peers.ranking_quality(lists, test))
            rows.append([name, f"`{key}={value}`".lower(), *figures])
    yield "filters", rows
