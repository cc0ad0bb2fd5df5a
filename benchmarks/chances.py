"""Chances and floors on a real shop, against what its customers did next; and the next order."""

import pandas as pd

from benchmarks.common import DATA, Tables, command
from benchmarks.shop import retail
from cfgraph import Recommender

_RETAIL = DATA / "online-retail/orders.csv.gz"
_WORDS = ("BAG", "HEART", "CHRISTMAS", "GARDEN", "VINTAGE", "SET", "RED", "CAKE", "LIGHT", "SIGN")


def run() -> Tables:
    lines = pd.read_csv(_RETAIL, parse_dates=["InvoiceDate"], dtype={"StockCode": str})
    lines = lines.rename(columns={"CustomerID": "user", "StockCode": "item"})
    header = [
        "Cutoff",
        "Expected / real hits",
        "Hits of the top fifth",
        "Floor",
        "Lists with a hit",
        "Filtered floors that held",
    ]
    filters = _filters(retail()[1])
    cutoffs = (f"2011-{month:02d}-01" for month in range(5, 12))
    yield "chances", [header, *(_at(lines, cutoff, filters) for cutoff in cutoffs)]
    found = {
        "online-retail, from 2011-10-01": (_RETAIL, "--split-at", "2011-10-01"),
        "tafeng, each last basket": (DATA / "tafeng/baskets.csv.gz",),
    }
    columns = {
        name: command("evaluate", *arguments, "--include-seen", "--learner", "auto")
        .query("metric == 'ndcg'")
        .set_index("learner")["value"]
        .map("{:.3f}".format)
        for name, arguments in found.items()
    }
    table = pd.DataFrame(columns).reindex(next(iter(columns.values())).index).fillna("")
    yield "next order", [["NDCG@20", *table.columns], *table.itertuples()]


def _filters(items: pd.DataFrame) -> list[pd.Series]:
    """Ranges by a word of the title, by price, and as a random stock."""
    rules = [items["title"].str.contains(word) for word in _WORDS]
    rules += [items["price"].between(*ends) for ends in ((0, 1), (1, 3), (0, 2), (3, 1e6))]
    rules += [items.index % every == 0 for every in (2, 3)]
    return [items.loc[rule, "StockCode"] for rule in rules]


def _at(lines: pd.DataFrame, cutoff: str, filters: list[pd.Series]) -> list[str]:
    elapsed = (lines["InvoiceDate"] - pd.Timestamp(cutoff)) / pd.Timedelta(days=1)
    taken = lines.loc[
        elapsed.between(0, 30, "left") & (lines["Quantity"] > 0), ["user", "item"]
    ].drop_duplicates()
    model = Recommender().fit(lines[elapsed < 0])

    def listed(candidates: pd.Series | None) -> pd.DataFrame:
        lists = model.recommend(candidates=candidates, with_bound=True)
        return lists.merge(taken.assign(hits=1), how="left").fillna({"hits": 0})

    lists = listed(None)
    held = sum(
        each["value"].max() <= each.groupby("user")["hits"].any().mean()
        for each in map(listed, filters)
    )
    users = lists.groupby("user")[["chance", "hits"]].sum().sort_values("chance", ascending=False)
    return [
        cutoff,
        f"{users['chance'].sum() / users['hits'].sum():.2f}",
        f"{users['hits'].iloc[: len(users) // 5].sum() / users['hits'].sum():.0%}",
        f"{lists['value'].iloc[0]:.1%}",
        f"{(users['hits'] > 0).mean():.1%}",
        f"{held} of {len(filters)}",
    ]
