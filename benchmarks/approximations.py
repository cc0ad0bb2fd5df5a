"""What the low-rank form costs on the real sets."""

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
