"""Times on a grocer's orders, as ratios to a peer or to a lighter job in the same run."""

from collections.abc import Iterator

import numpy as np
import pandas as pd
from scipy.sparse import csr_matrix

from benchmarks import orders, peers, shops
from benchmarks.common import medians
from cfgraph import Recommender

Race = Iterator[tuple[str, str, float, float]]


def grocer() -> Race:
    train = orders.sides(orders.grocer(), "2017-11-01")[0]
    lines = orders.purchases(train)
    pairs = tuple(pd.factorize(lines[column])[0] for column in ("user", "item"))
    clicks = csr_matrix((np.ones(len(lines), np.float32), pairs)).sign()
    model = Recommender()
    times = medians(
        lambda: model.fit(train),
        lambda: peers.implicit_lists(peers.als(clicks, 64), clicks),
        rounds=3,
    )
    yield "Fit the grocer, all questions", "ALS, 64 factors, with its lists", *times
    times = medians(lambda: model.recommend(because=True), model.recommend)
    yield "The grocer's lists, with reasons", "The same without", *times
    items = lines["item"].value_counts().index[:20]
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
