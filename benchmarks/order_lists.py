"""First purchases and the next order, as `evaluate` scores them, beside its best baselines."""

import pandas as pd

from benchmarks.common import DATA, Tables, command

_RETAIL = ("online-retail/orders.csv.gz", "--split-at", "2011-10-01")
_SETS = {
    "online-retail": _RETAIL,
    "grocer": ("grocer/transactions.parquet", "--split-at", "2017-11-01"),
    "tafeng": ("tafeng/baskets.csv.gz",),
}


def _evaluate(path: str, *options: str) -> pd.DataFrame:
    """NDCG@20, with a row for each contestant and a column for each group. cfgraph is the first."""
    found = command("evaluate", DATA / path, *options, "--learner", "auto")
    return found.query("metric == 'ndcg'").pivot_table("value", "learner", "group", sort=False)


def _compare(values: pd.DataFrame) -> list[list[str]]:
    others = values.iloc[1:]
    is_als = others.index.str.endswith("ALS")
    best = {
        "cfgraph": values.iloc[0],
        "Best simple rule": others[~is_als].max(),
        "ALS, plain or seasonal": others[is_als].max(),
    }
    rows = [[name, *figures.map("{:.3f}".format)] for name, figures in best.items()]
    return [["NDCG@20", *values.columns], *rows]


def run() -> Tables:
    first = _evaluate(*_RETAIL)
    yield "orders", _compare(first.loc[:, ~first.columns.str.startswith("cart")])
    columns = {name: _evaluate(*own, "--include-seen").iloc[:, 0] for name, own in _SETS.items()}
    yield "next order", _compare(pd.concat(columns, axis=1, sort=False))
