"""The next order, repurchases included, beside the customer's own favourites."""

import pandas as pd

from benchmarks.common import DATA, Tables, command

_SETS = {
    "online-retail, from 2011-10-01": ("online-retail/orders.csv.gz", "--split-at", "2011-10-01"),
    "grocer, from 2017-11-01": ("grocer/transactions.parquet", "--split-at", "2017-11-01"),
    "tafeng, each last basket": ("tafeng/baskets.csv.gz",),
}


def run() -> Tables:
    columns = {
        name: command("evaluate", DATA / path, *split, "--include-seen", "--learner", "auto")
        .query("metric == 'ndcg'")
        .groupby("learner", sort=False)["value"]
        .first()
        .map("{:.3f}".format)
        for name, (path, *split) in _SETS.items()
    }
    table = pd.DataFrame(columns).reindex(next(iter(columns.values())).index).fillna("")
    yield "next order", [["NDCG@20", *table.columns], *table.itertuples()]
