"""Times on a grocer's orders, as ratios to a peer or to a lighter job in the same run."""

from collections.abc import Iterator

import numpy as np
import pandas as pd
from scipy.sparse import csr_matrix
from threadpoolctl import threadpool_limits

from benchmarks import orders, peers, shops
from benchmarks.common import medians
from cfgraph import Recommender

Race = Iterator[tuple[str, str, float, float]]


def _shop(name: str, rows: pd.DataFrame, cutoff: str, model: Recommender) -> Race:
    train = orders.sides(rows, cutoff)[0]
    lines = orders.purchases(train)
    user, (item, ids) = pd.factorize(lines["user"])[0], pd.factorize(lines["item"])
    clicks = csr_matrix((np.ones(len(lines), np.float32), (user, item))).sign()
    times = medians(
        lambda: model.fit(train),
        lambda: peers.implicit_lists(peers.als(clicks, 64), clicks),
        rounds=3,
    )
    yield f"Fit {name}, all tasks", "ALS, 64 factors, with its lists", *times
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
    yield f"An anonymous cart of three on {name}", "ALS, 64 factors", *times


def real_shops() -> Race:
    model = Recommender()
    yield from _shop("online-retail", orders.retail(), "2011-10-01", model)
    lines = orders.grocer()
    yield from _shop("the grocer", lines, "2017-11-01", model)
    times = medians(lambda: model.recommend(because=True), model.recommend)
    yield "The grocer's lists, with reasons", "The same without", *times
    items = orders.purchases(lines)["item"].value_counts().index[:20]
    times = medians(lambda: model.audience(items), lambda: model.audience(items[0]))
    yield "`audience` of 20 items", "Of one", *times


def huge_order() -> Race:
    rows = shops.shop()
    extra = rows.sample(20_000, replace=True, random_state=0).assign(item=np.arange(20_000))
    numbers = rows["order"].max() + 1 + np.arange(20_000) // 4
    owners = extra.iloc[np.arange(20_000) // 4 * 4]
    spread = owners.assign(item=np.arange(20_000), order=numbers)
    first = extra.iloc[0]
    one = extra.assign(user=first["user"], date=first["date"], order=numbers[0])
    times = medians(
        *(lambda more=more: Recommender().fit(pd.concat([rows, more])) for more in (one, spread)),
        rounds=3,
    )
    yield "A fit with 20,000 extra lines in one order", "The same in 5,000 orders", *times
