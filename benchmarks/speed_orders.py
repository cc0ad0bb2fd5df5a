"""Times on real shops' orders, as ratios to ALS in the same run."""

from collections.abc import Iterator

import numpy as np
import pandas as pd
from scipy.sparse import csr_matrix
from threadpoolctl import threadpool_limits

from benchmarks import orders, peers
from benchmarks.common import medians
from cfgraph import Recommender

Race = Iterator[tuple[str, str, float, float]]


def _shop(name: str, rows: pd.DataFrame, cutoff: str) -> Race:
    model = Recommender()
    train = orders.sides(rows, cutoff)[0]
    lines = orders.purchases(train)
    user, (item, ids) = pd.factorize(lines["user"])[0], pd.factorize(lines["item"])
    clicks = csr_matrix((np.ones(len(lines), np.float32), (user, item))).sign()
    times = medians(
        lambda: model.fit(train),
        lambda: peers.implicit_lists(peers.als(clicks, 64), clicks),
        rounds=3,
    )
    yield f"Fit {name}", "ALS, with its lists", *times
    als = peers.als(clicks, 64)
    cart = np.argsort(-np.bincount(item))[[5, 50, 300]]
    row = csr_matrix((np.ones(3, np.float32), ([0] * 3, cart)), (1, len(ids)))
    history = ids[cart].tolist()
    with threadpool_limits(1, "blas"):  # whose threads would fight those of ALS
        times = medians(
            lambda: model.top_n(history=history),
            lambda: als.recommend(0, row, recalculate_user=True),
            each=200,
        )
    yield f"A cart of three, {name}", "ALS", *times


def real_shops() -> Race:
    yield from _shop("online-retail", orders.retail(), "2011-10-01")
    yield from _shop("the grocer", orders.grocer(), "2017-11-01")
